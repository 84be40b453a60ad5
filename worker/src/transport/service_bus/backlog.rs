//! How many messages wait in a queue, and how many have been dead-lettered.
//!
//! The management API has both, but needs the right Manage. With Listen alone, they are estimated by peeking.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use tokio::time::{Instant, timeout};

use super::{
    links::Links,
    management::{Counts, Management},
    namespace::DEAD_LETTERS,
    sequence::partition,
};
use crate::{
    lock,
    monitor::{Component, Fault, Monitor, Reason},
};

/// Each reading draws on the allowance that the endpoints need too, so one is shown for this long.
const READING_LASTS: Duration = Duration::from_secs(5);
/// How long until the management API is tried again, once it has been of no use.
const MANAGEMENT_PAUSE: Duration = Duration::from_mins(5);
/// A firewall may drop its port, and peeking needs time too.
const MANAGEMENT_TIME_LIMIT: Duration = Duration::from_secs(3);
/// Each peek is a round trip, and the autoscaler has no use for the last digits of a larger count.
const COUNTED_EXACTLY: i64 = 1000;

pub struct Backlog {
    monitor: Arc<Monitor>,
    /// The highest sequence number that this worker has been given. What lies before it is held by somebody.
    pub last_received: Arc<AtomicI64>,
    reading: Mutex<Option<(String, u64, Instant)>>,
    management_failed: Mutex<Option<Instant>>,
}

impl Backlog {
    pub fn new(monitor: Arc<Monitor>) -> Self {
        Self { monitor, last_received: Arc::default(), reading: Mutex::default(), management_failed: Mutex::default() }
    }

    pub async fn measure(&self, queue: &str, management: &Management, links: &Links) -> Result<u64, Fault> {
        if let Some((_, count, _)) =
            lock(&self.reading).clone().filter(|(own, _, at)| own == queue && at.elapsed() < READING_LASTS)
        {
            return Ok(count);
        }
        let active = match self.ask(queue, management).await? {
            Some(counts) => {
                self.show_dead_letters(queue, counts.dead_letters);
                counts.active
            }
            None => {
                // A queue that forwards its dead letters refuses this.
                if !queue.contains('$')
                    && let Ok(first) = links.peek(&format!("{queue}{DEAD_LETTERS}"), 0).await
                {
                    self.show_dead_letters(queue, first.is_some().into());
                }
                estimate(self.last_received.load(Ordering::Relaxed), |from| links.peek(queue, from)).await?
            }
        };
        *lock(&self.reading) = Some((queue.into(), active, Instant::now()));
        Ok(active)
    }

    /// `None` if the management API is of no use.
    async fn ask(&self, queue: &str, management: &Management) -> Result<Option<Counts>, Fault> {
        if queue.contains('$') || lock(&self.management_failed).is_some_and(|at| at.elapsed() < MANAGEMENT_PAUSE) {
            return Ok(None);
        }
        match timeout(MANAGEMENT_TIME_LIMIT, management.counts(queue)).await {
            Ok(Ok(counts)) => Ok(Some(counts)),
            Ok(Err(fault)) if matches!(fault.reason, Reason::QueueNotFound | Reason::Overloaded | Reason::NoToken) => {
                Err(fault)
            }
            _ => {
                *lock(&self.management_failed) = Some(Instant::now());
                Ok(None)
            }
        }
    }

    fn show_dead_letters(&self, queue: &str, count: u64) {
        self.monitor.metrics.queue_dead_letters.with_label_values(&[queue]).set(count.cast_signed());
        let message = format!(
            "{queue}{DEAD_LETTERS} holds audit messages that may not be stored; send them to {queue} again, for \
             example with Service Bus Explorer"
        );
        self.monitor
            .note(Component::Queue, if count == 0 { Ok(()) } else { Err(Fault::new(Reason::DeadLetters, message)) });
    }
}

/// The span from the first message beyond `after` to the last, which is found in growing steps and then by halving.
/// Sequence numbers have no gaps, and messages leave in about their order. `peek` gives the first from a number on.
async fn estimate<F>(after: i64, peek: impl Fn(i64) -> F) -> Result<u64, Fault>
where
    F: Future<Output = Result<Option<i64>, Fault>>,
{
    let peek = async |from| match peek(from).await? {
        Some(found) if partition(found) != 0 => {
            Err(Fault::new(Reason::Unsupported, "counting a partitioned queue needs the right Manage"))
        }
        found => Ok(found.map(|found| found.max(from))),
    };
    let Some(first) = peek(if partition(after) == 0 { after + 1 } else { 0 }).await? else { return Ok(0) };
    // There is a message at `last`, and there was none from `beyond` on.
    let (mut last, mut step) = (first, 1);
    let mut beyond = loop {
        match peek(last + step).await? {
            Some(found) => (last, step) = (found, 4 * step),
            None => break last + step,
        }
    };
    let precision = |span| if span < COUNTED_EXACTLY { 1 } else { span / 20 };
    while beyond - last > precision(last - first) {
        let middle = last.midpoint(beyond);
        match peek(middle).await? {
            Some(found) => last = found,
            None => beyond = middle,
        }
    }
    Ok(last.abs_diff(first) + 1)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn the_estimate_is_close_in_few_peeks_and_passes_over_what_is_held() {
        for count in [0, 1, 2, 3, 1000, 1_000_000, 5_000_001] {
            let peeks = Cell::new(0);
            let peek = |from: i64| {
                peeks.set(peeks.get() + 1);
                std::future::ready(Ok([7, from.max(500)].into_iter().find(|&it| from <= it && it < 500 + count)))
            };
            let least = if count <= 1000 { count } else { count * 95 / 100 };
            assert!((least..=count).contains(&estimate(400, peek).await.unwrap().cast_signed()), "{count}");
            assert!(peeks.get() <= 20, "{} peeks for {count}", peeks.get());
        }
        let partitioned = estimate(0, |_| std::future::ready(Ok(Some(51 << 48)))).await;
        assert_eq!(partitioned.unwrap_err().reason, Reason::Unsupported);
    }
}
