//! Carries the frames of any number of sessions over one socket.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use fe2o3_amqp::{
    frames::amqp::{Frame, FrameBody},
    types::performatives::{Close, End},
};
use futures::{Sink, SinkExt, Stream, StreamExt};
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Error, Socket, handshake};
use crate::{lock, timing::BROKER_SILENCE};

const TICK: Duration = Duration::from_secs(1);
/// Well within the four minutes after which Azure's load balancers forget a connection.
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(30);

/// Dropping it closes the socket.
pub struct Connection {
    shared: Arc<Shared>,
    last_channel: u16,
    frame_size: usize,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    outgoing: UnboundedSender<Frame>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By our channel. A session's window bounds what can wait for it.
    sessions: HashMap<u16, UnboundedSender<FrameBody>>,
    /// Ours, by the peer's.
    channels: HashMap<u16, u16>,
    channels_used: u32,
    /// For how long an answer has been due. It counts ticks, so that a paused process does not blame the peer.
    unanswered: Option<Duration>,
    ended: Option<Error>,
}

/// One session's part of a connection. Dropping it ends the session.
pub struct Channel {
    number: u16,
    pub frame_size: usize,
    incoming: UnboundedReceiver<FrameBody>,
    shared: Arc<Shared>,
}

impl Connection {
    pub async fn open(socket: Box<dyn Socket>, host: &str) -> Result<Self, Error> {
        let (frames, peer) = handshake::open(socket, host).await?;
        let allowed_silence = peer.idle_time_out.filter(|&millis| millis > 0).map(u64::from).map(Duration::from_millis);
        let heartbeat = allowed_silence.map_or(LONGEST_HEARTBEAT, |silence| LONGEST_HEARTBEAT.min(silence / 3));
        let (outgoing, to_write) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared { outgoing, state: Mutex::default() });
        let task = tokio::spawn({
            let (shared, (writer, reader)) = (shared.clone(), frames.split());
            async move {
                let Err(error) = tokio::select! {
                    ended = shared.read(reader) => ended,
                    ended = write(writer, to_write, heartbeat) => ended,
                    ended = shared.notice_silence() => ended,
                };
                shared.end(error);
            }
        });
        let (last_channel, frame_size) = (peer.channel_max.0, peer.max_frame_size.0 as usize);
        Ok(Self { shared, last_channel, frame_size, _task: AbortOnDropHandle::new(task) })
    }

    pub fn has_ended(&self) -> bool {
        lock(&self.shared.state).ended.is_some()
    }

    /// Whether a further session can begin. No channel is used twice, so none is confused with its last user.
    pub fn is_usable(&self) -> bool {
        let state = lock(&self.shared.state);
        state.ended.is_none() && state.channels_used <= self.last_channel.into()
    }

    pub(super) fn channel(&self) -> Result<Channel, Error> {
        let mut state = lock(&self.shared.state);
        state.ended.clone().map_or(Ok(()), Err)?;
        let number = u16::try_from(state.channels_used).ok().filter(|&number| number <= self.last_channel);
        let number = number.ok_or_else(|| Error::broken("the connection has no channel left"))?;
        let (sender, incoming) = mpsc::unbounded_channel();
        state.channels_used += 1;
        state.sessions.insert(number, sender);
        Ok(Channel { number, frame_size: self.frame_size, incoming, shared: self.shared.clone() })
    }

    /// Returns once the peer has handled all that was sent before.
    pub async fn close(&self) {
        let _ = self.shared.outgoing.send(Frame::new(0u16, FrameBody::Close(Close { error: None })));
        self.shared.outgoing.closed().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shared.end(Error::broken("the connection was closed"));
    }
}

impl Shared {
    async fn read<E: std::fmt::Display>(
        &self,
        mut frames: impl Stream<Item = Result<Frame, E>> + Unpin,
    ) -> Result<Infallible, Error> {
        loop {
            let frame = frames.next().await.ok_or_else(|| Error::broken("the broker closed the socket"))?;
            lock(&self.state).route(frame.map_err(Error::broken)?)?;
        }
    }

    async fn notice_silence(&self) -> Result<Infallible, Error> {
        loop {
            sleep(TICK).await;
            if let Some(waited) = &mut lock(&self.state).unanswered {
                *waited += TICK;
                if *waited > *BROKER_SILENCE {
                    return Err(Error::Silent);
                }
            }
        }
    }

    fn end(&self, error: Error) {
        let mut state = lock(&self.state);
        state.ended.get_or_insert(error);
        state.sessions.clear();
    }
}

impl State {
    fn route(&mut self, Frame { channel, body }: Frame) -> Result<(), Error> {
        self.unanswered = None;
        let ours = match &body {
            FrameBody::Close(close) => return Err(Error::of_peer(close.error.clone())),
            FrameBody::Empty => None,
            FrameBody::Begin(begin) => begin.remote_channel.inspect(|&ours| _ = self.channels.insert(channel, ours)),
            FrameBody::End(_) => self.channels.remove(&channel),
            _ => self.channels.get(&channel).copied(),
        };
        if let Some(session) = ours.and_then(|ours| self.sessions.get(&ours)) {
            let _ = session.send(body);
        }
        Ok(())
    }
}

async fn write<E: std::fmt::Display>(
    mut socket: impl Sink<Frame, Error = E> + Unpin,
    mut frames: UnboundedReceiver<Frame>,
    heartbeat: Duration,
) -> Result<Infallible, Error> {
    loop {
        let frame = timeout(heartbeat, frames.recv()).await.ok().flatten().unwrap_or_else(Frame::empty);
        socket.feed(frame).await.map_err(Error::broken)?;
        if frames.is_empty() {
            socket.flush().await.map_err(Error::broken)?;
        }
    }
}

impl Channel {
    /// If the connection has ended, [`Self::receive`] says so.
    pub fn send(&self, body: FrameBody) {
        let needs_answer = match &body {
            FrameBody::Flow(flow) => flow.echo,
            FrameBody::Disposition(disposition) => !disposition.settled,
            FrameBody::Begin(_) | FrameBody::Attach(_) | FrameBody::Transfer { .. } => true,
            _ => false,
        };
        if needs_answer {
            lock(&self.shared.state).unanswered.get_or_insert_default();
        }
        let _ = self.shared.outgoing.send(Frame::new(self.number, body));
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<FrameBody, Error> {
        let ended = || lock(&self.shared.state).ended.clone().unwrap_or(Error::Silent);
        self.incoming.recv().await.ok_or_else(ended)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.send(FrameBody::End(End { error: None }));
        lock(&self.shared.state).sessions.remove(&self.number);
    }
}
