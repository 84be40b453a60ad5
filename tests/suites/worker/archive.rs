//! Format 2: messages are sealed into segments, and every answer stays as it was.

use auditorium_tests::{
    Azurite, Message, Minio, Mongo, Rabbit, Rig, Worker,
    link::{Condition, Link},
    until,
    worker::{QUICK_TAKEOVER, SEAL_SOON},
    workload,
};
use futures::TryStreamExt;
use mongodb::bson::{Binary, Document, doc, spec::BinarySubtype};
use serde_json::Value;

use crate::{http::header, places::seal};

/// Only with a single worker, which cannot be taken for dead.
const QUICK: [(&str, &str); 2] = [SEAL_SOON, QUICK_TAKEOVER];

async fn gap(worker: &Worker) -> String {
    header(&worker.api.get("/messages").await.error_for_status().unwrap(), "auditorium-incomplete")
}

async fn format(rig: &Rig) -> i32 {
    let found = rig.database.collection::<Document>("meta").find_one(doc! {"_id": "format"}).await.unwrap();
    found.unwrap().get_i32("version").unwrap()
}

/// The names of the segments in the catalogue.
async fn segments(rig: &Rig) -> Vec<String> {
    let live = rig.database.collection::<Document>("segments").find(doc! {"segment": {"$exists": true}}).await.unwrap();
    live.map_ok(|entry| entry.get_str("name").unwrap().to_owned()).try_collect().await.unwrap()
}

/// Stores the messages, and seals them as one segment.
async fn store_sealed(rig: &Rig, messages: &[Message]) {
    let mut worker = rig.worker(&[]).await;
    rig.queue.publish(messages).await;
    worker.wait_for_metric("messages_indexed_total", &[], messages.len()).await;
    worker.stop().await;
    seal(rig).await;
}

/// What each kind of request gives.
async fn answers(worker: &Worker, messages: &[Message]) -> Vec<Value> {
    let mut paths = vec!["/messages?include_system_messages=true&per_page=1000".to_owned()];
    for message in messages.iter().step_by(97) {
        let endpoint = message.header("ProcessingEndpoint");
        paths.push(format!("/messages/search/{}", message.header("MessageId")));
        paths.push(format!("/conversations/{}", message.header("ConversationId")));
        paths.push(format!("/endpoints/{endpoint}/messages?sort=critical_time&page=2&per_page=5"));
        paths.push(format!("/endpoints/{endpoint}/audit-count"));
    }
    let mut answers = Vec::new();
    for path in paths {
        answers.push(worker.api.json(&path).await);
    }
    for row in worker.api.all().await.rows.iter().step_by(23) {
        answers.push(worker.api.body(row).await.unwrap().into());
    }
    answers
}

/// Returns the messages, and a worker that has started since they were sealed.
async fn keeps_every_answer(rig: &Rig) -> (Vec<Message>, Worker) {
    let (mut worker, messages) = (rig.worker(&[]).await, workload(300, 1).collect::<Vec<_>>());
    rig.queue.publish(&messages).await;
    worker.api.wait_for(messages.len()).await;
    let young = answers(&worker, &messages).await;
    worker.stop().await;

    assert_eq!(seal(rig).await, messages.len());
    let worker = rig.worker(&QUICK).await;
    assert!(answers(&worker, &messages).await == young);
    rig.queue.publish(messages.iter().map(|message| message.clone().with_body("a late copy"))).await;
    worker.wait_for_metric("duplicate_messages_total", &[], messages.len()).await;
    worker.api.wait_for(messages.len()).await;
    assert_eq!((rig.count("messages").await, worker.api.search("late").await.total), (0, 0));
    assert!(answers(&worker, &messages).await == young);
    assert_eq!(worker.metric("trouble", &[]).await, 0.0);
    (messages, worker)
}

#[tokio::test]
async fn sealing_into_the_database_changes_no_answer_and_a_late_copy_adds_nothing() {
    let rig = Rig::new().await;
    keeps_every_answer(&rig).await;
    assert!(rig.count("segment_pages").await > 0);
}

#[tokio::test]
async fn segments_go_to_blob_storage_beside_the_bodies() {
    let rig = Rig::new().await.with_blobs().await.with(&[("Archive_Type", "Blob")]);
    keeps_every_answer(&rig).await;
    let blobs = Azurite::shared().await.blobs(rig.database.name()).await;
    assert!(blobs.contains(&format!("{}/0", segments(&rig).await[0])), "{blobs:?}");
    assert_eq!(rig.count("segment_pages").await, 0);
}

#[tokio::test]
async fn segments_in_s3_stay_readable_after_a_change_and_move_with_a_rebuild() {
    let (rig, minio) = (Rig::new().await, Minio::shared().await);
    let (account, bucket) = (Minio::with_key(minio.port), rig.database.name().to_owned());
    let rig =
        rig.with(&[("Archive_Type", "S3"), ("Archive_ConnectionString", &account), ("Archive_ContainerName", &bucket)]);
    let (messages, mut worker) = keeps_every_answer(&rig).await;
    let (in_s3, before) = (segments(&rig).await, answers(&worker, &messages).await);
    assert_eq!(minio.objects(&bucket).await, [format!("{}/0", in_s3[0])]);
    worker.stop().await;

    let mut cut_off = rig.worker(&[("Archive_Type", "Database"), ("Archive_ConnectionString", "")]).await;
    assert_eq!(cut_off.api.get("/messages").await.status(), 503);
    cut_off.stop().await;
    assert!(cut_off.log().contains("put its connection string back, in Archive/ConnectionString"));

    let rebuilding = [("Archive_Type", "Database"), ("Search_Rebuild", "first"), QUICK_TAKEOVER];
    let mut worker = rig.worker(&rebuilding).await;
    assert!(answers(&worker, &messages).await == before);
    until("the segment to be rebuilt", async || segments(&rig).await.iter().all(|it| *it != in_s3[0])).await;
    assert!(rig.count("segment_pages").await > 0 && answers(&worker, &messages).await == before);
    worker.stop().await;

    // A value is acted on once. Sealing a further message takes longer than a rebuild would.
    let worker = rig.worker(&[&rebuilding[..], &[SEAL_SOON]].concat()).await;
    rig.queue.publish([Message::good("further")]).await;
    worker.wait_for_metric("messages_sealed_total", &[], 1).await;
    assert!(worker.events("reindexed").is_empty());
}

#[tokio::test]
async fn writes_and_segments_spread_over_two_shards() {
    let [router, first] = Mongo::sharded().await;
    let second = router.add_shard().await;
    let (rig, messages) = (Rig::on(Rabbit::shared().await, router).await, workload(2000, 1).collect::<Vec<_>>());
    let is_on_both = async |collection| {
        let count = async |shard: &Mongo| {
            let collection = shard.client().await.database(rig.database.name()).collection::<()>(collection);
            collection.count_documents(doc! {}).await.unwrap()
        };
        count(&first).await > 0 && count(&second).await > 0
    };
    let mut worker = rig.worker(&[]).await;
    rig.queue.publish(&messages).await;
    worker.api.wait_for(messages.len()).await;
    assert!(is_on_both("messages").await && is_on_both("index_pages").await);
    let young = answers(&worker, &messages).await;
    worker.stop().await;

    seal(&rig).await;
    let worker = rig.worker(&[]).await;
    assert!(is_on_both("segment_pages").await && answers(&worker, &messages).await == young);
    rig.queue.publish(&messages[..100]).await;
    worker.wait_for_metric("duplicate_messages_total", &[], 100).await;
    worker.api.wait_for(messages.len()).await;
}

#[tokio::test]
async fn an_outage_of_the_object_store_delays_sealing_and_nothing_else() {
    let (rig, link) = (Rig::new().await, Link::to(Minio::shared().await.port).await);
    let (account, bucket) = (Minio::with_key(link.port), rig.database.name().to_owned());
    let rig =
        rig.with(&[("Archive_Type", "S3"), ("Archive_ConnectionString", &account), ("Archive_ContainerName", &bucket)]);
    link.set(Condition::Cut);
    let (worker, messages) = (rig.worker(&QUICK).await, Message::many("m", 20));
    rig.queue.publish(&messages[..10]).await;
    worker.wait_for_metric("trouble", &["Archive"], 1).await;
    worker.wait_for_metric("archive_lag_seconds", &[], 1).await;
    rig.queue.publish(&messages[10..]).await;
    worker.api.wait_for(20).await;
    assert_eq!(rig.count("messages").await, 20);

    link.set(Condition::Open);
    rig.sealed().await;
    let behind = async || worker.metric("trouble", &[]).await + worker.metric("archive_lag_seconds", &[]).await;
    until("the trouble to end", async || behind().await == 0.0).await;
    assert_eq!(worker.api.search("Crate").await.rows.len(), 20);
}

/// Changes one byte of the only segment's only part. A negative place counts from the end. Returns the segment's name.
async fn damage(rig: &Rig, place: i64) -> String {
    const PAGE: i64 = 32_500;
    let catalogue = rig.database.collection::<Document>("segments");
    let entry = catalogue.find_one(doc! {"segment": {"$exists": true}}).await.unwrap().unwrap();
    let (name, place) = (entry.get_str("name").unwrap(), place.rem_euclid(entry.get_i64("bytes").unwrap()));
    let (pages, page) =
        (rig.database.collection::<Document>("segment_pages"), doc! {"_id": format!("{name}/0/{}", place / PAGE)});
    let mut content = pages.find_one(page.clone()).await.unwrap().unwrap().get_binary_generic("d").unwrap().clone();
    content[(place % PAGE) as usize] ^= 1;
    pages
        .update_one(page, doc! {"$set": {"d": Binary { subtype: BinarySubtype::Generic, bytes: content }}})
        .await
        .unwrap();
    name.into()
}

#[tokio::test]
async fn a_damaged_index_is_rebuilt_and_damaged_records_hide_nothing_else() {
    let (rig, messages) = (Rig::new().await, workload(1100, 1).collect::<Vec<_>>());
    store_sealed(&rig, &messages).await;
    let (mut worker, infix) = (rig.worker(&[]).await, "/messages/search/*rde*");
    let whole = worker.api.list(infix).await;
    worker.stop().await;

    // These are among the blocks of words, and a wildcard at the start of a word reads them all.
    let name = damage(&rig, -20_000).await;
    damage(&rig, -40_000).await;
    let mut worker = rig.worker(&[QUICK_TAKEOVER]).await;
    assert!(header(&worker.api.get(infix).await, "auditorium-incomplete").contains(&name));
    until("the segment to be rebuilt", async || gap(&worker).await.is_empty()).await;
    assert!(whole.total > 0 && worker.api.list(infix).await == whole);
    rig.sealed().await;
    worker.stop().await;

    // That is in the first block of heads, which has 1,024 of the messages.
    damage(&rig, 40_000).await;
    let mut worker = rig.worker(&[QUICK_TAKEOVER]).await;
    assert_eq!(worker.api.all().await.rows.len(), 76);
    until("the loss to be reported", async || gap(&worker).await.contains("1024 sealed messages are damaged")).await;
    assert_eq!(worker.api.total().await, 76);
    rig.queue.publish(&messages).await;
    worker.api.wait_for(messages.len()).await;
    worker.stop().await;

    assert!(rig.spawn(&["--reindex"], &[QUICK_TAKEOVER]).exit().await.success());
    let worker = rig.worker(&[]).await;
    assert_eq!((gap(&worker).await, worker.api.all().await.rows.len()), (String::new(), messages.len()));
}

#[tokio::test]
async fn an_expired_segment_leaves_the_answers_and_the_disk() {
    let rig = Rig::new().await.with(&[("ValidateConfig", "false")]);
    for (retention, id) in [("25s", "brief"), ("1h", "lasting")] {
        let mut worker = rig.worker(&[("AuditRetentionPeriod", retention)]).await;
        rig.queue.publish([Message::good(id)]).await;
        worker.wait_for_metric("messages_indexed_total", &[], 1).await;
        worker.stop().await;
    }
    // Its own retention bounds how long it allows for wrong clocks.
    let worker = rig.worker(&[SEAL_SOON, QUICK_TAKEOVER, ("AuditRetentionPeriod", "2s")]).await;
    rig.sealed().await;
    until("the first to expire", async || worker.api.all().await.ids() == ["lasting"]).await;
    for collection in ["segment_objects", "segment_pages", "segments"] {
        until(&format!("it to leave {collection}"), async || rig.count(collection).await == 1).await;
    }
    assert_eq!(worker.api.search("Crate").await.ids(), ["lasting"]);
}

#[tokio::test]
async fn small_segments_are_merged() {
    let (rig, messages) = (Rig::new().await, Message::many("m", 40));
    for some in messages.chunks(20) {
        store_sealed(&rig, some).await;
    }
    assert_eq!(segments(&rig).await.len(), 2);

    // For a worker with a longer retention, no more is to come that expires with them.
    let worker = rig.worker(&[QUICK_TAKEOVER, ("AuditRetentionPeriod", "300d")]).await;
    until("one segment", async || segments(&rig).await.len() == 1).await;
    assert_eq!(worker.api.search("Crate").await.rows.len(), messages.len());
}

#[tokio::test]
async fn a_database_keeps_its_format_until_that_is_raised_and_is_then_converted() {
    let (rig, messages) = (Rig::new().await, Message::many("m", 30));
    let mut worker = rig.worker(&[("StorageFormat", "1"), SEAL_SOON]).await;
    rig.queue.publish(&messages).await;
    worker.api.wait_for(messages.len()).await;
    worker.stop().await;
    assert!(rig.spawn(&["--setup"], &[]).exit().await.success());
    let collections = rig.database.list_collection_names().await.unwrap();
    assert!(format(&rig).await == 1 && !collections.iter().any(|name| name.starts_with("segment")));

    // A session as the first release writes it. It counts as alive until it has been silent for six rounds.
    let old = doc! {"generation": 1_i64, "beat": 1_i64, "step": 0_i64, "last_batches": [], "evicted": false};
    let manifests = rig.database.collection::<()>("index_manifest");
    manifests.update_one(doc! {}, doc! {"$set": {"sessions.old": old}}).await.unwrap();
    assert!(rig.spawn(&["--setup"], &[("StorageFormat", "2")]).exit().await.success());
    assert_eq!(format(&rig).await, 1);

    let worker = rig.worker(&[("StorageFormat", "2"), SEAL_SOON, QUICK_TAKEOVER]).await;
    rig.sealed().await;
    assert_eq!((format(&rig).await, worker.api.search("Crate").await.rows.len()), (2, messages.len()));

    for (flag, settings, cause) in [
        ("--setup", ("StorageFormat", "1"), "cannot be lowered"),
        ("--reindex", ("SearchEngine", "Database"), "30 messages are sealed"),
    ] {
        let mut refused = rig.spawn(&[flag], &[settings]);
        assert!(!refused.exit().await.success() && refused.log().contains(cause), "{}", refused.log());
    }
}

#[tokio::test]
async fn parts_of_words_and_unaccented_spellings_are_found_and_whole_words_stay_exact() {
    let rig = Rig::new().await;
    let bodies = [
        ("mail", "ada.lovelace@example.com"),
        ("order", "ORD-2031-778899"),
        ("name", "Hans Müller"),
        ("apart", "ada lovelace example com ORD 2031 778899 Hans Muller"),
    ];
    let worker = rig.worker(&QUICK).await;
    rig.queue.publish(bodies.map(|(id, body)| Message::good(id).with_body(body))).await;
    worker.api.wait_for(bodies.len()).await;
    let expected: [(&str, &[&str]); 8] = [
        ("lovelace", &["apart", "mail"]),
        ("778899", &["apart", "order"]),
        ("muller", &["apart", "name"]),
        ("\"hans muller\"", &["apart", "name"]),
        ("example.com", &["mail"]),
        ("ada.lovelace@example.com", &["mail"]),
        ("ORD-2031-778899", &["order"]),
        ("Müller", &["name"]),
    ];
    for is_sealed in [false, true] {
        if is_sealed {
            rig.sealed().await;
        }
        for (text, ids) in expected {
            let found = worker.api.search(text).await;
            let mut found = found.ids();
            found.sort_unstable();
            assert_eq!(found, ids, "{text}, sealed: {is_sealed}");
        }
    }
}
