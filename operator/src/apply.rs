//! Reads and writes an instance's children: only those that it owns, and only when something has changed.

use std::{
    collections::HashMap,
    fmt::Debug,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Mutex, MutexGuard, PoisonError},
};

use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
    runtime::{
        events::EventType,
        reflector::{ObjectRef, Store},
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    events,
    health::{Health, HealthReason},
    instance::Instance,
    names::MANAGER,
};

/// A kind of object that an instance owns.
pub trait Child:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Child for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// Fingerprints of what was last sent, and of what the API server made of it. Comparing the desired object with the
/// live one instead would need the server's defaults and its spelling of quantities.
#[derive(Clone, Copy, PartialEq, Eq)]
struct LastApply {
    sent: u64,
    result: u64,
}

/// The children of one kind.
pub struct ChildClient<K: Child> {
    client: Client,
    cache: Store<K>,
    last_applies: Mutex<HashMap<ObjectRef<K>, LastApply>>,
}

impl<K: Child> ChildClient<K> {
    pub fn new(client: Client, cache: Store<K>) -> Self {
        Self { client, cache, last_applies: Mutex::default() }
    }

    /// The instance's child called `name`, if it exists. Fails if the name is taken by something else.
    pub async fn find(&self, instance: &Instance, name: &str) -> Result<Option<K>, Health> {
        let key = ObjectRef::new(name).within(instance.namespace());
        let last_result = self.last_applies().get(&key).map(|last| last.result);
        let live = match self.cache.get(&key).filter(|cached| Some(fingerprint(&**cached)) == last_result) {
            Some(cached) => Some(K::clone(&cached)),
            // The cache may be behind, and it never holds an object that lacks our label.
            None => {
                let found = self.api(instance).get_opt(name).await;
                found.map_err(|error| api_error("read", &K::kind(&()), name, &error))?
            }
        };
        live.as_ref().map_or(Ok(()), |live| check_ownership(instance, live))?;
        Ok(live)
    }

    /// Makes `live`, as [`Self::find`] gave it, match `desired`, and returns the result.
    pub async fn apply(&self, instance: &Instance, live: Option<K>, mut desired: K) -> Result<K, Health> {
        let (kind, name) = (K::kind(&()), desired.name_any());
        let key = ObjectRef::new(&name).within(instance.namespace());
        // Others add annotations too, so only those that are sent can be compared.
        let (sent, before) =
            (hash(&json!([fingerprint(&desired), desired.annotations()])), live.as_ref().map(fingerprint));
        let last = self.last_applies().get(&key).copied();
        let count = |object: &K| json!(object)["spec"]["replicas"].as_i64();
        let is_scaled = live.as_ref().is_some_and(|live| count(live) != count(&desired));

        // In case the name has changed hands since `find`: a creation is not forced, and an update names its object.
        let api = self.api(instance);
        let applied = match live {
            None => api.patch(&name, &PatchParams::apply(MANAGER), &Patch::Apply(&desired)).await,
            Some(live) if before.map(|result| LastApply { sent, result }) == last => return Ok(live),
            Some(live) => {
                desired.meta_mut().uid = live.uid();
                update(&api, &desired).await
            }
        };
        let applied = applied.map_err(|error| apply_error(&kind, &name, &error))?;
        let result = fingerprint(&applied);
        self.last_applies().insert(key, LastApply { sent, result });

        let (event_type, reason, what) = match before {
            Some(before) if before == result => return Ok(applied),
            None => (EventType::Normal, "Created", "was created"),
            Some(_) if last.is_some_and(|last| last.sent == sent) => (
                EventType::Warning,
                "DriftRepaired",
                "had been changed and was put back; edit the AuditInstance instead",
            ),
            // Scaling has an Event of its own, with the reason.
            Some(_) if is_scaled => return Ok(applied),
            Some(_) => (EventType::Normal, "Updated", "was updated"),
        };
        events::publish(&self.client, instance, event_type, reason, &format!("{kind} \"{name}\" {what}")).await;
        Ok(applied)
    }

    /// Deletes the instance's child called `name`, if it has one.
    pub async fn remove(&self, instance: &Instance, name: &str) -> Result<(), Health> {
        let cached = self.cache.get(&ObjectRef::new(name).within(instance.namespace()));
        self.delete(instance, name, cached.as_deref()).await
    }

    /// The same for a kind that is not in the cache. If the operator may not read the kind, it has made none either.
    pub async fn remove_unwatched(&self, instance: &Instance, name: &str) -> Result<(), Health> {
        match self.api(instance).get(name).await {
            Ok(live) => self.delete(instance, name, Some(&live)).await,
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(()),
            Err(error) => Err(api_error("read", &K::kind(&()), name, &error)),
        }
    }

    async fn delete(&self, instance: &Instance, name: &str, live: Option<&K>) -> Result<(), Health> {
        let Some(live) = live.filter(|live| check_ownership(instance, *live).is_ok()) else { return Ok(()) };
        let only_this =
            DeleteParams::background().preconditions(Preconditions { uid: live.uid(), resource_version: None });
        let kind = K::kind(&());
        match self.api(instance).delete(name, &only_this).await {
            Ok(_) => {
                let note = format!("{kind} \"{name}\" is no longer wanted, and was deleted");
                events::publish(&self.client, instance, EventType::Normal, "Deleted", &note).await;
                Ok(())
            }
            Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => Ok(()),
            Err(error) => Err(api_error("delete", &kind, name, &error)),
        }
    }

    /// Drops what is remembered about children that no longer exist.
    pub fn forget_deleted(&self) {
        self.last_applies().retain(|key, _| self.cache.get(key).is_some());
    }

    fn api(&self, instance: &Instance) -> Api<K> {
        Api::namespaced(self.client.clone(), instance.namespace())
    }

    fn last_applies(&self) -> MutexGuard<'_, HashMap<ObjectRef<K>, LastApply>> {
        self.last_applies.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Applying merges lists, and a hand-made entry can clash with ours, as a second port of the same name does. If the
/// result is refused, our lists therefore replace the live ones first.
async fn update<K: Child>(api: &Api<K>, desired: &K) -> Result<K, kube::Error> {
    let (name, forced, patch) = (desired.name_any(), PatchParams::apply(MANAGER).force(), Patch::Apply(desired));
    match api.patch(&name, &forced, &patch).await {
        Err(kube::Error::Api(status)) if status.is_invalid() => {
            let replacement = json!({"metadata": {"uid": desired.uid()}, "spec": json!(desired)["spec"]});
            api.patch(&name, &PatchParams::apply(MANAGER), &Patch::Merge(replacement)).await?;
            api.patch(&name, &forced, &patch).await
        }
        outcome => outcome,
    }
}

/// Covers everything that the operator sets, and nothing that changes by itself, such as the status.
fn fingerprint<K: Child>(object: &K) -> u64 {
    let metadata = object.meta();
    let identity = (&metadata.uid, metadata.generation, &metadata.labels, &metadata.owner_references);
    hash(&json!([identity, json!(object)["spec"]]))
}

fn hash(value: &serde_json::Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn check_ownership<K: Child>(instance: &Instance, live: &K) -> Result<(), Health> {
    let object = format!("{} \"{}\"", K::kind(&()), live.name_any());
    let controller = live.owner_references().iter().find(|owner| owner.controller == Some(true));
    let is_ours = controller.is_some_and(|owner| owner.uid == instance.uid());
    // An earlier instance of this name is gone, so the garbage collector is about to take its children.
    let is_left_over =
        !is_ours && controller.is_some_and(|owner| owner.kind == Instance::kind(&()) && owner.name == instance.name());

    if is_left_over || live.meta().deletion_timestamp.is_some() {
        Err(HealthReason::WaitingForDeletion
            .because(format!("{object} is being deleted, and will then be created anew")))
    } else if is_ours {
        Ok(())
    } else {
        Err(HealthReason::NameConflict.because(format!(
            "{object} exists and does not belong to this instance: delete it, or give the instance another name"
        )))
    }
}

fn apply_error(kind: &str, name: &str, error: &kube::Error) -> Health {
    match error {
        kube::Error::Api(status) if matches!(status.code, 400 | 422) => HealthReason::ChildRejected.because(format!(
            "Kubernetes refused {kind} \"{name}\": {}. Correct the spec, or delete the {kind} if it was edited by hand",
            status.message
        )),
        other => api_error("apply", kind, name, other),
    }
}

/// A failed request, which may succeed when it is tried again.
pub fn api_error(verb: &str, kind: &str, name: &str, error: &kube::Error) -> Health {
    let cause = match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    };
    HealthReason::ApiError.because(format!("The operator cannot {verb} {kind} \"{name}\", and keeps trying: {cause}"))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Service;

    use super::*;
    use crate::{children::service, fixtures::instance};

    fn ownership(change: impl FnOnce(&mut Service)) -> Result<(), HealthReason> {
        let instance = instance(json!({}));
        let mut live = service(&instance, None, None);
        change(&mut live);
        check_ownership(&instance, &live).map_err(|health| health.reason)
    }

    #[test]
    fn only_an_owner_reference_makes_an_object_ours() {
        assert_eq!(ownership(|live| live.metadata.labels = None), Ok(()));
        assert_eq!(ownership(|live| live.metadata.owner_references = None), Err(HealthReason::NameConflict));
        let foreign = |live: &mut Service| {
            let owner = &mut live.owner_references_mut()[0];
            (owner.kind, owner.uid) = ("Rollout".into(), "uid-2".into());
        };
        assert_eq!(ownership(foreign), Err(HealthReason::NameConflict));
    }

    #[test]
    fn the_child_of_a_deleted_namesake_is_waited_for() {
        assert_eq!(
            ownership(|live| live.owner_references_mut()[0].uid = "uid-0".into()),
            Err(HealthReason::WaitingForDeletion)
        );
    }

    #[test]
    fn a_fingerprint_follows_spec_and_labels_but_not_status() {
        let original = service(&instance(json!({})), None, None);
        let differs = |change: fn(&mut Service)| {
            let mut changed = original.clone();
            change(&mut changed);
            fingerprint(&changed) != fingerprint(&original)
        };
        assert!(differs(|it| it.spec = None) && differs(|it| it.metadata.labels = None));
        assert!(!differs(|it| it.status = Some(Default::default())));
        assert!(!differs(|it| it.metadata.resource_version = Some("9".into())));
    }
}
