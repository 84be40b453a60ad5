//! The worker's own transports as a test's client, where the tests' clients reach only servers of their own.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use audit_worker::{
    message::QueueMessage,
    monitor::Monitor,
    transport::{Context, Outgoing, Transport, TransportSettings},
};
use auditorium_contract::transport::TransportType;
use auditorium_tests::{
    Message,
    brokers::{Broker, Raw},
};
use tokio::time::timeout;

pub struct WorkersClient(Arc<dyn Transport>);

impl WorkersClient {
    pub fn new(transport: TransportType, text: &str) -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let context =
            Context { tls: Default::default(), lease: Duration::from_mins(1), monitor: Monitor::new().unwrap() };
        Self(TransportSettings::parse(transport, text).unwrap().build(context).unwrap())
    }
}

#[async_trait]
impl Broker for WorkersClient {
    fn port(&self) -> Option<u16> {
        None
    }

    fn settings(&self, _: Option<u16>) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn keeps_ids(&self) -> bool {
        false
    }

    async fn declare(&self, queue: &str) {
        self.0.create_queues(&[queue.into()]).await.unwrap();
    }

    async fn publish(&self, queue: &str, messages: &[Message]) {
        let outgoing = |Message { native_id, headers, body }| Outgoing {
            destination: queue.into(),
            message: QueueMessage { native_id, headers: headers.into_iter().collect(), body: body.into() },
            time_to_live: None,
        };
        self.0.send(&messages.iter().cloned().map(outgoing).collect::<Vec<_>>()).await.unwrap();
    }

    async fn publish_undecodable(&self, _: &str, _: &str) {
        unreachable!("the worker sends only proper messages");
    }

    async fn take(&self, queue: &str) -> Vec<Raw> {
        let (mut receiver, mut taken) = (self.0.receive(queue, 100).await.unwrap(), Vec::new());
        while let Ok(delivery) = timeout(Duration::from_secs(2), receiver.next()).await {
            let delivery = delivery.unwrap();
            receiver.acknowledge(&[delivery.receipt]).await.unwrap();
            let headers: BTreeMap<_, _> = delivery.message.headers.iter().collect();
            taken.push(Raw { text: serde_json::to_string(&headers).unwrap(), body: delivery.message.body.into() });
        }
        receiver.close().await.unwrap();
        taken
    }

    async fn length(&self, queue: &str) -> usize {
        self.0.backlog(queue).await.unwrap() as usize
    }
}
