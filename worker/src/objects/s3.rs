//! The requests to one S3 bucket.

use std::{error::Error, ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_sdk_s3::{
    Client,
    config::http::HttpResponse,
    error::{ProvideErrorMetadata, SdkError},
    operation::get_object::GetObjectOutput,
};
use bytes::Bytes;
use tokio::sync::OnceCell;

use super::{Container, Objects};
use crate::{
    monitor::{Fault, Monitor, Reason, unless},
    net::aws::{self, S3Account},
};

pub struct Bucket {
    account: S3Account,
    setting: &'static str,
    name: String,
    /// Made at the first request, as finding the region may take the network.
    client: OnceCell<Client>,
    timeout: Duration,
    monitor: Arc<Monitor>,
}

impl Bucket {
    pub fn new(
        account: &S3Account,
        setting: &'static str,
        name: &str,
        timeout: Duration,
        monitor: Arc<Monitor>,
    ) -> Self {
        Self { account: account.clone(), setting, name: name.into(), client: OnceCell::new(), timeout, monitor }
    }

    async fn client(&self) -> Result<&Client, Fault> {
        self.client.get_or_try_init(|| self.in_time(self.account.client(self.setting))).await
    }

    async fn upload(&self, name: &str, content: Bytes) -> Result<(), Fault> {
        let upload = self.client().await?.put_object().bucket(&self.name).key(name).body(content.into());
        self.request("put", upload.send()).await.map(drop)
    }

    async fn download(&self, name: &str, range: &Range<u64>) -> Result<Bytes, Fault> {
        let download = self.client().await?.get_object().bucket(&self.name).key(name);
        let download = download.range(format!("bytes={}-{}", range.start, range.end - 1));
        let whole = async { read(download.send().await.map_err(|error| self.fault("get", &error))?, range).await };
        self.measured("get", whole).await
    }

    async fn request<T, E: ProvideErrorMetadata + Error + 'static>(
        &self,
        operation: &str,
        it: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> Result<T, Fault> {
        self.measured(operation, async { it.await.map_err(|error| self.fault(operation, &error)) }).await
    }

    async fn measured<T>(&self, operation: &str, it: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let _timer = self.monitor.metrics.blob_request_duration.with_label_values(&[operation]).start_timer();
        self.in_time(it).await
    }

    async fn in_time<T>(&self, it: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let silent = |_| Fault::new(Reason::Timeout, format_args!("S3 did not answer within {:?}", self.timeout));
        // The SDK's futures are large, and would be copied into each one around them.
        tokio::time::timeout(self.timeout, Box::pin(it)).await.map_err(silent)?
    }

    /// The message of a refusal is left out, as it may quote the request and its token.
    fn fault<E: ProvideErrorMetadata + Error + 'static>(
        &self,
        operation: &str,
        error: &SdkError<E, HttpResponse>,
    ) -> Fault {
        let (setting, bucket) = (self.setting, &self.name);
        let Some(status) = error.raw_response().map(|response| response.status().as_u16()) else {
            let (reason, cause) = aws::unanswered(error);
            return Fault::new(reason, format_args!("cannot reach S3: {cause}; check {setting}"));
        };
        let code = error.code().unwrap_or("");
        let (reason, advice) = match (status, code) {
            (301 | 307, _) | (_, "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException") => {
                (Reason::Error, format!("; give the bucket's own Region in {setting}"))
            }
            (401 | 403, _) | (_, "ExpiredToken" | "InvalidToken") => {
                (Reason::AccessRefused, format!("; check {setting}, and the rights that docs/databases.md lists"))
            }
            (404, _) => (Reason::NotFound, String::new()),
            (409 | 412, _) => (Reason::Conflict, String::new()),
            (429 | 503, _) => (Reason::Overloaded, String::new()),
            _ => (Reason::Error, String::new()),
        };
        Fault::new(reason, format_args!("S3 answered a {operation} request for {bucket} with {status} {code}{advice}"))
    }
}

async fn read(mut object: GetObjectOutput, range: &Range<u64>) -> Result<Bytes, Fault> {
    let (size, wanted) = (object.content_length.map_or(0, i64::unsigned_abs), range.end - range.start);
    // HTTP lets a server ignore the range. The caller would then take other bytes for its own.
    if size > wanted || (range.start > 0 && object.content_range.is_none()) {
        return Err(Fault::new(Reason::Protocol, "S3 ignored the range of a read; check any proxy on the way"));
    }
    let broken = |error| Fault::new(Reason::Unreachable, format_args!("an answer of S3 broke off: {error}"));
    let mut content = Vec::with_capacity(size as usize);
    while let Some(part) = object.body.try_next().await.map_err(broken)? {
        content.extend_from_slice(&part);
    }
    Ok(content.into())
}

#[async_trait]
impl Objects for Bucket {
    /// Creates the bucket only when it turns out to be missing, as few identities may.
    async fn put(&self, name: &str, content: Bytes) -> Result<(), Fault> {
        let is_missing = match self.upload(name, content.clone()).await {
            // A server may hang up on a large upload that it refuses, before its answer has been read.
            Err(fault) if fault.reason == Reason::Unreachable && self.exists().await == Ok(false) => true,
            outcome => unless(Reason::NotFound, outcome)?.is_none(),
        };
        if is_missing {
            let creation = aws::create_bucket(self.client().await?, &self.name);
            unless(Reason::Conflict, self.request("create", creation.send()).await)?;
            self.upload(name, content).await?;
        }
        Ok(())
    }

    async fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>, Fault> {
        if range.is_empty() {
            return Ok(Some(Bytes::new()));
        }
        let outcome = match self.download(name, &range).await {
            // S3 may close an idle connection just as it is used again, and a query should not fail of that.
            Err(fault) if fault.reason == Reason::Unreachable => self.download(name, &range).await,
            outcome => outcome,
        };
        unless(Reason::NotFound, outcome)
    }

    async fn delete(&self, name: &str) -> Result<(), Fault> {
        let deletion = self.client().await?.delete_object().bucket(&self.name).key(name);
        unless(Reason::NotFound, self.request("delete", deletion.send()).await).map(drop)
    }
}

#[async_trait]
impl Container for Bucket {
    /// It asks for a listing, as the refusal of a `HEAD` request gives no reason.
    async fn exists(&self) -> Result<bool, Fault> {
        let listing = self.client().await?.list_objects_v2().bucket(&self.name).max_keys(1);
        Ok(unless(Reason::NotFound, self.request("list", listing.send()).await)?.is_some())
    }

    async fn get_whole(&self, name: &str) -> Result<Option<(Vec<u8>, String)>, Fault> {
        let download = self.client().await?.get_object().bucket(&self.name).key(name);
        let whole = async {
            let object = download.send().await.map_err(|error| self.fault("get", &error))?;
            let version = object.e_tag.clone().unwrap_or_default();
            Ok((read(object, &(0..u64::MAX)).await?.into(), version))
        };
        unless(Reason::NotFound, self.measured("get", whole).await)
    }

    async fn replace(&self, name: &str, version: &str, content: Bytes) -> Result<(), Fault> {
        let upload = self.client().await?.put_object().bucket(&self.name).key(name).if_match(version);
        self.request("put", upload.body(content.into()).send()).await.map(drop)
    }

    async fn list(&self, marker: Option<String>) -> Result<(Vec<String>, Option<String>), Fault> {
        let listing = self.client().await?.list_objects_v2().bucket(&self.name).set_continuation_token(marker);
        let page = unless(Reason::NotFound, self.request("list", listing.send()).await)?;
        Ok(page.map_or_else(Default::default, |page| {
            let names = page.contents.into_iter().flatten().filter_map(|object| object.key);
            (names.collect(), page.next_continuation_token.filter(|marker| !marker.is_empty()))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_whole_object_is_not_taken_for_a_range_of_it() {
        let whole = || GetObjectOutput::builder().content_length(4).body(Bytes::from("abcd").into()).build();
        assert_eq!(read(whole(), &(0..9)).await.unwrap(), "abcd");
        for range in [0..2, 1..9] {
            assert_eq!(read(whole(), &range).await.unwrap_err().reason, Reason::Protocol);
        }
    }
}
