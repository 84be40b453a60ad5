//! The choice of engine, and of what is searched.

use auditorium_tests::{Message, Rig};

use crate::suite::{self, Finds};

#[tokio::test]
async fn the_database_engine_passes_the_suite() {
    let worker = suite::run(&Rig::new().await.with_blobs().await, "Database", Finds::Words).await;
    assert!(worker.metric("searches_total", &["two_phases"]).await > 0.0);
}

#[tokio::test]
async fn no_engine_passes_the_suite() {
    suite::run(&Rig::new().await.with_blobs().await, "none", Finds::Ids).await;
}

#[tokio::test]
async fn bodies_can_be_left_out_of_searches() {
    let rig = Rig::new().await;
    let worker = rig.worker(&[("EnableFullTextSearchOnBodies", "false")]).await;
    rig.queue.publish([Message::good("m").with_body("marigold")]).await;
    worker.api.wait_for(1).await;
    assert_eq!([worker.api.search("marigold").await.total, worker.api.search("CratePacked").await.total], [0, 1]);
}
