//! Sets the database up again when it, a collection or an index has been dropped under a running worker.
//!
//! A write would bring its collection back by itself, but without indexes or compression. Indexes can be added later,
//! and compression cannot, so a worker also looks before the first write after a pause.

use std::time::Duration;

use auditorium_contract::choice::SearchEngine;
use tokio::{
    sync::{Mutex, SetOnce},
    time::{Instant, timeout},
};

use super::Storage;
use crate::{
    monitor::{Component, Fault},
    search::{self, Query},
    store::{Store, collection::MESSAGES},
};

/// Between writes that follow each other more closely, a look would seldom come in time.
const PAUSE: Duration = Duration::from_millis(100);
/// An outage is for the write itself to find and report.
const LONGEST_LOOK: Duration = Duration::from_secs(1);

/// What the writers and the housekeeping share.
#[derive(Default)]
pub struct Repair {
    /// When the last write began. Other writes wait for the lock while one looks.
    last_write: Mutex<Option<Instant>>,
    /// Set for good when the database turns out to be in a format that this release must not write.
    unusable: SetOnce<Fault>,
}

/// Checks the format, and creates what is missing for `engine`.
async fn set_up(store: &Store, engine: SearchEngine) -> Result<(), Fault> {
    store.set_up().await?;
    match engine {
        SearchEngine::Worker => search::splits::set_up(store).await,
        SearchEngine::Database | SearchEngine::None => search::database::set_up(store, engine).await,
    }
}

impl Storage {
    /// To be called before each write. It never returns if the database must not be written to.
    pub(crate) async fn prepare_to_write(&self) {
        let mut last_write = self.repair.last_write.lock().await;
        if last_write.is_none_or(|last| last.elapsed() > PAUSE)
            && let Ok(Ok(false)) = timeout(LONGEST_LOOK, self.store.has_collections()).await
        {
            self.set_up_again().await;
        }
        *last_write = Some(Instant::now());
        drop(last_write);
        if self.repair.unusable.initialized() {
            std::future::pending().await
        }
    }

    /// Returns when the worker has to stop, as it would not have started on this database.
    pub(crate) async fn until_unusable(&self) -> Fault {
        self.repair.unusable.wait().await.clone()
    }

    /// Checks the format and every index.
    pub(super) async fn check_set_up(&self) -> Result<(), Fault> {
        let has_format = self.store.check_format().await.inspect_err(|fault| self.stop_if_final(fault))?;
        if !has_format || !self.store.incomplete_collections().await?.is_empty() {
            self.set_up_again().await;
        }
        Ok(())
    }

    async fn set_up_again(&self) {
        tracing::warn!("a collection or an index has gone from the database; setting it up again");
        self.coverage.forget();
        self.blob_bodies.forget();
        let attempt = || async {
            let has_lost_messages = self.store.incomplete_collections().await?.iter().any(|name| name == MESSAGES);
            match set_up(&self.store, self.engine.writes_as()).await {
                Err(fault) if fault.is_final() => self.stop_if_final(&fault),
                Err(fault) => return Err(fault),
                Ok(()) if has_lost_messages => self.compare_index_with_records().await?,
                Ok(()) => {}
            }
            Ok(())
        };
        self.monitor.insist(Component::Database, attempt).await;
    }

    /// The `Worker` engine's index is kept apart from the records, so it can outlive them.
    async fn compare_index_with_records(&self) -> Result<(), Fault> {
        if self.engine.writes_as() == SearchEngine::Worker
            && let Ok(indexed) = self.engine.find(&Query::default()).await
            && let unsealed = indexed.total.saturating_sub(search::splits::sealed_messages(&self.store).await?)
            && unsealed > self.store.attempt(self.store.raw(MESSAGES).estimated_document_count()).await?
        {
            self.coverage.note_dropped_records().await?;
        }
        Ok(())
    }

    fn stop_if_final(&self, fault: &Fault) {
        if fault.is_final() {
            self.monitor.report(Component::Database, fault);
            let _ = self.repair.unusable.set(fault.clone());
        }
    }
}
