//! One audit instance's surroundings: a queue and a database of its own.

use std::sync::Arc;

use mongodb::{Database, bson::doc};

use crate::{Azurite, Mongo, Queue, Rabbit, Worker, servers::LOOPBACK, unique, until};

/// A queue, a database, and the settings that point workers at them.
pub struct Rig {
    /// The broker.
    pub rabbit: Arc<Rabbit>,
    /// The database server.
    pub mongo: Arc<Mongo>,
    /// The audit queue.
    pub queue: Queue,
    /// The database.
    pub database: Database,
    settings: Vec<(String, String)>,
}

impl Rig {
    /// On the shared servers.
    pub async fn new() -> Self {
        let (rabbit, mongo) = tokio::join!(Rabbit::shared(), Mongo::shared());
        Self::on(rabbit, mongo).await
    }

    /// With a database server of its own, to break.
    pub async fn with_own_database() -> Self {
        let (rabbit, mongo) = tokio::join!(Rabbit::shared(), Mongo::start_on(LOOPBACK));
        Self::on(rabbit, mongo.into()).await
    }

    /// On these servers.
    pub async fn on(rabbit: Arc<Rabbit>, mongo: Arc<Mongo>) -> Self {
        let name = unique("audit");
        let (queue, database) = (Queue::declare(&rabbit, &name).await, mongo.client().await.database(&name));
        let (transport, url) = (rabbit.connection_string(), format!("{}/{name}", mongo.url()));
        Self { rabbit, mongo, queue, database, settings: Vec::new() }.with(&[
            ("TransportType", "RabbitMQ.QuorumConventionalRouting"),
            ("ConnectionString", &transport),
            ("ServiceBus_AuditQueue", &name),
            ("Database_ConnectionString", &url),
        ])
    }

    /// Adds settings for every worker.
    pub fn with(mut self, settings: &[(&str, &str)]) -> Self {
        self.settings.extend(settings.iter().map(|&(name, value)| (name.into(), value.into())));
        self
    }

    /// Gives every worker a container in Azurite, named like the queue, and `Blob` as its body storage.
    pub async fn with_blobs(self) -> Self {
        let (account, container) = (Azurite::with_key(Azurite::shared().await.port), self.queue.name.clone());
        self.with(&[
            ("Database_BodyStorageType", "Blob"),
            ("Database_BlobConnectionString", &account),
            ("Database_BlobContainerName", &container),
        ])
    }

    /// Sends every worker to the database through this loopback port.
    pub fn through(self, port: u16) -> Self {
        let url = format!("mongodb://{LOOPBACK}:{port}/{}?directConnection=true", self.database.name());
        self.with(&[("Database_ConnectionString", &url)])
    }

    /// Starts a worker with these arguments and further settings.
    pub fn spawn(&self, arguments: &[&str], more: &[(&str, &str)]) -> Worker {
        let own = self.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        Worker::spawn(arguments, &own.chain(more.iter().copied()).collect::<Vec<_>>())
    }

    /// A running worker with further settings.
    pub async fn worker(&self, more: &[(&str, &str)]) -> Worker {
        self.spawn(&[], more).ready().await
    }

    /// How many documents a collection holds.
    pub async fn count(&self, collection: &str) -> usize {
        self.database.collection::<()>(collection).count_documents(doc! {}).await.unwrap() as usize
    }

    /// Waits until the broker has delivered everything and these workers hold nothing.
    pub async fn drained(&self, workers: &[&Worker]) {
        let mut quiet_looks = 0;
        until("the queue to drain", async || {
            let mut held = self.queue.ready().await as f64;
            for worker in workers {
                held += worker.metric("in_flight_messages", &[]).await;
            }
            // A delivery on the wire is in neither count.
            quiet_looks = if held == 0.0 { quiet_looks + 1 } else { 0 };
            quiet_looks == 5
        })
        .await;
    }
}
