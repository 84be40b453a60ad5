//! Outages: naming them, reporting them once, and trying again until they end.

use std::{fmt, time::Duration};

use auditorium_contract::choice;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::Monitor;
use crate::lock;

choice! {
    /// A part of the worker that can be in trouble.
    #[derive(PartialOrd, Ord)]
    pub enum Component {
        /// Receiving from the broker.
        Transport,
        /// The guard against the broker dropping redelivered messages.
        DeliveryLimit,
        /// Sending what follows from a stored message.
        Sending,
        /// Reporting to the ServiceControl primary.
        Primary,
        /// MongoDB.
        Database,
        /// Uploading to Blob storage.
        Bodies,
        /// Deleting expired blobs.
        BodyExpiry,
        /// Building the search index.
        Indexing,
        /// The completeness of searches.
        Search,
        /// Fetching the keys that tokens are signed with.
        Authority,
    }
}

/// A failure that is no fault of any message. It holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// A stable PascalCase word, for metrics.
    pub reason: &'static str,
    /// What failed and what to do.
    pub message: String,
}

impl Fault {
    /// The reason when the database is a product that cannot be used.
    pub const UNUSABLE_PRODUCT: &str = "UnusableProduct";
    /// The reason when a later release has changed the stored format.
    pub const NEWER_FORMAT: &str = "NewerFormat";

    /// The reason when the broker will never take a certain message.
    pub const UNSENDABLE: &str = "Unsendable";
    /// The reason when a queue does not exist.
    pub const QUEUE_NOT_FOUND: &str = "QueueNotFound";
    /// The reason when lists and searches miss stored messages.
    pub const INCOMPLETE: &str = "Incomplete";
    /// The reason when an answer would pass its limit.
    pub const TOO_LARGE: &str = "TooLarge";

    /// Whether no amount of waiting can help.
    pub fn is_final(&self) -> bool {
        [Self::UNUSABLE_PRODUCT, Self::NEWER_FORMAT].contains(&self.reason)
    }

    /// A fault with that reason and message.
    pub fn new(reason: &'static str, message: impl fmt::Display) -> Self {
        Self { reason, message: message.to_string() }
    }
}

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
            tracing::warn!(%component, reason = fault.reason, "{fault}");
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
            tracing::info!(%component, reason = fault.reason, "recovered");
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
        self.metrics.retries.with_label_values(&[&component.to_string(), fault.reason]).inc();
        tokio::time::sleep(wait.unwrap_or_default()).await;
    }

    fn show(&self, component: Component, fault: &Fault, value: i64) {
        self.metrics.trouble.with_label_values(&[&component.to_string(), fault.reason]).set(value);
    }
}
