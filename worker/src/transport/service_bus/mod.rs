//! Azure Service Bus, over AMQP 1.0.

mod amqp;
mod backlog;
mod client;
mod decode;
mod encode;
mod error;
mod legacy;
mod links;
mod management;
mod namespace;
mod node;
mod receiver;
mod sequence;
mod signer;
mod throttle;

use std::sync::Arc;

use async_trait::async_trait;

#[cfg(feature = "testing")]
pub use self::decode::decode;
pub use self::namespace::Namespace;
use self::{
    backlog::Backlog,
    client::Endpoint,
    error::in_time,
    links::Links,
    management::Management,
    receiver::{PeekLock, Queue},
    signer::Signer,
};
use super::{Context, Limits, Outgoing, Receiver, Transport, by_destination};
use crate::{
    monitor::{Fault, Monitor, Reason},
    net::tls::Verify,
};

/// The queues of a namespace.
pub(super) struct ServiceBus {
    endpoint: Arc<Endpoint>,
    management: Management,
    links: Links,
    backlog: Backlog,
    limits: Limits,
    monitor: Arc<Monitor>,
}

impl ServiceBus {
    pub fn new(namespace: &Namespace, context: Context, limits: Limits) -> anyhow::Result<Self> {
        let tls = context.tls.client_config(Verify::AuthorityAndName)?;
        let endpoint = Arc::new(Endpoint {
            namespace: namespace.clone(),
            signer: Signer::new(namespace.sign_in.clone())?,
            tls: Arc::new(tls.clone()).into(),
            throttle: Default::default(),
        });
        Ok(Self {
            management: Management::new(endpoint.clone(), tls)?,
            links: Links::new(endpoint.clone()),
            backlog: Backlog::new(context.monitor.clone()),
            endpoint,
            limits,
            monitor: context.monitor,
        })
    }
}

#[async_trait]
impl Transport for ServiceBus {
    /// Without the right Manage it can create nothing. That is no matter if the audit queue, the first, is there.
    async fn create_queues(&self, queues: &[String]) -> Result<(), Fault> {
        let names = queues.iter().map(|address| self.endpoint.namespace.queue(address));
        let names = names.collect::<Result<Vec<_>, _>>()?;
        for name in names.iter().filter(|name| !name.contains('$')) {
            let outcome = match self.management.counts(name).await {
                Err(fault) if fault.reason == Reason::QueueNotFound => self.management.create(name).await,
                counts => counts.map(drop),
            };
            match outcome {
                Ok(()) => {}
                Err(fault) if fault.reason == Reason::AccessRefused => {
                    self.links.peek(&names[0], 0).await.map_err(|_| fault)?;
                    tracing::info!("no queue is created, as that needs the right Manage");
                    break;
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    /// It has a connection of its own, so that its locks end with it.
    async fn receive(&self, queue: &str, window: usize) -> Result<Box<dyn Receiver>, Fault> {
        let name = self.endpoint.namespace.queue(queue)?;
        let attaching = async {
            let access = self.endpoint.connect().await?.access(&name).await?;
            let (limits, last_received, monitor) =
                (self.limits, self.backlog.last_received.clone(), self.monitor.clone());
            last_received.store(0, std::sync::atomic::Ordering::Relaxed);
            PeekLock::start(Queue { name, access, limits, last_received, monitor }, window).await
        };
        Ok(Box::new(self.endpoint.throttle.after(in_time(attaching)).await?))
    }

    async fn send(&self, messages: &[Outgoing]) -> Result<(), Fault> {
        for (address, messages) in by_destination(messages) {
            self.links.send(&self.endpoint.namespace.queue(address)?, &messages).await?;
        }
        Ok(())
    }

    async fn backlog(&self, queue: &str) -> Result<u64, Fault> {
        self.endpoint.throttle.cause().map_or(Ok(()), Err)?;
        self.backlog.measure(&self.endpoint.namespace.queue(queue)?, &self.management, &self.links).await
    }

    /// The right Send does not allow counting.
    async fn check_destination(&self, queue: &str) -> Result<String, Fault> {
        self.links.send(&self.endpoint.namespace.queue(queue)?, &[]).await.map(|()| format!("{queue} takes messages"))
    }
}
