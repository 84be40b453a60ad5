//! Retention rules, and applying a retention to what is stored.

use std::collections::BTreeMap;

use auditorium_tests::{
    Message, Queue, Rig, Worker, unique, until,
    worker::{ALLOW_ERASURE, QUICK_TAKEOVER},
};
use futures::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use mongodb::bson::{Document, doc};
use serde_json::{Value, json};

use crate::places::{Place, seal};

const SAGA: &str = "11111111-2222-4333-8444-555555555555";

fn of_type(name: &str, id: &str) -> Message {
    Message::good(id).with("EnclosedMessageTypes", &format!("Shop.{name}, Shop")).with_body(format!("body-of-{id}"))
}

fn change(caused_by: &str, finished: Timestamp) -> Message {
    let cause = json!({"MessageType": format!("Shop.{caused_by}, Shop")});
    Message::saga_update(
        json!({"SagaId": SAGA, "FinishTime": finished.to_string(), "SagaState": caused_by, "Initiator": cause}),
    )
}

fn days_from_now(time: Timestamp) -> i64 {
    (time.duration_since(Timestamp::now()).as_secs_f64() / 86_400.0).round() as i64
}

/// In how many days the documents that match are due, by a field, in order.
async fn days_left(rig: &Rig, collection: &str, filter: Document, field: &str) -> Vec<i64> {
    let documents: Vec<Document> =
        rig.database.collection(collection).find(filter).await.unwrap().try_collect().await.unwrap();
    let due = |it: &Document| Timestamp::from_millisecond(it.get_datetime(field).unwrap().timestamp_millis()).unwrap();
    let mut days: Vec<_> = documents.iter().map(|document| days_from_now(due(document))).collect();
    days.sort_unstable();
    days.dedup();
    days
}

async fn segment_days(rig: &Rig) -> Vec<i64> {
    days_left(rig, "segments", doc! {"segment": {"$exists": true}, "rows": {"$gt": 0}}, "until").await
}

/// The ids of the bodies in Blob storage or S3, each with the days that its blob has left.
async fn blob_days(place: Place, rig: &Rig) -> BTreeMap<String, i64> {
    let mut days = BTreeMap::new();
    for (name, content) in place.objects(rig).await.into_iter().filter(|(name, _)| !name.starts_with("segments/")) {
        let due = days_from_now(format!("{}:00:00Z", &name[..13]).parse().unwrap());
        for id in String::from_utf8_lossy(&content).split("body-of-").skip(1) {
            // The list of blank ranges starts with a control character too.
            let id = id.split(char::is_control).next().unwrap();
            assert_eq!(days.insert(id.into(), due), None, "{id} is stored twice");
        }
    }
    days
}

#[tokio::test]
async fn rules_give_messages_sagas_blobs_and_segments_their_own_expiry() {
    let rules = json!([
        {"messageType": "heartbeat", "retention": "0s"},
        {"messageType": "Pay*", "endpoint": "Packing", "retention": "10y"},
        {"endpoint": "Brief*", "retention": "2d"},
    ]);
    let rig = Place::S3.rig().await.with(&[("RetentionRules", &format!("{rules:#}\n"))]);
    let (log, retries) = (
        Queue::declare_conventional(&rig.broker, &unique("log")).await,
        Queue::declare_conventional(&rig.broker, &unique("retries")).await,
    );
    let mut worker = rig.worker(&[("ForwardAuditMessages", "true"), ("ServiceBus_AuditLogQueue", &log.name)]).await;
    let beat = of_type("Heartbeat", "beat")
        .with("ServiceControl.Retry.UniqueMessageId", "retried")
        .with("ServiceControl.Retry.AcknowledgementQueue", &retries.name);
    let brief = of_type("Paid", "brief").with("ProcessingEndpoint", "Briefing");
    let now = Timestamp::now();
    rig.queue
        .publish([
            beat,
            of_type("Payment", "long"),
            brief,
            of_type("Other", "usual"),
            change("Heartbeat", now),
            change("Other", now),
        ])
        .await;
    worker.api.wait_for(3).await;
    rig.drained(&[&worker]).await;

    let forwarded = log.take(5).await;
    assert!(forwarded.iter().any(|(message, _)| message.body == b"body-of-beat") && retries.ready().await == 1);
    assert_eq!(worker.metric("discarded_messages_total", &["retention"]).await, 2.0);
    assert_eq!(days_left(&rig, "messages", doc! {}, "x").await, [2, 7, 3650]);
    assert_eq!((days_left(&rig, "saga_changes", doc! {}, "x").await, rig.count("saga_changes").await), (vec![7], 1));
    assert_eq!(
        blob_days(Place::S3, &rig).await,
        [("brief", 2), ("long", 3650), ("usual", 7)].map(|(id, days)| (id.into(), days)).into()
    );
    worker.stop().await;
    seal(&rig).await;
    assert_eq!(segment_days(&rig).await, [2, 7, 3650]);
}

#[tokio::test]
async fn a_rule_that_cannot_be_right_stops_the_worker_before_it_takes_a_message() {
    let rig = Rig::new().await;
    rig.queue.publish([of_type("Paid", "m")]).await;
    let rules = json!([{"messageType": "*", "retention": "0s"}, {"messageType": "Paid", "retention": "7y"}]);
    let mut worker = rig.spawn(&[], &[("RetentionRules", &rules.to_string())]);
    assert!(!worker.exit().await.success() && worker.log().contains("rule 2 cannot be right: rule 1 matches all"));
    assert_eq!(rig.queue.ready().await, 1);
}

/// Three days after they were processed, some messages are to be kept for longer, some for less, and some not at all.
async fn applies(place: Place, engine: &str) -> (Rig, Worker) {
    let rig = place.rig().await.with(&[ALLOW_ERASURE, ("SearchEngine", engine), ("AuditRetentionPeriod", "30d")]);
    let processed = Timestamp::now() - SignedDuration::from_hours(72);
    let message =
        |kind: &str, age| of_type(kind, &format!("{kind}-{age}")).with("ProcessingEndpoint", kind).at(processed);
    for age in ["old", "young"] {
        let mut worker = rig.worker(&[]).await;
        rig.queue.publish(["Long", "Short", "Gone"].map(|kind| message(kind, age))).await;
        rig.drained(&[&worker]).await;
        assert_eq!(worker.api.json("/storage").await["retention_outdated"], false);
        worker.stop().await;
        if age == "old" && engine == "Worker" {
            seal(&rig).await;
        }
    }
    let mut worker = rig.worker(&[]).await;
    let at = |endpoint: &str| {
        Message::saga_update(
            json!({"SagaId": SAGA, "FinishTime": processed.to_string(), "Endpoint": endpoint, "Initiator": {}}),
        )
    };
    rig.queue.publish(["Long", "Gone"].map(at)).await;
    worker.wait_for_metric("messages_stored_total", &[], 2).await;
    worker.stop().await;

    let rules = json!([{"endpoint": "Long", "retention": "1y"}, {"endpoint": "Gone", "retention": "2d"}]).to_string();
    let changed = [QUICK_TAKEOVER, ("AuditRetentionPeriod", "5d"), ("RetentionRules", &rules)];
    let mut worker = rig.worker(&changed).await;
    worker.wait_for_metric("retention_outdated", &[], 1).await;
    let apply = async |body: Value| worker.api.post("/retention/apply", body).await;
    assert_eq!((&apply(json!({})).await.1["matched"], apply(json!({"expected": 1})).await.0), (&json!(2), 409));
    assert_eq!((worker.api.total().await, days_left(&rig, "messages", doc! {}, "x").await), (6, vec![30]));
    assert_eq!(apply(json!({"expected": 2})).await.1["state"], "running");
    worker.kill().await;

    let worker = rig.worker(&changed).await;
    worker.api.retention_applied().await;
    let (all, storage) = (worker.api.all().await, worker.api.json("/storage").await);
    assert_eq!((&storage["retention_outdated"], &storage["messages"], all.rows.len()), (&json!(false), &json!(4), 4));
    for row in &all.rows {
        assert_eq!(
            worker.api.body(row).await.unwrap(),
            format!("body-of-{}", row["message_id"].as_str().unwrap()).as_bytes()
        );
    }
    assert_eq!(days_left(&rig, "saga_changes", doc! {}, "x").await, [362]);
    let expected = [("Long-old", 362), ("Long-young", 362), ("Short-old", 2), ("Short-young", 2)];
    assert_eq!(blob_days(place, &rig).await, expected.map(|(id, days)| (id.into(), days)).into());
    (rig, worker)
}

#[tokio::test]
async fn a_retention_is_applied_to_segments_young_messages_bodies_and_sagas() {
    let (rig, worker) = applies(Place::S3, "Worker").await;
    assert_eq!((segment_days(&rig).await, rig.count("messages").await), (vec![2, 362], 0));
    assert_eq!(worker.api.search("body*").await.total, 4);
    until("the sizes", async || worker.api.json("/storage").await["places"]["bodies"] == 70).await;
    let storage = worker.api.json("/storage").await;
    let places: Vec<_> = storage["places"].as_object().unwrap().values().map(|bytes| bytes.as_u64().unwrap()).collect();
    assert!(places.len() == 3 && !places.contains(&0) && storage["bytes"] == places.iter().sum::<u64>(), "{storage}");
    assert_eq!([&storage["format"], &storage["unsealed_messages"], &storage["types"][0]["messages"]], [2, 0, 2]);
    assert!(storage["expected_bytes"].as_u64() > storage["places"]["archive"].as_u64(), "{storage}");
}

#[tokio::test]
async fn a_retention_is_applied_to_the_documents_of_the_database_engine() {
    let (rig, _worker) = applies(Place::Blob, "Database").await;
    for collection in ["messages", "body_text"] {
        assert_eq!(days_left(&rig, collection, doc! {}, "x").await, [2, 362]);
    }
}
