//! How far an import has come. It is stored in `meta` after each step, so that any worker can go on from there.

use std::time::Duration;

use mongodb::bson::doc;
use serde::{Deserialize, Serialize};

use super::Import;
use crate::{
    monitor::{Fault, Reason},
    store::collection::META,
};

/// The log has them all.
const MOST_LISTED: usize = 100;

/// Before an import's id, in the names of what it stores.
pub const PREFIX: &str = "import/";

/// What comes next. Times are in ticks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Start,
    /// The messages sent in the `span` up to `before`, and then the earlier ones.
    Window {
        before: i64,
        span: i64,
        with_system_messages: bool,
    },
    Pages(Pass),
    Sagas,
    Done,
}

/// One way through the list of all messages.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    /// Only the messages without a time of sending, which no window has.
    pub is_of_untimed: bool,
    /// How many passes over all messages have gone before.
    pub number: i64,
    /// How many pages it has read.
    pub pages: i64,
    /// How many different rows those had.
    pub distinct: i64,
    /// The time of the last row, and hashes of the rows that had it, as rows that tie may come on two pages.
    pub last_time: Option<i64>,
    pub tied: Vec<i64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub stage: Stage,
    /// The most rows that the other instance is asked for at once.
    pub page_size: i64,
    /// It has system messages that its windows of time leave out.
    pub needs_pages: bool,
    /// How many messages it has.
    pub total: i64,
    /// How many of them have been read.
    pub read: i64,
    /// How many have been stored. The others were there already, or are not to be kept.
    pub stored: i64,
    pub saga_changes: i64,
    /// How many messages, bodies and sagas could not be got.
    pub missing: i64,
    /// The first few of those, each with its cause.
    pub listed: Vec<String>,
    pub seconds_left: Option<i64>,
}

impl Progress {
    pub(super) fn note_missing(&mut self, count: i64, what: String) {
        tracing::warn!("not imported: {what}");
        self.missing += count;
        self.listed.extend(Some(what).filter(|_| self.listed.len() < MOST_LISTED));
    }

    /// By the pace since `read_before` were read.
    pub(super) fn estimate(&mut self, read_before: i64, elapsed: Duration) {
        let seconds = elapsed.as_secs_f64() * (self.total - self.read) as f64 / (self.read - read_before) as f64;
        self.seconds_left = Some(seconds.ceil() as i64).filter(|_| self.read > read_before && self.read < self.total);
    }

    /// What is wrong if it has ended, and has not read every message.
    pub fn shortfall(&self) -> Option<Fault> {
        let Self { read, total, .. } = self;
        let advice = "stop that instance's ingestion, let its index catch up, and run the import again";
        (read < total).then(|| {
            Fault::new(Reason::Incomplete, format_args!("the import has read {read} of {total} messages; {advice}"))
        })
    }

    pub(super) fn log(&self) {
        let Self { total, read, stored, saga_changes, missing, listed, .. } = self;
        tracing::info!(total, read, stored, saga_changes, missing, first_missing = listed.join("; "), "imported");
    }
}

impl Import {
    pub(super) async fn load(&self) -> Result<Progress, Fault> {
        let store = &self.writer.storage.store;
        let progress = store.attempt(store.raw(META).clone_with_type().find_one(doc! {"_id": &self.id})).await?;
        Ok(progress.inspect(|progress| self.show(progress)).unwrap_or_default())
    }

    pub(super) async fn save(&self, progress: &Progress) -> Result<(), Fault> {
        let (store, meta) =
            (&self.writer.storage.store, self.writer.storage.store.raw(META).clone_with_type::<Progress>());
        store.attempt(meta.replace_one(doc! {"_id": &self.id}, progress).upsert(true)).await?;
        self.show(progress);
        Ok(())
    }

    fn show(&self, progress: &Progress) {
        let metrics = &self.writer.monitor.metrics;
        for (part, count) in [("total", progress.total), ("read", progress.read), ("missing", progress.missing)] {
            metrics.import_messages.with_label_values(&[part]).set(count);
        }
        let left = if progress.stage == Stage::Done { 0 } else { progress.seconds_left.unwrap_or(-1) };
        metrics.import_remaining.with_label_values(&[self.id.trim_start_matches(PREFIX)]).set(left);
    }
}
