//! A RabbitMQ queue as an NServiceBus endpoint sees it, through an AMQP client that the worker does not use.

use std::{borrow::Borrow, time::Duration};

use anyhow::Context;
use lapin::{
    BasicProperties, Channel, Connection, ConnectionProperties, ExchangeKind,
    options::{
        BasicGetOptions, BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions, QueueDeclareOptions,
    },
    types::{AMQPValue, FieldTable},
};

use crate::{Message, Rabbit};

/// How many publishes wait for their confirmation together.
const CONFIRM_EVERY: usize = 1000;

/// One queue.
pub struct Queue {
    /// Its name.
    pub name: String,
    channel: Channel,
    _connection: Connection,
}

impl Queue {
    /// Connects, and declares nothing.
    pub async fn attach(rabbit: &Rabbit, name: &str) -> Self {
        let connection = Connection::connect(&rabbit.url(), ConnectionProperties::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(ConfirmSelectOptions::default()).await.unwrap();
        Self { name: name.into(), channel, _connection: connection }
    }

    /// Declares a quorum queue as an endpoint would.
    pub async fn declare(rabbit: &Rabbit, name: &str) -> Self {
        let queue = Self::attach(rabbit, name).await;
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        queue.channel.queue_declare(name.into(), durable, arguments).await.unwrap();
        queue
    }

    /// Returns when the broker has confirmed every message.
    pub async fn publish(&self, messages: impl IntoIterator<Item = impl Borrow<Message>>) {
        let mut messages = messages.into_iter().peekable();
        while messages.peek().is_some() {
            let chunk: Vec<_> = messages.by_ref().take(CONFIRM_EVERY).collect();
            let sends = chunk
                .iter()
                .map(Borrow::borrow)
                .map(|message| self.publish_raw("", properties(message), &message.body));
            futures::future::join_all(sends).await;
        }
    }

    /// Publishes `per_second`, in bursts a hundredth of a second apart.
    pub async fn publish_at(&self, per_second: usize, messages: &[Message]) {
        let began = tokio::time::Instant::now();
        let size = per_second.div_ceil(100);
        let bursts = messages.chunks(size).enumerate().map(async |(number, burst)| {
            tokio::time::sleep_until(began + Duration::from_secs_f64((number * size) as f64 / per_second as f64)).await;
            self.publish(burst).await;
        });
        futures::future::join_all(bursts).await;
    }

    /// Publishes with any properties: to `exchange`, or straight to the queue if that is empty.
    pub async fn publish_raw(&self, exchange: &str, properties: BasicProperties, body: &[u8]) {
        let key = if exchange.is_empty() { self.name.as_str() } else { "" };
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        let confirm =
            self.channel.basic_publish(exchange.into(), key.into(), mandatory, body, properties).await.unwrap();
        let confirmation = confirm.await.unwrap();
        assert!(confirmation.is_ack() && confirmation.take_message().is_none(), "{} took no message", self.name);
    }

    /// Declares a quorum queue with the exchange of the conventional topology.
    pub async fn declare_conventional(rabbit: &Rabbit, name: &str) -> Self {
        let queue = Self::declare(rabbit, name).await;
        let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
        queue
            .channel
            .exchange_declare(name.into(), ExchangeKind::Fanout, durable, FieldTable::default())
            .await
            .unwrap();
        queue
            .channel
            .queue_bind(name.into(), name.into(), "".into(), Default::default(), FieldTable::default())
            .await
            .unwrap();
        queue
    }

    /// Waits for `count` messages, and takes them.
    pub async fn take(&self, count: usize) -> Vec<(Message, BasicProperties)> {
        let mut taken = Vec::new();
        while taken.len() < count {
            let get = || async {
                let got = self.channel.basic_get(self.name.as_str().into(), BasicGetOptions { no_ack: true }).await?;
                got.with_context(|| format!("no message came to {}", self.name))
            };
            let delivery = crate::insist(get).await.delivery;
            let headers = delivery.properties.headers().iter().flatten();
            let message = Message {
                native_id: delivery.properties.message_id().as_ref().unwrap().to_string(),
                headers: headers
                    .filter_map(|(name, value)| Some((name.to_string(), value.as_long_string()?.to_string())))
                    .collect(),
                body: delivery.data.clone(),
            };
            taken.push((message, delivery.properties.clone()));
        }
        taken
    }

    /// How many messages wait, not counting those that a consumer holds.
    pub async fn ready(&self) -> usize {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue = self.channel.queue_declare(self.name.as_str().into(), passive, FieldTable::default()).await;
        queue.unwrap().message_count() as usize
    }
}

/// The properties that NServiceBus gives a message.
pub fn properties(message: &Message) -> BasicProperties {
    let mut table = FieldTable::default();
    for (name, value) in &message.headers {
        table.insert(name.as_str().into(), AMQPValue::LongString(value.as_str().into()));
    }
    BasicProperties::default()
        .with_message_id(message.native_id.as_str().into())
        .with_delivery_mode(2)
        .with_headers(table)
}
