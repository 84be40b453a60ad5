//! The stand-in for SQL Server, which is in `stand-ins/sql-server`.

use std::process::Command;

use super::{LOOPBACK, wait_for_port};
use crate::{
    brokers::Postgres,
    certificates,
    process::{Daemon, free_port, installed, scratch, test_file},
};

/// A server with the databases `bus` and `sales`.
pub struct SqlServerStandIn {
    /// Its port.
    pub port: u16,
    /// A port that redirects each login to the other.
    pub gateway_port: u16,
    /// A further loopback address, where the SQL Server Browser knows it as the instance `Shop`.
    pub ip: String,
    /// What runs its statements.
    pub engine: Postgres,
    _daemon: Daemon,
}

impl SqlServerStandIn {
    /// Starts one.
    pub async fn start() -> Self {
        let (engine, [port, gateway_port]) = (Postgres::start().await, [LOOPBACK; 2].map(free_port));
        // The Browser's port is fixed, so each has an address of its own.
        let ip = format!("127.14.{}.{}", port / 250, port % 250 + 1);
        let mut command = Command::new(installed("stand-ins/bin/python"));
        command.arg("-B").arg(test_file("stand-ins/sql-server"));
        command.args([
            &ip,
            &port.to_string(),
            &gateway_port.to_string(),
            &certificates::shared().server,
            &engine.url(),
        ]);
        let daemon = Daemon::start(&command, &scratch("sql-server").join("log"));
        wait_for_port("the SQL Server stand-in", LOOPBACK, port).await;
        Self { port, gateway_port, ip, engine, _daemon: daemon }
    }

    /// A connection string for it, or for a link to it on `port`.
    pub fn connection_string(port: u16) -> String {
        format!("Server=tcp:{LOOPBACK},{port};Database=bus;User ID=bus;Password=hunter2;TrustServerCertificate=True")
    }
}
