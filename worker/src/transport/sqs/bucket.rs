//! The S3 bucket for bodies that are too large for SQS.

use aws_sdk_s3::{
    Client,
    types::{BucketLifecycleConfiguration, ExpirationStatus, LifecycleExpiration, LifecycleRule, LifecycleRuleFilter},
};
use bytes::Bytes;

use super::RETENTION_DAYS;
use crate::{
    monitor::{Fault, Reason, unless},
    net::aws::create_bucket,
    transport::polling::{Reserved, Room},
};

const RULE: &str = "NServiceBus.SQS.DeleteMessageBodies";

/// What S3 has under a key.
pub enum Object {
    Body(Bytes, Reserved),
    TooLarge(u64),
    Gone,
}

#[derive(Clone)]
pub struct Bucket {
    pub client: Client,
    pub name: String,
}

impl Bucket {
    /// One that exists is left as it is: writing a rule would replace all that it has.
    pub async fn create(&self, key_prefix: &str) -> Result<(), Fault> {
        let look = self.client.head_bucket().bucket(&self.name).send().await.map_err(Fault::from);
        // Even a bucket that may not be listed exists.
        if unless(Reason::NotFound, unless(Reason::AccessRefused, look))?.is_some() {
            return Ok(());
        }
        create_bucket(&self.client, &self.name).send().await?;
        let rule = LifecycleRule::builder()
            .id(RULE)
            .status(ExpirationStatus::Enabled)
            .filter(LifecycleRuleFilter::builder().prefix(key_prefix).build())
            .expiration(LifecycleExpiration::builder().days(RETENTION_DAYS).build());
        let rules = BucketLifecycleConfiguration::builder().rules(rule.build()?).build()?;
        self.client
            .put_bucket_lifecycle_configuration()
            .bucket(&self.name)
            .lifecycle_configuration(rules)
            .send()
            .await?;
        Ok(())
    }

    pub async fn put(&self, key: &str, body: Bytes) -> Result<(), Fault> {
        self.client.put_object().bucket(&self.name).key(key).body(body.into()).send().await?;
        Ok(())
    }

    /// Reads a body of up to `largest` bytes, once there is room for it.
    pub async fn get(self, key: String, largest: usize, room: Room) -> Result<Object, Fault> {
        let mut waited_for = None;
        loop {
            let mut object = match self.client.get_object().bucket(&self.name).key(&key).send().await {
                Err(error) if error.as_service_error().is_some_and(|error| error.is_no_such_key()) => {
                    return Ok(Object::Gone);
                }
                outcome => outcome?,
            };
            let size = object.content_length.map_or(largest, |size| size.unsigned_abs() as usize);
            if size > largest {
                return Ok(Object::TooLarge(size as u64));
            }
            let Some(reserved) = waited_for.or_else(|| room.try_reserve(size)) else {
                // The wait may outlast the connection, so it asks again afterwards.
                drop(object);
                waited_for = Some(room.reserve(size).await);
                continue;
            };
            let broken = |error| Fault::new(Reason::Unreachable, format_args!("cannot read a body from S3: {error}"));
            let mut body = Vec::with_capacity(size);
            while let Some(part) = object.body.try_next().await.map_err(broken)? {
                body.extend_from_slice(&part);
            }
            return Ok(Object::Body(body.into(), reserved));
        }
    }
}
