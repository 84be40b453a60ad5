//! The write path.
//!
//! ```text
//! queue ─► intake ─► channel ─► batch assembler ─► writer pool ─► MongoDB
//!             ▲                                         │
//!             └──────────── durable: acknowledge ───────┘
//! ```
//!
//! The intake's window bounds all that is in flight, in count and in bytes. A writer returns only once its batch is
//! durable, so during an outage the window fills and nothing more is taken.

mod batcher;
mod intake;
mod stage;
mod window;
mod writer;

use std::sync::Arc;

use auditorium_contract::tuning::Tuning;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

pub use self::writer::Writer;
use self::{batcher::Limits, intake::Intake, window::Window};
use crate::{
    message::{Entry, record::Keeping},
    monitor::Monitor,
    store::Store,
    transport::{Receipt, Transport},
};

/// The most bytes in one write, unless one message alone is larger.
const BATCH_BYTES: usize = 2 << 20;

/// Everything that ingestion needs.
pub struct Pipeline {
    /// Where messages come from.
    pub transport: Arc<dyn Transport>,
    /// The audit queue.
    pub queue: String,
    /// Where messages go.
    pub store: Store,
    /// Makes a batch durable.
    pub writer: Writer,
    /// The sizes of the stages.
    pub tuning: Tuning,
    /// What is kept of a message.
    pub keeping: Keeping,
    /// Where to report.
    pub monitor: Arc<Monitor>,
}

/// A message on its way through the stages.
struct Item {
    entry: Entry,
    ticket: Ticket,
}

/// A message's place in the window. It returns to the intake only when the message is durable.
#[derive(Clone, Copy)]
struct Ticket {
    receipt: Receipt,
    bytes: usize,
}

impl Pipeline {
    /// Ingests until `stop`, then stores and acknowledges what it holds.
    pub async fn run(self, stop: CancellationToken) {
        let Tuning { batch_size, writers, batch_timeout, concurrency } = self.tuning;
        let (arrivals, channel) = mpsc::channel(concurrency.value as usize);
        let (durable, tickets) = mpsc::unbounded_channel();

        let limits = Limits { count: batch_size.value as usize, bytes: BATCH_BYTES, age: batch_timeout.value };
        let slots = Arc::new(Semaphore::new(writers.value as usize));
        let writer = Arc::new(self.writer);
        let writing = stage::run(channel, limits, slots, self.monitor.clone(), move |batch: Vec<Item>| {
            let (writer, durable) = (writer.clone(), durable.clone());
            async move {
                let (entries, tickets) = batch.into_iter().map(|item| (item.entry, item.ticket)).unzip();
                writer.write(entries).await;
                // The intake has gone only if shutdown ran out of time, and then the broker redelivers.
                let _ = durable.send(tickets);
            }
        });

        let intake = Intake {
            transport: self.transport,
            queue: self.queue,
            store: self.store,
            keeping: self.keeping,
            window: Window::new(concurrency.value as usize),
            arrivals,
            tickets,
            monitor: self.monitor,
        };
        tokio::join!(intake.run(stop), writing);
    }
}
