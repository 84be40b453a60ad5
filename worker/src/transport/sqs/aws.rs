//! The AWS SDK's clients, and what their errors mean.

use std::time::Duration;

use aws_config::{
    environment::EnvironmentVariableRegionProvider, meta::region::RegionProviderChain, timeout::TimeoutConfig,
};
use aws_sdk_sqs::{
    config::{StalledStreamProtectionConfig, http::HttpResponse},
    error::{ProvideErrorMetadata, SdkError},
};

use super::Account;
use crate::{
    monitor::{Fault, Reason},
    net::aws::unanswered,
};

/// Longer than a long poll.
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub struct Clients {
    pub sqs: aws_sdk_sqs::Client,
    pub s3: aws_sdk_s3::Client,
}

impl Clients {
    pub async fn new(account: &Account) -> Result<Self, Fault> {
        let timeouts = TimeoutConfig::builder().operation_timeout(TIME_LIMIT).build();
        let named = account.sign_in.region.clone();
        let regions = match account.sign_in.has_key() {
            true => RegionProviderChain::first_try(named).or_else(EnvironmentVariableRegionProvider::new()),
            // ServiceControl ignores `Region` without a key, so it must not displace what worked there.
            false => RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
                .or_else(named)
                .or_default_provider(),
        };
        let config = account.sign_in.loader().timeout_config(timeouts).region(regions).load().await;
        if config.region().is_none() {
            return Err(Fault::new(Reason::Error, "no AWS region is known; add Region to ConnectionString"));
        }
        let s3 = aws_sdk_s3::config::Builder::from(&config).force_path_style(config.endpoint_url().is_some());
        // An answer that waits for room has not stalled.
        let sqs = aws_sdk_sqs::config::Builder::from(&config)
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        Ok(Self { sqs: aws_sdk_sqs::Client::from_conf(sqs.build()), s3: aws_sdk_s3::Client::from_conf(s3.build()) })
    }
}

/// The message of a refusal is left out, as it may quote the request and its token.
impl<E: ProvideErrorMetadata + std::error::Error + 'static> From<SdkError<E, HttpResponse>> for Fault {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        let Some(status) = error.raw_response().map(|response| response.status().as_u16()) else {
            let (reason, cause) = unanswered(&error);
            return Self::new(reason, format_args!("cannot reach AWS: {cause}"));
        };
        refusal(status, error.code().unwrap_or(""))
    }
}

pub fn refusal(status: u16, code: &str) -> Fault {
    let (reason, advice) = match (status, code.trim_start_matches("AWS.SimpleQueueService.")) {
        (_, "NonExistentQueue" | "QueueDoesNotExist") => (Reason::QueueNotFound, ""),
        (_, "InvalidMessageContents" | "InvalidParameterValue" | "BatchRequestTooLong" | "KeyTooLongError") => {
            (Reason::Unsendable, "")
        }
        (429 | 503, _) | (_, "RequestThrottled" | "ThrottlingException" | "OverLimit") => (Reason::Overloaded, ""),
        (401 | 403, _) | (_, "AccessDenied" | "AccessDeniedException") => (
            Reason::AccessRefused,
            "; check the keys in ConnectionString, and the rights that docs/transports.md lists",
        ),
        (_, code) if code.to_lowercase().starts_with("kms") && !code.contains("Throttl") => {
            (Reason::AccessRefused, "; check the queue's KMS key")
        }
        (404, _) => (Reason::NotFound, ""),
        _ => (Reason::Error, ""),
    };
    Fault::new(reason, format_args!("AWS answered with {status} {code}{advice}"))
}

impl From<aws_sdk_sqs::error::BuildError> for Fault {
    fn from(error: aws_sdk_sqs::error::BuildError) -> Self {
        Self::new(Reason::Error, format_args!("cannot make a request to AWS: {error}"))
    }
}
