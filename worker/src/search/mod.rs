//! Finding records: filter, sort and page in; keys and total out.
//!
//! Two engines do that. `splits` builds an index in the workers, and `database` leaves it to the database's own indexes.

pub mod coverage;
pub mod database;
pub mod rereading;
pub(crate) mod splits;
pub mod terms;
pub mod text;
mod tokens;

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use async_trait::async_trait;
use auditorium_contract::choice::SearchEngine;
use futures::stream::BoxStream;
use tokio_util::sync::CancellationToken;
use twox_hash::XxHash3_64;

use self::{rereading::Progress, terms::Search};
pub use crate::compat::{SEARCHABLE_BYTES, worker};
use crate::{
    message::{fields::Fields, ids::StorageKey, record::Record, time::Ticks},
    monitor::Fault,
    store::{Deadline, Outcome},
};

/// How records are made findable.
#[derive(Debug, Clone, Copy)]
pub struct SearchSettings {
    /// Which engine.
    pub engine: SearchEngine,
    /// Whether bodies are indexed.
    pub bodies: bool,
    /// How much of the `Worker` engine's index is kept in memory.
    pub cache_size: u64,
}

/// Why a query has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Unanswerable {
    /// The engine cannot do this, for the reason given.
    #[error("{0}")]
    Unsupported(String),
    /// Storage failed.
    #[error(transparent)]
    Failed(#[from] Fault),
}

impl From<mongodb::error::Error> for Unanswerable {
    fn from(error: mongodb::error::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// A way to store records so that they can be found.
#[async_trait]
pub trait Engine: Send + Sync {
    /// The engine whose records it writes, which is less than was asked for where the database lacks something.
    fn writes_as(&self) -> SearchEngine;

    /// Returns when the records, and the means to find them, are durable.
    async fn write(&self, records: &[(&Record, Fields<'_>)]) -> Vec<Outcome>;

    /// One page of the unexpired records that match.
    async fn find(&self, query: &Query) -> Result<Page, Unanswerable>;

    /// How many messages, other than system messages, `endpoint` processed on each of `days` that has any.
    async fn daily_counts(
        &self,
        endpoint: &str,
        days: RangeInclusive<i64>,
        deadline: Deadline,
    ) -> Result<BTreeMap<i64, u64>, Unanswerable>;

    /// Whether `endpoint` has sent a stored message and received none.
    async fn only_sends(&self, endpoint: &str, deadline: Deadline) -> Result<bool, Unanswerable>;

    /// Makes every stored record findable afresh, while ingestion goes on.
    async fn reindex(&self, progress: &Progress) -> Result<(), Fault>;

    /// The same, but it may return once the rest is sure to be done by the workers.
    async fn start_reindexing(&self, progress: &Progress) -> Result<(), Fault> {
        self.reindex(progress).await
    }

    /// A way to those of these records that may be sealed, if any may. It goes by the segments that it knows of, or with
    /// a deadline, by those that there are now.
    async fn sealed(&self, _keys: &[StorageKey], _as_of_now: Option<Deadline>) -> Result<Option<Sealed>, Fault> {
        Ok(None)
    }

    /// About the most memory that finding the page of `query` takes.
    fn working_bytes(&self, query: &Query) -> usize {
        query.working_bytes()
    }

    /// What is missing from the engine's own index, if anything is.
    async fn gap(&self) -> Result<Option<Fault>, Fault> {
        Ok(None)
    }

    /// The engine's work in the background. Writing and reindexing need it. After `stop`, it finishes what was written.
    async fn work(self: Arc<Self>, _stop: CancellationToken) {}
}

/// What [`Engine::sealed`] gives.
pub type Sealed = Box<dyn SealedRecords>;

/// Some records that may be in segments, and so no longer documents.
#[async_trait]
pub trait SealedRecords: Send + Sync {
    /// About the most memory that reading them takes.
    fn working_bytes(&self) -> usize;

    /// Those that are, in any order.
    fn without_bodies(&self) -> BoxStream<'_, Result<Record, Fault>>;

    /// Where one record was asked for: that, if it is, with its body unless that is kept elsewhere.
    async fn first_with_body(&self) -> Result<Option<Record>, Fault>;
}

/// What is asked for. Filters combine with AND.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// Only those with one of these terms.
    pub search: Option<Search>,
    /// Only those that this endpoint received, in any case.
    pub endpoint: Option<String>,
    /// Only those of this conversation, in any case.
    pub conversation: Option<String>,
    /// Only those with a certain message id, or only the others.
    pub message_id: Option<IdFilter>,
    /// Only those known to have been sent in this range.
    pub sent: Option<RangeInclusive<Ticks>>,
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
    /// When to give up.
    pub deadline: Deadline,
}

/// A message id, which is compared in any case.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct IdFilter {
    /// The id.
    pub id: String,
    /// Whether the messages that have it pass, or all the others.
    pub is_wanted: bool,
}

/// The field that orders a list.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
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
    /// What the engine could not look at, if anything.
    pub gap: Option<Fault>,
}

/// Stands for a missing time of sending, and sorts below every real one.
const NO_TIME: i64 = -1;

/// The form in which a text sorts: ignoring case, and short enough for any product's index.
fn sortable(text: &str) -> String {
    text[..text.floor_char_boundary(256)].to_lowercase()
}

/// Stands for a name of any length, ignoring case.
fn name_hash(name: &str) -> i64 {
    XxHash3_64::oneshot(name.to_lowercase().as_bytes()).cast_signed()
}
