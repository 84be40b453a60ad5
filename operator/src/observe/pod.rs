//! A worker pod, as far as scraping needs it. Whole pods would be most of the operator's memory.

use std::net::IpAddr;

use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;

#[derive(Debug, Clone, Resource, Deserialize)]
#[resource(inherit = k8s_openapi::api::core::v1::Pod)]
pub struct Pod {
    pub metadata: ObjectMeta,
    #[serde(default)]
    status: Status,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    ip: String,
    conditions: Vec<Condition>,
}

#[derive(Debug, Clone, Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Pod {
    /// `None` unless it runs and is meant to: the address of an ended pod may be another's by now.
    pub fn address(&self) -> Option<IpAddr> {
        self.status
            .ip
            .parse()
            .ok()
            .filter(|_| self.status.phase == "Running" && self.metadata.deletion_timestamp.is_none())
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True")
    }
}
