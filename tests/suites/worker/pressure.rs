//! A database that is slow, silent, or keeps failing.

use std::time::Duration;

use auditorium_tests::{
    Message, Rig,
    link::{Condition, Link},
    sized, until,
};
use mongodb::bson::{Document, doc};

use crate::outages::assert_all_stored;

fn slow_inserts(millis: i32) -> Document {
    doc! {"failCommands": ["insert"], "blockConnection": true, "blockTimeMS": millis}
}

#[tokio::test]
async fn o1_a_database_that_goes_quiet_is_reported_and_waited_out() {
    let rig = Rig::new().await;
    let link = Link::to(rig.mongo.port).await;
    let rig = rig.through(link.port);
    let worker = rig.worker(&[("BulkInsertCommitTimeoutInSeconds", sized("2", "60"))]).await;
    until("an idle while", async || worker.metric("backpressure_seconds_total", &["open"]).await > 3.0).await;
    assert_eq!(
        worker.metric("trouble", &["Database"]).await + worker.metric("oldest_write_age_seconds", &[]).await,
        0.0
    );

    link.set(Condition::Silent);
    let messages = Message::many("m", 100);
    rig.queue.publish(&messages).await;
    let silence = tokio::time::sleep(Duration::from_mins(sized(0, 2)));
    tokio::join!(silence, worker.wait_for_metric("trouble", &["Database", "Timeout"], 1));
    // The reason stays when the driver gives up on the server too.
    until("the driver to give up", async || worker.metric("retries_total", &["Database"]).await >= 12.0).await;
    assert_eq!(worker.metric("retries_total", &["Unreachable"]).await, 0.0);
    assert!(worker.log().contains(sized("the database did not answer within 2s", "the database does not answer")));
    link.set(Condition::Open);
    assert_all_stored(&rig, &worker, &messages).await;
    assert_eq!(worker.metric("trouble", &["Database"]).await, 0.0);
}

#[tokio::test]
async fn a_write_that_an_unanswered_heartbeat_interrupts_has_timed_out() {
    let rig = Rig::new().await;
    let link = Link::to(rig.mongo.port).await;
    let url = format!(
        "mongodb://127.0.0.1:{}/{}?directConnection=true&connectTimeoutMS=3000",
        link.port,
        rig.database.name()
    );
    let worker = rig.worker(&[("Database_ConnectionString", &url)]).await;
    rig.queue.publish(&[Message::good("before")]).await;
    worker.api.wait_for(1).await;

    link.set(Condition::Silent);
    rig.queue.publish(&[Message::good("during")]).await;
    worker.wait_for_metric("retries_total", &["Database", "Timeout"], 2).await;
    for misnomer in ["Unreachable", "Overloaded"] {
        assert_eq!(worker.metric("retries_total", &[misnomer]).await, 0.0, "{misnomer}");
    }
}

#[tokio::test]
async fn o2_slow_is_not_poison() {
    let rig = Rig::with_own_database().await;
    let worker = rig.worker(&[("BulkInsertCommitTimeoutInSeconds", sized("1", "30"))]).await;
    rig.mongo.fail("alwaysOn", slow_inserts(sized(1500, 50_000))).await;
    let messages = Message::many("m", 500);
    rig.queue.publish(&messages).await;
    worker.wait_for_metric("retries_total", &["Timeout"], 4).await;
    rig.mongo.heal().await;
    assert_all_stored(&rig, &worker, &messages).await;
}

#[tokio::test]
async fn deadlocks_failovers_and_overload_are_retried() {
    let rig = Rig::with_own_database().await.with_blobs().await.with(&[("SearchEngine", "Database")]);
    let settings = [("Database_BodyWriterBatchTimeout", "20ms"), ("AuditIngestionMaxParallelWriters", "1")];
    let (worker, mut messages) = (rig.worker(&settings).await, Vec::new());
    for (mut failure, reason) in [
        (doc! {"errorCode": 112}, "WriteConflict"),
        (doc! {"errorCode": 11602}, "Failover"),
        (doc! {"errorCode": 16500}, "Overloaded"),
        (doc! {"errorCode": 1}, "Error"),
        (doc! {"writeConcernError": {"code": 64, "errmsg": "waiting for replication timed out"}}, "Timeout"),
        // It clears the driver's pool, failing any request that waits there. So it follows start-up, with one writer.
        (doc! {"closeConnection": true}, "Unreachable"),
    ] {
        failure.insert("failCommands", vec!["insert"]);
        rig.mongo.fail(doc! {"times": 2}, failure).await;
        let more = Message::many(reason, 10);
        rig.queue.publish(&more).await;
        messages.extend(more);
        worker.wait_for_metric("messages_stored_total", &[], messages.len()).await;
        assert_eq!(worker.metric("retries_total", &["Database", reason]).await, 2.0, "{reason}");
    }
    assert_all_stored(&rig, &worker, &messages).await;
}

#[tokio::test]
async fn only_the_documents_that_failed_are_written_again() {
    let rig = Rig::with_own_database().await;
    let worker = rig.worker(&[]).await;
    rig.mongo.admin(doc! {"configureFailPoint": "failAllInserts", "mode": {"activationProbability": 0.5}}).await;
    // Any fixed number of messages may get through by chance.
    let mut messages = Vec::new();
    until("three retries", async || {
        let more = Message::many(&format!("m{}", messages.len()), 20);
        rig.queue.publish(&more).await;
        messages.extend(more);
        messages.len() >= 300 && worker.metric("retries_total", &["Database"]).await >= 3.0
    })
    .await;
    rig.mongo.admin(doc! {"configureFailPoint": "failAllInserts", "mode": "off"}).await;
    assert_all_stored(&rig, &worker, &messages).await;
    assert_eq!(worker.metric("duplicate_messages_total", &[]).await, 0.0);
}

#[tokio::test]
async fn slow_writes_cut_concurrency_then_pause_and_all_comes_back() {
    let rig = Rig::with_own_database().await;
    let worker = rig.worker(&[("Backpressure_WriteLatency", "500ms"), ("AuditIngestionBatchSize", "10")]).await;
    rig.mongo.fail("alwaysOn", slow_inserts(900)).await;
    let messages = Message::many("m", 1000);
    rig.queue.publish(&messages).await;
    worker.wait_for_metric("backpressure_state", &["paused", "WriteLatency"], 1).await;
    assert!(worker.metric("backpressure_seconds_total", &["throttled", "WriteLatency"]).await > 0.0);

    rig.mongo.heal().await;
    assert_all_stored(&rig, &worker, &messages).await;
    worker.wait_for_metric("backpressure_state", &["open"], 1).await;
    assert_eq!(worker.metric("allowed_writers", &[]).await, 4.0);
}

#[tokio::test]
async fn a_distant_database_fills_the_window_and_the_log_says_what_to_raise() {
    const ADVICE: &str =
        "the window is full below the target rate; unless the database is overloaded, raise to these values";
    let rig = Rig::with_own_database().await;
    let worker = rig.worker(&[("TargetMessageIngestionRate", "100")]).await;
    rig.mongo.fail("alwaysOn", slow_inserts(400)).await;
    rig.queue.publish(&Message::many("m", 3000)).await;
    until("the advice", async || !worker.events(ADVICE).is_empty()).await;
    // A window of 20 that turns over in 0.4 s or more gives at most half the target.
    assert!(worker.events(ADVICE)[0]["MaximumConcurrencyLevel"].as_u64() >= Some(50));
}

#[tokio::test]
async fn a_dirty_cache_is_pressure_until_it_is_written_out() {
    let rig = Rig::with_own_database().await;
    let worker = rig.worker(&[("Backpressure_DirtyCachePercent", "1")]).await;
    let filler = rig.database.collection("filler");
    until("the cache to count as pressure", async || {
        filler.insert_one(doc! {"text": "x".repeat(2 << 20)}).await.unwrap();
        worker.metric("backpressure_state", &["Cache"]).await > 0.0
    })
    .await;
    rig.mongo.admin(doc! {"fsync": 1}).await;
    worker.wait_for_metric("backpressure_state", &["open"], 1).await;
}
