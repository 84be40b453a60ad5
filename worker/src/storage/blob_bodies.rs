//! Knows whether any stored message has its body in Blob storage or S3, without reading the messages each time.
//!
//! A note in `meta` says until when such bodies live. The first release kept no note, and no index finds its Blob
//! bodies, so what it stored is searched once: from the latest expiry down, a span of expiry times at a step.

use std::{
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use futures::TryStreamExt;
use mongodb::bson::{DateTime, Document, doc};
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use crate::{
    message::time::Ticks,
    monitor::{Fault, Reason},
    search::coverage::{self, LEAD},
    store::{
        Index, Lease, Store,
        collection::{MESSAGES, META},
        document::{BLOB, EXPIRES_AT, date},
    },
};

const NOTE: &str = "blob_bodies";
/// A step that takes longer is given up, and tried with a shorter span.
const LONGEST_STEP: Duration = Duration::from_secs(2);
/// The search rests this many times as long as it works, to spare the database.
const REST: u32 = 4;
const LEASE_TERM: Duration = Duration::from_secs(20);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Note {
    /// When the last body in Blob storage expires.
    until: Option<DateTime>,
    /// What [`coverage::writes_without_blob_note`] gave when the search began.
    searched_writes: Option<i64>,
    /// The records that expire after this have been searched.
    searched_down_to: Option<DateTime>,
}

/// A search that is under way. Times are Unix milliseconds.
struct Search {
    writes: i64,
    /// The latest expiry that is still to be searched.
    latest: i64,
    span: i64,
    found: Option<DateTime>,
}

impl Search {
    fn is_done(&self) -> bool {
        self.found.is_some() || self.latest <= Ticks::now().unix_millis()
    }
}

/// What one worker knows of the note.
pub struct BlobBodies {
    store: Store,
    lease: Lease,
    noted_until: AtomicI64,
}

impl BlobBodies {
    pub fn new(store: Store) -> Self {
        Self { lease: Lease::new(store.clone(), NOTE, LEASE_TERM), store, noted_until: AtomicI64::new(0) }
    }

    /// To be called before writing records that have Blob bodies and expire at `expires_at`.
    pub async fn note(&self, expires_at: Ticks) {
        if expires_at.count() > self.noted_until.load(Ordering::Relaxed) {
            let until = expires_at.after(LEAD);
            self.store.insist(|| self.update(doc! {"$max": {"until": date(until)}})).await;
            self.noted_until.fetch_max(until.count(), Ordering::Relaxed);
        }
    }

    /// Makes the next write note itself, as the note may have been dropped.
    pub fn forget(&self) {
        self.noted_until.store(0, Ordering::Relaxed);
    }

    /// What is wrong for a worker that has no way to Blob storage, as far as the note tells.
    pub async fn noted(&self) -> Result<Option<Fault>, Fault> {
        Ok(unreadable(self.read().await?.until))
    }

    /// The same, but it searches for a while what the note does not cover. It writes nothing. Also returns whether the
    /// answer is certain.
    pub async fn inspect(&self, time_limit: Duration) -> Result<(Option<Fault>, bool), Fault> {
        let (note, began) = (self.read().await?, Instant::now());
        let Some(mut search) = self.unfinished_search(&note).await? else { return Ok((unreadable(note.until), true)) };
        while !search.is_done() && began.elapsed() < time_limit {
            self.step(&mut search).await?;
        }
        Ok((unreadable(search.found), search.is_done()))
    }

    /// Searches what the note does not cover, unless another worker does, and notes how far it has come.
    pub async fn search(&self) -> Result<(), Fault> {
        let Some(mut search) = self.unfinished_search(&self.read().await?).await? else { return Ok(()) };
        while !search.is_done() && self.lease.hold().await? {
            let began = Instant::now();
            self.step(&mut search).await?;
            let down_to = DateTime::from_millis(if search.is_done() { 0 } else { search.latest });
            let mut update = doc! {"$set": {"searched_writes": search.writes, "searched_down_to": down_to}};
            if let Some(until) = search.found {
                update.insert("$max", doc! {"until": until});
            }
            let rest = began.elapsed().min(LONGEST_STEP) * REST;
            self.store.attempt(self.update(update)).await?;
            if !search.is_done() {
                sleep(rest).await;
            }
        }
        Ok(())
    }

    /// None is needed while the note already tells of such bodies.
    async fn unfinished_search(&self, note: &Note) -> Result<Option<Search>, Fault> {
        let writes = coverage::writes_without_blob_note(&self.store).await?;
        let resumed = note.searched_down_to.filter(|_| note.searched_writes == Some(writes));
        let latest = resumed.unwrap_or(date(Ticks::MAX)).timestamp_millis();
        let search = Search { writes, latest, span: latest, found: None };
        Ok(Some(search).filter(|search| !search.is_done() && unreadable(note.until).is_none()))
    }

    async fn step(&self, search: &mut Search) -> Result<(), Fault> {
        let (expiry, began) = (EXPIRES_AT.as_str(), Instant::now());
        let earliest = (search.latest - search.span).max(Ticks::now().unix_millis());
        let span = doc! {"$gt": DateTime::from_millis(earliest), "$lte": DateTime::from_millis(search.latest)};
        let messages = self.store.raw(MESSAGES);
        let find = messages.find(doc! {expiry: span, BLOB.as_str(): {"$exists": true}}).projection(doc! {expiry: 1});
        let find = find.sort(doc! {expiry: -1}).limit(1).hint(self.store.server.hint(&Index::expiry()));
        match self.store.attempt(async { find.max_time(LONGEST_STEP).await?.try_next().await }).await {
            Ok(found) => {
                search.found = found.map(|record| record.get_datetime(expiry)).transpose()?;
                let growth = if began.elapsed() < LONGEST_STEP / 8 { 2 } else { 1 };
                (search.latest, search.span) = (earliest, (search.latest - earliest) * growth);
            }
            Err(fault) if fault.reason == Reason::Timeout && search.span > 1 => {
                search.span = ((search.latest - earliest) / 16).max(1);
            }
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    async fn read(&self) -> Result<Note, Fault> {
        let meta = self.store.raw(META).clone_with_type();
        Ok(self.store.attempt(meta.find_one(doc! {"_id": NOTE})).await?.unwrap_or_default())
    }

    async fn update(&self, update: Document) -> mongodb::error::Result<()> {
        self.store.raw(META).update_one(doc! {"_id": NOTE}, update).upsert(true).await.map(drop)
    }
}

fn unreadable(until: Option<DateTime>) -> Option<Fault> {
    let until = until.map(|until| Ticks::from_unix_millis(until.timestamp_millis())).filter(|it| *it > Ticks::now())?;
    let message = format!(
        "bodies in Blob storage or S3 cannot be read; put Database/BlobConnectionString back until they expire at {until}"
    );
    Some(Fault::new(Reason::BlobConnectionStringMissing, message))
}
