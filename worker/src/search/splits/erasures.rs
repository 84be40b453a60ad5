//! What the index needs to know of erasures: which records are being erased, and which keys have been.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use auditorium_split::{Erased, Key};

use super::{SplitEngine, background::SessionState, ledger::Manifest};
use crate::{message::ids::StorageKey, monitor::Fault, search::rereading::RecordSource};

#[async_trait]
pub trait Erasures: Send + Sync {
    /// Learns of those that other workers have accepted. Until then, [`Self::remembered_among`] may miss their keys.
    async fn look_for_new(&self) -> Result<(), Fault>;

    /// The time of processing and the key of each record of one that is under way.
    async fn chosen_by(&self, number: i64) -> Result<Vec<(i64, StorageKey)>, Fault>;

    /// Remembers its keys, durably and for longer than it is under way.
    async fn remember(&self, number: i64) -> Result<(), Fault>;

    /// Those of these keys that are remembered, however long the database is down.
    async fn remembered_among(&self, keys: &[StorageKey]) -> Vec<StorageKey>;

    /// Deletes these documents, and their bodies that are kept elsewhere.
    async fn delete(&self, keys: &[StorageKey]) -> Result<(), Fault>;
}

#[async_trait]
impl Erasures for RecordSource {
    async fn look_for_new(&self) -> Result<(), Fault> {
        self.store.look_for_erasures().await.map(drop)
    }

    async fn chosen_by(&self, number: i64) -> Result<Vec<(i64, StorageKey)>, Fault> {
        self.store.chosen_by(number).await
    }

    async fn remember(&self, number: i64) -> Result<(), Fault> {
        self.store.remember_chosen(number).await
    }

    async fn remembered_among(&self, keys: &[StorageKey]) -> Vec<StorageKey> {
        self.store.await_erased_among(keys).await
    }

    async fn delete(&self, keys: &[StorageKey]) -> Result<(), Fault> {
        self.erase(keys).await
    }
}

/// The records of the erasures with these numbers.
#[derive(Default)]
pub struct ErasedCache(tokio::sync::Mutex<(Vec<i64>, Arc<Erased>)>);

impl SplitEngine {
    /// The records that are being erased as of `manifest`.
    pub(super) async fn being_erased(&self, manifest: &Manifest) -> Result<Arc<Erased>, Fault> {
        let numbers: Vec<_> = manifest.erasures().map(|entry| entry.number).collect();
        let mut known = self.erased.0.lock().await;
        if known.0 != numbers {
            let mut records = Vec::new();
            for &number in &numbers {
                records.extend(self.erasures.chosen_by(number).await?.into_iter().map(|(time, key)| (time, key.0)));
            }
            *known = (numbers, Erased::new(records).into());
        }
        Ok(known.1.clone())
    }

    /// Those of these keys that a session must not index.
    pub(super) async fn erased_among(&self, state: &SessionState, keys: &[Key]) -> HashSet<Key> {
        if crate::sabotage::is_on("index-erased") {
            return HashSet::new();
        }
        let remembered = self.erasures.remembered_among(&Vec::from_iter(keys.iter().copied().map(StorageKey))).await;
        keys.iter().copied().filter(|key| state.erased.has(key)).chain(remembered.iter().map(|key| key.0)).collect()
    }
}
