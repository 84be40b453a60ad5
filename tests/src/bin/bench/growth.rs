//! How the engine `Worker` behaves as the store grows.

use std::time::{Duration, Instant};

use auditorium_tests::{Message, Rig, Worker, until, workload};
use futures::TryStreamExt;
use mongodb::bson::{Document, doc};

use crate::{
    drain::{self, Drain},
    report::{at_least, at_most, progress, table},
    screens::{requests, some_stored, time_each, word},
    timing::Timings,
};

const STEP: usize = 200_000;
/// The machine drifts, so each of the last steps is compared with one into an empty store just before it.
const COMPARED_STEPS: usize = 3;
const API_ONLY: (&str, &str) = ("IngestAuditMessages", "false");

/// The p50 of each kind of request, warm.
async fn warm(worker: &Worker, asked: &[(&'static str, Vec<String>)]) -> Vec<Timings> {
    time_each(&worker.api, asked).await;
    time_each(&worker.api, asked).await
}

/// Stores the next step with a new worker. Returns it, and the rate.
async fn grow(rig: &Rig, seed: u64) -> (Worker, f64) {
    drain::fill(rig, STEP, seed).await;
    let (began, worker) = (Instant::now(), rig.spawn(&[], &[("ShutdownTimeout", "60s")]));
    drain::until_stored(&worker, STEP).await;
    let rate = STEP as f64 / began.elapsed().as_secs_f64();
    let mut merging = -1.0;
    until("merging to end", async || {
        tokio::time::sleep(Duration::from_millis(2500)).await;
        let before = std::mem::replace(&mut merging, worker.metric("stage_busy_seconds_total", &["merge"]).await);
        before == merging
    })
    .await;
    (worker, rate)
}

pub async fn growth() {
    let by_database = {
        let rig = drain::rig(&[("SearchEngine", "Database")]).await;
        let worker = Drain::measure(&rig, 50_000).await.worker;
        warm(&worker, &requests(&worker.api, &some_stored(50_000)).await).await
    };
    let (rig, messages) = (drain::rig(&[]).await, some_stored(STEP));
    let (mut worker, first_rate) = grow(&rig, 1).await;
    let mut asked = requests(&worker.api, &messages).await;
    let infix = |message: &Message| format!("/messages/search/*{}*", &word(message)[1..]);
    asked.push(("Infix wildcard", messages.iter().take(5).map(infix).collect()));
    let small = warm(&worker, &asked).await;

    let mut steps = vec![(first_rate, worker.process().peak_memory_mib())];
    let mut fresh_rates = Vec::new();
    for seed in 2..=10 {
        worker.stop().await;
        if seed > 10 - COMPARED_STEPS as u64 {
            fresh_rates.push(grow(&drain::rig(&[]).await, seed).await.1);
        }
        let rate;
        (worker, rate) = grow(&rig, seed).await;
        steps.push((rate, worker.process().peak_memory_mib()));
    }
    progress("asking");
    let (mut unseen, mut large, mut reads) = (Vec::new(), Vec::new(), Vec::new());
    for pass in [&mut unseen, &mut large] {
        for (_, paths) in &asked {
            let before = worker.metric("index_read_bytes_total", &[]).await;
            pass.push(Timings::of(&worker.api, paths).await);
            reads.push((worker.metric("index_read_bytes_total", &[]).await - before) / 1024.0 / paths.len() as f64);
        }
    }
    let (splits, peak) = (worker.metric("index_splits", &[]).await, worker.process().peak_memory_mib());
    let mut cold = Vec::new();
    for (_, paths) in &asked {
        cold.push(Timings::of(&rig.worker(&[API_ONLY]).await.api, &paths[..1]).await);
    }
    worker.stop().await;
    let busy = while_draining(&rig, &asked[..asked.len() - 1]).await;

    let rows = (1..).zip(&steps).map(|(step, (rate, peak))| format!("{} | {rate:.0} | {peak}", step * STEP));
    table("Storing 200,000 at a time", "Stored | A second | Peak worker MiB", rows);
    println!("- Into an empty store, before each of the last steps: {fresh_rates:.0?} a second");
    let last_rates = steps.iter().rev().take(COMPARED_STEPS).map(|(rate, _)| rate);
    let share = last_rates.sum::<f64>() / fresh_rates.iter().sum::<f64>();
    at_least("Rate of those steps, in percent of that", share * 100.0, 80.0);
    let p50 = |timings: &[Timings], index: usize| {
        timings.get(index).map_or(String::new(), |it| format!("{:.1}", it.millis(50)))
    };
    let row = |(index, (name, _)): (usize, &(&str, _))| {
        let times = [&by_database, &small, &large, &unseen, &cold, &busy].map(|it| p50(it, index)).join(" | ");
        format!("{name} | {times} | {:.0} | {:.0}", reads[index], reads[asked.len() + index])
    };
    let columns = "p50 ms | `Database`, 50,000 | 200,000 | 2,000,000 | First pass | Cold | In full ingestion | \
                   Index KiB read, first pass | Second pass";
    table(
        &format!("Queries; {splits} splits and a peak of {peak} MiB at 2,000,000"),
        columns,
        asked.iter().enumerate().map(row),
    );
    for (index, (name, _)) in asked.iter().enumerate() {
        if ["Word search", "Id search"].contains(name) {
            at_most(&format!("{name}, over `Database`"), large[index].millis(50) / by_database[index].millis(50), 1.0);
        }
        if ["First page", "Conversation", "Id search", "Body"].contains(name) {
            at_most(&format!("{name}, over that at 200,000"), large[index].millis(50) / small[index].millis(50), 2.0);
        }
    }
}

async fn while_draining(rig: &Rig, asked: &[(&str, Vec<String>)]) -> Vec<Timings> {
    drain::fill(rig, STEP, 11).await;
    let (worker, mut timings) = (rig.worker(&[]).await, asked.iter().map(|_| Timings::default()).collect::<Vec<_>>());
    let asking = async {
        for turn in 0.. {
            for ((_, paths), timings) in asked.iter().zip(&mut timings) {
                timings.get(&worker.api, &paths[turn % paths.len()]).await;
            }
        }
    };
    tokio::select! { _ = drain::until_stored(&worker, STEP) => {}, () = asking => {} }
    timings
}

/// Copies of one split stand in for a store that this machine could not fill. Only one copy has the ids asked for.
pub async fn splits() {
    const ROWS: usize = 100_000;
    let (rig, wanted) = (drain::rig(&[]).await, workload(50, 99).collect::<Vec<_>>());
    Drain::measure(&rig, ROWS).await.worker.stop().await;
    // Once a period of expiry has passed, as it has for a longer retention, its splits are merged as far as they go.
    let mut merging = rig.worker(&[("AuditRetentionPeriod", "30d")]).await;
    until("one split", async || merging.metric("index_splits", &[]).await == 1.0).await;
    merging.stop().await;
    let manifests = rig.database.collection::<Document>("index_manifest");
    let manifest = manifests.find_one(doc! {}).await.unwrap().unwrap();
    let (id, split) = manifest.get_document("splits").unwrap().iter().next().unwrap();
    let pages = rig.database.collection::<Document>("index_pages");
    let originals: Vec<_> =
        pages.find(doc! {"_id": {"$regex": format!("^{id}/")}}).await.unwrap().try_collect().await.unwrap();

    let mut worker = rig.worker(&[]).await;
    rig.queue.publish(&wanted).await;
    worker.wait_for_metric("messages_indexed_total", &[], wanted.len()).await;
    worker.stop().await;
    let searches: Vec<_> =
        wanted.iter().map(|it| format!("/messages/search/{}", it.header("MessageId"))).take(10).collect();
    let (mut rows, mut copies) = (Vec::new(), 1);
    for (count, cache) in [(10, "48Mi"), (40, "48Mi"), (160, "48Mi"), (160, "256Mi")] {
        progress(format_args!("copying up to {count} splits"));
        for copy in copies..count {
            let name = format!("copy-{copy}");
            let renamed = |page: &Document| {
                let mut page = page.clone();
                page.insert("_id", page.get_str("_id").unwrap().replace(id, &name));
                page
            };
            pages.insert_many(originals.iter().map(renamed)).await.unwrap();
            let mut summary = split.as_document().unwrap().clone();
            // An earlier generation is never merged.
            summary.extend(doc! {"id": &name, "generation": 1_i64});
            manifests
                .update_one(doc! {}, doc! {"$set": {format!("splits.{name}"): summary, "version": copy as i64}})
                .await
                .unwrap();
        }
        copies = count;
        let reader = rig.worker(&[API_ONLY, ("Search_CacheSize", cache)]).await;
        let cold = Timings::of(&reader.api, &searches[..1]).await.millis(50);
        let (other, same) =
            (Timings::of(&reader.api, &searches[1..]).await, Timings::of(&reader.api, &searches[9..]).await);
        let first_page = Timings::of(&reader.api, ["/messages2?page_size=50"; 5]).await;
        let cells = [cold, other.millis(50), same.millis(50), first_page.millis(50)]
            .map(|millis| format!("{millis:.1}"))
            .join(" | ");
        rows.push(format!("{count} | {} | {cache} | {cells} | {}", count * ROWS, reader.process().peak_memory_mib()));
    }
    table(
        "Many splits",
        "Splits | Rows | Cache | First id search ms | Another id | The same id | First page | Peak worker MiB",
        rows,
    );
}
