//! Saga updates and histories.

use auditorium_tests::{Message, Rig, messages::samples, strict, until};
use serde_json::json;

const SAGA: &str = "d01cdda1-d4e9-46ac-b253-e8ff1a105253";

#[tokio::test]
async fn the_other_samples_give_a_history_and_a_failed_import() {
    let rig = Rig::new().await;
    let worker = rig.worker(&[]).await;
    let samples: Vec<_> = samples().into_iter().filter(|sample| sample["kind"] != "message").collect();
    rig.queue.publish(samples.iter().map(Message::from_json)).await;
    rig.drained(&[&worker]).await;

    let expected = &samples.iter().find(|sample| sample["kind"] == "saga").unwrap()["expected"];
    assert_eq!(&worker.api.strictly(&format!("/sagas/{}", SAGA.to_uppercase()), strict::SAGA).await, expected);
    assert_eq!((worker.api.total().await, rig.count("failed_imports").await), (0, samples.len() - 1));
}

#[tokio::test]
async fn a_history_is_newest_first_has_each_change_once_and_expires() {
    let rig = Rig::with_own_database().await;
    rig.mongo.hasten_expiry().await;
    let worker = rig.worker(&[("AuditRetentionPeriod", "8s"), ("ValidateConfig", "false")]).await;
    let update = |id: &str, second: u8| {
        let finished = format!("2031-04-09T08:15:0{second}Z");
        Message::saga_update(
            json!({"SagaId": id, "FinishTime": finished, "SagaState": second.to_string(), "Initiator": {}}),
        )
    };
    let repeated = update(SAGA, 2);
    let neighbour = update("d01cdda1-d4e9-46ac-b253-e8ff1a105254", 4);
    rig.queue
        .publish([&repeated, &update(SAGA, 3), &neighbour, &update(SAGA, 1), &repeated, &Message::saga_update("{")])
        .await;
    worker.wait_for_metric("messages_stored_total", &[], 5).await;
    worker.wait_for_metric("failed_imports_total", &["BadSagaUpdate"], 1).await;

    let path = format!("/sagas/{SAGA}");
    let history = worker.api.strictly(&path, strict::SAGA).await;
    let states: Vec<_> =
        history["changes"].as_array().unwrap().iter().map(|change| &change["state_after_change"]).collect();
    assert_eq!(states, ["3", "2", "1"]);
    assert_eq!(worker.api.get("/sagas/seven").await.status(), 400);

    until("the changes to be deleted", async || rig.count("saga_changes").await == 0).await;
    let gone = worker.api.get(&path).await;
    assert_eq!((gone.status().as_u16(), gone.headers()["total-count"].to_str().unwrap()), (204, "0"));
}
