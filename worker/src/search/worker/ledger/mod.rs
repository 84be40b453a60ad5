//! How each record gets into the index exactly once, with no transaction and no clock.
//!
//! 1. A record names the *batch* that inserted it. Before its messages are acknowledged, a batch is *committed*: a
//!    journal entry lists its records and names the *session* that is to index them.
//! 2. A duplicate is acknowledged once the batch that it names is known to be committed. If that has no entry, an
//!    empty one *voids* it for good, and the record is *adopted* by a new batch.
//! 3. One conditional update of the manifest publishes a split, and notes which batches are in it.
//! 4. A session that has gone quiet is evicted, which fences it. It leaves the manifest only when the journal agrees
//!    with what it published. Then its remaining entries are inherited.
//!
//! [`Ledger`] is the single-document operations that this needs. `journal` and `sessions` are the rules, which `model`
//! runs against crashes, stalls and lost replies.

pub mod journal;
mod manifest;
#[cfg(test)]
mod model;
mod mongo;
pub mod sessions;

use std::collections::HashMap;

use async_trait::async_trait;
use mongodb::bson::{Document, oid::ObjectId};

pub use self::{
    manifest::{Manifest, Member, Session},
    mongo::MongoLedger,
};
use crate::message::{ids::StorageKey, time::Ticks};

pub type BatchId = ObjectId;

/// A stored record, and the batch that it names.
#[derive(Debug, Clone, Copy)]
pub struct Ownership {
    pub key: StorageKey,
    /// None if another engine stored it.
    pub batch: Option<BatchId>,
    pub expires_at: Ticks,
}

/// What a batch's journal entry says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It will never be committed.
    Void,
    /// It is committed, and a session is to index it.
    Pending,
    /// It was published in this generation.
    Published(i64),
}

/// Each operation returns once it is durable. It may have been carried out more than once, and may be again later.
#[async_trait]
pub trait Ledger: Sync {
    /// Those of these records that exist.
    async fn owners(&self, keys: &[StorageKey]) -> Vec<Ownership>;

    /// Makes those of these records that name `from` name `to`.
    async fn adopt(&self, keys: &[StorageKey], from: Option<BatchId>, to: BatchId);

    /// Those of these batches that have an entry.
    async fn fates(&self, batches: &[BatchId]) -> HashMap<BatchId, Fate>;

    /// Unless `batch` has an entry, commits it with these records, or else voids it. Returns what stands.
    async fn decide(&self, batch: BatchId, commit: Option<(&Session, &[StorageKey])>, expires_at: Ticks) -> Fate;

    /// Notes that these batches are published.
    async fn finish(&self, batches: &[BatchId], generation: i64);

    /// Some pending batches of other sessions than these, each with its session.
    async fn pending_except(&self, sessions: &[&str]) -> Vec<(BatchId, String)>;

    /// Gives a pending batch of `from` to `to`. Returns its records if it is now `to`'s.
    async fn reassign(&self, batch: BatchId, from: &str, to: &str) -> Option<Vec<StorageKey>>;

    async fn manifest(&self) -> Manifest;

    /// Updates the manifest if it matches `condition`. `false` may also mean that an earlier attempt did it.
    async fn amend(&self, condition: Document, update: Document) -> bool;
}
