//! What the clients of several servers share: connection strings, TLS, Microsoft Entra, and Azure and AWS accounts.

pub mod aws;
pub mod azure;
pub mod entra;
pub mod key_values;
pub mod tls;

use std::error::Error;

/// What an HTTP request failed of. The outer errors say little, and quote the URL, which may hold a secret.
pub fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or("the request failed".into(), ToString::to_string)
}
