//! All use of the Azure SDK, which is frozen upstream, is in this file.

use std::{num::NonZeroU32, ops::Range, sync::Arc, time::Duration};

use azure_core::{RetryOptions, error::ErrorKind, prelude::NextMarker};
use azure_storage::{CloudLocation, StorageCredentials};
use azure_storage_blobs::prelude::{ClientBuilder, ContainerClient};
use bytes::Bytes;
use futures::TryStreamExt;
use secrecy::ExposeSecret;

use super::{BlobSettings, account::Credential};
use crate::monitor::{Fault, Monitor};

const NAMES_IN_A_PAGE: NonZeroU32 = NonZeroU32::new(1000).unwrap();
const NOT_FOUND: &str = "NotFound";
const CONFLICT: &str = "Conflict";

pub struct Container {
    client: ContainerClient,
    timeout: Duration,
    monitor: Arc<Monitor>,
}

impl Container {
    pub fn new(settings: &BlobSettings, monitor: Arc<Monitor>) -> anyhow::Result<Self> {
        let (account, credentials) = match &settings.account.credential {
            Credential::Key { account, key } => {
                (account.clone(), StorageCredentials::access_key(account, key.expose_secret().to_owned()))
            }
            Credential::Signature(signature) => {
                let unreadable = |_| anyhow::anyhow!("the signature in Database/BlobConnectionString cannot be read");
                (String::new(), StorageCredentials::sas_token(signature.expose_secret()).map_err(unreadable)?)
            }
            Credential::Emulator => (azure_storage::EMULATOR_ACCOUNT.into(), StorageCredentials::emulator()),
        };
        let uri = settings.account.endpoint.as_str().trim_end_matches('/').to_owned();
        // The callers try again, and report that they do.
        let client = ClientBuilder::with_location(CloudLocation::Custom { account, uri }, credentials)
            .retry(RetryOptions::none())
            .container_client(&settings.container);
        Ok(Self { client, timeout: settings.timeout, monitor })
    }

    /// Creates the container only when it turns out to be missing, as a signature may not allow it.
    pub async fn put(&self, name: &str, content: Bytes) -> Result<(), Fault> {
        let upload = || self.request("put", self.client.blob_client(name).put_block_blob(content.clone()));
        if unless(NOT_FOUND, upload().await)?.is_none() {
            unless(CONFLICT, self.request("create", self.client.create()).await)?;
            upload().await?;
        }
        Ok(())
    }

    pub async fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>, Fault> {
        let download = async {
            let mut body = Vec::new();
            let mut parts = self.client.blob_client(name).get().range(range).into_stream();
            while let Some(part) = parts.try_next().await? {
                body.extend_from_slice(&part.data.collect().await?);
            }
            Ok(body.into())
        };
        unless(NOT_FOUND, self.request("get", download).await)
    }

    /// One page of names in order, and the marker of the next.
    pub async fn list(&self, marker: Option<String>) -> Result<(Vec<String>, Option<String>), Fault> {
        let listing = self.client.list_blobs().max_results(NAMES_IN_A_PAGE);
        let mut pages = marker.into_iter().fold(listing, |it, marker| it.marker(NextMarker::new(marker))).into_stream();
        let page = unless(NOT_FOUND, self.request("list", pages.try_next()).await)?.flatten();
        Ok(page.map_or_else(Default::default, |page| {
            let next = page.next_marker.map(|marker| marker.as_str().to_owned()).filter(|marker| !marker.is_empty());
            (page.blobs.blobs().map(|blob| blob.name.clone()).collect(), next)
        }))
    }

    pub async fn delete(&self, name: &str) -> Result<(), Fault> {
        unless(NOT_FOUND, self.request("delete", self.client.blob_client(name).delete()).await).map(drop)
    }

    async fn request<T>(
        &self,
        operation: &str,
        it: impl IntoFuture<Output = azure_core::Result<T>>,
    ) -> Result<T, Fault> {
        let _timer = self.monitor.metrics.blob_request_duration.with_label_values(&[operation]).start_timer();
        match tokio::time::timeout(self.timeout, it).await {
            Ok(outcome) => outcome.map_err(|error| fault(operation, &error)),
            Err(_) => Err(Fault::new("Timeout", format_args!("Blob storage did not answer within {:?}", self.timeout))),
        }
    }
}

/// Takes the fault with that reason for an answer.
fn unless<T>(reason: &str, outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    outcome.map(Some).or_else(|fault| if fault.reason == reason { Ok(None) } else { Err(fault) })
}

/// The SDK's own messages quote the URL, and with it the signature.
fn fault(operation: &str, error: &azure_core::Error) -> Fault {
    const ADVICE: &str = "; check Database/BlobConnectionString";
    let ErrorKind::HttpResponse { status, error_code } = error.kind() else {
        let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let cause = causes.find_map(|cause| cause.downcast_ref::<std::io::Error>());
        let cause = cause.map_or_else(|| error.kind().to_string(), ToString::to_string);
        return Fault::new("Unreachable", format_args!("cannot reach Blob storage: {cause}{ADVICE}"));
    };
    let (reason, advice) = match u16::from(*status) {
        401 | 403 => ("AccessRefused", ADVICE),
        404 => (NOT_FOUND, ""),
        409 => (CONFLICT, ""),
        429 | 503 => ("Overloaded", ""),
        _ => ("Error", ""),
    };
    let code = error_code.as_deref().unwrap_or("");
    Fault::new(reason, format_args!("Blob storage answered a {operation} request with {status} {code}{advice}"))
}
