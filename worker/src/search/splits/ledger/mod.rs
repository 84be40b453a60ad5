//! How each record gets into the index exactly once, with no transaction and no clock.
//!
//! 1. A record names the *batch* that inserted it. Before the insert, an *intent* lists the batch's keys, so that the
//!    records are found even if the worker dies and their messages never come again.
//! 2. Before its messages are acknowledged, a batch is *committed*: a journal entry lists its records and names the
//!    *session* that is to index them.
//! 3. A duplicate is acknowledged once the batch that it names is known to be committed. If that has no entry, an
//!    empty one *voids* it for good, and the record is *adopted* by a new batch.
//! 4. One conditional update of the manifest publishes a split, and notes which batches are in it.
//! 5. A session that has gone quiet is evicted, which fences it. It leaves the manifest only when the journal agrees
//!    with what it published. Then its remaining entries and intents are inherited.
//!
//! A read may show a write that a crash or a rollback is about to undo, and on a standalone no read concern prevents
//! that. So nothing is done on the strength of a read alone: a write whose condition repeats what was read *confirms*
//! it, because a write is answered only once all that it saw is durable.
//!
//! [`Ledger`] is the operations that this needs. `journal` and `sessions` are the rules, `sealing` has those by
//! which records then move into segments, and `revising` those by which they are erased or get another expiry.

mod amendment;
pub mod journal;
mod manifest;
mod mongo;
pub mod revising;
pub mod sealing;
pub mod sessions;

use std::collections::HashMap;

use async_trait::async_trait;
use mongodb::bson::oid::ObjectId;

pub use self::{
    amendment::{Condition, Update},
    manifest::{Manifest, RevisionEntry, SegmentEntry, Session, SessionEntry},
    mongo::{JOURNAL, MongoLedger},
};
use crate::{
    message::{ids::StorageKey, time::Ticks},
    monitor::Fault,
    store::Deadline,
};

pub type BatchId = ObjectId;

/// The most pending batches that one read gives.
const PENDING_AT_ONCE: usize = 200;

/// A stored record, and the batch that it names.
#[derive(Debug, Clone, Copy)]
pub struct RecordOwner {
    pub key: StorageKey,
    /// None if another engine stored it.
    pub batch: Option<BatchId>,
    pub expires_at: Ticks,
}

/// What a batch's journal entry says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BatchState {
    /// It will never be committed.
    Void,
    /// It is committed, and a session is to index it.
    Pending,
    /// It was published in this generation.
    Published(i64),
}

/// Each write returns once it is durable. It may have been carried out more than once, and may be again later.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// Creates the journal and the manifest, if they are missing.
    async fn set_up(&self) -> Result<(), Fault>;

    /// Reads those of these records that exist.
    async fn owners(&self, keys: &[StorageKey]) -> Vec<RecordOwner>;

    /// Confirms that these records name these batches, and that those with the `missing` keys do not exist.
    async fn confirm_owners(&self, records: &[RecordOwner], missing: &[StorageKey]) -> bool;

    /// Makes those of these records that name `from` name `to`.
    async fn adopt(&self, keys: &[StorageKey], from: Option<BatchId>, to: BatchId);

    /// Writes the intent of `session` to insert these records as `batch`.
    async fn announce(&self, batch: BatchId, session: &str, keys: &[StorageKey], expires_at: Ticks);

    /// Deletes the intents of these batches.
    async fn withdraw(&self, batches: &[BatchId]);

    /// Reads which batches have intents of other sessions than these.
    async fn intents_except(&self, sessions: &[&str]) -> Vec<BatchId>;

    /// Reads the keys of a batch's intent; none if it has been withdrawn.
    async fn intent(&self, batch: BatchId) -> Vec<StorageKey>;

    /// Reads those of these batches that have an entry.
    async fn batch_states(&self, batches: &[BatchId]) -> HashMap<BatchId, BatchState>;

    /// Unless `batch` has an entry, commits it with these records, or else voids it. Returns what stands.
    async fn decide(&self, batch: BatchId, commit: Option<(&Session, &[StorageKey])>, expires_at: Ticks) -> BatchState;

    /// Notes that these batches are published.
    async fn finish(&self, batches: &[BatchId], generation: i64);

    /// Reads some pending batches of other sessions than these, each with its session.
    async fn pending_except(&self, sessions: &[&str]) -> Vec<(BatchId, String)>;

    /// Gives a pending batch of `from` to `to`. Returns its records if it is now `to`'s.
    async fn reassign(&self, batch: BatchId, from: &str, to: &str) -> Option<Vec<StorageKey>>;

    /// Reads the manifest.
    async fn manifest(&self) -> Manifest;

    /// The same for a query, which does not wait out an outage.
    async fn current(&self, deadline: Deadline) -> Result<Manifest, Fault>;

    /// Changes the manifest if it meets every condition. `false` may also mean that an earlier attempt did it.
    async fn amend(&self, conditions: &[Condition], changes: &[Update]) -> bool;

    /// Whether the manifest meets every condition, in a way that cannot be rolled back.
    async fn confirm(&self, conditions: &[Condition]) -> bool {
        self.amend(conditions, &[]).await
    }
}
