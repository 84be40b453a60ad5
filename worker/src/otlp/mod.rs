//! Sends the metrics to a collector by OTLP, beside serving them to Prometheus.
//!
//! OpenTelemetry's own exporter takes only the instruments of its SDK, so each metric would have to exist twice.

mod collector;
mod convert;

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use opentelemetry_proto::tonic::{
    collector::metrics::v1::ExportMetricsServiceRequest,
    common::v1::InstrumentationScope,
    metrics::v1::{AggregationTemporality, ResourceMetrics, ScopeMetrics},
    resource::v1::Resource,
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub use self::collector::{CollectorSettings, Protocol};
use self::{collector::Collector, convert::Reading};
use crate::monitor::{Component, Monitor};

pub struct OtlpSettings {
    pub collector: CollectorSettings,
    pub interval: Duration,
    /// Whether counts are those since the last export, and not since the start.
    pub sends_deltas: bool,
    /// What says whose metrics they are.
    pub resource: Vec<(String, String)>,
}

/// Exports at each interval, and once more after `stop`. A failure is reported, and holds up nothing else.
pub async fn export(settings: OtlpSettings, monitor: Arc<Monitor>, stop: CancellationToken) {
    let OtlpSettings { collector, interval, sends_deltas, resource } = settings;
    let Some(collector) = monitor.note(Component::Telemetry, Collector::new(collector)) else { return };
    let temporality = if sends_deltas { AggregationTemporality::Delta } else { AggregationTemporality::Cumulative };
    let attributes = resource.iter().map(|(key, text)| convert::attribute(key, text)).collect();
    let resource = Some(Resource { attributes, ..Resource::default() });
    let scope =
        Some(InstrumentationScope { name: "auditorium".into(), version: crate::VERSION.into(), ..Default::default() });
    let mut start = Reading { families: Vec::new(), time: now() };
    let mut is_last = false;
    while !is_last {
        is_last = stop.run_until_cancelled(sleep(interval)).await.is_none();
        let end = Reading { families: monitor.metrics.gather(), time: now() };
        let metrics = convert::metrics(&start, &end, temporality);
        let scope_metrics = vec![ScopeMetrics { scope: scope.clone(), metrics, ..ScopeMetrics::default() }];
        let resource_metrics =
            vec![ResourceMetrics { resource: resource.clone(), scope_metrics, ..Default::default() }];
        let outcome = collector.send(&ExportMetricsServiceRequest { resource_metrics }).await;
        // After a failure, the next delta covers this one too.
        if monitor.note(Component::Telemetry, outcome).is_some() && sends_deltas {
            start = end;
        }
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
