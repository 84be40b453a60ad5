//! Headers as bytes. Their names hold `.` and `$`, so they cannot be field names.
//!
//! Each header is a code byte, then the name if the code is 0, then the value. A text is its length in LEB128, then
//! its UTF-8.

use std::{collections::HashMap, sync::LazyLock};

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

static CODES: LazyLock<HashMap<&str, u8>> = LazyLock::new(|| COMMON_NAMES.into_iter().zip(1..).collect());

pub fn pack(headers: &Headers) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    for (name, value) in headers.iter() {
        let code = CODES.get(name).copied();
        bytes.push(code.unwrap_or(0));
        if code.is_none() {
            put(&mut bytes, name.as_bytes());
        }
        put(&mut bytes, value.as_bytes());
    }
    bytes
}

/// `None` if the bytes are damaged.
pub fn unpack(mut bytes: &[u8]) -> Option<Headers> {
    let mut pairs = Vec::new();
    while let Some(&code) = bytes.split_off_first() {
        let name = match code {
            0 => take_text(&mut bytes)?,
            _ => COMMON_NAMES.get(usize::from(code) - 1)?,
        };
        pairs.push((name, take_text(&mut bytes)?));
    }
    Some(pairs.into_iter().collect())
}

/// Appends `part` behind its length.
pub fn put(bytes: &mut Vec<u8>, part: &[u8]) {
    let mut length = part.len();
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    bytes.extend_from_slice(part);
}

/// Takes what [`put`] appended.
pub fn take<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let digits = bytes.iter().take(5).position(|&byte| byte < 0x80)? + 1;
    let length = bytes.split_off(..digits)?.iter().rev().fold(0, |length, byte| length << 7 | usize::from(byte & 0x7f));
    bytes.split_off(..length)
}

pub fn take_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(take(bytes)?).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_bytes_are_those_of_the_stored_format() {
        let headers = [("NServiceBus.MessageId", "m"), ("own", "")].into_iter().collect();
        assert_eq!(pack(&headers), b"\x0f\x01m\x00\x03own\x00");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_headers_read_back(
            pairs in prop::collection::vec(("(?s).{0,9}|traceparent|NServiceBus\\.Version", "(?s).{0,200}"), 0..6),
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
