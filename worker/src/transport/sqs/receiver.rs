//! Takes messages from one SQS queue, and keeps them invisible until they are settled.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::{
    Client,
    types::{
        BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry, DeleteMessageBatchRequestEntry, Message,
        MessageAttributeValue, MessageSystemAttributeName::SentTimestamp,
    },
};
use base64::prelude::*;
use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use super::{
    MESSAGES_AT_ONCE,
    aws::refusal,
    bucket::Bucket,
    envelope::{Opened, S3_KEY, Wire},
};
use crate::{
    message::time::Ticks,
    monitor::{Fault, Reason},
    transport::polling::{Batch, Claim, Content, Fate, Shape, Source},
};

const LONG_POLL_SECONDS: i32 = 20;

#[derive(Clone)]
pub struct Queue {
    pub client: Client,
    pub url: String,
    pub bucket: Option<Bucket>,
}

#[async_trait]
impl Source for Queue {
    /// SQS itself waits for a message.
    fn shape(&self, window: usize) -> Shape {
        Shape { batch: MESSAGES_AT_ONCE, requests: 8, claims: window + 1, longest_pause: Duration::ZERO }
    }

    async fn take(&self, most: usize, lease: Duration) -> Result<Option<Batch>, Fault> {
        let request = self.client.receive_message().queue_url(&self.url).max_number_of_messages(most as i32);
        let request = request.visibility_timeout(lease.as_secs() as i32).wait_time_seconds(LONG_POLL_SECONDS);
        let answer =
            request.message_attribute_names("All").message_system_attribute_names(SentTimestamp).send().await?;
        let now = Ticks::now();
        let messages = answer.messages.into_iter().flatten();
        let (receipts, contents): (Vec<_>, _) = messages
            .map(|mut it| (it.receipt_handle.take().unwrap_or_default(), read(it, self.bucket.clone(), now).boxed()))
            .unzip();
        Ok((!receipts.is_empty())
            .then(|| Batch { claim: Box::new(Hidden { queue: self.clone(), receipts }), contents }))
    }
}

async fn read(received: Message, bucket: Option<Bucket>, taken_at: Ticks) -> Result<Content, Fault> {
    let sent = received.attributes().and_then(|it| it.get(&SentTimestamp)?.parse().ok()).map(Ticks::from_unix_millis);
    let attributes =
        received.message_attributes.into_iter().flatten().map(|(name, value)| (name, text(value))).collect();
    let (id, wire) =
        (received.message_id.unwrap_or_default(), Wire { attributes, text: received.body.unwrap_or_default() });
    let Opened { mut message, s3_key, time_to_live } = match wire.open(&id) {
        Ok(opened) => opened,
        Err(why) => return Ok(Content::Undecodable(wire.whole(&id), why.into())),
    };
    if sent.zip(time_to_live).is_some_and(|(sent, time)| sent.after(time) < taken_at) {
        return Ok(Content::Expired);
    }
    if let Some(key) = s3_key {
        let advice = "a message has its body in S3; add S3BucketForLargeMessages to ConnectionString";
        let bucket = bucket.ok_or_else(|| Fault::new(Reason::NoBucket, advice))?;
        // A task of its own, so that it goes on while the window is full.
        let download = AbortOnDropHandle::new(tokio::spawn(bucket.get(key.clone())));
        match download.await.map_err(|error| Fault::new(Reason::Error, error))?? {
            Ok(body) => message.body = body,
            Err(why) => {
                message.headers.set(S3_KEY, &key);
                return Ok(Content::Undecodable(message, why));
            }
        }
    }
    Ok(Content::Message(message))
}

fn text(value: MessageAttributeValue) -> String {
    value.string_value.or_else(|| value.binary_value.map(|bytes| BASE64_STANDARD.encode(bytes))).unwrap_or_default()
}

struct Hidden {
    queue: Queue,
    receipts: Vec<String>,
}

impl Queue {
    async fn hide(&self, receipts: Vec<&String>, time: Duration) -> Result<(), Fault> {
        if receipts.is_empty() {
            return Ok(());
        }
        let mut request = self.client.change_message_visibility_batch().queue_url(&self.url);
        for (number, receipt) in receipts.into_iter().enumerate() {
            let entry = ChangeMessageVisibilityBatchRequestEntry::builder().id(number.to_string());
            request = request.entries(entry.receipt_handle(receipt).visibility_timeout(time.as_secs() as i32).build()?);
        }
        check(request.send().await?.failed())
    }

    async fn delete(&self, receipts: Vec<&String>) -> Result<(), Fault> {
        if receipts.is_empty() {
            return Ok(());
        }
        let mut request = self.client.delete_message_batch().queue_url(&self.url);
        for (number, receipt) in receipts.into_iter().enumerate() {
            let entry = DeleteMessageBatchRequestEntry::builder().id(number.to_string());
            request = request.entries(entry.receipt_handle(receipt).build()?);
        }
        check(request.send().await?.failed())
    }
}

/// Our own fault can only be a receipt that has lapsed, and that message comes again.
fn check(failed: &[BatchResultErrorEntry]) -> Result<(), Fault> {
    failed.iter().find(|entry| !entry.sender_fault).map_or(Ok(()), |entry| Err(refusal(500, &entry.code)))
}

#[async_trait]
impl Claim for Hidden {
    async fn renew(&mut self, lease: Duration) -> Result<(), Fault> {
        self.queue.hide(self.receipts.iter().collect(), lease).await
    }

    async fn settle(self: Box<Self>, fates: &[Fate]) -> Result<(), Fault> {
        let with =
            |wanted| self.receipts.iter().zip(fates).filter(|(_, fate)| **fate == wanted).map(|(it, _)| it).collect();
        self.queue.delete(with(Fate::Done)).await?;
        self.queue.hide(with(Fate::Returned), Duration::ZERO).await
    }
}
