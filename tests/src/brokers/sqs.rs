//! moto, which stands in for SQS and S3, and NServiceBus's envelope.

use std::process::Command;

use async_trait::async_trait;
use base64::prelude::*;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Broker, Raw};
use crate::{
    Message,
    process::{Daemon, free_port, installed, scratch},
    servers::{LOOPBACK, wait_for_port},
};

/// A running moto.
pub struct Sqs {
    port: u16,
    http: reqwest::Client,
    _daemon: Daemon,
}

impl Sqs {
    /// A connection string with its keys and region.
    pub const ACCOUNT: &str = "AccessKeyId=test;SecretAccessKey=hunter2;Region=eu-west-1";

    /// Starts one.
    pub async fn start() -> Self {
        let (port, mut command) = (free_port(LOOPBACK), Command::new(installed("moto/bin/python")));
        // moto takes no lock, and gives one message to two receivers unless its threads yield only when they wait.
        command.args(["-c", "import sys, moto.server; sys.setswitchinterval(1000); moto.server.main()"]);
        command.args(["--host", LOOPBACK, "--port", &port.to_string()]).env("AWS_EC2_METADATA_DISABLED", "true");
        let daemon = Daemon::start(&command, &scratch("moto").join("log"));
        wait_for_port("moto", LOOPBACK, port).await;
        Self { port, http: crate::http(), _daemon: daemon }
    }

    /// A request to `sqs` or `s3`. moto checks no signature, but finds the service by it.
    pub fn request(&self, service: &str, method: Method, path: &str) -> RequestBuilder {
        let signature =
            format!("AWS4-HMAC-SHA256 Credential=test/20310409/eu-west-1/{service}/aws4_request, Signature=0");
        self.http.request(method, format!("http://{LOOPBACK}:{}/{path}", self.port)).header("authorization", signature)
    }

    /// Calls an action of SQS on a queue.
    pub async fn call(&self, action: &str, queue: &str, mut arguments: Value) -> Value {
        arguments["QueueUrl"] =
            format!("http://{LOOPBACK}:{}/123456789012/{}", self.port, queue.replace('.', "-")).into();
        let request = self.request("sqs", Method::POST, "").header("x-amz-target", format!("AmazonSQS.{action}"));
        let answer = request.header("content-type", "application/x-amz-json-1.0").body(arguments.to_string()).send();
        let answer: Value = answer.await.unwrap().json().await.unwrap_or_default();
        assert!(answer["__type"].is_null() && answer["Failed"][0].is_null(), "{action}: {answer}");
        answer
    }

    /// Sends this text with these attributes, and returns SQS's id.
    pub async fn send(&self, queue: &str, text: &str, attributes: &[(&str, &str)]) -> String {
        self.call("SendMessage", queue, entry(text, attributes)).await["MessageId"].as_str().unwrap().into()
    }

    /// Removes up to ten messages, and returns them as SQS gives them.
    pub async fn receive(&self, queue: &str) -> Vec<Value> {
        let answer =
            self.call("ReceiveMessage", queue, json!({"MaxNumberOfMessages": 10, "MessageAttributeNames": ["All"]}));
        let messages = answer.await["Messages"].as_array().cloned().unwrap_or_default();
        let entries: Vec<_> =
            messages.iter().map(|it| json!({"Id": it["MessageId"], "ReceiptHandle": it["ReceiptHandle"]})).collect();
        if !entries.is_empty() {
            self.call("DeleteMessageBatch", queue, json!({"Entries": entries})).await;
        }
        messages
    }
}

fn entry(text: &str, attributes: &[(&str, &str)]) -> Value {
    let attributes =
        attributes.iter().map(|&(name, value)| (name, json!({"DataType": "String", "StringValue": value})));
    json!({"MessageBody": text, "MessageAttributes": Value::from_iter(attributes)})
}

#[async_trait]
impl Broker for Sqs {
    fn port(&self) -> Option<u16> {
        Some(self.port)
    }

    fn settings(&self, port: Option<u16>) -> Vec<(&'static str, String)> {
        vec![
            ("TransportType", "AmazonSQS".into()),
            ("ConnectionString", Self::ACCOUNT.into()),
            ("AWS_ENDPOINT_URL", format!("http://{LOOPBACK}:{}", port.unwrap_or(self.port))),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_CONFIG_FILE", "/dev/null".into()),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null".into()),
        ]
    }

    fn keeps_ids(&self) -> bool {
        false
    }

    /// What nobody renews comes again after two seconds.
    async fn declare(&self, queue: &str) {
        self.call("CreateQueue", queue, json!({"QueueName": queue, "Attributes": {"VisibilityTimeout": "2"}})).await;
    }

    async fn publish(&self, queue: &str, messages: &[Message]) {
        let wrapped = |(number, message): (usize, &Message)| {
            let body =
                if message.body.is_empty() { "empty message".into() } else { BASE64_STANDARD.encode(&message.body) };
            let text = json!({"Body": body, "S3BodyKey": null, "Headers": message.headers}).to_string();
            let mut entry = entry(&text, &[("NServiceBus.MessageId", &message.native_id)]);
            entry["Id"] = number.to_string().into();
            entry
        };
        for batch in messages.chunks(10) {
            let entries: Vec<_> = batch.iter().enumerate().map(wrapped).collect();
            self.call("SendMessageBatch", queue, json!({"Entries": entries})).await;
        }
    }

    async fn publish_undecodable(&self, queue: &str, text: &str) {
        self.send(queue, text, &[("NServiceBus.AmazonSQS.Headers", "<headers/>")]).await;
    }

    async fn take(&self, queue: &str) -> Vec<Raw> {
        let raw = |message: &Value| Raw { text: message["Body"].as_str().unwrap().into(), ..Raw::default() };
        self.receive(queue).await.iter().map(raw).collect()
    }

    fn read(&self, raw: Raw) -> Message {
        let envelope: Value = serde_json::from_str(&raw.text).unwrap();
        let body = envelope["Body"].as_str().unwrap().replace("empty message", "");
        let headers = serde_json::from_value(envelope["Headers"].clone()).unwrap();
        Message { headers, body: BASE64_STANDARD.decode(body).unwrap(), ..Message::default() }
    }

    async fn length(&self, queue: &str) -> usize {
        let names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"];
        let answer = self.call("GetQueueAttributes", queue, json!({"AttributeNames": names})).await;
        names.iter().map(|name| answer["Attributes"][name].as_str().unwrap().parse::<usize>().unwrap()).sum()
    }
}
