//! Builds the objects that an instance owns.

mod budget;
mod deployment;
mod exposure;
mod pod;
mod service;

use std::collections::BTreeMap;

pub use budget::budget;
pub use deployment::deployment;
pub use exposure::{HttpRoute, http_route, ingress};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::{Resource, api::ObjectMeta};
pub use pod::{WorkerImage, secrets_digest};
pub use service::{api_url, service, with_protocol};

use crate::{
    instance::Instance,
    names::{MANAGED_BY, MANAGER},
};

/// What a set of pods is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// They drain the queue, and serve the API unless others do.
    Ingest,
    /// They only serve the API.
    Api,
}

impl Role {
    /// The name of its Deployment and its budget.
    pub fn name(self, instance: &Instance) -> String {
        match self {
            Self::Ingest => instance.name().into(),
            Self::Api => format!("{}-api", instance.name()),
        }
    }
}

/// A Deployment's selector can never change, so neither can these.
pub fn selector_labels(instance: &Instance, role: Role) -> BTreeMap<String, String> {
    let component = if role == Role::Api { "api" } else { "ingest" };
    [("name", "audit-worker"), ("instance", instance.name()), ("component", component)]
        .map(|(label, value)| (format!("app.kubernetes.io/{label}"), value.to_owned()))
        .into()
}

fn selector(instance: &Instance, role: Role) -> LabelSelector {
    LabelSelector { match_labels: Some(selector_labels(instance, role)), match_expressions: None }
}

fn labels(instance: &Instance, role: Role) -> BTreeMap<String, String> {
    let mut labels = selector_labels(instance, role);
    labels.insert(MANAGED_BY.into(), MANAGER.into());
    labels
}

fn metadata(instance: &Instance, role: Role) -> ObjectMeta {
    // Blocking the owner's deletion would need a right to its finalizers.
    let owner = instance.controller_owner_ref(&()).map(|owner| OwnerReference { block_owner_deletion: None, ..owner });
    ObjectMeta {
        name: Some(role.name(instance)),
        namespace: instance.metadata.namespace.clone(),
        labels: Some(labels(instance, role)),
        owner_references: Some(owner.into_iter().collect()),
        ..ObjectMeta::default()
    }
}
