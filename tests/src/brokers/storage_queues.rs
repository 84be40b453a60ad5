//! Azurite's queues, and NServiceBus's wrapper.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use azure_storage::{
    EMULATOR_ACCOUNT, EMULATOR_ACCOUNT_KEY,
    prelude::*,
    shared_access_signature::{SasProtocol, account_sas::AccountSharedAccessSignature},
};
use base64::prelude::*;
use futures::{StreamExt, future::join_all, stream};
use reqwest::{Method, Response};
use serde_json::{Value, json};

use super::{Broker, Raw};
use crate::{Azurite, Message, api::encode, insist};

/// A running Queue service.
pub struct StorageQueues {
    endpoint: String,
    /// Azurite wants the second for putting and getting messages, and the first for all else.
    signatures: [String; 2],
    server: Azurite,
    http: reqwest::Client,
}

impl StorageQueues {
    /// Starts one.
    pub async fn start() -> Self {
        Self::on(Azurite::start("queue").await)
    }

    /// On this server.
    pub fn on(server: Azurite) -> Self {
        let signature = |level| {
            let rights = AccountSasPermissions {
                read: true,
                write: true,
                delete: true,
                add: true,
                create: true,
                update: true,
                process: true,
                ..Default::default()
            };
            let (account, key, expiry) =
                (EMULATOR_ACCOUNT.into(), EMULATOR_ACCOUNT_KEY.into(), SystemTime::now() + Duration::from_hours(24));
            let signature = AccountSharedAccessSignature::new(
                account,
                key,
                AccountSasResource::Queue,
                level,
                expiry.into(),
                rights,
            );
            signature.protocol(SasProtocol::HttpHttps).token().unwrap()
        };
        let endpoint = server.url.clone();
        let signatures = [AccountSasResourceType::Container, AccountSasResourceType::Object].map(signature);
        Self { endpoint, signatures, server, http: crate::http() }
    }

    /// The URL of one queue with its own signature, as the portal gives it.
    pub fn signed_url(&self, queue: &str) -> String {
        let (rights, expiry, version) = ("raup", "2099-01-01T00:00:00Z", "2020-02-10");
        let signed = format!("{rights}\n\n{expiry}\n/queue/{EMULATOR_ACCOUNT}/{queue}\n\n\n\n{version}");
        let signature = azure_core::hmac::hmac_sha256(&signed, &EMULATOR_ACCOUNT_KEY.into()).unwrap();
        format!("{}/{queue}?sv={version}&sp={rights}&se={}&sig={}", self.endpoint, encode(expiry), encode(&signature))
    }

    /// `rest` follows the queue's name, and ends where the signature can follow it.
    async fn call(&self, method: Method, queue: &str, rest: &str, body: String) -> Response {
        let signature = &self.signatures[usize::from(rest.starts_with("/messages?"))];
        let url = format!("{}/{}{rest}{signature}", self.endpoint, queue.replace('.', "-"));
        // Azurite closes an idle connection just as it is used again.
        let answer = insist(|| async { Ok(self.http.request(method.clone(), &url).body(body.clone()).send().await?) });
        answer.await.error_for_status().unwrap()
    }

    async fn put(&self, queue: &str, text: String) {
        let body = format!("<QueueMessage><MessageText>{text}</MessageText></QueueMessage>");
        self.call(Method::POST, queue, "/messages?", body).await;
    }
}

fn wrapped(message: &Message) -> String {
    let header = |name: &str| message.headers.get(&format!("NServiceBus.{name}"));
    let intents = ["Send", "Publish", "Subscribe", "Unsubscribe", "Reply"];
    let intent = intents.iter().position(|intent| header("MessageIntent").is_some_and(|it| it == intent));
    let wrapper = json!({
        "IdForCorrelation": null, "Id": message.native_id, "MessageIntent": intent.map_or(0, |index| index + 1),
        "ReplyToAddress": header("ReplyToAddress"), "TimeToBeReceived": "00:00:00", "Headers": message.headers,
        "Body": BASE64_STANDARD.encode(&message.body), "CorrelationId": header("CorrelationId"), "Recoverable": true,
    });
    BASE64_STANDARD.encode(format!("\u{feff}{wrapper}"))
}

fn element<'a>(xml: &'a str, name: &str) -> &'a str {
    xml.split_once(&format!("<{name}>")).unwrap().1.split('<').next().unwrap()
}

#[async_trait]
impl Broker for StorageQueues {
    fn port(&self) -> Option<u16> {
        Some(self.server.port)
    }

    fn settings(&self, port: Option<u16>) -> Vec<(&'static str, String)> {
        let account = Azurite::with_key(port.unwrap_or(self.server.port));
        vec![("TransportType", "AzureStorageQueue".into()), ("ConnectionString", account)]
    }

    fn keeps_ids(&self) -> bool {
        true
    }

    async fn declare(&self, queue: &str) {
        self.call(Method::PUT, queue, "?", String::new()).await;
    }

    async fn publish(&self, queue: &str, messages: &[Message]) {
        let texts: Vec<_> = messages.iter().map(wrapped).collect();
        stream::iter(texts).for_each_concurrent(8, |text| self.put(queue, text)).await;
    }

    async fn publish_undecodable(&self, queue: &str, text: &str) {
        self.put(queue, text.into()).await;
    }

    async fn take(&self, queue: &str) -> Vec<Raw> {
        let xml =
            self.call(Method::GET, queue, "/messages?numofmessages=32&", String::new()).await.text().await.unwrap();
        let messages: Vec<_> = xml.split("<QueueMessage>").skip(1).map(str::to_owned).collect();
        let delete = |xml: String| async move {
            let rest =
                format!("/messages/{}?popreceipt={}&", element(&xml, "MessageId"), encode(element(&xml, "PopReceipt")));
            self.call(Method::DELETE, queue, &rest, String::new()).await;
            Raw { text: element(&xml, "MessageText").into(), ..Raw::default() }
        };
        join_all(messages.into_iter().map(delete)).await
    }

    fn read(&self, raw: Raw) -> Message {
        let wrapper: Value = serde_json::from_slice(&BASE64_STANDARD.decode(raw.text).unwrap()).unwrap();
        assert!(wrapper["Id"].is_string() && wrapper["MessageIntent"] == 1, "{wrapper}");
        assert_eq!(wrapper["CorrelationId"], wrapper["Headers"]["NServiceBus.CorrelationId"]);
        let body = BASE64_STANDARD.decode(wrapper["Body"].as_str().unwrap()).unwrap();
        Message { headers: serde_json::from_value(wrapper["Headers"].clone()).unwrap(), body, ..Message::default() }
    }

    async fn length(&self, queue: &str) -> usize {
        let answer = self.call(Method::GET, queue, "?comp=metadata&", String::new()).await;
        answer.headers()["x-ms-approximate-messages-count"].to_str().unwrap().parse().unwrap()
    }
}
