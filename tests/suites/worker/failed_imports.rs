//! Listing, retrying and deleting failed imports.

use auditorium_tests::{Message, Queue, Rig, Worker, queue::properties};
use reqwest::Method;
use serde_json::json;

/// Without the transport's id it is set aside, but its headers are enough for a retry.
fn curable(id: &str) -> Message {
    Message { native_id: String::new(), ..Message::good(id) }
}

fn incurable(id: &str) -> Message {
    Message::good(id).without("ProcessingEndpoint")
}

async fn path_of(worker: &Worker, message_id: &str) -> String {
    let listed = worker.api.json("/failed-imports").await;
    let row = listed.as_array().unwrap().iter().find(|row| row["message_id"] == message_id).unwrap();
    format!("/failed-imports/{}", row["id"].as_str().unwrap())
}

#[tokio::test]
async fn o2_failed_imports_are_retried_while_ingestion_runs() {
    let rig = Rig::new().await.with_blobs().await;
    let worker = rig.worker(&[("MaxBodySizeToStore", "4Mi")]).await;
    let large = curable("large").with_body((0..2_500_000).map(|number| (number % 251) as u8).collect::<Vec<_>>());
    rig.queue.publish([&curable("one"), &large, &incurable("kept")]).await;
    worker.wait_for_metric("failed_imports_total", &[], 3).await;
    let page = worker.api.get("/failed-imports?per_page=2&page=2").await;
    assert_eq!(page.headers()["total-count"], "3");
    assert_eq!(page.json::<Vec<serde_json::Value>>().await.unwrap().len(), 1);
    assert!(
        worker.api.get(&format!("{}/body", path_of(&worker, "large").await)).await.bytes().await.unwrap() == large.body
    );

    let retry = async |path: &str| worker.api.call(Method::POST, &format!("{path}/retry")).await;
    let tally = |imported, failing| (200, json!({"imported": imported, "still_failing": failing}));
    let retries = async {
        assert_eq!(retry(&path_of(&worker, "one").await).await, tally(1, 0));
        assert_eq!(retry("/failed-imports").await, tally(1, 1));
        assert_eq!(retry("/failed-imports").await, tally(0, 1));
    };
    let flowing = Message::many("m", 500);
    tokio::join!(rig.queue.publish_at(500, &flowing), retries);
    worker.api.wait_for(502).await;
    assert!(worker.api.body(worker.api.all().await.row("large")).await == Some(large.body));
    let kept = worker.api.json(&path_of(&worker, "kept").await).await;
    assert_eq!((&kept["reason"], kept["headers"].as_array().unwrap().len()), (&json!("NoProcessingEndpoint"), 11));
    assert_eq!((rig.count("failed_imports").await, rig.count("failed_import_chunks").await), (1, 0));
}

#[tokio::test]
async fn failed_imports_are_deleted_by_id_or_age() {
    let rig = Rig::new().await;
    let worker = rig.worker(&[]).await;
    rig.queue.publish([incurable("one").with_body(vec![0; 3 << 20]), incurable("two")]).await;
    worker.wait_for_metric("failed_imports_total", &[], 2).await;
    let delete = async |path: &str| worker.api.call(Method::DELETE, path).await;

    let two = path_of(&worker, "two").await;
    assert_eq!((delete(&two).await, delete(&two).await.0), ((200, json!({"deleted": 1})), 404));
    assert_eq!([delete("/failed-imports").await.0, delete("/failed-imports?older_than=soon").await.0], [400, 400]);
    assert_eq!(delete("/failed-imports?older_than=1h").await.1["deleted"], 0);
    assert_eq!(rig.count("failed_import_chunks").await, 3);
    assert_eq!(delete("/failed-imports?older_than=0s").await.1["deleted"], 1);
    assert_eq!(rig.count("failed_imports").await + rig.count("failed_import_chunks").await, 0);
}

#[tokio::test]
async fn the_command_imports_and_forwards_without_reading_the_queue() {
    let rig = Rig::new().await;
    let mut worker = rig.worker(&[]).await;
    rig.queue.publish([curable("cured"), incurable("kept")]).await;
    worker.wait_for_metric("failed_imports_total", &[], 2).await;
    worker.stop().await;
    rig.queue.publish_raw("", properties(&Message::good("waiting")), b"").await;

    let log = Queue::declare_conventional(&rig.broker, &format!("{}.log", rig.queue.name)).await;
    let mut command = rig.spawn(&["--import-failed-audits"], &[("ForwardAuditMessages", "true")]);
    assert!(command.exit().await.success());
    let counts = &command.events("retried the failed imports")[0];
    assert_eq!([&counts["imported"], &counts["still_failing"]], [1, 1]);
    assert_eq!(log.take(2).await[1].0, Message::good("cured"));
    assert_eq!(rig.queue.ready().await, 1);
    assert_eq!(rig.worker(&[("IngestAuditMessages", "false")]).await.api.all().await.ids(), ["cured"]);
}
