//! Notices another instance on the same database.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use auditorium_contract::choice::SearchEngine;
use mongodb::bson::DateTime;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::StorageSettings;
use crate::{
    monitor::{Component, Fault, Monitor, Reason, metrics::reading},
    store::{Store, workers::RunningWorker},
};

/// A worker has gone once this many looks in a row have seen no renewal. Looks count, so that an outage does not.
const QUIET_LOOKS: u32 = 6;
const RENEWALS_IN_A_RATE: usize = 5;
/// A stopping worker has better uses for its time.
const LEAVING_TIME: Duration = Duration::from_millis(500);

/// This worker's document among those of all workers.
pub struct Ownership {
    store: Store,
    own: RunningWorker,
    /// The lock keeps a renewal from following the removal.
    presence: Mutex<Presence>,
    /// How many messages it had stored at each of the last renewals.
    stored: Mutex<VecDeque<(Instant, u64)>>,
    monitor: Arc<Monitor>,
}

#[derive(PartialEq)]
enum Presence {
    NotYet,
    Listed,
    Left,
}

impl Ownership {
    pub(super) fn new(store: Store, settings: StorageSettings, engine: SearchEngine, monitor: Arc<Monitor>) -> Self {
        let indexed_bodies = match settings.blob_container {
            _ if !settings.search.bodies => "none".into(),
            Some(container) => format!("container {container}"),
            None => "database".into(),
        };
        let own = RunningWorker {
            id: RunningWorker::new_id(),
            instance: settings.instance_id.into(),
            engine: engine.to_string(),
            indexed_bodies,
            ingests: settings.ingests,
            troubles: Vec::new(),
            rate: None,
            backlog: None,
            renewed_at: DateTime::now(),
        };
        Self { store, own, presence: Mutex::new(Presence::NotYet), stored: Mutex::default(), monitor }
    }

    /// Says that this worker runs, and what is wrong with it.
    pub async fn renew(&self) -> Result<(), Fault> {
        let mut presence = self.presence.lock().await;
        if *presence == Presence::Left {
            return Ok(());
        }
        if std::mem::replace(&mut *presence, Presence::Listed) == Presence::NotYet {
            // Workers that are killed again and again would otherwise pile up.
            let _ = self.store.remove_worker(&self.own.id).await;
        }
        let troubles = self.monitor.troubles().into_iter();
        let troubles = troubles.map(|(component, fault)| (component.to_string(), fault.message)).collect();
        let (rate, backlog) = (self.rate().await, reading(&self.monitor.metrics.queue_backlog));
        self.store
            .renew_worker(&RunningWorker { troubles, rate, backlog, renewed_at: DateTime::now(), ..self.own.clone() })
            .await
    }

    async fn rate(&self) -> Option<f64> {
        let (mut earlier, stored) = (self.stored.lock().await, self.monitor.metrics.messages_stored.get());
        let rate = earlier.front().map(|(at, before)| (stored - before) as f64 / at.elapsed().as_secs_f64().max(1.0));
        earlier.push_back((Instant::now(), stored));
        if earlier.len() > RENEWALS_IN_A_RATE {
            earlier.pop_front();
        }
        rate
    }

    /// Removes the document, if the database lets it. One that stays is harmless.
    pub async fn leave(&self) {
        let leaving = async {
            if std::mem::replace(&mut *self.presence.lock().await, Presence::Left) == Presence::Listed {
                let _ = self.store.remove_worker(&self.own.id).await;
            }
        };
        let _ = timeout(LEAVING_TIME, leaving).await;
    }

    /// Counts this instance's other workers, and reports the other instances whose workers run.
    pub(super) async fn look(&self, renewals: &mut Renewals) -> Result<(), Fault> {
        let listed = self.store.listed_workers().await?;
        let running = renewals.running(&listed);
        let receivers =
            running.iter().filter(|it| it.ingests && it.instance == self.own.instance && it.id != self.own.id);
        let others = receivers.count();
        if self.monitor.other_receivers.swap(others, Ordering::Relaxed) != others {
            tracing::debug!(others, "the number of other workers that receive has changed");
        }
        self.monitor.note(Component::Ownership, shared_with(&self.own.instance, running).map_or(Ok(()), Err));
        Ok(())
    }

    /// Fails if a reindexing with these settings would take bodies out of another instance's searches.
    pub async fn check_reindexing(&self) -> Result<(), Fault> {
        let own = &self.own;
        let would_lose = |other: &RunningWorker| {
            let keeps_its_bodies = other.indexed_bodies == own.indexed_bodies
                || other.indexed_bodies == "none"
                || (other.indexed_bodies == "database" && own.indexed_bodies != "none");
            other.instance != own.instance && other.engine == own.engine && !keeps_its_bodies
        };
        let harmed = self.store.running_workers(would_lose).await?;
        shared_with(&own.instance, &harmed).map_or(Ok(()), Err)
    }
}

/// For each worker, its last renewal and how many looks ago that was seen.
#[derive(Default)]
pub(super) struct Renewals(HashMap<String, (DateTime, u32)>);

impl Renewals {
    fn running<'a>(&mut self, listed: &'a [RunningWorker]) -> Vec<&'a RunningWorker> {
        let quiet_looks = |worker: &RunningWorker| match self.0.get(&worker.id) {
            None => QUIET_LOOKS,
            Some(&(renewed_at, looks)) if renewed_at == worker.renewed_at => looks.saturating_add(1),
            Some(_) => 0,
        };
        self.0 = listed.iter().map(|worker| (worker.id.clone(), (worker.renewed_at, quiet_looks(worker)))).collect();
        listed.iter().filter(|worker| self.0.get(&worker.id).is_some_and(|(_, looks)| *looks < QUIET_LOOKS)).collect()
    }
}

/// What is wrong if any of these workers belongs to another instance than `own`.
pub(super) fn shared_with<'a>(own: &str, running: impl IntoIterator<Item = &'a RunningWorker>) -> Option<Fault> {
    let others: BTreeSet<_> = running.into_iter().map(|it| it.instance.as_str()).filter(|id| *id != own).collect();
    let others = others.into_iter().collect::<Vec<_>>().join(" and ");
    let message = format!(
        "the instance {own} shares its database with {others}, so their messages are mixed; give each its own Database/Name"
    );
    (!others.is_empty()).then(|| Fault::new(Reason::SharedDatabase, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_runs_from_its_first_renewal_until_it_has_been_quiet() {
        let mut renewals = Renewals::default();
        let mut runs = |millis| {
            let worker = RunningWorker {
                ingests: true,
                id: "worker/1".into(),
                instance: "other".into(),
                engine: "Worker".into(),
                indexed_bodies: "none".into(),
                troubles: Vec::new(),
                rate: None,
                backlog: None,
                renewed_at: DateTime::from_millis(millis),
            };
            if renewals.running(&[worker]).is_empty() { '-' } else { '+' }
        };
        assert_eq!([1, 1, 2, 2, 2, 2, 2, 2, 2, 3].map(&mut runs).iter().collect::<String>(), "--++++++-+");
    }
}
