//! The stand-in for Azure Service Bus, which is in `stand-ins/service-bus`.

use std::process::Command;

use serde_json::{Value, json};

use super::{LOOPBACK, wait_for_port};
use crate::{
    certificates, insist,
    process::{Daemon, free_port, installed, scratch, test_file},
};

/// A namespace. Its policies are `manage`, `listen`, `send`, and `use`, which may listen and send.
pub struct ServiceBusStandIn {
    /// For AMQP without TLS.
    pub port: u16,
    /// For AMQP with TLS.
    pub tls_port: u16,
    /// For management and WebSockets, with TLS.
    pub https_port: u16,
    http_port: u16,
    _daemon: Daemon,
}

impl ServiceBusStandIn {
    /// Starts one.
    pub async fn start() -> Self {
        let ports @ [port, tls_port, http_port, https_port] = [LOOPBACK; 4].map(free_port);
        let mut command = Command::new(installed("azurite/bin/node"));
        command.arg(test_file("stand-ins/service-bus/main.js")).env("NODE_PATH", installed("rhea/node_modules"));
        command.args(ports.map(|port| port.to_string())).arg(&certificates::shared().server);
        let daemon = Daemon::start(&command, &scratch("service-bus").join("log"));
        wait_for_port("the Service Bus stand-in", LOOPBACK, port).await;
        Self { port, tls_port, https_port, http_port, _daemon: daemon }
    }

    /// A connection string without TLS, as for Microsoft's emulator, with AMQP on `port`.
    pub fn plain(&self, policy: &str, port: u16) -> String {
        format!("{};UseDevelopmentEmulator=true;ManagementPort={}", with_key(policy, port), self.http_port)
    }

    /// A connection string with TLS.
    pub fn secure(&self, policy: &str) -> String {
        format!("{};ManagementPort={}", with_key(policy, self.tls_port), self.https_port)
    }

    /// Changes what `state.js` lists, and returns all of that.
    pub async fn control(&self, changes: Value) -> Value {
        let request = || crate::http().post(format!("http://{LOOPBACK}:{}/$control", self.http_port)).json(&changes);
        insist(|| async { Ok(request().send().await?.json().await?) }).await
    }

    /// How often something has happened.
    pub async fn count(&self, what: &str) -> u64 {
        self.control(json!({})).await["counts"][what].as_u64().unwrap()
    }
}

fn with_key(policy: &str, port: u16) -> String {
    format!("Endpoint=sb://{LOOPBACK}:{port}/;SharedAccessKeyName={policy};SharedAccessKey=hunter2=")
}
