//! The PodDisruptionBudget, which lets a node drain take one worker at a time.

use k8s_openapi::{
    api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::Role;
use crate::instance::Instance;

pub fn budget(instance: &Instance, role: Role) -> PodDisruptionBudget {
    let spec = PodDisruptionBudgetSpec {
        max_unavailable: Some(IntOrString::Int(1)),
        min_available: None,
        selector: Some(super::selector(instance, role)),
        // Workers that wait for their database must not hold up a drain.
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
    };
    PodDisruptionBudget { metadata: super::metadata(instance, role), spec: Some(spec), status: None }
}
