//! Headers as bytes. Their names hold `.` and `$`, so they cannot be field names.
//!
//! Each header is a code byte, then the name if the code is 0, then the value. A name is its length in LEB128, then
//! its UTF-8. A value is the number of one of the [`SHAPES`] and its digits, two in a byte; or else like a name, with the
//! number of shapes added to its length.

use std::{borrow::Cow, collections::HashMap, sync::LazyLock};

use crate::message::headers::Headers;

/// The names with the codes 1, 2, 3 and so on. This list is part of the stored format: it never changes.
const COMMON_NAMES: [&str; 40] = [
    "$.diagnostics.hostdisplayname",
    "$.diagnostics.hostid",
    "$.diagnostics.license.expired",
    "$.diagnostics.originating.hostid",
    "Content-Encoding",
    "Diagnostic-Id",
    "NServiceBus.ContentType",
    "NServiceBus.ControlMessage",
    "NServiceBus.ConversationId",
    "NServiceBus.CorrelationId",
    "NServiceBus.DeliverAt",
    "NServiceBus.EnclosedMessageTypes",
    "NServiceBus.InvokedSagas",
    "NServiceBus.IsSagaTimeoutMessage",
    "NServiceBus.MessageId",
    "NServiceBus.MessageIntent",
    "NServiceBus.NonDurableMessage",
    "NServiceBus.OpenTelemetry.StartNewTrace",
    "NServiceBus.OriginatingAddress",
    "NServiceBus.OriginatingEndpoint",
    "NServiceBus.OriginatingMachine",
    "NServiceBus.OriginatingSagaId",
    "NServiceBus.OriginatingSagaType",
    "NServiceBus.ProcessingEnded",
    "NServiceBus.ProcessingEndpoint",
    "NServiceBus.ProcessingMachine",
    "NServiceBus.ProcessingStarted",
    "NServiceBus.RelatedTo",
    "NServiceBus.ReplyToAddress",
    "NServiceBus.Retries",
    "NServiceBus.Retries.Timestamp",
    "NServiceBus.SagaId",
    "NServiceBus.SagaType",
    "NServiceBus.TimeSent",
    "NServiceBus.TimeToBeReceived",
    "NServiceBus.Version",
    "ServiceControl.SagaStateChange",
    "baggage",
    "traceparent",
    "tracestate",
];

/// The ids and dates that are a third of all header text. Each `x` is a digit or a lower-case hex digit. This list is
/// part of the stored format too.
const SHAPES: [&str; 4] = [
    "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx",
    "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
    "xxxx-xx-xx xx:xx:xx:xxxxxx Z",
    "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx",
];
const DIGITS: &[u8; 16] = b"0123456789abcdef";
const USUAL_HEADERS: usize = 24;

static CODES: LazyLock<HashMap<&str, u8>> = LazyLock::new(|| COMMON_NAMES.into_iter().zip(1..).collect());

/// The field `h` of a record.
pub fn pack(headers: &Headers) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    for (name, value) in headers.iter() {
        let code = CODES.get(name).copied();
        bytes.push(code.unwrap_or(0));
        if code.is_none() {
            put(&mut bytes, name.as_bytes());
        }
        put_value(&mut bytes, value);
    }
    bytes
}

/// `None` if the bytes are damaged.
pub fn unpack(mut bytes: &[u8]) -> Option<Headers> {
    let mut pairs = Vec::with_capacity(USUAL_HEADERS);
    while let Some(&code) = bytes.split_off_first() {
        let name = match code {
            0 => Cow::Owned(take_text(&mut bytes)?.into()),
            _ => Cow::Borrowed(*COMMON_NAMES.get(usize::from(code) - 1)?),
        };
        pairs.push((name, take_value(&mut bytes)?));
    }
    Some(Headers::from_pairs(pairs))
}

fn put_value(bytes: &mut Vec<u8>, value: &str) {
    let pairs = |shape: &'static str| shape.bytes().zip(value.bytes());
    let fits = |(wanted, byte): (u8, u8)| {
        if wanted == b'x' { matches!(byte, b'0'..=b'9' | b'a'..=b'f') } else { byte == wanted }
    };
    let Some(number) = SHAPES.iter().position(|shape| shape.len() == value.len() && pairs(shape).all(fits)) else {
        put_number(bytes, SHAPES.len() + value.len());
        return bytes.extend_from_slice(value.as_bytes());
    };
    put_number(bytes, number);
    let mut digits =
        pairs(SHAPES[number]).filter(|&(wanted, _)| wanted == b'x').map(|(_, byte)| (byte & 0xf) + 9 * (byte >> 6));
    bytes.extend(std::iter::from_fn(|| Some(digits.next()? << 4 | digits.next()?)));
}

fn take_value(bytes: &mut &[u8]) -> Option<String> {
    let number = take_number(bytes)?;
    let Some(shape) = SHAPES.get(number) else {
        return String::from_utf8(bytes.split_off(..number - SHAPES.len())?.into()).ok();
    };
    let mut value = Vec::from(*shape);
    let mut places = value.iter_mut().filter(|place| **place == b'x');
    while let (Some(high), Some(low)) = (places.next(), places.next()) {
        let byte = usize::from(*bytes.split_off_first()?);
        (*high, *low) = (DIGITS[byte >> 4], DIGITS[byte & 0xf]);
    }
    String::from_utf8(value).ok()
}

fn put_number(bytes: &mut Vec<u8>, number: usize) {
    // Writing to memory cannot fail.
    let _ = leb128::write::unsigned(bytes, number as u64);
}

fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    leb128::read::unsigned(bytes).ok()?.try_into().ok()
}

/// Appends `part` behind its length.
pub fn put(bytes: &mut Vec<u8>, part: &[u8]) {
    put_number(bytes, part.len());
    bytes.extend_from_slice(part);
}

/// Takes what [`put`] appended.
pub fn take<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_number(bytes)?;
    bytes.split_off(..length)
}

/// The same, for text.
pub fn take_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(take(bytes)?).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_bytes_are_those_of_the_stored_format() {
        let headers = [("NServiceBus.MessageId", "m"), ("own", ""), ("traceparent", "2031-04-09 08:15:30:2500af Z")]
            .into_iter()
            .collect();
        assert_eq!(pack(&headers), b"\x0f\x05m\x00\x03own\x04\x27\x02\x20\x31\x04\x09\x08\x15\x30\x25\x00\xaf");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_headers_read_back(
            pairs in prop::collection::vec(("(?s).{0,9}|traceparent|NServiceBus\\.Version", "(?s).{0,200}|[0-9a-f]{31}[a-hA-F]|[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-fx]{8}"), 0..6),
        ) {
            let headers: Headers = pairs.into_iter().collect();
            prop_assert_eq!(unpack(&pack(&headers)), Some(headers));
        }

        #[test]
        fn damaged_bytes_give_no_more_than_they_hold(bytes in prop::collection::vec(prop_oneof![0..4_u8, any::<u8>()], 0..12)) {
            prop_assert!(unpack(&bytes).is_none_or(|headers| pack(&headers).len() <= bytes.len()));
        }
    }
}
