//! RabbitMQ. Publishing outlives the broker: it sends again whatever was not confirmed, as an endpoint's outbox does.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::{StreamExt, future::try_join_all};
use lapin::{
    BasicProperties, Channel, Connection, ConnectionProperties,
    options::{BasicAckOptions, BasicPublishOptions, ConfirmSelectOptions},
};
use tokio::{sync::Mutex, time::timeout};

use super::{Broker, Raw};
use crate::{Message, Queue, Rabbit, insist, queue::properties};

const CONFIRM_TIMEOUT: Duration = Duration::from_secs(8);

/// One broker, with quorum queues.
pub struct RabbitMq {
    rabbit: Arc<Rabbit>,
    open: Mutex<Option<(Connection, Channel)>>,
}

impl RabbitMq {
    /// It connects when it has something to send.
    pub fn new(rabbit: Arc<Rabbit>) -> Self {
        Self { rabbit, open: Mutex::default() }
    }

    /// The connection is kept only if all goes well.
    async fn attempt(&self, queue: &str, messages: &[Message]) -> Result<()> {
        let mut open = self.open.lock().await;
        let (connection, channel) = match open.take() {
            Some(kept) => kept,
            None => self.connect().await?,
        };
        let send = async |message: &Message| {
            let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
            let sending = channel.basic_publish("".into(), queue.into(), mandatory, &message.body, properties(message));
            let confirmation = sending.await?.await?;
            ensure!(confirmation.is_ack() && confirmation.take_message().is_none(), "the broker refused a message");
            Ok(())
        };
        try_join_all(messages.iter().map(send)).await?;
        *open = Some((connection, channel));
        Ok(())
    }

    async fn connect(&self) -> Result<(Connection, Channel)> {
        let connection = Connection::connect(&self.rabbit.url(), ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await?;
        Ok((connection, channel))
    }
}

#[async_trait]
impl Broker for RabbitMq {
    fn port(&self) -> Option<u16> {
        Some(self.rabbit.port)
    }

    fn settings(&self, port: Option<u16>) -> Vec<(&'static str, String)> {
        let connection_string = self.rabbit.connection_string_through(port.unwrap_or(self.rabbit.port));
        vec![("TransportType", "RabbitMQ.QuorumConventionalRouting".into()), ("ConnectionString", connection_string)]
    }

    fn keeps_ids(&self) -> bool {
        true
    }

    async fn declare(&self, queue: &str) {
        Queue::declare_conventional(&self.rabbit, queue).await;
    }

    async fn publish(&self, queue: &str, messages: &[Message]) {
        insist(|| async { timeout(CONFIRM_TIMEOUT, self.attempt(queue, messages)).await? }).await;
    }

    async fn publish_undecodable(&self, queue: &str, text: &str) {
        Queue::attach(&self.rabbit, queue).await.publish_raw("", BasicProperties::default(), text.as_bytes()).await;
    }

    async fn take(&self, queue: &str) -> Vec<Raw> {
        let queue = Queue::attach(&self.rabbit, queue).await;
        let raw = |(message, _): (Message, _)| Raw { text: super::headers_json(&message), body: message.body };
        queue.take(queue.ready().await).await.into_iter().map(raw).collect()
    }

    async fn length(&self, queue: &str) -> usize {
        Queue::attach(&self.rabbit, queue).await.ready().await
    }

    async fn restart(&self) {
        self.rabbit.restart().await;
    }

    async fn drain(&self, queue: &str, count: usize) {
        let (_connection, channel) = self.connect().await.unwrap();
        channel.basic_qos(2000, Default::default()).await.unwrap();
        let consuming = channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default());
        let mut batches = consuming.await.unwrap().take(count).chunks(500);
        while let Some(mut batch) = batches.next().await {
            batch.pop().unwrap().unwrap().ack(BasicAckOptions { multiple: true }).await.unwrap();
        }
    }
}
