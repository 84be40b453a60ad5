//! What the operator reports.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator last saw and did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditInstanceStatus {
    /// The `metadata.generation` that this status describes, or -1 until the operator has seen the instance.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,

    /// `Ready`, and while that is false, either `Reconciling` (wait) or `Stalled` (a person must act).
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

    /// The address of the HTTP API inside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_url: Option<String>,

    /// The sizes that each worker's pipeline is given, whether set or derived.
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
            api_url: None,
            tuning: None,
        }
    }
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
    /// The sizes of uploads, if bodies go to Blob storage.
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
