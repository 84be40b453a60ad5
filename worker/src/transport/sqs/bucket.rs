//! The S3 bucket for bodies that are too large for SQS.

use aws_sdk_s3::{
    Client,
    types::{
        BucketLifecycleConfiguration, CreateBucketConfiguration, ExpirationStatus, LifecycleExpiration, LifecycleRule,
        LifecycleRuleFilter,
    },
};
use bytes::Bytes;

use super::RETENTION_DAYS;
use crate::monitor::{Fault, Reason, unless};

const RULE: &str = "NServiceBus.SQS.DeleteMessageBodies";
const LARGEST_BODY: i64 = 32 << 20;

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
        // S3 refuses to be told its first region.
        let region = self.client.config().region().map(AsRef::as_ref).filter(|&region| region != "us-east-1");
        let place =
            region.map(|region| CreateBucketConfiguration::builder().location_constraint(region.into()).build());
        self.client.create_bucket().bucket(&self.name).set_create_bucket_configuration(place).send().await?;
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

    /// The body, or why it will never be had.
    pub async fn get(self, key: String) -> Result<Result<Bytes, String>, Fault> {
        let object = match self.client.get_object().bucket(&self.name).key(key).send().await {
            Err(error) if error.as_service_error().is_some_and(|error| error.is_no_such_key()) => {
                return Ok(Err("its body is no longer in S3".into()));
            }
            outcome => outcome?,
        };
        if object.content_length.is_some_and(|size| size > LARGEST_BODY) {
            return Ok(Err(format!("its body in S3 exceeds {} MiB", LARGEST_BODY >> 20)));
        }
        let broken = |error| Fault::new(Reason::Unreachable, format_args!("cannot read a body from S3: {error}"));
        Ok(Ok(object.body.collect().await.map_err(broken)?.into_bytes()))
    }
}
