//! Watches instances and their children, and reconciles an instance whenever one of them changes or is scraped.

use std::{
    fmt::Debug,
    sync::{Arc, atomic::Ordering},
};

use anyhow::Context as _;
use futures::{StreamExt, TryStreamExt, future::ready, stream::BoxStream};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Resource,
    api::ListParams,
    runtime::{
        WatchStreamExt, applier,
        controller::{Action, Config, Error, ReconcileRequest, trigger_owners, trigger_self},
        reflector::{self, Store},
        watcher,
    },
};
use serde::de::DeserializeOwned;

use crate::{
    apply::{Child, ChildClient},
    children::WorkerImage,
    expose::Exposer,
    instance::{Instance, PerInstance},
    metrics::Metrics,
    names::{MANAGED_BY, MANAGER},
    observe::{CachedPod, Observers, Scraper},
    reconcile::{Context, RETRY_INTERVAL, reconcile},
};

/// Bounds memory, and the load on the API server, when every instance is due at once.
const CONCURRENT_RECONCILES: u16 = 8;
/// Bounds memory while listing.
const LIST_PAGE_SIZE: u32 = 50;

type Triggers = BoxStream<'static, Result<ReconcileRequest<Instance>, watcher::Error>>;

/// The part of a cluster that the operator works on.
pub struct Scope {
    /// The cluster.
    pub client: Client,
    /// One namespace, or else all.
    pub namespace: Option<String>,
}

/// Runs until it is dropped.
pub async fn run(scope: Scope, image: WorkerImage, metrics: Arc<Metrics>) -> anyhow::Result<()> {
    metrics.is_leader.store(true, Ordering::Relaxed);
    let (instances, instance_changes) = scope.watch::<Instance>(watcher::Config::default());
    let (deployments, deployment_changes) = scope.watch_children();
    let (services, service_changes) = scope.watch_children();
    let (budgets, budget_changes) = scope.watch_children();
    let (pods, pod_changes) = scope.watch::<CachedPod>(only_ours());
    let (reconcile_requests, scraped) = futures::channel::mpsc::unbounded();
    let scraper = Scraper::new().context("cannot set up the client that reads the workers' metrics")?;
    let observers = Arc::new(Observers { pods, scraper, reconcile_requests, running: PerInstance::default() });
    let (client, states) = (scope.client, PerInstance::default());
    let (queues, exposer) = (PerInstance::default(), Exposer::new(&client));
    let context = Arc::new(Context {
        client,
        image,
        deployments,
        services,
        budgets,
        exposer,
        observers,
        states,
        queues,
        metrics,
    });

    let instance_changes = instance_changes.inspect_ok({
        let (context, instances) = (context.clone(), instances.clone());
        move |event| {
            if matches!(event, watcher::Event::Delete(_) | watcher::Event::InitDone) {
                context.forget_deleted(&instances);
            }
        }
    });
    let triggers = futures::stream::select_all([
        trigger_self(instance_changes.applied_objects(), ()).boxed(),
        deployment_changes,
        service_changes,
        budget_changes,
        // Pods only fill their cache.
        pod_changes.try_filter_map(|_| ready(Ok(None))).boxed(),
        scraped.map(|instance| Ok(ReconcileRequest::from(instance))).boxed(),
    ]);

    applier(
        |instance, context| Box::pin(reconcile(instance, context)),
        |_, _, _| Action::requeue(RETRY_INTERVAL),
        context.clone(),
        instances.clone(),
        triggers,
        Config::default().concurrency(CONCURRENT_RECONCILES),
    )
    .for_each(async |outcome| match outcome {
        Ok(_) => {}
        // The children of a deleted instance outlive it for a moment.
        Err(Error::ObjectNotFound(_)) => context.forget_deleted(&instances),
        Err(Error::ReconcilerFailed(error, instance)) => {
            tracing::warn!(instance.namespace, instance.name, %error, "cannot write the status; trying again");
        }
        Err(Error::QueueError(error)) => {
            tracing::warn!(%error, "cannot watch; trying again. If it lasts, check the CRD and the operator's RBAC");
        }
        Err(error) => tracing::warn!(%error, "cannot reconcile"),
    })
    .await;
    anyhow::bail!("the watches ended")
}

impl Scope {
    /// Returns once instances can be listed.
    pub async fn wait_for_access(&self) {
        while let Err(error) = self.api::<Instance>().list(&ListParams::default().limit(1)).await {
            tracing::warn!(%error, "cannot list AuditInstances; trying again. Check the CRD and the operator's RBAC");
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        match &self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }

    fn watch_children<K: Child>(&self) -> (ChildClient<K>, Triggers) {
        let (cache, changes) = self.watch::<K>(only_ours());
        (ChildClient::new(self.client.clone(), cache), trigger_owners(changes.touched_objects(), (), ()).boxed())
    }

    fn watch<K>(&self, config: watcher::Config) -> (Store<K>, BoxStream<'static, watcher::Result<watcher::Event<K>>>)
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let (cache, writer) = reflector::store();
        let changes = watcher(self.api::<K>(), config.page_size(LIST_PAGE_SIZE))
            .default_backoff()
            .modify(|object| {
                // These are most of an object's size, and nothing here reads them.
                object.meta_mut().managed_fields = None;
                object.meta_mut().annotations = None;
            })
            .reflect(writer);
        (cache, changes.boxed())
    }
}

fn only_ours() -> watcher::Config {
    watcher::Config::default().labels(&format!("{MANAGED_BY}={MANAGER}"))
}
