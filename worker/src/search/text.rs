//! What of a record can be searched.

use std::{borrow::Cow, str::Utf8Error};

use crate::message::{fields::Fields, headers::name, record::Record};

/// How much of the headers, and how much of the body, is searchable. Amazon's text index takes little more.
pub const SEARCHABLE_BYTES: usize = 256 << 10;

/// The values that describe a message. A phrase never spans two.
pub fn metadata<'a>(record: &'a Record, fields: &'a Fields) -> Vec<Cow<'a, str>> {
    let mut values: Vec<&str> = record.headers.iter().map(|(_, value)| value).collect();
    values.extend(record.native_id.as_ref().map(|_| &*fields.message_id));
    // Shortest first, so that one huge header cannot crowd out the ids.
    values.sort_unstable_by_key(|&value| (value.len(), value));
    values.dedup();
    let mut room = SEARCHABLE_BYTES;
    let mut fitting = |value: &'a str| {
        let part = &value[..value.floor_char_boundary(room)];
        room -= part.len();
        part
    };
    let type_words = fields.message_type.map(|name| fitting(&name[..name.floor_char_boundary(1000)]).replace('.', " "));
    type_words.map(Cow::Owned).into_iter().chain(values.into_iter().map(|value| fitting(value).into())).collect()
}

/// The body's text, if it is kept and is text.
pub fn body(record: &Record) -> Option<Cow<'_, str>> {
    let body = record.body.as_deref().filter(|_| !record.headers.contains(name::CONTENT_ENCODING))?;
    let kind = record.headers.get(name::CONTENT_TYPE).unwrap_or("").to_lowercase();
    let is_labelled_text = kind.starts_with("text/") || kind.contains("xml") || kind.contains("json");
    let body = &body[..body.len().min(SEARCHABLE_BYTES)];
    let is_cut_off = |error: Utf8Error| error.error_len().is_none() && body.len() == SEARCHABLE_BYTES;
    if !is_labelled_text && str::from_utf8(body).is_err_and(|error| !is_cut_off(error)) {
        return None;
    }
    // The strict check is several times faster.
    let text = str::from_utf8(body).map_or_else(|_| String::from_utf8_lossy(body), Cow::Borrowed);
    Some(if kind.contains("json") && text.contains('\\') { unescaped(&text).into() } else { text })
}

/// .NET writes every letter outside ASCII as a JSON escape, which nobody would search for.
fn unescaped(mut json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    while let Some(start) = json.find('"') {
        text.push_str(&json[..=start]);
        let mut strings = serde_json::Deserializer::from_str(&json[start..]).into_iter::<String>();
        let Some(Ok(string)) = strings.next() else { return text + &json[start + 1..] };
        text.extend([&string, "\""]);
        json = &json[start + strings.byte_offset()..];
    }
    text + json
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::record::tests::record;

    fn text(headers: &[(&str, &str)], bytes: &'static [u8]) -> Option<String> {
        body(&Record { body: Some(bytes.into()), ..record(headers) }).map(Cow::into_owned)
    }

    #[test]
    fn json_escapes_are_undone_even_in_a_cut_off_body() {
        let json = [(name::CONTENT_TYPE, "application/json")];
        assert_eq!(text(&json, br#"{"a":"Se\u00F1al\nb","c":"cut"#).unwrap(), "{\"a\":\"Señal\nb\",\"c\":\"cut");
    }

    #[test]
    fn only_text_is_searchable() {
        assert_eq!(text(&[], b"plain").as_deref(), Some("plain"));
        assert_eq!(text(&[(name::CONTENT_TYPE, "text/xml")], b"caf\xe9").as_deref(), Some("caf\u{fffd}"));
        assert_eq!(text(&[], b"\xff\xfe"), None);
        assert_eq!(text(&[(name::CONTENT_ENCODING, "gzip")], b"plain"), None);
    }

    #[test]
    fn a_huge_header_leaves_room_for_the_rest() {
        let huge = "x".repeat(2 * SEARCHABLE_BYTES);
        let record = record(&[("A", &huge), (name::MESSAGE_ID, "m-1"), (name::ENCLOSED_MESSAGE_TYPES, "Shop.Order")]);
        let fields = Fields::of(&record);
        let values = metadata(&record, &fields);
        assert_eq!(values[..3], ["Shop Order", "m-1", "Shop.Order"]);
        assert_eq!(values.iter().map(|value| value.len()).sum::<usize>(), SEARCHABLE_BYTES);
    }
}
