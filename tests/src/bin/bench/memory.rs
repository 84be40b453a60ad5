//! A default worker's peak memory under the worst queries, readers that stall and the worst bodies, all at once.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use auditorium_tests::{
    Api, Message, Rig, Worker,
    large::{Shape, costly, stall},
    worker::SEAL_SOON,
};
use futures::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    drain,
    report::{at_least, at_most, progress, table},
};

const ROWS: usize = 100_000;
const CHANGES: usize = 100_000;
const SAGA: &str = "d01cdda1-d4e9-46ac-b253-e8ff1a105253";
const CALLERS: usize = 8;
const STALLED: usize = 200;
const DURATION: Duration = Duration::from_secs(60);
const HEALTHY: &str = "A first page, beside all that";

/// How the requests of one kind ended.
#[derive(Default)]
struct Tally {
    answered: usize,
    refused: usize,
    broken: usize,
    slowest: Duration,
}

type Tallies = RefCell<BTreeMap<&'static str, Tally>>;

/// Stores what the worst queries need, and gives them. A worker of its own does it, so that its peak does not count.
async fn prepare(rig: &Rig, seals: bool) -> Vec<(&'static str, String)> {
    progress(format_args!("storing {ROWS} messages and {CHANGES} changes of a saga"));
    let mut worker = rig.worker(&[("MaxBodySizeToStore", "32Mi")]).await;
    let long_type = |number| format!("Shop.{}{number}", "Long".repeat(62));
    let row = |number| Message::good(&format!("m-{number}")).with("EnclosedMessageTypes", &long_type(number));
    rig.queue.publish((0..ROWS).map(row)).await;
    let change =
        |number: usize| Message::saga_update(json!({"SagaId": SAGA, "Initiator": {}, "SagaState": number.to_string()}));
    rig.queue.publish((0..CHANGES).map(change)).await;
    let heavy = |message: Message| message.with("ProcessingEndpoint", "Heavy").with("Own.Header", &"x".repeat(8000));
    rig.queue.publish(Message::many("heavy", 2000).into_iter().map(|it| heavy(it).without("TimeSent"))).await;
    let large = Shape::OneWord.message("large", 1);
    rig.queue.publish([large.clone().without("ProcessingEndpoint"), large]).await;
    drain::until_stored(&worker, ROWS + CHANGES + 2001).await;
    rig.drained(&[&worker]).await;
    if seals {
        rig.sealed().await;
    }

    let body = worker.api.search("large").await.row("large")["body_url"].as_str().unwrap().to_owned();
    let failed = worker.api.json("/failed-imports").await[0]["id"].as_str().unwrap().to_owned();
    worker.stop().await;
    vec![
        ("The deepest page, by a long type", "/messages?page=2000&sort=message_type".into()),
        ("The deepest page of 2,000, by id", "/messages?page=50&per_page=2000&sort=message_id".into()),
        ("A page with 16 MiB of headers", "/endpoints/Heavy/messages?per_page=2000".into()),
        ("A page of 2,000", "/messages?per_page=2000".into()),
        ("A saga of 100,000 changes", format!("/sagas/{SAGA}")),
        ("A body of 15 MiB", body),
        ("A failed import of 15 MiB", format!("/failed-imports/{failed}/body")),
        ("Wildcards", "/messages/search?per_page=2000&q=*gg*%20%22crate%20m*%22".into()),
    ]
}

async fn ask(api: &Api, name: &'static str, path: &str, tallies: &Tallies) {
    let began = Instant::now();
    let status = async {
        let mut response = api.http.get(format!("{}{path}", api.url)).send().await?;
        let status = response.status().as_u16();
        if status == 400 {
            // The one 400 that a legal query may get: as the store grows, a wildcard comes to fit too many words.
            return Ok((status, response.text().await?.contains("fits too many words")));
        }
        while response.chunk().await?.is_some() {}
        reqwest::Result::Ok((status, matches!(status, 429 | 504)))
    };
    let status = status.await;
    let mut tallies = tallies.borrow_mut();
    let tally = tallies.entry(name).or_default();
    tally.slowest = tally.slowest.max(began.elapsed());
    match status {
        Ok((200, _)) => tally.answered += 1,
        Ok((_, true)) => tally.refused += 1,
        _ => tally.broken += 1,
    }
}

/// Keeps the queue from running dry.
async fn publish(rig: &Rig) {
    for round in 0.. {
        while rig.queue.ready().await > 1000 {
            sleep(Duration::from_millis(50)).await;
        }
        let large = Shape::ALL[round / 10 % Shape::ALL.len()];
        let large = (round % 10 == 0).then(|| large.message(&format!("large-{round}"), 1));
        rig.queue.publish((round * 100..(round + 1) * 100).map(costly).chain(large)).await;
    }
}

/// New ones take the place of the oldest, which the worker has closed by then.
async fn keep_stalling(api: &Api, queries: &[(&str, String)]) {
    let mut stalled = VecDeque::new();
    for number in 0.. {
        let encoding = ["", "Accept-Encoding: gzip\r\n", "Accept-Encoding: br\r\n"][number % 3];
        stalled.push_back(stall(api, &queries[2 + number % 5].1, encoding).await);
        if stalled.len() > STALLED {
            stalled.pop_front();
            sleep(Duration::from_millis(150)).await;
        }
    }
}

async fn load(rig: &Rig, worker: &Worker, queries: &[(&'static str, String)], tallies: &Tallies) {
    let callers = (0..CALLERS).map(async |caller| {
        for (name, path) in queries.iter().cycle().skip(caller) {
            ask(&worker.api, name, path, tallies).await;
            // Or a refusal would be repeated at once.
            sleep(Duration::from_millis(100)).await;
        }
    });
    let healthy = async {
        loop {
            sleep(Duration::from_millis(250)).await;
            ask(&worker.api, HEALTHY, "/messages?sort=message_id&direction=desc", tallies).await;
        }
    };
    // The callers have the first part to themselves, as beside stalled readers they mostly wait.
    let stalling = async {
        sleep(DURATION / 3).await;
        keep_stalling(&worker.api, queries).await;
    };
    tokio::join!(join_all(callers), healthy, publish(rig), stalling);
}

pub async fn memory() {
    measure(false).await;
    measure(true).await;
}

/// With `seals`, the queries read segments, and the worst bodies are sealed meanwhile.
async fn measure(seals: bool) {
    let rig = drain::rig(if seals { &[SEAL_SOON] } else { &[] }).await;
    let queries = prepare(&rig, seals).await;
    let (worker, tallies) = (rig.worker(&[("MemoryLimit", "256Mi")]).await, Tallies::default());
    progress("asking, stalling and ingesting");
    let _ = tokio::time::timeout(DURATION, load(&rig, &worker, &queries, &tallies)).await;

    let tallies = tallies.into_inner();
    let rows = tallies.iter().map(|(name, Tally { answered, refused, broken, slowest })| {
        format!("{name} | {answered} | {refused} | {broken} | {:.1}", slowest.as_secs_f64())
    });
    let title = "Eight callers of the worst queries, 200 stalled readers and the worst bodies, for a minute";
    table(title, "Request | Answered | Refused | Failed otherwise | Slowest s", rows);
    for done in ["stored", "sealed"] {
        println!("- Messages {done} meanwhile: {}", worker.metric(&format!("messages_{done}_total"), &[]).await);
    }
    at_most("Peak worker MiB", worker.process().peak_memory_mib() as f64, 256.0);
    at_most("Requests that failed otherwise", tallies.values().map(|it| it.broken).sum::<usize>() as f64, 0.0);
    let answered = queries.iter().filter(|(name, _)| tallies.get(name).is_some_and(|it| it.answered > 0));
    at_least("Kinds of the worst queries that were answered", answered.count() as f64, queries.len() as f64);
    at_most("First pages that were refused", tallies[HEALTHY].refused as f64, 0.0);
}
