//! What is particular to Azure Service Bus.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use auditorium_tests::{
    AnyRig, Message, Rig,
    brokers::{Broker, ServiceBus, Transport},
    certificates,
    queue::Queue,
    unique, until,
    witness::Witness,
};
use mongodb::bson::doc;
use serde_json::json;
use tokio::time::sleep;

use super::{check, conformance::stuck, rig_on, rig_with_own_database};

async fn rig_with_hand_made_queue(
    lock_seconds: u32,
    deliveries: i32,
    is_partitioned: bool,
) -> (Arc<ServiceBus>, AnyRig) {
    let (bus, mut rig) = rig_with_own_database(ServiceBus::start().await).await;
    rig.queue = unique("by-hand");
    bus.declare_with(&rig.queue, lock_seconds, deliveries, is_partitioned).await;
    let queue = rig.queue.clone();
    (bus, rig.with(&[("ServiceBus_AuditQueue", &queue)]))
}

#[tokio::test]
async fn it_conforms() {
    super::conforms(Transport::ServiceBus.start().await).await;
}

#[tokio::test]
async fn microsofts_sdk_sends_what_the_worker_receives_and_receives_what_it_sends() {
    let (bus, rig) = rig_on(ServiceBus::start().await).await;
    let forwarded = super::serves_witness(&rig, Witness("service_bus.py", &bus.settings(None)[1].1)).await;
    assert_eq!(forwarded.iter().filter(|copy| copy["content_type"] == "application/json").count(), 4);
}

#[tokio::test]
async fn each_way_to_connect_works_and_each_mistake_is_named() {
    let (bus, rig) = rig_on(ServiceBus::start().await).await;
    let (stand_in, trust) = (bus.stand_in(), [("Transport_CaFile", &*certificates::shared().ca)]);
    let (secure, port) = (stand_in.secure("manage"), stand_in.https_port);
    let over_websockets = format!("{secure};TransportType=AmqpWebSockets;Endpoint=sb://localhost:{port}");
    let signed = format!("{secure};SharedAccessKeyName=;SharedAccessKey=;SharedAccessSignature={}", bus.signature());
    for (stored, text) in [&secure, &over_websockets, &signed].into_iter().enumerate() {
        let mut worker = rig.worker(&[("ConnectionString", text), trust[0]]).await;
        let large = Message::good(&format!("m{stored}")).with_body(vec![b'x'; 90_000]);
        ServiceBus::at(&secure).publish(&rig.queue, &[large]).await;
        worker.api.wait_for(stored + 1).await;
        worker.stop().await;
    }
    assert!(check(&rig, &secure, &[]).await.contains("UnknownIssuer"));
    for (more, expected) in [
        ("SharedAccessKey=hunter3", "InvalidSignature"),
        ("SharedAccessKeyName=send", "needs the right Listen"),
        ("HierarchyNamespace=shop", "has no queue shop/audit-"),
    ] {
        let printed = check(&rig, &format!("{secure};{more}"), &trust).await;
        assert!(printed.contains(expected), "{more}: {printed}");
    }

    let creating = format!("{secure};HierarchyNamespace=shop;EnablePartitioning=True");
    assert!(rig.spawn(&["--setup"], &[("ConnectionString", &creating), trust[0]]).exit().await.success());
    for (element, expected) in
        [("LockDuration", "PT5M"), ("MaxDeliveryCount", "2147483647"), ("EnablePartitioning", "true")]
    {
        assert_eq!(bus.described(&format!("shop/{}", rig.queue), element).await, expected);
    }
}

/// The queue gives up at the first lock that is lost, and its locks are far shorter than the outage.
#[tokio::test]
async fn an_outage_of_the_database_makes_no_dead_letter() {
    let (bus, rig) = rig_with_hand_made_queue(9, 1, true).await;
    let worker = rig.worker(&[]).await;
    rig.mongo.kill();
    rig.publish(&Message::many("m", 1000)).await;
    sleep(Duration::from_secs(20)).await;
    assert!(bus.stand_in().count("renewals").await > 0);

    // One that starts meanwhile takes nothing, so it has nothing to lose.
    let mut late = rig.spawn(&[], &[]);
    late.wait_for_metric("trouble", &["Database"], 1).await;
    late.kill().await;
    rig.mongo.resume().await;
    rig.drained(&[&worker]).await;
    assert_eq!(bus.described(&rig.queue, "DeadLetterMessageCount").await, "0");
    worker.api.wait_for(1000).await;
    assert_eq!(worker.metric("messages_received_total", &[]).await, 1000.0);
}

#[tokio::test]
async fn an_outage_that_outlasts_the_link_uses_up_one_delivery() {
    let (bus, rig) = rig_with_hand_made_queue(60, 2, false).await;
    // With room in its window, the worker asks for more, and so learns at once that the link has ended.
    let worker = stuck(&rig, &[("MaximumConcurrencyLevel", "20")]).await;
    bus.stand_in().control(json!({"idleMilliseconds": 1000})).await;
    worker.wait_for_metric("retries_total", &["Transport"], 1).await;
    sleep(Duration::from_secs(6)).await;
    bus.stand_in().control(json!({"idleMilliseconds": 600_000})).await;
    rig.mongo.heal().await;
    rig.drained(&[&worker]).await;
    assert_eq!(bus.described(&rig.queue, "DeadLetterMessageCount").await, "0");
    assert_eq!(worker.metric("messages_received_total", &[]).await, 20.0);
    worker.api.wait_for(10).await;
}

#[tokio::test]
async fn with_the_right_listen_alone_the_backlog_and_dead_letters_show_and_can_be_taken() {
    let (bus, rig) = rig_with_hand_made_queue(60, 1, false).await;
    let (queue, listen) = (rig.queue.clone(), bus.stand_in().plain("listen", bus.stand_in().port));
    let rig = rig.with(&[("ConnectionString", &listen)]);
    assert!(rig.spawn(&["--setup"], &[]).exit().await.success());

    let mut doomed = stuck(&rig, &[]).await;
    rig.publish(&Message::many("waiting", 777)).await;
    until("the backlog", async || doomed.metric("queue_backlog_messages", &[]).await == 777.0).await;
    assert_eq!(doomed.metric("trouble", &["DeadLetters"]).await, 0.0);
    doomed.kill().await;
    rig.mongo.heal().await;

    let (listening, managing) =
        (rig.worker(&[]).await, rig.worker(&[("ConnectionString", &bus.settings(None)[1].1)]).await);
    listening.wait_for_metric("trouble", &["Queue", "DeadLetters"], 1).await;
    managing.wait_for_metric("queue_dead_letter_messages", &[], 10).await;
    listening.api.wait_for(777).await;

    let _rescuer = rig.worker(&[("ServiceBus_AuditQueue", &format!("{queue}/$DeadLetterQueue"))]).await;
    listening.api.wait_for(787).await;
    until("the trouble to end", async || listening.metric("trouble", &["DeadLetters"]).await == 0.0).await;
}

#[tokio::test]
async fn a_link_that_is_ended_for_idleness_is_made_again_without_a_word() {
    let (bus, rig) = rig_on(ServiceBus::start().await).await;
    let worker = rig.spawn(&["--setup-and-run"], &[("ForwardAuditMessages", "true")]).ready().await;
    for round in 1..=2 {
        rig.publish(&[Message::good(&format!("m{round}"))]).await;
        worker.api.wait_for(round).await;
        rig.drained(&[&worker]).await;
        let before = bus.stand_in().count("idleLinks").await;
        bus.stand_in().control(json!({"idleMilliseconds": 1000})).await;
        until("idle links to end", async || bus.stand_in().count("idleLinks").await >= before + 3).await;
        bus.stand_in().control(json!({"idleMilliseconds": 600_000})).await;
    }
    assert_eq!(bus.length(&format!("{}.log", rig.queue)).await, 3);
    assert!(!worker.log().contains("detach-forced") && worker.metric("retries_total", &["Transport"]).await == 0.0);
}

#[tokio::test]
async fn a_namespace_that_throttles_is_left_alone_and_loses_nothing() {
    let (bus, rig) = rig_with_own_database(ServiceBus::start().await).await;
    let worker = stuck(&rig, &[]).await;
    rig.publish(&Message::many("waiting", 200)).await;
    bus.stand_in().control(json!({"isThrottling": true})).await;
    let began = Instant::now();
    rig.mongo.heal().await;
    worker.wait_for_metric("trouble", &["Transport", "Overloaded"], 1).await;
    sleep(Duration::from_secs(5)).await;
    // The ten that it held, and a request now and then.
    assert!(bus.stand_in().count("throttled").await <= 12 + began.elapsed().as_secs());
    assert!(worker.log().contains("MaxMessagesPerSecond"));

    bus.stand_in().control(json!({"isThrottling": false})).await;
    rig.drained(&[&worker]).await;
    worker.api.wait_for(210).await;
    until("the trouble to end", async || worker.metric("trouble", &["Transport"]).await == 0.0).await;
}

#[tokio::test]
async fn of_a_batch_that_is_throttled_halfway_only_the_rest_is_sent_again() {
    let (bus, rig) = rig_on(ServiceBus::start().await).await;
    let forwarding = [("ForwardAuditMessages", "true")];
    assert!(rig.spawn(&["--setup"], &forwarding).exit().await.success());
    rig.publish(&Message::many("m", 10)).await;
    // The start-up probe, and four of the ten.
    bus.stand_in().control(json!({"sendsLeft": 5})).await;
    let worker = rig.worker(&forwarding).await;
    worker.wait_for_metric("trouble", &["Transport", "Overloaded"], 1).await;
    bus.stand_in().control(json!({"isThrottling": false})).await;
    rig.drained(&[&worker]).await;
    assert_eq!(bus.length(&format!("{}.log", rig.queue)).await, 11);
}

#[tokio::test]
async fn the_cap_on_the_rate_holds_for_all_workers_together() {
    let (_bus, rig) = rig_on(ServiceBus::start().await).await;
    let cap = [("Transport_MaxMessagesPerSecond", "40"), ("LogLevel", "Debug")];
    let (first, second) = tokio::join!(rig.worker(&cap), rig.worker(&cap));
    for worker in [&first, &second] {
        until("it to know of the other", async || worker.log().contains("\"others\":1")).await;
    }
    let began = Instant::now();
    rig.publish(&Message::many("m", 300)).await;
    until("all to be stored", async || {
        let stored = rig.count("messages").await;
        assert!(stored as f64 <= 10.0 + 40.0 * began.elapsed().as_secs_f64(), "{stored} after {:?}", began.elapsed());
        stored == 300
    })
    .await;
}

#[tokio::test]
async fn a_message_too_large_to_hold_is_stored_without_its_body_or_left_and_holds_up_nothing() {
    let (bus, rig) = rig_on(ServiceBus::start().await).await;
    bus.stand_in().control(json!({"largestMessage": 100 << 20})).await;
    let huge = [Message::good("huge"), Message::good("unusable").without("ProcessingEndpoint")];
    rig.publish(&huge.map(|message| message.with_body(vec![b'x'; 33 << 20]))).await;
    rig.publish(&[Message::good("large").with_body(vec![7; 9 << 20]), Message::good("small")]).await;

    let worker = rig.worker(&[("MaxBodySizeToStore", "10Mi")]).await;
    worker.api.wait_for(3).await;
    let all = worker.api.all().await;
    assert_eq!(all.row("huge")["body_size"], 33 << 20);
    assert!(worker.api.body(all.row("large")).await == Some(vec![7; 9 << 20]));
    worker.wait_for_metric("trouble", &["Transport", "TooLarge"], 1).await;
    until("only the failed import to be left", async || bus.length(&rig.queue).await == 1).await;
    assert!(rig.count("failed_imports").await == 0 && worker.process().peak_memory_mib() < 256);
}

/// RabbitMQ has no tokens, locks or management nodes. But its frames, windows, credit and settlement are a real broker's.
#[tokio::test]
async fn the_links_work_with_rabbitmqs_amqp_1_0() {
    let rig = Rig::with_own_database().await;
    let log = Queue::declare(&rig.broker, &unique("log")).await;
    let text = format!("Endpoint=sb://{}:{};SharedAccessSignature=none", rig.broker.ip, rig.broker.port);
    let rig = rig.with(&[
        ("AUDITORIUM_SABOTAGE", "another-broker"),
        ("TransportType", "NetStandardAzureServiceBus"),
        ("ConnectionString", &format!("{text};UseDevelopmentEmulator=true;ManagementPort=1")),
        ("ForwardAuditMessages", "true"),
        ("ServiceBus_AuditLogQueue", &log.name),
    ]);
    let mut doomed = rig.worker(&[]).await;
    rig.mongo.fail("alwaysOn", doc! {"failCommands": ["insert"], "errorCode": 112}).await;
    let mut sent = Message::many("m", 3000);
    sent.extend(Message::many("large", 150).into_iter().map(|message| message.with_body(vec![b'x'; 90_000])));
    rig.queue.publish(&sent).await;
    doomed.wait_for_metric("in_flight_messages", &[], 1).await;
    doomed.kill().await;
    rig.mongo.heal().await;

    let mut worker = rig.worker(&[auditorium_tests::worker::QUICK_TAKEOVER]).await;
    worker.api.wait_for(sent.len()).await;
    assert!(
        worker.api.body(worker.api.search("\"large-149\"").await.row("large-149")).await == Some(vec![b'x'; 90_000])
    );
    rig.drained(&[&worker]).await;
    worker.stop().await;
    assert_eq!((rig.queue.ready().await, log.ready().await), (0, sent.len() + 2));
}
