//! Flags, settings and set-up.

use auditorium_tests::{Rig, Worker};
use mongodb::bson::doc;

#[tokio::test]
async fn each_tuning_value_is_logged_with_its_origin() {
    let rig = Rig::new().await;
    let worker = rig.worker(&[("TargetMessageIngestionRate", "5000"), ("AuditIngestionMaxParallelWriters", "3")]).await;
    let describe = |event: &serde_json::Value| {
        ["setting", "value", "origin"].map(|name| event[name].as_str().unwrap().to_owned()).join(" ")
    };
    let logged: Vec<_> = worker.events("tuning").iter().map(describe).collect();
    let expected = [
        "AuditIngestionBatchSize 200 derived",
        "AuditIngestionMaxParallelWriters 3 set",
        "AuditIngestionBatchTimeout 100ms default",
        "MaximumConcurrencyLevel 525 derived",
    ];
    assert_eq!(logged, expected);
}

#[tokio::test]
async fn a_bad_setting_or_argument_stops_start_up_with_a_reason() {
    for (arguments, settings, expected) in [
        (
            &[][..],
            &[("TRANSPORTTYPE", "Kafka")][..],
            "TransportType (TRANSPORTTYPE) cannot be \"Kafka\": use one of RabbitMQ.",
        ),
        (&[], &[("TRANSPORTTYPE", "MSMQ")], "MSMQ is not supported; use one of RabbitMQ."),
        (&[], &[], "TransportType is required"),
        (&["--setpu"], &[], "--setup"),
        (&["--maintenance"], &[], "no maintenance mode"),
    ] {
        let mut worker = Worker::spawn(arguments, settings);
        assert!(!worker.exit().await.success());
        assert!(worker.log().contains(expected), "{}", worker.log());
    }
}

#[tokio::test]
async fn several_workers_can_set_up_at_once_and_again() {
    let rig = Rig::new().await;
    for _ in 0..2 {
        for mut worker in [(); 5].map(|()| rig.spawn(&["--setup"], &[])) {
            assert!(worker.exit().await.success(), "{}", worker.log());
        }
    }
    let indexes = rig.database.collection::<()>("messages").list_index_names().await.unwrap();
    assert!(indexes.contains(&"expiry".into()), "{indexes:?}");
}

#[tokio::test]
async fn a_newer_stored_format_is_refused_without_writing() {
    let rig = Rig::new().await;
    rig.database.collection("meta").insert_one(doc! {"_id": "format", "version": 99}).await.unwrap();
    let mut worker = rig.spawn(&["--setup"], &[]);
    assert!(!worker.exit().await.success());
    assert!(worker.log().contains("format 99"));
    assert_eq!(rig.database.list_collection_names().await.unwrap(), ["meta"]);
}

#[tokio::test]
async fn check_says_what_works_and_what_to_fix() {
    let rig = Rig::new().await.with_blobs().await;
    let mut good = rig.spawn(&["--check"], &[]);
    assert!(good.exit().await.success(), "{}", good.log());
    for expected in ["holds 0 messages", "MongoDBCommunity 8.3", "not set up yet", "ok      blob store"] {
        assert!(good.log().contains(expected), "{}", good.log());
    }
    assert!(rig.database.list_collection_names().await.unwrap().is_empty());

    let closed = auditorium_tests::process::free_port("127.0.0.1");
    let database = format!("mongodb://ada:hunter2@127.0.0.1:{closed}/?serverSelectionTimeoutMS=200");
    let blobs = auditorium_tests::Azurite::with_key(closed);
    let broken = [
        ("ServiceBus_AuditQueue", "Nowhere"),
        ("Database_ConnectionString", &database),
        ("Database_BlobConnectionString", &blobs),
    ];
    let mut bad = rig.spawn(&["--check"], &broken);
    assert!(!bad.exit().await.success());
    for expected in [
        "create it with --setup",
        "cannot reach the database",
        "check Database/BlobConnectionString",
        "3 of the checks failed",
    ] {
        assert!(bad.log().contains(expected) && !bad.log().contains("hunter2"), "{}", bad.log());
    }
}

#[tokio::test]
async fn a_set_up_that_was_killed_halfway_is_finished_by_the_next() {
    let rig = Rig::with_own_database().await;
    rig.mongo.fail(doc! {"skip": 1}, doc! {"failCommands": ["createIndexes"], "errorCode": 112}).await;
    let mut doomed = rig.spawn(&["--setup-and-run"], &[]);
    doomed.wait_for_metric("retries_total", &["Database"], 1).await;
    doomed.kill().await;
    rig.mongo.heal().await;

    let untroubled = Rig::new().await;
    let mut indexes = Vec::new();
    for rig in [&rig, &untroubled] {
        assert!(rig.spawn(&["--setup"], &[]).exit().await.success());
        let mut names = std::collections::BTreeMap::new();
        for name in rig.database.list_collection_names().await.unwrap() {
            names.insert(name.clone(), rig.database.collection::<()>(&name).list_index_names().await.unwrap());
        }
        indexes.push(names);
    }
    assert_eq!(indexes[0], indexes[1]);
}
