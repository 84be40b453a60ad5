//! The real servers, and the stand-ins that run as processes.

mod azurite;
mod minio;
mod mongo;
mod prometheus;
mod rabbit;
mod service_bus;
mod sql_server;

use anyhow::Context;
use tokio::net::TcpStream;

pub use self::{
    azurite::Azurite, minio::Minio, mongo::Mongo, prometheus::Prometheus, rabbit::Rabbit,
    service_bus::ServiceBusStandIn, sql_server::SqlServerStandIn,
};

/// Where servers listen, outside the test cluster.
pub const LOOPBACK: &str = "127.0.0.1";

pub(crate) async fn wait_for_port(name: &str, ip: &str, port: u16) {
    crate::insist(|| async { TcpStream::connect((ip, port)).await.context(format!("{name} does not listen")) }).await;
}
