//! The task that owns the receiving link. It grants credit, keeps the locks and settles, whatever the pipeline does.
//!
//! Each lock that is lost counts as a delivery, and enough of those dead-letter a message. So no message is given back
//! while the worker runs, and no more are taken while a lock is in doubt or the database is down.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use fe2o3_amqp::types::messaging::{Accepted, DeliveryState, Released};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender},
    time::{Instant, MissedTickBehavior, interval},
};

use super::{
    Command, Unread,
    credit::Credit,
    locks::{Locks, Renewal},
    renewer::{Renewer, Round},
};
use crate::{
    message::time::Ticks,
    monitor::{Component, Fault, Monitor},
    transport::{
        Delivery, Limits, Receipt,
        service_bus::{
            amqp::{Error, Event, Session, Transferred},
            client::Access,
            decode::{Decoded, decode},
            error::{DETACH_FORCED, in_time},
            sequence::partition,
        },
    },
};

const TICK: Duration = Duration::from_millis(250);
const TICKS_BETWEEN_PINGS: u32 = 12;

/// What a link is made from.
pub struct Queue {
    pub name: String,
    pub access: Access,
    pub limits: Limits,
    pub last_received: Arc<AtomicI64>,
    pub monitor: Arc<Monitor>,
}

pub(super) struct Link {
    queue: Queue,
    session: Session,
    credit: Credit,
    locks: Locks,
    /// The messages that are too large to store. They stay locked, so that they are neither in the way nor
    /// dead-lettered, and what is said of the last.
    set_aside: (BTreeSet<u32>, Option<Fault>),
    /// The messages that are stored. While the broker throttles, it would refuse to complete them.
    acknowledged: Vec<u32>,
    /// The messages whose settlement the broker has yet to confirm.
    settling: BTreeSet<u32>,
    /// It is in `renewals` while it works.
    renewer: Option<Renewer>,
    renewals: FuturesUnordered<BoxFuture<'static, Round>>,
    is_throttled: bool,
    unread: UnboundedSender<Unread>,
}

impl Queue {
    /// Half of the read-ahead is for frames on their way, and half for messages that have come.
    async fn attach(&self) -> Result<(Session, Renewer), Fault> {
        let (client, name) = (&self.access.client, uuid::Uuid::new_v4().to_string());
        let Limits { read_ahead, largest_message, .. } = self.limits;
        let mut session = Session::begin(&client.connection, read_ahead / 2, largest_message).await?;
        session.attach_receiver(&self.name, &name, true).await?;
        Ok((session, Renewer::new(client.clone(), self.name.clone(), name)))
    }
}

impl Link {
    pub async fn attach(queue: Queue, window: usize, unread: UnboundedSender<Unread>) -> Result<Self, Fault> {
        let (session, renewer) = queue.attach().await?;
        Ok(Self {
            credit: Credit::new(window, queue.limits.read_ahead / 2),
            queue,
            session,
            locks: Locks::default(),
            set_aside: Default::default(),
            acknowledged: Vec::new(),
            settling: BTreeSet::new(),
            renewer: Some(renewer),
            renewals: FuturesUnordered::new(),
            is_throttled: false,
            unread,
        })
    }

    /// Returns `Ok` after [`Command::Close`].
    pub async fn run(mut self, mut commands: UnboundedReceiver<Command>) -> Result<(), Fault> {
        let (mut tick, mut ticks) = (interval(TICK), 0_u32);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            if !self.is_throttled {
                self.complete();
            }
            if commands.is_empty() {
                self.grant_credit();
            }
            tokio::select! {
                biased;
                Some(round) = self.renewals.next() => self.on_renewal(round),
                _ = tick.tick() => {
                    ticks = ticks.wrapping_add(1);
                    self.on_tick(ticks.is_multiple_of(TICKS_BETWEEN_PINGS));
                }
                command = commands.recv() => match command {
                    Some(Command::Delivered(bytes)) => self.credit.delivered(bytes),
                    Some(Command::Acknowledge(ids)) => self.acknowledged.extend(ids),
                    Some(Command::Resize(window)) => self.credit.window = window,
                    Some(Command::Close) | None => return in_time(self.close()).await,
                },
                event = self.session.next(self.credit.has_room()) => match event {
                    Ok(event) => self.on_event(event),
                    Err(error) => self.on_error(error).await?,
                },
            }
        }
    }

    /// Those that the pipeline has, or will get.
    fn held(&self) -> usize {
        self.locks.count() - self.set_aside.0.len()
    }

    fn grant_credit(&mut self) {
        let is_paused = self.is_throttled
            || self.locks.has_doubts()
            || self.settling.len() > 2 * self.credit.window
            || self.queue.monitor.is_database_down.load(Ordering::Relaxed);
        if let Some(credit) = self.credit.change(self.session.credit(), self.held(), is_paused) {
            self.session.set_credit(credit);
        }
    }

    fn on_tick(&mut self, pings: bool) {
        if pings {
            self.session.ping();
        }
        let due = self.locks.due(Instant::now());
        if let Some(renewer) = self.renewer.take_if(|_| !due.is_empty()) {
            self.renewals.push(renewer.renew(due).boxed());
        }
        self.show_trouble();
    }

    fn show_trouble(&mut self) {
        let (monitor, throttled) = (&self.queue.monitor, self.queue.access.client.endpoint.throttle.cause());
        match (&throttled, self.is_throttled) {
            (Some(fault), false) => monitor.report(Component::Transport, fault),
            (None, true) => monitor.clear(Component::Transport),
            _ => {}
        }
        self.is_throttled = throttled.is_some();
        match &mut self.set_aside {
            _ if self.is_throttled => {}
            (ids, Some(fault)) if !ids.is_empty() => monitor.report(Component::Transport, fault),
            (_, fault) => drop(fault.take().inspect(|_| monitor.clear(Component::Transport))),
        }
    }

    fn on_renewal(&mut self, Round { renewer, began, outcomes, fault }: Round) {
        self.renewer = Some(renewer);
        if let Some(fault) = fault {
            tracing::warn!(reason = %fault.reason, "cannot renew locks, and will try again: {fault}");
            self.queue.access.client.endpoint.throttle.note(&fault);
        }
        for (id, renewal) in outcomes {
            self.locks.note(id, renewal, began);
            if renewal == Renewal::Lost && self.set_aside.0.remove(&id) {
                self.settle(vec![id], &DeliveryState::Released(Released {}));
            }
        }
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Message(transferred) => self.on_message(transferred),
            Event::Settled(ids, outcome) => {
                self.settling.extract_if(ids, |_| true).for_each(drop);
                // The messages are stored, so their next delivery does no harm.
                if let Err(fault) = outcome.map_err(Fault::from) {
                    tracing::debug!("stored messages will be delivered again: {fault}");
                    self.queue.access.client.endpoint.throttle.note(&fault);
                    self.show_trouble();
                }
            }
        }
    }

    fn on_message(&mut self, Transferred { id, tag, payload, size }: Transferred) {
        let Decoded { mut message, mut undecodable, body_size, sequence, locked_until } = decode(&payload);
        let left = |until: i64| until.saturating_sub(Ticks::now().unix_millis()).max(0).unsigned_abs();
        let left = locked_until.map(left).map(Duration::from_millis);
        self.locks.add(id, &tag, sequence.map_or(0, partition), left, Instant::now());
        sequence.inspect(|&sequence| self.queue.last_received.store(sequence, Ordering::Relaxed));

        let unread_body = (size > payload.len()).then_some(body_size);
        if unread_body.is_some() {
            (message.body, undecodable) = Default::default();
            if !self.queue.limits.can_do_without(&message, body_size) {
                let what = format!("the message {:.128}", message.native_id);
                self.set_aside.1 = Some(Limits::too_large(&what, size as u64));
                self.set_aside.0.insert(id);
                return;
            }
        }
        let bytes = payload.len();
        self.credit.received(bytes);
        let delivery = Delivery { receipt: Receipt(id.into()), message, undecodable };
        let _ = self.unread.send(Unread { delivery, unread_body, bytes });
    }

    /// A link that the broker has ended for being idle is made again, unless messages were lost with it.
    async fn on_error(&mut self, error: Error) -> Result<(), Fault> {
        if !error.is(DETACH_FORCED) || self.held() > 0 {
            let fault = error.into();
            self.queue.access.client.endpoint.throttle.note(&fault);
            return Err(fault);
        }
        let (session, renewer) = in_time(self.queue.attach()).await?;
        (self.session, self.renewer) = (session, Some(renewer));
        (self.locks, self.set_aside.0, self.settling, self.renewals) = Default::default();
        Ok(())
    }

    fn complete(&mut self) {
        let ids = std::mem::take(&mut self.acknowledged);
        self.settle(ids, &DeliveryState::Accepted(Accepted {}));
    }

    fn settle(&mut self, ids: Vec<u32>, outcome: &DeliveryState) {
        for run in self.locks.remove(ids) {
            self.settling.extend(run.clone());
            self.session.dispose(run, outcome.clone());
        }
    }

    /// Releasing, unlike abandoning, asks the broker not to count the delivery.
    async fn close(mut self) -> Result<(), Fault> {
        self.session.set_credit(0);
        self.complete();
        loop {
            self.settle(self.locks.ids(), &DeliveryState::Released(Released {}));
            if self.settling.is_empty() {
                break;
            }
            match self.session.next(false).await? {
                Event::Message(late) => self.locks.add(late.id, &late.tag, 0, None, Instant::now()),
                settled => self.on_event(settled),
            }
        }
        self.session.detach_receiver();
        self.queue.access.client.connection.close().await;
        Ok(())
    }
}
