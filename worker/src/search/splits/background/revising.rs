//! Takes each revision through the steps of `ledger::revising`. The first session does that, and all write the segments.
//!
//! Each step can be repeated, so another session goes on from the start.

use std::{collections::HashSet, convert::Infallible, sync::Arc};

use auditorium_split::Searcher;
use futures::future::join_all;
use tokio::time::sleep;

use super::{SessionState, left_bodies, sealing::BACKUP_WINDOW};
use crate::{
    message::time::Ticks,
    monitor::{Component, Fault},
    search::splits::{
        SplitEngine,
        archive::Catalogue,
        ledger::{Condition, Manifest, RevisionEntry, revising},
        off_runtime,
        searching::unreadable,
    },
    timing::ROUND,
};

impl SplitEngine {
    pub(super) async fn carry_out_revisions(&self, state: &SessionState) -> Infallible {
        let mut has_revisions = state.has_revisions;
        while has_revisions {
            let (manifest, catalogue) = self.await_catalogue().await;
            has_revisions = !manifest.revisions.is_empty();
            let is_known_to_all = manifest.sessions.values().all(|member| !manifest.is_outdated(member));
            if manifest.is_first(&state.session) && is_known_to_all {
                let steps = manifest.revisions.values().map(|entry| self.take_step(entry, &manifest, &catalogue));
                self.monitor.note(Component::Erasure, join_all(steps).await.into_iter().collect::<Result<(), _>>());
            }
            sleep(*ROUND / 2).await;
        }
        self.monitor.clear(Component::Erasure);
        std::future::pending().await
    }

    async fn take_step(&self, entry: &RevisionEntry, manifest: &Manifest, catalogue: &Catalogue) -> Result<(), Fault> {
        let now = Ticks::now();
        // What cannot be read cannot be written again without the records in question.
        manifest.gap(now).or_else(|| catalogue.gap(now)).filter(|_| entry.through.is_some()).map_or(Ok(()), Err)?;
        match (&entry.retention, entry.through) {
            (None, None) => {
                self.erasures.remember(entry.number).await?;
                revising::make_ready(&*self.ledger, manifest, entry.number).await;
            }
            (None, Some(_)) => {
                if self.holders_of_erased(manifest, catalogue).await?.is_empty() && self.await_settled(manifest).await {
                    self.remove_remains(entry.number).await?;
                }
            }
            (Some(_), _) if manifest.application() != Some(entry) => {}
            (Some(_), None) => {
                let mut live = manifest.visible().filter(|split| !split.has_expired(now.count()));
                match live.any(|split| manifest.predates_revision(split)) {
                    true => manifest.gap(now).map_or(Ok(()), Err)?,
                    false => revising::make_ready(&*self.ledger, manifest, entry.number).await,
                }
            }
            (Some(_), Some(through)) => {
                if catalogue.live(now).all(|listed| listed.number > through) && self.await_settled(manifest).await {
                    revising::withdraw(&*self.ledger, entry.number).await;
                }
            }
        }
        Ok(())
    }

    /// The ids of the splits, and the names of the segments, that have a row which is being erased. Those that queries
    /// no longer read count too, for as long as they are stored.
    pub(super) async fn holders_of_erased(
        &self,
        manifest: &Manifest,
        catalogue: &Catalogue,
    ) -> Result<HashSet<String>, Fault> {
        let (erased, swept) = (self.being_erased(manifest).await?, Ticks::now().before(self.clock_allowance()));
        if erased.is_empty() {
            return Ok(HashSet::new());
        }
        let searcher = Searcher {
            splits: manifest.splits.iter().filter(|split| split.is_readable()).cloned().collect(),
            segments: catalogue.live(swept).map(|listed| listed.segment.clone()).collect(),
            filters: Vec::new(),
            context: Arc::clone(&self.searcher_context),
            now: 0,
            erased,
            judge: None,
            is_cancelled: Box::new(|| false),
        };
        let holders = off_runtime(move || searcher.holders_of_erased()).await.map_err(unreadable)?;
        if holders.is_err() {
            self.mark_broken(&manifest.splits).await;
        }
        holders.map_err(|error| error.downcast().unwrap_or_else(unreadable))
    }

    /// Returns false if `manifest` no longer stands. Otherwise it waits until all of its segments are settled.
    async fn await_settled(&self, manifest: &Manifest) -> bool {
        let as_read = [Condition::SegmentsVersion(manifest.segments_version), Condition::Floor(manifest.floor)];
        if !self.ledger.confirm(&as_read).await {
            return false;
        }
        while self.ledger.manifest().await.segments.values().any(|entry| entry.number <= manifest.sealed) {
            sleep(*ROUND / 2).await;
        }
        true
    }

    /// Deletes what still has an erasure's bytes, now that no split or segment has: its documents, and whatever was
    /// replaced or never published.
    async fn remove_remains(&self, number: i64) -> Result<(), Fault> {
        let keys: Vec<_> = self.erasures.chosen_by(number).await?.into_iter().map(|(_, key)| key).collect();
        self.erasures.delete(&keys).await?;
        if !self.release_unlisted().await? {
            return Ok(());
        }
        self.archive.purge().await?;
        let (mut garbage, manifest) = (self.page_store.splits().await, self.ledger.manifest().await);
        let is_of_ended_session = |id: &str| !manifest.sessions.contains_key(auditorium_split::session_of(id));
        garbage.retain(|id| is_of_ended_session(id) && manifest.splits.iter().all(|split| split.id != *id));
        while self.page_store.splits().await.iter().any(|id| garbage.contains(id)) {
            sleep(*ROUND / 2).await;
        }
        revising::withdraw(&*self.ledger, number).await;
        Ok(())
    }

    /// Gives up the objects that ended sessions have written and that are no segment's. Returns false if the
    /// segments have changed meanwhile, or are not all known.
    pub(super) async fn release_unlisted(&self) -> Result<bool, Fault> {
        // In this order, so that the writer of each is in the manifest or has ended.
        let mut unlisted = self.archive.writers().await?;
        let (manifest, catalogue) = self.await_catalogue().await;
        // A manifest from a backup does not know the later segments, which may be all there is of their records.
        let is_behind = self.archive.entries(manifest.sealed + 1..=i64::MAX).await?.into_iter().next().is_some();
        for listed in catalogue.all() {
            unlisted.remove(&listed.segment.metadata.name);
        }
        for entry in manifest.segments.values() {
            unlisted.remove(&left_bodies::name(&entry.name));
        }
        unlisted.retain(|_, session| !manifest.sessions.contains_key(session));
        let mut as_read = vec![Condition::SegmentsVersion(manifest.segments_version)];
        as_read.extend(unlisted.values().map(|session| Condition::HasSession(session.clone(), false)));
        if is_behind || catalogue.gap(Ticks::now()).is_some() || !self.ledger.confirm(&as_read).await {
            return Ok(false);
        }
        for segment in unlisted.keys() {
            self.archive.release(segment, Ticks::now().after(BACKUP_WINDOW)).await;
        }
        Ok(true)
    }
}
