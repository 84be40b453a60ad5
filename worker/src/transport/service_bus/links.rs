//! The links for sending and for peeking. They share one connection, and are kept for their next use.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use serde_amqp::Value;

use super::{
    amqp::{
        Session,
        value::{Values, section},
    },
    client::{Access, Client, Endpoint},
    encode::encode,
    error::in_time,
    node::{Node, map},
};
use crate::{
    lock,
    monitor::{Fault, Reason},
    transport::Outgoing,
};

/// Headers name destinations, so there can be any number of them.
const MOST_IDLE: usize = 32;

pub struct Links {
    endpoint: Arc<Endpoint>,
    client: tokio::sync::Mutex<Option<Arc<Client>>>,
    senders: Idle<Session>,
    nodes: Idle<Node>,
}

/// Each link with its queue. One is taken out while it is used, so a cancelled use leaves nothing half done behind.
struct Idle<T>(Mutex<Vec<(String, T, Access)>>);

impl<T> Idle<T> {
    /// The broker ends links that were unused for long. Those are dropped without a word.
    fn take(&self, queue: &str, is_usable: impl Fn(&mut T) -> bool) -> Option<(T, Access)> {
        let mut idle = lock(&self.0);
        idle.retain_mut(|(_, link, _)| is_usable(link));
        let place = idle.iter().rposition(|(own, ..)| own == queue)?;
        let (_, link, access) = idle.remove(place);
        Some((link, access))
    }

    fn keep(&self, queue: &str, (link, access): (T, Access)) {
        let mut idle = lock(&self.0);
        if idle.len() == MOST_IDLE {
            idle.remove(0);
        }
        idle.push((queue.into(), link, access));
    }
}

impl Links {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, client: None.into(), senders: Idle(Mutex::default()), nodes: Idle(Mutex::default()) }
    }

    async fn access(&self, queue: &str) -> Result<Access, Fault> {
        let client = match &mut *self.client.lock().await {
            Some(client) if client.connection.is_usable() => client.clone(),
            slot => slot.insert(self.endpoint.connect().await?).clone(),
        };
        client.access(queue).await
    }

    /// With no messages, it only shows that sending is allowed.
    pub async fn send(&self, queue: &str, messages: &[&Outgoing]) -> Result<(), Fault> {
        let mut payloads = messages.iter().copied().map(encode).collect::<Result<Vec<_>, _>>()?;
        loop {
            match self.endpoint.throttle.after(in_time(self.send_once(queue, &mut payloads))).await {
                // The caller would try all again, and a batch above the allowance would never get through.
                Err(fault) if fault.reason == Reason::Overloaded && payloads.len() < messages.len() => {}
                outcome => return outcome,
            }
        }
    }

    /// Leaves in `payloads` those that the broker has not taken.
    async fn send_once(&self, queue: &str, payloads: &mut Vec<Bytes>) -> Result<(), Fault> {
        let (mut session, access) = match self.senders.take(queue, Session::is_usable) {
            Some(idle) => idle,
            None => {
                let access = self.access(queue).await?;
                let mut session = Session::begin(&access.client.connection, 0, 0).await?;
                session.attach_sender(queue).await?;
                (session, access)
            }
        };
        let largest = session.largest_to_send().unwrap_or(u64::MAX);
        if payloads.iter().any(|payload| payload.len() as u64 > largest) {
            self.senders.keep(queue, (session, access));
            let message = format_args!("a message exceeds the {largest} bytes that the queue {queue} takes");
            return Err(Fault::new(Reason::Unsendable, message));
        }
        let outcomes = session.send(payloads).await?;
        self.senders.keep(queue, (session, access));
        let mut refusals = outcomes.iter().map(Result::is_err);
        payloads.retain(|_| refusals.next().unwrap_or(true));
        Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
    }

    /// The sequence number of the first message that has this one or a later one.
    pub async fn peek(&self, queue: &str, from: i64) -> Result<Option<i64>, Fault> {
        let peeking = async {
            let (mut node, access) = match self.nodes.take(queue, Node::is_usable) {
                Some(idle) => idle,
                None => {
                    let access = self.access(queue).await?;
                    (Node::attach(&access.client.connection, &format!("{queue}/$management")).await?, access)
                }
            };
            let body = map([("from-sequence-number", Value::Long(from)), ("message-count", Value::Int(1))]);
            let reply = node.request(&[("operation", "com.microsoft:peek-message")], body).await?;
            self.nodes.keep(queue, (node, access));
            Ok(reply)
        };
        let reply = self.endpoint.throttle.after(in_time(peeking)).await?;
        let message = reply.body().and_then(|body| body.get("messages")?.items().next()?.get("message")?.binary());
        let annotations = message.and_then(|message| Values(message).section(section::ANNOTATIONS));
        Ok(annotations.and_then(|it| it.get("x-opt-sequence-number")?.integer()?.try_into().ok()))
    }
}
