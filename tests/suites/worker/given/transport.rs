//! A broker that belongs to somebody else. Only queues with new names are used on it, and they are remembered.

use std::{collections::BTreeSet, sync::Mutex};

use async_trait::async_trait;
use auditorium_contract::transport::TransportType;
use auditorium_tests::{
    Message,
    brokers::{Broker, Raw, ServiceBus, SqlServer},
    unique,
};

use super::client::WorkersClient;

pub struct GivenBroker {
    /// Whether it can send what is no proper message.
    pub sends_anything: bool,
    client: Box<dyn Broker>,
    settings: Vec<(&'static str, String)>,
    queues: Mutex<BTreeSet<String>>,
}

impl GivenBroker {
    pub fn new(name: &str, text: &str) -> Self {
        let (transport, instance) =
            (name.parse::<TransportType>().expect("TRANSPORT is not known"), unique("instance"));
        let (client, sends_anything): (Box<dyn Broker>, _) = match transport {
            TransportType::AzureServiceBus => (Box::new(ServiceBus::at(text)), true),
            TransportType::SqlServer => (Box::new(SqlServer::at(text)), true),
            other => (Box::new(WorkersClient::new(other, text)), false),
        };
        let queues = BTreeSet::from([format!("{instance}.Errors"), instance.clone()]).into();
        let own = [("TransportType", name.into()), ("ConnectionString", text.into()), ("InstanceName", instance)];
        Self { sends_anything, client, settings: super::inherited().into_iter().chain(own).collect(), queues }
    }

    fn using(&self, queue: &str) -> &dyn Broker {
        self.queues.lock().unwrap().insert(queue.into());
        &*self.client
    }

    pub async fn clean_up(&self) {
        let queues = std::mem::take(&mut *self.queues.lock().unwrap());
        for queue in queues {
            if !self.client.remove(&queue).await {
                println!("please delete the queue {queue}");
            }
        }
    }
}

#[async_trait]
impl Broker for GivenBroker {
    fn port(&self) -> Option<u16> {
        None
    }

    fn settings(&self, _: Option<u16>) -> Vec<(&'static str, String)> {
        self.settings.clone()
    }

    fn keeps_ids(&self) -> bool {
        self.client.keeps_ids()
    }

    async fn declare(&self, queue: &str) {
        self.using(queue).declare(queue).await;
    }

    async fn publish(&self, queue: &str, messages: &[Message]) {
        self.using(queue).publish(queue, messages).await;
    }

    async fn publish_undecodable(&self, queue: &str, text: &str) {
        self.using(queue).publish_undecodable(queue, text).await;
    }

    async fn take(&self, queue: &str) -> Vec<Raw> {
        self.using(queue).take(queue).await
    }

    async fn length(&self, queue: &str) -> usize {
        self.using(queue).length(queue).await
    }
}
