//! The query language over a store of segments: the Search screen, the routes beside ClickHouse, and an export.

use std::time::{Duration, Instant};

use auditorium_tests::{Message, Rig, api::encode, workload};
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use crate::{
    archive_queries::{READER, Request},
    report::{at_least, at_most, progress, table},
    screens::word,
    stores::Stores,
    timing::Timings,
};

const QUERIES: usize = 5;
/// How often each query of a screen that has targets is asked. One process can be twice as fast as the next.
const ROUNDS: usize = 5;
const MOST_EXPORTED: usize = 1_000_000;
const OFFERED_A_SECOND: usize = 1000;

/// One kind of Search screen.
struct Screen {
    name: &'static str,
    /// Whether it is the screen as it opens, for which there are targets.
    is_plain: bool,
    /// The medians for all of the small and of the large store, and then for the newest minute of each.
    millis: [f64; 4],
    /// What they read of segments, on average.
    kib: [f64; 4],
}

pub async fn investigation(stores: &Stores) {
    let newest = newest(&stores.small.rig).await;
    compare(&screens(stores, newest).await);
    export(&stores.large.rig, newest).await;
}

/// When the last message was processed. The store grows into the past, so that stays.
async fn newest(rig: &Rig) -> Timestamp {
    let mut worker = rig.worker(&READER).await;
    let page = worker.api.json("/query?page_size=1").await;
    worker.stop().await;
    page["messages"][0]["processed_at"].as_str().unwrap().parse().unwrap()
}

fn of_type(message: &Message) -> String {
    format!("type:{}", message.header("EnclosedMessageTypes").split(',').next().unwrap())
}

/// Nothing is cached, as each screen is the first of a new worker. `newest` is when the last message was processed.
async fn screens(Stores { small, large }: &Stores, newest: Timestamp) -> Vec<Screen> {
    type Query = fn(&Message) -> String;
    let kinds: [(_, Query, _); 7] = [
        ("Empty", |_| String::new(), ""),
        ("Word", word, ""),
        ("Field", of_type, ""),
        ("Empty, by endpoint", |_| String::new(), "&by=endpoint"),
        ("Empty, with percentiles", |_| String::new(), "&duration=processing_time"),
        ("Field, with percentiles", of_type, "&duration=processing_time"),
        ("Two fields", |it| of_type(it) + " processing_time:>50ms", ""),
    ];
    // With an end, as the large store keeps the newer messages of an earlier export.
    let (mut screens, minute) = (Vec::new(), format!("&from={}&to={newest}", newest - SignedDuration::from_mins(1)));
    // Each seed of the workload has its own types and words, and the newest minute of both stores is of the small one's.
    let sides = [(small, small, ""), (large, large, ""), (small, small, &minute), (large, small, &minute)];
    for (name, query, view) in kinds {
        let (mut timings, mut matches, mut kib) = (sides.map(|_| Timings::default()), [0; 4], [0.0; 4]);
        let is_plain = !name.contains(' ');
        let count = if is_plain { ROUNDS * QUERIES } else { QUERIES };
        for place in (1..=QUERIES).cycle().take(count) {
            for (side, (asked, sampled, range)) in sides.iter().enumerate() {
                let query = encode(&query(&sampled.samples[sampled.samples.len() - place]));
                let (elapsed, read, total) = first_screen(&asked.rig, &format!("q={query}{view}{range}")).await;
                timings[side].add(elapsed);
                matches[side] += total;
                kib[side] += read / 1024.0 / count as f64;
            }
        }
        assert!(!matches.contains(&0), "{name} finds nothing, so its time says nothing");
        let millis = timings.map(|timings| timings.millis(50));
        progress(format_args!("Search screen, {name}: {millis:.1?} ms, {kib:.0?} KiB, {matches:?} matches in all"));
        screens.push(Screen { name, is_plain, millis, kib });
    }
    screens
}

/// As a browser loads it: the screen, and then its three parts at once. It also gives the bytes read, and the matches.
async fn first_screen(rig: &Rig, parameters: &str) -> (Duration, f64, u64) {
    let mut worker = rig.worker(&READER).await;
    let get = async |part: &str| {
        let response = worker.api.http.get(format!("{}{part}?{parameters}", worker.api.page())).send().await.unwrap();
        assert!(
            !response.error_for_status().unwrap().text().await.unwrap().contains("class=\"notice"),
            "{part}?{parameters}"
        );
    };
    // These read no segment. They open the connections, and have the worker read the catalogue.
    join_all([(); 3].map(|()| worker.api.list("/messages2"))).await;
    let read = async || worker.metric("index_read_bytes_total", &[]).await;
    let (before, began) = (read().await, Instant::now());
    get("").await;
    join_all(["rows", "chart", "facets"].map(get)).await;
    let (elapsed, read) = (began.elapsed(), read().await - before);
    let total = worker.api.json(&format!("/query?{parameters}")).await["total"].as_u64().unwrap();
    worker.stop().await;
    (elapsed, read, total)
}

fn compare(screens: &[Screen]) {
    let row = |name: &str, figures: [f64; 4]| format!("{name} | {}", figures.map(|it| format!("{it:.0}")).join(" | "));
    let columns = "Query | All of the small store | Of the large | Newest minute of the small store | Of the large";
    table("The Search screen, uncached, in ms", columns, screens.iter().map(|it| row(it.name, it.millis)));
    table("What it reads of segments, in KiB", columns, screens.iter().map(|it| row(it.name, it.kib)));
    for &Screen { name, millis: [small, large, small_minute, large_minute], .. } in
        screens.iter().filter(|it| it.is_plain)
    {
        at_most(&format!("{name} query, growth of the time"), large / small, 5.0);
        at_most(&format!("{name} query, growth of the time for the newest minute"), large_minute / small_minute, 1.0);
        at_most(&format!("{name} query, seconds"), large / 1000.0, 0.5);
    }
}

/// The requests in the query language that `clickhouse.py` makes too. No query comes twice.
pub fn routes(stored: &[Message]) -> [Request; 4] {
    let mut types: Vec<_> = stored.iter().map(of_type).collect();
    types.sort_unstable();
    types.dedup();
    [
        ("Filter by a field", "?page_size=100", ""),
        ("Filter by two fields", "?page_size=100", "+processing_time:>50ms"),
        ("Histogram of a filter", "/histogram?interval=10s", ""),
        ("Facet of a filter", "/facets?field=host", ""),
    ]
    .map(|(name, route, more)| {
        (name.into(), types.iter().map(|kind| format!("/query{route}&q={kind}{more}")).collect())
    })
}

/// Exports the newest messages with their bodies, from a worker that ingests meanwhile.
async fn export(rig: &Rig, newest: Timestamp) {
    let (mut worker, traffic) = (rig.worker(&[]).await, Vec::from_iter(workload(300 * OFFERED_A_SECOND, 6)));
    let (mut lines, mut bytes, mut backlog, began) = (0, 0, 0, Instant::now());
    let reading = async {
        let mut response = worker.api.get(&format!("/query/export?bodies=true&q=system:*&to={newest}")).await;
        while lines < MOST_EXPORTED
            && let Some(chunk) = response.chunk().await.unwrap()
        {
            (lines, bytes) = (lines + chunk.iter().filter(|&&byte| byte == b'\n').count(), bytes + chunk.len());
        }
    };
    let watching = async {
        loop {
            backlog = backlog.max(rig.queue.ready().await);
            sleep(Duration::from_millis(500)).await;
        }
    };
    tokio::select! {
        () = reading => {}
        () = watching => {}
        () = rig.queue.publish_at(OFFERED_A_SECOND, &traffic) => unreachable!("the export has outlasted the traffic"),
    }
    let seconds = began.elapsed().as_secs_f64();
    let (rate, peak) =
        (worker.metric("messages_stored_total", &[]).await / seconds, worker.process().peak_memory_mib());
    let columns = "Messages | MiB | Seconds | Stored a second meanwhile | Longest queue | Peak worker MiB";
    let row = format!("{lines} | {} | {seconds:.0} | {rate:.0} | {backlog} | {peak}", bytes >> 20);
    table(&format!("An export, while {OFFERED_A_SECOND} messages a second arrive"), columns, [row]);
    at_most("Peak MiB during the export", peak as f64, 256.0);
    at_least("Share of the offered rate that was stored", rate / OFFERED_A_SECOND as f64, 0.95);
    rig.drained(&[&worker]).await;
    rig.sealed().await;
    worker.stop().await;
}
