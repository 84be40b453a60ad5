//! Asks the broker to renew locks.

use std::{sync::Arc, time::Duration};

use serde_amqp::Value;
use tokio::time::Instant;

use super::locks::{Due, Renewal};
use crate::{
    monitor::{Fault, Reason, unless},
    transport::service_bus::{
        client::Client,
        error::in_time,
        node::{Node, map},
    },
};

const MOST_IN_A_REQUEST: usize = 500;
/// Finding many lost locks takes many requests, and meanwhile other locks fall due.
const LONGEST_SEARCH: Duration = Duration::from_secs(2);

pub struct Renewer {
    client: Arc<Client>,
    queue: String,
    link_name: String,
    node: Option<Node>,
}

/// What came of one round.
pub struct Round {
    pub renewer: Renewer,
    pub began: Instant,
    pub outcomes: Vec<(u32, Renewal)>,
    pub fault: Option<Fault>,
}

impl Renewer {
    pub fn new(client: Arc<Client>, queue: String, link_name: String) -> Self {
        Self { client, queue, link_name, node: None }
    }

    /// One lost lock may fail a whole request, so such a request is halved until the lost ones stand alone.
    pub async fn renew(mut self, mut locks: Vec<Due>) -> Round {
        let (began, mut outcomes, mut fault) = (Instant::now(), Vec::new(), None);
        // A request goes to one partition.
        locks.sort_by_key(|lock| lock.partition);
        let partitions = locks.chunk_by(|one, next| one.partition == next.partition);
        let mut requests: Vec<_> = partitions.flat_map(|locks| locks.chunks(MOST_IN_A_REQUEST)).collect();
        while let Some(locks) = requests.pop() {
            let answer = match fault {
                Some(fault) => Err(fault),
                None => in_time(self.request(locks)).await,
            };
            fault = answer.clone().err();
            let outcome = match answer {
                Ok(Some(())) => Renewal::Renewed,
                Ok(None) if locks.len() == 1 => Renewal::Lost,
                Ok(None) if began.elapsed() < LONGEST_SEARCH => {
                    requests.extend(locks.chunks(locks.len().div_ceil(2)));
                    continue;
                }
                Ok(None) | Err(_) => Renewal::Failed,
            };
            outcomes.extend(locks.iter().map(|lock| (lock.id, outcome)));
        }
        Round { renewer: self, began, outcomes, fault }
    }

    /// `None` if a lock is lost.
    async fn request(&mut self, locks: &[Due]) -> Result<Option<()>, Fault> {
        let mut node = match self.node.take().and_then(|mut node| node.is_usable().then_some(node)) {
            Some(node) => node,
            None => Node::attach(&self.client.connection, &format!("{}/$management", self.queue)).await?,
        };
        let tokens = locks.iter().map(|lock| Value::Uuid(lock.token.into_bytes().into())).collect();
        let properties = [("operation", "com.microsoft:renew-lock"), ("associated-link-name", &self.link_name)];
        let reply = node.request(&properties, map([("lock-tokens", Value::Array(tokens))])).await;
        let reply = unless(Reason::Cancelled, reply)?;
        self.node = Some(node);
        Ok(reply.map(drop))
    }
}
