//! Saga changes. An `_id` is the saga's id, the finish time and the change's id, so a history is one range of them.

use futures::TryStreamExt;
use mongodb::bson::{Binary, RawDocument, RawDocumentBuf, doc, raw::cstr, rawdoc};
use uuid::Uuid;

use super::{
    Deadline, LARGEST_ANSWER, Outcome, Store,
    collection::SAGA_CHANGES,
    document::{binary, date},
};
use crate::{
    message::{saga_update::Snapshot, time::Ticks},
    monitor::Fault,
};

const MOST_CHANGES: i64 = 50_000;
/// Keeps a reply of the database near a megabyte, unless the changes are large.
const CHANGES_AT_ONCE: u32 = 1000;
const SCANNED_BYTES_AT_ONCE: usize = 4 << 20;

/// The newest changes of a saga, newest first.
#[derive(Default)]
pub struct History {
    /// The saga's type.
    pub saga_type: Option<String>,
    /// Each as the JSON that the API shows.
    pub changes: Vec<String>,
}

/// One change, as a scan of all finds it.
pub struct StoredChange {
    pub id: Binary,
    pub saga_id: Uuid,
    pub finished: Ticks,
    pub expires_at: Ticks,
    pub json: String,
}

impl StoredChange {
    /// `None` for a document that is no change.
    fn read(document: &RawDocument) -> Option<Self> {
        let id = document.get_binary("_id").ok()?.bytes;
        let (saga_id, rest) = id.split_first_chunk()?;
        Some(Self {
            id: binary(id),
            saga_id: Uuid::from_bytes(*saga_id),
            finished: Ticks::new(i64::from_be_bytes(*rest.first_chunk()?)),
            expires_at: Ticks::from_unix_millis(document.get_datetime("x").ok()?.timestamp_millis()),
            json: document.get_str("c").ok()?.into(),
        })
    }
}

impl Store {
    /// Returns when each has an outcome.
    pub async fn put_snapshots(&self, snapshots: Vec<&Snapshot>) -> Vec<Outcome> {
        self.insert_all(SAGA_CHANGES, &snapshots.into_iter().map(encode).collect::<Vec<_>>()).await
    }

    /// The next few changes of any saga. There are none at the end.
    pub(crate) async fn saga_changes_after(&self, after: Option<&Binary>) -> Result<Vec<StoredChange>, Fault> {
        let (all, filter) = (self.raw(SAGA_CHANGES), after.map(|id| doc! {"_id": {"$gt": id}}).unwrap_or_default());
        let read = async {
            let mut cursor =
                all.find(filter).sort(doc! {"_id": 1}).limit(CHANGES_AT_ONCE.into()).batch_size(100).await?;
            let (mut changes, mut bytes) = (Vec::new(), 0);
            while bytes < SCANNED_BYTES_AT_ONCE
                && let Some(document) = cursor.try_next().await?
            {
                bytes += document.as_bytes().len();
                changes.extend(StoredChange::read(&document));
            }
            Ok(changes)
        };
        self.attempt(read).await
    }

    /// Returns how many of them there were.
    pub(crate) async fn delete_saga_changes(&self, ids: Vec<&Binary>) -> Result<u64, Fault> {
        if ids.is_empty() {
            return Ok(0);
        }
        Ok(self.attempt(self.raw(SAGA_CHANGES).delete_many(doc! {"_id": {"$in": ids}})).await?.deleted_count)
    }

    pub(crate) async fn set_saga_expiries(&self, expiries: Vec<(&Binary, Ticks)>) {
        let update =
            |(id, expiry): (&Binary, _)| rawdoc! {"q": {"_id": id.clone()}, "u": {"$set": {"x": date(expiry)}}};
        self.update_all(SAGA_CHANGES, &Vec::from_iter(expiries.into_iter().map(update))).await;
    }

    /// As many unexpired changes as fit an answer.
    pub async fn saga_history(&self, saga_id: Uuid, deadline: Deadline) -> Result<History, Fault> {
        self.saga_history_within(saga_id, deadline, |_| Ok(())).await
    }

    /// The same, unless `allow` refuses the memory that the history has come to.
    pub(crate) async fn saga_history_within<E: From<Fault>>(
        &self,
        saga_id: Uuid,
        deadline: Deadline,
        allow: impl Fn(usize) -> Result<(), E>,
    ) -> Result<History, E> {
        let range =
            doc! {"$gte": id(saga_id, Ticks::default(), Uuid::nil()), "$lte": id(saga_id, Ticks::MAX, Uuid::max())};
        let changes = self.for_queries(SAGA_CHANGES);
        let find = changes.find(doc! {"_id": range, "x": {"$gt": date(Ticks::now())}}).sort(doc! {"_id": -1});
        let find = find.limit(MOST_CHANGES).batch_size(CHANGES_AT_ONCE).max_time(deadline.left());
        let mut cursor = find.await.map_err(Fault::from)?;
        let (mut history, mut bytes) = (History::default(), 0);
        while let Some(document) = cursor.try_next().await.map_err(Fault::from)? {
            bytes += document.as_bytes().len();
            if bytes > LARGEST_ANSWER {
                break;
            }
            allow(bytes)?;
            history.saga_type = history.saga_type.or_else(|| document.get_str("t").ok().map(str::to_owned));
            history.changes.push(document.get_str("c").map_err(Fault::from)?.to_owned());
        }
        Ok(history)
    }
}

fn id(saga_id: Uuid, finished: Ticks, change: Uuid) -> Binary {
    binary([&saga_id.as_bytes()[..], &finished.count().to_be_bytes(), change.as_bytes()].concat())
}

fn encode(snapshot: &Snapshot) -> RawDocumentBuf {
    let mut document = rawdoc! {
        "_id": id(snapshot.saga_id, snapshot.change.finish_time, snapshot.id),
        "x": date(snapshot.expires_at),
        "c": snapshot.change.json(),
    };
    if let Some(saga_type) = &snapshot.saga_type {
        document.append(cstr!("t"), saga_type.as_str());
    }
    document
}
