//! Drains an NServiceBus audit queue into MongoDB, and serves the API of a ServiceControl Audit instance.
//!
//! The modules follow the data. Each may import only from the lines below its own, and a test holds it to that:
//!
//! ```text
//! command                    wires the rest together, for each flag of the command line
//! settings                   reads the environment, and builds each module's own configuration
//! api, import, otlp          answer ServiceControl and ServicePulse, copy another instance, and send metrics
//! pipeline                   takes messages in batches from the queue to storage
//! outbox                     sends what follows from a stored message
//! storage                    opens the database, the engine and the bodies together, and looks after them
//! search                     the query types, and the two engines
//! store, bodies, transport   MongoDB, the batches of bodies, and the queueing systems
//! objects                    Blob storage and S3, behind one interface
//! net                        connection strings, TLS, Microsoft Entra, and Azure and AWS accounts
//! monitor                    logs, metrics, troubles and probes
//! memory                     the budget that bounds what each part holds
//! message                    what a message means; pure
//! timing                     the long waits that tests shorten
//! ```

pub mod api;
pub mod bodies;
pub mod command;
mod compat;
mod import;
mod memory;
pub mod message;
pub mod monitor;
mod net;
mod objects;
mod otlp;
pub mod outbox;
pub mod pipeline;
#[cfg(test)]
mod references;
mod sabotage;
pub mod search;
pub mod settings;
pub mod storage;
pub mod store;
mod timing;
pub mod transport;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::compat::{azure, key_values, tls};

/// This release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Every mutex here guards a value that is whole between any two statements, so poisoning means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A task that died would hold its messages for ever. Ending the process gets them redelivered or taken over.
fn propagate_panic(outcome: Result<(), tokio::task::JoinError>) {
    if let Err(Ok(panic)) = outcome.map_err(tokio::task::JoinError::try_into_panic) {
        std::panic::resume_unwind(panic);
    }
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
