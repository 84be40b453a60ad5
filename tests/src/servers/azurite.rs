//! Azurite, Microsoft's emulator of Azure Storage.

use std::{process::Command, sync::Arc};

use azure_storage::{
    CloudLocation, EMULATOR_ACCOUNT, EMULATOR_ACCOUNT_KEY, StorageCredentials, prelude::*,
    shared_access_signature::SasProtocol,
};
use azure_storage_blobs::prelude::{BlobServiceClient, ClientBuilder};
use futures::TryStreamExt;
use tokio::sync::OnceCell;

use super::{LOOPBACK, wait_for_port};
use crate::{
    certificates,
    process::{Daemon, free_port, installed, scratch, test_file},
};

/// One of its services, in memory.
pub struct Azurite {
    /// Its port.
    pub port: u16,
    /// The URL of its account.
    pub url: String,
    _daemon: Daemon,
}

impl Azurite {
    /// The Blob service that tests share.
    pub async fn shared() -> Arc<Self> {
        static SHARED: OnceCell<Arc<Azurite>> = OnceCell::const_new();
        SHARED.get_or_init(async || Arc::new(Self::start("blob").await)).await.clone()
    }

    /// Starts the service `blob` or `queue`.
    pub async fn start(service: &str) -> Self {
        Self::start_with(service, "http", &[]).await
    }

    /// The same with TLS. It takes tokens too, and checks their audience and their times.
    pub async fn start_for_tokens(service: &str) -> Self {
        let pem = &certificates::shared().server;
        Self::start_with(service, "https", &["--oauth=basic", "--cert", pem, "--key", pem]).await
    }

    async fn start_with(service: &str, scheme: &str, arguments: &[&str]) -> Self {
        let (port, folder, bin) = (free_port(LOOPBACK), scratch("azurite"), installed("azurite/bin"));
        let mut command = Command::new(bin.join("node"));
        command.arg("--require").arg(test_file("stand-ins/azurite/no-sweep.js"));
        command.env("NODE_PATH", installed("azurite/lib/node_modules"));
        command.arg(bin.join(format!("azurite-{service}")));
        command.args([format!("--{service}Host={LOOPBACK}"), format!("--{service}Port={port}")]);
        // Without `--loose`, it refuses the SDK's ranged reads.
        command.args(["--loose", "--disableTelemetry", "--silent", "--inMemoryPersistence"]).args(arguments);
        let daemon = Daemon::start(&command, &folder.join("azurite.log"));
        wait_for_port("Azurite", LOOPBACK, port).await;
        Self { port, url: format!("{scheme}://{LOOPBACK}:{port}/{EMULATOR_ACCOUNT}"), _daemon: daemon }
    }

    /// A connection string with the account key, for Azurite or a link to it on `port`.
    pub fn with_key(port: u16) -> String {
        let account = format!("AccountName={EMULATOR_ACCOUNT};AccountKey={EMULATOR_ACCOUNT_KEY}");
        format!("{account};BlobEndpoint={0};QueueEndpoint={0}", endpoint(port))
    }

    /// A connection string with a signature that is good only inside this new container.
    pub async fn with_signature(&self, container: &str) -> String {
        let container = self.service().container_client(container);
        container.create().await.unwrap();
        let rights = BlobSasPermissions { read: true, write: true, delete: true, list: true, ..Default::default() };
        let expiry = (std::time::SystemTime::now() + std::time::Duration::from_hours(1)).into();
        let signature =
            container.shared_access_signature(rights, expiry).await.unwrap().protocol(SasProtocol::HttpHttps);
        format!("BlobEndpoint={};SharedAccessSignature={}", endpoint(self.port), signature.token().unwrap())
    }

    /// The names of the blobs in a container that hold something.
    pub async fn blobs(&self, container: &str) -> Vec<String> {
        let pages: Vec<_> =
            self.service().container_client(container).list_blobs().into_stream().try_collect().await.unwrap();
        let blobs = pages.iter().flat_map(|page| page.blobs.blobs());
        blobs.filter(|blob| blob.properties.content_length > 0).map(|blob| blob.name.clone()).collect()
    }

    /// The settings of a remote for rclone.
    pub fn for_rclone(&self) -> Vec<(&'static str, String)> {
        let all = [
            ("TYPE", "azureblob"),
            ("ACCOUNT", EMULATOR_ACCOUNT),
            ("KEY", EMULATOR_ACCOUNT_KEY),
            ("ENDPOINT", &self.url),
        ];
        all.map(|(name, value)| (name, value.into())).into()
    }

    /// Reads a blob.
    pub async fn get(&self, container: &str, name: &str) -> Vec<u8> {
        self.service().container_client(container).blob_client(name).get_content().await.unwrap()
    }

    /// Writes a blob.
    pub async fn put(&self, container: &str, name: &str, content: Vec<u8>) {
        self.service().container_client(container).blob_client(name).put_block_blob(content).await.unwrap();
    }

    fn service(&self) -> BlobServiceClient {
        let location = CloudLocation::Custom { account: EMULATOR_ACCOUNT.into(), uri: endpoint(self.port) };
        ClientBuilder::with_location(location, StorageCredentials::emulator()).blob_service_client()
    }
}

fn endpoint(port: u16) -> String {
    format!("http://{LOOPBACK}:{port}/{EMULATOR_ACCOUNT}")
}
