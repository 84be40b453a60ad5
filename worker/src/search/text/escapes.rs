//! Reads the escapes of JSON and XML as the characters that they stand for.
//!
//! .NET writes every letter outside ASCII as a JSON escape, which nobody would search for. But a backslash in other
//! text, as in `C:\temp`, is no escape.

use std::borrow::Cow;

use html_escape::decode_html_entities;
use serde::de::IgnoredAny;

/// JSON in a string of JSON is common, as in an envelope.
const MOST_LAYERS: usize = 3;

/// Unescapes every string of a JSON text, and in any other text each string that follows a member's name.
pub fn json(text: &str, is_labelled: bool) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    push_json(&mut plain, text, is_labelled || is_json(text), MOST_LAYERS);
    plain.into()
}

/// Replaces character references and entities, if the text is XML or holds some.
pub fn xml(text: &str, is_labelled: bool) -> Cow<'_, str> {
    let has_markup = || text.starts_with('<') || text.contains("</") || text.contains("/>");
    if text.contains('&') && (is_labelled || has_markup()) { decode_html_entities(text) } else { text.into() }
}

/// What a search term stands for, if it was copied from a body with its escapes.
pub fn in_term(term: &str) -> Option<String> {
    let text = if term.contains("\\u") { unescaped(term) } else { term.into() };
    Some(decode_html_entities(&text).into_owned()).filter(|text| text != term)
}

/// It may be cut off, or be one of several lines.
fn is_json(text: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    text.trim_start().starts_with(['{', '[', '"']) && values.find_map(Result::err).is_none_or(|error| error.is_eof())
}

fn push_json(plain: &mut String, mut text: &str, is_whole: bool, layers: usize) {
    while let Some((before, after)) = text.split_once('"') {
        let follows_name = before.trim() == ":";
        plain.extend([before, "\""]);
        text = after;
        if !is_whole && !follows_name {
            continue;
        }
        let (string, rest) = text.split_at(end_of_string(text));
        match string.contains('\\').then(|| unescaped(string)) {
            Some(inner) if layers > 1 && inner.contains('\\') && is_json(&inner) => {
                push_json(plain, &inner, true, layers - 1)
            }
            inner => plain.push_str(inner.as_deref().unwrap_or(string)),
        }
        let (quote, rest) = rest.split_at(rest.len().min(1));
        plain.push_str(quote);
        text = rest;
    }
    plain.push_str(text);
}

/// Where the closing quote is, or the end of a text that is cut off.
pub fn end_of_string(text: &str) -> usize {
    let mut is_escaped = false;
    let is_end = |byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    };
    text.bytes().position(is_end).unwrap_or(text.len())
}

/// A parser would refuse the whole string for one bad escape, or for a cut. This keeps the rest.
pub fn unescaped(mut string: &str) -> String {
    let mut plain = String::with_capacity(string.len());
    while let Some(start) = string.find('\\') {
        plain.push_str(&string[..start]);
        let (character, length) = escape(&string[start..]).unwrap_or(('\\', 1));
        plain.push(character);
        string = &string[start + length..];
    }
    plain + string
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
fn escape(text: &str) -> Option<(char, usize)> {
    match text.as_bytes().get(1)? {
        &same @ (b'"' | b'\\' | b'/') => Some((same.into(), 2)),
        b'n' => Some(('\n', 2)),
        b'r' => Some(('\r', 2)),
        b't' | b'b' | b'f' => Some((' ', 2)),
        _ => {
            let unit = |at| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
            let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.unwrap_or(' ');
            Some((character, 6 * character.len_utf16()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_unescaped_without_a_label_and_despite_damage() {
        for (text, expected) in [
            (r#"{"a":"Se\u00F1al\nb\\","c":"\u00e9 cut\u00"#, "{\"a\":\"Señal\nb\\\",\"c\":\"é cut\\u00"),
            (r#" ["\uD840\uDC0B \uD840x", "\"\u00e9\/"]"#, " [\"𠀋  x\", \"\"é/\"]"),
            (r#"{"Body":"{\"a\":\"\\u00e9\"}","Path":"C:\\temp"}"#, r#"{"Body":"{"a":"é"}","Path":"C:\temp"}"#),
            (r#"got {"a" : "\u00e9"} from "C:\temp""#, r#"got {"a" : "é"} from "C:\temp""#),
        ] {
            assert_eq!(json(text, false), expected);
        }
        assert_eq!(json(r#"{a:"\q\u00e9"}"#, true), r#"{a:"\qé"}"#);
    }

    #[test]
    fn a_backslash_in_other_text_is_no_escape() {
        for text in [r"CORP\u123456", r#"[INFO] read "C:\new\table""#, r#"<a to="C:\temp"/>"#, r#""a","C:\temp""#] {
            assert_eq!(json(text, false), text);
        }
    }

    #[test]
    fn references_and_entities_are_replaced_once_and_only_in_markup() {
        assert_eq!(xml("<a>&#246;&#xF6;&ouml; R&D &x; &amp;lt;</a>", false), "<a>ööö R&D &x; &lt;</a>");
        assert_eq!([true, false].map(|is_labelled| xml("a&copy;", is_labelled)), ["a©", "a&copy;"]);
    }
}
