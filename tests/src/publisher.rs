//! Publishes the standard workload while something else goes on, and counts it.

use std::{cell::Cell, time::Duration};

use crate::{Queue, workload};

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

    /// Publishes until `work` has ended. The last round is finished, so that the count is exact.
    pub async fn during<T>(&mut self, pace: Pace, work: impl Future<Output = T>) -> T {
        let has_ended = Cell::new(false);
        let work = async {
            let outcome = work.await;
            has_ended.set(true);
            outcome
        };
        let rounds = async {
            while !has_ended.get() {
                let (count, pause) = match pace {
                    Pace::Backlog(depth) => (depth.saturating_sub(self.queue.ready().await), ROUND),
                    Pace::PerSecond(rate) => ((rate as f64 * ROUND.as_secs_f64()) as usize, ROUND),
                    Pace::Bursts(count, pause) => (count, pause),
                };
                tokio::join!(self.publish(count), tokio::time::sleep(pause));
            }
        };
        tokio::join!(work, rounds).0
    }
}
