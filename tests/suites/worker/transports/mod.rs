//! One suite over every transport, and what is particular to each.

mod conformance;
mod learning;
mod postgres;
mod rabbitmq;
mod service_bus;
mod sql_server;
mod sqs;
mod storage_queues;

use std::sync::Arc;

use auditorium_tests::{
    AnyRig, Message, Mongo, api::headers, brokers::Broker, link::Link, servers::LOOPBACK, witness::Witness,
};
use serde_json::{Value, json};

use self::conformance::*;

async fn conforms(broker: Arc<dyn Broker>) {
    conforms_as_far_as(broker, true).await;
}

/// Without `sends_anything`, the broker's client can send only proper messages.
pub async fn conforms_as_far_as(broker: Arc<dyn Broker>, sends_anything: bool) {
    let mongo = Arc::new(Mongo::start_on(LOOPBACK).await);
    let rig = async |port| AnyRig::over(broker.clone(), port, mongo.clone()).await;
    every_sample_gives_its_expected_object_and_body(rig(None).await).await;
    if sends_anything {
        an_undecodable_delivery_is_kept_and_holds_up_nothing(rig(None).await).await;
    }
    what_a_killed_worker_held_comes_again(rig(None).await).await;
    messages_stay_held_through_an_outage_and_the_backlog_shows(rig(None).await).await;
    workers_share_a_queue_and_one_that_stops_hands_back_the_rest(rig(None).await).await;
    queues_are_created_and_what_is_sent_can_be_read_by_an_endpoint(rig(None).await).await;
    if let Some(port) = broker.port() {
        an_unknown_key_is_named_without_its_value(rig(None).await).await;
        let link = Link::to(port).await;
        a_broken_connection_is_made_again(rig(Some(link.port)).await, link).await;
    }
}

/// With a database server of its own, to break.
async fn rig_with_own_database<B: Broker + 'static>(broker: B) -> (Arc<B>, AnyRig) {
    let broker = Arc::new(broker);
    (broker.clone(), AnyRig::over(broker, None, Mongo::start_on(LOOPBACK).await.into()).await)
}

/// What `--check` prints with this connection string, which must show no secret.
async fn check(rig: &AnyRig, text: &str, more: &[(&str, &str)]) -> String {
    let mut check = rig.spawn(&["--check"], &[&[("ConnectionString", text)], more].concat());
    check.exit().await;
    assert!(!check.log().contains("hunter"), "{}", check.log());
    check.log()
}

/// Microsoft's client sends what the worker stores, and receives what the worker forwards. Returns those.
async fn serves_witness(rig: &AnyRig, witness: Witness<'_>) -> Vec<Value> {
    let mut sent = Message::many("m", 3);
    sent.push(Message::good("large").with("Shop.Note", "é/\"😀").with_body("ü".repeat(40_000)));
    witness.send(&rig.queue, &sent).await;
    let worker = rig.spawn(&["--setup-and-run"], &[("ForwardAuditMessages", "true")]).ready().await;
    worker.api.wait_for(sent.len()).await;
    rig.drained(&[&worker]).await;

    let (stored, forwarded) = (worker.api.all().await, witness.receive(&format!("{}.log", rig.queue), 5).await);
    for message in sent {
        let row = stored.row(&message.native_id);
        assert!(message.headers.iter().all(|(name, text)| headers(row)[&**name] == text), "{row}");
        let copy = forwarded.iter().find(|copy| copy["headers"] == json!(message.headers)).unwrap();
        assert!(copy["body"].as_str().unwrap().as_bytes() == message.body);
        assert!(worker.api.body(row).await == Some(message.body));
    }
    forwarded
}

pub async fn rig_on<B: Broker + 'static>(broker: B) -> (Arc<B>, AnyRig) {
    let broker = Arc::new(broker);
    (broker.clone(), AnyRig::over(broker, None, Mongo::shared().await).await)
}
