//! One pass over one instance: apply its children, then say how it is doing.

use std::{sync::Arc, time::Duration};

use auditorium_crds::AuditInstanceStatus;
use futures::future::OptionFuture;
use jiff::Timestamp;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service, policy::v1::PodDisruptionBudget};
use kube::{
    Api, Client, Resource,
    api::{Patch, PatchParams},
    runtime::{controller::Action, reflector::Store},
};
use serde_json::json;

use crate::{
    apply::{ChildClient, api_error},
    children::{self, Role, WorkerImage},
    conditions, events,
    expose::Exposer,
    health::{self, Health, HealthReason},
    instance::{Instance, PerInstance},
    metrics::Metrics,
    names::MANAGER,
    observe::{Observers, failure},
    plan::Plan,
    queues::QueueId,
    secrets,
    state::{InstanceState, ReplicaChoice},
    status::{self, Applied},
    trouble::Trouble,
};

/// How soon to look again at what no watch reports: Secrets, other people's objects, failed requests.
pub const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// The same when nothing is being waited for. Such a pass only reads.
const RESYNC_INTERVAL: Duration = Duration::from_secs(60);

pub struct Context {
    pub client: Client,
    pub image: WorkerImage,
    pub deployments: ChildClient<Deployment>,
    pub services: ChildClient<Service>,
    pub budgets: ChildClient<PodDisruptionBudget>,
    pub exposer: Exposer,
    pub observers: Arc<Observers>,
    pub states: PerInstance<InstanceState>,
    /// The queue that each instance drains.
    pub queues: PerInstance<QueueId>,
    pub metrics: Arc<Metrics>,
}

impl Context {
    /// An instance's children go a moment after it, so they are forgotten the next time.
    pub fn forget_deleted(&self, instances: &Store<Instance>) {
        self.deployments.forget_deleted();
        self.services.forget_deleted();
        self.budgets.forget_deleted();
        self.exposer.forget_all();
        self.exposer.tidied.forget_deleted(instances);
        self.observers.running.forget_deleted(instances);
        self.states.forget_deleted(instances);
        self.queues.forget_deleted(instances);
        self.metrics.instances.forget_deleted(instances);
    }
}

/// Why a pass ended early.
enum EarlyExit {
    Failed(Health),
    /// The instance has changed since it was read. The watch brings its new version.
    Outdated,
}

impl From<Health> for EarlyExit {
    fn from(health: Health) -> Self {
        Self::Failed(health)
    }
}

/// Fails only if the status cannot be written; any other failure is reported in it.
pub async fn reconcile(mut instance: Arc<Instance>, context: Arc<Context>) -> Result<Action, kube::Error> {
    if instance.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let (health, applied) = match apply_children(&mut instance, &context).await {
        Ok((health, applied)) => (health, Some(applied)),
        Err(EarlyExit::Failed(health)) => (health, None),
        Err(EarlyExit::Outdated) => return Ok(Action::requeue(RETRY_INTERVAL)),
    };
    let previous = instance.status();
    let next = status::next(&previous, instance.generation(), &health, applied.as_ref(), Timestamp::now());
    if next != previous && write_status(&context.client, &instance, &next).await?.is_some() {
        let ignores_replicas = applied.as_ref().is_some_and(|applied| applied.ignores_replicas);
        let changes = status::status_events(&previous, &next, &health, ignores_replicas);
        events::publish_all(&context.client, &instance, changes).await;
    }
    context.metrics.instances.lock().insert(instance.key(), (next, applied.and_then(|applied| applied.recommendation)));
    Ok(Action::requeue(match health.reason {
        HealthReason::WaitingForSecret
        | HealthReason::WaitingForDeletion
        | HealthReason::NameConflict
        | HealthReason::ApiError => RETRY_INTERVAL,
        _ => RESYNC_INTERVAL,
    }))
}

async fn apply_children(instance: &mut Arc<Instance>, context: &Context) -> Result<(Health, Applied), EarlyExit> {
    let mut plan = Plan::new(instance).map_err(|invalid| HealthReason::InvalidSpec.because(invalid.0))?;

    // Every name is checked before anything is written, so that a conflict leaves no half of an instance.
    let service = context.services.find(instance, instance.name()).await?;
    let ingest = RoleChildren::find(instance, Role::Ingest, context).await?;
    let api = plan.api_replicas.map(|_| RoleChildren::find(instance, Role::Api, context));
    let api = OptionFuture::from(api).await.transpose()?;

    let secrets = (!plan.is_suspended).then(|| secrets::digest(&context.client, instance.namespace(), &plan));
    let secrets = OptionFuture::from(secrets).await.transpose();
    // A Secret that cannot be read is no reason to replace pods that work.
    let digests = secrets.clone().ok().flatten();
    plan.secrets_digest =
        digests.clone().map(|it| it.values).or_else(|| children::secrets_digest(ingest.deployment.as_ref()?));
    match digests.and_then(|it| it.queue) {
        Some(queue) => _ = context.queues.lock().insert(instance.key(), queue),
        None if secrets.is_ok() => _ = context.queues.lock().remove(&instance.key()),
        None => {}
    }

    // What no pod can report.
    let deployments = std::iter::once(&ingest).chain(&api).filter_map(|pods| pods.deployment.as_ref());
    let shared_queue = plan.queue.as_ref().and_then(|queue| queue.shared_with_others(instance, &context.queues));
    let mut troubles: Vec<_> = deployments.filter_map(failure::of_deployment).chain(shared_queue).collect();
    troubles
        .extend([plan.warning.clone(), plan.erasure_warning.clone(), plan.exposure.warning()].into_iter().flatten());
    troubles.extend(context.exposer.apply(instance, &plan.exposure).await);

    let (state, choice) = choose_replicas(instance, &plan, ingest.deployment.as_ref(), troubles, context).await?;
    let (deployment, mut health) = ingest.apply(instance, &plan, choice.decision.replicas, context).await?;
    events::publish_all(&context.client, instance, status::scaling_event(choice)).await;
    let api = api.zip(plan.api_replicas).map(|(api, replicas)| api.apply(instance, &plan, replicas, context));
    let api = OptionFuture::from(api).await.transpose()?;
    let desired = children::service(instance, service.as_ref(), api.as_ref().map(|(pods, _)| pods));
    context.services.apply(instance, service, children::with_protocol(desired, &plan)).await?;
    if let Some((_, api_health)) = api {
        health = health.or_worse(api_health);
    } else {
        context.deployments.remove(instance, &Role::Api.name(instance)).await?;
        context.budgets.remove(instance, &Role::Api.name(instance)).await?;
    }

    // Pods wait for a missing Secret by themselves. That is the better explanation, also once their deadline is past.
    let was_ready = conditions::is_ready_at(&instance.status(), instance.generation());
    let secret_failure = secrets.err().filter(|failure| {
        let is_harmless = failure.reason == HealthReason::ApiError && was_ready;
        if is_harmless {
            tracing::warn!(instance = instance.name(), "a change of its Secrets would be missed: {}", failure.message);
        }
        !is_harmless
    });
    let health = secret_failure.unwrap_or(health.with_cause(plan.is_suspended, state.troubles.blocking_start()));
    Ok((health, Applied::new(instance, &plan, deployment, &state, choice)))
}

/// A change of count is written to the status before it is carried out, so that a restart cannot lose its trial. An
/// operator that has been replaced fails at that write.
async fn choose_replicas(
    instance: &mut Arc<Instance>,
    plan: &Plan,
    live: Option<&Deployment>,
    troubles: Vec<Trouble>,
    context: &Context,
) -> Result<(InstanceState, ReplicaChoice), EarlyExit> {
    let mut observation = if plan.is_suspended {
        context.observers.stop(instance);
        None
    } else {
        context.observers.take_latest(instance, plan.policy.interval)
    };
    if let Some(observation) = &mut observation {
        observation.troubles.extend(troubles);
    }
    let known = context.states.lock().get(&instance.key()).cloned();
    let known = known.filter(|known| known.uid == instance.uid() && !plan.is_suspended);
    let (mut state, now) = (known.unwrap_or_else(|| InstanceState::restore(instance)), Timestamp::now());
    let choice = state.choose_replicas(plan, live, observation, now);
    if choice.before.is_some() {
        let mut status = instance.status();
        status.scaling = Some(state.status_after_change(status.scaling, choice.decision.reason, now));
        let written = write_status(&context.client, instance, &status).await;
        let written =
            written.map_err(|error| api_error("write the status of", "AuditInstance", instance.name(), &error))?;
        *instance = Arc::new(written.ok_or(EarlyExit::Outdated)?);
    }
    context.states.lock().insert(instance.key(), state.clone());
    Ok((state, choice))
}

/// The children that belong to one role, as far as they exist.
struct RoleChildren {
    role: Role,
    deployment: Option<Deployment>,
    budget: Option<PodDisruptionBudget>,
}

impl RoleChildren {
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
    ) -> Result<(Deployment, Health), Health> {
        let desired = children::deployment(instance, self.role, plan, &context.image, replicas);
        let deployment = context.deployments.apply(instance, self.deployment.clone(), desired).await?;
        context.budgets.apply(instance, self.budget, children::budget(instance, self.role)).await?;

        let is_autoscaled = self.role == Role::Ingest && plan.fixed_count.is_none();
        let minimum = replicas.min(if is_autoscaled { plan.policy.min_replicas } else { 1 });
        let was_ready = conditions::is_ready_at(&instance.status(), instance.generation());
        let health = health::of_rollout(self.deployment.as_ref(), &deployment, minimum, was_ready);
        Ok((deployment, health))
    }
}

/// Gives `None` if the instance has changed or gone since it was read.
async fn write_status(
    client: &Client,
    instance: &Instance,
    status: &AuditInstanceStatus,
) -> Result<Option<Instance>, kube::Error> {
    let patch = json!({
        "apiVersion": Instance::api_version(&()),
        "kind": Instance::kind(&()),
        "metadata": {"resourceVersion": instance.metadata.resource_version},
        "status": status,
    });
    let api: Api<Instance> = Api::namespaced(client.clone(), instance.namespace());
    match api.patch_status(instance.name(), &PatchParams::apply(MANAGER).force(), &Patch::Apply(patch)).await {
        Ok(written) => Ok(Some(written)),
        Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}
