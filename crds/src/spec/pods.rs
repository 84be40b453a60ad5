//! How many pods run, and what they are given.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Quantity, rules};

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
