//! Everything that holds messages, opened together.

use std::{sync::Arc, time::Duration};

use auditorium_contract::choice::SearchEngine;
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::{
    bodies::Blobs,
    message::record::Record,
    monitor::{Component, Fault, Monitor},
    search::{Engine, coverage::Coverage, database::DatabaseEngine, rereading::Source, worker::WorkerEngine},
    settings::Settings,
    store::Store,
};

const COVERAGE_CHECK: Duration = Duration::from_secs(5);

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
}

impl Storage {
    /// Connects to the database, and creates whatever is missing there.
    pub async fn open(settings: &Settings, blobs: Option<Arc<Blobs>>, monitor: &Arc<Monitor>) -> Result<Self, Fault> {
        let (store, search) = (Store::connect(&settings.database, monitor.clone()).await?, settings.search);
        store.set_up().await?;
        let background = store.for_background(Component::Indexing);
        let source =
            Source { store: background, blobs: blobs.clone(), wants_bodies: search.bodies, monitor: monitor.clone() };
        let engine: Arc<dyn Engine> = match search.engine {
            SearchEngine::Worker => {
                Arc::new(WorkerEngine::open(store.clone(), source, search, settings.keeping.retention).await?)
            }
            SearchEngine::Database | SearchEngine::None => {
                Arc::new(DatabaseEngine::open(store.clone(), source, search).await?)
            }
        };
        let coverage = Arc::new(Coverage::new(store.clone(), engine.writes_as()));
        let storage = Self { store, engine, coverage, blobs };
        storage.check_coverage(monitor).await?;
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
        tokio::join!(working, async { crate::propagate_panic(engine.await) }).0
    }

    /// The housekeeping that goes on for as long as the worker runs.
    pub async fn maintain(self, settings: Arc<Settings>, monitor: Arc<Monitor>) {
        let sweeping = self.blobs.clone().map(|blobs| blobs.sweep(settings.keeping.retention));
        let checking = async {
            loop {
                tokio::time::sleep(COVERAGE_CHECK).await;
                // The last finding stands through an outage, which is reported elsewhere.
                let _ = self.check_coverage(&monitor).await;
            }
        };
        tokio::join!(futures::future::OptionFuture::from(sweeping), checking);
    }

    /// A record's body, wherever it is, if it was kept.
    pub async fn body(&self, record: &Record) -> Result<Option<Bytes>, Fault> {
        match (&record.body, record.blob) {
            (None, Some(range)) => self.blobs.as_ref().ok_or_else(Blobs::not_set)?.get(range).await,
            (inline, _) => Ok(inline.clone()),
        }
    }

    async fn check_coverage(&self, monitor: &Monitor) -> Result<(), Fault> {
        let gap = self.coverage.gap().await?.or(self.engine.gap().await?);
        monitor.note(Component::Search, gap.map_or(Ok(()), Err));
        Ok(())
    }
}
