//! One pass over one instance: apply its children, then say how it is doing.

use std::{sync::Arc, time::Duration};

use auditorium_crds::AuditInstanceStatus;
use futures::future::OptionFuture;
use jiff::Timestamp;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service, policy::v1::PodDisruptionBudget};
use kube::{
    Api, Client, Resource,
    api::{Patch, PatchParams},
    runtime::{controller::Action, events::EventType},
};
use serde_json::json;

use crate::{
    MANAGER, WorkerImage,
    apply::Children,
    children::{self, Role},
    events,
    health::{self, Health, Reason, State},
    instance::Instance,
    plan::Plan,
    secrets,
    status::{self, Applied},
};

/// How soon to look again at what no watch reports: Secrets, other people's objects, failed requests.
pub const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// The same when nothing is being waited for. Such a pass only reads.
const RESYNC_INTERVAL: Duration = Duration::from_secs(60);

pub struct Context {
    pub client: Client,
    pub image: WorkerImage,
    pub deployments: Children<Deployment>,
    pub services: Children<Service>,
    pub budgets: Children<PodDisruptionBudget>,
}

/// Fails only if the status cannot be written; any other trouble is reported in it.
pub async fn reconcile(instance: Arc<Instance>, context: Arc<Context>) -> Result<Action, kube::Error> {
    if instance.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let previous = instance.status();
    let (health, applied) = match converge(&instance, &previous, &context).await {
        Ok((health, applied)) => (health, Some(applied)),
        Err(health) => (health, None),
    };
    let next = status::next(&previous, instance.generation(), &health, applied.as_ref(), Timestamp::now());
    if next != previous && write_status(&context.client, &instance, &next).await? {
        announce(&context.client, &instance, &previous, &health).await;
    }
    Ok(Action::requeue(match health.reason {
        Reason::WaitingForSecret | Reason::WaitingForDeletion | Reason::NameConflict | Reason::ApiError => {
            RETRY_INTERVAL
        }
        _ => RESYNC_INTERVAL,
    }))
}

async fn converge(
    instance: &Instance,
    previous: &AuditInstanceStatus,
    context: &Context,
) -> Result<(Health, Applied), Health> {
    let plan = Plan::new(instance).map_err(|invalid| Reason::InvalidSpec.because(invalid.0))?;

    // Every name is checked before anything is written, so that a conflict leaves no half of an instance.
    let service = context.services.find(instance, instance.name()).await?;
    let ingest = Pods::find(instance, Role::Ingest, context).await?;
    let api = if plan.api_replicas > 0 { Some(Pods::find(instance, Role::Api, context).await?) } else { None };

    let replicas = plan.replicas(ingest.deployment.as_ref().and_then(|live| live.spec.as_ref()?.replicas));
    let deployment = ingest.apply(instance, &plan, replicas, context).await?;
    let api_pods =
        OptionFuture::from(api.map(|api| api.apply(instance, &plan, plan.api_replicas, context))).await.transpose()?;
    let desired = children::service(instance, service.as_ref(), api_pods.as_ref());
    context.services.apply(instance, service, desired).await?;
    let was_ready = status::is_ready_at(previous, instance.generation());
    let mut health = health::of_rollout(&deployment, plan.scaling.min_replicas, was_ready);
    if let Some(api_pods) = api_pods {
        health = health.or_worse(health::of_rollout(&api_pods, 1, was_ready));
    } else {
        context.deployments.remove(instance, &Role::Api.name(instance)).await?;
        context.budgets.remove(instance, &Role::Api.name(instance)).await?;
    }

    // Pods wait for a missing Secret by themselves. That is the better explanation, also once their deadline is past.
    let missing = secrets::check(&context.client, instance.namespace(), &plan.environment.secret_keys).await.err();
    let api_url = children::api_url(instance, &plan);
    Ok((missing.unwrap_or(health), Applied { deployment, tuning: plan.tuning, api_url }))
}

/// The children that belong to one role, as far as they exist.
struct Pods {
    role: Role,
    deployment: Option<Deployment>,
    budget: Option<PodDisruptionBudget>,
}

impl Pods {
    async fn find(instance: &Instance, role: Role, context: &Context) -> Result<Self, Health> {
        let name = role.name(instance);
        Ok(Self {
            role,
            deployment: context.deployments.find(instance, &name).await?,
            budget: context.budgets.find(instance, &name).await?,
        })
    }

    async fn apply(
        self,
        instance: &Instance,
        plan: &Plan,
        replicas: i32,
        context: &Context,
    ) -> Result<Deployment, Health> {
        let desired = children::deployment(instance, self.role, plan, &context.image, replicas);
        let deployment = context.deployments.apply(instance, self.deployment, desired).await?;
        context.budgets.apply(instance, self.budget, children::budget(instance, self.role)).await?;
        Ok(deployment)
    }
}

/// Returns false if the instance has changed or gone since it was read. The watch then brings the news.
async fn write_status(client: &Client, instance: &Instance, status: &AuditInstanceStatus) -> Result<bool, kube::Error> {
    let patch = json!({
        "apiVersion": Instance::api_version(&()),
        "kind": Instance::kind(&()),
        "metadata": {"resourceVersion": instance.metadata.resource_version},
        "status": status,
    });
    let api: Api<Instance> = Api::namespaced(client.clone(), instance.namespace());
    match api.patch_status(instance.name(), &PatchParams::apply(MANAGER).force(), &Patch::Apply(patch)).await {
        Ok(_) => Ok(true),
        Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => Ok(false),
        Err(error) => Err(error),
    }
}

async fn announce(client: &Client, instance: &Instance, previous: &AuditInstanceStatus, health: &Health) {
    let reason = health.reason.name();
    let needs_attention =
        health.reason.state() == State::Stalled || matches!(health.reason, Reason::WaitingForSecret | Reason::ApiError);
    // Progress within one reason is no news, but a different fault is.
    let is_known = status::ready_condition(previous)
        .is_some_and(|ready| ready.reason == reason && (!needs_attention || ready.message == health.message));
    if !is_known {
        let event_type = if needs_attention { EventType::Warning } else { EventType::Normal };
        events::publish(client, instance, event_type, &reason, &health.message).await;
    }
}
