//! What of a record can be searched: the text that a person would read in it.
//!
//! A body is unpacked, turned into text and unescaped, and then loses its base64. What is stored never changes.

mod binary;
mod charset;
mod compression;
mod encoded_data;
pub(super) mod escapes;

use std::borrow::Cow;

pub(super) use self::escapes::in_term as unescaped_term;
pub use crate::compat::SEARCHABLE_BYTES;
use crate::message::{fields::Fields, headers::name, limits, record::Record};

/// The values that describe a message. A phrase never spans two.
pub fn metadata<'a>(record: &'a Record, fields: &'a Fields) -> Vec<Cow<'a, str>> {
    let mut values: Vec<&str> = record.headers.iter().map(|(_, value)| value).collect();
    values.extend(record.native_id.as_ref().map(|_| &*fields.message_id));
    // Shortest first, so that one huge header cannot crowd out the ids.
    values.sort_unstable_by_key(|&value| (value.len(), value));
    values.dedup();
    let ids = [Some(&*fields.message_id), fields.conversation_id, record.headers.get(name::CORRELATION_ID)];
    let readable = |value: &'a str| match ids.contains(&Some(value)) {
        true => value.into(),
        false => then(escapes::json(value, false), encoded_data::without),
    };
    let mut room = limits::SEARCHABLE_BYTES;
    let fitting = |value: Cow<'a, str>| {
        let part = then(value, |value| value[..value.floor_char_boundary(room)].into());
        room -= part.len();
        part
    };
    let type_words = fields.message_type.map(|name| name[..name.floor_char_boundary(1000)].replace('.', " "));
    type_words.map(Cow::Owned).into_iter().chain(values.into_iter().map(readable)).map(fitting).collect()
}

/// The body's text, if it is kept and holds any.
pub fn body(record: &Record) -> Option<Cow<'_, str>> {
    let kind = record.headers.get(name::CONTENT_TYPE).unwrap_or("").to_lowercase();
    let text = match unpacked(record)? {
        Cow::Borrowed(bytes) => charset::text(bytes, &kind),
        Cow::Owned(bytes) => charset::text(&bytes, &kind).into_owned().into(),
    };
    let text = then(text, |text| escapes::json(text, kind.contains("json")));
    let text = then(text, |text| escapes::xml(text, kind.contains("xml") || kind.contains("html")));
    Some(then(text, encoded_data::without)).filter(|text| !text.is_empty())
}

/// The start of the body as it was written, with its escapes. `None` if it is not kept, or is not text.
pub(crate) fn decoded_body(record: &Record) -> Option<Cow<'_, str>> {
    let kind = record.headers.get(name::CONTENT_TYPE).unwrap_or("").to_lowercase();
    match unpacked(record)? {
        Cow::Borrowed(bytes) => charset::decoded(bytes, &kind),
        Cow::Owned(bytes) => charset::decoded(&bytes, &kind).map(|text| text.into_owned().into()),
    }
}

/// Whether the body says that it is compressed. If so, its size says little about the size of its text.
pub(crate) fn is_compressed(record: &Record) -> bool {
    content_encoding(record).is_some_and(compression::is_named_in)
}

/// How many bytes unpacking the body adds to what the record holds.
pub(crate) fn unpacked_size(record: &Record) -> usize {
    match is_compressed(record).then(|| unpacked(record)).flatten() {
        Some(Cow::Owned(bytes)) => bytes.len(),
        _ => 0,
    }
}

fn unpacked(record: &Record) -> Option<Cow<'_, [u8]>> {
    let body = record.body.as_deref()?;
    Some(compression::unpack(&body[..body.len().min(limits::SOURCE_BYTES)], content_encoding(record).unwrap_or("")))
}

fn content_encoding(record: &Record) -> Option<&str> {
    record.headers.iter().find(|(it, _)| it.eq_ignore_ascii_case(name::CONTENT_ENCODING)).map(|(_, value)| value)
}

/// Applies a step, and copies nothing if that changes nothing.
fn then<'a>(text: Cow<'a, str>, step: impl FnOnce(&str) -> Cow<'_, str>) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => step(text),
        Cow::Owned(text) => match step(&text) {
            Cow::Borrowed(same) if same.len() == text.len() => text.into(),
            changed => changed.into_owned().into(),
        },
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{message::record::tests::record, search::tokens::tokens};

    pub(super) fn noise(length: usize, seed: u64) -> Vec<u8> {
        let mut bytes = vec![0; length];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        bytes
    }

    fn words(headers: &[(&str, &str)], bytes: &[u8]) -> String {
        let record = Record { body: Some(bytes.to_vec().into()), ..record(headers) };
        tokens(&body(&record).unwrap_or_default()).join(" ")
    }

    #[test]
    fn every_step_applies_to_what_the_one_before_gives() {
        let json = format!(r#"{{"Xml":"\u003Ca\u003EMalm\u0026#246;\u003C/a\u003E","Scan":"{}"}}"#, "0f".repeat(200));
        let utf16: Vec<_> = json.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let packed = zstd::encode_all(&utf16[..], 1).unwrap();
        let headers = [("content-encoding", "zstd"), (name::CONTENT_TYPE, "text/plain; charset=utf-16")];
        assert_eq!(words(&headers, &packed), "xml a malmö a scan");
        assert_eq!(unpacked_size(&Record { body: Some(packed.into()), ..record(&headers) }), utf16.len());
    }

    #[test]
    fn a_huge_header_leaves_room_for_the_rest() {
        let huge = "x".repeat(2 * limits::SEARCHABLE_BYTES);
        let record = record(&[("A", &huge), (name::MESSAGE_ID, "m-1"), (name::ENCLOSED_MESSAGE_TYPES, "Shop.Order")]);
        let fields = Fields::of(&record);
        let values = metadata(&record, &fields);
        assert_eq!(values[..3], ["Shop Order", "m-1", "Shop.Order"]);
        assert_eq!(values.iter().map(|value| value.len()).sum::<usize>(), limits::SEARCHABLE_BYTES);
    }

    #[test]
    fn headers_lose_their_encoded_data_but_an_id_stays_whatever_it_looks_like() {
        let (id, signature) = ("ab".repeat(200), format!(r#"{{"By":"Bj\u00F6rk","Mac":"{}"}}"#, "cd".repeat(200)));
        let record = record(&[(name::MESSAGE_ID, &id), ("Signature", &signature)]);
        assert_eq!(metadata(&record, &Fields::of(&record)), [&*id, r#"{"By":"Björk","Mac":" "}"#]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_body_has_a_text(
            bytes in prop_oneof![
                any::<Vec<u8>>(),
                r#"([{\["\\:&#;<>/ \n\x00é]|\\u[dD0][8c0]00|":"|[a-f]{64}|\x0a\x02){0,40}"#.prop_map(String::into_bytes),
            ],
            kind in "(json|xml|)(;charset=(utf-16|latin1|x))?",
            encoding in "gzip|deflate|br|zstd||||",
        ) {
            words(&[(name::CONTENT_TYPE, &kind), (name::CONTENT_ENCODING, &encoding)], &bytes);
        }
    }
}
