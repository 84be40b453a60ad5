//! A message that cannot be used, kept whole with the reason.

use uuid::Uuid;

use super::{
    QueueMessage,
    ids::{StorageKey, content_guid},
    time::Ticks,
};

/// What is wrong with a message. Only a fault of the message itself belongs here, never an outage.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    /// No header says who processed it.
    #[error(
        "the message names no processing endpoint: it needs the header NServiceBus.ProcessingEndpoint, \
         NServiceBus.FailedQ or NServiceBus.ReplyToAddress"
    )]
    NoProcessingEndpoint,
    /// The transport cannot make a message of the delivery.
    #[error("the delivery cannot be decoded: {0}")]
    Undecodable(String),
    /// It is a saga update whose body cannot be read.
    #[error("the saga update cannot be read: {0}")]
    BadSagaUpdate(String),
    /// The database refuses this one document.
    #[error("the database cannot hold the message: {0}")]
    Unstorable(String),
}

impl Unusable {
    /// One of each kind.
    pub const KINDS: [Self; 4] = [
        Self::NoProcessingEndpoint,
        Self::Undecodable(String::new()),
        Self::BadSagaUpdate(String::new()),
        Self::Unstorable(String::new()),
    ];

    /// A stable word for metrics and the API.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NoProcessingEndpoint => "NoProcessingEndpoint",
            Self::Undecodable(_) => "Undecodable",
            Self::BadSagaUpdate(_) => "BadSagaUpdate",
            Self::Unstorable(_) => "Unstorable",
        }
    }
}

/// A message that was set aside.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FailedImport {
    /// The same for every redelivery.
    pub id: Uuid,
    /// When it was set aside.
    pub failed_at: Ticks,
    /// Why.
    pub unusable: Unusable,
    /// All that arrived.
    pub message: QueueMessage,
}

impl FailedImport {
    /// Sets `message` aside at `now`.
    pub fn new(message: QueueMessage, unusable: Unusable, now: Ticks) -> Self {
        Self { id: content_guid(&message), failed_at: now, unusable, message }
    }
}

/// Stands for the failed import with this id, among the keys that have been erased.
pub(crate) fn key_of_failure(id: Uuid) -> StorageKey {
    StorageKey::new(Ticks::default(), id)
}
