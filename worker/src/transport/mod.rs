//! The queueing systems, behind one interface.

pub mod key_values;
pub mod rabbitmq;
pub mod tls;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use auditorium_contract::{transport::TransportType, value::InvalidValue};

use self::tls::TlsFiles;
use crate::{
    message::QueueMessage,
    monitor::{Fault, Monitor},
};

/// A queueing system.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Creates the queues that do not exist yet.
    async fn create_queues(&self, queues: &[String]) -> Result<(), Fault>;

    /// Starts receiving from `queue`, with at most `window` deliveries unacknowledged.
    async fn receive(&self, queue: &str, window: usize) -> Result<Box<dyn Receiver>, Fault>;

    /// Returns once the queues have every message. After a failure, any of them may have been sent.
    async fn send(&self, messages: &[Outgoing]) -> Result<(), Fault>;

    /// About how many messages wait in `queue`.
    async fn backlog(&self, queue: &str) -> Result<u64, Fault>;
}

/// A message to send.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outgoing {
    /// The queue's address.
    pub destination: String,
    /// What is sent.
    pub message: QueueMessage,
    /// How long it is worth receiving.
    pub time_to_live: Option<Duration>,
}

/// One unbroken run of deliveries. After an error it is useless, and whatever it had not acknowledged is redelivered.
#[async_trait]
pub trait Receiver: Send {
    /// Waits for a delivery. Safe to cancel. Nothing piles up in memory while it is not called.
    async fn next(&mut self) -> Result<Delivery, Fault>;

    /// Removes deliveries from the queue for good, in any order.
    async fn acknowledge(&mut self, receipts: &[Receipt]) -> Result<(), Fault>;

    /// Changes how many deliveries may be unacknowledged.
    async fn resize(&mut self, window: usize) -> Result<(), Fault>;

    /// Hands back what is unacknowledged, once the queue has seen every acknowledgement.
    async fn close(&mut self) -> Result<(), Fault>;
}

/// Stands for a delivery, and means something only to the [`Receiver`] that gave it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Receipt(pub u64);

/// One message taken from a queue.
#[derive(Debug)]
pub struct Delivery {
    /// What acknowledges it.
    pub receipt: Receipt,
    /// The message, or all that could be saved of it.
    pub message: QueueMessage,
    /// Why it is no proper message, if it is not.
    pub undecodable: Option<String>,
}

/// A transport type with its connection string, checked.
#[derive(Clone)]
pub enum TransportSettings {
    /// RabbitMQ.
    RabbitMq(rabbitmq::Broker),
}

impl TransportSettings {
    /// Reads the connection string of a transport. The error quotes nothing secret.
    pub fn parse(transport: TransportType, connection_string: &str) -> Result<Self, InvalidValue> {
        match transport {
            TransportType::RabbitMq(queue_type, routing) => {
                rabbitmq::Broker::parse(connection_string, queue_type, routing).map(Self::RabbitMq)
            }
        }
    }

    /// Prepares the transport. Nothing connects yet.
    pub fn build(&self, tls: &TlsFiles, monitor: &Arc<Monitor>) -> anyhow::Result<Arc<dyn Transport>> {
        match self {
            Self::RabbitMq(broker) => Ok(Arc::new(rabbitmq::RabbitMq::new(broker.clone(), tls, monitor.clone())?)),
        }
    }
}
