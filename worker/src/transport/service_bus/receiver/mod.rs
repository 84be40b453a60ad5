//! Receiving with peek-lock: the broker locks each message for us, until we settle it or stop renewing the lock.

mod credit;
mod link;
mod locks;
mod renewer;

use async_trait::async_trait;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio_util::task::AbortOnDropHandle;

use self::link::Link;
pub use self::link::Queue;
use crate::{
    monitor::{Fault, Reason},
    transport::{Delivery, Receipt, Receiver},
};

/// The pipeline's end of a [`Link`].
pub struct PeekLock {
    commands: UnboundedSender<Command>,
    /// The link's credit bounds it.
    unread: UnboundedReceiver<Unread>,
    unread_body: Option<u64>,
    link: Result<AbortOnDropHandle<Result<(), Fault>>, Fault>,
}

enum Command {
    /// A message of this size has left `unread`.
    Delivered(usize),
    Acknowledge(Vec<u32>),
    Resize(usize),
    Close,
}

struct Unread {
    delivery: Delivery,
    unread_body: Option<u64>,
    bytes: usize,
}

impl PeekLock {
    pub async fn start(queue: Queue, window: usize) -> Result<Self, Fault> {
        let ((commands, to_link), (from_link, unread)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let link = tokio::spawn(Link::attach(queue, window, from_link).await?.run(to_link));
        Ok(Self { commands, unread, unread_body: None, link: Ok(AbortOnDropHandle::new(link)) })
    }

    /// Waits for the link to end.
    async fn outcome(&mut self) -> Result<(), Fault> {
        let link = self.link.as_mut().map_err(|fault| fault.clone())?;
        let outcome = link.await.unwrap_or_else(|error| Err(Fault::new(Reason::Error, error)));
        self.link = Err(outcome.clone().err().unwrap_or_else(closed));
        outcome
    }

    async fn tell(&mut self, command: Command) -> Result<(), Fault> {
        if self.commands.send(command).is_ok() { Ok(()) } else { self.outcome().await }
    }
}

fn closed() -> Fault {
    Fault::new(Reason::Disconnected, "the link to Service Bus is closed")
}

#[async_trait]
impl Receiver for PeekLock {
    async fn next(&mut self) -> Result<Delivery, Fault> {
        // What a link left behind has lost its lock, and comes again.
        match self.unread.recv().await.filter(|unread| self.commands.send(Command::Delivered(unread.bytes)).is_ok()) {
            Some(Unread { delivery, unread_body, .. }) => {
                self.unread_body = unread_body;
                Ok(delivery)
            }
            None => Err(self.outcome().await.err().unwrap_or_else(closed)),
        }
    }

    fn unread_body(&self) -> Option<u64> {
        self.unread_body
    }

    async fn acknowledge(&mut self, receipts: &[Receipt]) -> Result<(), Fault> {
        self.tell(Command::Acknowledge(receipts.iter().map(|receipt| receipt.0 as u32).collect())).await
    }

    async fn resize(&mut self, window: usize) -> Result<(), Fault> {
        self.tell(Command::Resize(window)).await
    }

    async fn close(&mut self) -> Result<(), Fault> {
        let _ = self.commands.send(Command::Close);
        self.outcome().await
    }
}
