//! A RabbitMQ node.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex},
};

use anyhow::Context;
use reqwest::Method;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{LOOPBACK, wait_for_port};
use crate::{
    certificates,
    process::{Daemon, Process, free_port, installed, scratch},
};

/// A broker with the management plugin and a TLS port. Its user is `guest`.
pub struct Rabbit {
    /// Its address.
    pub ip: String,
    /// Its AMQP port.
    pub port: u16,
    /// Its AMQP port with TLS.
    pub tls_port: u16,
    /// Its management port.
    pub management_port: u16,
    command: Command,
    folder: PathBuf,
    server: Mutex<Option<Daemon>>,
    _epmd: Daemon,
}

impl Rabbit {
    /// The broker that tests share.
    pub async fn shared() -> Arc<Self> {
        static SHARED: OnceCell<Arc<Rabbit>> = OnceCell::const_new();
        SHARED.get_or_init(async || Arc::new(Self::start_on(LOOPBACK).await)).await.clone()
    }

    /// Starts one on `ip`.
    pub async fn start_on(ip: &str) -> Self {
        let [port, tls_port, management_port] = [ip; 3].map(free_port);
        let [epmd_port, node_port] = [LOOPBACK; 2].map(free_port);
        let (folder, bin) = (scratch("rabbitmq"), installed("rabbitmq/bin"));
        let certificates::Certificates { ca, server, .. } = certificates::shared();
        let configuration = format!(
            "listeners.tcp.1 = {ip}:{port}\nlisteners.ssl.1 = {ip}:{tls_port}\n\
             management.tcp.ip = {ip}\nmanagement.tcp.port = {management_port}\n\
             ssl_options.cacertfile = {ca}\nssl_options.certfile = {server}\nssl_options.keyfile = {server}\n\
             ssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = false\n\
             ssl_cert_login_from = common_name\nauth_mechanisms.1 = PLAIN\nauth_mechanisms.2 = EXTERNAL\n\
             auth_mechanisms.3 = ANONYMOUS\n\
             loopback_users = none\nmax_message_size = 67108864\nlog.console = true\nlog.file = false\n"
        );
        fs::write(folder.join("rabbitmq.conf"), configuration).unwrap();
        fs::write(folder.join("plugins"), "[rabbitmq_management, rabbitmq_auth_mechanism_ssl].").unwrap();

        let log = folder.join("rabbitmq.log");
        let mut epmd = Command::new(bin.join("epmd"));
        let epmd = Daemon::start(epmd.args(["-address", LOOPBACK, "-port", &epmd_port.to_string()]), &log);
        wait_for_port("epmd", LOOPBACK, epmd_port).await;
        let mut command = Command::new(bin.join("rabbitmq-server"));
        command
            .env("PATH", format!("{}:/usr/bin:/bin", bin.display()))
            .env("HOME", &folder)
            .env("ERL_EPMD_PORT", epmd_port.to_string())
            .env("RABBITMQ_NODENAME", "rabbit@localhost")
            .env("RABBITMQ_DIST_PORT", node_port.to_string())
            .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}")
            .env("RABBITMQ_CONFIG_FILE", folder.join("rabbitmq.conf"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", folder.join("plugins"))
            .env("RABBITMQ_MNESIA_BASE", &folder)
            .env("RABBITMQ_LOG_BASE", &folder)
            .env("RABBITMQ_PID_FILE", folder.join("pid"));
        let rabbit =
            Self { ip: ip.into(), port, tls_port, management_port, command, folder, server: None.into(), _epmd: epmd };
        rabbit.restart().await;
        rabbit
    }

    /// Kills it with SIGKILL, and starts it again on the same data.
    pub async fn restart(&self) {
        self.server.lock().unwrap().take();
        // Its ports would not tell: the killed machine still listens for a moment.
        let log = self.folder.join("rabbitmq.log");
        let starts = || String::from_utf8_lossy(&fs::read(&log).unwrap()).matches("Server startup complete").count();
        let before = starts();
        *self.server.lock().unwrap() = Some(Daemon::start(&self.command, &log));
        crate::insist(|| std::future::ready((starts() > before).then_some(()).context("RabbitMQ has not started")))
            .await;
    }

    /// The Erlang machine.
    pub fn process(&self) -> Process {
        Process(fs::read_to_string(self.folder.join("pid")).unwrap().trim().parse().unwrap())
    }

    /// Its AMQP URL.
    pub fn url(&self) -> String {
        format!("amqp://guest:guest@{}:{}", self.ip, self.port)
    }

    /// A worker's connection string, which also names the management API.
    pub fn connection_string(&self) -> String {
        self.connection_string_through(self.port)
    }

    /// The same, for AMQP on another port.
    pub fn connection_string_through(&self, port: u16) -> String {
        format!("host={0}:{port};ManagementApiUrl=http://{0}:{1}", self.ip, self.management_port)
    }

    /// Calls the management API. `None` if it refuses.
    pub async fn manage(&self, method: Method, path: &str, body: Option<Value>) -> Option<Value> {
        let url = format!("http://{}:{}/api/{path}", self.ip, self.management_port);
        let request = crate::http().request(method, url).basic_auth("guest", Some("guest"));
        let response = body.iter().fold(request, |request, body| request.json(body)).send().await.unwrap();
        Some(response.error_for_status().ok()?.json().await.unwrap_or(Value::Null))
    }
}
