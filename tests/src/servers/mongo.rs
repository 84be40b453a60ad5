//! A `mongod`.

use std::{path::PathBuf, process::Command, sync::Arc};

use mongodb::{
    Client,
    bson::{Document, doc},
};
use tokio::sync::OnceCell;

use super::{LOOPBACK, wait_for_port};
use crate::process::{Daemon, Process, free_port, installed, scratch};

/// Room for the indexes of a soak's millions of messages. A short test never fills it.
const SOAK_CACHE_GB: &str = "3";

/// A MongoDB server with fail points enabled.
pub struct Mongo {
    /// Its address.
    pub ip: String,
    /// Its port.
    pub port: u16,
    command: Command,
    folder: PathBuf,
    daemon: std::sync::Mutex<Option<Daemon>>,
}

impl Mongo {
    /// The version that tests use unless they name another.
    pub const VERSION: &str = "8.3";

    /// The server that tests share when they do it no harm.
    pub async fn shared() -> Arc<Self> {
        static SHARED: OnceCell<Arc<Mongo>> = OnceCell::const_new();
        SHARED.get_or_init(async || Arc::new(Self::start_on(LOOPBACK).await)).await.clone()
    }

    /// A replica set of one member that tests share.
    pub async fn shared_replica_set() -> Arc<Self> {
        static SHARED: OnceCell<Arc<Mongo>> = OnceCell::const_new();
        SHARED.get_or_init(async || Self::replica_set(1).await.remove(0)).await.clone()
    }

    /// Starts the replica set `rs`, and waits until it has a primary.
    pub async fn replica_set(size: usize) -> Vec<Arc<Self>> {
        let members = Self::members(size).await;
        members[0].initiate(members.iter().map(|member| member.address())).await;
        members
    }

    /// Starts servers that wait for [`Self::initiate`].
    pub async fn members(size: usize) -> Vec<Arc<Self>> {
        let arguments = ["--replSet", "rs", "--wiredTigerCacheSizeGB", SOAK_CACHE_GB, "--oplogSize", "1000"];
        let starting = (0..size).map(async |_| Arc::new(Self::start_with(LOOPBACK, Self::VERSION, &arguments).await));
        futures::future::join_all(starting).await
    }

    /// Makes the replica set `rs` of these addresses, and waits until it has a primary.
    pub async fn initiate(&self, addresses: impl Iterator<Item = String>) {
        let hosts: Vec<_> = (0..).zip(addresses).map(|(id, address)| doc! {"_id": id, "host": address}).collect();
        let timing = doc! {"electionTimeoutMillis": 4000, "heartbeatIntervalMillis": 500};
        self.admin(doc! {"replSetInitiate": {"_id": "rs", "members": hosts, "settings": timing}}).await;
        // A member calls itself the primary a moment before it takes writes.
        crate::until("a primary", async || {
            let hello = self.admin(doc! {"hello": 1}).await;
            let is_another = hello.get("primary").is_some_and(|primary| Some(primary) != hello.get("me"));
            is_another || hello.get_bool("isWritablePrimary").unwrap()
        })
        .await;
    }

    /// Starts one on `ip`.
    pub async fn start_on(ip: &str) -> Self {
        Self::start_with(ip, Self::VERSION, &["--wiredTigerCacheSizeGB", SOAK_CACHE_GB]).await
    }

    /// Starts a version with further arguments.
    pub async fn start_with(ip: &str, version: &str, arguments: &[&str]) -> Self {
        Self::start_in(scratch("mongod"), ip, version, arguments).await
    }

    /// The same with its files in this folder.
    pub async fn start_in(folder: PathBuf, ip: &str, version: &str, arguments: &[&str]) -> Self {
        let (port, mut command) = (free_port(ip), Command::new(Self::binary(version)));
        command.args(["--bind_ip", ip, "--port", &port.to_string(), "--nounixsocket", "--dbpath"]).arg(&folder);
        command.args(["--setParameter", "enableTestCommands=1"]).args(arguments);
        let mongo = Self { ip: ip.into(), port, command, folder, daemon: None.into() };
        mongo.resume().await;
        mongo
    }

    /// Starts a `mongos` whose one shard is also its config server. Returns it, and then that server.
    pub async fn sharded() -> [Arc<Self>; 2] {
        let arguments = ["--configsvr", "--replSet", "rs", "--wiredTigerCacheSizeGB", "0.5"];
        let shard = Self::start_with(LOOPBACK, Self::VERSION, &arguments).await;
        shard.initiate([shard.address()].into_iter()).await;
        let (folder, port) = (scratch("mongos"), free_port(LOOPBACK));
        let mut command = Command::new(Self::binary(Self::VERSION).with_file_name("mongos"));
        command.args(["--bind_ip", LOOPBACK, "--port", &port.to_string(), "--nounixsocket"]);
        command.args(["--configdb", &format!("rs/{}", shard.address())]);
        let router = Self { ip: LOOPBACK.into(), port, command, folder, daemon: None.into() };
        router.resume().await;
        router.admin(doc! {"transitionFromDedicatedConfigServer": 1}).await;
        [router.into(), shard.into()]
    }

    /// Gives this `mongos` a further shard, and returns that.
    pub async fn add_shard(&self) -> Self {
        let arguments = ["--shardsvr", "--replSet", "further", "--wiredTigerCacheSizeGB", "0.5"];
        let shard = Self::start_with(LOOPBACK, Self::VERSION, &arguments).await;
        let members = [doc! {"_id": 0, "host": shard.address()}];
        shard.admin(doc! {"replSetInitiate": {"_id": "further", "members": members.as_slice()}}).await;
        self.admin(doc! {"addShard": format!("further/{}", shard.address())}).await;
        shard
    }

    /// The `mongod` of a version.
    pub fn binary(version: &str) -> PathBuf {
        installed(&format!("mongodb-{version}/bin/mongod"))
    }

    /// Kills it with SIGKILL. Its data stays.
    pub fn kill(&self) {
        self.daemon.lock().unwrap().take();
    }

    /// Starts it again.
    pub async fn resume(&self) {
        self.resume_with(&[]).await;
    }

    /// The same with further arguments.
    pub async fn resume_with(&self, arguments: &[&str]) {
        let mut command = Command::new(self.command.get_program());
        command.args(self.command.get_args()).args(arguments);
        *self.daemon.lock().unwrap() = Some(Daemon::start(&command, &self.folder.join("mongod.log")));
        wait_for_port("MongoDB", &self.ip, self.port).await;
    }

    /// Its process.
    pub fn process(&self) -> Process {
        self.daemon.lock().unwrap().as_ref().unwrap().process
    }

    /// Its URL, without a database.
    pub fn url(&self) -> String {
        format!("mongodb://{}", self.address())
    }

    /// Its `host:port`.
    pub fn address(&self) -> String {
        format!("{}:{}", self.ip, self.port)
    }

    /// A client of this one server.
    pub async fn client(&self) -> Client {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        Client::with_uri_str(format!("{}/?directConnection=true", self.url())).await.unwrap()
    }

    /// Runs a command on the `admin` database.
    pub async fn admin(&self, command: Document) -> Document {
        self.client().await.database("admin").run_command(command).await.unwrap()
    }

    /// Makes workers' commands fail or stall as `data` says, in the `failCommand` fail point's `mode`.
    pub async fn fail(&self, mode: impl Into<mongodb::bson::Bson>, mut data: Document) {
        data.insert("appName", "audit-worker");
        self.admin(doc! {"configureFailPoint": "failCommand", "mode": mode.into(), "data": data}).await;
    }

    /// Ends what [`Self::fail`] began.
    pub async fn heal(&self) {
        self.admin(doc! {"configureFailPoint": "failCommand", "mode": "off"}).await;
    }

    /// Stops or restarts the flushing of its journal. It goes on taking writes meanwhile.
    pub async fn pause_journal(&self, is_paused: bool) {
        let (name, mode) = ("pauseJournalFlusherBeforeFlush", if is_paused { "alwaysOn" } else { "off" });
        let entered = self.admin(doc! {"configureFailPoint": name, "mode": mode}).await.get_i32("count").unwrap();
        if is_paused {
            self.admin(doc! {"waitForFailPoint": name, "timesEntered": entered + 1, "maxTimeMS": 120_000}).await;
        }
    }

    /// Makes the TTL monitor run every second instead of every minute.
    pub async fn hasten_expiry(&self) {
        self.admin(doc! {"setParameter": 1, "ttlMonitorSleepSecs": 1}).await;
    }
}
