//! Where messages go, and how they are found.

use auditorium_contract::{
    choice::{ArchiveType, BodyStorageType, Product, SearchEngine, SearchSyntax},
    setting::{ARCHIVE_AFTER_RANGE, WRITE_TIMEOUT_RANGE},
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
    /// Where the bodies of new messages go: into the database, into Azure Blob Storage, into S3, or nowhere. Bodies
    /// that are already stored stay readable when you change it, as long as `blob` stays.
    #[serde(rename = "type")]
    #[schemars(transform = rules::choice(BodyStorageType::NAMES))]
    pub storage_type: String,

    /// The largest body that is kept. A message with a larger one is stored without its body.
    #[schemars(transform = rules::size)]
    pub max_body_size: Scalar,

    /// The Azure Blob Storage container or the S3 bucket, which the types Blob and S3 need. If you change to another
    /// type, keep this until the last body there has expired.
    #[schemars(transform = rules::one_connection_string)]
    pub blob: Option<Blob>,

    /// How bodies are batched for upload to Blob storage or S3. A size that you set here replaces the one derived from
    /// `targetMessageIngestionRate`.
    pub writer: Option<BodyWriter>,
}

impl Default for BodyStorage {
    fn default() -> Self {
        Self { storage_type: "Database".into(), max_body_size: "100Ki".into(), blob: None, writer: None }
    }
}

/// An Azure Blob Storage container, or an S3 bucket.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Blob {
    /// The Secret key that holds the connection string: for Azure with an account key or a shared access signature, and
    /// for S3 with `AccessKeyId`, `SecretAccessKey`, and `Region` or `ServiceUrl`.
    #[serde(default, skip_serializing_if = "SecretKeyRef::is_empty")]
    pub connection_string_secret_ref: SecretKeyRef,

    /// The connection string itself, in place of `connectionStringSecretRef`, such as
    /// `https://shop.blob.core.windows.net` or `Region=eu-west-1`.
    #[schemars(transform = rules::no_secret)]
    pub connection_string: Option<String>,

    /// The container or bucket, which is created if it is missing. The default is message-bodies, but Amazon S3 needs a
    /// name of your own.
    pub container_name: Option<String>,
}

/// Where older messages are kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Archive {
    /// How long after it was ingested a message is sealed into a segment. The default is 1h.
    #[schemars(transform = rules::duration(ARCHIVE_AFTER_RANGE, "1h"))]
    pub after: Option<Scalar>,

    /// Where new segments go: into the database, into Azure Blob Storage, or into S3. Older segments stay readable when
    /// you change it, as long as their connection string stays, here or in `bodyStorage.blob`.
    #[serde(rename = "type", default = "in_the_database")]
    #[schemars(transform = rules::choice(ArchiveType::NAMES))]
    pub archive_type: String,

    /// The Secret key that holds the connection string of Blob storage or S3. The default is that of
    /// `bodyStorage.blob`, if it is for the same type.
    #[serde(default, skip_serializing_if = "SecretKeyRef::is_empty")]
    pub connection_string_secret_ref: SecretKeyRef,

    /// The connection string itself, in place of `connectionStringSecretRef`, such as
    /// `https://shop.blob.core.windows.net` or `Region=eu-west-1`.
    #[schemars(transform = rules::no_secret)]
    pub connection_string: Option<String>,

    /// The container or bucket for new segments, which is created if it is missing. The default is that of
    /// `bodyStorage.blob`, if it is of the same type. Otherwise it is message-bodies, but Amazon S3 needs a name of your
    /// own.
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

    /// Any text or number, such as today's date. Each new value rebuilds the search index once.
    pub rebuild: Option<Scalar>,

    /// With Query, ServicePulse's search box takes the query language. With Simple, which is the default, any one of the
    /// words must match, as in ServiceControl.
    #[schemars(transform = rules::choice(SearchSyntax::NAMES))]
    pub syntax: Option<String>,
}

impl Default for Search {
    fn default() -> Self {
        Self { engine: SearchEngine::Worker.to_string(), bodies: true, cache_size: None, rebuild: None, syntax: None }
    }
}

fn in_the_database() -> String {
    ArchiveType::Database.to_string()
}

fn auto() -> String {
    Product::Auto.to_string()
}
