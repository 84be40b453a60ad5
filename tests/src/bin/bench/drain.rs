//! Times one worker from a full queue to the last message stored.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use auditorium_tests::{Message, Mongo, Rabbit, Rig, Worker, servers::LOOPBACK, worker::sum_of, workload};
use mongodb::bson::doc;

use crate::report::progress;

pub const TARGET_RATE: (&str, &str) = ("TargetMessageIngestionRate", "20000");
pub const COLUMNS: &str =
    "Run | Messages | A second | Worker µs | Broker µs | Database µs | Disk bytes | Peak worker MiB";

/// CPU and disk are for each message.
pub struct Drain {
    count: usize,
    pub rate: f64,
    worker_micros: f64,
    broker_micros: f64,
    pub database_micros: f64,
    pub disk_bytes: f64,
    pub peak_mib: f64,
    pub dirtiest: f64,
    /// The worker, which is still running.
    pub worker: Worker,
}

/// A database server as `baseline.py` starts it, and workers tuned for 20,000 a second.
pub async fn rig(settings: &[(&str, &str)]) -> Rig {
    rig_with_cache("2", settings).await
}

pub async fn rig_with_cache(gigabytes: &str, settings: &[(&str, &str)]) -> Rig {
    let mongo = Mongo::start_with(LOOPBACK, Mongo::VERSION, &["--wiredTigerCacheSizeGB", gigabytes]).await;
    Rig::on(Rabbit::shared().await, mongo.into()).await.with(&[TARGET_RATE]).with(settings)
}

/// The same on three members, which share this machine. The rig's server is the primary.
pub async fn replica_set_rig() -> (Rig, Vec<Arc<Mongo>>) {
    let members = Mongo::replica_set(3).await;
    let primary = members[0].admin(doc! {"hello": 1}).await.get_str("primary").unwrap().to_owned();
    let primary = members.iter().find(|member| member.address() == primary).unwrap();
    (Rig::on(Rabbit::shared().await, primary.clone()).await.with(&[TARGET_RATE]), members)
}

pub async fn fill(rig: &Rig, count: usize, seed: u64) {
    fill_with(rig, workload(count, seed)).await;
}

pub async fn fill_with(rig: &Rig, messages: impl Iterator<Item = Message>) {
    progress("queueing");
    rig.queue.publish(messages).await;
    // The broker goes on writing its log for a moment, which is no cost of the worker's.
    let mut before = Duration::ZERO;
    while rig.broker.process().cpu() - before > Duration::from_millis(50) {
        before = rig.broker.process().cpu();
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Waits until they are stored and searchable. Returns the largest share of the database's cache that was dirty meanwhile.
pub async fn until_stored(worker: &Worker, count: usize) -> f64 {
    let mut dirtiest = 0.0_f64;
    loop {
        let metrics = worker.probe("/metrics").await.unwrap_or_default().1;
        dirtiest = dirtiest.max(sum_of(&metrics, "database_cache_ratio", &["dirty"]));
        if sum_of(&metrics, "messages_stored_total", &[]) >= count as f64
            && sum_of(&metrics, "unindexed_messages", &[]) == 0.0
        {
            return dirtiest;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Lets the worker make the id filters that are due.
pub async fn until_filtered(worker: &Worker) {
    loop {
        let before = worker.process().cpu();
        tokio::time::sleep(Duration::from_secs(12)).await;
        if worker.process().cpu() - before < Duration::from_millis(200) {
            return;
        }
    }
}

impl Drain {
    /// The clock includes the worker's start-up.
    pub async fn measure(rig: &Rig, count: usize) -> Self {
        assert!(rig.spawn(&["--setup"], &[]).exit().await.success());
        fill(rig, count, 1).await;
        progress("draining");
        let servers = [rig.broker.process(), rig.mongo.process()];
        let (cpu_before, began) = (servers.map(|server| server.cpu()), Instant::now());
        let worker = rig.spawn(&[], &[]);
        let dirtiest = until_stored(&worker, count).await;
        let elapsed = began.elapsed();

        // As in the baseline, the checkpoint's cost and size count.
        rig.mongo.admin(doc! {"fsync": 1}).await;
        let micros = |cpu: Duration| cpu.as_secs_f64() * 1e6 / count as f64;
        let [broker_micros, database_micros] = [0, 1].map(|index| micros(servers[index].cpu() - cpu_before[index]));
        let statistics = serde_json::to_value(rig.database.run_command(doc! {"dbStats": 1}).await.unwrap()).unwrap();
        let disk: f64 = ["storageSize", "indexSize"].iter().map(|size| statistics[size].as_f64().unwrap()).sum();
        let measured = Self {
            count,
            rate: count as f64 / elapsed.as_secs_f64(),
            worker_micros: micros(worker.process().cpu()),
            broker_micros,
            database_micros,
            disk_bytes: disk / count as f64,
            peak_mib: worker.process().peak_memory_mib() as f64,
            dirtiest,
            worker,
        };
        assert_eq!(rig.count("messages").await, count);
        measured
    }

    /// A row under [`COLUMNS`].
    pub fn row(&self, name: &str) -> String {
        let Self { count, rate, worker_micros, broker_micros, database_micros, disk_bytes, peak_mib, .. } = self;
        format!(
            "{name} | {count} | {rate:.0} | {worker_micros:.0} | {broker_micros:.0} | {database_micros:.0} | \
             {disk_bytes:.0} | {peak_mib}"
        )
    }
}
