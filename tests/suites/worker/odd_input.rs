//! Seeded properties: whatever the headers, saga bodies and query strings, the worker answers as the primary needs.

use auditorium_tests::{
    Message, Rig,
    api::{List, encode},
    strict,
};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    strategy::ValueTree,
    test_runner::TestRunner,
};
use serde_json::{Value, json};

const SAGA: &str = "d01cdda1-d4e9-46ac-b253-e8ff1a105253";
const HEADERS: &str = "MessageId MessageIntent ConversationId ContentType EnclosedMessageTypes OriginatingEndpoint \
    OriginatingMachine OriginatingAddress ProcessingEndpoint ProcessingMachine FailedQ ReplyToAddress TimeSent DeliverAt \
    ProcessingStarted ProcessingEnded InvokedSagas SagaId SagaType OriginatingSagaId ControlMessage $.diagnostics.hostid \
    $.diagnostics.originating.hostid $.diagnostics.hostdisplayname ServiceControl.SagaStateChange \
    ServiceControl.Retry.UniqueMessageId";

fn samples<T>(count: usize, strategy: impl Strategy<Value = T>) -> Vec<T> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

fn word(words: &'static str) -> impl Strategy<Value = &'static str> {
    select(words.split_whitespace().collect::<Vec<_>>())
}

fn date() -> impl Strategy<Value = String> {
    prop_oneof![
        "(0000|0001|2031|9999)-(01|12)-(01|31) (00|23):(00|59):(00|59|60):(000000|999999) Z",
        r"(0001|2031|9999)-(01|12)-(01|31)T(00|23):59:59(\.[09]{1,9})?(Z|[+-](00|14):00)?",
    ]
}

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        "(?s).{0,12}",
        date(),
        "-?[0-9]{1,21}",
        r#"([A:;@,{}"*$ \r\n\x00]|é|订|New|d01cdda1-d4e9-46ac-b253-e8ff1a105253){0,8}"#,
    ]
}

fn saga_body() -> impl Strategy<Value = Value> {
    let delay = r"-?([0-9]{1,8}[.:])?[012]?[0-3]:[0-5]9:[0-5]9(\.[0-9]{1,7})?";
    let outgoing = (date(), proptest::option::of(delay), text())
        .prop_map(|(at, delay, id)| json!({"DeliveryAt": at, "DeliveryDelay": delay, "ResultingMessageId": id}));
    let odd = prop_oneof![
        text().prop_map(Value::from),
        select(vec![json!(null), json!(true), json!(1e300), json!([]), json!({})])
    ];
    let changes = btree_map(word("SagaState SagaType IsNew StartTime Initiator ResultingMessages Other"), odd, 0..2);
    (date(), vec(outgoing, 0..2), changes).prop_map(|(finished, outgoing, changes)| {
        let mut body = json!({"SagaId": SAGA, "FinishTime": finished, "Initiator": {}, "ResultingMessages": outgoing});
        changes.into_iter().for_each(|(name, value)| body[name] = value);
        body
    })
}

#[tokio::test]
async fn every_message_is_stored_or_set_aside_and_every_answer_is_well_formed() {
    let rig = Rig::new().await;
    let worker = rig.worker(&[]).await;
    let headers = samples(500, btree_map(word(HEADERS), proptest::option::weighted(0.8, text()), 0..12));
    let audits = Message::many("m", headers.len()).into_iter().zip(headers).map(|(message, changes)| {
        let message = message.with("ProcessingStarted", "soon");
        changes.into_iter().fold(message, |message, (name, value)| match value {
            Some(value) => message.with(name, &value),
            None => message.without(name),
        })
    });
    rig.queue.publish(audits.chain(samples(300, saga_body()).into_iter().map(Message::saga_update))).await;
    rig.drained(&[&worker]).await;
    let [records, changes, failures] =
        [rig.count("messages").await, rig.count("saga_changes").await, rig.count("failed_imports").await];
    assert!(records + changes + failures == 800 && records > 400 && changes > 50, "{records} {changes} {failures}");

    worker.api.wait_for(records).await;
    for row in worker.api.all().await.rows {
        assert!(worker.api.body(&row).await.is_some());
    }
    let history = worker.api.strictly(&format!("/sagas/{SAGA}"), strict::SAGA).await;
    assert_eq!(history["changes"].as_array().unwrap().len(), changes);

    let paths = word("/messages /messages2 /messages/search /messages/search/_ /conversations/_ /endpoints/_/messages");
    let parameters = btree_map(
        word("q page per_page page_size sort direction from to endpoint_name include_system_messages"),
        text(),
        0..3,
    );
    for (path, value, parameters) in samples(400, (paths, text(), parameters)) {
        let query: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}={}", encode(value))).collect();
        let response = worker
            .api
            .get(&format!("{}?{}", path.replace('_', &format!("x{}", encode(&value))), query.join("&")))
            .await;
        if response.status() != 400 {
            List::read(response).await;
        }
    }
}
