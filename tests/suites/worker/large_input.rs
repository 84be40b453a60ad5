//! Input at the limits of size and range is stored or set aside, within the memory of a default pod.

use auditorium_tests::{
    Message, Rig,
    large::{SETTINGS, Shape},
};

const COPIES: usize = 4;

async fn takes_every_shape(rig: Rig, keeps_the_largest_body: bool) {
    for shape in Shape::ALL {
        for copy in 0..COPIES {
            rig.queue.publish([shape.message(&format!("{shape:?}-{copy}"), 1)]).await;
        }
    }
    let worker = rig.worker(&SETTINGS).await;
    worker.api.wait_for((Shape::ALL.len() - 1) * COPIES).await;
    rig.drained(&[&worker]).await;
    assert_eq!((rig.count("saga_changes").await, rig.count("failed_imports").await), (COPIES, 0));

    let listed = worker.api.all().await;
    for shape in Shape::ALL.into_iter().filter(|&shape| shape != Shape::DeepSagaUpdate) {
        let sent = shape.message(&format!("{shape:?}-0"), 1);
        let (row, is_kept) = (listed.row(&sent.native_id), shape != Shape::Noise || keeps_the_largest_body);
        assert!(row["headers"].as_array().unwrap().len() >= sent.headers.len() && row["body_size"] == sent.body.len());
        assert!(worker.api.body(row).await == is_kept.then_some(sent.body), "{shape:?}");
    }
    assert_eq!(worker.api.search("w20000").await.total, COPIES);
    let peak = worker.process().peak_memory_mib();
    assert!(peak < 256, "{peak} MiB");
}

#[tokio::test]
async fn large_messages_are_stored_inline() {
    takes_every_shape(Rig::new().await, false).await;
}

#[tokio::test]
async fn large_messages_are_stored_with_blob_bodies() {
    takes_every_shape(Rig::new().await.with_blobs().await, true).await;
}

#[tokio::test]
async fn the_first_and_the_last_year_are_stored_sorted_and_found() {
    for engine in ["Worker", "Database"] {
        let rig = Rig::new().await;
        let worker = rig.worker(&[("SearchEngine", engine)]).await;
        let [first, last] = ["0001-01-01 00:00:00:000001 Z", "9999-12-31 23:59:59:999999 Z"];
        let dated = |id, sent, ended| {
            Message::good(id).with("TimeSent", sent).with("ProcessingStarted", sent).with("ProcessingEnded", ended)
        };
        rig.queue.publish([dated("early", first, last), dated("late", last, first), Message::good("usual")]).await;
        worker.api.wait_for(3).await;
        let sorted = async |by: &str| worker.api.list(&format!("/messages?direction=asc&sort={by}")).await;
        assert_eq!(sorted("time_sent").await.ids(), ["early", "usual", "late"]);
        assert_eq!(sorted("processed_at").await.ids(), ["late", "usual", "early"]);
        assert_eq!(worker.api.list("/messages2?page_size=9&from=9999-01-01T00:00:00Z").await.ids(), ["late"]);
    }
}
