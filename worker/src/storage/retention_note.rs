//! Notices that the retention has changed, which touches only new messages until it is applied.
//!
//! A note in `meta` has the retention that workers last started with, and until when messages with another may live.

use mongodb::bson::doc;
use tokio::time::sleep;

use super::{Storage, maintenance::CHECK};
use crate::{
    message::time::{Ticks, TimeSpan},
    monitor::Fault,
    search::retention,
    store::{collection::META, document::number},
};

const NOTE: &str = "retention";

impl Storage {
    /// Returns once no message can have another retention. A later change comes with new workers.
    pub(super) async fn watch_retention(&self) {
        while self.note_retention().await.is_err() {
            sleep(CHECK).await;
        }
        while self.show_retention().await != Ok(false) {
            sleep(CHECK).await;
        }
    }

    async fn note_retention(&self) -> Result<(), Fault> {
        let (meta, json) = (self.store.raw(META), retention::to_json(&self.retention).to_string());
        let mut update = doc! {"$set": {"json": &json, "longest": TimeSpan::from(self.retention.longest()).0}};
        if let Some(note) = self.store.attempt(meta.find_one(doc! {"_id": NOTE})).await? {
            if note.get_str("json")? == json {
                return Ok(());
            }
            update.insert("$max", doc! {"outdated_until": Ticks::now().count() + number(&note, "longest")});
        }
        self.store.attempt(meta.update_one(doc! {"_id": NOTE}, update).upsert(true)).await.map(drop)
    }

    /// Returns whether messages may be stored that were given another retention than today's.
    pub(crate) async fn show_retention(&self) -> Result<bool, Fault> {
        let note = self.store.attempt(self.store.raw(META).find_one(doc! {"_id": NOTE})).await?;
        let is_outdated = note.is_some_and(|note| number(&note, "outdated_until") > Ticks::now().count());
        self.monitor.metrics.retention_outdated.set(is_outdated.into());
        Ok(is_outdated)
    }

    pub(super) async fn note_applied(&self, json: &str) -> Result<(), Fault> {
        let (meta, update) = (self.store.raw(META), doc! {"$unset": {"outdated_until": ""}});
        self.store.attempt(meta.update_one(doc! {"_id": NOTE, "json": json}, update)).await.map(drop)
    }
}
