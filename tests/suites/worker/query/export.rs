//! Exports: their formats, their steps, and their end.

use std::{collections::BTreeSet, pin::pin, time::Duration};

use auditorium_tests::{Message, Rig, api::encode, until, worker::SEAL_SOON};
use base64::prelude::*;
use serde_json::Value;

#[tokio::test]
async fn csv_keeps_every_text_as_text_and_json_lines_keep_every_byte() {
    let rig = Rig::new().await.with_blobs().await;
    let worker = rig.worker(&[("MaxBodySizeToStore", "2Mi")]).await;
    let (formula, markup) = ("=HYPERLINK(\"http://x\",\"y\")", "<b>é</b>,\r\n\"订单\"");
    let at = |id, second: u8| Message::good(id).with("ProcessingEnded", &format!("2031-04-09T08:15:4{second}Z"));
    let messages = [
        at(formula, 3).with("Own.Note", markup).with_body(r#"{"Total":-1.50,"Lines":[{"Sku":"@a"},{"Sku":"b"}]}"#),
        at("binary", 2).with_body(vec![0, 159, 146, 150]),
        at("large", 1).with_body("word ".repeat(300_000)),
    ];
    rig.queue.publish(&messages).await;
    worker.api.wait_for(3).await;

    let columns = "message_id, header.Own.Note,body.Total,body.Lines.Sku,processing_time";
    let response = worker.api.get(&format!("/query/export?format=CSV&bodies=true&columns={}", encode(columns))).await;
    assert_eq!(response.headers()["content-type"], "text/csv; charset=utf-8");
    let bytes = response.bytes().await.unwrap();
    assert!(
        bytes.starts_with("\u{feff}\"message_id\",\"header.Own.Note\"".as_bytes())
            && bytes.ends_with(b"[cut off]\"\r\n")
    );
    let rows: Vec<Vec<String>> = csv::Reader::from_reader(&*bytes).deserialize().map(Result::unwrap).collect();
    assert_eq!(rows[0][..5], [&format!("'{formula}"), markup, "-1.50", "'@a, b", "00:00:12"]);
    assert_eq!((rows.len(), &*rows[1][5]), (3, "[4 bytes that are not text]"));

    let text = worker.api.get(&format!("/query/export?columns={}", encode(columns))).await.text().await.unwrap();
    assert!(
        text.contains(r#""body.Total":-1.50,"body.Lines.Sku":["@a","b"]"#) && text.contains(r#""body.Total":null"#)
    );

    let text = worker.api.get("/query/export?bodies=true").await.text().await.unwrap();
    let listed = worker.api.json("/query").await;
    for ((line, message), row) in text.lines().zip(&messages).zip(listed["messages"].as_array().unwrap()) {
        let Value::Object(mut line) = serde_json::from_str(line).unwrap() else { panic!("{line}") };
        let decoded = line.remove("body_base64").map(|it| BASE64_STANDARD.decode(it.as_str().unwrap()).unwrap());
        assert!(decoded.unwrap_or_else(|| line.remove("body").unwrap().as_str().unwrap().into()) == message.body);
        assert_eq!(&Value::Object(line), row);
    }
    assert_eq!(text.lines().count(), 3);
}

/// Enough for several scans, and with bodies that make some steps too large.
fn many() -> impl Iterator<Item = Message> {
    (0..8500).map(|number| {
        let padding = if (4000..4150).contains(&number) { 90_000 } else { 0 };
        let message =
            Message::good(&format!("m-{number}")).with_body(format!(r#"{{"N":{number}}}{}"#, " ".repeat(padding)));
        message.with("ProcessingEnded", &format!("2031-04-09 08:16:00:{:06} Z", number / 7))
    })
}

#[tokio::test]
async fn a_long_export_has_every_match_once_while_they_are_sealed_and_one_that_is_cut_off_shows_it() {
    let rig = Rig::new().await;
    let mut writer = rig.worker(&[]).await;
    rig.queue.publish(many()).await;
    writer.api.wait_for(8500).await;
    writer.stop().await;

    // It has no time to read all these records for one answer, and an export reads them step by step.
    let mut hasty = rig.worker(&[("Api_QueryTimeout", "400ms")]).await;
    let query = encode("-body.N:[100 TO 199]");
    let mut refusal = Value::Null;
    until("an answer in time", async || {
        refusal = hasty.api.get(&format!("/query?q={query}")).await.json().await.unwrap();
        !["timeout", "busy"].contains(&refusal["error"].as_str().unwrap_or(""))
    })
    .await;
    assert!(refusal["message"].as_str().unwrap().contains("add a rarer word"), "{refusal}");
    hasty.stop().await;

    let reader = rig.worker(&[SEAL_SOON]).await;
    let mut export = reader.api.get(&format!("/query/export?bodies=true&q={query}")).await;
    let mut text = export.chunk().await.unwrap().unwrap().to_vec();
    let mut sealed = pin!(rig.sealed());
    // Slowly until all is sealed, but not so slowly that it counts as idle.
    while tokio::time::timeout(Duration::from_millis(300), &mut sealed).await.is_err() {
        text.extend(export.chunk().await.unwrap().unwrap());
    }
    text.extend(export.bytes().await.unwrap());
    let numbers: Vec<_> = str::from_utf8(&text).unwrap().lines().map(number_in).collect();
    assert!(numbers.is_sorted_by_key(|number| -number / 7));
    assert_eq!((numbers.len(), BTreeSet::from_iter(numbers)), (8400, (0..100).chain(200..8500).collect()));

    let mut export = reader.api.get("/query/export?bodies=true").await;
    let mut text = export.chunk().await.unwrap().unwrap().to_vec();
    rig.database.collection::<()>("index_manifest").drop().await.unwrap();
    while let Ok(chunk) = export.chunk().await {
        text.extend(chunk.expect("the answer ends as a whole one does"));
    }
    let last = text.rsplit(|&byte| byte == b'\n').next().unwrap();
    assert!(!last.is_empty() && serde_json::from_slice::<Value>(last).is_err());
}

fn number_in(line: &str) -> i64 {
    let row: Value = serde_json::from_str(line).unwrap();
    serde_json::from_str::<Value>(row["body"].as_str().unwrap()).unwrap()["N"].as_i64().unwrap()
}
