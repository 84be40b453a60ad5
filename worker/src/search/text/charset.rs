//! Turns a body's bytes into text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::binary;
use crate::message::limits::SEARCHABLE_BYTES;

/// The searchable text of `bytes`. `content_type` is in lower case.
pub fn text<'a>(bytes: &'a [u8], content_type: &str) -> Cow<'a, str> {
    decoded(bytes, content_type).unwrap_or_else(|| {
        let start = &bytes[..bytes.len().min(SEARCHABLE_BYTES)];
        binary::strings(start, as_utf8(start, start.len() < bytes.len())).into()
    })
}

/// The same, unless they are not text.
pub fn decoded<'a>(bytes: &'a [u8], content_type: &str) -> Option<Cow<'a, str>> {
    let start = &bytes[..bytes.len().min(SEARCHABLE_BYTES)];
    let (utf8, has_controls) = (as_utf8(start, start.len() < bytes.len()), binary::has_controls(start));
    // Labels often say `us-ascii` or `utf-16` over what .NET wrote as UTF-8, and no other charset's text passes for it.
    if let Some(text) = utf8.filter(|_| !has_controls) {
        return Some(text.trim_start_matches('\u{feff}').into());
    }
    let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
    match marked.or_else(|| named_in_type(content_type)).or_else(|| named_in_xml(bytes)).unwrap_or(UTF_8) {
        encoding if encoding == UTF_8 && has_controls => None,
        encoding if encoding == UTF_16LE || encoding == UTF_16BE => Some(encoding.decode(bytes).0),
        encoding => Some(encoding.decode(start).0),
    }
}

/// A cut may fall inside the last character.
fn as_utf8(bytes: &[u8], is_cut: bool) -> Option<&str> {
    match str::from_utf8(bytes) {
        Err(error) if is_cut && error.error_len().is_none() => str::from_utf8(&bytes[..error.valid_up_to()]).ok(),
        checked => checked.ok(),
    }
}

fn named_in_type(content_type: &str) -> Option<&'static Encoding> {
    named_after("charset", content_type)
}

/// A declaration that can be read as ASCII is not in UTF-16, whatever it says.
fn named_in_xml(bytes: &[u8]) -> Option<&'static Encoding> {
    let declaration = bytes.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    named_after("encoding", str::from_utf8(declaration).ok()?).map(Encoding::output_encoding)
}

/// Reads `key=label`, with or without spaces and quotes.
fn named_after(key: &str, text: &str) -> Option<&'static Encoding> {
    let mut words = text.split_once(key)?.1.split(['=', ' ', '"', '\'', ';']);
    Encoding::for_label_no_replacement(words.find(|word| !word.is_empty())?.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(order).collect()
    }

    #[test]
    fn a_mark_or_a_label_names_the_charset() {
        for (bytes, content_type) in [
            (utf16("Tromsø", u16::to_le_bytes), "text/xml; charset=utf-16"),
            (utf16("Tromsø", u16::to_be_bytes), "text/xml;charset = \"utf-16be\" ; a=b"),
            (utf16("\u{feff}Tromsø", u16::to_le_bytes), ""),
            (utf16("\u{feff}Tromsø", u16::to_be_bytes), "text/xml; charset=utf-8"),
            (b"Troms\xf8".into(), "text/plain; charset=iso-8859-1\n"),
            ("\u{feff}Tromsø".into(), "text/plain; charset=latin1"),
            ("Tromsø".into(), "text/plain; charset=us-ascii"),
            ("Tromsø".into(), "text/xml; charset=utf-16"),
        ] {
            assert_eq!(text(&bytes, content_type), "Tromsø", "{content_type}");
        }
        assert_eq!(text(b"\x93\x8c\x8b\x9e", "text/plain; charset=shift_jis"), "東京");
        assert!(text(b"<?xml version='1.0' encoding='ISO-8859-1'?><a>caf\xe9", "").ends_with("café"));
    }

    #[test]
    fn an_unknown_charset_loses_only_its_own_letters() {
        assert_eq!(text(b"a caf\xe9 b", "text/plain; charset=unheard-of"), "a caf\u{fffd} b");
    }

    #[test]
    fn as_many_characters_are_read_of_utf_16_as_of_ascii() {
        let long = "a".repeat(SEARCHABLE_BYTES - 1);
        assert!(text(format!("{long}é").as_bytes(), "charset=latin1") == long);
        assert!(text(&utf16(&long, u16::to_le_bytes), "charset=utf-16") == long);
    }
}
