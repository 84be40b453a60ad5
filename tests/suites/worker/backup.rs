//! The runbook's backup and restore, while messages are stored, sealed and merged.

use std::collections::BTreeSet;

use auditorium_tests::{
    Azurite, Message, Minio, Rig,
    dump::rclone,
    faults::indexed,
    process::scratch,
    until,
    worker::{QUICK_TAKEOVER, SEAL_SOON},
};
use mongodb::bson::doc;

use crate::places::Place;

async fn is_whole_after_a_restore(place: Place) {
    let original = place.rig().await;
    let mut worker = original.worker(&[SEAL_SOON, QUICK_TAKEOVER]).await;
    let earlier: Vec<_> = Message::many("m", 200).into_iter().map(|message| message.with_body("marigold")).collect();
    original.queue.publish(&earlier[..100]).await;
    worker.api.wait_for(100).await;
    original.sealed().await;
    original.queue.publish(&earlier[100..]).await;
    worker.api.wait_for(200).await;
    let more_are_sealed = async || {
        let before = worker.metric("archive_messages", &[]).await as usize;
        worker.wait_for_metric("archive_messages", &[], earlier.len().max(before + 1)).await;
    };
    let (traffic, folder) = (Message::many("later", 5000), scratch("backup"));
    let archives = tokio::select! {
        archives = original.back_up(&folder, more_are_sealed) => archives,
        () = original.queue.publish_at(20, &traffic) => panic!("the backup has outlasted the traffic"),
    };
    worker.stop().await;

    // Before the objects are copied, segments that the dump names are merged away. For a worker with a longer retention,
    // no more is to come that expires with them.
    let catalogue = original.database.collection::<()>("segments");
    let replaced = async || catalogue.count_documents(doc! {"segment": {"$exists": false}}).await.unwrap();
    let before = replaced().await;
    let mut merger = original.worker(&[QUICK_TAKEOVER, ("AuditRetentionPeriod", "300d")]).await;
    until("a merge", async || replaced().await > before).await;
    merger.stop().await;
    let remote = match place {
        Place::Database => None,
        Place::Blob => Some(Azurite::shared().await.for_rclone()),
        Place::S3 => Some(Minio::shared().await.for_rclone()),
    };
    if let Some(remote) = remote {
        let (container, copy) =
            (format!("store:{}", original.database.name()), folder.join("objects").display().to_string());
        rclone(&remote, &["copy", &container, &copy]).await;
        rclone(&remote, &["delete", &container]).await;
        assert!(place.objects(&original).await.is_empty());
        rclone(&remote, &["copy", &copy, &container]).await;
    }

    let restored: Rig = place.rig().await.with(&[("Database_BlobContainerName", original.database.name())]);
    for archive in archives {
        restored.restore(&archive).await;
    }
    let worker = restored.worker(&[QUICK_TAKEOVER, ("Search_Rebuild", "after the restore")]).await;
    until("the rebuilding", async || !worker.events("reindexed").is_empty()).await;
    indexed(&restored.database).await;
    let (all, found) = (worker.api.all().await, worker.api.list("/messages/search/marigold?per_page=500").await);
    assert_eq!((BTreeSet::from_iter(all.ids()).len(), found.total), (all.total, earlier.len()));
    for row in found.rows.iter().step_by(9) {
        assert_eq!(worker.api.body(row).await.unwrap(), b"marigold");
    }
    until("no trouble", async || worker.metric("trouble", &[]).await == 0.0).await;
}

#[tokio::test]
async fn a_backup_of_the_database_alone_restores_every_message_once() {
    is_whole_after_a_restore(Place::Database).await;
}

#[tokio::test]
async fn a_backup_with_blob_storage_restores_every_message_once() {
    is_whole_after_a_restore(Place::Blob).await;
}

#[tokio::test]
async fn a_backup_with_s3_restores_every_message_once() {
    is_whole_after_a_restore(Place::S3).await;
}
