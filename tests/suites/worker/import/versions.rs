//! The traps of each version of ServiceControl Audit, on a stand-in.

use std::{collections::BTreeSet, time::Duration};

use auditorium_tests::{
    Message, Rig,
    old_instance::{Contents, OldInstance},
    process::scratch,
};
use jiff::SignedDuration;
use mongodb::bson::{DateTime, doc};
use serde_json::json;

use super::{hours_ago, run};

const FAST: (&str, &str) = ("Import_MaxRequestsPerSecond", "5000");
const SAGA: &str = "11111111-2222-4333-8444-555555555555";

/// The oldest first, a day old. Four at a time share their times.
fn messages(count: usize) -> Vec<Message> {
    let start = hours_ago(24);
    let at = |number: usize| start + SignedDuration::from_secs(number as i64 / 4);
    (0..count).map(|number| Message::good(&format!("m #{number}?")).at(at(number))).collect()
}

async fn ids(rig: &Rig) -> BTreeSet<String> {
    rig.worker(&[]).await.api.all().await.ids().into_iter().map(str::to_owned).collect()
}

fn ids_at(old: &OldInstance) -> BTreeSet<String> {
    old.contents.lock().unwrap().messages.iter().map(|message| message.header("MessageId").into()).collect()
}

#[tokio::test]
async fn version_4_is_paged_through_although_it_cuts_pages_and_rows_that_tie_swap() {
    let mut messages = messages(700);
    messages[5]
        .headers
        .insert("NServiceBus.InvokedSagas".into(), format!("Shop.Saga:{SAGA};Shop.Silent:{}", uuid::Uuid::nil()));
    messages[6].body = "too large".into();
    messages.insert(0, Message::good("past its retention").at(hours_ago(8 * 24)));
    let change =
        json!({"start_time": hours_ago(24), "finish_time": hours_ago(24), "status": "new", "initiating_message": {}});
    let sagas = [(SAGA.into(), json!({"saga_type": "Shop.Saga", "changes": [change, change]}))].into();
    let contents = Contents { version: "4.33.5", messages, sagas, largest_page: Some(130), ..Contents::default() };
    let (old, rig) = (OldInstance::start(contents).await, Rig::new().await);
    let (has_succeeded, summary, log) = run(&rig, &["--import-from", &old.url], &[FAST]).await;
    assert!(has_succeeded, "{log}");
    assert_eq!([&summary["total"], &summary["read"], &summary["stored"], &summary["missing"]], [701, 701, 700, 1]);
    assert_eq!(summary["first_missing"], "the body of m #6?: the other instance has not kept it");

    let worker = rig.worker(&[]).await;
    let all = worker.api.all().await;
    assert_eq!((BTreeSet::from_iter(all.ids()).len(), &all.row("m #6?")["body_size"]), (700, &json!(9)));
    assert_eq!(worker.api.body(all.row("m #7?")).await.unwrap(), br#"{"Crate":"m #7?"}"#);
    assert_eq!(worker.api.json(&format!("/sagas/{SAGA}")).await["changes"].as_array().unwrap().len(), 1);
    // What is a day old has six days left.
    let late = doc! {"x": {"$gt": DateTime::from_millis(hours_ago(-6 * 24 - 1).as_millisecond())}};
    for collection in ["messages", "saga_changes"] {
        assert_eq!(rig.database.collection::<()>(collection).count_documents(late.clone()).await.unwrap(), 0);
    }
}

#[tokio::test]
async fn version_5_loses_only_what_expires_meanwhile() {
    let contents = Contents { version: "5.11.11", messages: messages(1300), expiring: 70, ..Contents::default() };
    let (old, rig) = (OldInstance::start(contents).await, Rig::new().await);
    let (has_succeeded, _, log) = run(&rig, &["--import-from", &old.url], &[FAST]).await;
    let (left, imported) = (ids_at(&old), ids(&rig).await);
    assert!(has_succeeded && (700..1200).contains(&left.len()), "{} are left: {log}", left.len());
    assert_eq!(Vec::from_iter(left.difference(&imported)), [""; 0]);
}

#[tokio::test]
async fn version_6_is_read_by_time_with_tokens_that_run_out_and_with_what_no_window_has() {
    let (mut messages, token) = (messages(1100), scratch("import").join("token"));
    let instant = hours_ago(2);
    messages.extend((0..520).map(|number| Message::good(&format!("at once {number}")).at(instant).with_body("")));
    messages.extend([
        Message::good("untimed").at(hours_ago(1)).without("TimeSent"),
        Message::good("ancient").at(hours_ago(1)).with("TimeSent", "1999-01-01 00:00:00:000000 Z"),
        Message::good("future").at(hours_ago(1)).with("TimeSent", "2099-01-01 00:00:00:000000 Z"),
        Message::good("system").at(hours_ago(1)).with("ControlMessage", "True"),
    ]);
    let contents = Contents { version: "6.19.2", messages, token: Some((token.clone(), 400)), ..Contents::default() };
    let (old, rig) = (OldInstance::start(contents).await, Rig::new().await);
    let (has_succeeded, _, log) = run(&rig, &["--import-from", &old.url], &[FAST]).await;
    assert!(!has_succeeded && log.contains("401 Unauthorized; put a valid token"), "{log}");

    let signed_in = [FAST, ("Import_AuthorizationFile", token.to_str().unwrap())];
    let (has_succeeded, summary, log) = run(&rig, &["--import-from", &format!(" {}/api/", old.url)], &signed_in).await;
    assert!(has_succeeded && summary["read"] == 1624 && !log.contains("token-"), "{log}");
    assert!(ids(&rig).await == ids_at(&old));
    let pages = old.contents.lock().unwrap().requests.iter().filter(|(_, path)| path == "/api/messages2").count();
    assert!((5..400).contains(&pages), "{pages} requests for windows");
}

#[tokio::test]
async fn the_load_is_limited_and_counts_that_differ_fail_the_import() {
    let unlisted = Some("m #3?".into());
    let contents = Contents { version: "6.5.0", messages: messages(30), unlisted, ..Contents::default() };
    let (old, rig, began) = (OldInstance::start(contents).await, Rig::new().await, std::time::Instant::now());
    let (has_succeeded, summary, log) =
        run(&rig, &["--import-from", &old.url], &[("Import_MaxRequestsPerSecond", "10")]).await;
    assert!(!has_succeeded && log.contains("the import has read 29 of 30 messages"), "{log}");
    assert_eq!(summary["first_missing"], "1 messages that the other instance counts, and does not list");
    // A slow machine can only make them later.
    for (number, (at, _)) in (0..).zip(&old.contents.lock().unwrap().requests) {
        assert!(*at >= began + Duration::from_millis(100) * number);
    }
}

#[tokio::test]
async fn a_failure_that_passes_costs_nothing_and_what_cannot_be_had_is_named_and_holds_up_nothing() {
    let mut messages = messages(2);
    messages[0].headers.insert("NServiceBus.InvokedSagas".into(), format!("Shop.Saga:{SAGA}"));
    messages[1].body = vec![b'x'; 200_000];
    let sagas = [(SAGA.into(), json!("too slow"))].into();
    let contents = Contents { version: "5.11.11", messages, sagas, failing_bodies: 5, ..Contents::default() };
    let (old, rig) = (OldInstance::start(contents).await, Rig::new().await);
    let (has_succeeded, summary, log) = run(&rig, &["--import-from", &old.url], &[FAST]).await;
    let expected = format!(
        "the body of m #1?: it has 200000 bytes, which is more than MaxBodySizeToStore; \
         the history of saga {SAGA}: the other instance answered 504 Gateway Timeout"
    );
    assert!(has_succeeded && summary["stored"] == 2 && summary["first_missing"] == expected, "{log}");
}

#[tokio::test]
async fn a_row_that_no_window_lists_does_not_keep_the_pages_small() {
    let messages = messages(1500).into_iter().map(|message| message.with_body("")).collect();
    let contents = Contents { version: "6.19.2", messages, unlisted: Some("m #1490?".into()), ..Contents::default() };
    let (old, rig) = (OldInstance::start(contents).await, Rig::new().await);
    let (_, summary, log) = run(&rig, &["--import-from", &old.url], &[FAST]).await;
    let requests = old.contents.lock().unwrap().requests.len();
    assert!(summary["stored"] == 1499 && requests < 600, "{requests} requests: {log}");
}
