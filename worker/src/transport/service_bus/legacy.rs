//! Bodies from the first Service Bus transport, which wrapped them as one element in .NET's binary XML.

const ELEMENT: u8 = 0x40;
const NAMESPACE: u8 = 0x08;
const END: u8 = 0x01;

/// The bytes inside, unless `wrapped` is not such an element.
pub fn unwrap(wrapped: &[u8]) -> Option<Vec<u8>> {
    let mut rest = skip_text(wrapped.strip_prefix(&[ELEMENT])?)?;
    while let Some(attribute) = rest.strip_prefix(&[NAMESPACE]) {
        rest = skip_text(attribute)?;
    }
    let mut body = Vec::new();
    loop {
        let (&code, after) = rest.split_first()?;
        // An odd code is the even one before it, and the end of the element too.
        let width = match code & !1 {
            0x9e => 1,
            0xa0 => 2,
            0xa2 => 4,
            _ => return (code == END && after.is_empty()).then_some(body),
        };
        let (length, after) = after.split_at_checked(width)?;
        let length = length.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
        let (data, after) = after.split_at_checked(length)?;
        body.extend_from_slice(data);
        if code & 1 == 1 {
            return after.is_empty().then_some(body);
        }
        rest = after;
    }
}

fn skip_text(mut bytes: &[u8]) -> Option<&[u8]> {
    let length = leb128::read::unsigned(&mut bytes).ok()?;
    bytes.get(usize::try_from(length).ok()?..)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_records_are_joined_and_anything_else_is_refused() {
        let element = |records: &[u8]| unwrap(&[b"\x40\x0cbase64Binary\x08\x02ns", records].concat());
        assert_eq!(element(b"\x9e\x02ab\xa0\x01\x00c\xa3\x01\x00\x00\x00d").unwrap(), b"abcd");
        assert_eq!(element(b"\x9e\x02ab\x01").unwrap(), b"ab");
        assert_eq!(element(b"\x01").unwrap(), b"");
        for broken in [&b""[..], b"\x9e\x02ab", b"\x9f\x03ab", b"\x9f\x01ab", b"\x99\x02ab", b"\xa3\xff\xff\xff\xff"] {
            assert_eq!(element(broken), None);
        }
        assert_eq!(unwrap(b"{}"), None);
    }
}
