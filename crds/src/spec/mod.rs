//! What the user asks for.

#![allow(clippy::duplicated_attributes, reason = "clippy takes printer columns of one type for duplicates")]

mod api;
mod exposure;
mod identity;
mod import;
mod ingestion;
mod pods;
mod retention;
mod secrets;
mod storage;
mod transport;

use auditorium_contract::{
    choice::LogLevel,
    retention::MOST_RULES,
    setting::{RETENTION_RANGE, STORAGE_FORMAT_RANGE},
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    api::*, exposure::*, identity::*, import::*, ingestion::*, pods::*, retention::*, secrets::*, storage::*,
    transport::*,
};
use crate::{AuditInstanceStatus, Scalar, rules};

/// Which queue to drain, where to store its messages, and how fast.
#[derive(CustomResource, Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "auditorium.dev",
    version = "v1alpha1",
    kind = "AuditInstance",
    shortname = "audit",
    namespaced,
    status = "AuditInstanceStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    doc = "Worker pods that move NServiceBus audit messages from a queue into MongoDB, and serve them over HTTP.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".status.desiredReplicas"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Scaling", type_ = "string", json_path = ".status.scaling.reason"),
    printcolumn(name = "Trouble", type_ = "string", json_path = ".status.conditions[?(@.type==\"Degraded\")].reason"),
    printcolumn(name = "Rate", type_ = "integer", json_path = ".status.ingestion.rate"),
    printcolumn(name = "Backlog", type_ = "integer", json_path = ".status.ingestion.backlog"),
    printcolumn(name = "Last-Message", type_ = "date", json_path = ".status.ingestion.lastMessageTime"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct AuditInstanceSpec {
    /// Your usual peak, in messages a second for the whole instance. The batch size, the number of writers and the
    /// concurrency are derived from it, and show in `status.tuning`. It is not a limit.
    #[schemars(transform = rules::positive)]
    pub target_message_ingestion_rate: Option<u32>,

    /// How long a message is kept after it was ingested. A number without a unit means days. A change applies only to
    /// new messages, until `POST /api/retention/apply` applies it to the others.
    #[serde(default = "default_retention")]
    #[schemars(transform = rules::duration(RETENTION_RANGE, "12h, 7d, 1y or 7.00:00:00"))]
    pub retention: Scalar,

    /// Other retentions for some message types and endpoints. The first rule that matches a message wins.
    #[schemars(length(max = MOST_RULES))]
    pub retention_rules: Option<Vec<RetentionRule>>,

    /// A cap on the size of all that is stored, such as 500Gi. Near it, the messages that were ingested first are
    /// deleted, whatever their retention. It needs a unit, 1Gi or more, storage format 2 and the search engine Worker.
    pub max_storage_size: Option<Scalar>,

    /// If present, the workers copy the history of another audit instance, once.
    pub import: Option<Import>,

    /// The queueing system that endpoints send their audit messages to.
    #[schemars(transform = rules::one_connection_string)]
    pub transport: Transport,

    /// The MongoDB database that holds the messages.
    #[schemars(transform = rules::one_connection_string)]
    pub database: Database,

    /// Whom the workers sign in as, where a connection string holds no secret.
    pub identity: Option<Identity>,

    /// How message bodies are stored.
    #[serde(default)]
    pub body_storage: BodyStorage,

    /// The format in which messages are stored. If it is not set, a new database gets the newest, and an existing one
    /// keeps its own. Raising it converts what is stored, and cannot be undone.
    #[schemars(transform = rules::within(STORAGE_FORMAT_RANGE))]
    #[schemars(transform = rules::rule("self >= oldSelf", "cannot be lowered, as what is stored is not converted back"))]
    pub storage_format: Option<u32>,

    /// When older messages are sealed into large segments, and where those are kept. It needs storage format 2 and the
    /// search engine Worker.
    #[schemars(transform = rules::at_most_one_connection_string)]
    pub archive: Option<Archive>,

    /// How messages are made searchable.
    #[serde(default)]
    pub search: Search,

    /// When workers write less, or pause, to let a struggling database recover.
    #[serde(default)]
    pub backpressure: Backpressure,

    /// Whether workers take messages, and how they batch them. A size that you set here replaces the one derived from
    /// `targetMessageIngestionRate`.
    #[serde(default)]
    pub ingestion: Ingestion,

    /// How the number of worker pods is chosen. Changing these fields restarts no pod.
    #[serde(default)]
    #[schemars(transform = rules::rule("self.minReplicas <= self.maxReplicas", "minReplicas must not be above maxReplicas"))]
    pub scaling: Scaling,

    /// The number of worker pods if `scaling.mode` is External; otherwise it is ignored. `kubectl scale`, an HPA and
    /// KEDA set it.
    #[serde(default = "one")]
    #[schemars(transform = rules::rule("self >= 0", "must be 0 or more"))]
    pub replicas: i32,

    /// If true, no pod runs. Messages wait in the queue, and what is stored stays until it expires.
    #[serde(default)]
    pub suspend: bool,

    /// The HTTP API: its pods, limits and security.
    #[serde(default)]
    pub api: Api,

    /// CPU and memory for each worker pod. If you set neither a request nor a limit for `cpu`, 100m is requested. If
    /// you set neither for `memory`, 128Mi is requested and 256Mi is the limit.
    #[serde(default)]
    pub resources: Resources,

    /// The workers' image. The default is the operator's own, so that upgrading the operator upgrades the workers.
    #[schemars(transform = rules::not_blank)]
    pub image: Option<String>,

    /// `metadata` and `spec` of a pod, merged into every worker pod. It can add and change fields, but not remove
    /// them. The container is called `worker`.
    pub pod_template: Option<PodTemplate>,

    /// The name that the instance reports to ServiceControl, which no other instance may have. The default is the name
    /// of this resource.
    #[schemars(transform = rules::not_blank)]
    pub instance_name: Option<String>,

    /// The least severe events that workers log. The default is Information.
    #[schemars(transform = rules::choice(LogLevel::NAMES))]
    pub log_level: Option<String>,
}

fn one() -> i32 {
    1
}

fn default_retention() -> Scalar {
    "7d".into()
}
