//! Each queueing system as an NServiceBus endpoint uses it, written from the wire formats and with none of the worker's
//! code.

mod learning;
mod postgres;
mod rabbitmq;
mod service_bus;
mod sql_server;
mod sqs;
mod storage_queues;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
use futures::future::join_all;
use sha2::{Digest, Sha256};
use uuid::Uuid;

pub use self::{
    learning::Learning, postgres::Postgres, rabbitmq::RabbitMq, service_bus::ServiceBus, sql_server::SqlServer,
    sqs::Sqs, storage_queues::StorageQueues,
};
use crate::{Message, Rabbit, servers::LOOPBACK};

/// A queueing system.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is the transport of that name")]
pub enum Transport {
    RabbitMq,
    Postgres,
    Sqs,
    StorageQueues,
    Learning,
    ServiceBus,
    SqlServer,
}

impl Transport {
    /// Starts a server of its own.
    pub async fn start(self) -> Arc<dyn Broker> {
        match self {
            Self::RabbitMq => Arc::new(RabbitMq::new(Rabbit::start_on(LOOPBACK).await.into())),
            Self::Postgres => Arc::new(Postgres::start().await),
            Self::Sqs => Arc::new(Sqs::start().await),
            Self::StorageQueues => Arc::new(StorageQueues::start().await),
            Self::Learning => Arc::new(Learning::start()),
            Self::ServiceBus => Arc::new(ServiceBus::start().await),
            Self::SqlServer => Arc::new(SqlServer::start().await),
        }
    }
}

/// A message as it was taken from a queue.
#[derive(Debug, Default)]
pub struct Raw {
    /// What holds the headers.
    pub text: String,
    /// The body, where it is kept apart.
    pub body: Vec<u8>,
}

/// A running queueing system.
#[async_trait]
pub trait Broker: Send + Sync {
    /// Its port, if it has one.
    fn port(&self) -> Option<u16>;

    /// What points a worker at it, or at a link to it on `port`.
    fn settings(&self, port: Option<u16>) -> Vec<(&'static str, String)>;

    /// Whether a message that is published again has the same native id.
    fn keeps_ids(&self) -> bool;

    /// Creates a queue.
    async fn declare(&self, queue: &str);

    /// Deletes a queue if it is there. Returns whether this client can.
    async fn remove(&self, _queue: &str) -> bool {
        false
    }

    /// Returns when the queue has every message.
    async fn publish(&self, queue: &str, messages: &[Message]);

    /// Publishes something that is no message, with `text` where the body would be.
    async fn publish_undecodable(&self, queue: &str, text: &str);

    /// Removes some of the messages that no worker holds.
    async fn take(&self, queue: &str) -> Vec<Raw>;

    /// The headers and the body.
    fn read(&self, raw: Raw) -> Message {
        Message { headers: serde_json::from_str(&raw.text).unwrap(), body: raw.body, ..Message::default() }
    }

    /// How many messages the queue has. Only RabbitMQ leaves out those that workers hold.
    async fn length(&self, queue: &str) -> usize;

    /// Kills it and starts it again, unless it would forget its queues.
    async fn restart(&self) {}

    /// Removes `count` messages as fast as it can.
    async fn drain(&self, queue: &str, count: usize) {
        let taken = AtomicUsize::new(0);
        let take = async || {
            while taken.load(Ordering::Relaxed) < count {
                taken.fetch_add(self.take(queue).await.len(), Ordering::Relaxed);
            }
        };
        join_all([(); 4].map(|()| take())).await;
    }
}

/// It follows from the native id, so that an insert whose answer was lost can be repeated.
fn row_id(message: &Message) -> Uuid {
    Uuid::from_slice(&Sha256::digest(&message.native_id)[..16]).unwrap()
}

/// As .NET writes it, with `/` escaped.
fn headers_json(message: &Message) -> String {
    serde_json::to_string(&message.headers).unwrap().replace('/', "\\/")
}
