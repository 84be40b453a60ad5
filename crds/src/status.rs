//! What the operator reports.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator last saw and did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditInstanceStatus {
    /// The `metadata.generation` that this status describes, or -1 until the operator has seen the instance.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,

    /// `Ready`, and while that is false, either `Reconciling` (wait) or `Stalled` (a person must act). `Degraded`,
    /// `Ingesting`, `ScalingActive`, `ScalingLimited` and `StorageSaturated` only inform. So do `Capped`, `Imported` and
    /// `RetentionOutdated`, which are there only when they apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The worker pods that exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,

    /// The worker pods that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,

    /// The worker pods that should exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_replicas: Option<i32>,

    /// The label selector of the worker pods, for an HPA.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,

    /// Why the instance has this number of pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<ScalingStatus>,

    /// How messages flow. It is brought up to date every four scaling intervals, which is a minute by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingestion: Option<IngestionStatus>,

    /// The database, as the workers have detected it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<DatabaseStatus>,

    /// The address of the HTTP API inside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_url: Option<String>,

    /// The batch sizes and the concurrency that each worker runs with, whether you set them or they were derived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuning: Option<TuningStatus>,
}

impl Default for AuditInstanceStatus {
    fn default() -> Self {
        Self {
            observed_generation: never_observed(),
            conditions: Vec::new(),
            replicas: None,
            ready_replicas: None,
            desired_replicas: None,
            selector: None,
            scaling: None,
            ingestion: None,
            database: None,
            api_url: None,
            tuning: None,
        }
    }
}

/// The autoscaler's latest decision.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalingStatus {
    /// Why the operator changed the number of pods, or did not, in one word, such as WorkersBusy.
    pub reason: String,
    /// The reason as a sentence.
    pub message: String,
    /// When the operator last changed the number of pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_scale_time: Option<Time>,
    /// The operator's own notes, such as the database's usual write time, with which it carries on after a restart.
    /// Their form may change with any release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<String>,
    /// The `spec.replicas` that the operator last saw, so that it can warn of a change that it ignores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_replicas: Option<i32>,
}

/// How messages flow.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngestionStatus {
    /// The messages stored in a second, rounded up. It is absent while it cannot be measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<i64>,
    /// The messages that wait in the queue or in a worker. It is absent while it cannot be measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backlog: Option<i64>,
    /// When a worker was last seen to take a message from the queue. It is absent if none has come yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_message_time: Option<Time>,
}

/// A database server.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct DatabaseStatus {
    /// Its product, such as MongoDBCommunity.
    pub product: String,
    /// The version that it reports.
    pub version: String,
}

/// The sizes of a worker's pipeline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TuningStatus {
    /// The most messages in one write.
    pub batch_size: u32,
    /// The most writes under way at once.
    pub max_parallel_writers: u32,
    /// How long a message waits for its batch to fill.
    pub batch_timeout: String,
    /// The most messages received and not yet acknowledged.
    pub maximum_concurrency_level: u32,
    /// The sizes of uploads, if bodies go to Blob storage or S3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_writer: Option<BodyWriterStatus>,
}

/// The sizes of a worker's uploads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BodyWriterStatus {
    /// The most bodies in one blob.
    pub batch_size: u32,
    /// The most uploads under way at once.
    pub parallel_writers: u32,
    /// How long a body waits for its blob to fill.
    pub batch_timeout: String,
}

/// Flux and Helm take an object with no observed generation for healthy.
fn never_observed() -> i64 {
    -1
}
