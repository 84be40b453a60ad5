//! The requests that are timed over a store of segments.

use auditorium_tests::{Message, Rig, Worker, workload};

use crate::{report::progress, screens::word, timing::Timings, variations::time_of};

pub const QUERIES: usize = 20;
/// With a long timeout, so that a slow answer is a figure and not a failure.
pub const READER: [(&str, &str); 2] = [("IngestAuditMessages", "false"), ("Api_QueryTimeout", "10m")];
const SORTS: [&str; 7] =
    ["processed_at", "critical_time", "processing_time", "delivery_time", "status", "message_type", "message_id"];

/// One kind of request.
#[derive(Default)]
pub struct Measured {
    pub name: String,
    /// The median, on a worker that is running.
    pub millis: f64,
    /// The mean of what that worker has read of segments.
    pub kib: f64,
    /// As a new worker's first request.
    pub cold_millis: f64,
}

pub fn order_number(message: &Message) -> String {
    serde_json::from_slice::<serde_json::Value>(&message.body).unwrap()["OrderNumber"].as_str().unwrap().into()
}

/// No query that has a word, an id or a time comes twice.
fn requests(stored: &[Message], seed: u64) -> Vec<(String, Vec<String>)> {
    let each = |path: &dyn Fn(&Message) -> String| stored.iter().map(path).collect::<Vec<_>>();
    let page = |more: &str| format!("/messages2/?page_size=100&direction=desc&{more}");
    let of_id = |it: &Message| format!("/messages/search/{}", it.header("MessageId"));
    let infix = |it: &Message| page(&format!("q=*{}*", &order_number(it)[3..9]));
    let kinds = [
        ("First page", each(&|_| page("sort=time_sent"))),
        (
            "Page up to some time",
            each(&|it| page(&format!("from=2001-01-01T00:00:00Z&to={}", time_of(it, "TimeSent")))),
        ),
        ("Word search", each(&|it| page(&format!("q={}", word(it))))),
        ("Order number", each(&|it| page(&format!("q={}", order_number(it))))),
        ("Id search", each(&of_id)),
        ("Absent id", workload(QUERIES, seed).map(|it| of_id(&it)).collect()),
        ("Conversation", each(&|it| format!("/conversations/{}", it.header("ConversationId")))),
        ("Audit counts", each(&|it| format!("/endpoints/{}/audit-count", it.header("ProcessingEndpoint")))),
        ("Phrase", each(&|it| page(&format!("q=%22{}%20email%22", word(it))))[..3].into()),
        ("Infix wildcard", vec![infix(&stored[0])]),
    ];
    let sorted = SORTS.map(|sort| (format!("First page by `{sort}`"), vec![page(&format!("sort={sort}"))]));
    kinds.into_iter().map(|(name, paths)| (name.into(), paths)).chain(sorted).collect()
}

/// Asks about these stored messages, and about absent ones from `seed`. Also gives the worker's peak in MiB.
pub async fn measure(rig: &Rig, stored: &[Message], seed: u64) -> (Vec<Measured>, f64) {
    let read = async |worker: &Worker| worker.metric("index_read_bytes_total", &[]).await / 1024.0;
    let (mut running, mut measured) = (rig.worker(&READER).await, Vec::new());
    for (name, paths) in requests(stored, seed) {
        let cold_millis = cold_millis(rig, &paths[0]).await;
        let before = read(&running).await;
        let millis = Timings::of(&running.api, &paths).await.millis(50);
        let kib = (read(&running).await - before) / paths.len() as f64;
        progress(format_args!("{name}: {millis:.1} ms, {kib:.0} KiB"));
        measured.push(Measured { name, millis, kib, cold_millis });
    }
    let peak = running.process().peak_memory_mib() as f64;
    running.stop().await;
    (measured, peak)
}

/// How long a new worker takes for its first request.
pub async fn cold_millis(rig: &Rig, path: &str) -> f64 {
    let mut worker = rig.worker(&READER).await;
    let millis = Timings::of(&worker.api, [path]).await.millis(50);
    // Or the next worker would have to wait until this one counts as dead.
    worker.stop().await;
    millis
}
