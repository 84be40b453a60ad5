//! Publishes the standard workload, and shows it coming back from the API.

use std::time::Duration;

use auditorium_tests::{Api, Pace, Publisher, Queue, incident::Incident, while_publishing};
use tokio::time::sleep;

use crate::narration::{heading, say};

/// Gentle, as the demo is usually a debug build that shares a small machine with its servers.
const PER_SECOND: usize = 300;
const FLOW_SECONDS: usize = 6;
/// Each call to publish starts the workload's generator, so few large calls leave more CPU for the workers.
pub const TRICKLE: Pace = Pace::Bursts(20, Duration::from_secs(2));
/// Deep enough that the operator adds pods in large steps, whose gain stands out from the noise of a busy machine.
const BACKLOG: usize = 10_000;
const SMALLEST_REFILL: usize = 1000;
/// So that a forgotten demo does not run for ever.
const TRICKLE_TIME: Duration = Duration::from_hours(1);

pub struct Traffic<'a> {
    pub publisher: Publisher<'a>,
    queue: &'a Queue,
    api: &'a Api,
}

impl<'a> Traffic<'a> {
    pub fn new(queue: &'a Queue, api: &'a Api) -> Self {
        Self { publisher: Publisher::new(queue), queue, api }
    }

    /// Publishes half an hour of history, with something in it to find.
    pub async fn incident(&mut self) {
        let Incident { audits, others } = Incident::ending_now();
        self.publisher.published += audits.len();
        self.queue.publish(audits.into_iter().chain(others)).await;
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

    /// Keeps thousands of messages waiting until `work` has ended, however fast this machine stores them.
    pub async fn burst_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let refill = async || {
            let missing = BACKLOG.saturating_sub(self.queue.ready().await);
            if missing >= SMALLEST_REFILL {
                self.publisher.publish(missing).await;
            }
            sleep(Duration::from_millis(500)).await;
        };
        while_publishing(work, refill).await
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

    pub fn conclude(&self) {
        heading(&format!(
            "That was the demo, with {} messages. docs/install.md sets up your own cluster",
            self.publisher.published
        ));
    }
}
