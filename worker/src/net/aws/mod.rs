//! What SQS and S3 share: signing in, creating a bucket, and what a failure to connect means.

mod s3_account;

use std::error::Error;

use auditorium_contract::value::InvalidValue;
use aws_config::{BehaviorVersion, ConfigLoader, Region};
use aws_sdk_s3::{
    Client,
    config::{Credentials, http::HttpResponse},
    error::SdkError,
    operation::create_bucket::builders::CreateBucketFluentBuilder,
    types::CreateBucketConfiguration,
};
use secrecy::{ExposeSecret, SecretString};

pub use self::s3_account::S3Account;
use super::key_values::KeyValues;
use crate::monitor::Reason;

/// The region that S3 assumes when it is told none.
const FIRST_REGION: &str = "us-east-1";

/// As whom, and in which region.
#[derive(Clone)]
pub struct SignIn {
    /// An access key's id and secret. Without one, the SDK finds the pod's or the machine's identity.
    key: Option<(String, SecretString)>,
    pub region: Option<Region>,
}

impl SignIn {
    pub const KEYS: [&str; 3] = ["AccessKeyId", "SecretAccessKey", "Region"];

    pub fn read(pairs: &KeyValues) -> Result<Self, InvalidValue> {
        let key = match (pairs.get("AccessKeyId"), pairs.get("SecretAccessKey")) {
            (Some(id), Some(secret)) => Some((id.into(), secret.into())),
            (None, None) => None,
            _ => return Err("give both AccessKeyId and SecretAccessKey, or neither".into()),
        };
        Ok(Self { key, region: pairs.get("Region").map(|region| Region::new(region.to_lowercase())) })
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// The SDK's defaults, with the key if there is one. The caller adds the region.
    pub fn loader(&self) -> ConfigLoader {
        self.key.iter().fold(aws_config::defaults(BehaviorVersion::latest()), |loader, (id, secret)| {
            loader.credentials_provider(Credentials::new(id, secret.expose_secret(), None, None, "ConnectionString"))
        })
    }
}

/// The request for a new bucket in the client's region.
pub fn create_bucket(client: &Client, name: &str) -> CreateBucketFluentBuilder {
    // S3 refuses to be told its first region.
    let region = client.config().region().map(AsRef::as_ref).filter(|&region| region != FIRST_REGION);
    let place = region.map(|region| CreateBucketConfiguration::builder().location_constraint(region.into()).build());
    client.create_bucket().bucket(name).set_create_bucket_configuration(place)
}

/// Why a request got no answer. The outer errors say little, so it gives the innermost.
pub fn unanswered<E: Error + 'static>(error: &SdkError<E, HttpResponse>) -> (Reason, String) {
    let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    let reason = if matches!(error, SdkError::TimeoutError(_)) { Reason::Timeout } else { Reason::Unreachable };
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    (reason, cause.lines().next().unwrap_or("").into())
}
