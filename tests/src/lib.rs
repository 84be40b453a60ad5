//! Real servers and real worker processes, for the tests, the benchmark and the demo.
//!
//! Everything listens on loopback or in the test cluster's own network, and ends with the process that started it.

#![expect(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a broken test rig should stop at once")]

pub mod api;
pub mod brokers;
pub mod browser;
pub mod certificates;
pub mod cluster;
pub mod dump;
pub mod faults;
pub mod incident;
pub mod issuer;
pub mod large;
pub mod link;
pub mod messages;
mod metrics;
pub mod old_instance;
pub mod process;
pub mod publisher;
pub mod queue;
pub mod rig;
pub mod servers;
pub mod stand_in;
pub mod strict;
pub mod token_server;
pub mod waiting;
pub mod witness;
pub mod worker;

pub use self::{
    api::Api,
    messages::{Message, workload},
    publisher::{Pace, Publisher},
    queue::Queue,
    rig::{AnyRig, Rig},
    servers::{Azurite, Minio, Mongo, Rabbit},
    waiting::{eventually, insist, until},
    worker::Worker,
};

/// Publishes in rounds until `work` has ended. The last round is finished, so that the count is exact.
pub async fn while_publishing<T>(work: impl Future<Output = T>, mut round: impl AsyncFnMut()) -> T {
    let has_ended = std::cell::Cell::new(false);
    let work = async {
        let outcome = work.await;
        has_ended.set(true);
        outcome
    };
    let rounds = async {
        while !has_ended.get() {
            round().await;
        }
    };
    tokio::join!(work, rounds).0
}

/// `short` in `make test`, and `full` in `make soak`, which runs the field cases as they are in the field.
pub fn sized<T>(short: T, full: T) -> T {
    if std::env::var_os("AUDITORIUM_FULL_SIZE").is_some() { full } else { short }
}

/// A name that no other test uses.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}

/// An HTTP client that goes through no proxy.
pub fn http() -> reqwest::Client {
    client_builder().build().unwrap()
}

/// The same, to be changed further.
pub fn client_builder() -> reqwest::ClientBuilder {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let authority = reqwest::Certificate::from_pem(&std::fs::read(&certificates::shared().ca).unwrap()).unwrap();
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([authority])
        .timeout(waiting::PATIENCE)
}
