//! The workers that use the database. Each keeps a document in `meta`, and renews it for as long as it runs.
//!
//! A worker counts as running only once it has been seen to renew. So the document of one that was killed, or one
//! that came back with a backup, misleads nobody.

use std::time::Duration;

use futures::TryStreamExt;
use mongodb::bson::{DateTime, Document, doc};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Store, collection::META, document::date};
use crate::{message::time::Ticks, monitor::Fault};

/// How often a worker renews its document.
pub const RENEWAL: Duration = Duration::from_secs(2);
/// How long a command watches a document for a renewal.
const WATCH: Duration = Duration::from_secs(8);
/// A document that is this old is not worth watching, even if clocks differ, and is deleted.
const STALE: Duration = Duration::from_mins(10);

/// What a worker says of itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunningWorker {
    #[serde(rename = "_id")]
    pub id: String,
    /// Its `InstanceId`.
    pub instance: String,
    /// The engine whose records it writes.
    pub engine: String,
    /// Where it finds the bodies that it indexes: `none`, `database`, or a Blob container.
    pub indexed_bodies: String,
    /// Whether it drains the audit queue.
    #[serde(default)]
    pub ingests: bool,
    /// What is wrong with it: each component with its message.
    pub troubles: Vec<(String, String)>,
    /// How many messages it has lately stored in a second.
    #[serde(default)]
    pub rate: Option<f64>,
    /// How many wait in the audit queue, if it knows.
    #[serde(default)]
    pub backlog: Option<i64>,
    pub renewed_at: DateTime,
}

impl RunningWorker {
    pub fn new_id() -> String {
        format!("worker/{}", uuid::Uuid::new_v4())
    }
}

/// `0` follows `/`.
fn every_worker() -> Document {
    doc! {"_id": {"$gt": "worker/", "$lt": "worker0"}}
}

impl Store {
    /// Writes a worker's document.
    pub(crate) async fn renew_worker(&self, worker: &RunningWorker) -> Result<(), Fault> {
        let meta = self.raw(META).clone_with_type::<RunningWorker>();
        self.attempt(meta.replace_one(doc! {"_id": &worker.id}, worker).upsert(true)).await.map(drop)
    }

    /// Deletes a worker's document, and those of workers that died long ago.
    pub(crate) async fn remove_worker(&self, id: &str) -> Result<(), Fault> {
        let mut gone = every_worker();
        gone.insert("$or", [doc! {"_id": id}, doc! {"renewed_at": {"$lt": date(Ticks::now().before(STALE))}}].to_vec());
        self.attempt(self.raw(META).delete_many(gone)).await.map(drop)
    }

    /// Every worker's document, whether or not it still runs.
    pub(crate) async fn listed_workers(&self) -> Result<Vec<RunningWorker>, Fault> {
        let meta = self.raw(META).clone_with_type();
        self.attempt(async { meta.find(every_worker()).await?.try_collect().await }).await
    }

    /// Those of the `wanted` workers that run. If any is listed, this takes a few seconds.
    pub(crate) async fn running_workers(
        &self,
        wanted: impl Fn(&RunningWorker) -> bool,
    ) -> Result<Vec<RunningWorker>, Fault> {
        let (mut watched, stale) = (self.listed_workers().await?, date(Ticks::now().before(STALE)));
        watched.retain(|worker| wanted(worker) && worker.renewed_at > stale);
        let (mut running, began) = (Vec::new(), Instant::now());
        while !watched.is_empty() && began.elapsed() < WATCH {
            sleep(RENEWAL / 8).await;
            let listed = self.listed_workers().await?;
            let is_renewed = |now: &&RunningWorker| watched.iter().any(|before| before.id == now.id && before != *now);
            running.extend(listed.iter().filter(is_renewed).filter(|worker| wanted(worker)).cloned());
            watched.retain(|before| listed.contains(before));
        }
        Ok(running)
    }
}
