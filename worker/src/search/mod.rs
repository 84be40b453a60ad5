//! Finding records: filter, sort and page in; keys and total out.
//!
//! A query has a `terms` search, as ServicePulse sends, or an expression of the query `language`.
//! Two engines answer it. `splits` builds an index in the workers, and `database` leaves it to the database's own indexes.

pub(crate) mod checks;
pub mod coverage;
pub mod database;
mod documents;
pub(crate) mod fetching;
pub(crate) mod groups;
pub(crate) mod labels;
pub mod language;
pub mod members;
pub mod rereading;
pub(crate) mod retention;
pub(crate) mod splits;
pub mod terms;
pub mod text;
mod tokens;
pub(crate) mod unindexed;

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
    sync::Arc,
};

use async_trait::async_trait;
use auditorium_contract::choice::SearchEngine;
pub use auditorium_split::{Aggregation, Bucket, Position};
use futures::stream::BoxStream;
use tokio_util::sync::CancellationToken;
use twox_hash::XxHash3_64;

use self::{language::Expression, rereading::Progress, terms::Search};
pub use crate::compat::{SEARCHABLE_BYTES, worker};
use crate::{
    message::{fields::Fields, ids::StorageKey, record::Record, time::Ticks},
    monitor::{Fault, Reason},
    store::{Deadline, Outcome, revisions::Revision},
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

    /// The same page, with each match's place in the order.
    async fn positions(&self, _query: &Query) -> Result<Positions, Unanswerable> {
        Err(Unanswerable::Unsupported("this search engine does not know the query language".into()))
    }

    /// The matches among the next `limit` candidates. Unlike a page, that is a bounded amount of work for any query.
    async fn scan(&self, query: &Query) -> Result<Scanned, Unanswerable> {
        self.positions(&Query { without_total: true, ..query.clone() }).await.map(|found| Scanned::of(found, query))
    }

    /// Counts the matches.
    async fn aggregate(&self, _query: &Query, _aggregation: &Aggregation) -> Result<Counted, Unanswerable> {
        Err(Unanswerable::Unsupported("this search engine cannot count matches".into()))
    }

    /// How large the stored messages of each type were when they arrived, as far as the engine knows.
    async fn bytes_by_type(&self, _deadline: Deadline) -> Result<HashMap<String, u64>, Unanswerable> {
        Ok(HashMap::new())
    }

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

    /// Returns when all that had been stored before the call can be found.
    async fn await_indexed(&self) {}

    /// Hides the messages of an erasure at once, if the engine has a way to. Earlier revisions must have been begun.
    async fn begin_revision(&self, _revision: &Revision) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether it hides this record for an erasure that is under way.
    async fn is_being_erased(&self, _key: StorageKey, _deadline: Deadline) -> Result<bool, Fault> {
        Ok(false)
    }

    /// Works on a revision that has been begun, or looks how far the workers are. Returns whether its records are done.
    async fn revise(&self, _revision: &Revision) -> Result<bool, Fault> {
        Err(Fault::new(Reason::Unsupported, "this search engine cannot change what is stored"))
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

    /// The same with their bodies, unless those are kept elsewhere.
    fn with_bodies(&self) -> BoxStream<'_, Result<Record, Fault>>;

    /// Where one record was asked for: that, if it is, with its body unless that is kept elsewhere.
    async fn first_with_body(&self) -> Result<Option<Record>, Fault>;
}

/// What is asked for. Filters combine with AND.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// Only those with one of these terms.
    pub search: Option<Search>,
    /// Only those that match this. There is no `search` then.
    pub expression: Option<Arc<Expression>>,
    /// Only those that this endpoint received, in any case.
    pub endpoint: Option<String>,
    /// Only those of this conversation, in any case.
    pub conversation: Option<String>,
    /// Only those with a certain message id, or only the others.
    pub message_id: Option<IdFilter>,
    /// Only those known to have been sent in this range.
    pub sent: Option<RangeInclusive<Ticks>>,
    /// Only those that were processed in this range.
    pub processed: Option<RangeInclusive<Ticks>>,
    /// Leave out NServiceBus's own messages.
    pub without_system_messages: bool,
    /// What orders the matches. Missing values are lowest, and the storage key breaks ties.
    pub sort: Sort,
    /// Lowest first.
    pub ascending: bool,
    /// The page has only matches that come after this one.
    pub after: Option<Position>,
    /// The total is not needed.
    pub without_total: bool,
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

impl Sort {
    /// The one with this name in the API.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "time_sent" => Self::TimeSent,
            "processed_at" => Self::ProcessedAt,
            "critical_time" => Self::CriticalTime,
            "processing_time" => Self::ProcessingTime,
            "delivery_time" => Self::DeliveryTime,
            "message_type" => Self::MessageType,
            "status" => Self::Status,
            "message_id" | "id" => Self::MessageId,
            _ => return None,
        })
    }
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

/// A [`Page`] that a later query can go on from.
#[derive(Debug, Clone, Default)]
pub struct Positions {
    /// In order.
    pub page: Vec<Position>,
    /// How many records match in all, those before the page too.
    pub total: u64,
    /// What the engine could not look at, if anything.
    pub gap: Option<Fault>,
}

/// What [`Engine::scan`] gives.
#[derive(Debug, Clone, Default)]
pub struct Scanned {
    /// In order. There may be none, even if more follow.
    pub keys: Vec<StorageKey>,
    /// The last candidate, unless there are no more.
    pub last: Option<Position>,
    /// What the engine could not look at, if anything.
    pub gap: Option<Fault>,
}

impl Scanned {
    /// Where every candidate is a match.
    fn of(Positions { page, gap, .. }: Positions, query: &Query) -> Self {
        let last = page.last().filter(|_| page.len() >= query.limit).cloned();
        Self { keys: page.into_iter().map(|position| StorageKey(position.key)).collect(), last, gap }
    }
}

/// What [`Engine::aggregate`] gives.
#[derive(Debug, Clone, Default)]
pub struct Counted {
    /// Those that have a match, by the time of processing divided by the width.
    pub buckets: BTreeMap<i64, Bucket>,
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
