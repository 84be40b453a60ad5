//! Outages: reporting them once, and trying again until they end.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::{Component, Fault, Monitor};
use crate::lock;

/// The waits between attempts: jittered, doubling from 50 ms to 4 s, without end.
pub fn backoff() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(4))
        .with_jitter()
        .without_max_times()
        .build()
}

/// From its first failure until it is dropped, its component is in trouble, whatever else of that succeeds.
pub struct Retries<'a> {
    monitor: &'a Monitor,
    component: Component,
    waits: Option<ExponentialBackoff>,
}

impl Retries<'_> {
    /// Reports a failed attempt, and waits for the next.
    pub async fn pause_after(&mut self, fault: &Fault) {
        let waits = self.waits.get_or_insert_with(|| {
            *lock(&self.monitor.retrying).entry(self.component).or_default() += 1;
            backoff()
        });
        self.monitor.pause_after(self.component, fault, waits.next()).await;
    }
}

impl Drop for Retries<'_> {
    fn drop(&mut self) {
        if self.waits.is_some() {
            lock(&self.monitor.retrying).entry(self.component).and_modify(|count| *count -= 1);
            self.monitor.clear(self.component);
        }
    }
}

impl Monitor {
    /// Notes that `component` is in trouble. It is logged when it begins and when its reason changes.
    pub fn report(&self, component: Component, fault: &Fault) {
        let mut troubles = lock(&self.troubles);
        let earlier = troubles.insert(component, fault.clone());
        if earlier.as_ref().is_none_or(|earlier| earlier.reason != fault.reason) {
            tracing::warn!(%component, reason = %fault.reason, "{fault}");
            earlier.inspect(|earlier| self.show(component, earlier, 0));
            self.show(component, fault, 1);
        }
    }

    /// Notes that `component` works, unless something of it is still being retried.
    pub fn clear(&self, component: Component) {
        if lock(&self.retrying).get(&component).is_some_and(|&count| count > 0) {
            return;
        }
        let mut troubles = lock(&self.troubles);
        if let Some(fault) = troubles.remove(&component) {
            tracing::info!(%component, reason = %fault.reason, "recovered");
            self.show(component, &fault, 0);
        }
    }

    /// Reports or clears, as `outcome` says.
    pub fn note<T>(&self, component: Component, outcome: Result<T, Fault>) -> Option<T> {
        outcome.inspect(|_| self.clear(component)).inspect_err(|fault| self.report(component, fault)).ok()
    }

    /// What is wrong with `component` now.
    pub fn trouble(&self, component: Component) -> Option<Fault> {
        lock(&self.troubles).get(&component).cloned()
    }

    /// What is wrong now.
    pub fn troubles(&self) -> Vec<(Component, Fault)> {
        lock(&self.troubles).clone().into_iter().collect()
    }

    /// The state of one piece of work that may have to be tried again.
    pub fn retries(&self, component: Component) -> Retries<'_> {
        Retries { monitor: self, component, waits: None }
    }

    /// Repeats `attempt` until it succeeds.
    pub async fn insist<T, F>(&self, component: Component, mut attempt: impl FnMut() -> F) -> T
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut retries = self.retries(component);
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(fault) => retries.pause_after(&fault).await,
            }
        }
    }

    /// Reports a failed attempt, and waits for the next. The trouble stays until it is cleared.
    pub async fn pause_after(&self, component: Component, fault: &Fault, wait: Option<Duration>) {
        self.report(component, fault);
        self.metrics.retries.with_label_values(&[component.to_string(), fault.reason.to_string()]).inc();
        tokio::time::sleep(wait.unwrap_or_default()).await;
    }

    fn show(&self, component: Component, fault: &Fault, value: i64) {
        self.metrics.trouble.with_label_values(&[component.to_string(), fault.reason.to_string()]).set(value);
    }
}
