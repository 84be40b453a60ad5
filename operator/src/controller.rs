//! Watches instances and their children, and reconciles an instance whenever one of them changes.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use kube::{
    Api, Client,
    runtime::{
        WatchStreamExt, applier,
        controller::{Action, Config, Error, ReconcileRequest, trigger_owners, trigger_self},
        reflector::{self, Store},
        watcher,
    },
};

use crate::{
    MANAGER, WorkerImage,
    apply::{Child, Children},
    children::MANAGED_BY,
    instance::Instance,
    reconcile::{Context, RETRY_INTERVAL, reconcile},
};

/// Bounds memory, and the load on the API server, when every instance is due at once.
const CONCURRENT_RECONCILES: u16 = 8;
/// Bounds memory while listing.
const LIST_PAGE_SIZE: u32 = 50;

type Triggers = BoxStream<'static, Result<ReconcileRequest<Instance>, watcher::Error>>;

/// Runs until it is dropped. Sets `listed` once the instances have been read.
pub async fn run(client: Client, image: WorkerImage, listed: Arc<AtomicBool>) {
    let (instances, instance_changes) = watch::<Instance>(&client, watcher::Config::default());
    let (deployments, deployment_changes) = watch_children(&client);
    let (services, service_changes) = watch_children(&client);
    let (budgets, budget_changes) = watch_children(&client);
    let context = Arc::new(Context { client, image, deployments, services, budgets });

    let instance_changes = instance_changes.inspect_ok({
        let context = context.clone();
        move |event| match event {
            watcher::Event::InitDone => listed.store(true, Ordering::Relaxed),
            // Its own children go a moment later, so they are forgotten at the next deletion.
            watcher::Event::Delete(_) => {
                context.deployments.forget_deleted();
                context.services.forget_deleted();
                context.budgets.forget_deleted();
            }
            _ => {}
        }
    });
    let instance_changes = trigger_self(instance_changes.applied_objects(), ()).boxed();
    let triggers = futures::stream::select_all([instance_changes, deployment_changes, service_changes, budget_changes]);

    applier(
        |instance, context| Box::pin(reconcile(instance, context)),
        |_, _, _| Action::requeue(RETRY_INTERVAL),
        context,
        instances,
        triggers,
        Config::default().concurrency(CONCURRENT_RECONCILES),
    )
    .for_each(async |outcome| match outcome {
        // The children of a deleted instance outlive it for a moment.
        Ok(_) | Err(Error::ObjectNotFound(_)) => {}
        Err(Error::ReconcilerFailed(error, instance)) => {
            tracing::warn!(instance.namespace, instance.name, %error, "cannot write the status; trying again");
        }
        Err(Error::QueueError(error)) => {
            tracing::warn!(%error, "cannot watch; trying again. If it lasts, check the CRD and the operator's RBAC");
        }
        Err(error) => tracing::warn!(%error, "cannot reconcile"),
    })
    .await;
}

fn watch_children<K: Child + Sync>(client: &Client) -> (Children<K>, Triggers) {
    let (cache, changes) = watch::<K>(client, watcher::Config::default().labels(&format!("{MANAGED_BY}={MANAGER}")));
    (Children::new(client.clone(), cache), trigger_owners(changes.touched_objects(), (), ()).boxed())
}

fn watch<K: Child + Sync>(
    client: &Client,
    config: watcher::Config,
) -> (Store<K>, BoxStream<'static, Result<watcher::Event<K>, watcher::Error>>) {
    let (cache, writer) = reflector::store();
    let changes = watcher(Api::<K>::all(client.clone()), config.page_size(LIST_PAGE_SIZE))
        .default_backoff()
        .modify(|object| {
            // These are most of an object's size, and nothing here reads them.
            object.meta_mut().managed_fields = None;
            object.meta_mut().annotations = None;
        })
        .reflect(writer);
    (cache, changes.boxed())
}
