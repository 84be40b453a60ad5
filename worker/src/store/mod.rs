//! MongoDB: the stored format, and writes that return only once they are durable.

mod connect;
pub mod document;
mod error;
mod failed_imports;
mod packing;
mod records;
mod schema;
mod writes;

use std::{future::IntoFuture, sync::Arc, time::Duration};

use mongodb::{Collection, Database, bson::RawDocumentBuf};

pub use self::{connect::DatabaseSettings, schema::Index, writes::Outcome};
use crate::monitor::{Component, Fault, Monitor};

/// The collections.
pub mod collection {
    /// One document for each record.
    pub const MESSAGES: &str = "messages";
    /// One document for each failed import.
    pub const FAILED_IMPORTS: &str = "failed_imports";
    /// What a failed import's own document has no room for.
    pub const FAILED_IMPORT_CHUNKS: &str = "failed_import_chunks";
    /// The format version, and other single documents.
    pub const META: &str = "meta";
}

/// The database. Cloning shares its connections.
#[derive(Clone)]
pub struct Store {
    database: Database,
    write_timeout: Duration,
    monitor: Arc<Monitor>,
}

impl Store {
    /// A collection whose documents stay undecoded.
    pub fn raw(&self, name: &str) -> Collection<RawDocumentBuf> {
        self.database.collection(name)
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
        self.monitor.insist(Component::Database, || self.attempt(operation())).await
    }

    async fn within_deadline<T>(&self, operation: impl IntoFuture<Output = T>) -> Result<T, Fault> {
        tokio::time::timeout(self.write_timeout, operation).await.map_err(|_| {
            Fault::new("Timeout", format_args!("the database did not answer within {:?}", self.write_timeout))
        })
    }
}
