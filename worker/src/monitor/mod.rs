//! How the worker shows its state: logs, metrics, trouble and probes.

mod cpu;
mod fault;
pub mod logging;
pub mod metrics;
pub mod probes;
mod trouble;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize},
    },
};

pub use auditorium_contract::trouble::{Component, Reason};

use self::metrics::Metrics;
pub use self::{
    fault::{Fault, unless},
    trouble::backoff,
};
use crate::memory::Budget;

/// What every part of the worker reports to.
#[derive(Debug)]
pub struct Monitor {
    /// The Prometheus metrics.
    pub metrics: Metrics,
    /// True from the first successful set-up until shutdown; an outage does not clear it.
    pub ready: AtomicBool,
    /// True while the process uses about all the CPU that it may.
    pub is_cpu_bound: AtomicBool,
    /// True while the worker's regular sign of life cannot be written. Even an idle worker knows that.
    pub(crate) is_database_down: AtomicBool,
    /// How many other workers of this instance drain the queue.
    pub(crate) other_receivers: AtomicUsize,
    /// How much memory each part may hold.
    pub(crate) budget: Budget,
    /// The bytes that the process holds, or 0 if that is not measured.
    pub(crate) memory_held: AtomicUsize,
    troubles: Mutex<BTreeMap<Component, Fault>>,
    retrying: Mutex<BTreeMap<Component, usize>>,
}

impl Monitor {
    /// A monitor with nothing to report yet.
    pub fn new() -> prometheus::Result<Arc<Self>> {
        Self::with_budget(Budget::default())
    }

    pub(crate) fn with_budget(budget: Budget) -> prometheus::Result<Arc<Self>> {
        let metrics = Metrics::new()?;
        for (part, bytes) in budget.parts() {
            metrics.memory_budget.with_label_values(&[part]).set(bytes as i64);
        }
        Ok(Arc::new(Self {
            metrics,
            budget,
            ready: AtomicBool::new(false),
            is_cpu_bound: AtomicBool::new(false),
            is_database_down: AtomicBool::new(false),
            other_receivers: AtomicUsize::new(0),
            memory_held: AtomicUsize::new(0),
            troubles: Mutex::default(),
            retrying: Mutex::default(),
        }))
    }
}
