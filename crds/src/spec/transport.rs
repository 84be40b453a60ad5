//! Where messages come from.

use auditorium_contract::setting::LEASE_RANGE;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CaSecretRef, Scalar, SecretKeyRef, SecretRef, rules};

/// The queueing system.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Transport {
    /// The transport, and for RabbitMQ the topology, that the endpoints use. ServiceControl's older names for them work too.
    #[serde(rename = "type")]
    #[schemars(transform = rules::transport_type)]
    pub transport_type: String,

    /// The Secret key that holds the transport's connection string, as ServiceControl takes it.
    #[serde(default, skip_serializing_if = "SecretKeyRef::is_empty")]
    pub connection_string_secret_ref: SecretKeyRef,

    /// The connection string itself, in place of `connectionStringSecretRef`, such as `shop.servicebus.windows.net`.
    #[schemars(transform = rules::no_secret)]
    pub connection_string: Option<String>,

    /// The queue that endpoints audit to.
    #[serde(default = "default_audit_queue")]
    #[schemars(transform = rules::not_blank)]
    pub audit_queue: String,

    /// The ServiceControl primary's queue, usually Particular.ServiceControl. If present, the primary is told of new
    /// endpoints and gets the custom checks.
    #[schemars(transform = rules::not_blank)]
    pub service_control_queue: Option<String>,

    /// If present, a copy of each stored message is sent on to this queue. Saga updates are not sent on.
    #[schemars(transform = rules::not_blank)]
    pub forward_to: Option<String>,

    /// Whether workers create the queues that they need. If false, they must exist already.
    #[serde(default = "yes")]
    pub create_queues: bool,

    /// On PostgreSQL, SQS and Storage Queues, how long it takes until the messages of a worker that has died or hangs
    /// are given to another. The default is 1m.
    #[schemars(transform = rules::duration(LEASE_RANGE, "1m"))]
    pub lease: Option<Scalar>,

    /// The most messages a second that all workers take together. Use it to keep a backlog from using up a broker that
    /// the endpoints need too.
    #[schemars(transform = rules::positive)]
    pub max_messages_per_second: Option<u32>,

    /// The Secret key that holds the certificate authorities to trust for the broker, as PEM. The default is the
    /// public ones.
    pub ca_secret_ref: Option<CaSecretRef>,

    /// A Secret with the certificate that workers show the broker, in the keys `tls.crt` and `tls.key`.
    pub client_certificate_secret_ref: Option<SecretRef>,
}

fn default_audit_queue() -> String {
    "audit".into()
}

fn yes() -> bool {
    true
}
