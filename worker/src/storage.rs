//! Everything that holds messages, opened together.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use crate::{
    bodies::Blobs,
    message::record::Record,
    monitor::{Component, Fault, Monitor},
    search::{Engine, coverage::Coverage, database::DatabaseEngine},
    settings::Settings,
    store::Store,
};

const COVERAGE_CHECK: Duration = Duration::from_secs(30);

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
        let store = Store::connect(&settings.database, monitor.clone()).await?;
        store.set_up().await?;
        let engine = Arc::new(DatabaseEngine::open(store.clone(), settings.search, monitor.clone()).await?);
        let coverage = Arc::new(Coverage::new(store.clone(), engine.writes_as(), settings.keeping.retention));
        let storage = Self { store, engine, coverage, blobs };
        storage.check_coverage(monitor).await?;
        Ok(storage)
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
        match (&record.body, record.blob, &self.blobs) {
            (None, Some(range), Some(blobs)) => blobs.get(range).await,
            (None, Some(_), None) => Err(Fault::new(
                "BlobConnectionStringMissing",
                "a body is in Blob storage; set Database/BlobConnectionString until such bodies have expired",
            )),
            (inline, ..) => Ok(inline.clone()),
        }
    }

    async fn check_coverage(&self, monitor: &Monitor) -> Result<(), Fault> {
        match self.coverage.gap().await? {
            Some(gap) => monitor.report(Component::Search, &gap),
            None => monitor.clear(Component::Search),
        }
        Ok(())
    }
}
