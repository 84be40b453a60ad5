//! An `audit-worker` process.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::Mutex,
};

use rustix::process::Signal;
use serde_json::Value;

pub use crate::metrics::sum_of;
use crate::{
    Api, eventually,
    process::{Process, built, free_port, scratch},
    servers::LOOPBACK,
    until,
};

/// A worker with this setting takes over from a silent one in 2 s, not 12. So no other may be running.
pub const QUICK_TAKEOVER: (&str, &str) = ("AUDITORIUM_ROUND_MS", "330");
/// A worker with this setting seals messages as early as it may.
pub const SEAL_SOON: (&str, &str) = ("Archive_After", "10s");
/// A worker with this setting may erase messages, and apply the retention.
pub const ALLOW_ERASURE: (&str, &str) = ("Api_AllowErasure", "true");
/// A worker with this setting gives up on a silent RabbitMQ after 10 s, not 25.
pub const SHORT_SILENCE: (&str, &str) = ("AUDITORIUM_BROKER_SILENCE_MS", "10000");

/// Not a setting of the worker: it names another program to run, such as that of an earlier release.
pub const PROGRAM: &str = "AUDITORIUM_PROGRAM";

/// Whatever a test gets wrong, its worker asks no cloud's metadata service.
const NO_METADATA_SERVICE: [(&str, &str); 2] =
    [("AWS_EC2_METADATA_DISABLED", "true"), ("AZURE_POD_IDENTITY_AUTHORITY_HOST", "http://127.0.0.1:1")];

/// A worker on loopback. It is killed when dropped, and its log is shown if the test is failing.
pub struct Worker {
    /// Its API.
    pub api: Api,
    probes: String,
    log: PathBuf,
    child: Mutex<Child>,
}

impl Worker {
    /// Starts one with these arguments and only these variables; a later variable replaces an earlier one.
    pub fn spawn(arguments: &[&str], settings: &[(&str, &str)]) -> Self {
        let [port, metrics_port] = [LOOPBACK; 2].map(free_port);
        let log = scratch("worker").join("log");
        let output = File::create(&log).unwrap();
        let other = settings.iter().find(|(name, _)| *name == PROGRAM).map(|(_, path)| PathBuf::from(path));
        let child = Command::new(other.unwrap_or_else(|| built("audit-worker")))
            .args(arguments)
            .env_clear()
            .envs([("Port", port.to_string()), ("MetricsPort", metrics_port.to_string())])
            .envs(NO_METADATA_SERVICE)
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
            child: child.into(),
        }
    }

    /// Waits until `/readyz` says so.
    pub async fn ready(self) -> Self {
        until("the worker to be ready", async || self.answer("/readyz").await.0 == 200).await;
        self
    }

    /// [`Self::probe`] once the worker listens. A worker that has exited fails the test.
    async fn answer(&self, path: &str) -> (u16, String) {
        eventually("the worker to listen", async || {
            assert_eq!(self.status(), None, "the worker has exited");
            self.probe(path).await
        })
        .await
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    /// The status and text of a route on the metrics port, if it listens.
    pub async fn probe(&self, path: &str) -> Option<(u16, String)> {
        let response = self.api.http.get(format!("{}{path}", self.probes)).send().await.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    }

    /// The sum of the series of `auditorium_{name}` whose labels hold all of `labels`.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let (status, text) = self.answer("/metrics").await;
        assert_eq!(status, 200, "{text}");
        sum_of(&text, name, labels)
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
        Process(self.child.lock().unwrap().id())
    }

    /// Waits for it to end.
    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the worker to exit", async || self.status()).await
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
        if let Ok(child) = self.child.get_mut() {
            let _ = (child.kill(), child.wait());
        }
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- the worker's log ends:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(6000))..]
            );
        }
    }
}
