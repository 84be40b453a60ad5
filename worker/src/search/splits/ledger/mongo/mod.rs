//! The ledger in MongoDB.

mod amendment;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use auditorium_contract::choice::SearchEngine;
use futures::TryStreamExt;
use mongodb::{
    Collection,
    bson::{Binary, Document, RawDocument, RawDocumentBuf, doc},
    options::ReturnDocument,
};

use super::{BatchId, BatchState, Condition, Ledger, Manifest, PENDING_AT_ONCE, RecordOwner, Session, Update};
use crate::{
    lock,
    message::{ids::StorageKey, time::Ticks},
    monitor::Fault,
    search::{coverage, splits::archive},
    store::{
        Deadline, Index, Store,
        collection::MESSAGES,
        document::{self, BATCH, binary, date},
    },
};

pub const JOURNAL: &str = "index_journal";
const MANIFEST: &str = "index_manifest";
/// A journal entry must outlive its records, although neither is deleted on time.
const MARGIN: Duration = Duration::from_hours(24);
/// What the ids of intents start with. They share the journal's collection, whose other ids are no strings.
const INTENT: &str = "intent/";

#[derive(Clone)]
pub struct MongoLedger {
    store: Store,
    last_read: Arc<Mutex<Manifest>>,
}

impl MongoLedger {
    pub fn new(store: Store) -> Self {
        Self { store, last_read: Arc::default() }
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

    /// Returns how many documents matched.
    async fn update(&self, collection: &str, filter: Document, update: Document) -> u64 {
        let attempt = || async { self.store.raw(collection).update_many(filter.clone(), update.clone()).await };
        self.store.insist(attempt).await.matched_count
    }
}

fn intent_id(batch: BatchId) -> String {
    format!("{INTENT}{batch}")
}

fn joined(keys: &[StorageKey]) -> Binary {
    binary(keys.iter().flat_map(|key| key.0).collect::<Vec<_>>())
}

/// The keys of an entry or an intent.
fn keys_of(entry: &RawDocument) -> Vec<StorageKey> {
    let bytes = entry.get_binary("k").map_or(&[][..], |keys| keys.bytes);
    bytes.as_chunks().0.iter().copied().map(StorageKey).collect()
}

fn the_one() -> Document {
    doc! {"_id": "manifest"}
}

fn any_of(keys: &[StorageKey]) -> Document {
    doc! {"$in": keys.iter().map(|key| binary(key.0)).collect::<Vec<_>>()}
}

/// `s` is the session while a batch is pending, and `g` the generation once it is published.
fn batch_state(entry: &RawDocument) -> BatchState {
    match (entry.get_i64("g"), entry.get_str("s")) {
        (Ok(generation), _) => BatchState::Published(generation),
        (_, Ok(_)) => BatchState::Pending,
        _ => BatchState::Void,
    }
}

#[async_trait]
impl Ledger for MongoLedger {
    /// It writes nothing if all is there, so that a worker can start on a full disk.
    async fn set_up(&self) -> Result<(), Fault> {
        self.store.ensure(JOURNAL, &[Index::expiry(), Index::new("pending", doc! {"s": 1})]).await?;
        let (manifests, sealed) = (self.store.raw(MANIFEST), archive::last_number(&self.store).await?);
        match self.store.attempt(manifests.find_one(the_one()).projection(doc! {"sealed": 1})).await? {
            Some(found) if document::number(&found, "sealed") >= sealed => return Ok(()),
            // It is from a backup that has a later catalogue. It would give out numbers again, and seal records twice.
            Some(_) => {
                let is_behind = doc! {"_id": "manifest", "sealed": {"$not": {"$gte": sealed}}};
                self.store.attempt(manifests.delete_one(is_behind)).await?;
            }
            None => {}
        }
        let lost_until = coverage::written_until(&self.store, SearchEngine::Worker).await?;
        let mut first = doc! {"generation": Ticks::now().unix_millis(), "roster": 0_i64, "lost_until": lost_until};
        // The catalogue may have outlived an earlier manifest.
        if sealed > 0 {
            first.insert("sealed", sealed);
        }
        self.store.attempt(manifests.update_one(the_one(), doc! {"$setOnInsert": first}).upsert(true)).await.map(drop)
    }

    async fn owners(&self, keys: &[StorageKey]) -> Vec<RecordOwner> {
        let found = self.find(MESSAGES, doc! {"_id": any_of(keys)}, doc! {BATCH.as_str(): 1, "x": 1}, None).await;
        let read = |record: &RawDocumentBuf| {
            let expires_at = Ticks::from_unix_millis(record.get_datetime("x").map_or(0, |at| at.timestamp_millis()));
            Some(RecordOwner { key: document::key(record).ok()?, batch: record.get_object_id(BATCH).ok(), expires_at })
        };
        found.iter().filter_map(read).collect()
    }

    async fn confirm_owners(&self, records: &[RecordOwner], missing: &[StorageKey]) -> bool {
        let mut by_owner: BTreeMap<_, Vec<_>> = BTreeMap::new();
        records.iter().for_each(|record| by_owner.entry(record.batch).or_default().push(record.key));
        let named = |(owner, keys): (Option<BatchId>, Vec<_>)| match owner {
            Some(owner) => doc! {"_id": any_of(&keys), BATCH.as_str(): owner},
            None => doc! {"_id": any_of(&keys), BATCH.as_str(): {"$not": {"$type": "objectId"}}},
        };
        let as_read: Vec<_> = by_owner.into_iter().map(named).collect();
        // No record has that field, so this changes nothing, but it waits as any write does.
        let count = |filter| self.update(MESSAGES, filter, doc! {"$unset": {"none": ""}});
        (records.is_empty() || count(doc! {"$or": as_read}).await == records.len() as u64)
            && (missing.is_empty() || count(doc! {"_id": any_of(missing)}).await == 0)
    }

    async fn adopt(&self, keys: &[StorageKey], from: Option<BatchId>, to: BatchId) {
        self.update(MESSAGES, doc! {"_id": any_of(keys), BATCH.as_str(): from}, doc! {"$set": {BATCH.as_str(): to}})
            .await;
    }

    async fn announce(&self, batch: BatchId, session: &str, keys: &[StorageKey], expires_at: Ticks) {
        let intent = doc! {"$setOnInsert": {"w": session, "k": joined(keys), "x": date(expires_at)}};
        let attempt = || async {
            // It is a batch's first write, so it is the one that shows backpressure a database that has stalled.
            let _under_way = self.store.clock.begin();
            self.store.raw(JOURNAL).update_one(doc! {"_id": intent_id(batch)}, intent.clone()).upsert(true).await
        };
        self.store.insist(attempt).await;
    }

    async fn withdraw(&self, batches: &[BatchId]) {
        let filter = doc! {"_id": {"$in": batches.iter().copied().map(intent_id).collect::<Vec<_>>()}};
        self.store.insist(|| async { self.store.raw(JOURNAL).delete_many(filter.clone()).await }).await;
    }

    async fn intents_except(&self, sessions: &[&str]) -> Vec<BatchId> {
        let filter = doc! {"_id": {"$gt": INTENT}, "w": {"$nin": sessions}};
        let batch = |intent: &RawDocumentBuf| intent.get_str("_id").ok()?.strip_prefix(INTENT)?.parse().ok();
        self.find(JOURNAL, filter, doc! {"_id": 1}, None).await.iter().filter_map(batch).collect()
    }

    async fn intent(&self, batch: BatchId) -> Vec<StorageKey> {
        let found = self.find(JOURNAL, doc! {"_id": intent_id(batch)}, doc! {"k": 1}, None).await;
        found.first().map(|intent| keys_of(intent)).unwrap_or_default()
    }

    async fn batch_states(&self, batches: &[BatchId]) -> HashMap<BatchId, BatchState> {
        let found = self.find(JOURNAL, doc! {"_id": {"$in": batches}}, doc! {"s": 1, "g": 1}, None).await;
        found.iter().filter_map(|entry| Some((entry.get_object_id("_id").ok()?, batch_state(entry)))).collect()
    }

    async fn decide(&self, batch: BatchId, commit: Option<(&Session, &[StorageKey])>, expires_at: Ticks) -> BatchState {
        let mut entry = doc! {"x": date(expires_at.after(MARGIN))};
        if let Some((session, keys)) = commit {
            entry.extend(doc! {"s": &*session.id, "k": joined(keys)});
        }
        let update = doc! {"$setOnInsert": entry};
        let decide = || async {
            let journal = self.store.raw(JOURNAL);
            let upsert = journal.find_one_and_update(doc! {"_id": batch}, update.clone()).upsert(true);
            upsert.return_document(ReturnDocument::After).projection(doc! {"k": 0}).await
        };
        self.store.insist(decide).await.map_or(BatchState::Void, |entry| batch_state(&entry))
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
        let found = self
            .find(JOURNAL, doc! {"s": {"$gt": "", "$nin": sessions}}, doc! {"s": 1}, Some(PENDING_AT_ONCE as i64))
            .await;
        found
            .iter()
            .filter_map(|entry| Some((entry.get_object_id("_id").ok()?, entry.get_str("s").ok()?.into())))
            .collect()
    }

    async fn reassign(&self, batch: BatchId, from: &str, to: &str) -> Option<Vec<StorageKey>> {
        let (filter, update) = (doc! {"_id": batch, "s": {"$in": [from, to]}}, doc! {"$set": {"s": to}});
        let attempt = || async { self.store.raw(JOURNAL).find_one_and_update(filter.clone(), update.clone()).await };
        self.store.insist(attempt).await.map(|entry| keys_of(&entry))
    }

    async fn manifest(&self) -> Manifest {
        self.store.insist(|| self.read(self.store.raw(MANIFEST).clone_with_type(), Deadline::default())).await
    }

    async fn current(&self, deadline: Deadline) -> Result<Manifest, Fault> {
        Ok(self.read(self.store.for_queries(MANIFEST).clone_with_type(), deadline).await?)
    }

    async fn amend(&self, conditions: &[Condition], changes: &[Update]) -> bool {
        let mut filter = amendment::filter(conditions);
        filter.extend(the_one());
        let attempt =
            || async { self.store.raw(MANIFEST).update_one(filter.clone(), amendment::update(changes)).await };
        self.store.insist(attempt).await.matched_count == 1
    }
}
