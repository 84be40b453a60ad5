//! Publishes the standard workload, and shows it coming back from the API.

use std::time::Duration;

use anyhow::{Context, Result};
use auditorium_tests::{Api, Message, Queue, workload};
use serde_json::Value;

use crate::narration::{heading, say};

/// Gentle, as the demo is usually a debug build that shares a small machine with its servers.
const PER_SECOND: usize = 300;
const FLOW_SECONDS: usize = 6;
const TRICKLE_SIZE: usize = 50;
const TRICKLE_INTERVAL: Duration = Duration::from_secs(5);
/// So that a forgotten demo does not run for ever.
const TRICKLE_TIME: Duration = Duration::from_hours(1);

pub struct Traffic<'a> {
    queue: &'a Queue,
    api: &'a Api,
    published: usize,
}

impl<'a> Traffic<'a> {
    pub fn new(queue: &'a Queue, api: &'a Api) -> Self {
        Self { queue, api, published: 0 }
    }

    /// Publishes for some seconds, and returns when the API lists every message.
    pub async fn flow(&mut self) {
        for second in self.fresh(PER_SECOND * FLOW_SECONDS).chunks(PER_SECOND) {
            self.queue.publish_at(PER_SECOND, second).await;
            self.published += second.len();
            say(&format!("published {:>5}   listed by the API {:>5}", self.published, self.api.total().await));
        }
        self.api.wait_for(self.published).await;
        say(&format!("All {} are listed.", self.published));
    }

    /// Keeps a few messages coming. It asks nothing of the API, whose pods the watcher is free to delete.
    pub async fn trickle(&mut self) {
        say("\nA few messages keep coming, for an hour at most. Ctrl-C ends the demo and removes everything.");
        for _ in 0..TRICKLE_TIME.as_secs() / TRICKLE_INTERVAL.as_secs() {
            self.queue.publish(self.fresh(TRICKLE_SIZE)).await;
            self.published += TRICKLE_SIZE;
            tokio::time::sleep(TRICKLE_INTERVAL).await;
        }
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
            self.published
        ));
    }

    /// Messages that have not been published before: the count so far is their seed.
    fn fresh(&self, count: usize) -> Vec<Message> {
        workload(count, self.published as u64).collect()
    }
}
