//! The engine whose index the workers build, and keep in the database as immutable splits: `SearchEngine=Worker`.
//!
//! ```text
//! write ─► intent ─► records ─► journal ─► acknowledge
//!                                  └► inbox ─► split ─► pages ─► manifest ◄─ merging, expiry
//!                                                         └► cache ─► query ◄┘
//! ```
//!
//! The crate `auditorium-split` is the format. Here, `ledger` makes indexing exactly once, `writing` is the write path,
//! `background` the work after it, and `searching` reads. In format 2, records and splits are later sealed into the
//! `archive`. All storage is behind five traits, so that `model` runs this very code through crashes and rollbacks.

mod archive;
mod background;
mod compiling;
mod erasures;
mod judging;
mod ledger;
#[cfg(test)]
mod model;
mod pages;
mod records;
mod row;
mod sealed;
mod searching;
mod writing;

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
    sync::{Arc, Mutex, atomic::Ordering},
    time::Duration,
};

use async_trait::async_trait;
use auditorium_contract::{choice::SearchEngine, retention::Retention};
use auditorium_split::{Pages, SearcherContext, SplitMetadata};
use tokio::{sync::watch, task::JoinError};
use tokio_util::sync::CancellationToken;

pub use self::archive::sealed_messages;
use self::{
    archive::{Archive, CatalogueCache, MongoArchive},
    background::{SessionState, inbox::Inbox, policy::SealingPolicy},
    erasures::{ErasedCache, Erasures},
    ledger::{BatchId, Ledger, MongoLedger, RevisionEntry, journal, revising, sealing, sessions},
    pages::{MongoPages, SplitStore},
    records::{MongoRecords, Records},
    row::Indexed,
};
use super::{
    Aggregation, Counted, Engine, Page, Positions, Query, Scanned, Sealed, SearchSettings, Unanswerable,
    rereading::{Progress, RecordSource},
};
use crate::{
    message::{fields::Fields, ids::StorageKey, record::Record, time::Ticks},
    monitor::{Component, Fault, Monitor, Reason},
    objects::ArchiveSettings,
    store::{Deadline, Outcome, Store, revisions::Revision},
};

/// An empty builder holds over half of this, so with less each batch would make a split.
const SMALLEST_BUILDER: usize = 4 << 20;
/// What a query holds for the segments that it reads side by side.
const SEGMENT_SEARCH_BYTES: usize = 3 << 20;

/// One worker's part in the index.
pub struct SplitEngine {
    /// For the write path, whose trouble is the database's.
    commits: Arc<dyn Ledger>,
    ledger: Arc<dyn Ledger>,
    records: Arc<dyn Records>,
    page_store: Arc<dyn SplitStore>,
    pages: Arc<Pages>,
    page_cache_size: u64,
    searcher_context: Arc<SearcherContext>,
    archive: Arc<dyn Archive>,
    catalogue: Arc<CatalogueCache>,
    erasures: Arc<dyn Erasures>,
    erased: ErasedCache,
    /// Where queries read records. The model has none.
    source: Option<RecordSource>,
    inbox: Inbox,
    current_session: watch::Sender<Option<Arc<SessionState>>>,
    /// The batches whose intents are no longer needed.
    settled: Mutex<Vec<BatchId>>,
    /// Whether new records wait, as too many are not sealed yet for the cap to hold.
    is_ahead_of_sealing: watch::Sender<bool>,
    with_bodies: bool,
    limits: MemoryLimits,
    sealing: SealingPolicy,
    monitor: Arc<Monitor>,
}

/// All that the engine stores, and where.
struct Backend {
    commits: Arc<dyn Ledger>,
    ledger: Arc<dyn Ledger>,
    records: Arc<dyn Records>,
    pages: Arc<dyn SplitStore>,
    archive: Arc<dyn Archive>,
    erasures: Arc<dyn Erasures>,
}

/// How much memory the work in the background may hold.
#[derive(Clone, Copy)]
struct MemoryLimits {
    builder: usize,
    merge: usize,
}

/// Creates what the engine needs in the database. It writes nothing if all is there.
pub async fn set_up(store: &Store) -> Result<(), Fault> {
    MongoLedger::new(store.clone()).set_up().await?;
    MongoPages::set_up(store).await?;
    if store.has_segments() { MongoArchive::set_up(store).await } else { Ok(()) }
}

/// Creates what format 2 needs, unless a worker of the first release still runs. Returns whether it has.
pub async fn prepare_for_segments(store: &Store) -> Result<bool, Fault> {
    if MongoLedger::new(store.clone()).current(Deadline::default()).await?.has_older_session() {
        return Ok(false);
    }
    MongoArchive::set_up(store).await.map(|()| true)
}

/// What is missing from the index, if anything is. It only reads, and opens each split, as no query may have yet.
pub async fn gap(store: &Store) -> Result<Option<Fault>, Fault> {
    let ledger = MongoLedger::new(store.clone());
    let pages = Arc::new(Pages::new(Arc::new(MongoPages::new(store.clone())), 0, drop));
    let (listed, opening) = (ledger.current(Deadline::default()).await?, pages.clone());
    let open_each = move || listed.visible().for_each(|split| drop(auditorium_split::probe(split, &opening)));
    off_runtime(open_each).await.map_err(|panic| Fault::new(Reason::Error, panic))?;
    // Read again, as a split that was merged away meanwhile has lost its pages rightly.
    let archive = Arc::new(MongoArchive::new(store.clone(), None));
    let (mut manifest, catalogue) =
        CatalogueCache::new(archive, pages.clone()).current(&ledger, Deadline::default()).await?;
    let judged =
        |split: &SplitMetadata| SplitMetadata { damaged: split.damaged || pages.is_broken(&split.id), ..split.clone() };
    manifest.splits = manifest.splits.iter().map(judged).collect();
    Ok(manifest.gap(Ticks::now()).or_else(|| catalogue.gap(Ticks::now())))
}

/// Runs what blocks on a thread of its own. Unit tests run it in place, so that their seed alone fixes the order.
async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
    if cfg!(test) { Ok(work()) } else { tokio::task::spawn_blocking(work).await }
}

impl SplitEngine {
    /// Creates what the engine needs in the database. It reads nothing of the index yet.
    pub async fn open(
        store: Store,
        source: RecordSource,
        settings: SearchSettings,
        retention: Duration,
    ) -> Result<Self, Fault> {
        Self::with_archive(store, source, settings, Retention::of_all(retention), None, None).await
    }

    /// The same. Without `archive`, segments are made as by default, and only those in the database can be read.
    pub(crate) async fn with_archive(
        store: Store,
        source: RecordSource,
        settings: SearchSettings,
        retention: Retention,
        cap: Option<u64>,
        archive: Option<&ArchiveSettings>,
    ) -> Result<Self, Fault> {
        set_up(&source.store).await?;
        let (monitor, settings) = (source.monitor.clone(), SearchSettings { bodies: source.wants_bodies, ..settings });
        let backend = Backend {
            commits: Arc::new(MongoLedger::new(store.clone())),
            ledger: Arc::new(MongoLedger::new(source.store.clone())),
            pages: Arc::new(MongoPages::new(source.store.clone())),
            archive: Arc::new(MongoArchive::new(store.for_background(Component::Archive), archive.cloned())),
            erasures: Arc::new(source.clone()),
            records: Arc::new(MongoRecords { store, source: source.clone() }),
        };
        let limits =
            MemoryLimits { builder: monitor.budget.builder.max(SMALLEST_BUILDER), merge: monitor.budget.merge };
        let after = archive.map_or(Duration::from_hours(1), |archive| archive.after);
        let sealing = SealingPolicy { after, retention, cap, memory: limits.merge };
        Ok(Self { source: Some(source), ..Self::on(backend, settings, limits, sealing, monitor) })
    }

    fn on(
        backend: Backend,
        settings: SearchSettings,
        limits: MemoryLimits,
        sealing: SealingPolicy,
        monitor: Arc<Monitor>,
    ) -> Self {
        let Backend { commits, ledger, records, pages: page_store, archive, erasures } = backend;
        let read_bytes = monitor.metrics.index_read_bytes.clone();
        let count_read = move |bytes| read_bytes.inc_by(bytes as u64);
        let page_cache_size = settings.cache_size / 3 * 2;
        let pages = Arc::new(Pages::new(page_store.clone(), page_cache_size, count_read));
        for stage in ["index", "seal", "merge", "archive"] {
            monitor.metrics.stage_slots.with_label_values(&[stage]).set(1);
        }
        Self {
            searcher_context: Arc::new(SearcherContext::new(pages.clone(), settings.cache_size / 3)),
            catalogue: CatalogueCache::new(archive.clone(), pages.clone()).into(),
            source: None,
            archive,
            erasures,
            erased: ErasedCache::default(),
            is_ahead_of_sealing: watch::Sender::new(false),
            inbox: Inbox::new(monitor.clone()),
            current_session: watch::Sender::new(None),
            settled: Mutex::default(),
            with_bodies: settings.bodies,
            commits,
            ledger,
            records,
            page_store,
            pages,
            page_cache_size,
            limits,
            sealing,
            monitor,
        }
    }

    fn indexed(&self) -> Indexed {
        Indexed { bodies: self.with_bodies, variants: self.archive.is_enabled() }
    }

    /// Rebuilds the splits, and asks the workers to rebuild the segments. Returns the number of the last of those.
    async fn begin_reindexing(&self, progress: &Progress) -> Result<i64, Fault> {
        self.rebuild(progress).await?;
        self.records.drop_other_indexes().await?;
        Ok(sealing::request_rebuild(&*self.ledger).await)
    }

    /// Returns whether pages of any of these were missing. One that has been merged away meanwhile is not marked.
    async fn mark_broken(&self, splits: &[SplitMetadata]) -> bool {
        let broken: Vec<_> = splits.iter().filter(|split| self.pages.is_broken(&split.id)).collect();
        for split in &broken {
            sessions::mark_damaged(&*self.ledger, &split.id).await;
        }
        !broken.is_empty()
    }

    /// Shrinks the cache of pages while the worker is near its limit, and lets it grow again afterwards.
    fn fit_cache(&self) {
        let (cached, held) = (self.pages.cached_bytes(), self.monitor.memory_held.load(Ordering::Relaxed));
        let room = self.monitor.budget.room_for_cache(self.page_cache_size as usize, cached as usize, held);
        self.pages.resize_cache(room as u64);
    }

    async fn watch_lag_and_caches(&self) {
        loop {
            self.inbox.show_lag();
            self.fit_cache();
            let cached = self.pages.cached_bytes() + self.searcher_context.cached_bytes();
            self.monitor.metrics.index_cache_bytes.set(cached as i64);
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

#[async_trait]
impl Engine for SplitEngine {
    fn writes_as(&self) -> SearchEngine {
        SearchEngine::Worker
    }

    async fn write(&self, records: &[(&Record, Fields<'_>)]) -> Vec<Outcome> {
        self.write_batch(records).await
    }

    async fn find(&self, query: &Query) -> Result<Page, Unanswerable> {
        self.find_page(query).await
    }

    async fn positions(&self, query: &Query) -> Result<Positions, Unanswerable> {
        self.find_positions(query).await
    }

    async fn scan(&self, query: &Query) -> Result<Scanned, Unanswerable> {
        self.scan_candidates(query).await
    }

    async fn aggregate(&self, query: &Query, aggregation: &Aggregation) -> Result<Counted, Unanswerable> {
        self.count_matches(query, aggregation).await
    }

    async fn bytes_by_type(&self, deadline: Deadline) -> Result<HashMap<String, u64>, Unanswerable> {
        Ok(self.search(deadline, None, |searcher| searcher.bytes_by_type()).await?.0)
    }

    async fn daily_counts(
        &self,
        endpoint: &str,
        days: RangeInclusive<i64>,
        deadline: Deadline,
    ) -> Result<BTreeMap<i64, u64>, Unanswerable> {
        let mut counts = self.count_by_day(endpoint, deadline).await?;
        counts.retain(|day, count| days.contains(day) && *count > 0);
        Ok(counts)
    }

    async fn only_sends(&self, endpoint: &str, deadline: Deadline) -> Result<bool, Unanswerable> {
        self.has_only_sent(endpoint, deadline).await
    }

    async fn reindex(&self, progress: &Progress) -> Result<(), Fault> {
        self.await_rebuilt(self.begin_reindexing(progress).await?).await
    }

    async fn start_reindexing(&self, progress: &Progress) -> Result<(), Fault> {
        self.begin_reindexing(progress).await.map(drop)
    }

    async fn sealed(&self, keys: &[StorageKey], as_of_now: Option<Deadline>) -> Result<Option<Sealed>, Fault> {
        sealed::look_up(&self.catalogue, &*self.ledger, keys, as_of_now).await
    }

    fn working_bytes(&self, query: &Query) -> usize {
        query.working_bytes() + if self.catalogue.latest().through > 0 { SEGMENT_SEARCH_BYTES } else { 0 }
    }

    async fn gap(&self) -> Result<Option<Fault>, Fault> {
        let (manifest, catalogue) = self.catalogue.current(&*self.ledger, Deadline::default()).await?;
        Ok(manifest.gap(Ticks::now()).or_else(|| catalogue.gap(Ticks::now())))
    }

    async fn await_indexed(&self) {
        journal::await_published(&*self.ledger).await;
    }

    async fn begin_revision(&self, revision: &Revision) -> Result<(), Fault> {
        let Revision { number, accepted_at, retention, .. } = revision.clone();
        revising::announce(&*self.ledger, &RevisionEntry { number, accepted_at, retention, through: None }).await;
        Ok(())
    }

    async fn is_being_erased(&self, key: StorageKey, deadline: Deadline) -> Result<bool, Fault> {
        Ok(self.being_erased(&self.ledger.current(deadline).await?).await?.has(&key.0))
    }

    async fn revise(&self, revision: &Revision) -> Result<bool, Fault> {
        Ok(revising::is_done(&self.ledger.manifest().await, revision.number))
    }

    async fn work(self: Arc<Self>, stop: CancellationToken) {
        tokio::select! { biased; () = self.run_sessions(stop) => {}, () = self.watch_lag_and_caches() => {} }
    }
}
