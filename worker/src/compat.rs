//! The names of the first release that have moved or changed since. This crate only fills `Settings::blobs` with one.

use std::{sync::Arc, time::Duration};

use auditorium_contract::setting::BLOB_CONNECTION_STRING;
use tokio_util::sync::CancellationToken;

use crate::{
    api::Api,
    bodies::Blobs,
    monitor::{Fault, Monitor},
    objects::{Account, ContainerSettings},
    outbox::Outbox,
    pipeline::{self, Writer},
    settings::Settings,
    storage::Storage,
    transport::Transport,
};
pub use crate::{
    message::limits::SEARCHABLE_BYTES,
    net::{azure, key_values, tls},
    search::rereading::RecordSource as Source,
};

/// The engine of `SearchEngine=Worker`.
pub mod worker {
    pub use crate::search::splits::SplitEngine as WorkerEngine;
}

/// Everything that ingestion needs.
pub struct Pipeline {
    /// Where messages come from.
    pub transport: Arc<dyn Transport>,
    /// Stores them.
    pub writer: Writer,
    /// The worker's settings.
    pub settings: Arc<Settings>,
}

impl Pipeline {
    /// Ingests until `stop`, then stores and acknowledges what it holds.
    pub async fn run(self, stop: CancellationToken) {
        pipeline::run(self.transport, self.writer, self.settings.for_pipeline(), stop).await;
    }
}

/// How to reach a container in Blob storage.
#[derive(Clone)]
pub struct BlobSettings {
    /// The storage account.
    pub account: azure::Account,
    /// The container's name.
    pub container: String,
    /// The deadline of each request.
    pub timeout: Duration,
}

impl BlobSettings {
    pub(crate) fn of(settings: &ContainerSettings) -> Option<Self> {
        let account = settings.account.as_azure()?.clone();
        Some(Self { account, container: settings.name.clone(), timeout: settings.timeout })
    }
}

impl Blobs {
    /// Nothing connects yet.
    pub fn new(settings: &BlobSettings, monitor: Arc<Monitor>) -> anyhow::Result<Self> {
        let account = Account::azure(settings.account.clone(), BLOB_CONNECTION_STRING);
        Self::open(&ContainerSettings { account, name: settings.container.clone(), timeout: settings.timeout }, monitor)
    }

    /// Tries each right that a worker needs to keep the container, if that exists. It leaves nothing behind.
    pub async fn check(&self) -> Result<(), Fault> {
        self.check_rights().await.map(drop)
    }
}

impl Api {
    /// An API that has no storage yet.
    pub fn new(settings: Arc<Settings>, monitor: Arc<Monitor>) -> anyhow::Result<Arc<Self>> {
        Self::with_settings(settings.api.clone(), settings.for_api(), monitor)
    }
}

impl Outbox {
    /// Nothing connects yet.
    pub fn new(transport: Arc<dyn Transport>, settings: &Settings, monitor: Arc<Monitor>) -> Self {
        Self::with_settings(transport, settings.for_outbox(), monitor)
    }
}

impl Storage {
    /// Connects to the database, and creates whatever is missing there.
    pub async fn open(settings: &Settings, blobs: Option<Arc<Blobs>>, monitor: &Arc<Monitor>) -> Result<Self, Fault> {
        Self::connect(settings.for_storage(), blobs, monitor).await
    }

    /// The housekeeping that goes on for as long as the worker runs.
    pub async fn maintain(self, settings: Arc<Settings>, monitor: Arc<Monitor>) {
        self.run_housekeeping(settings.keeping.retention, monitor).await;
    }
}
