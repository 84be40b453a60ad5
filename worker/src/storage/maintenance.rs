//! What a running worker does for its storage in the background.
//!
//! Each job has a loop of its own, so that one which waits holds up no other. A job's last finding stands through an
//! outage, which the write path reports.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::future::OptionFuture;
use tokio::time::sleep;

use super::{Storage, ownership::Renewals};
use crate::{
    monitor::{Component, Fault, Monitor, Reason},
    store::workers::RENEWAL,
};

pub(super) const CHECK: Duration = Duration::from_secs(5);
const MEASUREMENT: Duration = Duration::from_secs(30);
/// What fails every write, and not only those to one collection.
const OUTAGES: [Reason; 4] = [Reason::Unreachable, Reason::Timeout, Reason::Failover, Reason::DiskFull];

impl Storage {
    /// The housekeeping that goes on for as long as the worker runs.
    pub(crate) async fn run_housekeeping(self, retention: Duration, monitor: Arc<Monitor>) {
        let sweeping = self.blobs.clone().map(|blobs| blobs.sweep(retention));
        let searching = self.blobs.is_none().then(|| {
            repeat(CHECK, || async {
                let searched = self.blob_bodies.search().await;
                self.check_bodies(&monitor).await.and(searched)
            })
        });
        tokio::join!(
            OptionFuture::from(sweeping),
            OptionFuture::from(searching),
            repeat(CHECK, || self.check_coverage(&monitor)),
            repeat(CHECK, || self.check_set_up()),
            repeat(CHECK, || self.raise_format()),
            OptionFuture::from(self.rebuild.as_deref().map(|value| self.rebuild_once(value))),
            repeat(MEASUREMENT, || self.store.measure_size()),
            self.stay_listed(&monitor),
            self.watch_retention(),
            self.run_revisions(),
        );
    }

    pub(super) async fn check_coverage(&self, monitor: &Monitor) -> Result<(), Fault> {
        let gap = self.coverage.gap().await?.or(self.engine.gap().await?);
        monitor.note(Component::Search, gap.map_or(Ok(()), Err));
        Ok(())
    }

    pub(super) async fn check_bodies(&self, monitor: &Monitor) -> Result<(), Fault> {
        if self.blobs.is_none() {
            monitor.note(Component::BodyReading, self.blob_bodies.noted().await?.map_or(Ok(()), Err));
        }
        Ok(())
    }

    async fn stay_listed(&self, monitor: &Monitor) {
        let (mut renewals, mut has_been_ready) = (Renewals::default(), false);
        loop {
            let renewal = self.ownership.renew().await;
            let failure = renewal.err().map(|fault| fault.reason);
            monitor.is_database_down.store(failure.is_some_and(|it| OUTAGES.contains(&it)), Ordering::Relaxed);
            let is_full = failure == Some(Reason::DiskFull);
            // Otherwise a worker is ready once it receives, and until then it is sent no queries.
            if is_full && !has_been_ready {
                monitor.ready.store(true, Ordering::Relaxed);
            }
            has_been_ready |= monitor.ready.load(Ordering::Relaxed);
            let _ = self.ownership.look(&mut renewals).await;
            sleep(RENEWAL).await;
        }
    }
}

async fn repeat<F: Future<Output = Result<(), Fault>>>(interval: Duration, job: impl Fn() -> F) {
    loop {
        if let Err(fault) = job().await {
            tracing::debug!("housekeeping will be tried again: {fault}");
        }
        sleep(interval).await;
    }
}
