//! What every transport must do.

use std::time::Duration;

use auditorium_tests::{
    AnyRig, Message, Worker,
    link::{Condition, Link},
    messages::samples,
    unique, until,
    worker::{QUICK_TAKEOVER, SHORT_SILENCE},
};
use mongodb::bson::doc;
use serde_json::Value;

const LEASE: (&str, &str) = ("Transport_Lease", "4s");

/// Header order has no meaning, and a null member counts as absent.
fn comparable(value: &Value) -> Value {
    match value {
        Value::Object(members) => members
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.clone(), comparable(value)))
            .collect(),
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(comparable).collect();
            items.sort_by_key(|item| item["key"].as_str().map(str::to_owned));
            items.into()
        }
        other => other.clone(),
    }
}

pub async fn every_sample_gives_its_expected_object_and_body(rig: AnyRig) {
    let worker = rig.worker(&[]).await;
    let messages =
        samples().into_iter().map(|sample| Message { native_id: unique("native"), ..Message::from_json(&sample) });
    rig.publish(&messages.collect::<Vec<_>>()).await;
    rig.drained(&[&worker]).await;
    assert_eq!((rig.count("saga_changes").await, rig.count("failed_imports").await), (1, 1));
    let samples: Vec<_> = samples().into_iter().filter(|sample| sample["kind"] == "message").collect();
    worker.api.wait_for(samples.len()).await;

    let listed = worker.api.all().await;
    for sample in &samples {
        let (name, expected) = (&sample["name"], &sample["expected"]);
        let row = listed.rows.iter().find(|row| row["id"] == expected["id"]).unwrap();
        let mut stable = row.as_object().unwrap().clone();
        for field in sample["volatile"].as_array().into_iter().flatten() {
            assert!(stable.remove(field.as_str().unwrap()).is_some(), "{name} lacks {field}");
        }
        assert_eq!(comparable(&stable.into()), comparable(expected), "{name}");
        if let Some(content_type) = sample["body_response"]["content_type"].as_str() {
            let response = worker.api.get(row["body_url"].as_str().unwrap()).await;
            assert_eq!(response.headers()["content-type"], content_type, "{name}");
            assert_eq!(response.bytes().await.unwrap(), Message::from_json(sample).body, "{name}");
        }
    }
}

pub async fn an_undecodable_delivery_is_kept_and_holds_up_nothing(rig: AnyRig) {
    rig.broker.publish_undecodable(&rig.queue, "not a message!").await;
    rig.publish(&[Message::good("after")]).await;
    let worker = rig.worker(&[]).await;
    rig.drained(&[&worker]).await;
    worker.api.wait_for(1).await;
    let kept = &worker.api.json("/failed-imports").await[0];
    assert_eq!(kept["reason"], "Undecodable");
    let body = worker.api.get(&format!("/failed-imports/{}/body", kept["id"].as_str().unwrap())).await;
    assert_eq!(body.text().await.unwrap(), "not a message!");
}

pub async fn an_unknown_key_is_named_without_its_value(rig: AnyRig) {
    let settings = rig.broker.settings(None);
    let (_, usual) = settings.iter().find(|(name, _)| *name == "ConnectionString").unwrap();
    let worker = rig.worker(&[("ConnectionString", &format!("{usual}; vHost=hunter3"))]).await;
    rig.publish(&[Message::good("m")]).await;
    worker.api.wait_for(1).await;
    let log = worker.log();
    assert!(log.contains("are ignored: vHost") && !log.contains("vHost, ") && !log.contains("hunter3"), "{log}");
}

/// A worker that holds ten messages which it cannot store.
pub async fn stuck(rig: &AnyRig, more: &[(&str, &str)]) -> Worker {
    let worker = rig.worker(&[&[("MaximumConcurrencyLevel", "10")], more].concat()).await;
    rig.mongo.fail("alwaysOn", doc! {"failCommands": ["insert"], "errorCode": 112}).await;
    rig.publish(&Message::many("held", 10)).await;
    worker.wait_for_metric("in_flight_messages", &[], 10).await;
    worker
}

pub async fn what_a_killed_worker_held_comes_again(rig: AnyRig) {
    stuck(&rig, &[LEASE]).await.kill().await;
    rig.mongo.heal().await;
    let heir = rig.worker(&[LEASE, QUICK_TAKEOVER]).await;
    heir.api.wait_for(10).await;
    rig.drained(&[&heir]).await;
}

pub async fn messages_stay_held_through_an_outage_and_the_backlog_shows(rig: AnyRig) {
    let worker = stuck(&rig, &[("Transport_Lease", "9s")]).await;
    tokio::time::sleep(Duration::from_secs(11)).await;
    assert!(rig.broker.take(&rig.queue).await.is_empty());

    rig.publish(&Message::many("waiting", 100)).await;
    worker.wait_for_metric("queue_backlog_messages", &[], 80).await;
    assert!(worker.metric("queue_backlog_messages", &[]).await <= 110.0);
    rig.mongo.heal().await;
    rig.drained(&[&worker]).await;
    worker.api.wait_for(110).await;
    assert_eq!(worker.metric("messages_received_total", &[]).await, 110.0);
    let empty = format!("queue_backlog_messages{{queue=\"{}\"}} 0", rig.queue);
    until("no backlog", async || worker.probe("/metrics").await.unwrap().1.contains(&empty)).await;
}

pub async fn workers_share_a_queue_and_one_that_stops_hands_back_the_rest(rig: AnyRig) {
    rig.publish(&Message::many("m", 300)).await;
    rig.mongo.fail("alwaysOn", doc! {"failCommands": ["insert"], "blockConnection": true, "blockTimeMS": 500}).await;
    // The lease is too long to wait out.
    let settings = [("MaximumConcurrencyLevel", "7"), ("ShutdownTimeout", "60s"), ("Transport_Lease", "1h")];
    let (mut leaving, staying) = tokio::join!(rig.worker(&settings), rig.worker(&settings));
    for worker in [&leaving, &staying] {
        worker.wait_for_metric("messages_stored_total", &[], 1).await;
    }
    leaving.stop().await;
    assert_eq!(leaving.events("drained").len(), 1);
    rig.mongo.heal().await;
    staying.api.wait_for(300).await;
    rig.drained(&[&staying]).await;
}

pub async fn a_broken_connection_is_made_again(rig: AnyRig, link: Link) {
    let worker = rig.worker(&[LEASE, SHORT_SILENCE]).await;
    for (round, fault) in [(1, Condition::Cut), (2, Condition::LosesReplies)] {
        link.set(fault);
        rig.publish(&Message::many(&format!("m{round}"), 20)).await;
        worker.wait_for_metric("trouble", &["Transport"], 1).await;
        link.set(Condition::Open);
        worker.api.wait_for(20 * round).await;
        rig.drained(&[&worker]).await;
    }
    assert_eq!(worker.metric("trouble", &["Transport"]).await, 0.0);
    assert!(!worker.log().contains("hunter2"));
}

pub async fn take(rig: &AnyRig, queue: &str, count: usize) -> Vec<Message> {
    let mut taken = Vec::new();
    until(&format!("{count} messages in {queue}"), async || {
        taken.extend(rig.broker.take(queue).await.into_iter().map(|raw| rig.broker.read(raw)));
        taken.len() >= count
    })
    .await;
    taken
}

pub async fn queues_are_created_and_what_is_sent_can_be_read_by_an_endpoint(rig: AnyRig) {
    let [audit, errors, primary] = ["new", "error", "primary"].map(unique);
    for queue in [&errors, &primary] {
        rig.broker.declare(queue).await;
    }
    let rig = rig.with(&[
        ("ServiceBus_AuditQueue", &audit),
        ("ForwardAuditMessages", "true"),
        ("ServiceControlQueueAddress", &primary),
    ]);
    let mut early = rig.spawn(&["--check"], &[]);
    assert!(!early.exit().await.success() && early.log().contains("FAILED  audit queue"), "{}", early.log());
    let worker = rig.spawn(&["--setup-and-run"], &[]).ready().await;
    assert!(rig.spawn(&["--setup"], &[]).exit().await.success() && rig.spawn(&["--check"], &[]).exit().await.success());

    let retried = |id, queue| {
        let message = Message::good(id).with("CorrelationId", "a/é\"\u{1}").with_body([0, 255, 10]);
        message
            .with("ServiceControl.Retry.UniqueMessageId", id)
            .with("ServiceControl.Retry.AcknowledgementQueue", queue)
    };
    let mut sent = Message::many("m", 25);
    sent.extend([retried("retried", &errors), retried("astray", "../\"; DROP TABLE x; --")]);
    rig.broker.publish(&audit, &sent).await;

    let forwarded = take(&rig, &format!("{audit}.log"), sent.len() + 1).await;
    assert!(forwarded.iter().any(|probe| probe.body.is_empty() && probe.headers.len() <= 1));
    for message in sent {
        assert!(forwarded.contains(&Message { native_id: String::new(), ..message.clone() }), "{message:?}");
    }
    assert_eq!(take(&rig, &errors, 1).await[0].header("ServiceControl.Retry.UniqueMessageId"), "retried");
    assert_eq!(worker.metric("messages_unsent_total", &["retry"]).await, 1.0);
    let news = take(&rig, &primary, 1).await;
    assert!(news[0].header("EnclosedMessageTypes").starts_with("ServiceControl."));
}
