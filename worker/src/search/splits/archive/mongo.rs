//! The archive's bookkeeping in MongoDB.

use std::{
    collections::BTreeMap,
    io,
    ops::{Range, RangeInclusive},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use auditorium_split::ObjectReader;
use bytes::Bytes;
use futures::{FutureExt, TryStreamExt, future::BoxFuture};
use mongodb::bson::{Document, doc, serialize_to_document};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::{Archive, catalogue::LONGEST_ABSENCE, database, places::Places};
use crate::{
    message::time::Ticks,
    monitor::Fault,
    objects::ArchiveSettings,
    search::splits::ledger::SegmentEntry,
    store::{
        Index, Store,
        document::{date, number},
    },
};

const CATALOGUE: &str = "segments";
/// One document for each object, written before the object is. Only what is named here is ever deleted.
const OBJECTS: &str = "segment_objects";
/// Workers delete what has expired. The TTL indexes are for when none is left, so they stay well behind.
const MARGIN: Duration = Duration::from_hours(24);
const AT_ONCE: i64 = 500;

pub struct MongoArchive {
    store: Store,
    places: Arc<Places>,
    runtime: Handle,
}

impl MongoArchive {
    pub fn new(store: Store, settings: Option<ArchiveSettings>) -> Self {
        Self { places: Arc::new(Places::new(store.clone(), settings)), store, runtime: Handle::current() }
    }

    pub async fn set_up(store: &Store) -> Result<(), Fault> {
        store.ensure(CATALOGUE, &[Index::expiry()]).await?;
        store
            .ensure(OBJECTS, &[Index::new("until", doc! {"until": 1}), Index::new("released", doc! {"released": 1})])
            .await?;
        // Without the database's compression, as pages are compressed already.
        store.ensure_with(None, database::PAGES, &[Index::expiry()]).await
    }

    /// A place that cannot be reached holds up no other.
    async fn delete_objects(&self, which: Document) -> Result<(), Fault> {
        let (store, mut failures) = (&self.store, Vec::<(String, Fault)>::new());
        loop {
            let (objects, mut filter) = (store.raw(OBJECTS), which.clone());
            filter.insert("place", doc! {"$nin": failures.iter().map(|(place, _)| place).collect::<Vec<_>>()});
            let Some(next) = store.attempt(objects.find_one(filter)).await? else {
                return failures.pop().map_or(Ok(()), |(_, fault)| Err(fault));
            };
            let (object, place) = (next.get_str("_id")?, next.get_str("place")?);
            match self.places.delete(place, object).await {
                Ok(()) => _ = store.attempt(objects.delete_one(doc! {"_id": object})).await?,
                Err(fault) => failures.push((place.into(), fault)),
            }
        }
    }

    async fn update(&self, collection: &str, filter: Document, update: Document) {
        self.store
            .insist(|| async { self.store.raw(collection).update_many(filter.clone(), update.clone()).await })
            .await;
    }
}

/// The highest number in the catalogue, or 0.
pub async fn last_number(store: &Store) -> Result<i64, Fault> {
    let last = store.attempt(store.raw(CATALOGUE).find_one(doc! {}).sort(doc! {"_id": -1})).await?;
    Ok(last.map_or(0, |entry| number(&entry, "_id")))
}

/// About how many messages are in segments that have not expired.
pub async fn sealed_messages(store: &Store) -> Result<u64, Fault> {
    let live = doc! {"until": {"$gt": date(Ticks::now())}, "segment": {"$exists": true}};
    sum(store, CATALOGUE, live, "$rows").await
}

async fn sum(store: &Store, collection: &str, filter: Document, field: &str) -> Result<u64, Fault> {
    let pipeline = [doc! {"$match": filter}, doc! {"$group": {"_id": null, "sum": {"$sum": field}}}];
    let add_up = async { store.raw(collection).aggregate(pipeline).with_type().await?.try_next().await };
    let added: Option<mongodb::bson::RawDocumentBuf> = store.attempt(add_up).await?;
    Ok(added.map_or(0, |it| number(&it, "sum") as u64))
}

impl ObjectReader for MongoArchive {
    /// As a task, since a query asks from a thread of its own.
    fn read(&self, place: &str, object: String, range: Range<u64>) -> BoxFuture<'static, io::Result<Bytes>> {
        let (places, place) = (self.places.clone(), place.to_owned());
        let read = async move {
            let missing = || io::Error::new(io::ErrorKind::NotFound, format!("{object} is not in {place}"));
            places.get(&place, &object, range).await.map_err(io::Error::other)?.ok_or_else(missing)
        };
        AbortOnDropHandle::new(self.runtime.spawn(read)).map(|outcome| outcome?).boxed()
    }
}

#[async_trait]
impl Archive for MongoArchive {
    fn is_enabled(&self) -> bool {
        self.store.has_segments()
    }

    fn place(&self) -> String {
        self.places.current()
    }

    async fn put(&self, session: &str, place: &str, object: &str, content: Bytes, until: Ticks) -> Result<(), Fault> {
        let note = doc! {"place": place, "until": date(until), "session": session, "bytes": content.len() as i64};
        let (objects, insert) = (self.store.raw(OBJECTS), doc! {"$setOnInsert": note});
        self.store.attempt(objects.update_one(doc! {"_id": object}, insert).upsert(true)).await?;
        self.places.put(place, object, content, until.after(MARGIN)).await
    }

    async fn release(&self, segment: &str, until: Ticks) {
        let change = doc! {"$min": {"until": date(until)}, "$set": {"released": true}};
        self.update(OBJECTS, database::within(segment), change).await;
    }

    async fn writers(&self) -> Result<BTreeMap<String, String>, Fault> {
        let (objects, mut writers) = (self.store.raw(OBJECTS), BTreeMap::new());
        let mut cursor = self.store.attempt(objects.find(doc! {"released": null})).await?;
        while let Some(object) = self.store.attempt(cursor.try_next()).await? {
            let segment = object.get_str("_id")?.rsplit_once('/').map_or("", |(segment, _)| segment);
            writers.insert(segment.into(), object.get_str("session").unwrap_or("unknown").into());
        }
        Ok(writers)
    }

    async fn released_bytes(&self) -> Result<u64, Fault> {
        sum(&self.store, OBJECTS, doc! {"released": true}, "$bytes").await
    }

    async fn purge(&self) -> Result<(), Fault> {
        self.delete_objects(doc! {"released": true}).await
    }

    async fn sweep(&self, before: Ticks) -> Result<(), Fault> {
        let catalogue = self.store.raw(CATALOGUE);
        self.store.attempt(catalogue.delete_many(doc! {"x": {"$lt": date(before.after(MARGIN))}})).await?;
        self.delete_objects(doc! {"until": {"$lt": date(before)}}).await
    }

    async fn enter(&self, entry: &SegmentEntry) {
        let mut fields = serialize_to_document(entry).unwrap_or_default();
        fields.remove("_id");
        // A worker that has been away must still learn what was replaced, however soon the replacement expires.
        let seen_by_all = Ticks::now().after(2 * LONGEST_ABSENCE);
        let needed_until = if entry.replaces.is_empty() { entry.until() } else { entry.until().max(seen_by_all) };
        fields.insert("x", date(needed_until.after(MARGIN)));
        let insert = doc! {"$setOnInsert": fields};
        let attempt = || async {
            self.store.raw(CATALOGUE).update_one(doc! {"_id": entry.number}, insert.clone()).upsert(true).await
        };
        self.store.insist(attempt).await;
        if !entry.replaces.is_empty() {
            // What is left of them stops a late attempt from entering them again.
            let emptied = doc! {"$unset": {"segment": ""}, "$min": {"x": date(seen_by_all.after(MARGIN))}};
            self.update(CATALOGUE, doc! {"_id": {"$in": &entry.replaces}}, emptied).await;
        }
    }

    async fn entries(&self, numbers: RangeInclusive<i64>) -> Result<Vec<SegmentEntry>, Fault> {
        let (catalogue, (first, last)) = (self.store.raw(CATALOGUE).clone_with_type(), numbers.into_inner());
        let find = catalogue.find(doc! {"_id": {"$gte": first, "$lte": last}}).sort(doc! {"_id": 1}).limit(AT_ONCE);
        self.store.attempt(async { find.await?.try_collect().await }).await
    }
}
