//! Copying the history of another audit instance.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CaSecretRef, Scalar, SecretKeyRef, rules};

/// Another audit instance, whose messages, bodies and sagas are copied through its API.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Import {
    /// The address of the audit instance itself, and not of the primary, such as `http://old-audit:44444`.
    #[schemars(transform = rules::no_secret)]
    pub url: String,

    /// The Secret key that holds a bearer token for it, or a whole `Authorization` header.
    pub authorization_secret_ref: Option<SecretKeyRef>,

    /// The Secret key that holds the certificate authorities to trust for it, as PEM.
    pub ca_secret_ref: Option<CaSecretRef>,

    /// The most requests a second that it gets. Each body takes one. The default is 200.
    #[schemars(transform = rules::positive)]
    pub max_requests_per_second: Option<u32>,

    /// Any text or number, such as today's date. Each new value runs the import again, which stores nothing twice.
    pub repeat: Option<Scalar>,
}
