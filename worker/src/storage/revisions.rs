//! Accepts erasures and applications of the retention, and sees each to its end.
//!
//! The engine deals with the records. One worker at a time goes through what has no index, and notes what is done.

use std::{collections::HashSet, time::Duration};

use auditorium_contract::choice::SearchEngine;
use tokio::time::{Instant, sleep};

use super::Storage;
use crate::{
    message::{ids::StorageKey, time::Ticks},
    monitor::{Component, Fault},
    search::{coverage, splits},
    store::{Deadline, Lease, revisions::Revision},
    timing::ROUND,
};

const ROUNDS_IN_A_LEASE: u32 = 10;
/// An erasure needs its own hashes, so they must outlast it through any outage.
const LEAST_REMEMBERED: Duration = Duration::from_hours(30 * 24);

impl Storage {
    /// Why what is stored cannot be revised at present, if it cannot.
    pub(crate) async fn obstacle_to_revising(&self) -> Result<Option<String>, Fault> {
        if !self.store.has_segments() {
            return Ok(Some("the database is in format 1; set StorageFormat to 2".into()));
        }
        let engine = self.engine.writes_as();
        if engine != SearchEngine::Worker {
            let indexed_until = coverage::written_until(&self.store, SearchEngine::Worker).await?;
            if indexed_until.is_some_and(|until| until.timestamp_millis() > Ticks::now().unix_millis())
                || splits::sealed_messages(&self.store).await? > 0
            {
                return Ok(Some(format!("SearchEngine={engine} cannot change what SearchEngine=Worker has stored")));
            }
        }
        Ok(self.coverage.gap().await?.or(self.engine.gap().await?).map(|gap| gap.message))
    }

    /// Whether an erasure must wait for a retention that is being applied. That copies bodies, and an erasure would
    /// leave the copies behind. The engines without segments also do one thing at a time.
    pub(crate) async fn is_too_busy_to_erase(&self) -> Result<bool, Fault> {
        let is_exclusive = self.blobs.is_some() || self.engine.writes_as() != SearchEngine::Worker;
        Ok(is_exclusive && self.store.last_application().await?.is_some_and(|last| !last.is_done))
    }

    /// Returns once it is sure to be carried out. An erasure's messages are `chosen`.
    pub(crate) async fn accept(&self, revision: Revision, chosen: &[(i64, StorageKey)]) -> Result<Revision, Fault> {
        let remembered_until = Ticks::new(revision.accepted_at).after(self.retention.longest().max(LEAST_REMEMBERED));
        self.store.prepare_to_erase(chosen.iter().map(|(_, key)| key.parts().0).max().unwrap_or_default()).await?;
        let revision = Revision { remembered_until: remembered_until.count(), ..revision };
        let revision = self.store.accept(revision, chosen).await?;
        // If this fails, the work in the background does it.
        let _ = self.begin_revisions().await;
        Ok(revision)
    }

    /// Whether a record that is asked for by its key must not be shown.
    pub(crate) async fn is_erased(&self, key: StorageKey, deadline: Deadline) -> Result<bool, Fault> {
        Ok(self.engine.is_being_erased(key, deadline).await? || !self.store.erased_among(&[key]).await?.is_empty())
    }

    /// Returns those that are not done.
    async fn begin_revisions(&self) -> Result<Vec<Revision>, Fault> {
        let open = self.store.open_revisions().await?;
        for revision in &open {
            self.engine.begin_revision(revision).await?;
        }
        Ok(open)
    }

    /// For a command that stores messages for long, and has no housekeeping.
    pub(crate) async fn while_learning_of_erasures<T>(&self, work: impl Future<Output = T>) -> T {
        let learning = async {
            loop {
                sleep(*ROUND).await;
                let _ = self.store.look_for_erasures().await;
            }
        };
        tokio::select! { outcome = work => outcome, never = learning => never }
    }

    pub(super) async fn run_revisions(&self) {
        let lease = Lease::new(self.store.clone(), "revisions", *ROUND * ROUNDS_IN_A_LEASE);
        let (mut with_records_done, mut has_failed) = (HashSet::new(), false);
        loop {
            sleep(*ROUND).await;
            let is_due = async {
                Ok::<_, Fault>(
                    self.store.look_for_erasures().await?
                        && self.store.has_open_revision().await?
                        && lease.hold().await?,
                )
            };
            let outcome = match is_due.await {
                Ok(true) => lease.during(self.advance_revisions(&mut with_records_done)).await.unwrap_or(Ok(())),
                // The write path reports an outage.
                Ok(false) | Err(_) => Ok(()),
            };
            // The engine reports its own part.
            if std::mem::replace(&mut has_failed, outcome.is_err()) || has_failed {
                self.monitor.note(Component::Erasure, outcome);
            }
        }
    }

    async fn advance_revisions(&self, with_records_done: &mut HashSet<i64>) -> Result<(), Fault> {
        for mut revision in self.begin_revisions().await? {
            let began = Instant::now();
            while !revision.scan.is_scanned && began.elapsed() < *ROUND * 2 {
                self.revise_unindexed(&mut revision).await?;
                self.store.note_scan(&revision).await?;
            }
            if with_records_done.contains(&revision.number) || self.engine.revise(&revision).await? {
                with_records_done.insert(revision.number);
                if revision.scan.is_scanned {
                    self.finish(&revision).await?;
                }
            }
        }
        Ok(())
    }

    async fn finish(&self, revision: &Revision) -> Result<(), Fault> {
        if let Some(json) = &revision.retention {
            self.store.remember_erased_until(Ticks::new(revision.remembered_until)).await?;
            self.note_applied(json).await?;
        }
        self.store.finish_revision(revision).await?;
        let what = if revision.retention.is_some() { "applied the retention" } else { "erased" };
        tracing::info!(id = revision.number, messages = revision.matched, by = revision.by, "{what}");
        Ok(())
    }
}
