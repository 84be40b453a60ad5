//! The stage that stores records, and then returns their messages' tickets to the intake.

use std::time::Duration;

use auditorium_contract::tuning::Tuning;
use tokio::sync::{mpsc, oneshot, watch};

use super::{
    Item, Ticket,
    batcher::{Arrival, BatchLimits},
    stage::{self, Stage},
    writer::Writer,
};

/// The most bytes in one write, unless one message alone is larger. A batch is indexed whole, and one of all
/// different words takes ten times its size there.
pub(crate) const BATCH_BYTES: usize = 1 << 20;

/// How long a batch waits for the one before it. In order, one acknowledgement covers it; else each message needs one.
const OVERTAKING_WAIT: Duration = Duration::from_millis(100);

/// Writes as many batches at once as `allowed` says.
pub(super) async fn run(
    channel: mpsc::Receiver<Arrival<Item>>,
    tuning: Tuning,
    allowed: watch::Receiver<usize>,
    writer: Writer,
    durable: mpsc::UnboundedSender<Vec<Ticket>>,
) {
    let (count, age) = (tuning.batch_size.value as usize, tuning.batch_timeout.value);
    let limits = BatchLimits { count, bytes: BATCH_BYTES, age, window_share: 0.0 };
    let stage = Stage { name: "records", channel, limits, allowed, monitor: writer.monitor.clone() };
    let mut turns = Turns::default();
    let write = move |batch: Vec<Item>| {
        let (writer, durable, turn) = (writer.clone(), durable.clone(), turns.next());
        async move {
            let (entries, tickets) = batch.into_iter().map(|item| (item.entry, item.ticket)).unzip();
            if crate::sabotage::is_on("acknowledge-early") {
                let _ = durable.send(tickets);
                return drop(writer.write(entries).await);
            }
            writer.write(entries).await;
            // Apart, so that waiting holds no writer.
            tokio::spawn(turn.take(move || {
                // The intake has gone only if shutdown ran out of time, and then the broker redelivers.
                let _ = durable.send(tickets);
            }));
        }
    };
    stage::run(stage, write).await;
}

/// Hands out turns, so that batches return their tickets in the order in which they were cut.
#[derive(Default)]
struct Turns {
    last_ended: Option<oneshot::Receiver<()>>,
}

struct AcknowledgingTurn {
    previous_ended: Option<oneshot::Receiver<()>>,
    /// Dropping it ends the turn.
    _ended: oneshot::Sender<()>,
}

impl Turns {
    fn next(&mut self) -> AcknowledgingTurn {
        let (ended, has_ended) = oneshot::channel();
        AcknowledgingTurn { previous_ended: self.last_ended.replace(has_ended), _ended: ended }
    }
}

impl AcknowledgingTurn {
    /// Acts after the turn before it, or once that is [`OVERTAKING_WAIT`] late.
    async fn take(mut self, act: impl FnOnce()) {
        if let Some(previous_ended) = self.previous_ended.take() {
            let _ = tokio::time::timeout(OVERTAKING_WAIT, previous_ended).await;
        }
        act();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_batch_waits_for_the_one_before_it_but_not_for_long() {
        let (mut turns, began, returned) = (Turns::default(), Instant::now(), &RefCell::new(Vec::new()));
        let batches = [("a", 30), ("b", 10), ("c", 500), ("d", 40)].map(|(name, write_millis)| {
            let turn = turns.next();
            async move {
                sleep(Duration::from_millis(write_millis)).await;
                turn.take(|| returned.borrow_mut().push((name, began.elapsed().as_millis()))).await;
            }
        });
        futures::future::join_all(batches).await;
        assert_eq!(*returned.borrow(), [("a", 30), ("b", 30), ("d", 140), ("c", 500)]);
    }
}
