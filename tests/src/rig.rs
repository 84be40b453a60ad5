//! One audit instance's surroundings: a queue and a database of its own.

use std::sync::Arc;

use mongodb::{
    Database,
    bson::{Document, doc},
};

use crate::{Azurite, Message, Minio, Mongo, Queue, Rabbit, Worker, brokers::Broker, servers::LOOPBACK, unique, until};

/// A queue, a database, and the settings that point workers at them. The queue is on RabbitMQ, unless this is an
/// [`AnyRig`].
pub struct Rig<B: ?Sized = Rabbit, Q = Queue> {
    /// The broker.
    pub broker: Arc<B>,
    /// The database server.
    pub mongo: Arc<Mongo>,
    /// The audit queue.
    pub queue: Q,
    /// The database.
    pub database: Database,
    settings: Vec<(String, String)>,
}

/// The same on any transport, whose queue is known by its name.
pub type AnyRig = Rig<dyn Broker, String>;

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
        Self::with_name(&unique("audit"), rabbit, mongo).await
    }

    /// The same with this name for the queue and the database, which may exist.
    pub async fn with_name(name: &str, rabbit: Arc<Rabbit>, mongo: Arc<Mongo>) -> Self {
        let (queue, transport) = (Queue::declare(&rabbit, name).await, rabbit.connection_string());
        let settings = [("TransportType", "RabbitMQ.QuorumConventionalRouting"), ("ConnectionString", &transport)];
        Self::named(name, rabbit, queue, mongo).await.with(&settings)
    }

    /// Waits until the broker has delivered everything and these workers hold nothing.
    pub async fn drained(&self, workers: &[&Worker]) {
        drained(async || self.queue.ready().await, workers).await;
    }
}

impl AnyRig {
    /// On these servers. Workers reach the broker on `port`, if that is given.
    pub async fn over(broker: Arc<dyn Broker>, port: Option<u16>, mongo: Arc<Mongo>) -> Self {
        let (name, settings) = (unique("audit"), broker.settings(port));
        broker.declare(&name).await;
        let settings: Vec<_> = settings.iter().map(|(name, value)| (*name, value.as_str())).collect();
        Self::named(&name, broker, name.clone(), mongo).await.with(&settings)
    }

    /// Returns when the audit queue has every message.
    pub async fn publish(&self, messages: &[Message]) {
        self.broker.publish(&self.queue, messages).await;
    }

    /// Waits until the queue is empty and these workers hold nothing.
    pub async fn drained(&self, workers: &[&Worker]) {
        drained(async || self.broker.length(&self.queue).await, workers).await;
    }
}

impl<B: ?Sized, Q> Rig<B, Q> {
    async fn named(name: &str, broker: Arc<B>, queue: Q, mongo: Arc<Mongo>) -> Self {
        let (database, url) = (mongo.client().await.database(name), format!("{}/{name}", mongo.url()));
        let rig = Self { broker, mongo, queue, database, settings: Vec::new() };
        rig.with(&[("ServiceBus_AuditQueue", name), ("Database_ConnectionString", &url)])
    }

    /// Adds settings for every worker.
    pub fn with(mut self, settings: &[(&str, &str)]) -> Self {
        self.settings.extend(settings.iter().map(|&(name, value)| (name.into(), value.into())));
        self
    }

    /// Gives every worker a container in Azurite, named like the queue, and `Blob` as its body storage.
    pub async fn with_blobs(self) -> Self {
        let (account, container) = (Azurite::with_key(Azurite::shared().await.port), self.database.name().to_owned());
        self.with(&[
            ("Database_BodyStorageType", "Blob"),
            ("Database_BlobConnectionString", &account),
            ("Database_BlobContainerName", &container),
        ])
    }

    /// Gives every worker a bucket in MinIO, named like the queue, and `S3` as its body storage.
    pub async fn with_s3(self) -> Self {
        let (account, bucket) = (Minio::with_key(Minio::shared().await.port), self.database.name().to_owned());
        self.with(&[
            ("Database_BodyStorageType", "S3"),
            ("Database_BlobConnectionString", &account),
            ("Database_BlobContainerName", &bucket),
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
        let mut worker = Worker::spawn(arguments, &own.chain(more.iter().copied()).collect::<Vec<_>>());
        worker.api.database = Some(self.database.clone());
        worker
    }

    /// A running worker with further settings.
    pub async fn worker(&self, more: &[(&str, &str)]) -> Worker {
        self.spawn(&[], more).ready().await
    }

    /// How many documents a collection holds.
    pub async fn count(&self, collection: &str) -> usize {
        self.database.collection::<()>(collection).count_documents(doc! {}).await.unwrap() as usize
    }

    /// Makes the splits look as the first release wrote them, so that they are due to be sealed. No worker may be running.
    pub async fn age_splits(&self) {
        let manifests = self.database.collection::<Document>("index_manifest");
        let manifest = manifests.find_one(doc! {}).await.unwrap().unwrap();
        let ids = manifest.get_document("splits").unwrap().keys();
        let ages: Document = ids.map(|id| (format!("splits.{id}.indexed_at"), "".into())).collect();
        manifests.update_one(doc! {}, doc! {"$unset": ages, "$inc": {"version": -1_i64}}).await.unwrap();
    }

    /// Waits until every record has gone into a segment, and nothing is left to do for that.
    pub async fn sealed(&self) {
        let manifests = self.database.collection::<()>("index_manifest");
        until("every message to be sealed", async || {
            let is_settled = manifests.count_documents(doc! {"splits": {}, "segments": {}}).await.unwrap() == 1;
            is_settled && self.count("messages").await == 0
        })
        .await;
    }
}

/// It gives up only if the queue stops getting shorter.
async fn drained(length: impl AsyncFn() -> usize, workers: &[&Worker]) {
    let (mut quiet_looks, mut least) = (0, f64::MAX);
    while quiet_looks < 5 {
        until("the queue to drain", async || {
            let mut held = length().await as f64;
            for worker in workers {
                held += worker.metric("in_flight_messages", &[]).await;
            }
            // A delivery on the wire is in neither count.
            quiet_looks = if held == 0.0 { quiet_looks + 1 } else { 0 };
            let is_much_shorter = held + 10_000.0 < least;
            least = if is_much_shorter { held } else { least };
            quiet_looks == 5 || is_much_shorter
        })
        .await;
    }
}
