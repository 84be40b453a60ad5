//! Notices records that another engine wrote, and that the present one therefore cannot fully find.
//!
//! Each engine notes in `meta` until when its records live. The note runs a little ahead, so it is rarely written.

use std::{
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use auditorium_contract::choice::SearchEngine;
use mongodb::bson::doc;

use crate::{
    message::time::Ticks,
    monitor::Fault,
    store::{Store, collection::META, document::date},
};

const NOTE: &str = "written_by";
const LONGEST_LEAD: Duration = Duration::from_mins(10);

/// What one worker knows of the note.
pub struct Coverage {
    store: Store,
    engine: SearchEngine,
    lead: Duration,
    noted_until: AtomicI64,
}

impl Coverage {
    /// For a worker that writes and reads as `engine` does.
    pub fn new(store: Store, engine: SearchEngine, retention: Duration) -> Self {
        Self { store, engine, lead: LONGEST_LEAD.min(retention / 10), noted_until: AtomicI64::new(0) }
    }

    /// To be called before writing records that expire at `expires_at`.
    pub async fn note(&self, expires_at: Ticks) {
        if expires_at.count() > self.noted_until.load(Ordering::Relaxed) {
            let (meta, until) = (self.store.raw(META), expires_at.after(self.lead));
            let update = doc! {"$max": {self.engine.to_string(): date(until)}};
            self.store.insist(|| meta.update_one(doc! {"_id": NOTE}, update.clone()).upsert(true)).await;
            self.noted_until.fetch_max(until.count(), Ordering::Relaxed);
        }
    }

    /// What is missing from searches, if anything is.
    pub async fn gap(&self) -> Result<Option<Fault>, Fault> {
        let Some(note) = self.store.attempt(self.store.raw(META).find_one(doc! {"_id": NOTE})).await? else {
            return Ok(None);
        };
        let unreadable: &[SearchEngine] = match self.engine {
            SearchEngine::Database => &[SearchEngine::None],
            SearchEngine::None => &[],
        };
        Ok(unreadable.iter().find_map(|other| {
            let until = Ticks::from_unix_millis(note.get_datetime(other.to_string()).ok()?.timestamp_millis());
            let message =
                format!("searches miss the messages stored with SearchEngine={other}, which expire by {until}");
            (until > Ticks::now()).then(|| Fault::new("Incomplete", message))
        }))
    }
}
