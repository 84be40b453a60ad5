//! Requests past a stated limit.

use auditorium_tests::{Message, Rig, until};
use futures::{StreamExt, stream::FuturesUnordered};
use mongodb::bson::doc;
use reqwest::Method;

#[tokio::test]
async fn each_limit_is_named_in_its_refusal() {
    let rig = Rig::new().await;
    let worker = rig.worker(&[]).await;
    let heavy = "x".repeat(100_000);
    rig.queue.publish(Message::many("m", 180).into_iter().map(|message| message.with("Own.Header", &heavy))).await;
    worker.api.wait_for(180).await;
    for (path, expected) in [
        ("/messages?per_page=2001".to_owned(), "at most 2000"),
        ("/messages2?page_size=2001".to_owned(), "at most 2000"),
        (format!("/messages/search/{}", "a".repeat(1001)), "at most 1000 characters"),
        ("/messages?per_page=180".to_owned(), "exceed 16 MiB"),
    ] {
        let (status, refusal) = worker.api.call(Method::GET, &path).await;
        assert!(status == 400 && refusal["message"].as_str().unwrap().contains(expected), "{refusal}");
    }
    let past_the_end = worker.api.list(&format!("/messages?page={}", i64::MAX)).await;
    assert_eq!((past_the_end.rows.len(), past_the_end.total), (0, 180));
}

#[tokio::test]
async fn s4_a_runaway_query_ends_in_the_database_too_and_ingestion_goes_on() {
    let rig = Rig::with_own_database().await.with(&[("SearchEngine", "Database")]);
    let worker = rig.worker(&[("Api_QueryTimeout", "2s"), ("Api_MaxConcurrentQueries", "1")]).await;
    rig.queue.publish(Message::many("old", 2000)).await;
    worker.api.wait_for(2000).await;
    // Each document that a query reads now takes 30 ms, so that the search needs a minute.
    rig.mongo.admin(doc! {"setParameter": 1, "internalQueryExecYieldIterations": 1}).await;
    let slow = doc! {"waitForMillis": 30, "namespace": format!("{}.messages", rig.database.name())};
    rig.mongo.admin(doc! {"configureFailPoint": "setYieldAllLocksWait", "mode": "alwaysOn", "data": slow}).await;

    let search = || worker.api.call(Method::GET, "/messages/search/CratePacked?sort=critical_time");
    let ((status, refusal), ()) = tokio::join!(search(), rig.queue.publish(Message::many("new", 500)));
    assert_eq!((status, refusal["error"].as_str()), (504, Some("timeout")));
    let mut crowd: FuturesUnordered<_> = (0..30).map(|_| search()).collect();
    assert_eq!(crowd.next().await.unwrap().0, 429);
    crowd.count().await;
    worker.wait_for_metric("messages_stored_total", &[], 2500).await;

    let running = doc! {"currentOp": 1, "command.aggregate": "messages"};
    until("the searches to end", async || {
        rig.mongo.admin(running.clone()).await.get_array("inprog").unwrap().is_empty()
    })
    .await;
    let metrics = rig.mongo.admin(doc! {"serverStatus": 1}).await;
    let killed = metrics
        .get_document("metrics")
        .unwrap()
        .get_document("operation")
        .unwrap()
        .get_i64("killedDueToMaxTimeMSExpired");
    assert!(killed.unwrap() > 0);
}
