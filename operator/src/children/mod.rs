//! Builds the objects that an instance owns. Each takes the instance's name.

mod budget;
mod deployment;
mod pod;
mod service;

use std::collections::BTreeMap;

pub use budget::budget;
pub use deployment::deployment;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::{Resource, api::ObjectMeta};
pub use pod::WorkerImage;
pub use service::{api_url, service};

use crate::{MANAGER, instance::Instance};

/// The label by which the operator watches its children and nothing else.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// A Deployment's selector can never change, so neither can these.
fn selector_labels(instance: &Instance) -> BTreeMap<String, String> {
    [("name", "audit-worker"), ("instance", instance.name()), ("component", "ingest")]
        .map(|(label, value)| (format!("app.kubernetes.io/{label}"), value.to_owned()))
        .into()
}

fn selector(instance: &Instance) -> LabelSelector {
    LabelSelector { match_labels: Some(selector_labels(instance)), match_expressions: None }
}

fn labels(instance: &Instance) -> BTreeMap<String, String> {
    let mut labels = selector_labels(instance);
    labels.insert(MANAGED_BY.into(), MANAGER.into());
    labels
}

fn metadata(instance: &Instance) -> ObjectMeta {
    // Blocking the owner's deletion would need a right to its finalizers.
    let owner = instance.controller_owner_ref(&()).map(|owner| OwnerReference { block_owner_deletion: None, ..owner });
    ObjectMeta {
        name: instance.metadata.name.clone(),
        namespace: instance.metadata.namespace.clone(),
        labels: Some(labels(instance)),
        owner_references: Some(owner.into_iter().collect()),
        ..ObjectMeta::default()
    }
}
