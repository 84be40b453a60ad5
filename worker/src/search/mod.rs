//! Finding records: filter, sort and page in; keys and total out.

pub mod database;

use std::time::Duration;

use async_trait::async_trait;

use crate::{
    message::{fields::Fields, ids::StorageKey, record::Record},
    monitor::Fault,
    store::Outcome,
};

/// A way to store records so that they can be found.
#[async_trait]
pub trait Engine: Send + Sync {
    /// Creates what the engine needs in the database.
    async fn set_up(&self) -> Result<(), Fault>;

    /// Returns when the records, and the means to find them, are durable.
    async fn write(&self, records: &[(&Record, Fields<'_>)]) -> Vec<Outcome>;

    /// One page of the unexpired records that match.
    async fn find(&self, query: &Query) -> Result<Page, Fault>;
}

/// What is asked for. Filters combine with AND.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// Leave out NServiceBus's own messages.
    pub without_system_messages: bool,
    /// What orders the matches. Missing values are lowest, and the storage key breaks ties.
    pub sort: Sort,
    /// Lowest first.
    pub ascending: bool,
    /// How many matches to pass over.
    pub skip: usize,
    /// The most keys to return.
    pub limit: usize,
    /// How long the search may take.
    pub time_limit: Duration,
}

/// The field that orders a list.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is the API's field of that name")]
pub enum Sort {
    #[default]
    TimeSent,
    ProcessedAt,
    CriticalTime,
    ProcessingTime,
    DeliveryTime,
    MessageType,
    Status,
    MessageId,
}

/// The answer to a [`Query`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Page {
    /// The keys on the page, in order.
    pub keys: Vec<StorageKey>,
    /// How many records match in all.
    pub total: u64,
}

/// Stands for a missing time of sending, and sorts below every real one.
const NO_TIME: i64 = -1;

/// The form in which a text sorts: ignoring case, and short enough for any product's index.
fn sortable(text: &str) -> String {
    text[..text.floor_char_boundary(256)].to_lowercase()
}
