//! The real servers.

mod azurite;
mod mongo;
mod prometheus;
mod rabbit;

pub use self::{azurite::Azurite, mongo::Mongo, prometheus::Prometheus, rabbit::Rabbit};

/// Where servers listen, outside the test cluster.
pub const LOOPBACK: &str = "127.0.0.1";

async fn wait_for_port(name: &str, ip: &str, port: u16) {
    crate::until(&format!("{name} to listen"), async || tokio::net::TcpStream::connect((ip, port)).await.is_ok()).await;
}
