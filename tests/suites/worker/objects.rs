//! Bodies in S3, and the archive's places.

use std::collections::BTreeSet;

use audit_worker::{monitor::Monitor, settings::Settings};
use auditorium_contract::choice::ArchiveType;
use auditorium_tests::{
    Azurite, Message, Minio, Rig,
    link::{Condition, Link},
    unique, until,
};

use crate::outages::assert_all_stored;

#[tokio::test]
async fn both_places_of_the_archive_keep_the_same_promises() {
    let (azurite, minio) = tokio::join!(Azurite::shared(), Minio::shared());
    let (to_blob, to_s3) = tokio::join!(Link::to(azurite.port), Link::to(minio.port));
    let variables = [
        ("TransportType", "LearningTransport".into()),
        ("IngestAuditMessages", "false".into()),
        ("Database_ConnectionString", "mongodb://unused.invalid".into()),
        ("Database_BlobConnectionString", Azurite::with_key(to_blob.port)),
        ("Archive_ConnectionString", format!("{};Region=EU-West-1\n", Minio::with_key(to_s3.port))),
    ];
    let archive = Settings::read(&variables.into_iter().collect()).unwrap().archive;
    let (content, name) = (Vec::from_iter((0..251).cycle().take(17 << 20)), "segments/a/1");
    let size = content.len() as u64;
    for (kind, link) in [(ArchiveType::Blob, to_blob), (ArchiveType::S3, to_s3)] {
        let objects = archive.open(kind, &unique("archive"), &Monitor::new().unwrap()).unwrap();
        assert_eq!(objects.get(name, 0..1).await, Ok(None), "{kind} without a container");
        objects.delete(name).await.unwrap();

        objects.put(name, content.clone().into()).await.unwrap();
        for range in [0..size, 0..1, 300..70_000, size - 3..size + 9, 0..0] {
            let expected = &content[range.start as usize..range.end.min(size) as usize];
            assert!(objects.get(name, range.clone()).await.unwrap().unwrap() == expected, "{kind} {range:?}");
        }
        // An upload whose answer was lost is made again.
        objects.put(name, "again".into()).await.unwrap();
        let before = link.connections();
        for _ in 0..30 {
            assert_eq!(objects.get(name, 0..5).await.unwrap().unwrap(), "again");
        }
        // A connection may come back to the pool just too late for the next request.
        assert!(link.connections() - before < 10, "{kind} does not reuse its connections");

        for _ in 0..2 {
            objects.delete(name).await.unwrap();
            assert_eq!(objects.get(name, 0..1).await, Ok(None), "{kind}");
        }
    }
}

#[tokio::test]
async fn bodies_go_to_s3_in_batches_and_stay_readable_after_the_type_has_changed() {
    let (minio, rig) = (Minio::shared().await, Rig::new().await.with_s3().await);
    let mut messages = Message::many("m", 50);
    messages.push(Message::good("bytes").with_body(b"\xC3\x28\x00\xFF"));
    rig.queue.publish(&messages).await;
    let mut worker = rig.worker(&[]).await;
    assert_all_stored(&rig, &worker, &messages).await;
    worker.stop().await;
    let objects = minio.objects(&rig.queue.name).await;
    assert!((1..25).contains(&objects.len()), "{objects:?}");

    let worker = rig.worker(&[("Database_BodyStorageType", "Database")]).await;
    messages.push(Message::good("inline"));
    rig.queue.publish(messages.last()).await;
    assert_all_stored(&rig, &worker, &messages).await;
    assert_eq!(minio.objects(&rig.queue.name).await, objects);

    let cut_off = rig.worker(&[("Database_BodyStorageType", "None"), ("Database_BlobConnectionString", "")]).await;
    cut_off.wait_for_metric("trouble", &["BodyReading", "BlobConnectionStringMissing"], 1).await;
}

#[tokio::test]
async fn an_outage_of_s3_loses_nothing() {
    let (rig, link) = (Rig::new().await.with_s3().await, Link::to(Minio::shared().await.port).await);
    let account = Minio::with_key(link.port);
    let rig = rig.with(&[("Database_BlobConnectionString", &account), ("BulkInsertCommitTimeoutInSeconds", "2")]);
    let (worker, messages) = (rig.worker(&[]).await, Message::many("m", 50));
    link.set(Condition::Cut);
    rig.queue.publish(&messages).await;
    worker.wait_for_metric("trouble", &["Bodies", "Unreachable"], 1).await;
    link.set(Condition::Silent);
    worker.wait_for_metric("trouble", &["Bodies", "Timeout"], 1).await;
    assert_eq!(rig.count("messages").await, 0);
    link.set(Condition::Open);
    assert_all_stored(&rig, &worker, &messages).await;
}

#[tokio::test]
async fn the_sweep_of_s3_takes_expired_bodies_and_nothing_else() {
    let (minio, rig) = (Minio::shared().await, Rig::new().await.with_s3().await);
    let (mut lasting, newer, bucket) = (rig.worker(&[]).await, [Message::good("newer")], &rig.queue.name);
    rig.queue.publish(&newer).await;
    lasting.api.wait_for(1).await;
    lasting.stop().await;
    let orphan = format!("2001-01-01T00/0000-{:032x}", 7);
    for name in ["2001-report.pdf", &format!("segments/{orphan}")] {
        minio.put(bucket, name, "not a body".into()).await;
    }
    let kept = minio.objects(bucket).await;
    assert_eq!(kept.len(), 3);
    minio.put(bucket, &orphan, "an orphan".into()).await;

    let worker = rig.worker(&[("AuditRetentionPeriod", "2s"), ("ValidateConfig", "false")]).await;
    rig.queue.publish(Message::many("old", 10)).await;
    worker.wait_for_metric("messages_stored_total", &[], 10).await;
    until("the expired objects to go", async || minio.objects(bucket).await == kept).await;
    assert_eq!(worker.api.body(worker.api.all().await.row("newer")).await.as_ref(), Some(&newer[0].body));
}

#[tokio::test]
async fn check_tries_the_bodies_and_the_archive_and_shows_no_key() {
    let (minio, rig) = (Minio::shared().await, Rig::new().await.with_s3().await.with(&[("Archive_Type", "S3")]));
    let check = async |more: &[(&str, &str)]| {
        let mut check = rig.spawn(&["--check"], more);
        let has_passed = check.exit().await.success();
        assert!(!check.log().contains("hunter2"));
        (has_passed, check.log())
    };
    assert!(check(&[]).await.1.contains("ok      archive: the container is not created yet"));
    assert!(rig.spawn(&["--setup"], &[]).exit().await.success());
    let (has_passed, log) = check(&[]).await;
    let written: BTreeSet<_> = log.lines().filter_map(|line| Some(line.split_once(": it can be written")?.0)).collect();
    assert!(has_passed && written == ["ok      blob store", "ok      archive"].into(), "{log}");
    assert_eq!(minio.objects(&rig.queue.name).await, [""; 0]);

    let mistyped = format!("{}x;Colour=red", Minio::with_key(minio.port));
    let (has_passed, log) = check(&[("Archive_ConnectionString", &mistyped)]).await;
    assert!(!has_passed && log.contains("403 SignatureDoesNotMatch; check Archive/ConnectionString"), "{log}");
    assert!(log.contains("ok      blob store") && log.contains("are ignored: Colour"), "{log}");
}
