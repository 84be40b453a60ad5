//! Scrapes each instance's pods at its interval, outside any reconcile, and then asks for one.

pub mod failure;
mod pod;
mod scrape;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use auditorium_contract::{setting::DEFAULT_METRICS_PORT, trouble::Component};
use auditorium_crds::DatabaseStatus;
use futures::{StreamExt, channel::mpsc::UnboundedSender};
use jiff::Timestamp;
use kube::{
    ResourceExt,
    runtime::reflector::{ObjectRef, Store},
};
use tokio::time::MissedTickBehavior;
use tokio_util::task::AbortOnDropHandle;

pub use self::{pod::CachedPod, scrape::Scraper};
use crate::{
    children::{Role, selector_labels},
    instance::{Instance, PerInstance},
    scaling::sample::{History, ReceivedCount, Sample},
    trouble::Trouble,
};

const CONCURRENT_SCRAPES: usize = 32;

/// What one round of scraping found.
#[derive(Debug, Default)]
pub struct Observation {
    /// From the ready pods that ingest.
    pub samples: Vec<Sample>,
    /// What those report.
    pub ingest_troubles: Vec<Trouble>,
    /// What any pod reports, or Kubernetes about it.
    pub troubles: Vec<Trouble>,
    /// From every pod that has answered.
    pub received_counts: Vec<ReceivedCount>,
    pub database: Option<DatabaseStatus>,
    /// From the ready pods.
    pub histories: Vec<History>,
}

impl Observation {
    /// Adds what one pod has answered.
    fn add(&mut self, role: Role, pod: &CachedPod, sample: Sample, troubles: Vec<Trouble>) {
        // Whichever pod answers first, so that the status stays the same while they differ.
        self.database = self.database.take().max(sample.database.clone());
        self.received_counts.push(sample.received_count());
        if pod.is_ready() {
            self.histories.push(sample.history);
        }
        if pod.is_ready() && role == Role::Ingest {
            self.samples.push(sample);
            self.ingest_troubles.extend(troubles.clone());
        }
        self.troubles.extend(troubles.into_iter().map(|trouble| {
            let is_essential = trouble.component.parse().is_ok_and(|it| Component::ESSENTIAL.contains(&it));
            Trouble { pod: pod.name_any(), blocks_start: is_essential && !pod.is_ready(), ..trouble }
        }));
    }
}

pub struct Observers {
    pub pods: Store<CachedPod>,
    pub scraper: Scraper,
    pub reconcile_requests: UnboundedSender<ObjectRef<Instance>>,
    pub running: PerInstance<Observer>,
}

pub struct Observer {
    interval: Duration,
    latest: Option<Observation>,
    _task: AbortOnDropHandle<()>,
}

impl Observers {
    /// Sees to it that the instance is being observed, and gives what has been seen since the last call.
    pub fn take_latest(self: &Arc<Self>, instance: &Instance, interval: Duration) -> Option<Observation> {
        let mut running = self.running.lock();
        if let Some(observer) = running.get_mut(&instance.key()).filter(|observer| observer.interval == interval) {
            return observer.latest.take();
        }
        let selectors = [Role::Ingest, Role::Api].map(|role| (role, selector_labels(instance, role)));
        let task = tokio::spawn(self.clone().run(instance.key(), selectors, interval));
        running.insert(instance.key(), Observer { interval, latest: None, _task: AbortOnDropHandle::new(task) });
        None
    }

    pub fn stop(&self, instance: &Instance) {
        self.running.lock().remove(&instance.key());
    }

    async fn run(self: Arc<Self>, key: ObjectRef<Instance>, selectors: Selectors, interval: Duration) {
        let _ = self.pods.wait_until_ready().await;
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let observation = self.scrape_pods(&key, &selectors).await;
            self.running.lock().entry(key.clone()).and_modify(|observer| observer.latest = Some(observation));
            // The receiver goes only when the operator stops.
            let _ = self.reconcile_requests.unbounded_send(key.clone());
        }
    }

    async fn scrape_pods(&self, key: &ObjectRef<Instance>, selectors: &Selectors) -> Observation {
        let (mut observation, mut scrapes) = (Observation::default(), Vec::new());
        for pod in self.pods.state().into_iter().filter(|pod| pod.metadata.namespace == key.namespace) {
            let selected = selectors
                .iter()
                .find(|(_, labels)| labels.iter().all(|(name, value)| pod.labels().get(name) == Some(value)));
            let Some(&(role, _)) = selected else { continue };
            observation.troubles.extend(failure::of_pod(&pod, Timestamp::now()));
            let Some(ip) = pod.address() else { continue };
            scrapes.push(async move {
                let scraped = self.scraper.scrape(&pod.uid()?, (ip, DEFAULT_METRICS_PORT).into()).await?;
                Some((role, pod, scraped))
            });
        }
        let scraped: Vec<_> = futures::stream::iter(scrapes).buffer_unordered(CONCURRENT_SCRAPES).collect().await;
        for (role, pod, (sample, troubles)) in scraped.into_iter().flatten() {
            observation.add(role, &pod, sample, troubles);
        }
        observation
    }
}

type Selectors = [(Role, BTreeMap<String, String>); 2];

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_pods_trouble_is_seen_and_only_a_ready_ingesting_pod_is_measured() {
        for (role, ready, component, expected) in [
            (Role::Ingest, "True", "Search", (1, false)),
            (Role::Api, "True", "Queries", (0, false)),
            (Role::Api, "False", "Database", (0, true)),
            (Role::Ingest, "False", "Ownership", (0, false)),
        ] {
            let pod =
                json!({"metadata": {"name": "p"}, "status": {"conditions": [{"type": "Ready", "status": ready}]}});
            let (mut observation, troubles) = (Observation::default(), vec![Trouble::new(component, "Error", "why")]);
            observation.add(role, &serde_json::from_value(pod).unwrap(), Sample::default(), troubles);
            assert_eq!((observation.samples.len(), observation.troubles[0].blocks_start), expected, "{component}");
        }
    }
}
