//! Asks the API what ServicePulse would: the newest messages, a body, and a search. Then it looks into the incident.

use anyhow::{Context, Result, ensure};
use auditorium_tests::{
    Api,
    api::{encode, headers},
    incident::{SAGA, SLOW_ENDPOINT},
};
use serde_json::Value;

use crate::narration::{heading, say};

const SLOW: &str = "processing_time:>1s";

pub async fn show(api: &Api) -> Result<()> {
    let path = "/messages?sort=processed_at&direction=desc&per_page=5";
    heading(&format!("The newest messages: GET /api{path}"));
    let newest = api.list(path).await.rows;
    show_rows(&newest);

    // One that follows another message shares its order with that one, so the search has more to find.
    let follower = newest.iter().find(|row| headers(row).contains_key("NServiceBus.RelatedTo"));
    let chosen = follower.or(newest.first()).context("the API lists no message")?;
    let path = chosen["body_url"].as_str().context("the message has no body_url")?;
    heading(&format!("The body of one: GET /api{path}"));
    let body = api.body(chosen).await.context("the message has no body")?;
    say(&format!("{:.200}...", String::from_utf8_lossy(&body)));

    let body: Value = serde_json::from_slice(&body)?;
    let order = body["OrderNumber"].as_str().context("the body has no OrderNumber")?;
    heading(&format!("Every message with that order number in its body: GET /api/messages/search?q={order}"));
    let found = api.search(order).await.rows;
    ensure!(found.iter().any(|row| row["id"] == chosen["id"]), "the search for {order} misses its message");
    show_rows(&found);

    let path = format!("/query/facets?field=endpoint&limit=1&q={SLOW}");
    heading(&format!("Where processing was slow: GET /api{path}"));
    let slowest = &api.json(&path).await["values"][0];
    ensure!(slowest["value"] == SLOW_ENDPOINT, "the slow endpoint is not found");
    say(&format!("{} messages at {SLOW_ENDPOINT}", slowest["count"]));
    say(&format!("The page is at {}", api.page()));
    Ok(())
}

/// Requests for the watcher to try.
pub fn suggest(api: &Api) {
    say(&format!("Open the page at {}. The half hour before the demo has four things to find:", api.page()));
    for (finding, address) in [
        ("a slow endpoint", format!("?q={}", encode(SLOW))),
        ("a burst", "?by=type".into()),
        ("a saga", format!("saga?id={SAGA}")),
        ("a failed import", "failed-imports".into()),
    ] {
        say(&format!("  {finding:<17}{}{address}", api.page()));
    }
    say("Search for a message type or the start of a word, and list all that the API offers:");
    for path in ["/messages/search?q=OrderPlaced&per_page=1", "/messages/search?q=SKU001*&per_page=1", "/openapi.json"]
    {
        say(&format!("  curl '{}{path}'", api.url));
    }
}

fn show_rows(rows: &[Value]) {
    say(&format!("{:<46}{:<18}{:<18}{}", "MESSAGE TYPE", "FROM", "TO", "PROCESSING TIME"));
    for row in rows {
        let [kind, from, to, time] =
            ["/message_type", "/sending_endpoint/name", "/receiving_endpoint/name", "/processing_time"]
                .map(|field| row.pointer(field).and_then(Value::as_str).unwrap_or_default());
        say(&format!("{kind:<46}{from:<18}{to:<18}{time}"));
    }
}
