//! The write path.
//!
//! ```text
//! queue ─► intake ─► [channel ─► batch assembler ─► body writers] ─► channel ─► batch assembler ─► writer pool
//!             ▲       only with Blob bodies            │ Azure                        governor ─► │ MongoDB
//!             └──────────────────────────────── durable: acknowledge ─────────────────────────────┘
//! ```
//!
//! The intake's window bounds all that is in flight, in count and in bytes. A writer returns only once its batch is
//! durable, so during an outage the window fills and nothing more is taken. A body is uploaded before its record is
//! written, so no record points at nothing.

mod advice;
mod backlog;
mod batcher;
mod body_writer;
mod discarding;
mod governor;
mod intake;
mod rate_limit;
mod record_writer;
pub mod reimport;
mod stage;
mod window;
mod writer;

use std::sync::Arc;

use auditorium_contract::{backpressure::Thresholds, tuning::Tuning};
use futures::future::OptionFuture;
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub(crate) use self::record_writer::BATCH_BYTES;
pub use self::writer::Writer;
use self::{governor::Governor, intake::Intake, rate_limit::RateLimit, window::Window};
pub use crate::compat::Pipeline;
use crate::{
    message::{Entry, record::Keeping},
    transport::{Receipt, Transport},
};

/// How messages are taken in.
pub(crate) struct PipelineSettings {
    /// The audit queue.
    pub queue: String,
    /// The most messages a second, for all workers together.
    pub max_rate: Option<u32>,
    pub tuning: Tuning,
    /// What counts as pressure, unless backpressure is off.
    pub backpressure: Option<Thresholds>,
    pub keeping: Keeping,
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

/// Ingests until `stop`, then stores and acknowledges what it holds.
pub(crate) async fn run(
    transport: Arc<dyn Transport>,
    writer: Writer,
    settings: PipelineSettings,
    stop: CancellationToken,
) {
    let PipelineSettings { queue, max_rate, tuning, backpressure, keeping } = settings;
    let (store, monitor) = (writer.storage.store.clone(), writer.monitor.clone());
    let blobs = writer.storage.blobs.clone().filter(|_| tuning.body_writer.is_some());
    let window = tuning.concurrency.value as usize;

    // From the last stage to the first, as each needs the way to the next.
    let (durable, tickets) = mpsc::unbounded_channel();
    let (allow, allowed) = watch::channel(tuning.writers.value as usize);
    let governor = Governor { thresholds: backpressure, allowed: allow, store, monitor: monitor.clone() };
    let (to_records, records) = mpsc::channel(window);
    let writing = record_writer::run(records, tuning, allowed, writer.clone(), durable);
    let (arrivals, uploading) = match tuning.body_writer.filter(|_| blobs.is_some()) {
        Some(tuning) => {
            let (to_bodies, bodies) = mpsc::channel(window);
            (to_bodies, Some(body_writer::run(bodies, tuning, writer.clone(), to_records)))
        }
        None => (to_records, None),
    };

    let _watching = [
        tokio::spawn(backlog::watch(transport.clone(), queue.clone(), monitor.clone())),
        tokio::spawn(advice::watch(tuning, monitor.clone())),
    ]
    .map(AbortOnDropHandle::new);
    // What the transport fetches must not wait for its turn for so long that its transaction is given up.
    let window = max_rate.map_or(window, |rate| window.min(2 * rate as usize));
    let window = Window::new(window, monitor.budget.window);
    let rate_limit = max_rate.map(|rate| RateLimit::new(rate, Instant::now()));
    let intake = Intake { transport, queue, writer, blobs, keeping, window, rate_limit, arrivals, tickets, monitor };
    tokio::join!(intake.run(stop.clone()), OptionFuture::from(uploading), writing, governor.run(stop));
}
