//! Where messages go, and how they are found.

use auditorium_contract::{
    choice::{BodyStorageType, Product, SearchEngine},
    setting::WRITE_TIMEOUT_RANGE,
    tuning::BODY_BATCH_TIMEOUT_RANGE,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CaSecretRef, Scalar, SecretKeyRef, rules};

/// The database.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Database {
    /// The Secret key that holds the MongoDB URL.
    #[serde(default, skip_serializing_if = "SecretKeyRef::is_empty")]
    pub connection_string_secret_ref: SecretKeyRef,

    /// The URL itself, in place of `connectionStringSecretRef`, such as one with `authMechanism=MONGODB-OIDC`.
    #[schemars(transform = rules::no_secret)]
    pub connection_string: Option<String>,

    /// The name of the database, which no other instance should use. The default is the name in the URL, or `audit` if
    /// the URL has none.
    #[schemars(transform = rules::not_blank)]
    pub name: Option<String>,

    /// The Secret key that holds the certificate authorities to trust for the database, as PEM. Setting it turns TLS
    /// on, and replaces any authorities that the URL names.
    pub ca_secret_ref: Option<CaSecretRef>,

    /// Which product the database is. Workers detect that, so set it only if `status.database` shows the wrong one.
    #[serde(default = "auto")]
    #[schemars(transform = rules::choice(Product::NAMES))]
    pub product: String,

    /// How long a write or an upload may take before it is tried again. The default is 60s.
    #[schemars(transform = rules::duration(WRITE_TIMEOUT_RANGE, "60s"))]
    pub write_timeout: Option<Scalar>,
}

/// How message bodies are stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BodyStorage {
    /// Where the bodies of new messages go: into the database, into Azure Blob Storage, or nowhere. Bodies that are
    /// already stored stay readable when you change it.
    #[serde(rename = "type")]
    #[schemars(transform = rules::choice(BodyStorageType::NAMES))]
    pub storage_type: String,

    /// The largest body that is kept. A message with a larger one is stored without its body.
    #[schemars(transform = rules::size)]
    pub max_body_size: Scalar,

    /// The Azure Blob Storage container, which the type Blob needs. If you change to another type, keep this until the
    /// last body in the container has expired.
    #[schemars(transform = rules::one_connection_string)]
    pub blob: Option<Blob>,

    /// How bodies are batched for upload to Blob storage. A size that you set here replaces the one derived from
    /// `targetMessageIngestionRate`.
    pub writer: Option<BodyWriter>,
}

impl Default for BodyStorage {
    fn default() -> Self {
        Self { storage_type: "Database".into(), max_body_size: "100Ki".into(), blob: None, writer: None }
    }
}

/// An Azure Blob Storage container.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Blob {
    /// The Secret key that holds the storage account's connection string, with an account key or a shared access
    /// signature.
    #[serde(default, skip_serializing_if = "SecretKeyRef::is_empty")]
    pub connection_string_secret_ref: SecretKeyRef,

    /// The connection string itself, in place of `connectionStringSecretRef`, such as
    /// `https://shop.blob.core.windows.net`.
    #[schemars(transform = rules::no_secret)]
    pub connection_string: Option<String>,

    /// The container, which is created if it is missing. The default is message-bodies.
    pub container_name: Option<String>,
}

/// Exact sizes for uploads.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BodyWriter {
    /// The most bodies in one blob.
    #[schemars(transform = rules::positive)]
    pub batch_size: Option<u32>,

    /// The most uploads that one pod has under way at once.
    #[schemars(transform = rules::positive)]
    pub parallel_writers: Option<u32>,

    /// How long a body waits for its blob to fill.
    #[schemars(transform = rules::duration(BODY_BATCH_TIMEOUT_RANGE, "500ms"))]
    pub batch_timeout: Option<Scalar>,
}

/// How messages are made searchable.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Search {
    /// Which index answers lists and searches. With Worker, the workers build it. With Database, MongoDB does, at a
    /// much higher cost. With None, only ids can be searched. After a change, run `audit-worker --reindex` to make the
    /// stored messages findable.
    #[schemars(transform = rules::choice(SearchEngine::NAMES))]
    pub engine: String,

    /// Whether the bodies of new messages can be searched, as well as their headers.
    pub bodies: bool,

    /// The memory in which each pod caches the Worker engine's index. It comes out of the pod's memory limit. The
    /// default is 48Mi with a limit of 256Mi, and grows with the limit.
    #[schemars(transform = rules::size)]
    pub cache_size: Option<Scalar>,
}

impl Default for Search {
    fn default() -> Self {
        Self { engine: SearchEngine::Worker.to_string(), bodies: true, cache_size: None }
    }
}

fn auto() -> String {
    Product::Auto.to_string()
}
