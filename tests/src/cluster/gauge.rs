//! What a watcher sees of an instance that scales.

use anyhow::Result;
use mongodb::{
    Collection,
    bson::{Document, doc},
};

use super::{Namespace, Servers};
use crate::{Mongo, Queue};

/// Reads the instance `audit` of a namespace, its queue and its database.
pub struct Gauge<'a> {
    namespace: &'a Namespace,
    queue: &'a Queue,
    messages: Collection<Document>,
}

/// One look.
#[derive(Debug, Clone)]
pub struct Reading {
    /// The pods that are ready.
    pub ready: u64,
    /// The pods that the operator wants.
    pub desired: u64,
    /// Why.
    pub reason: String,
    /// The messages that wait in the queue.
    pub queued: usize,
    /// The messages in the database.
    pub stored: u64,
}

impl<'a> Gauge<'a> {
    /// The database is that of [`Namespace::apply_connection_strings`].
    pub async fn new(namespace: &'a Namespace, queue: &'a Queue, servers: &Servers) -> Self {
        let messages = servers.mongo.client().await.database(namespace.name()).collection("messages");
        Self { namespace, queue, messages }
    }

    /// Looks now.
    pub async fn read(&self) -> Result<Reading> {
        let status = &self.namespace.get("auditinstance/audit").await?["status"];
        Ok(Reading {
            ready: status["readyReplicas"].as_u64().unwrap_or_default(),
            desired: status["desiredReplicas"].as_u64().unwrap_or_default(),
            reason: status["scaling"]["reason"].as_str().unwrap_or_default().into(),
            queued: self.queue.ready().await,
            stored: self.stored().await?,
        })
    }

    /// How many messages are in the database.
    pub async fn stored(&self) -> Result<u64> {
        Ok(self.messages.estimated_document_count().await?)
    }
}

/// Makes every insert slower than the autoscaler's default limit, until [`Mongo::heal`].
pub async fn slow_down(mongo: &Mongo) {
    mongo.fail("alwaysOn", doc! {"failCommands": ["insert"], "blockConnection": true, "blockTimeMS": 1500}).await;
}
