//! The management API, over HTTP. All of it needs the right Manage.

use std::sync::Arc;

use azure_core::xml::read_xml;
use bytes::Bytes;
use reqwest::{Method, header, redirect::Policy};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::{
    Namespace,
    client::Endpoint,
    error::{TIME_LIMIT, of_status},
};
use crate::{
    monitor::{Fault, Reason, unless},
    net::root_cause,
    transport::no_queue,
};

pub struct Management {
    endpoint: Arc<Endpoint>,
    http: reqwest::Client,
}

/// The messages of a queue.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Counts {
    #[serde(rename = "ActiveMessageCount")]
    pub active: u64,
    #[serde(rename = "DeadLetterMessageCount")]
    pub dead_letters: u64,
}

/// For a missing queue, the answer is a feed, which has no content.
#[derive(Deserialize)]
struct Entry {
    content: Option<Content>,
}

#[derive(Deserialize)]
struct Content {
    #[serde(rename = "QueueDescription")]
    queue: Option<Description>,
}

#[derive(Deserialize)]
struct Description {
    #[serde(rename = "CountDetails")]
    counts: Option<Counts>,
}

#[derive(Default, Deserialize)]
struct Refusal {
    #[serde(rename = "Detail")]
    detail: String,
}

impl Management {
    pub fn new(endpoint: Arc<Endpoint>, tls: rustls::ClientConfig) -> anyhow::Result<Self> {
        let http = reqwest::Client::builder().tls_backend_preconfigured(tls).redirect(Policy::none());
        Ok(Self { endpoint, http: http.timeout(TIME_LIMIT).build()? })
    }

    pub async fn counts(&self, queue: &str) -> Result<Counts, Fault> {
        let unreadable = || Fault::new(Reason::Protocol, "the management API of Service Bus gave no message counts");
        let entry: Entry =
            read_xml(&self.request(Method::GET, queue, String::new()).await?).map_err(|_| unreadable())?;
        let description =
            entry.content.and_then(|content| content.queue).ok_or_else(|| no_queue("Service Bus", queue))?;
        description.counts.ok_or_else(unreadable)
    }

    /// Its locks last as long as they can, and it never gives up on a message, except on Microsoft's emulator.
    pub async fn create(&self, queue: &str) -> Result<(), Fault> {
        let deliveries = if self.endpoint.namespace.uses_tls { i32::MAX } else { 10 };
        let entry = format!(
            "<entry xmlns=\"http://www.w3.org/2005/Atom\"><content type=\"application/xml\">\
             <QueueDescription xmlns=\"http://schemas.microsoft.com/netservices/2010/10/servicebus/connect\">\
             <LockDuration>PT5M</LockDuration>\
             <MaxSizeInMegabytes>5120</MaxSizeInMegabytes>\
             <MaxDeliveryCount>{deliveries}</MaxDeliveryCount>\
             <EnableBatchedOperations>true</EnableBatchedOperations>\
             <EnablePartitioning>{}</EnablePartitioning>\
             </QueueDescription></content></entry>",
            self.endpoint.namespace.partitions
        );
        unless(Reason::Conflict, self.request(Method::PUT, queue, entry).await).map(drop)
    }

    async fn request(&self, method: Method, queue: &str, body: String) -> Result<Bytes, Fault> {
        let Endpoint { namespace, signer, throttle, .. } = &*self.endpoint;
        let Namespace { host, management_port, uses_tls, .. } = namespace;
        let unreachable = |error| {
            let cause = root_cause(&error);
            Fault::new(
                Reason::Unreachable,
                format_args!("cannot reach Service Bus at {host}:{management_port}: {cause}"),
            )
        };
        let url = format!("{}://{host}:{management_port}/{queue}", if *uses_tls { "https" } else { "http" });
        let requesting = async {
            let token = signer.token(&namespace.audience(queue)).await?;
            let request = self.http.request(method, url).query(&[("api-version", "2017-04")]);
            let request = request
                .header(header::AUTHORIZATION, format!("{}{}", signer.token_type().1, token.secret.expose_secret()))
                .header(header::CONTENT_TYPE, "application/atom+xml");
            let answer = request.body(body).send().await.map_err(unreachable)?;
            match (answer.status(), answer.bytes().await.map_err(unreachable)?) {
                (status, xml) if status.is_success() => Ok(xml),
                (status, xml) => Err(of_status(status.as_u16(), &read_xml::<Refusal>(&xml).unwrap_or_default().detail)),
            }
        };
        throttle.after(requesting).await
    }
}
