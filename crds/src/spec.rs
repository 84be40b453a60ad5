//! What the user asks for.

#![allow(clippy::duplicated_attributes, reason = "clippy takes printer columns of one type for duplicates")]

use std::collections::BTreeMap;

use auditorium_contract::{
    choice::LogLevel,
    setting::RETENTION_RANGE,
    tuning::{BATCH_SIZE_RANGE, BATCH_TIMEOUT_RANGE, WRITERS_RANGE},
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AuditInstanceStatus, Quantity, Scalar, rules};

/// Which queue to drain, where to store its messages, and how fast.
#[derive(CustomResource, Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "auditorium.dev",
    version = "v1alpha1",
    kind = "AuditInstance",
    shortname = "audit",
    namespaced,
    status = "AuditInstanceStatus",
    doc = "Worker pods that move NServiceBus audit messages from a queue into MongoDB, and serve them over HTTP.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".status.desiredReplicas"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct AuditInstanceSpec {
    /// Messages a second to tune for, for the whole instance. The batch size, the number of writers and the
    /// concurrency follow from it, and show in `status.tuning`. It is not a limit.
    #[schemars(transform = rules::positive)]
    pub target_message_ingestion_rate: Option<u32>,

    /// How long a message is kept after it was ingested. A bare number counts days.
    #[serde(default = "default_retention")]
    #[schemars(transform = rules::duration(RETENTION_RANGE, "12h, 7d or 7.00:00:00"))]
    pub retention: Scalar,

    /// The queueing system that endpoints send their audit messages to.
    pub transport: Transport,

    /// The MongoDB database that holds the messages.
    pub database: Database,

    /// How message bodies are stored.
    #[serde(default)]
    pub body_storage: BodyStorage,

    /// Exact sizes for the pipeline. Each wins over the value derived from `targetMessageIngestionRate`.
    #[serde(default)]
    pub ingestion: Ingestion,

    /// How many worker pods run. Changing it restarts none.
    #[serde(default)]
    #[schemars(transform = rules::rule("self.minReplicas <= self.maxReplicas", "minReplicas must not be above maxReplicas"))]
    pub scaling: Scaling,

    /// CPU and memory for each worker pod. If `cpu` is named nowhere, 100m is requested. If `memory` is named nowhere,
    /// 128Mi is requested and 256Mi is the limit.
    #[serde(default)]
    pub resources: Resources,

    /// The name that the instance reports to ServiceControl. The default is the name of this resource.
    #[schemars(transform = rules::not_blank)]
    pub instance_name: Option<String>,

    /// The least severe events that workers log. The default is Information.
    #[schemars(transform = rules::choice(LogLevel::NAMES))]
    pub log_level: Option<String>,
}

/// The queueing system.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Transport {
    /// The transport and topology that the endpoints use. ServiceControl's older names for them work too.
    #[serde(rename = "type")]
    #[schemars(transform = rules::transport_type)]
    pub transport_type: String,

    /// The Secret key that holds the broker's connection string, as a URL or as `host=...;username=...`.
    pub connection_string_secret_ref: SecretKeyRef,

    /// The queue that endpoints audit to.
    #[serde(default = "default_audit_queue")]
    #[schemars(transform = rules::not_blank)]
    pub audit_queue: String,

    /// Whether workers create the queues that they need. If false, they must exist already.
    #[serde(default = "yes")]
    pub create_queues: bool,

    /// The Secret key that holds the certificate authorities to trust for the broker, as PEM. The default is the
    /// public ones.
    pub ca_secret_ref: Option<CaSecretRef>,

    /// A Secret with the certificate that workers show the broker, in the keys `tls.crt` and `tls.key`.
    pub client_certificate_secret_ref: Option<SecretRef>,
}

/// The database.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Database {
    /// The Secret key that holds the MongoDB URL.
    pub connection_string_secret_ref: SecretKeyRef,

    /// The database to use. It wins over the one in the URL; with neither, it is `audit`.
    #[schemars(transform = rules::not_blank)]
    pub name: Option<String>,

    /// The Secret key that holds the certificate authorities to trust for the database, as PEM. It wins over the URL,
    /// and turns TLS on.
    pub ca_secret_ref: Option<CaSecretRef>,
}

/// How message bodies are stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BodyStorage {
    /// A larger body is dropped; its message is still stored.
    #[schemars(transform = rules::size)]
    pub max_body_size: Scalar,
}

impl Default for BodyStorage {
    fn default() -> Self {
        Self { max_body_size: "100Ki".into() }
    }
}

/// Exact sizes for the pipeline.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ingestion {
    /// If false, workers take nothing from the queue and only serve the API. The default is true.
    pub enabled: Option<bool>,

    /// The most messages in one write.
    #[schemars(transform = rules::within(BATCH_SIZE_RANGE))]
    pub batch_size: Option<u32>,

    /// The most writes that one pod has under way at once.
    #[schemars(transform = rules::within(WRITERS_RANGE))]
    pub max_parallel_writers: Option<u32>,

    /// How long a message waits for its batch to fill.
    #[schemars(transform = rules::duration(BATCH_TIMEOUT_RANGE, "100ms or 00:00:00.1"))]
    pub batch_timeout: Option<Scalar>,

    /// The most messages that one pod has received and not yet acknowledged.
    #[schemars(transform = rules::positive)]
    pub maximum_concurrency_level: Option<u32>,
}

/// Bounds on the number of worker pods.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Scaling {
    /// The fewest pods, and the number that a new instance starts with.
    #[schemars(transform = rules::positive)]
    pub min_replicas: i32,

    /// The most pods. A Deployment that is scaled beyond either bound is brought back to it.
    #[schemars(transform = rules::positive)]
    pub max_replicas: i32,
}

impl Default for Scaling {
    fn default() -> Self {
        Self { min_replicas: 1, max_replicas: 8 }
    }
}

/// CPU and memory for a pod.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// What the scheduler reserves, such as `{cpu: 500m, memory: 128Mi}`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Quantity>,

    /// The most that the pod may use, such as `{cpu: 2, memory: 512Mi}`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Quantity>,
}

/// A Secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The name of a Secret in the instance's namespace.
    #[schemars(transform = rules::secret_name)]
    pub name: String,
}

/// One key of a Secret.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The name of a Secret in the instance's namespace.
    #[schemars(transform = rules::secret_name)]
    pub name: String,

    /// The key in that Secret.
    #[schemars(transform = rules::secret_key)]
    pub key: String,
}

/// The key of a Secret that holds certificate authorities.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CaSecretRef {
    /// The name of a Secret in the instance's namespace.
    #[schemars(transform = rules::secret_name)]
    pub name: String,

    /// The key in that Secret.
    #[serde(default = "default_ca_key")]
    #[schemars(transform = rules::secret_key)]
    pub key: String,
}

impl SecretRef {
    /// One of this Secret's keys.
    pub fn key(&self, key: &str) -> SecretKeyRef {
        SecretKeyRef { name: self.name.clone(), key: key.to_owned() }
    }
}

impl From<CaSecretRef> for SecretKeyRef {
    fn from(CaSecretRef { name, key }: CaSecretRef) -> Self {
        Self { name, key }
    }
}

fn default_retention() -> Scalar {
    "7d".into()
}

fn default_audit_queue() -> String {
    "audit".into()
}

fn default_ca_key() -> String {
    "ca.crt".into()
}

fn yes() -> bool {
    true
}
