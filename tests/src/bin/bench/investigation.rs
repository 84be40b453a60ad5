//! The query language over a store of segments: the Search screen, the routes beside ClickHouse, and an export.

use std::time::{Duration, Instant};

use auditorium_tests::{Message, Rig, api::encode, workload};
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use crate::{
    archive_queries::{Measured, READER},
    report::{at_least, at_most, progress, table},
    screens::word,
    timing::Timings,
};

const SCREENS: usize = 5;
const MOST_EXPORTED: usize = 1_000_000;
const OFFERED_A_SECOND: usize = 1000;

/// One kind of Search screen: the median milliseconds for the whole store, and for its newest minute.
pub struct Screen {
    name: &'static str,
    /// Whether it is the screen as it opens, for which there are targets.
    is_plain: bool,
    millis: [f64; 2],
}

fn of_type(message: &Message) -> String {
    format!("type:{}", message.header("EnclosedMessageTypes").split(',').next().unwrap())
}

/// Nothing is cached, as each screen is the first of a new worker. `newest` is when the last message was processed.
///
/// Each seed of the workload has its own types and words, so the whole store and the newest minute each have `samples`.
pub async fn screens(rig: &Rig, samples: [&[Message]; 2], newest: Timestamp) -> Vec<Screen> {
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
    let (mut screens, ranges) =
        (Vec::new(), [String::new(), format!("&from={}", newest - SignedDuration::from_mins(1))]);
    for (name, query, view) in kinds {
        let (mut timings, mut matches) = ([Timings::default(), Timings::default()], [0; 2]);
        for place in 1..=SCREENS {
            for (side, range) in ranges.iter().enumerate() {
                let query = encode(&query(&samples[side][samples[side].len() - place]));
                let (elapsed, total) = first_screen(rig, &format!("q={query}{view}{range}")).await;
                timings[side].add(elapsed);
                matches[side] += total;
            }
        }
        assert!(!matches.contains(&0), "{name} finds nothing, so its time says nothing");
        let millis = timings.map(|timings| timings.millis(50));
        progress(format_args!("Search screen, {name}: {millis:.0?} ms, {matches:?} matches in all"));
        screens.push(Screen { name, is_plain: !name.contains(' '), millis });
    }
    screens
}

/// As a browser loads it: the screen, and then its three parts at once. It gives the number of matches too.
async fn first_screen(rig: &Rig, parameters: &str) -> (Duration, u64) {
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
    let began = Instant::now();
    get("").await;
    join_all(["rows", "chart", "facets"].map(get)).await;
    let elapsed = began.elapsed();
    let total = worker.api.json(&format!("/query?{parameters}")).await["total"].as_u64().unwrap();
    worker.stop().await;
    (elapsed, total)
}

pub fn compare(small: &[Screen], large: &[Screen]) {
    let row = |(small, large): (&Screen, &Screen)| {
        let ([whole, minute], [large_whole, large_minute]) = (small.millis, large.millis);
        format!("{} | {whole:.0} | {large_whole:.0} | {minute:.0} | {large_minute:.0}", small.name)
    };
    let columns = "Query | Whole store, ms | After growing | Newest minute, ms | After growing";
    table("The Search screen, uncached", columns, small.iter().zip(large).map(row));
    for (small, large) in small.iter().zip(large).filter(|(small, _)| small.is_plain) {
        at_most(&format!("{} query, growth of the time", small.name), large.millis[0] / small.millis[0], 5.0);
        at_most(
            &format!("{} query, growth of the time for the newest minute", small.name),
            large.millis[1] / small.millis[1],
            1.0,
        );
        at_most(&format!("{} query, seconds", small.name), large.millis[0] / 1000.0, 0.5);
    }
}

/// The requests that `clickhouse.py` makes too, on a worker that is running. No query comes twice.
pub async fn routes(rig: &Rig, stored: &[Message]) -> Vec<Measured> {
    let (mut worker, mut measured) = (rig.worker(&READER).await, Vec::new());
    let mut types: Vec<_> = stored.iter().map(of_type).collect();
    types.sort_unstable();
    types.dedup();
    for (name, route, more) in [
        ("Filter by a field", "?page_size=100", ""),
        ("Filter by two fields", "?page_size=100", "+processing_time:>50ms"),
        ("Histogram of a filter", "/histogram?interval=10s", ""),
        ("Facet of a filter", "/facets?field=host", ""),
    ] {
        let paths = types.iter().map(|kind| format!("/query{route}&q={kind}{more}"));
        measured.push(Measured {
            name: name.into(),
            millis: Timings::of(&worker.api, paths).await.millis(50),
            ..Measured::default()
        });
    }
    worker.stop().await;
    measured
}

/// Exports the newest messages with their bodies, from a worker that ingests meanwhile.
pub async fn export(rig: &Rig, newest: Timestamp) {
    let (mut worker, traffic) = (rig.worker(&[]).await, Vec::from_iter(workload(200 * OFFERED_A_SECOND, 6)));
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
