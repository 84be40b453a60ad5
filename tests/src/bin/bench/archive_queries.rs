//! The requests that are timed over a store of segments.

use auditorium_tests::{Message, Rig, Worker, workload};

use crate::{
    baseline::ClickHouse,
    investigation,
    report::{at_most, progress, table},
    screens::word,
    stores::{GROWTH, Stores},
    timing::Timings,
    variations::time_of,
};

pub const QUERIES: usize = 20;
/// With a long timeout, so that a slow answer is a figure and not a failure.
pub const READER: [(&str, &str); 2] = [("IngestAuditMessages", "false"), ("Api_QueryTimeout", "10m")];
const SORTS: [&str; 7] =
    ["processed_at", "critical_time", "processing_time", "delivery_time", "status", "message_type", "message_id"];

/// One kind of request: its name, and the paths that are asked for.
pub type Request = (String, Vec<String>);

struct Measured {
    name: String,
    /// The median, on a worker that is running.
    millis: f64,
    /// The mean of what that worker has read of segments.
    kib: f64,
    /// As a new worker's first request.
    cold_millis: f64,
}

pub fn order_number(message: &Message) -> String {
    serde_json::from_slice::<serde_json::Value>(&message.body).unwrap()["OrderNumber"].as_str().unwrap().into()
}

/// No query that has a word, an id or a time comes twice.
fn requests(stored: &[Message], seed: u64) -> Vec<Request> {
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

/// On a worker that is `running`, and on a new one.
async fn measure(rig: &Rig, running: &Worker, (name, paths): Request) -> Measured {
    let read = async || running.metric("index_read_bytes_total", &[]).await / 1024.0;
    let (cold_millis, before) = (cold_millis(rig, &paths[0]).await, read().await);
    let millis = Timings::of(&running.api, &paths).await.millis(50);
    let kib = (read().await - before) / paths.len() as f64;
    progress(format_args!("{name}: {millis:.1} ms, {kib:.0} KiB"));
    Measured { name, millis, kib, cold_millis }
}

/// The requests that `clickhouse.py` has made too.
pub async fn beside_clickhouse(rig: &Rig, stored: &[Message], clickhouse: &ClickHouse) {
    let (mut running, mut measured) = (rig.worker(&READER).await, Vec::new());
    for request in requests(stored, 4).into_iter().chain(investigation::routes(stored)) {
        if let Some(theirs) = clickhouse.millis.get(&request.0) {
            measured.push((measure(rig, &running, request).await, theirs));
        }
    }
    running.stop().await;
    let rows = measured.iter().map(|(ours, theirs)| format!("{} | {:.1} | {theirs:.1}", ours.name, ours.millis));
    table("Queries over the small store", "Request | p50 ms | ClickHouse, ms", rows);
    for (ours, theirs) in measured {
        at_most(&format!("{}, over ClickHouse's", ours.name), ours.millis / theirs, 1.0);
    }
}

/// Each kind of request goes to one store and then to the other, so that both see the machine at the same speed.
pub async fn archive(Stores { small, large }: &Stores) {
    let (mut of_small, mut of_large) = (small.rig.worker(&READER).await, large.rig.worker(&READER).await);
    let mut pairs = Vec::new();
    for (first, second) in requests(&small.samples, 4).into_iter().zip(requests(&large.samples, 5)) {
        pairs.push((measure(&small.rig, &of_small, first).await, measure(&large.rig, &of_large, second).await));
    }
    compare(&pairs);
    at_most("Peak MiB of the worker that answered", of_large.process().peak_memory_mib() as f64, 256.0);
    of_small.stop().await;
    of_large.stop().await;
}

fn compare(pairs: &[(Measured, Measured)]) {
    let cells = |it: &Measured| format!("{:.1} | {:.0} | {:.0}", it.millis, it.kib, it.cold_millis);
    let rows = pairs.iter().map(|(small, large)| format!("{} | {} | {}", small.name, cells(small), cells(large)));
    let each = "p50 ms | KiB read | In a new pod, ms";
    table(
        &format!("Queries over the small store, and over one {GROWTH} times as large"),
        &format!("Request | {each} | {each}"),
        rows,
    );
    for (small, large) in pairs {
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

/// How long a new worker takes for its first request.
pub async fn cold_millis(rig: &Rig, path: &str) -> f64 {
    let mut worker = rig.worker(&READER).await;
    let millis = Timings::of(&worker.api, [path]).await.millis(50);
    // Or the next worker would have to wait until this one counts as dead.
    worker.stop().await;
    millis
}
