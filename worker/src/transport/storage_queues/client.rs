//! The REST calls of Storage Queues. The SDK signs them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use azure_core::{
    Body, ClientOptions, Context, HttpClient, Method, Pipeline, Request, Response, RetryOptions, TransportOptions,
    error::{ErrorKind, ResultExt},
    headers::{HeaderName, Headers},
    xml::read_xml,
};
use azure_storage::clients::{ServiceType, finalize_request, new_pipeline_from_options};
use backon::Retryable;
use serde::Deserialize;
use tokio::sync::Semaphore;
use url::Url;

use crate::{
    azure::{Account, CONFLICT, NOT_FOUND, Service, unless},
    monitor::{Fault, backoff},
    transport::{
        no_queue,
        tls::{TlsFiles, Verify},
    },
};

const PATIENCE: Duration = Duration::from_secs(20);
/// Each message takes a request of its own to delete, renew or send. This many reach Azure's limit for a queue.
const REQUESTS_AT_ONCE: usize = 24;

pub struct Client {
    pipeline: Pipeline,
    endpoint: Url,
    turns: Semaphore,
}

#[derive(Deserialize)]
struct List {
    #[serde(rename = "QueueMessage", default)]
    messages: Vec<Received>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Received {
    pub message_id: String,
    pub pop_receipt: String,
    #[serde(default)]
    pub message_text: String,
}

impl Client {
    pub fn new(account: &Account, tls: &TlsFiles) -> anyhow::Result<Self> {
        let http = reqwest::Client::builder().tls_backend_preconfigured(tls.client_config(Verify::AuthorityAndName)?);
        let options = ClientOptions::new(TransportOptions::new(Arc::new(KeepAlive(http.build()?))));
        let pipeline = new_pipeline_from_options(options.retry(RetryOptions::none()), account.credentials()?.1);
        Ok(Self { pipeline, endpoint: account.endpoint.clone(), turns: Semaphore::new(REQUESTS_AT_ONCE) })
    }

    /// It looks first, as a signature may not allow creating.
    pub async fn create(&self, queue: &str) -> Result<(), Fault> {
        if unless(Fault::QUEUE_NOT_FOUND, self.length(queue).await)?.is_none() {
            unless(CONFLICT, self.call("create", Method::Put, &[queue], &[], None).await)?;
        }
        Ok(())
    }

    /// It includes the messages that workers hold.
    pub async fn length(&self, queue: &str) -> Result<u64, Fault> {
        let answer = self.call("metadata", Method::Get, &[queue], &[("comp", "metadata")], None).await;
        let count = of_queue(queue, answer)?.0.get_as(&HeaderName::from_static("x-ms-approximate-messages-count"));
        count.map_err(|_| not_azure())
    }

    pub async fn put(&self, queue: &str, base64: &str, time_to_live: Duration) -> Result<(), Fault> {
        let body = format!("<QueueMessage><MessageText>{base64}</MessageText></QueueMessage>");
        let query = [("messagettl", &*seconds(time_to_live))];
        of_queue(queue, self.call("put", Method::Post, &[queue, "messages"], &query, Some(body.into())).await).map(drop)
    }

    pub async fn get(&self, queue: &str, most: usize, lease: Duration) -> Result<Vec<Received>, Fault> {
        let query = [("numofmessages", &*most.to_string()), ("visibilitytimeout", &*seconds(lease))];
        let (_, xml) = of_queue(queue, self.call("get", Method::Get, &[queue, "messages"], &query, None).await)?;
        read_xml(&xml).map(|list: List| list.messages).map_err(|_| not_azure())
    }

    /// Hides a message for `time` from now. Gives its new receipt, unless it is no longer ours.
    pub async fn hide(&self, queue: &str, id: &str, receipt: &str, time: Duration) -> Result<Option<String>, Fault> {
        let query = [("popreceipt", receipt), ("visibilitytimeout", &seconds(time))];
        let answer = unless(NOT_FOUND, self.call("update", Method::Put, &[queue, "messages", id], &query, None).await)?;
        Ok(answer.and_then(|(headers, _)| headers.get_optional_string(&HeaderName::from_static("x-ms-popreceipt"))))
    }

    pub async fn delete(&self, queue: &str, id: &str, receipt: &str) -> Result<(), Fault> {
        let (path, query) = ([queue, "messages", id], [("popreceipt", receipt)]);
        unless(NOT_FOUND, self.call("delete", Method::Delete, &path, &query, None).await).map(drop)
    }

    async fn call(
        &self,
        operation: &str,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Body>,
    ) -> Result<(Headers, bytes::Bytes), Fault> {
        let mut url = self.endpoint.clone();
        url.path_segments_mut().map_err(|()| not_azure())?.pop_if_empty().extend(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let mut context = Context::new();
        context.insert(ServiceType::Queue);
        let _turn = self.turns.acquire().await;
        let request = || async {
            let mut request = finalize_request(url.clone(), method, Headers::new(), body.clone())?;
            let (_, headers, body) = self.pipeline.send(&context, &mut request).await?.deconstruct();
            Ok((headers, body.collect().await?))
        };
        // A failure ends the receiver, and all that it holds comes again.
        let is_passing = |fault: &Fault| matches!(fault.reason, "Overloaded" | "Unreachable" | "Error");
        (|| Service::QUEUE.answer(operation, PATIENCE, request())).retry(backoff().take(5)).when(is_passing).await
    }
}

fn seconds(time: Duration) -> String {
    time.as_secs().to_string()
}

fn of_queue<T>(queue: &str, outcome: Result<T, Fault>) -> Result<T, Fault> {
    unless(NOT_FOUND, outcome)?.ok_or_else(|| no_queue("the storage account", queue))
}

fn not_azure() -> Fault {
    Fault::new("Error", "the answer is not that of Azure Storage Queues; check QueueEndpoint in ConnectionString")
}

/// The SDK's own client makes a new connection for every request.
#[derive(Debug)]
struct KeepAlive(reqwest::Client);

#[async_trait]
impl HttpClient for KeepAlive {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<Response> {
        let method = request.method().as_ref().parse().map_kind(ErrorKind::Other)?;
        let headers = request.headers().iter();
        let mut call = headers.fold(self.0.request(method, request.url().clone()), |call, (name, value)| {
            call.header(name.as_str(), value.as_str())
        });
        if let Body::Bytes(body) = request.body() {
            call = call.body(body.clone());
        }
        let answer = call.send().await.map_kind(ErrorKind::Io)?;
        let (status, mut headers) = (answer.status().as_u16().try_into(), Headers::new());
        for (name, value) in answer.headers() {
            headers.insert(name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned());
        }
        let body = answer.bytes().await.map_kind(ErrorKind::Io)?;
        let status = status.unwrap_or(azure_core::StatusCode::BadGateway);
        Ok(Response::new(status, headers, Box::pin(futures::stream::iter([Ok(body)]))))
    }
}
