//! Format 2: what sealing costs and saves, and how fast segments answer, beside ClickHouse.

use std::time::{Duration, Instant};

use auditorium_tests::{Message, Rig, Worker, worker::SEAL_SOON, workload};
use jiff::{SignedDuration, Timestamp};
use mongodb::bson::doc;
use tokio::time::sleep;

use crate::{
    archive_queries::{self, Measured, QUERIES},
    baseline::{Baseline, ClickHouse},
    copies, drain, erasure, investigation,
    report::{at_least, at_most, progress, table},
    variations::{time_of, variations},
};

/// How many times as large the store becomes.
const GROWTH: usize = 10;
/// While the store grows, the queue gets no more once this many messages are not sealed.
const MOST_UNSEALED: usize = 300_000;
const PUBLISHED_AT_ONCE: usize = 10_000;

pub async fn archive(count: usize, with_copies: bool) {
    let (clickhouse, prototype) = (ClickHouse::measure(count), Baseline::measure("prototype", 20_000));
    let rig = drain::rig(&[SEAL_SOON]).await;
    assert!(rig.spawn(&["--setup"], &[]).exit().await.success());
    let mut stored = Vec::new();
    drain::fill_with(&rig, sampled(workload(count, 1), count, &mut stored)).await;
    drain_and_seal(&rig, count, &clickhouse, &prototype).await;

    let (small, _) = archive_queries::measure(&rig, &stored, 4).await;
    let (newest, routes) = (newest(&rig).await, investigation::routes(&rig, &stored).await);
    let small_screens = investigation::screens(&rig, [&stored, &stored], newest).await;
    let compared = || small.iter().chain(&routes).filter_map(|it| Some((it, clickhouse.millis.get(&it.name)?)));
    let row = |(ours, theirs): (&Measured, _)| format!("{} | {:.1} | {theirs:.1}", ours.name, ours.millis);
    table(&format!("Queries at {count}"), "Request | p50 ms | ClickHouse, ms", compared().map(row));
    compared()
        .for_each(|(ours, theirs)| at_most(&format!("{}, over ClickHouse's", ours.name), ours.millis / theirs, 1.0));

    let (more, mut added) = ((GROWTH - 1) * count, Vec::new());
    grow(&rig, sampled(variations(more, time_of(&stored[0], "TimeSent")), more, &mut added), count).await;
    let (large, peak) = archive_queries::measure(&rig, &added, 5).await;
    compare(&small, &large);
    at_most("Peak MiB of the worker that answered", peak, 256.0);
    investigation::compare(&small_screens, &investigation::screens(&rig, [&added, &stored], newest).await);
    investigation::export(&rig, newest).await;
    if with_copies {
        copies::larger_stores(rig, &added).await;
    }
}

/// Only grows a store, and erases from that.
pub async fn erasing(count: usize) {
    let rig = drain::rig(&[SEAL_SOON]).await;
    grow(&rig, erasure::marked(variations(count, Timestamp::now() - SignedDuration::from_hours(1)), count), 0).await;
    erasure::erasure(&rig).await;
}

/// When the last message was processed. The store grows into the past, so that stays.
async fn newest(rig: &Rig) -> Timestamp {
    let mut worker = rig.worker(&archive_queries::READER).await;
    let page = worker.api.json("/query?page_size=1").await;
    worker.stop().await;
    page["messages"][0]["processed_at"].as_str().unwrap().parse().unwrap()
}

/// Passes the `count` messages on, and keeps a spread of them.
fn sampled(
    messages: impl Iterator<Item = Message>,
    count: usize,
    kept: &mut Vec<Message>,
) -> impl Iterator<Item = Message> {
    // The remainder, so that no two are variations of one message.
    let step = count / QUERIES + 97;
    messages.enumerate().map(move |(number, message)| {
        kept.extend(number.is_multiple_of(step).then(|| message.clone()));
        message
    })
}

async fn drain_and_seal(rig: &Rig, count: usize, clickhouse: &ClickHouse, prototype: &Baseline) {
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
    until_sealed(rig, &worker, count).await;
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

async fn until_sealed(rig: &Rig, worker: &Worker, count: usize) {
    while worker.metric("messages_sealed_total", &[]).await < count as f64 {
        sleep(Duration::from_secs(1)).await;
    }
    rig.sealed().await;
}

/// Ingests as fast as one worker seals, beside the publisher. The store has `before` messages.
async fn grow(rig: &Rig, messages: impl Iterator<Item = Message>, before: usize) {
    let (mut worker, began, mut messages) = (rig.worker(&[]).await, Instant::now(), messages.peekable());
    let (mut published, mut lag, mut splits) = (0, 0.0_f64, 0.0_f64);
    while messages.peek().is_some() {
        let some: Vec<_> = messages.by_ref().take(PUBLISHED_AT_ONCE).collect();
        published += some.len();
        rig.queue.publish(some).await;
        while published > worker.metric("messages_sealed_total", &[]).await as usize + MOST_UNSEALED {
            sleep(Duration::from_millis(200)).await;
        }
        lag = lag.max(worker.metric("archive_lag_seconds", &[]).await);
        splits = splits.max(worker.metric("index_splits", &[]).await);
        if published.is_multiple_of(1_000_000) {
            progress(format_args!("{published} more after {:.0?}, at most {lag:.0} s behind", began.elapsed()));
        }
    }
    until_sealed(rig, &worker, published).await;
    let (rate, total) = (published as f64 / began.elapsed().as_secs_f64(), before + published);
    drain::until_filtered(&worker).await;
    assert_eq!(worker.api.total().await, total);
    rig.mongo.admin(doc! {"fsync": 1}).await;
    let bytes = disk(rig, &["segment_pages", "segments", "segment_objects"]).await / total as f64;
    let (segments, peak) = (worker.metric("archive_segments", &[]).await, worker.process().peak_memory_mib());
    let columns = "Sealed a second | Most seconds behind | Most splits | Segments | Disk bytes | Peak worker MiB";
    let row = format!("{rate:.0} | {lag:.0} | {splits} | {segments} | {bytes:.0} | {peak}");
    table(&format!("Growing to {total} messages"), columns, [row]);
    worker.stop().await;
}

fn compare(small: &[Measured], large: &[Measured]) {
    let cells = |it: &Measured| format!("{:.1} | {:.0} | {:.0}", it.millis, it.kib, it.cold_millis);
    let rows =
        small.iter().zip(large).map(|(small, large)| format!("{} | {} | {}", small.name, cells(small), cells(large)));
    let each = "p50 ms | KiB read | In a new pod, ms";
    table(
        &format!("Queries, before and after the store has grown {GROWTH} times"),
        &format!("Request | {each} | {each}"),
        rows,
    );
    for (small, large) in small.iter().zip(large) {
        let most = match small.name.as_str() {
            "Phrase" | "Audit counts" => continue,
            "Infix wildcard" => {
                at_most("Infix wildcard, seconds", large.millis / 1000.0, 30.0);
                continue;
            }
            name if name == "Word search" || name.starts_with("First page by") => 4.0,
            _ => 2.0,
        };
        at_most(&format!("{}, growth of the time", small.name), large.millis / small.millis, most);
        at_most(&format!("{}, growth of what is read", small.name), large.kib / small.kib.max(1.0), most);
    }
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
