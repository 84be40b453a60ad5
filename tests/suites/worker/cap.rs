//! Under `MaxStorageSize`, the oldest messages go and ingestion goes on.

use std::cell::Cell;

use auditorium_tests::{
    Message, Mongo, Queue, Rabbit, Rig, Worker, eventually, servers::LOOPBACK, unique, until, worker::QUICK_TAKEOVER,
};
use mongodb::bson::doc;
use serde_json::Value;

use crate::places::Place;

const BODY: usize = 50_000;

/// Its body cannot be compressed. Each tenth is to be kept for ten years.
fn message(number: usize) -> Message {
    let mut body = vec![0; BODY];
    fastrand::Rng::with_seed(number as u64).fill(&mut body);
    let message = Message::good(&number.to_string()).with("ContentType", "application/octet-stream").with_body(body);
    if number.is_multiple_of(10) { message.with("ProcessingEndpoint", "Payments") } else { message }
}

async fn capped(rig: &Rig, cap: usize, more: &[(&str, &str)]) -> Worker {
    let (cap, rules) = (format!("{cap}B"), r#"[{"endpoint": "Payments", "retention": "10y"}]"#);
    let settings = [QUICK_TAKEOVER, ("ValidateConfig", "false"), ("MaxStorageSize", &cap), ("RetentionRules", rules)];
    // A debug build takes long to find that random bytes have no words.
    rig.worker(&[&settings[..], &[("EnableFullTextSearchOnBodies", "false")], more].concat()).await
}

/// Stores three times the cap, and checks that the last messages are the ones that are left, each with its body.
/// It calls `between` after each 20th of the cap.
async fn overfill(rig: &Rig, worker: &Worker, cap: usize, between: impl AsyncFn()) {
    let count = 3 * cap / BODY;
    for numbers in Vec::from_iter(0..count).chunks(count / 60) {
        rig.queue.publish(numbers.iter().copied().map(message)).await;
        worker.wait_for_metric("messages_stored_total", &[], numbers[0] + numbers.len()).await;
        between().await;
    }
    worker.wait_for_metric("messages_indexed_total", &[], count).await;
    let all = eventually("the cap to be kept", async || {
        let evicted = worker.metric("messages_evicted_total", &[]).await as usize;
        Some(worker.api.all().await).filter(|all| all.total * BODY < cap && all.rows.len() + evicted == count)
    });
    let all = all.await;
    let kept: Vec<usize> = all.ids().iter().map(|id| id.parse().unwrap()).collect();
    assert!(kept.len() * BODY > cap * 4 / 10, "only {} are kept", kept.len());
    // Batches overtake each other, and a segment goes whole.
    assert!(kept.iter().all(|&number| number > count - kept.len() * 3 / 2) && kept.contains(&(count - 1)), "{kept:?}");
    for (row, number) in all.rows.iter().zip(kept).filter(|(_, number)| *number > count - cap / BODY / 4).step_by(20) {
        assert!(worker.api.body(row).await.unwrap() == message(number).body);
    }
    worker.wait_for_metric("storage_capped", &[], 1).await;
    assert_eq!(worker.metric("backpressure_seconds_total", &["paused"]).await, 0.0);
}

#[tokio::test]
async fn three_times_the_cap_leaves_the_files_near_it_and_the_primary_is_told() {
    const CAP: usize = 128 << 20;
    let mongo = Mongo::start_with(LOOPBACK, Mongo::VERSION, &[]).await;
    let rig = Rig::on(Rabbit::shared().await, mongo.into()).await;
    let primary = Queue::declare_conventional(&rig.broker, &unique("primary")).await;
    let (worker, largest) =
        (capped(&rig, CAP, &[("ServiceControlQueueAddress", &primary.name)]).await, Cell::new(0.0_f64));
    // A file's room is used again only after checkpoints. Here they come as they would if the cap held 20 minutes of traffic.
    let checkpoint = async || {
        rig.database.client().database("admin").run_command(doc! {"fsync": 1}).await.unwrap();
        let statistics = serde_json::to_value(rig.database.run_command(doc! {"dbStats": 1}).await.unwrap()).unwrap();
        largest.set(largest.get().max(statistics["totalSize"].as_f64().unwrap() / CAP as f64));
    };
    // Reports expire in the queue after a minute.
    let mut checks = Vec::new();
    let reports = until("the custom checks", async || {
        let report: Value = serde_json::from_slice(&primary.take(1).await[0].0.body).unwrap_or_default();
        checks.push(format!("{} {}", report["CustomCheckId"], report["HasFailed"]));
        checks.contains(&r#""Audit Storage Cap" true"#.into())
    });
    tokio::join!(overfill(&rig, &worker, CAP, checkpoint), reports);
    println!("the files reached {:.2} of the cap", largest.get());
    assert!((0.6..=1.2).contains(&largest.get()), "the files reached {:.2} of the cap", largest.get());

    let storage = worker.api.json("/storage").await;
    assert!(
        storage["capped"] == true
            && storage["max_bytes"] == CAP
            && storage["expected_bytes"].as_u64() > Some(CAP as u64),
        "{storage}"
    );
    assert!(checks.iter().any(|check| check.starts_with(r#""ServiceControl.Audit database""#)), "{checks:?}");
}

#[tokio::test]
async fn bodies_and_segments_in_s3_count_and_go_too() {
    const CAP: usize = 32 << 20;
    let rig = Place::S3.rig().await;
    let mut worker =
        capped(&rig, CAP, &[("Database_BodyWriterBatchSize", "10"), ("MaximumConcurrencyLevel", "20")]).await;
    overfill(&rig, &worker, CAP, async || ()).await;
    let manifests = rig.database.collection::<()>("index_manifest");
    until("the bodies to be deleted", async || manifests.count_documents(doc! {"segments": {}}).await.unwrap() == 1)
        .await;
    worker.stop().await;
    let stored: usize = Place::S3.objects(&rig).await.values().map(Vec::len).sum();
    println!("the bucket has {:.2} of the cap", stored as f64 / CAP as f64);
    assert!(stored < CAP * 12 / 10, "{stored}");
}

#[tokio::test]
async fn a_database_in_format_1_says_that_the_cap_has_no_effect() {
    let rig = Rig::new().await;
    assert!(rig.spawn(&["--setup"], &[("StorageFormat", "1")]).exit().await.success());
    let worker = rig.worker(&[("MaxStorageSize", "1Gi")]).await;
    worker.wait_for_metric("trouble", &["Cap", "Unsupported"], 1).await;
    rig.queue.publish([Message::good("m")]).await;
    worker.api.wait_for(1).await;
}
