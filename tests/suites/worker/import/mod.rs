//! History is brought over from another Auditorium, from each version of ServiceControl Audit, and from a file.

mod file;
mod versions;

use auditorium_tests::{
    Message, Queue, Rig, Worker, messages::samples, unique, until, worker::QUICK_TAKEOVER, workload,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::places::Place;

/// The samples were processed at all times.
const FOR_EVER: [(&str, &str); 2] = [("ValidateConfig", "false"), ("AuditRetentionPeriod", "100y")];

fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(hours)
}

/// Runs a command. Returns whether it has succeeded, its summary, and its log.
async fn run(rig: &Rig, arguments: &[&str], more: &[(&str, &str)]) -> (bool, Value, String) {
    let mut command = rig.spawn(arguments, more);
    let has_succeeded = command.exit().await.success();
    (has_succeeded, command.events("imported").pop().unwrap_or_default(), command.log())
}

/// Every row with its body, by its key.
async fn everything(worker: &Worker) -> Vec<(Value, Option<Vec<u8>>)> {
    let mut all = Vec::new();
    for row in worker.api.all().await.rows {
        let body = if row["body_url"].is_string() { worker.api.body(&row).await } else { None };
        all.push((row, body));
    }
    all.sort_by_cached_key(|(row, _)| row.to_string());
    all
}

#[tokio::test]
async fn another_auditorium_is_copied_whole_through_a_kill_and_nothing_is_sent() {
    let (old, new) = (Rig::new().await.with(&FOR_EVER), Place::S3.rig().await.with(&FOR_EVER));
    let source = old.worker(&[]).await;
    let saga = samples().into_iter().find(|sample| sample["kind"] == "saga").unwrap();
    let saga_id = saga["expected"]["saga_id"].as_str().unwrap();
    let odd = [
        Message::good("system").without("EnclosedMessageTypes").with("ControlMessage", "True"),
        Message::good("untimed").without("TimeSent"),
        Message::good("unstarted").without("ProcessingStarted"),
        Message::good("unended").without("ProcessingEnded"),
        Message::good("empty").with_body(""),
        Message::good("a/b c?").with("SagaId", saga_id).with_body([0, 159, 146, 150]),
    ];
    old.queue.publish(workload(1200, 1).chain(odd).chain([Message::from_json(&saga)])).await;
    source.api.wait_for(1206).await;

    let [log, primary] = [
        Queue::declare_conventional(&new.broker, &unique("log")).await,
        Queue::declare_conventional(&new.broker, &unique("primary")).await,
    ];
    let url = source.api.page().to_owned();
    let settings = [
        QUICK_TAKEOVER,
        ("Import_Url", &url),
        ("Import_MaxRequestsPerSecond", "400"),
        ("ForwardAuditMessages", "true"),
        ("ServiceBus_AuditLogQueue", &log.name),
        ("ServiceControlQueueAddress", &primary.name),
        ("IngestAuditMessages", "false"),
    ];
    let mut worker = new.worker(&settings).await;
    worker.wait_for_metric("import_messages", &["read"], 100).await;
    worker.kill().await;
    let mut worker = new.worker(&settings).await;
    until("the import to end", async || !worker.events("imported").is_empty()).await;
    let summary = &worker.events("imported")[0];
    assert_eq!([&summary["total"], &summary["read"], &summary["missing"]], [1206, 1206, 0]);
    worker.api.wait_for(1206).await;
    assert!(everything(&worker).await == everything(&source).await);
    assert_eq!(worker.api.json(&format!("/sagas/{saga_id}")).await, saga["expected"]);
    assert_eq!((log.ready().await, primary.ready().await, worker.metric("trouble", &[]).await), (0, 0, 0.0));
    worker.stop().await;

    // A worker imports once. The command repeats it, and asks for no body again.
    let bodies = async || source.metric("http_request_duration_seconds_count", &["/body"]).await;
    let (before, worker) = (bodies().await, new.worker(&settings[1..]).await);
    worker.wait_for_metric("import_messages", &["read"], 1206).await;
    let (has_succeeded, summary, _) = run(&new, &["--import-from", &url], &[]).await;
    assert!(has_succeeded && summary["read"] == 1206 && summary["stored"] == 0 && worker.events("imported").is_empty());
    assert_eq!((bodies().await, worker.api.total().await, new.count("saga_changes").await), (before, 1206, 1));
}
