//! A publisher that outlives the broker: it sends again whatever was not confirmed, as an endpoint's outbox does.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use lapin::{
    Channel, Connection, ConnectionProperties,
    options::{BasicPublishOptions, ConfirmSelectOptions},
};
use tokio::{sync::Mutex, time::timeout};

use crate::{Message, Rabbit, eventually, queue::properties};

const CONFIRM_TIMEOUT: Duration = Duration::from_secs(20);

/// Sends to any queue of one broker.
pub struct Feed {
    rabbit: Arc<Rabbit>,
    open: Mutex<Option<(Connection, Channel)>>,
}

impl Feed {
    /// It connects when it has something to send.
    pub fn new(rabbit: Arc<Rabbit>) -> Self {
        Self { rabbit, open: Mutex::default() }
    }

    /// Returns when the broker has confirmed every message.
    pub async fn send(&self, queue: &str, messages: &[Message]) {
        let attempt = async || timeout(CONFIRM_TIMEOUT, self.attempt(queue, messages)).await.ok()?.ok();
        eventually("the broker to confirm", attempt).await;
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
