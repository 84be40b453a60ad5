//! What follows a segment's publication: it is seen by all, enters the catalogue, and its documents are deleted.
//! In the end it expires.

use std::{convert::Infallible, sync::Arc};

use auditorium_split::{RecordScan, Segment};
use tokio::time::sleep;

use super::SessionState;
use crate::{
    lock,
    message::{ids::StorageKey, time::Ticks},
    monitor::{Component, Fault},
    search::splits::{
        SplitEngine,
        archive::{Catalogue, unreadable},
        ledger::{Manifest, SegmentEntry, sealing},
    },
    timing::ROUND,
};

const ROUNDS_BETWEEN_SWEEPS: u32 = 5;

impl SplitEngine {
    /// The present manifest and its catalogue, however long the database is down.
    pub(in crate::search::splits) async fn await_catalogue(&self) -> (Manifest, Arc<Catalogue>) {
        self.monitor.insist(Component::Indexing, || self.catalogue.await_current(&*self.ledger)).await
    }

    /// Each round, notes which segments the session has seen.
    pub(super) async fn watch_segments(&self, state: &SessionState) -> Infallible {
        let mut round = 0;
        loop {
            let (manifest, catalogue) = self.await_catalogue().await;
            let lag = self.archive.is_enabled().then(|| self.sealing.lag(&manifest, Ticks::now()));
            self.monitor.metrics.archive_lag.set(lag.unwrap_or_default().as_secs_f64());
            if catalogue.is_reviewed_in(round) {
                self.show_archive(&catalogue);
                self.show_usage(self.planner(state, &manifest, &catalogue));
            }
            round += 1;
            let seen = manifest.sessions.get(&*state.session.id).and_then(|member| member.seen);
            // Before the note, as the documents may go at once after it.
            *lock(&state.catalogue) = catalogue;
            if seen.is_some_and(|seen| seen < manifest.sealed) {
                sealing::acknowledge(&*self.ledger, &state.session, &manifest).await;
            }
            sleep(*ROUND).await;
        }
    }

    fn show_archive(&self, catalogue: &Catalogue) {
        let (metrics, now) = (&self.monitor.metrics, Ticks::now());
        let stored = || catalogue.live(now).chain(catalogue.filters(now)).map(|listed| &listed.segment.metadata);
        metrics.archive_segments.set(catalogue.live(now).count() as i64);
        metrics.archive_messages.set(stored().map(|it| it.rows as i64).sum());
        metrics.archive_bytes.set(stored().map(|it| it.bytes as i64).sum());
    }

    /// A session settles the segments that it has published, and a share of those whose sessions have ended.
    pub(super) async fn settle_segments(&self, state: &SessionState) -> Infallible {
        loop {
            sleep(*ROUND / 2).await;
            if !self.archive.is_enabled() {
                continue;
            }
            let manifest = self.ledger.manifest().await;
            let is_ours = |entry: &&SegmentEntry| match manifest.sessions.contains_key(&entry.session) {
                true => entry.session == *state.session.id,
                false => manifest.is_share_of(&state.session, entry.number as u64),
            };
            let mut entries: Vec<_> = manifest.segments.values().filter(is_ours).collect();
            entries.sort_by_key(|entry| entry.number);
            for entry in entries {
                self.settle(entry, &manifest).await;
            }
        }
    }

    async fn settle(&self, entry: &SegmentEntry, manifest: &Manifest) {
        if !sealing::is_seen_by_all(&*self.ledger, manifest, entry).await {
            return;
        }
        // First, so that the segment is not forgotten even if the manifest is lost.
        self.archive.enter(entry).await;
        if let Some(Ok(metadata)) = entry.metadata().filter(|_| entry.has_documents) {
            let segment = self.catalogue.open(metadata);
            self.monitor.insist(Component::Archive, || self.delete_documents(&segment, entry.until())).await;
        }
        if let (Some(Ok(metadata)), Some(check)) = (entry.metadata(), entry.left_bodies) {
            self.monitor.insist(Component::Archive, || self.blank_left_bodies(&metadata, check)).await;
        }
        sealing::settle(&*self.ledger, entry.number).await;
    }

    async fn delete_documents(&self, segment: &Segment, until: Ticks) -> Result<(), Fault> {
        // Its objects may be gone, and the database deletes its documents by itself.
        if until <= Ticks::now() {
            return Ok(());
        }
        let mut scan = RecordScan::new(segment).await.map_err(unreadable)?;
        loop {
            let keys: Vec<_> = scan.next_keys().await.map_err(unreadable)?.into_iter().map(StorageKey).collect();
            if keys.is_empty() {
                return Ok(());
            }
            self.records.delete(&keys, until).await;
        }
    }

    /// The first session deletes what has expired, or has been replaced or given up.
    pub(super) async fn sweep_archive(&self, state: &SessionState) -> Infallible {
        loop {
            sleep(*ROUND * ROUNDS_BETWEEN_SWEEPS).await;
            let swept = match self.archive.is_enabled() && self.ledger.manifest().await.is_first(&state.session) {
                true => self.archive.sweep(Ticks::now().before(self.clock_allowance())).await,
                false => Ok(()),
            };
            self.monitor.note(Component::ArchiveExpiry, swept);
        }
    }
}
