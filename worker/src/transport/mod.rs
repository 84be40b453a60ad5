//! The queueing systems, behind one interface.

pub mod json_headers;
pub mod learning;
mod limits;
pub mod polling;
pub mod postgres;
pub mod rabbitmq;
pub mod service_bus;
pub mod sql_server;
pub mod sqs;
pub mod storage_queues;
mod tables;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use auditorium_contract::{transport::TransportType, value::InvalidValue};

pub(crate) use self::limits::Limits;
use self::polling::{Poller, Source};
use crate::{
    message::{QueueMessage, headers::split_address},
    monitor::{Fault, Monitor, Reason},
    net::{azure, key_values, tls::TlsFiles},
};

/// A queueing system.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Creates the queues that do not exist yet.
    async fn create_queues(&self, queues: &[String]) -> Result<(), Fault>;

    /// Starts receiving from `queue`, with about `window` deliveries unacknowledged.
    async fn receive(&self, queue: &str, window: usize) -> Result<Box<dyn Receiver>, Fault>;

    /// Returns once the queues have every message. After a failure, any of them may have been sent.
    async fn send(&self, messages: &[Outgoing]) -> Result<(), Fault>;

    /// About how many messages wait in `queue`.
    async fn backlog(&self, queue: &str) -> Result<u64, Fault>;

    /// The part of the primary's address that names its queue. What follows an `@` is usually a machine.
    fn queue_of<'a>(&self, address: &'a str) -> &'a str {
        split_address(address).0
    }

    /// What `--check` says of a queue that the worker sends to.
    async fn check_destination(&self, queue: &str) -> Result<String, Fault> {
        Ok(format!("{queue} holds {} messages", self.backlog(queue).await?))
    }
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

    /// The size of the last delivery's body, if that was left out as too large to read and not to be kept.
    fn unread_body(&self) -> Option<u64> {
        None
    }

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
    /// PostgreSQL.
    Postgres(postgres::Server),
    /// Amazon SQS.
    Sqs(sqs::Account),
    /// Azure Storage Queues.
    StorageQueues(azure::Account),
    /// The Learning transport, in this folder.
    Learning(PathBuf),
    /// Azure Service Bus.
    ServiceBus(service_bus::Namespace),
    /// SQL Server.
    SqlServer(sql_server::Server),
}

impl TransportSettings {
    /// Reads the connection string of a transport. The error quotes nothing secret.
    pub fn parse(transport: TransportType, text: &str) -> Result<Self, InvalidValue> {
        match transport {
            TransportType::RabbitMq(queue_type, routing) => {
                rabbitmq::Broker::parse(text, queue_type, routing).map(Self::RabbitMq)
            }
            TransportType::PostgreSql => postgres::Server::parse(text).map(Self::Postgres),
            TransportType::AmazonSqs => sqs::Account::parse(text).map(Self::Sqs),
            TransportType::AzureStorageQueue => {
                azure::Account::parse(text, azure::Service::QUEUE).map(Self::StorageQueues)
            }
            TransportType::AzureServiceBus => service_bus::Namespace::parse(text).map(Self::ServiceBus),
            TransportType::SqlServer => sql_server::Server::parse(text).map(Self::SqlServer),
            TransportType::Learning => learning::root(text).map(Self::Learning),
        }
    }

    /// Names the keys of the connection string that have no effect, if there are any. It holds no value.
    pub(crate) fn warning(&self) -> Option<String> {
        let keys = match self {
            Self::RabbitMq(broker) => &broker.ignored_keys,
            Self::Postgres(server) => &server.ignored_keys,
            Self::Sqs(account) => &account.ignored_keys,
            Self::StorageQueues(account) => &account.ignored_keys,
            Self::ServiceBus(namespace) => &namespace.ignored_keys,
            Self::SqlServer(server) => &server.ignored_keys,
            Self::Learning(_) => return None,
        };
        let names_vhost = matches!(self, Self::RabbitMq(_)) && keys.iter().any(|key| key.eq_ignore_ascii_case("vhost"));
        let advice = if names_vhost { "; the key for a virtual host is virtualHost" } else { "" };
        Some(key_values::warning("ConnectionString", keys)? + advice)
    }

    /// Prepares the transport. Nothing connects yet.
    pub fn build(&self, context: Context) -> anyhow::Result<Arc<dyn Transport>> {
        let limits = Limits::new(&context.monitor.budget, None);
        self.build_within(context, limits)
    }

    /// The same, for a worker that knows which bodies it needs.
    pub(crate) fn build_within(&self, context: Context, limits: Limits) -> anyhow::Result<Arc<dyn Transport>> {
        self.warning().inspect(|warning| tracing::warn!("{warning}"));
        Ok(match self {
            Self::RabbitMq(broker) => Arc::new(rabbitmq::RabbitMq::new(broker.clone(), context, limits)?),
            Self::Postgres(server) => Arc::new(postgres::Postgres::new(server, context, limits)?),
            Self::Sqs(account) => Arc::new(sqs::Sqs::new(account.clone(), context, limits)),
            Self::StorageQueues(account) => Arc::new(storage_queues::StorageQueues::new(account, context, limits)?),
            Self::ServiceBus(namespace) => Arc::new(service_bus::ServiceBus::new(namespace, context, limits)?),
            Self::SqlServer(server) => Arc::new(sql_server::SqlServer::new(server, context, limits)?),
            Self::Learning(root) => Arc::new(learning::Learning { root: root.clone(), context, limits }),
        })
    }
}

/// What a transport has besides its connection string.
pub struct Context {
    /// The files for TLS.
    pub tls: TlsFiles,
    /// How long messages stay with a worker that has stopped renewing its hold on them.
    pub lease: Duration,
    /// Where to report.
    pub monitor: Arc<Monitor>,
}

impl Context {
    fn poll(&self, source: impl Source + 'static, window: usize) -> Box<Poller> {
        Poller::new(source, window, self.lease, self.monitor.clone())
    }
}

fn by_destination(messages: &[Outgoing]) -> BTreeMap<&str, Vec<&Outgoing>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    messages.iter().for_each(|outgoing| groups.entry(&*outgoing.destination).or_default().push(outgoing));
    groups
}

fn no_queue(place: &str, name: &str) -> Fault {
    Fault::new(Reason::QueueNotFound, format_args!("{place} has no queue {name}; create it, or run with --setup"))
}
