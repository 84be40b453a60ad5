//! Scrapes each instance's pods at its interval, outside any reconcile, and then asks for one.

mod pod;
mod scrape;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use auditorium_contract::setting::DEFAULT_METRICS_PORT;
use auditorium_crds::DatabaseStatus;
use futures::{StreamExt, channel::mpsc::UnboundedSender};
use kube::{
    ResourceExt,
    runtime::reflector::{ObjectRef, Store},
};
use tokio::time::MissedTickBehavior;
use tokio_util::task::AbortOnDropHandle;

pub use self::{pod::Pod, scrape::Scraper};
use crate::{
    children::{Role, selector_labels},
    instance::{Instance, PerInstance},
    scaling::sample::Sample,
};

const CONCURRENT_SCRAPES: usize = 32;

/// What one round of scraping found.
#[derive(Debug, Default)]
pub struct Sighting {
    /// From the ready pods that ingest.
    pub samples: Vec<Sample>,
    /// What those report.
    pub troubles: Vec<Trouble>,
    /// What pods that are not ready report.
    pub start_up_troubles: Vec<Trouble>,
    pub database: Option<DatabaseStatus>,
}

/// What a worker says is wrong. It holds no secret. The words stay text, as a worker of another release may have more.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trouble {
    pub component: String,
    pub reason: String,
    pub message: String,
}

pub struct Observers {
    pub pods: Store<Pod>,
    pub scraper: Scraper,
    pub wake: UnboundedSender<ObjectRef<Instance>>,
    pub running: PerInstance<Observer>,
}

pub struct Observer {
    interval: Duration,
    latest: Option<Sighting>,
    _task: AbortOnDropHandle<()>,
}

impl Observers {
    /// Sees to it that the instance is being observed, and gives what has been seen since the last call.
    pub fn take(self: &Arc<Self>, instance: &Instance, interval: Duration) -> Option<Sighting> {
        let mut running = self.running.lock();
        if let Some(observer) = running.get_mut(&instance.key()).filter(|observer| observer.interval == interval) {
            return observer.latest.take();
        }
        let selectors = [Role::Ingest, Role::Api].map(|role| (role, selector_labels(instance, role)));
        let task = tokio::spawn(self.clone().observe(instance.key(), selectors, interval));
        running.insert(instance.key(), Observer { interval, latest: None, _task: AbortOnDropHandle::new(task) });
        None
    }

    pub fn stop(&self, instance: &Instance) {
        self.running.lock().remove(&instance.key());
    }

    async fn observe(self: Arc<Self>, key: ObjectRef<Instance>, selectors: Selectors, interval: Duration) {
        let _ = self.pods.wait_until_ready().await;
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let sighting = self.look(&key, &selectors).await;
            self.running.lock().entry(key.clone()).and_modify(|observer| observer.latest = Some(sighting));
            // The receiver goes only when the operator stops.
            let _ = self.wake.unbounded_send(key.clone());
        }
    }

    async fn look(&self, key: &ObjectRef<Instance>, selectors: &Selectors) -> Sighting {
        let mut scrapes = Vec::new();
        for pod in self.pods.state().into_iter().filter(|pod| pod.metadata.namespace == key.namespace) {
            let selected = selectors
                .iter()
                .find(|(_, labels)| labels.iter().all(|(name, value)| pod.labels().get(name) == Some(value)));
            let Some((&(role, _), ip)) = selected.zip(pod.address()) else { continue };
            scrapes.push(async move {
                let scraped = self.scraper.scrape(&pod.uid()?, (ip, DEFAULT_METRICS_PORT).into()).await?;
                Some((role, pod.is_ready(), scraped))
            });
        }
        let scraped: Vec<_> = futures::stream::iter(scrapes).buffer_unordered(CONCURRENT_SCRAPES).collect().await;

        let mut sighting = Sighting::default();
        for (role, is_ready, (sample, troubles)) in scraped.into_iter().flatten() {
            // Whichever pod answers first, so that the status stays the same while they differ.
            sighting.database = sighting.database.max(sample.database.clone());
            if !is_ready {
                sighting.start_up_troubles.extend(troubles);
            } else if role == Role::Ingest {
                sighting.samples.push(sample);
                sighting.troubles.extend(troubles);
            }
        }
        sighting
    }
}

type Selectors = [(Role, BTreeMap<String, String>); 2];
