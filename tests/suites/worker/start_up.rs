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
