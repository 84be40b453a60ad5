//! MongoDB: the stored format, and writes that return only once they are durable.

mod answers;
mod connect;
mod control;
mod deadline;
pub mod document;
mod durability;
mod entra;
mod erased;
mod error;
pub mod failed_imports;
mod format;
mod key_ranges;
mod lease;
mod load;
pub mod packing;
mod pending;
mod product;
mod records;
pub(crate) mod revisions;
pub(crate) mod sagas;
mod schema;
mod sharding;
mod size;
mod url;
pub(crate) mod workers;
mod writes;

use std::{
    future::IntoFuture,
    sync::{
        Arc,
        atomic::{AtomicI32, AtomicI64},
    },
    time::Duration,
};

use auditorium_contract::backpressure::Cache;
use mongodb::{Collection, Database, bson::RawDocumentBuf, options::CollectionOptions};

pub(crate) use self::answers::SizeClass;
pub(crate) use self::error::timed_out;
pub(crate) use self::key_ranges::KeyRanges;
pub use self::{
    connect::DatabaseSettings,
    deadline::Deadline,
    lease::Lease,
    product::{Capabilities, Server},
    schema::Index,
    writes::Outcome,
};
use self::{control::Examples, durability::Durability, load::WriteClock, schema::Wanted};
use crate::monitor::{Component, Fault, Monitor};

/// The collections.
pub mod collection {
    /// One document for each record.
    pub const MESSAGES: &str = "messages";
    /// One document for each change of a saga.
    pub const SAGA_CHANGES: &str = "saga_changes";
    /// One document for each failed import.
    pub const FAILED_IMPORTS: &str = "failed_imports";
    /// What a failed import's own document has no room for.
    pub const FAILED_IMPORT_CHUNKS: &str = "failed_import_chunks";
    /// The format version, and other single documents.
    pub const META: &str = "meta";
}

/// The most stored bytes that go into one answer.
pub(crate) const LARGEST_ANSWER: usize = 16 << 20;

/// The database. Cloning shares its connections.
#[derive(Clone)]
pub struct Store {
    /// The product, and what it can do.
    pub server: Arc<Server>,
    /// Times the writes.
    pub clock: Arc<WriteClock>,
    database: Database,
    for_queries: Database,
    durability: Durability,
    examples: Arc<Examples>,
    wanted: Arc<Wanted>,
    format: Arc<AtomicI32>,
    wanted_format: Option<i32>,
    /// No erased message has a later time in its key. It is -1 if none was erased.
    erased_through: Arc<AtomicI64>,
    /// Whose leases it takes.
    instance: Arc<str>,
    write_timeout: Duration,
    component: Component,
    monitor: Arc<Monitor>,
}

impl Store {
    /// A collection whose documents stay undecoded. Take it anew for each attempt to write, as it fixes the write concern.
    pub fn raw(&self, name: &str) -> Collection<RawDocumentBuf> {
        let options = CollectionOptions::builder().write_concern(self.durability.write_concern()).build();
        self.database.collection_with_options(name, options)
    }

    /// The same through connections of their own, so that queries never keep a write waiting for one.
    pub fn for_queries(&self, name: &str) -> Collection<RawDocumentBuf> {
        self.for_queries.collection(name)
    }

    /// The same database for work beside ingestion: its trouble is `component`'s, and its writes are not timed.
    pub fn for_background(&self, component: Component) -> Self {
        Self { component, ..self.clone() }
    }

    /// The same database, used by the instance with this id.
    pub(crate) fn of_instance(self, instance: &str) -> Self {
        Self { instance: instance.into(), ..self }
    }

    pub(crate) fn monitor(&self) -> &Arc<Monitor> {
        &self.monitor
    }

    pub(crate) fn write_timeout(&self) -> Duration {
        self.write_timeout
    }

    /// What the database can do.
    pub fn capabilities(&self) -> &Capabilities {
        &self.server.capabilities
    }

    /// The state of the database's cache, if it shows it.
    pub async fn cache(&self) -> Option<Cache> {
        load::cache(&self.database).await
    }

    /// Runs one operation under the write deadline.
    pub async fn attempt<T>(&self, operation: impl IntoFuture<Output = mongodb::error::Result<T>>) -> Result<T, Fault> {
        Ok(self.within_deadline(operation).await??)
    }

    /// Repeats an operation that is safe to repeat until it succeeds.
    pub async fn insist<T, F>(&self, operation: impl Fn() -> F) -> T
    where
        F: IntoFuture<Output = mongodb::error::Result<T>>,
    {
        self.monitor.insist(self.component, || self.attempt(operation())).await
    }

    async fn within_deadline<T>(&self, operation: impl IntoFuture<Output = T>) -> Result<T, Fault> {
        let operation = self.durability.unchanged_during(operation);
        tokio::time::timeout(self.write_timeout, operation).await.map_err(|_| timed_out(self.write_timeout))?
    }
}
