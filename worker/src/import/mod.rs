//! Brings history over: from another audit instance through its API, or from a file that an export made.
//!
//! ```text
//! client ─► listing ─► row ─► bodies ─► writer ─► sagas ─► counts compared
//!              └─ progress, in the database ─┘
//! ```
//!
//! A row gets the key that ingestion would give it, so nothing is stored twice. Nothing is sent to any queue.

mod client;
mod copying;
pub mod file;
mod listing;
mod progress;
mod row;
mod sagas;

use std::{path::PathBuf, time::Duration};

use tokio::time::{Instant, sleep};
use url::Url;

pub use self::progress::Progress;
use self::{client::Client, progress::Stage};
use crate::{
    message::record::Keeping,
    monitor::{Component, Fault, Reason},
    pipeline::Writer,
    store::Lease,
    timing::ROUND,
};

const ROUNDS_IN_A_LEASE: u32 = 10;
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

/// How to reach the other instance.
#[derive(Clone)]
pub struct ImportSettings {
    /// Its API. If it is set, running workers copy that instance.
    pub url: Option<Url>,
    /// Has a token, or a whole `Authorization` header.
    pub authorization_file: Option<PathBuf>,
    /// The authorities to trust for it.
    pub ca_file: Option<PathBuf>,
    /// The most requests a second.
    pub max_rate: u32,
    /// Each new value starts the import afresh.
    pub repeat: String,
}

/// The import of one instance.
pub struct Import {
    client: Client,
    writer: Writer,
    keeping: Keeping,
    /// What its progress is stored under.
    id: String,
}

impl Import {
    /// Nothing connects yet.
    pub fn new(url: Url, settings: &ImportSettings, writer: Writer, keeping: Keeping) -> anyhow::Result<Self> {
        let id = format!("{}{}", progress::PREFIX, auditorium_contract::import::id(&url, &settings.repeat));
        Ok(Self { client: Client::new(url, settings)?, writer: Writer { outbox: None, ..writer }, keeping, id })
    }

    /// For a running worker. It returns when some worker has finished the import, now or long ago.
    pub async fn run_once(self) {
        let (monitor, lease) = (&self.writer.monitor, self.lease());
        loop {
            match self.take_turn(&lease).await {
                Ok(Some(progress)) => {
                    monitor.note(Component::Import, progress.shortfall().map_or(Ok(()), Err));
                    return;
                }
                Ok(None) => monitor.clear(Component::Import),
                Err(fault) => monitor.pause_after(Component::Import, &fault, Some(*ROUND * 2)).await,
            }
            sleep(*ROUND).await;
        }
    }

    /// For the command line. It goes on where an earlier run has stopped, and starts afresh if that had ended.
    pub async fn run(&self) -> Result<Progress, Fault> {
        let lease = self.lease();
        if self.load().await?.stage == Stage::Done {
            self.save(&Progress::default()).await?;
        }
        loop {
            if let Some(progress) = self.take_turn(&lease).await? {
                return Ok(progress);
            }
            tracing::info!("waiting, as another process runs this import or has just been stopped");
            sleep(*ROUND * 2).await;
        }
    }

    fn lease(&self) -> Lease {
        Lease::new(self.writer.storage.store.clone(), &self.id, *ROUND * ROUNDS_IN_A_LEASE)
    }

    /// Works on it unless another worker does. Returns its result once it has ended.
    async fn take_turn(&self, lease: &Lease) -> Result<Option<Progress>, Fault> {
        let progress = self.load().await?;
        if progress.stage == Stage::Done {
            return Ok(Some(progress));
        }
        if !lease.hold().await? {
            return Ok(None);
        }
        let outcome = lease.during(self.finish()).await.transpose();
        lease.give_up().await;
        outcome
    }

    async fn finish(&self) -> Result<Progress, Fault> {
        let (mut progress, began) = (self.load().await?, Instant::now());
        let (version, read_before, mut reported) = (self.client.version().await?, progress.read, began);
        if version < (4, 0) {
            return Err(Fault::new(Reason::Unsupported, "only versions 4 and later can be imported; upgrade it first"));
        }
        while progress.stage != Stage::Done {
            match progress.stage {
                Stage::Sagas => self.copy_sagas(&mut progress, version).await?,
                _ => self.copy_messages(&mut progress, version).await?,
            }
            progress.estimate(read_before, began.elapsed());
            self.save(&progress).await?;
            self.writer.monitor.clear(Component::Import);
            if reported.elapsed() > REPORT_INTERVAL {
                let Progress { read, total, missing, seconds_left, .. } = progress;
                tracing::info!(read, total, missing, seconds_left, "importing");
                reported = Instant::now();
            }
        }
        progress.log();
        Ok(progress)
    }
}
