//! The requests to one Blob container.

use std::{num::NonZeroU32, ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use azure_core::prelude::{IfMatchCondition, NextMarker};
use azure_storage::CloudLocation;
use azure_storage_blobs::prelude::{BlobClient, ClientBuilder, ContainerClient};
use bytes::Bytes;
use futures::TryStreamExt;

use super::{Container, Objects};
use crate::{
    monitor::{Fault, Monitor, Reason, unless},
    net::{
        azure::{Account, Service, client_options},
        tls::TlsFiles,
    },
};

const NAMES_IN_A_PAGE: NonZeroU32 = NonZeroU32::new(1000).unwrap();

pub struct BlobContainer {
    service: Service,
    client: ContainerClient,
    /// Where the account's URL names the container, the configured name is a folder in that one.
    folder: Option<String>,
    timeout: Duration,
    monitor: Arc<Monitor>,
}

impl BlobContainer {
    pub fn new(
        account: &Account,
        setting: &'static str,
        name: &str,
        timeout: Duration,
        monitor: Arc<Monitor>,
    ) -> anyhow::Result<Self> {
        let uri = account.endpoint.as_str().trim_end_matches('/').to_owned();
        let (scope, (account, credentials)) = (account.scope.as_deref(), account.credentials()?);
        let client = ClientBuilder::with_location(CloudLocation::Custom { account, uri }, credentials)
            .client_options(client_options(&TlsFiles::default())?)
            .container_client(scope.unwrap_or(name));
        let folder = scope.map(|_| format!("{name}/"));
        Ok(Self { service: Service::BLOB.set_by(setting), client, folder, timeout, monitor })
    }

    fn blob(&self, name: &str) -> BlobClient {
        self.client.blob_client(format!("{}{name}", self.folder.as_deref().unwrap_or("")))
    }

    async fn request<T>(
        &self,
        operation: &str,
        it: impl IntoFuture<Output = azure_core::Result<T>>,
    ) -> Result<T, Fault> {
        let _timer = self.monitor.metrics.blob_request_duration.with_label_values(&[operation]).start_timer();
        self.service.answer(operation, self.timeout, it).await
    }
}

#[async_trait]
impl Objects for BlobContainer {
    /// Creates the container only when it turns out to be missing, as a signature may not allow it.
    async fn put(&self, name: &str, content: Bytes) -> Result<(), Fault> {
        let upload = || self.request("put", self.blob(name).put_block_blob(content.clone()));
        if unless(Reason::NotFound, upload().await)?.is_none() {
            unless(Reason::Conflict, self.request("create", self.client.create()).await)?;
            upload().await?;
        }
        Ok(())
    }

    async fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>, Fault> {
        if range.is_empty() {
            return Ok(Some(Bytes::new()));
        }
        let download = async {
            let mut body = Vec::new();
            let mut parts = self.blob(name).get().range(range).into_stream();
            while let Some(part) = parts.try_next().await? {
                body.extend_from_slice(&part.data.collect().await?);
            }
            Ok(body.into())
        };
        unless(Reason::NotFound, self.request("get", download).await)
    }

    async fn delete(&self, name: &str) -> Result<(), Fault> {
        unless(Reason::NotFound, self.request("delete", self.blob(name).delete()).await).map(drop)
    }
}

#[async_trait]
impl Container for BlobContainer {
    /// It asks for a listing, as a container's own signature does not allow reading its properties.
    async fn exists(&self) -> Result<bool, Fault> {
        let mut pages = self.client.list_blobs().max_results(NonZeroU32::MIN).into_stream();
        Ok(unless(Reason::NotFound, self.request("list", pages.try_next()).await)?.is_some())
    }

    async fn get_whole(&self, name: &str) -> Result<Option<(Vec<u8>, String)>, Fault> {
        let download = async {
            let (mut parts, mut body, mut version) = (self.blob(name).get().into_stream(), Vec::new(), None);
            while let Some(part) = parts.try_next().await? {
                version.get_or_insert_with(|| part.blob.properties.etag.to_string());
                body.extend_from_slice(&part.data.collect().await?);
            }
            Ok((body, version.unwrap_or_default()))
        };
        unless(Reason::NotFound, self.request("get", download).await)
    }

    async fn replace(&self, name: &str, version: &str, content: Bytes) -> Result<(), Fault> {
        let upload = self.blob(name).put_block_blob(content).if_match(IfMatchCondition::Match(version.into()));
        self.request("put", upload).await.map(drop)
    }

    async fn list(&self, marker: Option<String>) -> Result<(Vec<String>, Option<String>), Fault> {
        let listing = self.client.list_blobs().max_results(NAMES_IN_A_PAGE);
        let listing = self.folder.iter().fold(listing, |it, folder| it.prefix(folder.clone()));
        let in_folder = |name: &str| name.strip_prefix(self.folder.as_deref().unwrap_or("")).map(str::to_owned);
        let mut pages = marker.into_iter().fold(listing, |it, marker| it.marker(NextMarker::new(marker))).into_stream();
        let page = unless(Reason::NotFound, self.request("list", pages.try_next()).await)?.flatten();
        Ok(page.map_or_else(Default::default, |page| {
            let next = page.next_marker.map(|marker| marker.as_str().to_owned()).filter(|marker| !marker.is_empty());
            (page.blobs.blobs().filter_map(|blob| in_folder(&blob.name)).collect(), next)
        }))
    }
}
