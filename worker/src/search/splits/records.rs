//! The records, as the index needs them: inserted under a batch, read back, and deleted once they are sealed.

use async_trait::async_trait;
use futures::{StreamExt, stream, stream::BoxStream};
use mongodb::{
    bson::{Document, RawBsonRef, doc},
    options::{DeleteOptions, Hint},
};

use super::ledger::{BatchId, JOURNAL};
use crate::{
    message::{blob::BlobRange, ids::StorageKey, record::Record, time::Ticks},
    monitor::Fault,
    search::{
        database,
        rereading::{Portion, Progress, Reader, RecordSource},
    },
    store::{
        Outcome, Store,
        collection::{FAILED_IMPORT_CHUNKS, FAILED_IMPORTS, MESSAGES, SAGA_CHANGES},
        document::{self, BATCH, EXPIRES_AT, binary, date},
    },
};

/// Unexpired records in the order of their keys, a few at a time.
pub type Portions<'a> = BoxStream<'a, Result<Portion, Fault>>;

#[async_trait]
pub trait Records: Send + Sync {
    /// Inserts records that name `batch`, and returns when each has an outcome. A record that exists stays as it is.
    async fn insert(&self, records: &[&Record], batch: BatchId) -> Vec<Outcome>;

    fn all<'a>(&'a self, progress: &'a Progress) -> Portions<'a>;

    fn these(&self, keys: &[StorageKey]) -> Portions<'_>;

    /// Gives records the searchable part of those bodies that are kept elsewhere.
    async fn fill_bodies(&self, records: &mut [Record]) -> Result<(), Fault>;

    /// Copies those of these bodies whose blobs do not expire with their records. Returns where they were.
    async fn move_bodies(&self, records: &mut [Record]) -> Result<Vec<BlobRange>, Fault>;

    /// Fails if there is no way to the bodies that are kept elsewhere.
    fn check_way_to_bodies(&self) -> Result<(), Fault>;

    /// Takes bodies out of their blobs.
    async fn blank(&self, bodies: Vec<BlobRange>) -> Result<(), Fault>;

    /// What the database holds besides records, splits and segments.
    async fn size_of_the_rest(&self) -> Result<u64, Fault>;

    /// Deletes those of these records that expire no later than `until`. One that expires later is a new copy.
    async fn delete(&self, keys: &[StorageKey], until: Ticks);

    /// Deletes those of these records that name `batch`.
    async fn discard(&self, keys: &[StorageKey], batch: BatchId);

    /// Drops what other engines keep beside the records.
    async fn drop_other_indexes(&self) -> Result<(), Fault>;
}

pub struct MongoRecords {
    pub store: Store,
    pub source: RecordSource,
}

#[async_trait]
impl Records for MongoRecords {
    async fn insert(&self, records: &[&Record], batch: BatchId) -> Vec<Outcome> {
        let encode = |record: &&Record| document::encode(record, BATCH, RawBsonRef::ObjectId(batch));
        let documents: Vec<_> = records.iter().map(encode).collect();
        self.store.insert_all(MESSAGES, &documents).await
    }

    fn all<'a>(&'a self, progress: &'a Progress) -> Portions<'a> {
        portions(self.source.all(progress))
    }

    fn these(&self, keys: &[StorageKey]) -> Portions<'_> {
        portions(self.source.these(keys))
    }

    async fn fill_bodies(&self, records: &mut [Record]) -> Result<(), Fault> {
        self.source.fill_bodies(records).await
    }

    async fn move_bodies(&self, records: &mut [Record]) -> Result<Vec<BlobRange>, Fault> {
        self.source.move_bodies(records).await
    }

    fn check_way_to_bodies(&self) -> Result<(), Fault> {
        self.source.blobs().map(drop)
    }

    async fn blank(&self, bodies: Vec<BlobRange>) -> Result<(), Fault> {
        self.source.blank(bodies).await
    }

    async fn size_of_the_rest(&self) -> Result<u64, Fault> {
        self.source.store.size_of(&[SAGA_CHANGES, FAILED_IMPORTS, FAILED_IMPORT_CHUNKS, JOURNAL]).await
    }

    async fn delete(&self, keys: &[StorageKey], until: Ticks) {
        delete(&self.source.store, keys, doc! {EXPIRES_AT.as_str(): {"$lte": date(until)}}).await;
    }

    async fn discard(&self, keys: &[StorageKey], batch: BatchId) {
        delete(&self.store, keys, doc! {BATCH.as_str(): batch}).await;
    }

    async fn drop_other_indexes(&self) -> Result<(), Fault> {
        database::drop_indexes(&self.store).await
    }
}

async fn delete(store: &Store, keys: &[StorageKey], mut filter: Document) {
    filter.insert("_id", doc! {"$in": keys.iter().map(|key| binary(key.0)).collect::<Vec<_>>()});
    // The oldest documents are first in the index of expiry times too, which can make that seem as good.
    let by_key = store.server.is_mongodb().then(|| Hint::Keys(doc! {"_id": 1}));
    let options = DeleteOptions::builder().hint(by_key).build();
    store
        .insist(|| async { store.raw(MESSAGES).delete_many(filter.clone()).with_options(options.clone()).await })
        .await;
}

fn portions<'a>(reader: Reader<'a>) -> Portions<'a> {
    let next = |mut reader: Reader<'a>| async move { Ok(reader.next().await?.map(|portion| (portion, reader))) };
    stream::try_unfold(reader, next).boxed()
}
