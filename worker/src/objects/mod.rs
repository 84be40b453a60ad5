//! Named objects that are written whole and read by range, in Azure Blob Storage or S3.
//!
//! *Container* stands for an S3 bucket too.

mod account;
mod archive;
mod blob;
mod s3;

use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;

pub use self::{account::Account, archive::ArchiveSettings};
use crate::monitor::Fault;

/// The objects of one container. It keeps its connections, so keep it.
#[async_trait]
pub trait Objects: Send + Sync {
    /// Returns once it is durable. One attempt, with a deadline; callers retry. Creates the container or bucket if it
    /// is missing.
    async fn put(&self, name: &str, content: Bytes) -> Result<(), Fault>;

    /// `None` if the object does not exist. A range may end after the object does. An empty one makes no request.
    async fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>, Fault>;

    /// Succeeds if it does not exist.
    async fn delete(&self, name: &str) -> Result<(), Fault>;
}

/// The container as a whole.
#[async_trait]
pub trait Container: Objects {
    /// Whether it has been created.
    async fn exists(&self) -> Result<bool, Fault>;

    /// A whole object with its version, unless it does not exist.
    async fn get_whole(&self, name: &str) -> Result<Option<(Vec<u8>, String)>, Fault>;

    /// Replaces an object. It fails with a conflict unless that still has this version.
    async fn replace(&self, name: &str, version: &str, content: Bytes) -> Result<(), Fault>;

    /// One page of names in order, and the marker of the next.
    async fn list(&self, marker: Option<String>) -> Result<(Vec<String>, Option<String>), Fault>;

    /// Tries each right that a worker needs on an object of this name, and leaves nothing behind. If the container does
    /// not exist, it tries nothing and returns `false`.
    async fn check(&self, name: &str) -> Result<bool, Fault> {
        if !self.exists().await? {
            return Ok(false);
        }
        self.put(name, Bytes::from_static(b"?")).await?;
        self.get(name, 0..1).await?;
        self.delete(name).await.map(|()| true)
    }
}

/// How to reach one container.
#[derive(Clone)]
pub struct ContainerSettings {
    pub(crate) account: Account,
    pub(crate) name: String,
    /// The deadline of each request.
    pub(crate) timeout: Duration,
}
