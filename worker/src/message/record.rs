//! An audit message as it is stored: what arrived, and nothing that can be derived from it.

use std::time::Duration;

use auditorium_contract::choice::BodyStorageType;
use bytes::Bytes;

use super::{
    QueueMessage,
    blob::BlobRange,
    headers::{Headers, name},
    ids::StorageKey,
    time::Ticks,
};

/// What is kept, and for how long.
#[derive(Debug, Clone, Copy)]
pub struct Keeping {
    /// How long after ingestion a record expires.
    pub retention: Duration,
    /// Where bodies go.
    pub bodies: BodyStorageType,
    /// Larger bodies are dropped.
    pub max_body_size: usize,
}

/// One processing of one message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// Its identity.
    pub key: StorageKey,
    /// Every header as received.
    pub headers: Headers,
    /// The transport's id, kept only where no header gives the message id.
    pub native_id: Option<String>,
    /// The time of ingestion, kept only where no header says when processing ended.
    pub ingested_at: Option<Ticks>,
    /// When it stops being shown.
    pub expires_at: Ticks,
    /// The size of the body as received, kept or not.
    pub body_size: u64,
    /// The body, if it is kept and at hand.
    pub body: Option<Bytes>,
    /// Where the body is, if it is in Blob storage.
    pub blob: Option<BlobRange>,
}

impl Record {
    /// The record of `message`, ingested at `now`.
    pub fn new(message: QueueMessage, keeping: &Keeping, now: Ticks) -> Self {
        let key = StorageKey::of(&message);
        let QueueMessage { native_id, headers, body } = message;
        let is_kept = keeping.bodies != BodyStorageType::None && (1..=keeping.max_body_size).contains(&body.len());
        Self {
            key,
            native_id: (!headers.contains(name::MESSAGE_ID)).then_some(native_id),
            ingested_at: headers.get(name::PROCESSING_ENDED).and_then(Ticks::parse).is_none().then_some(now),
            expires_at: Ticks::from_unix_millis(now.after(keeping.retention).unix_millis()),
            body_size: body.len() as u64,
            body: is_kept.then_some(body),
            blob: None,
            headers,
        }
    }

    /// Makes it one that is not to be stored.
    pub(crate) fn discard(&mut self) {
        (self.expires_at, self.body) = (Ticks::default(), None);
    }

    pub(crate) fn is_discarded(&self) -> bool {
        self.expires_at == Ticks::default()
    }

    /// The body's content type.
    pub fn content_type(&self) -> &str {
        self.headers.get(name::CONTENT_TYPE).unwrap_or("text/plain")
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    const KEEPING: Keeping =
        Keeping { retention: Duration::from_hours(1), bodies: BodyStorageType::Database, max_body_size: 4 };

    pub(crate) fn record(headers: &[(&str, &str)]) -> Record {
        let message =
            QueueMessage { native_id: "abc".into(), headers: headers.iter().copied().collect(), body: "{}".into() };
        Record::new(message, &KEEPING, Ticks::now())
    }

    #[test]
    fn a_body_is_kept_up_to_the_limit_and_its_size_always() {
        let kept = ["", "four", "fives"].map(|body| {
            let record = Record::new(QueueMessage { body: body.into(), ..Default::default() }, &KEEPING, Ticks::now());
            (record.body_size, record.body.is_some())
        });
        assert_eq!(kept, [(0, false), (4, true), (5, false)]);
    }
}
