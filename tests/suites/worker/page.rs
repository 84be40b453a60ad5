//! The page, in Chromium. The scripts in `browser` have the steps.

use auditorium_tests::{
    Message, Rig, browser,
    incident::{BURST, BURST_TYPE, Incident, SLOW_ENDPOINT, TRACE},
    issuer::{CLIENT, Issuer},
    servers::LOOPBACK,
    until,
    worker::ALLOW_ERASURE,
};
use axum::{Router, routing::post};
use serde_json::json;
use tokio::{net::TcpListener, sync::mpsc};

/// No dot, comma or semicolon, so that it is also the short name of a type.
const MARKUP: &str = "\"><marquee><img src=x onerror=alert(1)>";
const MARKED_SAGA: &str = "11111111-2222-4333-8444-555555555555";

#[tokio::test]
async fn an_incident_is_investigated_on_the_search_screen() {
    let (rig, Incident { audits, .. }) = (Rig::new().await, Incident::ending_now());
    let worker = rig.worker(&[]).await;
    rig.queue.publish(&audits).await;
    worker.api.wait_for(audits.len()).await;

    let (listener, (ask, mut asked)) = (TcpListener::bind((LOOPBACK, 0)).await.unwrap(), mpsc::unbounded_channel());
    let given = json!({
        "page": worker.api.page(), "total": audits.len(), "burst": BURST, "burstType": BURST_TYPE, "slow": SLOW_ENDPOINT,
        "publish": format!("http://{}", listener.local_addr().unwrap()),
    });
    let serving = axum::serve(listener, Router::new().route("/", post(async move || ask.send(()).unwrap())));
    let publishing = async {
        while asked.recv().await.is_some() {
            rig.queue.publish([Message::good("late").with("EnclosedMessageTypes", "Shop.Latecomer")]).await;
        }
    };
    tokio::select! { () = browser::run("search.js", given) => {}, _ = serving => panic!(), () = publishing => panic!() }
}

#[tokio::test]
async fn a_search_is_erased_behind_a_confirmation() {
    let rig = Rig::new().await;
    let worker = rig.worker(&[ALLOW_ERASURE]).await;
    let message = |(id, body, minutes)| {
        Message::good(id).with_body(body).at(jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes))
    };
    rig.queue
        .publish(
            [("a", "marigold", 1), ("b", "marigold", 2), ("early", "marigold", 90), ("other", "tulip", 1)].map(message),
        )
        .await;
    worker.api.wait_for(4).await;
    browser::run("erasure.js", json!({"page": worker.api.page(), "markup": MARKUP})).await;
    assert_eq!(worker.api.all().await.ids(), ["other", "early"]);
}

/// Each of 5,000 messages is caused by one of the 20 before it, so the tree is both wide and very deep.
fn large_conversation() -> impl Iterator<Item = Message> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..5000_usize).map(move |number| {
        let at = |millis: usize| {
            jiff::Timestamp::from_millisecond((1_700_000_000_000 + 20 * number + millis) as i64).unwrap().to_string()
        };
        let cause = number.checked_sub(random.usize(1..20)).map_or("none".into(), |cause| format!("c-{cause}"));
        let message = Message::good(&format!("c-{number}")).with("ConversationId", "large").with("RelatedTo", &cause);
        message.with("TimeSent", &at(0)).with("ProcessingStarted", &at(900)).with("ProcessingEnded", &at(2500))
    })
}

fn odd_messages() -> Vec<Message> {
    let odd = |id: &str| Message::good(id).with("ConversationId", "odd");
    let xml = |endpoint, name| {
        let body = format!(
            r#"<Order xmlns="urn:shop"><Kund>{name}</Kund><Lines><Line><Sku>A-1</Sku></Line><Line><Sku>B-2</Sku></Line></Lines></Order>"#
        );
        odd("twice").with("ProcessingEndpoint", endpoint).with("ContentType", "text/xml").with_body(body)
    };
    let lines = Vec::from_iter((0..20_000).map(|number| json!({"Sku": format!("S-{number}")})));
    let long_type =
        format!("Shop.Messages.{}`1[[Shop.Key, Shop]], Shop", "CustomerLoyaltyTierReassessmentRequested".repeat(4));
    let marked = [
        "MessageId",
        "ConversationId",
        "EnclosedMessageTypes",
        "ProcessingEndpoint",
        "ProcessingMachine",
        "Own.Markup",
    ];
    vec![
        odd("large").with_body(json!({"Lines": lines}).to_string()),
        xml("Left", "Björk"),
        xml("Right", "Åsa"),
        odd("binary")
            .with("ContentType", "application/octet-stream")
            .with_body(Vec::from_iter((0..5000).map(|it| it as u8))),
        odd("scripts")
            .with("EnclosedMessageTypes", &long_type)
            .with("ProcessingEndpoint", "Склад.Приёмка")
            .with("Own.Note", "طلب رقم 42 قيد المعالجة")
            .with("Own.Long", &"0123456789".repeat(300))
            .with_body(json!({"注文": "注文は完了しました", "שם": "ישראל", "Straße": "Μεσογείων 12 🚚"}).to_string()),
        marked
            .into_iter()
            .fold(odd("marked").with(&format!("Own.{MARKUP}"), "name"), |message, name| message.with(name, MARKUP))
            .with_body(json!({MARKUP: MARKUP}).to_string() + &" ".repeat(90_000)),
    ]
}

#[tokio::test]
async fn every_other_screen_works_under_a_prefix_and_keeps_markup_as_text() {
    let (rig, Incident { mut audits, mut others }) = (Rig::new().await, Incident::ending_now());
    let worker = rig.worker(&[("Ui_TraceUrl", "https://traces.example/t/"), ("MaxBodySizeToStore", "1Mi")]).await;
    // The order, and none of the rest.
    audits.retain(|message| str::from_utf8(&message.body).unwrap().contains("SO91123043"));
    let odd = odd_messages();
    let large_bytes = odd[0].body.len();
    audits.extend(odd.into_iter().chain(large_conversation()));
    others.push(
        Message::good(MARKUP).without("ProcessingEndpoint").with("EnclosedMessageTypes", MARKUP).with_body(MARKUP),
    );
    others.push(Message::saga_update(json!({
        "SagaId": MARKED_SAGA, "SagaType": MARKUP, "Endpoint": MARKUP, "SagaState": json!({MARKUP: MARKUP}).to_string(),
        "Initiator": {"MessageType": MARKUP, "InitiatingMessageId": MARKUP}, "ResultingMessages": [{"Destination": MARKUP}],
    })));
    rig.queue.publish(others.iter().chain(&audits)).await;
    worker.api.wait_for(audits.len()).await;
    let given = json!({
        "page": worker.api.page(), "total": audits.len(), "trace": TRACE, "markup": MARKUP, "markedSaga": MARKED_SAGA,
        "largeBytes": large_bytes,
    });
    browser::run("details.js", given).await;
}

#[tokio::test]
async fn people_sign_in_at_any_worker_and_see_what_their_role_allows() {
    let (rig, issuer) = (Rig::new().await, Issuer::start_on(LOOPBACK).await);
    // What another engine has stored is missing from the index.
    let mut other = rig.worker(&[("SearchEngine", "None")]).await;
    rig.queue.publish([Message::good("m-0"), Message::good("unusable").without("ProcessingEndpoint")]).await;
    rig.drained(&[&other]).await;
    other.stop().await;

    let rig = rig.with(&[
        ("Authentication_Enabled", "true"),
        ("Authentication_Authority", &issuer.url),
        ("Authentication_Audience", "audit"),
        ("Authentication_RequireHttpsMetadata", "false"),
        ("Authentication_RoleBasedAuthorizationEnabled", "true"),
        ("Api_PathPrefix", "audit/"),
    ]);
    let client = [("Ui_ClientId", CLIENT)];
    let (first, second, without_client) = tokio::join!(rig.worker(&client), rig.worker(&client), rig.worker(&[]));
    rig.queue.publish([Message::good("m-1")]).await;
    let token = issuer.token(json!({"roles": "reader"}));
    let rows =
        async || first.api.http.get(format!("{}rows", first.api.page())).bearer_auth(&token).send().await.unwrap();
    until("the message to be listed", async || rows().await.text().await.unwrap().contains("1 message")).await;

    let refused = first.api.http.get(without_client.api.page()).send().await.unwrap();
    assert!(refused.status() == 401 && refused.text().await.unwrap().contains("Ui/ClientId"));
    let expired = issuer.token(json!({"exp": 1, "roles": "reader"}));
    browser::run(
        "sign-in.js",
        json!({"pages": [first.api.page(), second.api.page()], "issuer": issuer.url, "expiredToken": expired}),
    )
    .await;
    assert!(!first.log().contains("eyJ") && !second.log().contains("eyJ"), "a token is in a log");
}

#[tokio::test]
async fn the_page_can_be_turned_off_and_other_sites_change_only_what_cors_allows() {
    let rig = Rig::new().await;
    let closed = [("Ui_Enabled", "false"), ("Cors_AllowedOrigins", "https://ops.example")];
    let (open, closed) = tokio::join!(rig.worker(&[]), rig.worker(&closed));
    let http = &open.api.http;
    assert_eq!(http.get(closed.api.page()).send().await.unwrap().status(), 404);
    let page = http.get(open.api.page()).header("origin", "https://other.example").send().await.unwrap();
    assert!(page.status() == 200 && !page.headers().contains_key("access-control-allow-origin"));

    let slashed = http.get(format!("{}saga/?id=1", open.api.page())).send().await.unwrap();
    assert_eq!(slashed.headers()["location"], "../saga?id=1");

    let (api_of_open, api_of_closed) =
        (open.api.url.clone() + "/failed-imports/retry", closed.api.url.clone() + "/failed-imports/retry");
    let of_page = format!("{}retry", open.api.page());
    for (url, origin, status) in [
        (&of_page, "https://other.example", 403),
        (&of_page, "null", 403),
        (&of_page, open.api.page().trim_end_matches('/'), 303),
        (&api_of_closed, "https://other.example", 403),
        (&api_of_closed, "https://ops.example", 200),
        (&api_of_open, "https://other.example", 200),
    ] {
        assert_eq!(
            http.post(url).header("origin", origin).send().await.unwrap().status(),
            status,
            "{url} from {origin}"
        );
    }
}
