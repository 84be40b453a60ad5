//! Identifiers. All are deterministic, so a redelivery finds its earlier copy.

use std::fmt;

use md5::{Digest, Md5};
use uuid::Uuid;

use super::{
    QueueMessage,
    headers::{Headers, name, split_address},
    time::Ticks,
};

/// ServiceControl's deterministic GUID: the MD5 of the joined parts, in .NET's byte order.
pub fn deterministic_guid(parts: &[&str]) -> Uuid {
    Uuid::from_bytes_le(parts.iter().fold(Md5::new(), Md5::chain_update).finalize().into())
}

/// A GUID of everything in `message`, for when no header identifies it.
pub fn content_guid(message: &QueueMessage) -> Uuid {
    let headers = message.headers.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
    let parts = [message.native_id.as_bytes(), &message.body].into_iter().chain(headers);
    // The lengths keep ("ab", "c") apart from ("a", "bc").
    let hash =
        parts.fold(Md5::new(), |hash, part| hash.chain_update((part.len() as u64).to_le_bytes()).chain_update(part));
    Uuid::from_bytes_le(hash.finalize().into())
}

/// Reads a GUID as .NET does: 32 digits or hyphenated, the latter also inside `{}` or `()`.
pub fn parse_guid(text: &str) -> Option<Uuid> {
    let text = text.trim();
    let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    let bare = inside('{', '}').or_else(|| inside('(', ')')).unwrap_or(text);
    Uuid::try_parse(bare).ok().filter(|_| matches!(bare.len(), 32 | 36))
}

/// The trace id, in lower case, of a W3C `traceparent` such as `00-TRACE-SPAN-01`.
pub(crate) fn trace_id(parent: &str) -> Option<String> {
    let id = parent.trim().split('-').nth(1)?;
    (id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| id.to_lowercase())
}

/// The id of the trace that a message is part of. Azure's SDKs use the second header.
pub(crate) fn trace_of(headers: &Headers) -> Option<String> {
    let named = |wanted| headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
    ["traceparent", "Diagnostic-Id"].into_iter().find_map(|name| trace_id(named(name)?.1))
}

/// The endpoint that processed a message, as far as ids are concerned.
pub fn processing_endpoint(headers: &Headers) -> Option<&str> {
    let queue_of = |header| headers.get(header).map(|address| split_address(address).0);
    headers
        .get(name::PROCESSING_ENDPOINT)
        .or_else(|| queue_of(name::FAILED_QUEUE))
        .or_else(|| queue_of(name::REPLY_TO_ADDRESS))
}

/// Names one processing of one message. Its bytes sort by time, so inserts land near the end of the index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StorageKey(pub [u8; Self::LENGTH]);

impl StorageKey {
    /// Eight bytes of ticks, then the GUID.
    pub const LENGTH: usize = 24;
    const PREFIX: &str = "ProcessedMessages-";

    /// Joins a time and a GUID.
    pub fn new(ticks: Ticks, guid: Uuid) -> Self {
        let mut bytes = [0; Self::LENGTH];
        bytes[..8].copy_from_slice(&ticks.count().to_be_bytes());
        bytes[8..].copy_from_slice(guid.as_bytes());
        Self(bytes)
    }

    /// The key of an audit message.
    pub fn of(message: &QueueMessage) -> Self {
        let headers = &message.headers;
        let started_text = headers.get(name::PROCESSING_STARTED);
        let started = started_text.and_then(Ticks::parse);
        let message_id = headers.get(name::MESSAGE_ID).filter(|id| !id.is_empty());
        if let (Some(id), Some(text), Some(started)) = (message_id, started_text, started) {
            return Self::new(started, deterministic_guid(&[id, processing_endpoint(headers).unwrap_or(""), text]));
        }
        let ticks = started.or_else(|| Ticks::parse(headers.get(name::TIME_SENT)?));
        Self::new(ticks.unwrap_or_default(), content_guid(message))
    }

    /// Reads a key as it appears in `body_url`.
    pub fn parse(text: &str) -> Option<Self> {
        let (prefix, rest) = text.split_at_checked(Self::PREFIX.len())?;
        let (ticks, guid) = rest.split_once('-').filter(|_| prefix.eq_ignore_ascii_case(Self::PREFIX))?;
        Some(Self::new(Ticks::new(ticks.parse().ok()?), parse_guid(guid)?))
    }

    /// The time and the GUID.
    pub fn parts(self) -> (Ticks, Uuid) {
        let ticks = i64::from_be_bytes(std::array::from_fn(|index| self.0[index]));
        (Ticks::new(ticks), Uuid::from_bytes(std::array::from_fn(|index| self.0[8 + index])))
    }
}

impl fmt::Display for StorageKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ticks, guid) = self.parts();
        write!(formatter, "{}{}-{guid}", Self::PREFIX, ticks.count())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn message(native_id: &str, headers: &[(&str, &str)], body: &str) -> QueueMessage {
        let headers = headers.iter().copied().collect();
        QueueMessage { native_id: native_id.into(), headers, body: body.to_owned().into() }
    }

    #[test]
    fn deterministic_guids_match_servicecontrols() {
        for (parts, expected) in [
            (&["abc"][..], "98500190-d23c-b04f-d696-3f7d28e17f72"),
            (&["40134401-bab9-41aa-9acb-b19c0066f22d", "Endpoint1"], "81dca64e-76fc-e1c3-11a2-3069f51c58c8"),
            (&["order-1", "Señal"], "36432386-eda4-cc81-4d27-4630e3437e64"),
        ] {
            assert_eq!(deterministic_guid(parts).to_string(), expected);
        }
    }

    #[test]
    fn the_key_holds_the_start_time_and_the_processing_id() {
        let headers = [
            (name::MESSAGE_ID, "order-1"),
            (name::FAILED_QUEUE, "Sales@box"),
            (name::PROCESSING_STARTED, "2026-03-14 09:26:53:589793 Z"),
        ];
        assert_eq!(
            StorageKey::of(&message("any", &headers, "")).to_string(),
            "ProcessedMessages-639090772135897930-27672158-b7b7-d77f-7ba1-12aeff21f323"
        );
    }

    #[test]
    fn without_a_start_time_the_key_takes_the_send_time_or_zero() {
        let sent = "2026-03-14 09:26:53:589793 Z";
        assert_eq!(StorageKey::of(&message("n", &[(name::TIME_SENT, sent)], "")).parts().0.to_wire(), sent);
        assert_eq!(StorageKey::of(&message("n", &[], "")).parts().0.count(), 0);
    }

    /// A redelivery may meet another release, so this value is part of the stored format.
    #[test]
    fn a_message_without_ids_has_a_fixed_key() {
        let message = message("n", &[(name::PROCESSING_ENDPOINT, "Sales")], "{}");
        assert_eq!(StorageKey::of(&message).to_string(), "ProcessedMessages-0-a00f4a81-f75e-c915-bcaf-29df546ee171");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn keys_read_back_and_sort_by_time(first in 0..Ticks::MAX.count(), guids: [u128; 2]) {
            let key = StorageKey::new(Ticks::new(first), Uuid::from_u128(guids[0]));
            prop_assert_eq!(StorageKey::parse(&key.to_string()), Some(key));
            prop_assert!(key < StorageKey::new(Ticks::new(first + 1), Uuid::from_u128(guids[1])));
        }

        #[test]
        fn messages_without_ids_share_a_key_only_when_equal(parts in proptest::array::uniform6("[ab]{0,2}")) {
            let first = message(&parts[0], &[(name::PROCESSING_ENDPOINT, &parts[1])], &parts[2]);
            let second = message(&parts[3], &[(name::PROCESSING_ENDPOINT, &parts[4])], &parts[5]);
            prop_assert_eq!(StorageKey::of(&first) == StorageKey::of(&second), first == second);
        }

        #[test]
        fn guids_are_read_in_every_dotnet_form(bits: u128) {
            let guid = Uuid::from_u128(bits);
            for text in [guid.simple().to_string(), format!(" {guid:X} "), format!("{{{guid}}}"), format!("({guid})")] {
                prop_assert_eq!(parse_guid(&text), Some(guid));
            }
            prop_assert_eq!(parse_guid(&guid.urn().to_string()), None);
        }
    }
}
