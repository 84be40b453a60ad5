//! Receiving from a queue that has to be asked, as all but those of RabbitMQ and Service Bus have.
//!
//! Messages are taken in batches. Each batch has a task that keeps it from other workers for as long as it takes, and
//! settles it once every message has its fate.

mod pace;
mod room;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::{
    sync::{mpsc, oneshot},
    task::{JoinError, JoinSet},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

pub use self::pace::Shape;
use self::pace::{Pace, Settlement};
pub(crate) use self::room::{Reserved, Room};
use super::{Delivery, Receipt, Receiver};
use crate::{
    message::QueueMessage,
    monitor::{Component, Fault, Monitor, Reason},
};

/// How many messages are read at once, of those that keep their bodies elsewhere.
const READ_AHEAD: usize = 4;
/// How long closing waits for a request. What an abandoned one takes stays hidden for the lease.
const LAST_ANSWER: Duration = Duration::from_secs(2);

/// One queue.
#[async_trait]
pub trait Source: Send + Sync {
    /// How it is best asked, which may change with each answer.
    fn shape(&self, window: usize) -> Shape;

    /// Takes up to `most` messages, which no other worker gets for `lease`. `None` if there are none.
    async fn take(&self, most: usize, lease: Duration) -> Result<Option<Batch>, Fault>;
}

/// Messages that were taken together.
pub struct Batch {
    /// What holds them.
    pub claim: Box<dyn Claim>,
    /// Each message, which is read only when there is room for it.
    pub contents: Vec<Reading>,
}

/// The reading of one message. If it fails, the message stays in its queue.
pub type Reading = BoxFuture<'static, Result<Content, Fault>>;

/// What was in the queue.
#[derive(Debug, PartialEq, Eq)]
pub enum Content {
    /// A proper message.
    Message(QueueMessage),
    /// A proper message, and the size of its body, which is too large to read and would not be kept.
    WithoutBody(QueueMessage, u64),
    /// All that could be saved of something else, and what is wrong with it.
    Undecodable(QueueMessage, String),
    /// A message whose sender wanted it dropped by now.
    Expired,
}

/// The hold on a batch. If it is dropped, the messages come again.
#[async_trait]
pub trait Claim: Send {
    /// Holds them for `lease` from now.
    async fn renew(&mut self, lease: Duration) -> Result<(), Fault>;

    /// How long after a renewal the next is due.
    fn renewal_interval(&self, lease: Duration) -> Duration {
        lease / 3
    }

    /// Ends the hold, with a fate for each message.
    async fn settle(self: Box<Self>, fates: &[Fate]) -> Result<(), Fault>;
}

/// What becomes of a message that was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It leaves the queue.
    Done,
    /// Any worker may take it at once.
    Returned,
    /// It comes again, but not at once.
    Postponed,
}

/// What the task that holds a batch waits for.
struct Verdict {
    fates: Vec<Fate>,
    /// See [`Settlement::among`].
    among: usize,
}

/// The answer to one request for messages.
struct Answer {
    asked_for: usize,
    contents: Vec<Reading>,
    settle: oneshot::Sender<Verdict>,
}

/// A batch of which some messages have no fate yet.
struct Open {
    fates: Vec<Fate>,
    unfinished: usize,
    settle: oneshot::Sender<Verdict>,
}

/// Receives from a [`Source`].
pub struct Poller {
    source: Arc<dyn Source>,
    lease: Duration,
    pace: Pace,
    /// One for each request, until its batch is settled.
    tasks: JoinSet<Result<Option<Settlement>, Fault>>,
    closing: CancellationToken,
    answer: mpsc::UnboundedSender<Answer>,
    answers: mpsc::UnboundedReceiver<Answer>,
    /// By the receipt of the first message.
    open: BTreeMap<u64, Open>,
    receipts: u64,
    unread: VecDeque<(Receipt, Reading)>,
    /// In any order, or a body that is read could keep the room that an earlier one waits for.
    reading: FuturesUnordered<BoxFuture<'static, (Receipt, Result<Content, Fault>)>>,
    last_unreadable: Option<Instant>,
    unread_body: Option<u64>,
    monitor: Arc<Monitor>,
}

impl Poller {
    /// Nothing is taken until a delivery is asked for.
    pub fn new(source: impl Source + 'static, window: usize, lease: Duration, monitor: Arc<Monitor>) -> Box<Self> {
        let (answer, answers) = mpsc::unbounded_channel();
        Box::new(Self {
            pace: Pace::new(window, source.shape(window)),
            source: Arc::new(source),
            lease,
            tasks: JoinSet::new(),
            closing: CancellationToken::new(),
            answer,
            answers,
            open: BTreeMap::new(),
            receipts: 0,
            unread: VecDeque::new(),
            reading: FuturesUnordered::new(),
            last_unreadable: None,
            unread_body: None,
            monitor,
        })
    }

    fn ask(&mut self) {
        while let Some((most, pause)) = self.pace.ask(self.unread.len(), self.tasks.len()) {
            let (source, lease, closing, answer) =
                (self.source.clone(), self.lease, self.closing.clone(), self.answer.clone());
            self.tasks.spawn(async move {
                let batch = match closing.run_until_cancelled(sleep(pause)).await {
                    None => None,
                    Some(()) => tokio::select! {
                        batch = source.take(most, lease) => batch?,
                        () = async { closing.cancelled().await; sleep(LAST_ANSWER).await } => None,
                    },
                };
                let (claim, contents) = batch.map(|batch| (batch.claim, batch.contents)).unzip();
                let (contents, (settle, verdict)) = (contents.unwrap_or_default(), oneshot::channel());
                let size = contents.len();
                let _ = answer.send(Answer { asked_for: most, contents, settle });
                match claim {
                    Some(claim) => hold(claim, size, lease, verdict).await.map(Some),
                    None => Ok(None),
                }
            });
        }
    }

    fn accept(&mut self, Answer { asked_for, contents, settle }: Answer) {
        let (first, size) = (self.receipts, contents.len());
        let window = self.pace.window();
        self.pace.resize(window, self.source.shape(window));
        self.pace.answered(asked_for, size);
        if size > 0 {
            self.open.insert(first, Open { fates: vec![Fate::Returned; size], unfinished: size, settle });
            self.unread.extend((first..).map(Receipt).zip(contents));
            self.receipts += size as u64;
        }
        // A postponed message has come again by then.
        if self.last_unreadable.take_if(|failed| failed.elapsed() > 2 * self.lease).is_some() {
            self.monitor.clear(Component::Transport);
        }
    }

    fn finish(&mut self, Receipt(receipt): Receipt, fate: Fate) {
        let Some((&first, batch)) = self.open.range_mut(..=receipt).next_back() else { return };
        let Some(own) = batch.fates.get_mut((receipt - first) as usize) else { return };
        (*own, batch.unfinished) = (fate, batch.unfinished - 1);
        self.pace.finished();
        if batch.unfinished == 0
            && let Some(batch) = self.open.remove(&first)
        {
            self.settle(batch);
        }
    }

    fn settle(&mut self, Open { fates, settle, .. }: Open) {
        let _ = settle.send(Verdict { among: self.pace.settling(fates.len()), fates });
    }
}

/// Renews the claim until the fates come. If none will, every message is returned.
async fn hold(
    mut claim: Box<dyn Claim>,
    size: usize,
    lease: Duration,
    mut verdict: oneshot::Receiver<Verdict>,
) -> Result<Settlement, Fault> {
    let Verdict { fates, among } = loop {
        match timeout(claim.renewal_interval(lease), &mut verdict).await {
            Ok(Ok(verdict)) => break verdict,
            Ok(Err(_)) => break Verdict { fates: vec![Fate::Returned; size], among: size },
            Err(_) => claim.renew(lease).await?,
        }
    };
    let began = Instant::now();
    claim.settle(&fates).await?;
    Ok(Settlement { size, among, share_of_lease: began.elapsed().div_duration_f64(lease) })
}

fn outcome<T>(ended: Result<Result<T, Fault>, JoinError>) -> Result<T, Fault> {
    ended.map_err(|error| Fault::new(Reason::Error, error))?
}

#[async_trait]
impl Receiver for Poller {
    async fn next(&mut self) -> Result<Delivery, Fault> {
        self.unread_body = None;
        loop {
            while self.reading.len() < READ_AHEAD
                && let Some((receipt, reading)) = self.unread.pop_front()
            {
                self.reading.push(reading.map(move |content| (receipt, content)).boxed());
            }
            self.ask();
            tokio::select! {
                biased;
                Some(ended) = self.tasks.join_next() => {
                    if let Some(settlement) = outcome(ended)? {
                        self.pace.settled(settlement);
                    }
                }
                Some(answer) = self.answers.recv() => self.accept(answer),
                Some((receipt, content)) = self.reading.next() => match content {
                    Ok(Content::Message(message)) => {
                        return Ok(Delivery { receipt, message, undecodable: None });
                    }
                    Ok(Content::WithoutBody(message, size)) => {
                        self.unread_body = Some(size);
                        return Ok(Delivery { receipt, message, undecodable: None });
                    }
                    Ok(Content::Undecodable(message, why)) => {
                        return Ok(Delivery { receipt, message, undecodable: Some(why) });
                    }
                    Ok(Content::Expired) => {
                        self.monitor.metrics.expired_messages.inc();
                        self.finish(receipt, Fate::Done);
                    }
                    Err(fault) => {
                        self.monitor.report(Component::Transport, &fault);
                        self.last_unreadable = Some(Instant::now());
                        self.finish(receipt, Fate::Postponed);
                    }
                },
            }
        }
    }

    fn unread_body(&self) -> Option<u64> {
        self.unread_body
    }

    async fn acknowledge(&mut self, receipts: &[Receipt]) -> Result<(), Fault> {
        receipts.iter().for_each(|&receipt| self.finish(receipt, Fate::Done));
        Ok(())
    }

    async fn resize(&mut self, window: usize) -> Result<(), Fault> {
        self.pace.resize(window, self.source.shape(window));
        Ok(())
    }

    async fn close(&mut self) -> Result<(), Fault> {
        self.closing.cancel();
        self.answers.close();
        // Requests may be waiting for the room that these have.
        self.unread.clear();
        self.reading.clear();
        while self.answers.recv().await.is_some() {}
        std::mem::take(&mut self.open).into_values().for_each(|batch| self.settle(batch));
        let mut closed = Ok(());
        while let Some(ended) = self.tasks.join_next().await {
            closed = closed.and(outcome(ended).map(drop));
        }
        closed
    }
}
