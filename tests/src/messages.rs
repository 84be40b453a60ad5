//! Messages to publish: made by hand, the samples, and the standard workload.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use base64::prelude::*;
use serde_json::Value;

use crate::process::test_file;

/// A message as an endpoint would audit it.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Message {
    /// The transport's id.
    pub native_id: String,
    /// The headers.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: Vec<u8>,
}

impl Message {
    /// A message with the full set of audit headers.
    pub fn good(id: &str) -> Self {
        let headers = [
            ("MessageId", id),
            ("MessageIntent", "Send"),
            ("ConversationId", "5f0c7d52-1f6e-4c0a-9a55-0d3b6f1e2a47"),
            ("ContentType", "application/json"),
            ("EnclosedMessageTypes", "Depot.Messages.CratePacked, Depot, Version=1.0.0.0"),
            ("OriginatingEndpoint", "Storefront"),
            ("OriginatingMachine", "web-01"),
            ("ProcessingEndpoint", "Packing"),
            ("ProcessingMachine", "worker-02"),
            ("TimeSent", "2031-04-09 08:15:30:250000 Z"),
            ("ProcessingStarted", "2031-04-09 08:15:31:000000 Z"),
            ("ProcessingEnded", "2031-04-09 08:15:32:000000 Z"),
        ];
        let bare = Self { native_id: id.into(), body: format!(r#"{{"Crate":"{id}"}}"#).into(), ..Self::default() };
        headers.into_iter().fold(bare, |message, (name, value)| message.with(name, value))
    }

    /// `count` good messages, with the ids `prefix-0` and up.
    pub fn many(prefix: &str, count: usize) -> Vec<Self> {
        (0..count).map(|number| Self::good(&format!("{prefix}-{number}"))).collect()
    }

    /// `count` good messages that follow `first` in its conversation, a microsecond apart, with the ids `next-0` and up.
    pub fn following(first: &str, count: usize) -> impl Iterator<Item = Self> {
        (0..count).map(move |number| {
            let sent = format!("2031-04-09 08:15:31:{number:06} Z");
            Self::good(&format!("next-{number}")).with("CorrelationId", first).with("TimeSent", &sent)
        })
    }

    /// A saga update with this body.
    pub fn saga_update(body: impl ToString) -> Self {
        let bare = Self { native_id: crate::unique("update"), body: body.to_string().into(), ..Self::default() };
        bare.with("EnclosedMessageTypes", "ServiceControl.EndpointPlugin.Messages.SagaState.SagaUpdatedMessage")
    }

    /// Sets a header. A name without a dot is one of `NServiceBus.`.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(full_name(name), value.into());
        self
    }

    /// Removes a header.
    pub fn without(mut self, name: &str) -> Self {
        self.headers.remove(&full_name(name));
        self
    }

    /// Has it sent and processed at this time.
    pub fn at(self, time: jiff::Timestamp) -> Self {
        let time = time.strftime("%Y-%m-%d %H:%M:%S:%6f Z").to_string();
        ["TimeSent", "ProcessingStarted", "ProcessingEnded"].into_iter().fold(self, |it, name| it.with(name, &time))
    }

    /// Replaces the body.
    pub fn with_body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// A header's value.
    pub fn header(&self, name: &str) -> &str {
        &self.headers[&full_name(name)]
    }

    /// From a line of the samples or the workload.
    pub fn from_json(line: &Value) -> Self {
        let headers: BTreeMap<String, String> = serde::Deserialize::deserialize(&line["headers"]).unwrap();
        let binary = line["body_base64"].as_str().map(|text| BASE64_STANDARD.decode(text).unwrap());
        let native_id = line["native_id"].as_str().or(line["headers"]["NServiceBus.MessageId"].as_str());
        Self {
            native_id: native_id.map_or_else(|| crate::unique("native"), str::to_owned),
            body: binary.unwrap_or_else(|| line["body"].as_str().unwrap_or("").into()),
            headers,
        }
    }
}

fn full_name(name: &str) -> String {
    if name.contains('.') { name.into() } else { format!("NServiceBus.{name}") }
}

/// The sample messages, each with its expected result.
pub fn samples() -> Vec<Value> {
    let text = std::fs::read_to_string(test_file("data/audit-messages.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The standard workload, made as it is read. Different seeds share no message.
pub fn workload(count: usize, seed: u64) -> impl Iterator<Item = Message> + Send {
    generated(count, seed, None)
}

/// The same with NServiceBus's correlation ids: a conversation's first message gives its id to all that follow.
pub fn correlated_workload(count: usize, seed: u64) -> impl Iterator<Item = Message> + Send {
    generated(count, seed, Some("--correlated"))
}

fn generated(count: usize, seed: u64, flag: Option<&'static str>) -> impl Iterator<Item = Message> + Send {
    let mut generator = Command::new("python3");
    generator.arg(test_file("bench/workload.py")).args([count.to_string(), format!("--seed={seed}")]).args(flag);
    let mut generator = generator.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("python3 is needed");
    let lines = BufReader::new(generator.stdout.take().unwrap()).lines();
    std::thread::spawn(move || generator.wait());
    lines.map(|line| Message::from_json(&serde_json::from_str(&line.unwrap()).unwrap()))
}
