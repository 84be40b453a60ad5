//! Everything that holds messages, opened together.

mod blob_bodies;
mod inspection;
mod maintenance;
mod ownership;
mod repair;
mod requests;
mod retention_note;
mod revisions;
mod unindexed;

use std::{sync::Arc, time::Duration};

use auditorium_contract::{
    choice::SearchEngine,
    retention::{Retention, Rule},
};
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

pub(crate) use self::inspection::Inspection;
use self::{blob_bodies::BlobBodies, ownership::Ownership, repair::Repair};
use crate::{
    bodies::Blobs,
    message::{Audit, ids::StorageKey, record::Record},
    monitor::{Component, Fault, Monitor},
    objects::ArchiveSettings,
    search::{
        Engine, Sealed, SearchSettings,
        coverage::Coverage,
        database::DatabaseEngine,
        fetching::{Fetcher, Segments},
        rereading::RecordSource,
        splits::SplitEngine,
    },
    store::{DatabaseSettings, Deadline, Store},
};

/// Where an instance keeps its messages, and how.
#[derive(Clone, Copy)]
pub(crate) struct StorageSettings<'a> {
    /// What tells it from other instances.
    pub instance_id: &'a str,
    /// Whether this worker drains the audit queue.
    pub ingests: bool,
    pub database: &'a DatabaseSettings,
    pub search: SearchSettings,
    /// Present if the bodies' container or bucket can be reached.
    pub blob_container: Option<&'a str>,
    pub retention: Duration,
    pub rules: &'a [Rule],
    /// The most bytes that are stored.
    pub cap: Option<u64>,
    pub archive: &'a ArchiveSettings,
    /// The storage format that the user asks for.
    pub format: Option<i32>,
    /// Each new value asks for one rebuilding of the index.
    pub rebuild: Option<&'a str>,
}

/// The database, the search engine on top of it, and the blobs beside it.
#[derive(Clone)]
pub struct Storage {
    /// The database.
    pub store: Store,
    /// Stores and finds records.
    pub engine: Arc<dyn Engine>,
    /// Knows what the engine cannot find.
    pub coverage: Arc<Coverage>,
    /// There whenever a connection string is, so that bodies stay readable after the mode has changed.
    pub blobs: Option<Arc<Blobs>>,
    // These are public only so that `Storage { engine, ..storage }` compiles, as it did in the first release.
    #[doc(hidden)]
    pub blob_bodies: Arc<BlobBodies>,
    #[doc(hidden)]
    pub ownership: Arc<Ownership>,
    #[doc(hidden)]
    pub repair: Arc<Repair>,
    #[doc(hidden)]
    pub monitor: Arc<Monitor>,
    #[doc(hidden)]
    pub rebuild: Option<Arc<str>>,
    #[doc(hidden)]
    pub retention: Arc<Retention>,
}

impl Storage {
    /// Connects to the database, and creates whatever is missing there.
    pub(crate) async fn connect(
        settings: StorageSettings<'_>,
        blobs: Option<Arc<Blobs>>,
        monitor: &Arc<Monitor>,
    ) -> Result<Self, Fault> {
        let store = Store::connect(settings.database, monitor.clone()).await?.of_instance(settings.instance_id);
        let store = store.wanting_format(settings.format);
        let search = settings.search;
        store.set_up().await?;
        store.look_for_erasures().await?;
        let retention = Retention { usual: settings.retention, rules: settings.rules.into() };
        if let Some(cap) = settings.cap {
            monitor.metrics.storage_cap_bytes.with_label_values::<&str>(&[]).set(cap.cast_signed());
        }
        let background = store.for_background(Component::Indexing);
        let source = RecordSource {
            store: background,
            blobs: blobs.clone(),
            wants_bodies: search.bodies,
            monitor: monitor.clone(),
        };
        let engine: Arc<dyn Engine> = match search.engine {
            SearchEngine::Worker => Arc::new(
                SplitEngine::with_archive(
                    store.clone(),
                    source,
                    search,
                    retention.clone(),
                    settings.cap,
                    Some(settings.archive),
                )
                .await?,
            ),
            SearchEngine::Database | SearchEngine::None => {
                Arc::new(DatabaseEngine::open(store.clone(), source, search).await?)
            }
        };
        let coverage = Arc::new(Coverage::new(store.clone(), engine.writes_as()));
        let storage = Self {
            blob_bodies: Arc::new(BlobBodies::new(store.clone())),
            ownership: Arc::new(Ownership::new(store.clone(), settings, engine.writes_as(), monitor.clone())),
            repair: Arc::default(),
            monitor: monitor.clone(),
            rebuild: settings.rebuild.map(Arc::from),
            retention: retention.into(),
            store,
            engine,
            coverage,
            blobs,
        };
        storage.raise_format().await?;
        storage.check_coverage(monitor).await?;
        storage.check_bodies(monitor).await?;
        Ok(storage)
    }

    /// Does `work` with the engine running, and then lets the engine finish.
    pub async fn while_running<T>(&self, work: impl Future<Output = T>) -> T {
        let stop = CancellationToken::new();
        let engine = tokio::spawn(self.engine.clone().work(stop.clone()));
        let working = async {
            let _stop_when_done = stop.drop_guard();
            work.await
        };
        let (outcome, ()) = tokio::join!(working, async { crate::propagate_panic(engine.await) });
        self.ownership.leave().await;
        outcome
    }

    /// A record's body, wherever it is, if it was kept.
    pub async fn body(&self, record: &Record) -> Result<Option<Bytes>, Fault> {
        match (&record.body, record.blob) {
            (None, Some(range)) => self.blobs.as_ref().ok_or_else(Blobs::not_set)?.get(range).await,
            (inline, _) => Ok(inline.clone()),
        }
    }

    /// A way to read many records.
    pub(crate) fn fetcher(&self, with_bodies: bool, deadline: Deadline) -> Fetcher<'_> {
        Fetcher { store: &self.store, blobs: self.blobs.as_deref(), segments: self, with_bodies, deadline }
    }

    /// To be called before writing these messages.
    pub(crate) async fn note_blob_bodies(&self, audits: &[Audit]) {
        let records = audits.iter().map(|audit| &audit.record);
        let last_expiry = records.filter(|record| record.blob.is_some()).map(|record| record.expires_at).max();
        if let Some(last_expiry) = last_expiry {
            self.blob_bodies.note(last_expiry).await;
        }
    }
}

#[async_trait::async_trait]
impl Segments for Storage {
    async fn sealed(&self, keys: &[StorageKey], as_of_now: Option<Deadline>) -> Result<Option<Sealed>, Fault> {
        self.engine.sealed(keys, as_of_now).await
    }
}
