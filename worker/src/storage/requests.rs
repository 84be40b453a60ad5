//! Carries out what a setting asks to be done once: raising the format, and rebuilding the index.

use std::time::Duration;

use auditorium_contract::choice::SearchEngine;
use mongodb::bson::doc;
use tokio::time::sleep;

use super::Storage;
use crate::{
    monitor::{Component, Fault, Reason},
    search::{rereading::Progress, splits},
    store::{Lease, collection::META},
};

/// In `meta`, the values of `Search/Rebuild` that have been dealt with.
const REBUILDS: &str = "rebuilds";
const LEASE_TERM: Duration = Duration::from_secs(20);

impl Storage {
    /// Raises the format if `StorageFormat` asks for that, and no worker runs that would not understand it.
    pub(super) async fn raise_format(&self) -> Result<(), Fault> {
        if !self.store.is_to_be_raised() {
            return Ok(());
        }
        if self.engine.writes_as() == SearchEngine::Worker && !splits::prepare_for_segments(&self.store).await? {
            tracing::info!("StorageFormat is raised once no worker of the first release runs");
            return Ok(());
        }
        self.store.raise_format().await?;
        tracing::info!(format = self.store.format(), "raised the stored format");
        Ok(())
    }

    /// Fails if a reindexing would harm another instance on the same database, or could not reach every message.
    pub(crate) async fn check_reindexing(&self) -> Result<(), Fault> {
        let harm = "another instance would lose bodies from its searches";
        let explained = |fault: Fault| match fault.reason {
            Reason::SharedDatabase => Fault::new(fault.reason, format_args!("{harm}: {fault}")),
            _ => fault,
        };
        self.ownership.check_reindexing().await.map_err(explained)?;
        match self.engine.writes_as() {
            SearchEngine::Worker => Ok(()),
            other => match splits::sealed_messages(&self.store).await? {
                0 => Ok(()),
                sealed => Err(Fault::new(
                    Reason::Unsupported,
                    format_args!("{sealed} messages are sealed, which SearchEngine={other} cannot read; use Worker"),
                )),
            },
        }
    }

    /// Returns when some worker has rebuilt the index for this value of `Search/Rebuild`.
    pub(super) async fn rebuild_once(&self, value: &str) {
        let lease = Lease::new(self.store.clone(), REBUILDS, LEASE_TERM);
        while self.monitor.note(Component::Rebuilding, self.try_rebuild(value, &lease).await) != Some(true) {
            sleep(LEASE_TERM / 4).await;
        }
    }

    /// Returns whether it is done.
    async fn try_rebuild(&self, value: &str, lease: &Lease) -> Result<bool, Fault> {
        let is_done = || async {
            let meta = self.store.raw(META);
            self.store.attempt(meta.find_one(doc! {"_id": REBUILDS, "done": value})).await.map(|it| it.is_some())
        };
        if is_done().await? || !lease.hold().await? || is_done().await? {
            return is_done().await;
        }
        let progress = Progress::default();
        let rebuilding = async {
            self.check_reindexing().await?;
            tracing::info!("rebuilding the index, as Search/Rebuild has a new value");
            self.coverage.make_up(self.engine.start_reindexing(&progress)).await
        };
        if lease.during(rebuilding).await.transpose()?.is_none() {
            return Ok(false);
        }
        let (meta, done) = (self.store.raw(META), doc! {"$addToSet": {"done": value}});
        self.store.attempt(meta.update_one(doc! {"_id": REBUILDS}, done).upsert(true)).await?;
        tracing::info!(records = progress.records(), "reindexed");
        Ok(true)
    }
}
