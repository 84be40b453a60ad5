//! The query language and its routes.

mod export;
mod samples;
mod scan;

use std::collections::BTreeSet;

use auditorium_tests::{Api, Message, Rig, api::encode};
use reqwest::Method;
use serde_json::{Value, json};

fn ids(page: &Value) -> Vec<&str> {
    page["messages"].as_array().unwrap().iter().map(|row| row["message_id"].as_str().unwrap()).collect()
}

async fn found(api: &Api, query: &str) -> String {
    ids(&api.json(&format!("/query?sort=message_id&direction=ASC&q={}", encode(query))).await).join(" ")
}

const GUID: &str = "d01cdda1-d4e9-46ac-b253-e8ff1a105253";

fn few() -> Vec<Message> {
    let json = r#"{"Customer":{"Name":"Bj\u00F6rk Late","Email":"ada@example.com"},"Lines":[{"Sku":"SKU00042"}],"Total":100.00,"Due":"2031-05-01T00:00:00Z"}"#;
    let xml = "<Order><Note>ada@example.com refund</Note><Lines><Line><Sku>SKU00042</Sku></Line></Lines><Total>100.25</Total></Order>";
    vec![
        Message::good("a").with("Own.Tenant", "Acme Ltd").with("ConversationId", GUID).with_body(json),
        Message::good("b").with("Own.Other", "acme").with("RelatedTo", "a").with("CorrelationId", GUID).with_body(xml),
        Message::good(GUID).with("ProcessingEndpoint", "Sales.Api").with_body("late refund"),
        Message::good("system").without("EnclosedMessageTypes").with("ControlMessage", "True").with_body("refund"),
    ]
}

#[tokio::test]
async fn a_field_matches_only_where_it_says_with_bodies_in_blob_storage_too() {
    let rig = Rig::new().await.with_blobs().await;
    let worker = rig.worker(&[]).await;
    rig.queue.publish(few()).await;
    worker.api.wait_for(4).await;
    for (query, expected) in [
        ("", &*format!("a b {GUID}")),
        ("late refund", GUID),
        ("refund system:*", &format!("b {GUID} system")),
        ("id:a", "a"),
        ("id:D01CDDA1D4E946ACB253E8FF1A105253", GUID),
        (&format!("conversation:{{{GUID}}}"), "a"),
        ("header.own.TENANT:acme", "a"),
        ("header.Own.Tenant:\"ltd acme\" OR header.Own.Other:*", "b"),
        ("body.Customer.Email:ada@example.com", "a"),
        ("body.customer.name:bjork", "a"),
        ("body.Lines.Sku:SKU00042", "a b"),
        ("body.Total:100", "a"),
        ("body.Total:>100", "b"),
        ("body.Due:[2031-04-01 TO 2031-05-01]", "a"),
        ("body.Due:2031-05-01", "a"),
        ("body:acme OR header:late", ""),
        ("-body.Total:*", GUID),
    ] {
        assert_eq!(found(&worker.api, query).await, expected, "{query}");
    }
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cure() {
    let rig = Rig::new().await;
    let worker = rig.worker(&[("Api_QueryTimeout", "100ms")]).await;
    for route in ["", "/histogram", "/facets", "/export"] {
        let (status, problem) = worker.api.call(Method::GET, &format!("/query{route}?field=type&q=+a+tpye:b")).await;
        let message = "at character 4: there is no field tpye; write type, or put the text in quotes";
        assert_eq!((status, problem), (400, json!({"error": "bad_query", "message": message, "position": 4})));
    }
    for (path, cure) in [
        (&*format!("?q={}", "a+".repeat(201)), "at most 200 terms"),
        ("?from=yesterday", "-15m"),
        ("?from=now&to=-1h", "swap"),
        ("?sort=size", "processed_at"),
        ("?after=nonsense", "next of an earlier page"),
        ("?page_size=2001", "at most 2000"),
        ("/histogram?interval=5", "30s"),
        ("/histogram?by=id", "type, endpoint"),
        ("/facets", "field=type"),
        ("/export?format=xlsx", "jsonl or csv"),
        ("/export?columns=colour", "body.Customer.Email"),
    ] {
        let (status, problem) = worker.api.call(Method::GET, &format!("/query{path}")).await;
        assert!(status == 400 && problem["message"].as_str().unwrap().contains(cure), "{path}: {problem}");
    }
    let (status, problem) =
        worker.api.call(Method::GET, "/query/histogram?from=2031-01-01&to=2031-01-08&interval=1s").await;
    assert!(status == 400 && problem["message"].as_str().unwrap().contains("interval of 15m or more"), "{problem}");
    assert_eq!(worker.metric("trouble", &["Queries"]).await, 0.0, "these are not ServicePulse's");
}

#[tokio::test]
async fn messages_that_arrive_between_pages_cause_no_repeat_and_no_gap() {
    let rig = Rig::new().await;
    let (first, second) = tokio::join!(rig.worker(&[]), rig.worker(&[]));
    // They all tie, so only their keys order them.
    rig.queue.publish(Message::many("early", 100)).await;
    first.api.wait_for(100).await;
    let (mut seen, mut after, mut stored) = (Vec::new(), String::new(), 100);
    for worker in [&first, &second].into_iter().cycle() {
        let page = worker.api.json(&format!("/query?page_size=30&after={after}")).await;
        assert_eq!(page["total"], stored);
        seen.extend(ids(&page).into_iter().map(str::to_owned));
        let Some(next) = page["next"].as_str() else { break };
        assert_eq!(worker.api.get(&format!("/query?sort=time_sent&after={next}")).await.status(), 400);
        rig.queue.publish(Message::many(&format!("late{stored}"), 10)).await;
        (after, stored) = (next.into(), stored + 10);
        first.api.wait_for(stored).await;
    }
    assert_eq!(BTreeSet::from_iter(&seen).len(), seen.len());
    assert_eq!(seen.iter().filter(|id| id.starts_with("early")).count(), 100);
}

#[tokio::test]
async fn the_old_routes_take_the_language_only_when_asked_to() {
    let rig = Rig::new().await;
    let (simple, query) = tokio::join!(rig.worker(&[]), rig.worker(&[("Search_Syntax", " query")]));
    rig.queue.publish(few()).await;
    simple.api.wait_for(4).await;
    for (path, totals) in [
        ("/messages2?page_size=9&q=late+AND+refund", [4, 1]),
        ("/messages/search?q=late+-endpoint:Sales.*", [2, 1]),
        ("/endpoints/Packing/messages/search/refund%20-SKU00042", [3, 1]),
        ("/messages/search/system", [1, 1]),
        ("/messages/search?q=", [0, 0]),
    ] {
        assert_eq!([simple.api.list(path).await.total, query.api.list(path).await.total], totals, "{path}");
    }
    assert_eq!(query.api.get("/messages/search?q=%22late").await.status(), 400);

    // ServicePulse opens a message by its id, whatever that would mean as a query.
    let odd = ["host:5", "post:9", "-Nabc123"];
    rig.queue.publish(odd.map(Message::good)).await;
    query.api.wait_for(7).await;
    for id in odd {
        assert_eq!(query.api.list(&format!("/messages/search/{}", encode(id))).await.ids(), [id]);
    }
}

#[tokio::test]
async fn the_other_engines_answer_what_they_can_and_refuse_the_rest_by_name() {
    for (engine, has_blobs) in [("Database", false), ("Database", true), ("None", false)] {
        let rig = Rig::new().await.with(&[("SearchEngine", engine)]);
        let rig = if has_blobs { rig.with_blobs().await } else { rig };
        let worker = rig.worker(&[]).await;
        rig.queue.publish(few()).await;
        worker.api.wait_for(4).await;
        let (api, mut refused) = (&worker.api, Vec::new());
        for (query, expected) in [
            ("endpoint:packing -id:a processing_time:>=1s retried:false", "b"),
            (&format!("conversation:{GUID} OR system:true"), "a system"),
        ] {
            assert_eq!(found(api, query).await, expected, "{engine}: {query}");
        }
        match (engine, has_blobs) {
            ("None", _) => refused.push(("?q=refund", "SearchEngine is None")),
            (_, true) => refused.push(("?q=late+refund", "Blob storage")),
            _ => assert_eq!(found(api, "refund -late").await, "b"),
        }
        if engine == "Database" {
            assert_eq!(found(api, "(SKU00042 OR nothing) sender:storefront").await, "a b");
        }
        let first = api.json("/query?sort=message_id&page_size=2").await;
        let second = api.json(&format!("/query?sort=message_id&after={}", first["next"].as_str().unwrap())).await;
        assert_eq!((ids(&first), ids(&second), &second["total"]), (vec![GUID, "b"], vec!["a"], &json!(3)));
        let histogram = api.json("/query/histogram?interval=1h").await;
        assert_eq!(histogram["buckets"], json!([{"start": "2031-04-09T08:00:00Z", "count": 3}]));
        assert_eq!(api.get("/query/export").await.text().await.unwrap().lines().count(), 3);

        refused.extend([
            ("?q=body.Total:1", "the field body"),
            ("?q=type:A", "the field type"),
            ("/facets?field=host", "counting by a field"),
            ("/histogram?duration=critical_time", "percentile"),
        ]);
        for (path, name) in refused {
            let (status, problem) = api.call(Method::GET, &format!("/query{path}")).await;
            assert!(
                status == 400 && problem["message"].as_str().unwrap().contains(name),
                "{engine}: {path}: {problem}"
            );
        }
    }
}
