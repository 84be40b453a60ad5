//! Format 2: what sealing costs and saves, and how fast segments answer, beside ClickHouse.

use std::time::{Duration, Instant};

use auditorium_tests::{Message, Rig, Worker, worker::SEAL_SOON, workload};
use mongodb::bson::doc;

use crate::{
    baseline::{Baseline, ClickHouse},
    copies, drain,
    report::{at_least, at_most, progress, table},
    screens::word,
    timing::Timings,
};

const QUERIES: usize = 20;
const SORTS: [&str; 5] = ["processed_at", "critical_time", "status", "message_type", "message_id"];

pub async fn archive(count: usize) {
    let (clickhouse, prototype) = (ClickHouse::measure(count), Baseline::measure("prototype", 20_000));
    let rig = drain::rig(&[SEAL_SOON]).await;
    assert!(rig.spawn(&["--setup"], &[]).exit().await.success());
    drain::fill(&rig, count, 1).await;

    progress("draining and sealing");
    let (database_before, began, worker) = (rig.mongo.process().cpu(), Instant::now(), rig.spawn(&[], &[]));
    let mut lag = 0.0_f64;
    let watching = async {
        loop {
            lag = lag.max(worker.metric("archive_lag_seconds", &[]).await);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! { _ = drain::until_stored(&worker, count) => {}, () = watching => {} }
    let rate = count as f64 / began.elapsed().as_secs_f64();
    while worker.metric("archive_messages", &[]).await < count as f64 {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    rig.sealed().await;
    rig.mongo.admin(doc! {"fsync": 1}).await;
    let cpu = [worker.process().cpu(), rig.mongo.process().cpu() - database_before];
    let [worker_micros, database_micros] = cpu.map(|cpu| cpu.as_secs_f64() * 1e6 / count as f64);
    let pages = disk(&rig, &["segment_pages"]).await / count as f64;
    let catalogue = disk(&rig, &["segments", "segment_objects", "index_journal"]).await / count as f64;

    let (peak, segments) = (worker.process().peak_memory_mib(), worker.metric("archive_segments", &[]).await);
    let ClickHouse { version, cpu_micros, disk_bytes, .. } = &clickhouse;
    let rows = [
        format!("ClickHouse {version} | | | {cpu_micros:.0} | {disk_bytes:.0} |"),
        format!("Format 2 | {rate:.0} | {worker_micros:.0} | {database_micros:.0} | {:.0} | {peak}", pages + catalogue),
    ];
    let columns = "Store | A second | Worker µs | Database µs | Disk bytes | Peak worker MiB";
    table(&format!("{count} messages, until all are sealed in {segments} segments"), columns, rows);
    println!("- Sealing was at most {lag:.0} s behind. The prototype stored {:.0} a second.", prototype.rate);
    at_most("Disk, over ClickHouse's", (pages + catalogue) / disk_bytes, 1.0);
    at_most(
        "Percent of it that stays in MongoDB with Blob storage or S3",
        100.0 * catalogue / (pages + catalogue),
        1.0,
    );
    at_least("Rate, over `prototype`", rate / prototype.rate, 10.0);
    at_most("CPU, over ClickHouse's", (worker_micros + database_micros) / cpu_micros, 2.5);
    drop(worker);
    let stored: Vec<_> = workload(count, 1).step_by(count / QUERIES).collect();
    queries(&rig, &stored, &clickhouse).await;
    copies::larger_stores(rig, &stored).await;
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

/// No query that has a word, an id or an endpoint comes twice.
fn requests(stored: &[Message]) -> Vec<(String, Vec<String>)> {
    let each = |path: &dyn Fn(&Message) -> String| stored.iter().map(path).collect::<Vec<_>>();
    let page = |more: &str| format!("/messages2/?page_size=100&direction=desc&{more}");
    let of_id = |it: &Message| format!("/messages/search/{}", it.header("MessageId"));
    let infix = |it: &Message| page(&format!("q=*{}*", &word(it)[1..]));
    let kinds = [
        ("First page", each(&|_| page("sort=time_sent"))),
        ("Word search", each(&|it| page(&format!("q={}", word(it))))),
        ("Id search", each(&of_id)),
        ("Absent id", workload(QUERIES, 2).map(|it| of_id(&it)).collect()),
        ("Conversation", each(&|it| format!("/conversations/{}", it.header("ConversationId")))),
        ("Phrase", each(&|it| page(&format!("q=%22{}%20email%22", word(it))))),
        ("Infix wildcard", stored.iter().take(3).map(infix).collect()),
        ("Audit counts", each(&|it| format!("/endpoints/{}/audit-count", it.header("ProcessingEndpoint")))),
    ];
    let sorted = SORTS.map(|sort| (format!("First page by `{sort}`"), vec![page(&format!("sort={sort}"))]));
    kinds.into_iter().map(|(name, paths)| (name.into(), paths)).chain(sorted).collect()
}

async fn queries(rig: &Rig, stored: &[Message], clickhouse: &ClickHouse) {
    progress("asking");
    let start = async || rig.worker(&[("IngestAuditMessages", "false")]).await;
    let read = async |worker: &Worker| worker.metric("index_read_bytes_total", &[]).await / 1024.0;
    let (running, mut rows, mut compared) = (start().await, Vec::new(), Vec::new());
    for (name, paths) in requests(stored) {
        let cold = Timings::of(&start().await.api, &paths[..1]).await.millis(50);
        let before = read(&running).await;
        let millis = Timings::of(&running.api, &paths).await.millis(50);
        let (kib, theirs) = ((read(&running).await - before) / paths.len() as f64, clickhouse.millis.get(&name));
        let peer = theirs.map_or(String::new(), |millis| format!("{millis:.1}"));
        rows.push(format!("{name} | {millis:.1} | {kib:.0} | {cold:.1} | {peer}"));
        compared.extend(theirs.map(|theirs| (name, millis / theirs)));
    }
    table("Queries over segments", "Request | p50 ms | KiB read | In a new pod, ms | ClickHouse, ms", rows);
    compared.iter().for_each(|(name, ratio)| at_most(&format!("{name}, over ClickHouse's"), *ratio, 1.0));
    at_most("Peak worker MiB", running.process().peak_memory_mib() as f64, 256.0);
}
