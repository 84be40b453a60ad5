//! An `audit-worker` process.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::Signal;
use serde_json::Value;

use crate::{
    Api, eventually,
    process::{Process, built, free_port, scratch},
    servers::LOOPBACK,
    until,
};

/// A worker on loopback. It is killed when dropped, and its log is shown if the test is failing.
pub struct Worker {
    /// Its API.
    pub api: Api,
    probes: String,
    log: PathBuf,
    child: Child,
}

impl Worker {
    /// Starts one with these arguments and only these variables; a later variable replaces an earlier one.
    pub fn spawn(arguments: &[&str], settings: &[(&str, &str)]) -> Self {
        let [port, metrics_port] = [LOOPBACK; 2].map(free_port);
        let log = scratch("worker").join("log");
        let output = File::create(&log).unwrap();
        let child = Command::new(built("audit-worker"))
            .args(arguments)
            .env_clear()
            .envs([("Port", port.to_string()), ("MetricsPort", metrics_port.to_string())])
            .envs(settings.iter().copied())
            .stdin(Stdio::null())
            .stderr(output.try_clone().unwrap())
            .stdout(output)
            .spawn()
            .unwrap();
        Self {
            api: Api::at(&format!("{LOOPBACK}:{port}")),
            probes: format!("http://{LOOPBACK}:{metrics_port}"),
            log,
            child,
        }
    }

    /// Waits until `/readyz` says so.
    pub async fn ready(mut self) -> Self {
        until("the worker to be ready", async || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the worker has exited");
            self.probe("/readyz").await.is_some_and(|(status, _)| status == 200)
        })
        .await;
        self
    }

    /// The status and text of a route on the metrics port, if it listens.
    pub async fn probe(&self, path: &str) -> Option<(u16, String)> {
        let response = self.api.http.get(format!("{}{path}", self.probes)).send().await.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    }

    /// The sum of the series of `auditorium_{name}` whose labels hold all of `labels`.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        self.probe("/metrics").await.map_or(0.0, |(_, text)| sum_of(&text, name, labels))
    }

    /// Waits until [`Self::metric`] is at least `least`.
    pub async fn wait_for_metric(&self, name: &str, labels: &[&str], least: usize) {
        until(&format!("{name}{labels:?} to reach {least}"), async || self.metric(name, labels).await >= least as f64)
            .await;
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The log's events with this message.
    pub fn events(&self, message: &str) -> Vec<Value> {
        let log = self.log();
        log.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|event| event["message"] == message)
            .collect()
    }

    /// Its process.
    pub fn process(&self) -> Process {
        Process(self.child.id())
    }

    /// Waits for it to end.
    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the worker to exit", async || self.child.try_wait().unwrap()).await
    }

    /// Sends SIGKILL, and waits until it has gone.
    pub async fn kill(&mut self) {
        self.process().signal(Signal::KILL);
        self.exit().await;
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub async fn stop(&mut self) {
        self.process().signal(Signal::TERM);
        assert!(self.exit().await.success());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- the worker's log ends:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(6000))..]
            );
        }
    }
}

/// The sum of the series of `auditorium_{name}`, in Prometheus text, whose labels hold all of `labels`.
pub fn sum_of(text: &str, name: &str, labels: &[&str]) -> f64 {
    let samples =
        text.lines().filter_map(|line| line.strip_prefix("auditorium_")?.strip_prefix(name)?.rsplit_once(' '));
    let wanted = |series: &str| {
        (series.is_empty() || series.starts_with('{')) && labels.iter().all(|label| series.contains(label))
    };
    samples.filter(|(series, _)| wanted(series)).fold(0.0, |sum, (_, value)| sum + value.parse::<f64>().unwrap())
}
