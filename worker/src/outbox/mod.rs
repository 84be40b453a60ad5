//! What the instance sends: forwarded messages, retry acknowledgements, new endpoints and custom checks.

mod checks;
mod compose;
pub(crate) mod refusals;
mod space;

use std::{slice, sync::Arc, time::Duration};

use quick_cache::sync::Cache;
use tokio::time::{Instant, timeout};
use twox_hash::XxHash3_64;

use self::compose::Primary;
use crate::{
    message::{
        Audit,
        fields::{Endpoint, Fields},
        time::Ticks,
    },
    monitor::{Component, Fault, Monitor, Reason},
    transport::{Outgoing, Transport},
};

const REMEMBERED_ENDPOINTS: usize = 20_000;
/// News for the primary must not hold up ingestion, as when the broker blocks publishers until it is drained.
const NEWS_TIMEOUT: Duration = Duration::from_secs(3);
const NEWS_RETRY: Duration = Duration::from_mins(1);

/// Where an instance sends to.
pub(crate) struct OutboxSettings<'a> {
    pub instance_name: &'a str,
    /// Present if messages are forwarded.
    pub log_queue: Option<&'a str>,
    /// The address of the ServiceControl primary.
    pub primary: Option<&'a str>,
    /// The percentage of the database's disk that should be free.
    pub least_free_disk: u32,
}

/// Sends for one worker.
pub struct Outbox {
    transport: Arc<dyn Transport>,
    log_queue: Option<String>,
    primary: Option<Primary>,
    least_free_disk: u32,
    /// The endpoints seen, each with the time for another attempt if announcing it failed.
    announced: Cache<u64, Option<Instant>>,
    monitor: Arc<Monitor>,
}

impl Outbox {
    /// Nothing connects yet.
    pub(crate) fn with_settings(
        transport: Arc<dyn Transport>,
        settings: OutboxSettings,
        monitor: Arc<Monitor>,
    ) -> Self {
        let primary = settings.primary.map(|address| Primary::new(transport.queue_of(address), settings.instance_name));
        let log_queue = settings.log_queue.map(str::to_owned);
        Self {
            transport,
            log_queue,
            primary,
            least_free_disk: settings.least_free_disk,
            announced: Cache::new(REMEMBERED_ENDPOINTS),
            monitor,
        }
    }

    /// Sends the empty message that shows whether forwarding can work.
    pub async fn probe(&self) -> Result<(), Fault> {
        let Some(log_queue) = &self.log_queue else { return Ok(()) };
        self.transport.send(&[compose::probe(log_queue)]).await
    }

    /// Sends what follows from these messages being stored, however long the broker is down.
    pub async fn follow_up(&self, stored: &[(&Audit, Fields<'_>)]) {
        let now = Ticks::now();
        let endpoints = stored.iter().flat_map(|(_, fields)| [fields.sending_endpoint, fields.receiving_endpoint]);
        self.announce(endpoints.flatten().collect(), now).await;

        let acknowledgements =
            stored.iter().filter_map(|(audit, _)| compose::retry_acknowledgement(&audit.record.headers, now));
        // A header names their queue, so its absence is no outage.
        let hopeless = [Reason::Unsendable, Reason::QueueNotFound, Reason::NameTooLong, Reason::AccessRefused];
        self.deliver("retry_acknowledgement", acknowledgements.collect(), &hopeless).await;

        if let Some(log_queue) = &self.log_queue {
            let forwards = stored.iter().map(|(audit, fields)| compose::forward(audit.message(), fields, log_queue));
            self.deliver("forward", forwards.collect(), &[Reason::Unsendable]).await;
        }
    }

    /// Insists, except with a message that fails for one of the `hopeless` reasons when it is sent alone.
    async fn deliver(&self, kind: &str, messages: Vec<Outgoing>, hopeless: &[Reason]) {
        if messages.is_empty() || self.insist(kind, &messages, hopeless).await.is_ok() {
            return;
        }
        for outgoing in &messages {
            if let Err(fault) = self.insist(kind, slice::from_ref(outgoing), hopeless).await {
                self.monitor.metrics.messages_unsent.with_label_values(&[kind]).inc();
                tracing::warn!(
                    kind,
                    reason = %fault.reason,
                    "the message is stored, but what follows from it cannot be sent: {fault}"
                );
            }
        }
    }

    async fn insist(&self, kind: &str, messages: &[Outgoing], hopeless: &[Reason]) -> Result<(), Fault> {
        let attempt = || async {
            match self.send(kind, messages).await {
                Err(fault) if !hopeless.contains(&fault.reason) => Err(fault),
                settled => Ok(settled),
            }
        };
        self.monitor.insist(Component::Sending, attempt).await
    }

    async fn announce(&self, endpoints: Vec<Endpoint<'_>>, now: Ticks) {
        let Some(primary) = &self.primary else { return };
        let (mut keys, mut commands) = (Vec::new(), Vec::new());
        for endpoint in endpoints.into_iter().filter(|endpoint| !endpoint.host_id.is_nil()) {
            let (high, low) = endpoint.host_id.as_u64_pair();
            let key = XxHash3_64::oneshot_with_seed(high ^ low.rotate_left(17), endpoint.name.as_bytes());
            if self.announced.get(&key).is_none_or(|retry| retry.is_some_and(|retry| retry <= Instant::now())) {
                self.announced.insert(key, None);
                keys.push(key);
                commands.push(primary.new_endpoint(endpoint, now));
            }
        }
        if !commands.is_empty() && !self.tell_primary("new_endpoint", &commands).await {
            keys.into_iter().for_each(|key| self.announced.insert(key, Some(Instant::now() + NEWS_RETRY)));
        }
    }

    /// Makes one brief attempt, and returns whether it succeeded.
    async fn tell_primary(&self, kind: &str, messages: &[Outgoing]) -> bool {
        let too_slow =
            |_| Fault::new(Reason::Timeout, "the broker is slow to take messages for ServiceControlQueueAddress");
        let outcome = timeout(NEWS_TIMEOUT, self.send(kind, messages)).await.map_err(too_slow).flatten();
        if outcome.is_err() {
            self.monitor.metrics.messages_unsent.with_label_values(&[kind]).inc_by(messages.len() as u64);
        }
        self.monitor.note(Component::Primary, outcome).is_some()
    }

    async fn send(&self, kind: &str, messages: &[Outgoing]) -> Result<(), Fault> {
        self.transport.send(messages).await?;
        self.monitor.metrics.messages_sent.with_label_values(&[kind]).inc_by(messages.len() as u64);
        Ok(())
    }
}
