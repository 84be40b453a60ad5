//! An index that is incomplete says so, and `--reindex` makes it whole.

use auditorium_tests::{Message, Rig, Worker, until};
use mongodb::bson::{Binary, doc, spec::BinarySubtype};

use crate::{http::header, outages::assert_all_stored};

async fn gap(worker: &Worker) -> String {
    header(&worker.api.get("/messages/search/CratePacked").await.error_for_status().unwrap(), "auditorium-incomplete")
}

async fn store(rig: &Rig, engine: &str, messages: &[Message]) {
    let mut worker = rig.worker(&[("SearchEngine", engine)]).await;
    rig.queue.publish(messages).await;
    worker.wait_for_metric("messages_stored_total", &[], messages.len()).await;
    worker.stop().await;
}

async fn reindex(rig: &Rig, engine: &str, worker: &Worker) {
    let mut command = rig.spawn(&["--reindex"], &[("SearchEngine", engine)]);
    assert!(command.exit().await.success(), "{}", command.log());
    assert!(!command.events("reindexing").is_empty());
    until("the gap to close", async || gap(worker).await.is_empty()).await;
}

#[tokio::test]
async fn a_damaged_split_is_reported_and_rebuilt_while_ingestion_runs() {
    let (rig, messages) = (Rig::new().await.with_blobs().await, Message::many("m", 2500));
    store(&rig, "Worker", &messages[..1500]).await;
    let noise = doc! {"$set": {"d": Binary { subtype: BinarySubtype::Generic, bytes: vec![7; 99] }}};
    rig.database.collection::<()>("index_pages").update_one(doc! {"_id": {"$regex": "/1/0$"}}, noise).await.unwrap();
    let worker = rig.worker(&[]).await;
    assert!(gap(&worker).await.contains("damaged"));
    worker.wait_for_metric("trouble", &["Search", "Incomplete"], 1).await;
    assert_eq!(worker.api.json("/configuration").await["auditorium"]["search_is_complete"], false);

    tokio::join!(reindex(&rig, "Worker", &worker), rig.queue.publish_at(100, &messages[1400..]));
    assert_all_stored(&rig, &worker, &messages).await;
    assert_eq!(worker.api.search("Crate").await.total, messages.len());
}

#[tokio::test]
async fn a_lost_index_and_one_from_another_release_are_rebuilt() {
    let (rig, messages) = (Rig::new().await, Message::many("m", 20));
    store(&rig, "Worker", &messages).await;
    for collection in ["index_manifest", "index_journal", "index_pages"] {
        rig.database.collection::<()>(collection).drop().await.unwrap();
    }
    let worker = rig.worker(&[]).await;
    assert!(gap(&worker).await.contains("lost"));
    reindex(&rig, "Worker", &worker).await;
    assert_all_stored(&rig, &worker, &messages).await;

    let manifests = rig.database.collection::<mongodb::bson::Document>("index_manifest");
    let split = manifests
        .find_one(doc! {})
        .await
        .unwrap()
        .unwrap()
        .get_document("splits")
        .unwrap()
        .keys()
        .next()
        .unwrap()
        .clone();
    manifests
        .update_one(doc! {}, doc! {"$set": {format!("splits.{split}.format"): 0, "version": 7_i64}})
        .await
        .unwrap();
    assert!(gap(&worker).await.contains("another release"));
    reindex(&rig, "Worker", &worker).await;
    assert_all_stored(&rig, &worker, &messages).await;
}

#[tokio::test]
async fn a_change_of_engine_is_reported_until_the_records_are_reindexed() {
    let (rig, messages) = (Rig::new().await.with_blobs().await, Message::many("m", 30));
    store(&rig, "None", &messages[..10]).await;
    for (stored, engine, earlier) in [(10, "Database", "None"), (20, "Worker", "Database"), (30, "Database", "Worker")]
    {
        let mut worker = rig.worker(&[("SearchEngine", engine)]).await;
        assert!(gap(&worker).await.contains(&format!("SearchEngine={earlier}")));
        reindex(&rig, engine, &worker).await;
        assert_eq!(worker.api.search("Crate").await.total, stored);
        let indexes = rig.database.collection::<()>("messages").list_index_names().await.unwrap();
        assert_eq!(indexes.contains(&"words".into()), engine == "Database");
        worker.stop().await;
        store(&rig, engine, &messages[stored..messages.len().min(stored + 10)]).await;
    }
}
