//! A session with at most one link in each direction. Its owner drives it, so it needs no task and no lock.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::RangeInclusive,
};

use bytes::Bytes;
use fe2o3_amqp::{
    frames::amqp::FrameBody,
    types::{
        definitions::{Handle, ReceiverSettleMode, Role, SenderSettleMode},
        messaging::{DeliveryState, Source, Target},
        performatives::{Attach, Begin, Detach, Disposition, Flow, Transfer},
    },
};
use futures::FutureExt;

use super::{
    Connection, Error, Transferred, connection::Channel, handshake::FRAME_SIZE, incoming::Incoming, is_another_broker,
};

const SENDER: Handle = Handle(0);
const RECEIVER: Handle = Handle(1);
/// The most that a transfer frame holds besides its payload.
const FRAME_OVERHEAD: usize = 64;
const OUTGOING_WINDOW: u32 = i32::MAX as u32;

/// What the receiving link has to tell.
#[derive(Debug)]
pub enum Event {
    Message(Transferred),
    /// The peer's answer to [`Session::dispose`].
    Settled(RangeInclusive<u32>, Result<(), Error>),
}

/// After an error it is useless.
pub struct Session {
    channel: Channel,
    /// The id of the next frame, in each direction.
    next_outgoing: u32,
    next_incoming: u32,
    /// How many more frames the peer takes, and we do.
    peer_window: u32,
    own_window: u32,
    full_window: u32,
    outgoing: Outgoing,
    incoming: Incoming,
    /// The peer's answer to the last attach.
    attached: Option<Attach>,
    events: VecDeque<Event>,
}

/// The sending end of a link.
#[derive(Default)]
struct Outgoing {
    peer_handle: Option<Handle>,
    largest: Option<u64>,
    /// The link's delivery count, which is also the id of the next delivery.
    count: u32,
    credit: u32,
    /// What was sent, and its outcome once that has come.
    unsettled: BTreeMap<u32, Option<Result<(), Error>>>,
}

impl Session {
    /// At most `read_ahead` bytes are on their way, and of a message above `largest`, only the start is kept.
    pub async fn begin(connection: &Connection, read_ahead: usize, largest: usize) -> Result<Self, Error> {
        let (mut channel, window) = (connection.channel()?, (read_ahead / FRAME_SIZE).max(8) as u32);
        channel.send(FrameBody::Begin(Begin {
            remote_channel: None,
            next_outgoing_id: 0,
            incoming_window: window,
            outgoing_window: OUTGOING_WINDOW,
            handle_max: Handle(255),
            offered_capabilities: None,
            desired_capabilities: None,
            properties: None,
        }));
        let FrameBody::Begin(peer) = channel.receive().await? else {
            return Err(Error::broken("the broker did not begin the session"));
        };
        Ok(Self {
            channel,
            next_outgoing: 0,
            next_incoming: peer.next_outgoing_id,
            peer_window: peer.incoming_window,
            own_window: window,
            full_window: window,
            outgoing: Outgoing::default(),
            incoming: Incoming::new(largest),
            attached: None,
            events: VecDeque::new(),
        })
    }

    pub async fn attach_sender(&mut self, address: &str) -> Result<(), Error> {
        let name = uuid::Uuid::new_v4().to_string();
        let attach = Attach { initial_delivery_count: Some(0), ..attach(&name, Role::Sender, &name, address) };
        self.outgoing.largest = self.attach(attach).await?.max_message_size.filter(|&size| size > 0);
        Ok(())
    }

    /// The link is called `name`, which is also its own address. It has no credit yet. With `settles`, each message is
    /// ours only until [`Self::dispose`].
    pub async fn attach_receiver(&mut self, address: &str, name: &str, settles: bool) -> Result<(), Error> {
        let (snd_settle_mode, rcv_settle_mode) = match settles {
            true if is_another_broker() => (SenderSettleMode::Unsettled, ReceiverSettleMode::First),
            true => (SenderSettleMode::Unsettled, ReceiverSettleMode::Second),
            false => (SenderSettleMode::Settled, ReceiverSettleMode::First),
        };
        let attach = Attach { snd_settle_mode, rcv_settle_mode, ..attach(name, Role::Receiver, address, name) };
        self.incoming.count = self.attach(attach).await?.initial_delivery_count.unwrap_or(0);
        Ok(())
    }

    /// A peer refuses by leaving out its own end, and then detaches with the reason.
    async fn attach(&mut self, attach: Attach) -> Result<Attach, Error> {
        self.channel.send(FrameBody::Attach(attach));
        let has_its_end =
            |it: &mut Attach| if it.role == Role::Sender { it.source.is_some() } else { it.target.is_some() };
        loop {
            self.step().await?;
            if let Some(answer) = self.attached.take_if(has_its_end) {
                return Ok(answer);
            }
        }
    }

    /// Handles what has come meanwhile, and tells whether the links still stand.
    pub fn is_usable(&mut self) -> bool {
        std::iter::from_fn(|| tokio::task::unconstrained(self.step()).now_or_never()).all(|step| step.is_ok())
    }

    /// The size of the largest message that the peer takes.
    pub fn largest_to_send(&self) -> Option<u64> {
        self.outgoing.largest
    }

    /// Sends all before it waits for the first outcome, and gives the outcome of each. Not safe to cancel.
    pub async fn send(&mut self, payloads: &[Bytes]) -> Result<Vec<Result<(), Error>>, Error> {
        for payload in payloads {
            self.transfer(payload.clone()).await?;
        }
        let mut outcomes = Vec::new();
        while let Some(first) = self.outgoing.unsettled.first_entry() {
            match first.get() {
                Some(_) => outcomes.extend(first.remove()),
                None => self.step().await?,
            }
        }
        Ok(outcomes)
    }

    async fn transfer(&mut self, mut payload: Bytes) -> Result<(), Error> {
        while self.outgoing.credit == 0 {
            self.step().await?;
        }
        let id = self.outgoing.count;
        let mut first = Some(id);
        while first.is_some() || !payload.is_empty() {
            while self.peer_window == 0 {
                self.step().await?;
            }
            let part = payload.split_to(payload.len().min(self.channel.frame_size - FRAME_OVERHEAD));
            let performative = Transfer {
                handle: SENDER,
                delivery_id: first,
                delivery_tag: first.map(|id| id.to_be_bytes().to_vec().into()),
                message_format: first.map(|_| 0),
                settled: first.take().map(|_| false),
                more: !payload.is_empty(),
                rcv_settle_mode: None,
                state: None,
                resume: false,
                aborted: false,
                batchable: false,
            };
            self.channel.send(FrameBody::Transfer { performative, payload: part });
            (self.next_outgoing, self.peer_window) = (self.next_outgoing.wrapping_add(1), self.peer_window - 1);
        }
        (self.outgoing.count, self.outgoing.credit) = (id.wrapping_add(1), self.outgoing.credit.saturating_sub(1));
        self.outgoing.unsettled.insert(id, None);
        Ok(())
    }

    /// Safe to cancel. With `wants_more`, the peer may send further frames.
    pub async fn next(&mut self, wants_more: bool) -> Result<Event, Error> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Ok(event);
            }
            if wants_more && self.own_window <= self.full_window / 2 {
                self.own_window = self.full_window;
                self.channel.send(FrameBody::Flow(self.flow()));
            }
            self.step().await?;
        }
    }

    /// How many more messages the peer may send.
    pub fn credit(&self) -> u32 {
        self.incoming.credit
    }

    pub fn set_credit(&mut self, credit: u32) {
        self.incoming.credit = credit;
        let (handle, delivery_count, link_credit) = (Some(RECEIVER), Some(self.incoming.count), Some(credit));
        self.channel.send(FrameBody::Flow(Flow { handle, delivery_count, link_credit, ..self.flow() }));
    }

    /// Asks for a sign of life. If none comes, the connection ends.
    pub fn ping(&self) {
        self.channel.send(FrameBody::Flow(Flow { echo: true, ..self.flow() }));
    }

    /// Proposes an outcome for these deliveries. [`Event::Settled`] has the answer.
    pub fn dispose(&mut self, ids: RangeInclusive<u32>, state: DeliveryState) {
        let (first, last, state, settled) = (*ids.start(), Some(*ids.end()), Some(state), is_another_broker());
        self.events.extend(settled.then_some(Event::Settled(ids, Ok(()))));
        let disposition = Disposition { role: Role::Receiver, first, last, settled, state, batchable: false };
        self.channel.send(FrameBody::Disposition(disposition));
    }

    /// Tells the peer that the receiving link ends on purpose.
    pub fn detach_receiver(self) {
        self.channel.send(FrameBody::Detach(Detach { handle: RECEIVER, closed: true, error: None }));
    }

    fn flow(&self) -> Flow {
        Flow {
            next_incoming_id: Some(self.next_incoming),
            incoming_window: self.own_window,
            next_outgoing_id: self.next_outgoing,
            outgoing_window: OUTGOING_WINDOW,
            handle: None,
            delivery_count: None,
            link_credit: None,
            available: None,
            drain: false,
            echo: false,
            properties: None,
        }
    }

    /// Handles one frame.
    async fn step(&mut self) -> Result<(), Error> {
        match self.channel.receive().await? {
            FrameBody::Attach(attach) => {
                if attach.role == Role::Receiver {
                    self.outgoing.peer_handle = Some(attach.handle.clone());
                }
                self.attached = Some(attach);
            }
            FrameBody::Flow(flow) => self.on_flow(&flow),
            FrameBody::Transfer { performative, payload } => {
                (self.next_incoming, self.own_window) =
                    (self.next_incoming.wrapping_add(1), self.own_window.saturating_sub(1));
                self.events.extend(self.incoming.add(performative, &payload).map(Event::Message));
            }
            FrameBody::Disposition(disposition) => self.on_disposition(disposition),
            FrameBody::Detach(detach) => return Err(Error::of_peer(detach.error)),
            FrameBody::End(end) => return Err(Error::of_peer(end.error)),
            _ => {}
        }
        Ok(())
    }

    /// The peer counts from what it has seen, so whatever is still on its way is taken off.
    fn on_flow(&mut self, flow: &Flow) {
        let on_the_way = self.next_outgoing.wrapping_sub(flow.next_incoming_id.unwrap_or(0));
        self.peer_window = flow.incoming_window.saturating_sub(on_the_way);
        if let Some(credit) = flow.link_credit.filter(|_| flow.handle == self.outgoing.peer_handle) {
            // It may already have counted a message of which it has only the first frames.
            let on_the_way = self.outgoing.count.wrapping_sub(flow.delivery_count.unwrap_or(0)).cast_signed();
            self.outgoing.credit = credit.saturating_sub_signed(on_the_way);
        }
        if flow.echo {
            self.channel.send(FrameBody::Flow(self.flow()));
        }
    }

    fn on_disposition(&mut self, Disposition { role, first, last, settled, state, .. }: Disposition) {
        let ids = first..=last.unwrap_or(first).max(first);
        let outcome = match state {
            Some(DeliveryState::Rejected(rejected)) => Err(Error::of_peer(rejected.error)),
            Some(DeliveryState::Accepted(_)) => Ok(()),
            _ if role == Role::Sender => Ok(()),
            _ => Err(Error::broken("the broker did not take a message")),
        };
        match role {
            _ if !settled => {}
            Role::Sender => self.events.push_back(Event::Settled(ids, outcome)),
            Role::Receiver => self.outgoing.unsettled.range_mut(ids).for_each(|(_, it)| *it = Some(outcome.clone())),
        }
    }
}

fn attach(name: &str, role: Role, source: &str, target: &str) -> Attach {
    Attach {
        name: name.into(),
        handle: if role == Role::Sender { SENDER } else { RECEIVER },
        role,
        snd_settle_mode: SenderSettleMode::Unsettled,
        rcv_settle_mode: ReceiverSettleMode::First,
        source: Some(Source::builder().address(source).build().into()),
        target: Some(Box::new(Target::builder().address(target).build().into())),
        unsettled: None,
        incomplete_unsettled: false,
        initial_delivery_count: None,
        max_message_size: None,
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
    }
}
