//! What erasing scattered messages costs, and what it leaves to ingestion meanwhile.

use std::time::{Duration, Instant};

use auditorium_tests::{Message, Rig, worker::ALLOW_ERASURE};
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use crate::{
    drain,
    report::{at_least, at_most, progress, table},
    variations::variations_of,
};

const ERASED: usize = 1000;
const MARKER: &str = "erasable";
/// Long enough for a worker to write a segment again, and to yield for its time.
const DRAINED: usize = 400_000;
/// Nothing is sealed during a drain.
const SETTINGS: [(&str, &str); 2] = [ALLOW_ERASURE, ("Archive_After", "1d")];

/// Passes the `count` messages on, with a marker in a thousand of them, evenly spread.
pub fn marked(messages: impl Iterator<Item = Message>, count: usize) -> impl Iterator<Item = Message> {
    let is_marked = move |number: usize| number * ERASED / count != (number + 1) * ERASED / count;
    messages.enumerate().map(move |(number, it)| if is_marked(number) { it.with("Bench.Marker", MARKER) } else { it })
}

/// Drains a backlog before, during and after the erasure of the marked messages.
pub async fn erasure(rig: &Rig) {
    let end = Timestamp::now();
    let fill = async |round: u8| {
        let end = end + SignedDuration::from_hours(round.into());
        drain::fill_with(rig, variations_of(20 + u64::from(round), DRAINED, end)).await;
    };
    let drain = async || {
        let (began, worker) = (Instant::now(), rig.spawn(&[], &SETTINGS));
        drain::until_stored(&worker, DRAINED).await;
        (DRAINED as f64 / began.elapsed().as_secs_f64(), worker)
    };
    fill(0).await;
    let (before, mut worker) = drain().await;
    drain::until_filtered(&worker).await;
    let (stored, segments) = (worker.api.total().await, worker.metric("archive_messages", &[]).await);
    worker.stop().await;

    fill(1).await;
    progress("erasing");
    let mut reader = rig.worker(&[&SETTINGS[..], &[("IngestAuditMessages", "false")]].concat()).await;
    let began = Instant::now();
    let path = reader.api.erase(MARKER, ERASED).await;
    assert_eq!(reader.api.total().await, stored - ERASED);
    let hidden = began.elapsed().as_secs_f64();
    reader.stop().await;
    let (during, mut worker) = drain().await;
    assert_eq!(worker.api.json(&path).await["state"], "running", "the store is too small to measure this");
    progress(format_args!("hidden after {hidden:.1} s; {before:.0} a second before, and {during:.0} during"));
    while worker.api.json(&path).await["state"] != "done" {
        sleep(Duration::from_secs(1)).await;
    }
    let (done, peak) = (began.elapsed().as_secs_f64(), worker.process().peak_memory_mib());
    let rewriting = worker.metric("stage_busy_seconds_total", &["archive"]).await;
    assert_eq!(worker.api.total().await, stored + DRAINED - ERASED);
    worker.stop().await;

    fill(2).await;
    let (after, mut worker) = drain().await;
    worker.stop().await;
    let columns =
        "Hidden after, s | Done after, s | Writing segments, s | Rate before | During | After | Peak worker MiB";
    let row = format!("{hidden:.1} | {done:.0} | {rewriting:.0} | {before:.0} | {during:.0} | {after:.0} | {peak}");
    table(&format!("Erasing {ERASED} of {segments} sealed messages"), columns, [row]);
    at_least("Rate during the erasure, over that before and after", 2.0 * during / (before + after), 0.8);
    at_most("Peak MiB of the worker that erased", peak as f64, 256.0);
}
