//! Takes deliveries while the window has room, and acknowledges those that have become durable.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{Item, Ticket, Writer, batcher::Arrival, rate_limit::RateLimit, window::Window};
use crate::{
    bodies::Blobs,
    message::{
        Entry,
        failed_import::{FailedImport, Unusable},
        record::Keeping,
        time::Ticks,
    },
    monitor::{Component, Fault, Monitor, backoff},
    search::{retention::Start, text},
    transport::{Delivery, Receipt, Receiver, Transport},
};

/// A connection that lasted this long starts the back-off afresh.
const STABLE: Duration = Duration::from_secs(10);

pub struct Intake {
    pub transport: Arc<dyn Transport>,
    pub queue: String,
    pub writer: Writer,
    /// Present if bodies go there.
    pub blobs: Option<Arc<Blobs>>,
    pub keeping: Keeping,
    pub window: Window,
    pub rate_limit: Option<RateLimit>,
    pub arrivals: mpsc::Sender<Arrival<Item>>,
    pub tickets: mpsc::UnboundedReceiver<Vec<Ticket>>,
    pub monitor: Arc<Monitor>,
}

impl Intake {
    pub async fn run(mut self, stop: CancellationToken) {
        let mut waits = backoff();
        while let Some(connected) = stop.run_until_cancelled(self.connect()).await {
            let began = Instant::now();
            let fault = match connected {
                Ok(mut receiver) => match self.receive(receiver.as_mut(), &stop).await {
                    Ok(()) => return self.drain(receiver).await,
                    Err(fault) => fault,
                },
                Err(fault) => fault,
            };
            if began.elapsed() > STABLE {
                waits = backoff();
            }
            stop.run_until_cancelled(self.monitor.pause_after(Component::Transport, &fault, waits.next())).await;
        }
    }

    /// Every connection counts against the broker's delivery limit, so none is made unless storage works.
    async fn connect(&mut self) -> Result<Box<dyn Receiver>, Fault> {
        // A receipt is good only with the receiver that gave it. These messages come again, as duplicates.
        while self.window.held().count > 0
            && let Some(tickets) = self.tickets.recv().await
        {
            self.release(tickets);
        }
        if let Some(blobs) = &self.blobs {
            self.monitor.insist(Component::Bodies, || blobs.probe()).await;
        }
        self.monitor.insist(Component::Database, || self.writer.storage.store.probe()).await;
        let receiver = self.transport.receive(&self.queue, self.window.count_limit()).await?;
        self.monitor.clear(Component::Transport);
        self.monitor.ready.store(true, Ordering::Relaxed);
        tracing::info!(queue = self.queue, "receiving");
        Ok(receiver)
    }

    /// Returns `Ok` when told to stop.
    async fn receive(&mut self, receiver: &mut dyn Receiver, stop: &CancellationToken) -> Result<(), Fault> {
        let mut stopped = std::pin::pin!(stop.cancelled());
        let mut tick = tokio::time::interval(Duration::from_secs(1));
        loop {
            let full_since = self.window.is_full().then(Instant::now);
            let pause = self.rate_limit.as_ref().and_then(|limit| limit.pause(Instant::now()));
            tokio::select! {
                biased;
                () = &mut stopped => return Ok(()),
                Some(tickets) = self.tickets.recv() => {
                    let receipts = self.release(tickets);
                    // Before acknowledging, or the broker would refill the old window.
                    if let Some(count) = self.window.reconsider() {
                        tracing::debug!(count, "resized the window to the message sizes");
                        receiver.resize(count).await?;
                    }
                    receiver.acknowledge(&receipts).await?;
                }
                delivery = receiver.next(), if full_since.is_none() && pause.is_none() => {
                    self.admit(delivery?, receiver.unread_body()).await;
                }
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                // Keeps the metric moving through a long outage.
                _ = tick.tick(), if full_since.is_some() => {}
            }
            full_since.inspect(|since| self.monitor.metrics.window_full_seconds.inc_by(since.elapsed().as_secs_f64()));
        }
    }

    async fn admit(&mut self, delivery: Delivery, unread_body: Option<u64>) {
        let Delivery { receipt, message, undecodable } = delivery;
        let (mut bytes, now) = (message.size(), Ticks::now());
        let mut entry = match undecodable {
            Some(cause) => Entry::Failed(FailedImport::new(message, Unusable::Undecodable(cause), now)),
            None => Entry::new(message, &self.keeping, now),
        };
        self.writer.set_expiry(&mut entry, Start::Now, now);
        if let Some(record) = entry.record_mut() {
            record.body_size = unread_body.unwrap_or(record.body_size);
            // A small compressed body can become much text when it is indexed.
            bytes += text::unpacked_size(record);
        }
        self.window.admit(bytes);
        if let Some(limit) = &mut self.rate_limit {
            limit.count(Instant::now(), 1 + self.monitor.other_receivers.load(Ordering::Relaxed));
        }
        self.monitor.metrics.messages_received.inc();
        self.show_window();
        let item = Item { entry, ticket: Ticket { receipt, bytes } };
        let fills_window = self.window.is_full().then_some(self.window.held().count);
        // The channel is as large as the window, and its reader outlives this task.
        let _ = self.arrivals.send(Arrival { item, bytes, fills_window }).await;
    }

    fn release(&mut self, mut tickets: Vec<Ticket>) -> Vec<Receipt> {
        while let Ok(more) = self.tickets.try_recv() {
            tickets.extend(more);
        }
        tickets.iter().for_each(|ticket| self.window.release(ticket.bytes));
        self.show_window();
        tickets.iter().map(|ticket| ticket.receipt).collect()
    }

    fn show_window(&self) {
        let (held, metrics) = (self.window.held(), &self.monitor.metrics);
        metrics.in_flight_messages.set(held.count as i64);
        metrics.in_flight_bytes.set(held.bytes as i64);
    }

    /// Closing the channel flushes the stages. Acknowledging only at the end keeps the broker from sending more.
    async fn drain(mut self, mut receiver: Box<dyn Receiver>) {
        drop(self.arrivals);
        let mut receipts = Vec::new();
        while let Some(tickets) = self.tickets.recv().await {
            receipts.extend(tickets.iter().map(|ticket| ticket.receipt));
        }
        match async { receiver.acknowledge(&receipts).await.and(receiver.close().await) }.await {
            Ok(()) => tracing::info!(acknowledged = receipts.len(), "drained"),
            Err(fault) => tracing::warn!("the last messages are stored but will be delivered again: {fault}"),
        }
    }
}
