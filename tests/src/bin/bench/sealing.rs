//! What sealing costs and saves, beside ClickHouse.

use std::time::{Duration, Instant};

use auditorium_tests::{Message, Rig, Worker};
use futures::future::join_all;
use mongodb::bson::doc;
use tokio::time::sleep;

use crate::{
    baseline::{Baseline, ClickHouse},
    drain,
    report::{at_least, at_most, progress, table},
};

/// While the store grows, the queue gets no more once this many messages are not sealed.
const MOST_UNSEALED: usize = 600_000;
const PUBLISHED_AT_ONCE: usize = 10_000;

/// Drains a queue that holds `count` messages.
pub async fn drain_and_seal(rig: &Rig, count: usize, clickhouse: &ClickHouse, prototype: &Baseline) {
    progress("draining and sealing");
    let (database_before, began, mut worker) = (rig.mongo.process().cpu(), Instant::now(), rig.spawn(&[], &[]));
    let mut lag = 0.0_f64;
    let watching = async {
        loop {
            lag = lag.max(worker.metric("archive_lag_seconds", &[]).await);
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! { _ = drain::until_stored(&worker, count) => {}, () = watching => {} }
    let rate = count as f64 / began.elapsed().as_secs_f64();
    until_sealed(rig, &[&worker], count).await;
    let sealed_rate = count as f64 / began.elapsed().as_secs_f64();
    drain::until_filtered(&worker).await;
    rig.mongo.admin(doc! {"fsync": 1}).await;
    let cpu = [worker.process().cpu(), rig.mongo.process().cpu() - database_before];
    let [worker_micros, database_micros] = cpu.map(|cpu| cpu.as_secs_f64() * 1e6 / count as f64);
    let pages = disk(rig, &["segment_pages"]).await / count as f64;
    let catalogue = disk(rig, &["segments", "segment_objects", "index_journal"]).await / count as f64;

    let (peak, segments) = (worker.process().peak_memory_mib(), worker.metric("archive_segments", &[]).await);
    let ClickHouse { version, cpu_micros, disk_bytes, .. } = clickhouse;
    let rows = [
        format!("ClickHouse {version} | | | {cpu_micros:.0} | {disk_bytes:.0} |"),
        format!("Format 2 | {rate:.0} | {worker_micros:.0} | {database_micros:.0} | {:.0} | {peak}", pages + catalogue),
    ];
    let columns = "Store | A second | Worker µs | Database µs | Disk bytes | Peak worker MiB";
    table(&format!("{count} messages, until all are sealed in {segments} segments"), columns, rows);
    println!("- Sealing was at most {lag:.0} s behind. Until all were sealed, the rate was {sealed_rate:.0} a second.");
    println!("- The prototype stored {:.0} a second.", prototype.rate);
    at_most("Disk, over ClickHouse's", (pages + catalogue) / disk_bytes, 1.0);
    at_most(
        "Percent of it that stays in MongoDB with Blob storage or S3",
        100.0 * catalogue / (pages + catalogue),
        1.0,
    );
    at_least("Rate, over `prototype`", rate / prototype.rate, 10.0);
    at_most("CPU, over ClickHouse's", (worker_micros + database_micros) / cpu_micros, 2.5);
    worker.stop().await;
}

async fn sealed_by(workers: &[&Worker]) -> usize {
    join_all(workers.iter().map(|worker| worker.metric("messages_sealed_total", &[]))).await.iter().sum::<f64>()
        as usize
}

async fn until_sealed(rig: &Rig, workers: &[&Worker], count: usize) {
    while sealed_by(workers).await < count {
        sleep(Duration::from_secs(1)).await;
    }
    rig.sealed().await;
}

/// Ingests as fast as two workers seal, beside the publisher. The store has `before` messages.
pub async fn grow(rig: &Rig, messages: impl Iterator<Item = Message>, before: usize) {
    let (mut first, mut second) = (rig.worker(&[]).await, rig.worker(&[]).await);
    let (workers, began, mut messages) = ([&first, &second], Instant::now(), messages.peekable());
    let (mut published, mut lag, mut splits) = (0, 0.0_f64, 0.0_f64);
    while messages.peek().is_some() {
        let some: Vec<_> = messages.by_ref().take(PUBLISHED_AT_ONCE).collect();
        published += some.len();
        rig.queue.publish(some).await;
        while published > sealed_by(&workers).await + MOST_UNSEALED {
            sleep(Duration::from_millis(500)).await;
        }
        lag = lag.max(first.metric("archive_lag_seconds", &[]).await);
        splits = splits.max(first.metric("index_splits", &[]).await);
        if published.is_multiple_of(1_000_000) {
            progress(format_args!("{published} more after {:.0?}, at most {lag:.0} s behind", began.elapsed()));
        }
    }
    until_sealed(rig, &workers, published).await;
    let (rate, total) = (published as f64 / began.elapsed().as_secs_f64(), before + published);
    join_all(workers.map(drain::until_filtered)).await;
    assert_eq!(first.api.total().await, total);
    rig.mongo.admin(doc! {"fsync": 1}).await;
    let bytes = disk(rig, &["segment_pages", "segments", "segment_objects"]).await / total as f64;
    let segments = first.metric("archive_segments", &[]).await;
    let peak = first.process().peak_memory_mib().max(second.process().peak_memory_mib());
    let columns = "Sealed a second | Most seconds behind | Most splits | Segments | Disk bytes | Peak worker MiB";
    let row = format!("{rate:.0} | {lag:.0} | {splits} | {segments} | {bytes:.0} | {peak}");
    table(&format!("Growing to {total} messages"), columns, [row]);
    first.stop().await;
    second.stop().await;
}

/// The files of these collections, with their indexes.
async fn disk(rig: &Rig, collections: &[&str]) -> f64 {
    let mut bytes = 0.0;
    for collection in collections {
        let statistics = rig.database.run_command(doc! {"collStats": collection}).await.unwrap();
        bytes += serde_json::to_value(statistics).unwrap()["totalSize"].as_f64().unwrap();
    }
    bytes
}
