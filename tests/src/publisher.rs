//! Publishes the standard workload while something else goes on, and counts it.

use std::time::Duration;

use crate::{Queue, while_publishing, workload};

const ROUND: Duration = Duration::from_millis(500);

/// Every message that it publishes is a new one.
pub struct Publisher<'a> {
    queue: &'a Queue,
    /// How many the broker has confirmed.
    pub published: usize,
}

/// How much to publish.
#[derive(Debug, Clone, Copy)]
pub enum Pace {
    /// Whatever keeps this many messages waiting.
    Backlog(usize),
    /// About this many a second.
    PerSecond(usize),
    /// This many at a time, with this pause.
    Bursts(usize, Duration),
}

impl<'a> Publisher<'a> {
    /// It has published nothing yet.
    pub fn new(queue: &'a Queue) -> Self {
        Self { queue, published: 0 }
    }

    /// Publishes `count` messages.
    pub async fn publish(&mut self, count: usize) {
        self.queue.publish(workload(count, self.published as u64)).await;
        self.published += count;
    }

    /// Publishes until `work` has ended.
    pub async fn during<T>(&mut self, pace: Pace, work: impl Future<Output = T>) -> T {
        let round = async || {
            let (count, pause) = match pace {
                Pace::Backlog(depth) => (depth.saturating_sub(self.queue.ready().await), ROUND),
                Pace::PerSecond(rate) => ((rate as f64 * ROUND.as_secs_f64()) as usize, ROUND),
                Pace::Bursts(count, pause) => (count, pause),
            };
            tokio::join!(self.publish(count), tokio::time::sleep(pause));
        };
        while_publishing(work, round).await
    }
}
