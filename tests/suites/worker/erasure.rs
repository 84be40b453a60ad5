//! Erased messages leave every answer at once, then every stored byte, and never come back.

use auditorium_tests::{
    Message, Rig, Worker,
    faults::indexed,
    process::scratch,
    until,
    worker::{ALLOW_ERASURE, QUICK_TAKEOVER},
};
use mongodb::bson::doc;
use serde_json::{Value, json};

use crate::places::{Place, seal};

const MARKER: &str = "zqxjmarker";
/// A dictionary leaves out the start that a word shares with the one before it.
const ITS_END: &str = "xjmarker";
const SAGA: &str = "11111111-2222-4333-8444-555555555555";

/// Ten messages, of which one has the marker in its body and one in a header.
fn batch(prefix: &str) -> Vec<Message> {
    let mut messages = Message::many(prefix, 10);
    messages[3].body = json!({"Customer": MARKER}).to_string().into();
    messages[7].headers.insert("Own.Customer".into(), MARKER.into());
    messages
}

/// With and without the marker: saga changes, failed imports, and a system message.
fn others() -> Vec<Message> {
    let change = |customer: &str| {
        let state = json!({"Customer": customer}).to_string();
        Message::saga_update(
            json!({"SagaId": SAGA, "FinishTime": "2031-04-09T08:15:00Z", "SagaState": state, "Initiator": {}}),
        )
    };
    let unusable =
        |word: &str| Message::good(&format!("bad-{}", word.len())).without("ProcessingEndpoint").with_body(word);
    let system =
        Message::good("system").without("EnclosedMessageTypes").with("ControlMessage", "True").with_body(MARKER);
    vec![change(MARKER), change("kept"), unusable(MARKER), unusable("kept"), system]
}

async fn store(rig: &Rig, messages: &[Message]) {
    let mut worker = rig.worker(&[]).await;
    rig.queue.publish(messages).await;
    rig.drained(&[&worker]).await;
    worker.stop().await;
}

/// Each way of counting all messages, of which the first has system messages too.
async fn counts(worker: &Worker) -> Vec<u64> {
    let sum = |list: &Value| list.as_array().unwrap().iter().map(|it| it["count"].as_u64().unwrap()).sum::<u64>();
    vec![
        worker.api.total().await as u64,
        worker.api.list("/endpoints/Packing/messages").await.total as u64,
        worker.api.json("/query?q=endpoint:Packing").await["total"].as_u64().unwrap(),
        sum(&worker.api.json("/query/histogram").await["buckets"]),
    ]
}

/// All but those with the marker are there, each with its own body.
async fn assert_only_the_others_are_left(worker: &Worker, messages: &[Message]) {
    let all = worker.api.all().await;
    let is_kept = |message: &&Message| {
        !format!("{:?}{}", message.headers, String::from_utf8_lossy(&message.body)).contains(MARKER)
    };
    for message in messages.iter().filter(is_kept) {
        assert_eq!(worker.api.body(all.row(message.header("MessageId"))).await.unwrap(), message.body);
    }
    assert_eq!((all.total, worker.api.search(MARKER).await.total), (messages.iter().filter(is_kept).count(), 0));
    assert_eq!(
        worker.api.json(&format!("/sagas/{SAGA}")).await["changes"][0]["state_after_change"],
        r#"{"Customer":"kept"}"#
    );
    assert_eq!(worker.api.json("/failed-imports").await.as_array().unwrap().len(), 1);
}

async fn leaves_no_byte(place: Place, expected_holders: &[&str]) {
    let (rig, others) = (place.rig().await.with(&[ALLOW_ERASURE]), others());
    let messages = ["sealed", "rebuilt", "young"].map(batch);
    store(&rig, &messages[1]).await;
    seal(&rig).await;
    // The segment that this replaces would stay for a day.
    assert!(rig.spawn(&["--reindex"], &[QUICK_TAKEOVER]).exit().await.success());
    store(&rig, &messages[0]).await;
    seal(&rig).await;
    store(&rig, &[&messages[2][..], &others].concat()).await;
    assert_eq!(place.holders_of(&rig, ITS_END).await, expected_holders);
    let (messages, backup) = (messages.concat(), scratch("backup").join("all"));
    rig.dump(&backup).await;

    // It is killed before it has written anything again.
    let mut worker = rig.worker(&[("AUDITORIUM_ROUND_MS", "60000")]).await;
    let body = worker.api.search(MARKER).await.row("sealed-3").clone();
    assert_eq!(counts(&worker).await, [31, 30, 30, 30]);
    assert_eq!(
        worker.api.post("/erasures", json!({"q": MARKER})).await.1,
        json!({"matched": 7, "partly_searchable": 0})
    );
    let erasure = worker.api.erase(MARKER, 7).await;
    assert_eq!((counts(&worker).await, worker.api.search(MARKER).await.total), (vec![24; 4], 0));
    assert_eq!((&worker.api.json(&erasure).await["state"], worker.api.body(&body).await), (&json!("running"), None));
    worker.kill().await;

    let mut worker = rig.worker(&[QUICK_TAKEOVER]).await;
    let done = worker.api.erased(&erasure).await;
    assert_eq!([&done["matched"], &done["saga_changes"], &done["failed_imports"]], [7, 1, 1]);
    assert_eq!([&done["by"], &done["reason"]], ["someone at 127.0.0.1", "a test"]);
    assert_eq!(worker.api.json("/erasures").await, json!([done]));
    worker.stop().await;
    assert!(place.holders_of(&rig, ITS_END).await.is_empty() && !worker.log().contains(MARKER));

    let mut worker = rig.worker(&[QUICK_TAKEOVER]).await;
    assert_only_the_others_are_left(&worker, &messages).await;
    rig.queue.publish(messages.iter().chain(&others)).await;
    worker.wait_for_metric("discarded_messages_total", &["erased"], 9).await;
    rig.drained(&[&worker]).await;
    worker.api.wait_for(24).await;
    worker.stop().await;
    assert_eq!(place.holders_of(&rig, ITS_END).await, [""; 0]);

    if place == Place::Database {
        rig.restore_only(&backup, &["messages", "index_*"]).await;
        assert!(rig.spawn(&["--reindex"], &[QUICK_TAKEOVER]).exit().await.success());
        let worker = rig.worker(&[QUICK_TAKEOVER]).await;
        assert_only_the_others_are_left(&worker, &messages).await;
        until("the restored bytes to go", async || place.holders_of(&rig, ITS_END).await.is_empty()).await;
    }
}

#[tokio::test]
async fn no_byte_is_left_in_the_database_and_a_restored_index_brings_nothing_back() {
    leaves_no_byte(Place::Database, &["failed_imports", "index_pages", "messages", "saga_changes", "segment_pages"])
        .await;
}

const WITH_OBJECTS: [&str; 6] = ["bodies", "failed_imports", "index_pages", "messages", "saga_changes", "segments"];

#[tokio::test]
async fn no_byte_is_left_in_blob_storage() {
    leaves_no_byte(Place::Blob, &WITH_OBJECTS).await;
}

#[tokio::test]
async fn no_byte_is_left_in_s3() {
    leaves_no_byte(Place::S3, &WITH_OBJECTS).await;
}

#[tokio::test]
async fn the_database_engine_erases_documents_words_and_blobs() {
    let rig = Place::Blob.rig().await.with(&[ALLOW_ERASURE, QUICK_TAKEOVER, ("SearchEngine", "Database")]);
    let (messages, others) = (batch("m"), others());
    store(&rig, &[&messages[..], &others].concat()).await;
    let holders = ["bodies", "body_text", "failed_imports", "messages", "saga_changes"];
    assert_eq!(Place::Blob.holders_of(&rig, ITS_END).await, holders);
    let worker = rig.worker(&[]).await;
    worker.api.erased(&worker.api.erase(MARKER, 3).await).await;
    rig.queue.publish(&messages).await;
    worker.wait_for_metric("duplicate_messages_total", &[], 8).await;
    assert_only_the_others_are_left(&worker, &messages).await;
    assert_eq!(Place::Blob.holders_of(&rig, ITS_END).await, [""; 0]);
}

#[tokio::test]
async fn a_message_that_is_not_indexed_yet_is_erased_and_only_the_segments_that_have_one_are_written_again() {
    let rig = Rig::new().await.with(&[ALLOW_ERASURE]);
    store(&rig, &Message::many("untouched", 10)).await;
    seal(&rig).await;
    let worker = rig.worker(&[QUICK_TAKEOVER]).await;
    rig.queue.publish(batch("m")).await;
    worker.wait_for_metric("messages_stored_total", &[], 10).await;
    worker.api.erased(&worker.api.erase(MARKER, 2).await).await;
    indexed(&rig.database).await;
    let first = doc! {"_id": 1_i64, "segment": {"$exists": true}};
    assert_eq!(rig.database.collection::<()>("segments").count_documents(first).await.unwrap(), 1);
    assert_eq!(worker.api.total().await, 18);
}

#[tokio::test]
async fn what_could_erase_too_much_is_refused_and_erases_nothing() {
    let rig = Rig::new().await;
    store(&rig, &batch("m")).await;
    let refusal = async |worker: &Worker, path, body: Value| {
        let (status, answer) = worker.api.post(path, body).await;
        format!("{status} {}", answer["message"])
    };
    let (off, whole) = (rig.worker(&[]).await, json!({"q": MARKER, "reason": "why", "expected": 2}));
    for (path, body) in [("/erasures", whole.clone()), ("/retention/apply", json!({"expected": 10}))] {
        assert!(refusal(&off, path, body).await.starts_with("403 \"deleting messages is turned off"));
    }

    let worker = rig.worker(&[ALLOW_ERASURE, ("Cors_AllowedOrigins", "https://friend.example")]).await;
    assert!(worker.log().contains("anyone who can use the API can erase"));
    for (body, expected) in [
        (
            json!({"query": MARKER, "to": "now", "reason": "why", "expected": 10}),
            "400 \"the body cannot be read: unknown field `query`",
        ),
        (json!([MARKER, null, null, "why", 2]), "400 \"the body cannot be read"),
        (json!({"q": " ", "reason": "why", "expected": 10}), "400 \"say which messages"),
        (json!({"q": "(", "reason": "why", "expected": 10}), "400 \"at character"),
        (json!({"q": MARKER, "expected": 2}), "400 \"give a reason"),
        (json!({"q": MARKER, "reason": "why", "expected": 3}), "409 \"2 messages match, and 3 were expected"),
        (json!({"q": "x".repeat(70_000)}), "400 \"a request's body may have at most"),
    ] {
        let refusal = refusal(&worker, "/erasures", body).await;
        assert!(refusal.starts_with(expected), "{refusal}");
    }
    let from_a_friend =
        worker.api.http.post(format!("{}/erasures", worker.api.url)).header("origin", "https://friend.example");
    assert_eq!(from_a_friend.json(&whole).send().await.unwrap().status(), 403);

    let manifests = rig.database.collection::<()>("index_manifest");
    manifests.update_one(doc! {}, doc! {"$set": {"lost_until": mongodb::bson::DateTime::MAX}}).await.unwrap();
    assert!(refusal(&worker, "/erasures", whole.clone()).await.contains("the search index was lost"));
    assert_eq!((worker.api.total().await, worker.api.json("/erasures").await), (10, json!([])));

    let old = Rig::new().await;
    let worker = old.worker(&[ALLOW_ERASURE, ("StorageFormat", "1")]).await;
    assert!(
        refusal(&worker, "/erasures", whole)
            .await
            .contains("409 \"what is stored cannot be changed: the database is in format 1")
    );
}
