//! The operator's Prometheus metrics. Their names and meanings are in the contract.

use std::sync::atomic::{AtomicBool, Ordering};

use auditorium_contract::metric::{Metric, operator::*};
use auditorium_crds::AuditInstanceStatus;
use prometheus::{IntGaugeVec, Opts, Registry, Result, TextEncoder};

use crate::{instance::PerInstance, scaling::Decision};

/// What the metrics are made from when they are asked for, so that a deleted instance leaves no series behind.
#[derive(Default)]
pub struct Metrics {
    /// Whether this operator is the one at work.
    pub is_leader: AtomicBool,
    pub(crate) instances: PerInstance<(AuditInstanceStatus, Option<Decision>)>,
}

impl Metrics {
    /// Everything, in Prometheus's text format.
    pub fn render(&self) -> Result<String> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let gauge = |metric: Metric| {
            let gauge = IntGaugeVec::new(Opts::new(metric.name, metric.help), metric.labels)?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };
        gauge(LEADER)?.with_label_values::<&str>(&[]).set(self.is_leader.load(Ordering::Relaxed).into());
        let [conditions, desired, recommended, reasons] =
            [gauge(CONDITION)?, gauge(DESIRED_REPLICAS)?, gauge(RECOMMENDED_REPLICAS)?, gauge(SCALING_REASON)?];

        for (key, (status, recommendation)) in self.instances.lock().iter() {
            let (namespace, name) = (key.namespace.as_deref().unwrap_or_default(), key.name.as_str());
            for condition in status.conditions.iter().filter(|condition| condition.status != "Unknown") {
                conditions
                    .with_label_values(&[namespace, name, &condition.type_])
                    .set((condition.status == "True").into());
            }
            if let Some(replicas) = status.desired_replicas {
                desired.with_label_values(&[namespace, name]).set(replicas.into());
            }
            if let Some(Decision { replicas, .. }) = *recommendation {
                recommended.with_label_values(&[namespace, name]).set(replicas.into());
            }
            let fixed = status.scaling.as_ref().map(|scaling| scaling.reason.as_str());
            if let Some(reason) = recommendation.map(|decision| decision.reason.name()).or(fixed) {
                reasons.with_label_values(&[namespace, name, reason]).set(1);
            }
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}
