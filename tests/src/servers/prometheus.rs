//! A Prometheus.

use std::process::Command;

use serde_json::Value;

use super::LOOPBACK;
use crate::{
    process::{Daemon, free_port, installed, scratch},
    until,
};

/// A server that keeps what it scrapes until it is dropped.
pub struct Prometheus {
    url: String,
    started: i64,
    _daemon: Daemon,
}

impl Prometheus {
    /// Starts one with this configuration.
    pub async fn start(configuration: &Value) -> Self {
        let (folder, address) = (scratch("prometheus"), format!("{LOOPBACK}:{}", free_port(LOOPBACK)));
        std::fs::write(folder.join("prometheus.yaml"), configuration.to_string()).unwrap();
        let mut command = Command::new(installed("monitoring/bin/prometheus"));
        command.arg("--config.file").arg(folder.join("prometheus.yaml")).arg("--storage.tsdb.path").arg(&folder);
        let daemon = Daemon::start(command.args(["--web.listen-address", &address]), &folder.join("prometheus.log"));
        let url = format!("http://{address}");
        let ready = async || crate::http().get(format!("{url}/-/ready")).send().await;
        until("Prometheus", async || ready().await.is_ok_and(|answer| answer.status().is_success())).await;
        Self { url, started: jiff::Timestamp::now().as_second(), _daemon: daemon }
    }

    /// Whether a query has had a result at any time since the start. It must be valid.
    pub async fn has_answered(&self, query: &str) -> bool {
        let (start, end) = (self.started.to_string(), jiff::Timestamp::now().as_second().to_string());
        let request = crate::http().get(format!("{}/api/v1/query_range", self.url));
        let request = request.query(&[("query", query), ("start", &start), ("end", &end), ("step", "1")]);
        let answer: Value = request.send().await.unwrap().json().await.unwrap();
        assert_eq!(answer["status"], "success", "{query}: {answer}");
        answer["data"]["result"][0].is_object()
    }
}
