//! Publishes the standard workload, and shows it coming back from the API.

use std::time::Duration;

use anyhow::{Context, Result};
use auditorium_tests::{Api, Pace, Publisher, Queue};
use serde_json::Value;
use tokio::time::sleep;

use crate::narration::{heading, say};

/// Gentle, as the demo is usually a debug build that shares a small machine with its servers.
const PER_SECOND: usize = 300;
const FLOW_SECONDS: usize = 6;
const TRICKLE: Pace = Pace::PerSecond(10);
/// So that a forgotten demo does not run for ever.
const TRICKLE_TIME: Duration = Duration::from_hours(1);

pub struct Traffic<'a> {
    pub publisher: Publisher<'a>,
    api: &'a Api,
}

impl<'a> Traffic<'a> {
    pub fn new(queue: &'a Queue, api: &'a Api) -> Self {
        Self { publisher: Publisher::new(queue), api }
    }

    /// Publishes for some seconds, and returns when the API lists every message.
    pub async fn flow(&mut self) {
        for _ in 0..FLOW_SECONDS {
            self.publisher.during(Pace::PerSecond(PER_SECOND), sleep(Duration::from_millis(900))).await;
            say(&format!(
                "published {:>5}   listed by the API {:>5}",
                self.publisher.published,
                self.api.total().await
            ));
        }
        self.confirm().await;
    }

    pub async fn confirm(&self) {
        self.api.wait_for(self.publisher.published).await;
        say(&format!("The API lists all {} messages.", self.publisher.published));
    }

    /// Keeps a few messages coming. It asks nothing of the API, whose pods the watcher is free to delete.
    pub async fn trickle(&mut self) {
        say("\nA few messages keep coming, for an hour at most. Ctrl-C ends the demo and removes everything.");
        self.publisher.during(TRICKLE, sleep(TRICKLE_TIME)).await;
    }

    pub async fn show_newest(&self) -> Result<()> {
        let path = "/messages?sort=processed_at&direction=desc&per_page=5";
        heading(&format!("GET /api{path}"));
        let newest = self.api.list(path).await.rows;
        say(&format!("{:<46}{:<18}{:<18}{}", "MESSAGE TYPE", "FROM", "TO", "PROCESSING TIME"));
        for row in &newest {
            let [kind, from, to, time] =
                ["/message_type", "/sending_endpoint/name", "/receiving_endpoint/name", "/processing_time"]
                    .map(|field| row.pointer(field).and_then(Value::as_str).unwrap_or_default());
            say(&format!("{kind:<46}{from:<18}{to:<18}{time}"));
        }

        let first = newest.first().context("the API lists no message")?;
        heading(&format!("GET /api{}", first["body_url"].as_str().context("the message has no body_url")?));
        let body = self.api.body(first).await.context("the message has no body")?;
        say(&format!("{:.200}...", String::from_utf8_lossy(&body)));
        Ok(())
    }

    pub fn conclude(&self) {
        heading(&format!(
            "That was the demo, with {} messages. docs/install.md sets up your own cluster",
            self.publisher.published
        ));
    }
}
