//! Blob bodies, the text index, and backpressure.

use std::time::{Duration, Instant};

use auditorium_tests::{
    Azurite, Worker,
    link::{Condition, Link},
};

use tokio::time::timeout;

use crate::{
    baseline::Baseline,
    drain::{self, Drain},
    paced::{self, Paced},
    report::{at_least, at_most, table},
    timing::{Timings, write_p99},
};

const TEXT_INDEX: (&str, &str) = ("SearchEngine", "Database");

pub async fn blob() {
    let link = Link::to(Azurite::shared().await.port).await;
    link.set(Condition::Slow(Duration::from_millis(200)));
    let rig = drain::rig(&[("SearchEngine", "None")]).await.with_blobs().await;
    let run =
        Paced::measure(&rig.with(&[("Database_BlobConnectionString", &Azurite::with_key(link.port))]), 2000).await;
    table("Blob bodies, with 200 ms added to each upload", paced::COLUMNS, [run.row()]);
    at_most("Growth of the backlog, in percent of the offered rate", run.shortfall_percent(), 1.0);
    let requests = run.worker.metric("blob_request_duration_seconds_count", &[]).await;
    at_least("Messages for each Blob request", run.count() as f64 / requests, 50.0);
}

pub async fn text_index() {
    let prototype = Baseline::measure("prototype", 20_000);
    let ours = Drain::measure(&drain::rig(&[TEXT_INDEX]).await, 20_000).await;
    table("The text index", drain::COLUMNS, [prototype.row(), ours.row("`SearchEngine=Database`")]);
    at_least("Rate, over `prototype`", ours.rate / prototype.rate, 1.0);
    println!("- {}", pressure(&ours).await);
}

/// Naming another product makes the worker use that product's fallbacks on the same server.
pub async fn facet() {
    let rig = drain::rig(&[TEXT_INDEX]).await;
    Drain::measure(&rig, 10_000).await.worker.stop().await;
    let mut rows = Vec::new();
    for (name, product) in [("`$facet`", "Auto"), ("`find` and `count`", "AmazonDocumentDB")] {
        let (worker, paths) = (
            rig.worker(&[("Database_Product", product)]).await,
            ["/messages/search/OrderPlaced", "/messages/search/Reply"],
        );
        Timings::of(&worker.api, paths).await;
        rows.push(format!("{name} | {}", Timings::of(&worker.api, paths.repeat(50)).await.cells()));
    }
    table("A search's page and total, at 10,000 messages", "With | p50 ms | p99 ms", rows);
}

pub async fn backpressure() {
    const COUNT: usize = 60_000;
    const DURATION: Duration = Duration::from_secs(45);
    let mut rows = Vec::new();
    for is_on in ["false", "true"] {
        let rig = drain::rig_with_cache("0.25", &[TEXT_INDEX, ("Backpressure_Enabled", is_on)]).await;
        rig.mongo
            .admin(mongodb::bson::doc! {"setParameter": 1, "wiredTigerEngineRuntimeConfig": "cache_size=128M"})
            .await;
        drain::fill(&rig, COUNT, 1).await;
        let (began, worker, mut queries) = (Instant::now(), rig.worker(&[]).await, Timings::default());
        let querying = async {
            loop {
                queries.get(&worker.api, "/messages2?page_size=100").await;
                tokio::time::sleep(Duration::from_millis(300)).await;
            }
        };
        tokio::select! { _ = timeout(DURATION, drain::until_stored(&worker, COUNT)) => {}, _ = querying => {} }
        let stored = worker.metric("messages_stored_total", &[]).await;
        let (rate, p99) = (stored / began.elapsed().as_secs_f64(), write_p99(&worker).await);
        rows.push(format!(
            "{is_on} | {rate:.0} | {p99:.0} | {} | {:.0}",
            queries.cells(),
            held_back_percent(&worker).await
        ));
    }
    let columns = "Backpressure | A second | Write p99 ms | Query p50 ms | p99 ms | Percent of the time held back";
    table("45 seconds with a 128 MB cache under the text index", columns, rows);
}

/// How near a run came to the thresholds of backpressure.
pub async fn pressure(run: &Drain) -> String {
    let (dirty, p99) = (run.dirtiest * 100.0, write_p99(&run.worker).await);
    let held_back = held_back_percent(&run.worker).await;
    format!("Dirty cache at most {dirty:.1}%; write p99 {p99:.0} ms; held back {held_back:.0}% of the time")
}

async fn held_back_percent(worker: &Worker) -> f64 {
    let seconds = async |labels| worker.metric("backpressure_seconds_total", labels).await;
    let (open, all) = (seconds(&["open"]).await, seconds(&[]).await);
    100.0 - open / all * 100.0
}
