//! Metrics by OTLP, as a collector on OpenTelemetry's own definitions receives them.

use std::{fs, path::PathBuf, process::Command};

use auditorium_tests::{
    Message, Rig, eventually,
    process::{Daemon, free_port, installed, scratch, test_file},
    servers::LOOPBACK,
    until,
};
use serde_json::Value;

struct Collector {
    grpc: String,
    http: String,
    log: PathBuf,
    _daemon: Daemon,
}

impl Collector {
    fn start() -> Self {
        let (ports, log) = ([LOOPBACK; 2].map(free_port), scratch("collector").join("log"));
        let mut command = Command::new(installed("witnesses/bin/python"));
        command.arg(test_file("witnesses/otlp.py")).args(ports.map(|port| port.to_string()));
        let [grpc, http] = ports.map(|port| format!("http://{LOOPBACK}:{port}"));
        Self { grpc, http, _daemon: Daemon::start(&command, &log), log }
    }

    /// One metric as each export of a service has it.
    fn received(&self, service: &str, protocol: &str, name: &str) -> Vec<Value> {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let exports = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let own = exports.filter(|it| it["protocol"] == protocol).map(|it| it["resourceMetrics"][0].clone());
        let own = own.filter(|it| it["resource"].to_string().contains(&format!("\"{service}\"")));
        let metric =
            |it: Value| it["scopeMetrics"][0]["metrics"].as_array()?.iter().find(|it| it["name"] == name).cloned();
        own.filter_map(metric).collect()
    }
}

fn total(metric: &Value) -> f64 {
    metric["sum"]["dataPoints"].as_array().unwrap().iter().map(|point| point["asDouble"].as_f64().unwrap()).sum()
}

#[tokio::test]
async fn each_protocol_delivers_the_metrics_and_the_last_are_sent_on_stopping() {
    let (rig, collector) = (Rig::new().await, Collector::start());
    let rig = rig.with(&[("OTEL_EXPORTER_OTLP_HEADERS", "x-key=hunter%202"), ("OTEL_METRIC_EXPORT_INTERVAL", "300")]);
    let stored = "auditorium_messages_stored_total";
    for (protocol, endpoint, more) in [
        ("grpc", &collector.grpc, ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")),
        ("http/protobuf", &collector.http, ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta")),
        ("http/json", &collector.http, ("OTEL_METRIC_EXPORT_INTERVAL", "3600000")),
    ] {
        let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", &**endpoint), ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol), more];
        let mut worker = rig.worker(&[&variables[..], &[("OTEL_SERVICE_NAME", "shop")]].concat()).await;
        rig.queue.publish(Message::many(protocol, 7)).await;
        worker.wait_for_metric("messages_stored_total", &[], 7).await;
        let received = || collector.received("shop", protocol, stored);
        until("two exports", async || protocol == "http/json" || received().len() >= 2).await;
        worker.stop().await;

        let (exports, is_delta) = (received(), more.1 == "Delta");
        let last = exports.last().unwrap();
        assert_eq!(if is_delta { exports.iter().map(total).sum() } else { total(last) }, 7.0, "{protocol}");
        assert_eq!(last["sum"]["aggregationTemporality"] == "AGGREGATION_TEMPORALITY_DELTA", is_delta);
    }

    let histogram = collector.received("shop", "http/json", "auditorium_write_duration_seconds").pop().unwrap();
    let number = |text: &Value| text.as_str().unwrap().parse::<u64>().unwrap();
    let point = &histogram["histogram"]["dataPoints"][0];
    let buckets = point["bucketCounts"].as_array().unwrap();
    assert_eq!(buckets.len(), point["explicitBounds"].as_array().unwrap().len() + 1);
    assert_eq!(buckets.iter().map(number).sum::<u64>(), number(&point["count"]));
}

#[tokio::test]
async fn a_collector_that_refuses_or_a_wrong_variable_is_reported_and_holds_up_nothing() {
    let (rig, collector) = (Rig::new().await, Collector::start());
    let rig = rig.with(&[("OtlpEndpointUrl", &collector.grpc), ("OTEL_METRIC_EXPORT_INTERVAL", "300")]);
    let cases = [("x-key=hunter3", "the gRPC status is 16"), ("hunter3", "OTEL_EXPORTER_OTLP_HEADERS cannot be read")];
    for (stored, (headers, expected)) in cases.into_iter().enumerate() {
        let mut worker = rig.worker(&[("OTEL_EXPORTER_OTLP_HEADERS", headers)]).await;
        rig.queue.publish([Message::good(expected)]).await;
        worker.api.wait_for(stored + 1).await;
        eventually(expected, async || worker.log().find(expected)).await;
        assert!(worker.metric("trouble", &["Telemetry"]).await == 1.0 && !worker.log().contains("hunter"));
        worker.stop().await;
    }
}
