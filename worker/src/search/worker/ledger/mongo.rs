//! The ledger in MongoDB.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use auditorium_contract::choice::SearchEngine;
use futures::TryStreamExt;
use mongodb::{
    Collection,
    bson::{Document, RawDocument, RawDocumentBuf, doc},
    options::ReturnDocument,
};

use super::{BatchId, Fate, Ledger, Manifest, Ownership, Session};
use crate::{
    lock,
    message::{ids::StorageKey, time::Ticks},
    monitor::Fault,
    search::coverage,
    store::{
        Deadline, Index, Store,
        collection::MESSAGES,
        document::{self, BATCH, binary, date},
    },
};

const JOURNAL: &str = "index_journal";
const MANIFEST: &str = "index_manifest";
/// A journal entry must outlive its records, although neither is deleted on time.
const MARGIN: Duration = Duration::from_hours(24);
const PENDING_AT_ONCE: i64 = 200;

#[derive(Clone)]
pub struct MongoLedger {
    store: Store,
    last_read: Arc<Mutex<Manifest>>,
}

impl MongoLedger {
    pub fn new(store: Store) -> Self {
        Self { store, last_read: Arc::default() }
    }

    /// Creates the journal and the manifest, if they are missing.
    pub async fn set_up(&self) -> Result<(), Fault> {
        self.store.ensure(JOURNAL, &[Index::expiry(), Index::new("pending", doc! {"s": 1})]).await?;
        let lost_until = coverage::written_until(&self.store, SearchEngine::Worker).await?;
        let first = doc! {"generation": Ticks::now().unix_millis(), "roster": 0_i64, "lost_until": lost_until};
        let manifests = self.store.raw(MANIFEST);
        self.store.attempt(manifests.update_one(the_one(), doc! {"$setOnInsert": first}).upsert(true)).await.map(drop)
    }

    /// The manifest, for a query.
    pub async fn current(&self, deadline: Deadline) -> Result<Manifest, Fault> {
        Ok(self.read(self.store.for_queries(MANIFEST).clone_with_type(), deadline).await?)
    }

    /// The splits, which are most of it, are read only when they have changed.
    async fn read(&self, manifests: Collection<Manifest>, deadline: Deadline) -> mongodb::error::Result<Manifest> {
        let find = || manifests.find_one(the_one()).max_time(deadline.left());
        let (head, last) =
            (find().projection(doc! {"splits": 0}).await?.unwrap_or_default(), lock(&self.last_read).clone());
        if head.version == last.version {
            return Ok(Manifest { splits: last.splits, ..head });
        }
        let whole = find().await?.unwrap_or_default();
        *lock(&self.last_read) = whole.clone();
        Ok(whole)
    }

    async fn find(
        &self,
        collection: &str,
        filter: Document,
        fields: Document,
        limit: Option<i64>,
    ) -> Vec<RawDocumentBuf> {
        let collection = self.store.raw(collection);
        self.store
            .insist(|| async {
                collection
                    .find(filter.clone())
                    .projection(fields.clone())
                    .limit(limit.unwrap_or(0))
                    .await?
                    .try_collect()
                    .await
            })
            .await
    }

    async fn update(&self, collection: &str, filter: Document, update: Document) {
        let collection = self.store.raw(collection);
        self.store.insist(|| collection.update_many(filter.clone(), update.clone())).await;
    }
}

fn the_one() -> Document {
    doc! {"_id": "manifest"}
}

fn any_of(keys: &[StorageKey]) -> Document {
    doc! {"$in": keys.iter().map(|key| binary(key.0)).collect::<Vec<_>>()}
}

/// `s` is the session while a batch is pending, and `g` the generation once it is published.
fn fate(entry: &RawDocument) -> Fate {
    match (entry.get_i64("g"), entry.get_str("s")) {
        (Ok(generation), _) => Fate::Published(generation),
        (_, Ok(_)) => Fate::Pending,
        _ => Fate::Void,
    }
}

#[async_trait]
impl Ledger for MongoLedger {
    async fn owners(&self, keys: &[StorageKey]) -> Vec<Ownership> {
        let found = self.find(MESSAGES, doc! {"_id": any_of(keys)}, doc! {BATCH.as_str(): 1, "x": 1}, None).await;
        let read = |record: &RawDocumentBuf| {
            let expires_at = Ticks::from_unix_millis(record.get_datetime("x").ok()?.timestamp_millis());
            Some(Ownership { key: document::key(record).ok()?, batch: record.get_object_id(BATCH).ok(), expires_at })
        };
        found.iter().filter_map(read).collect()
    }

    async fn adopt(&self, keys: &[StorageKey], from: Option<BatchId>, to: BatchId) {
        self.update(MESSAGES, doc! {"_id": any_of(keys), BATCH.as_str(): from}, doc! {"$set": {BATCH.as_str(): to}})
            .await;
    }

    async fn fates(&self, batches: &[BatchId]) -> HashMap<BatchId, Fate> {
        let found = self.find(JOURNAL, doc! {"_id": {"$in": batches}}, doc! {"s": 1, "g": 1}, None).await;
        found.iter().filter_map(|entry| Some((entry.get_object_id("_id").ok()?, fate(entry)))).collect()
    }

    async fn decide(&self, batch: BatchId, commit: Option<(&Session, &[StorageKey])>, expires_at: Ticks) -> Fate {
        let mut entry = doc! {"x": date(expires_at.after(MARGIN))};
        if let Some((session, keys)) = commit {
            entry.extend(doc! {"s": &*session.id, "k": binary(keys.iter().flat_map(|key| key.0).collect::<Vec<_>>())});
        }
        let (journal, update) = (self.store.raw(JOURNAL), doc! {"$setOnInsert": entry});
        let decide = || {
            journal
                .find_one_and_update(doc! {"_id": batch}, update.clone())
                .upsert(true)
                .return_document(ReturnDocument::After)
                .projection(doc! {"k": 0})
        };
        self.store.insist(decide).await.map_or(Fate::Void, |entry| fate(&entry))
    }

    async fn finish(&self, batches: &[BatchId], generation: i64) {
        if !batches.is_empty() {
            self.update(
                JOURNAL,
                doc! {"_id": {"$in": batches}},
                doc! {"$set": {"g": generation}, "$unset": {"s": "", "k": ""}},
            )
            .await;
        }
    }

    async fn pending_except(&self, sessions: &[&str]) -> Vec<(BatchId, String)> {
        let found =
            self.find(JOURNAL, doc! {"s": {"$gt": "", "$nin": sessions}}, doc! {"s": 1}, Some(PENDING_AT_ONCE)).await;
        found
            .iter()
            .filter_map(|entry| Some((entry.get_object_id("_id").ok()?, entry.get_str("s").ok()?.into())))
            .collect()
    }

    async fn reassign(&self, batch: BatchId, from: &str, to: &str) -> Option<Vec<StorageKey>> {
        let (journal, filter) = (self.store.raw(JOURNAL), doc! {"_id": batch, "s": {"$in": [from, to]}});
        let entry = self.store.insist(|| journal.find_one_and_update(filter.clone(), doc! {"$set": {"s": to}})).await?;
        Some(
            entry
                .get_binary("k")
                .map_or(&[][..], |keys| keys.bytes)
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(StorageKey)
                .collect(),
        )
    }

    async fn manifest(&self) -> Manifest {
        self.store.insist(|| self.read(self.store.raw(MANIFEST).clone_with_type(), Deadline::default())).await
    }

    async fn amend(&self, mut condition: Document, update: Document) -> bool {
        condition.extend(the_one());
        let manifests = self.store.raw(MANIFEST);
        self.store.insist(|| manifests.update_one(condition.clone(), update.clone())).await.matched_count == 1
    }
}
