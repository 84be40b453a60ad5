//! The engine whose index the workers build, and keep in the database as immutable splits.
//!
//! ```text
//! write ─► records ─► journal ─► acknowledge
//!                        └► inbox ─► split ─► pages ─► manifest ◄─ merging, expiry
//!                                               └► cache ─► query ◄┘
//! ```
//!
//! `ledger` makes it exactly once, `split` is the format, `upkeep` the work in the background, and `query` reads.

mod ledger;
mod query;
mod split;
mod upkeep;

use std::{
    collections::{BTreeMap, HashMap},
    io,
    ops::RangeInclusive,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use auditorium_contract::choice::SearchEngine;
use mongodb::bson::RawBsonRef;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::{
    ledger::{
        BatchId, MongoLedger,
        journal::{self, Claim},
        sessions,
    },
    query::{Patience, Shelf, Tour},
    split::{
        Split,
        pages::Pages,
        schema::{Row, Tag},
    },
    upkeep::{Shift, inbox::Inbox},
};
use super::{
    Engine, Page, Query, SearchSettings, Unanswerable, database,
    rereading::{Progress, Source},
};
use crate::{
    message::{fields::Fields, record::Record, time::Ticks},
    monitor::{Component, Fault, Monitor, Reason},
    store::{
        Deadline, Outcome, Store,
        collection::MESSAGES,
        document::{self, BATCH},
    },
};

/// One worker's part in the index.
pub struct WorkerEngine {
    store: Store,
    /// For the write path, whose trouble is the database's.
    commits: MongoLedger,
    ledger: MongoLedger,
    source: Source,
    pages: Arc<Pages>,
    shelf: Arc<Shelf>,
    inbox: Inbox,
    shift: watch::Sender<Option<Arc<Shift>>>,
    retention: Duration,
    monitor: Arc<Monitor>,
}

impl WorkerEngine {
    /// Creates what the engine needs in the database. It reads nothing of the index yet.
    pub async fn open(
        store: Store,
        source: Source,
        settings: SearchSettings,
        retention: Duration,
    ) -> Result<Self, Fault> {
        let (monitor, ledger) = (source.monitor.clone(), MongoLedger::new(source.store.clone()));
        ledger.set_up().await?;
        let pages = Arc::new(Pages::open(source.store.clone(), settings.cache_size / 3 * 2, monitor.clone()).await?);
        ["index", "seal", "merge"]
            .into_iter()
            .for_each(|stage| monitor.metrics.stage_slots.with_label_values(&[stage]).set(1));
        Ok(Self {
            commits: MongoLedger::new(store.clone()),
            shelf: Arc::new(Shelf::new(pages.clone(), settings.cache_size / 3)),
            inbox: Inbox::new(monitor.clone()),
            shift: watch::Sender::new(None),
            store,
            ledger,
            source,
            pages,
            retention,
            monitor,
        })
    }

    /// Answers from the splits of the present manifest, with what is missing from it.
    async fn tour<T, F>(&self, deadline: Deadline, answer: F) -> Result<(T, Option<Fault>), Unanswerable>
    where
        T: Send + 'static,
        F: Fn(&Tour) -> io::Result<T> + Send + 'static,
    {
        let (abandoned, mut answer) = (CancellationToken::new(), answer);
        let _abandon_when_dropped = abandoned.clone().drop_guard();
        loop {
            let (manifest, now) = (self.ledger.current(deadline).await?, Ticks::now());
            let splits =
                manifest.visible().filter(|split| split.is_readable() && !split.has_expired(now)).cloned().collect();
            let tour = Tour { splits, shelf: self.shelf.clone(), now, patience: Patience(abandoned.clone()) };
            let failed = |cause: &dyn std::fmt::Display| {
                Fault::new(Reason::Error, format_args!("cannot read the search index: {cause}"))
            };
            let touring = tokio::task::spawn_blocking(move || (answer(&tour), answer, tour.splits));
            let (outcome, splits);
            (outcome, answer, splits) = touring.await.map_err(|panic| failed(&panic))?;
            match outcome {
                Ok(answered) => return Ok((answered, manifest.gap(now))),
                Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => {
                    return Err(Unanswerable::Unsupported(error.to_string()));
                }
                Err(_) if self.mark_broken(&splits).await => {}
                Err(error) => return Err(failed(&error).into()),
            }
        }
    }

    /// Returns whether pages of any of these were missing. One that has been merged away meanwhile is not marked.
    async fn mark_broken(&self, splits: &[Split]) -> bool {
        let broken: Vec<_> = splits.iter().filter(|split| self.pages.is_broken(&split.id)).collect();
        for split in &broken {
            sessions::mark_damaged(&self.ledger, &split.id).await;
        }
        !broken.is_empty()
    }

    async fn show_metrics(&self) {
        loop {
            self.inbox.show_lag();
            self.monitor.metrics.index_cache_bytes.set((self.pages.cached_bytes() + self.shelf.bytes()) as i64);
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

#[async_trait]
impl Engine for WorkerEngine {
    fn writes_as(&self) -> SearchEngine {
        SearchEngine::Worker
    }

    async fn write(&self, records: &[(&Record, Fields<'_>)]) -> Vec<Outcome> {
        let batch = BatchId::new();
        let documents: Vec<_> =
            records.iter().map(|(record, _)| document::encode(record, BATCH, RawBsonRef::ObjectId(batch))).collect();
        let outcomes = self.store.put_all(&[(MESSAGES, &documents)]).await;
        drop(documents);

        let with = |wanted| {
            records.iter().zip(&outcomes).filter(move |(_, outcome)| **outcome == wanted).map(|(record, _)| record)
        };
        let inserted: HashMap<_, _> =
            with(Outcome::Inserted).map(|(record, fields)| (record.key, (record, fields))).collect();
        let claim = Claim {
            batch,
            own: inserted.keys().copied().collect(),
            others: with(Outcome::Duplicate).map(|(record, _)| record.key).collect(),
            expires_at: records.iter().map(|(record, _)| record.expires_at).max().unwrap_or_default(),
            takes_foreign: false,
        };
        let session = self.shift(0).await.session.clone();
        for duty in journal::commit(&self.commits, &session, claim).await {
            // An earlier copy's expiry and body stand, so its row is made from what is stored.
            let earlier: Vec<_> = duty.keys.iter().copied().filter(|key| !inserted.contains_key(key)).collect();
            let mut rows = self.monitor.insist(Component::Database, || self.reread(&earlier)).await;
            let fresh = duty.keys.iter().filter_map(|key| inserted.get(key));
            rows.extend(fresh.map(|(record, fields)| Row::of(record, fields, self.source.wants_bodies)));
            self.inbox.put(&session, duty.batch, rows).await;
        }
        outcomes
    }

    async fn find(&self, query: &Query) -> Result<Page, Unanswerable> {
        if query.search.is_some() {
            self.monitor.metrics.searches.with_label_values(&["splits"]).inc();
        }
        let (deadline, query) = (query.deadline, query.clone());
        let (page, gap) = self.tour(deadline, move |tour| tour.find(&query)).await?;
        Ok(Page { gap, ..page })
    }

    async fn daily_counts(
        &self,
        endpoint: &str,
        days: RangeInclusive<i64>,
        deadline: Deadline,
    ) -> Result<BTreeMap<i64, u64>, Unanswerable> {
        let endpoint = endpoint.to_owned();
        Ok(self.tour(deadline, move |tour| tour.daily_counts(&endpoint, &days)).await?.0)
    }

    async fn only_sends(&self, endpoint: &str, deadline: Deadline) -> Result<bool, Unanswerable> {
        let name = endpoint.to_owned();
        Ok(self
            .tour(deadline, move |tour| Ok(!tour.has_any(Tag::Receiver(&name))? && tour.has_any(Tag::Sender(&name))?))
            .await?
            .0)
    }

    async fn reindex(&self, progress: &Progress) -> Result<(), Fault> {
        self.rebuild(progress).await?;
        database::drop_indexes(&self.store).await
    }

    async fn gap(&self) -> Result<Option<Fault>, Fault> {
        Ok(self.ledger.current(Deadline::default()).await?.gap(Ticks::now()))
    }

    async fn work(self: Arc<Self>, stop: CancellationToken) {
        tokio::select! { () = self.keep_up(stop) => {}, () = self.show_metrics() => {} }
    }
}
