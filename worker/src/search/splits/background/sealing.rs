//! Makes segments of what `planning` has chosen, and publishes them in its place.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{
    SessionState,
    planning::{Planner, Sources},
    segment_writer::{SegmentWriter, Written, unwritable},
};
use crate::{
    message::time::Ticks,
    monitor::{Component, Fault, metrics::reading},
    search::retention::Application,
    search::splits::{
        SplitEngine,
        archive::Catalogue,
        ledger::{Manifest, SegmentEntry, sealing},
    },
    store::document::{binary, date},
    timing::ROUND,
};

/// A segment that has been replaced stays for this long, as a backup that is being taken may still name it.
pub const BACKUP_WINDOW: Duration = Duration::from_hours(24);
/// For how many rounds segments are left alone after a failure, so that they hold up no other work.
const RESTING_ROUNDS: u32 = 30;

/// With so many messages in the queue, ingestion needs the CPU.
const LONG_BACKLOG: i64 = 5000;
/// After writing segments again, a worker then leaves all segments alone for this many times as long.
const YIELDING: u32 = 4;

/// Which segments are left alone for now.
#[derive(Default)]
struct Rests {
    /// Those that could not be written again, each with when that was.
    failures: HashMap<i64, Instant>,
    /// All, until then.
    for_ingestion: Option<Instant>,
}

impl SplitEngine {
    pub(super) async fn seal_segments(&self, state: &SessionState) -> Infallible {
        let (mut rests, mut rounds, mut idle_rounds, mut revises_first) = (Rests::default(), 1, 0, false);
        loop {
            revises_first = !revises_first;
            let outcome = self.seal_next(state, &mut rests, idle_rounds, revises_first).await;
            idle_rounds = if outcome.is_none() { idle_rounds + 1 } else { 0 };
            rounds = match outcome {
                Some(true) => continue,
                // An attempt may write much before it fails.
                Some(false) => RESTING_ROUNDS.min(2 * rounds),
                None => 1,
            };
            // Under a cap, ingestion may be waiting for it.
            sleep(if outcome.is_none() && self.sealing.cap.is_some() { *ROUND / 4 } else { *ROUND * rounds }).await;
        }
    }

    /// Does one task, if there is any. Returns whether it has succeeded.
    async fn seal_next(
        &self,
        state: &SessionState,
        rests: &mut Rests,
        idle_rounds: usize,
        revises_first: bool,
    ) -> Option<bool> {
        if !self.archive.is_enabled() {
            return None;
        }
        let _memory = state.merge_memory.lock().await;
        let (manifest, catalogue) = self.await_catalogue().await;
        let catalogue = if catalogue.is_reviewed_in(idle_rounds) { catalogue } else { Arc::default() };
        rests.failures.retain(|_, at| at.elapsed() < *ROUND * RESTING_ROUNDS);
        let has_backlog = reading(&self.monitor.metrics.queue_backlog) > Some(LONG_BACKLOG);
        let (yields, began) = (has_backlog && rests.for_ingestion > Some(Instant::now()), Instant::now());
        let is_resting = |number| yields || rests.failures.contains_key(&number);
        // The erasure reports what fails here.
        let holders = self.holders_of_erased(&manifest, &catalogue).await.unwrap_or_else(|_| HashSet::new());
        let Some(sources) = self.planner(state, &manifest, &catalogue).next(is_resting, &holders, revises_first) else {
            if rests.failures.is_empty() {
                self.monitor.clear(Component::Archive);
            }
            return None;
        };
        let outcome = self.monitor.metrics.busy("archive", self.seal(state, &sources, &manifest)).await;
        match (&outcome, &sources) {
            (Ok(_), _) if rests.failures.is_empty() => self.monitor.clear(Component::Archive),
            (Ok(_), _) => {}
            (Err(_), Sources::Splits(splits)) if self.mark_broken(splits).await => {}
            (Err(fault), _) => self.monitor.pause_after(Component::Archive, fault, None).await,
        }
        if let Sources::Segments(_) = sources {
            rests.for_ingestion = Some(Instant::now() + began.elapsed() * YIELDING);
        }
        if outcome.is_err() {
            rests.failures.extend(sources.listed().into_iter().map(|listed| (listed.number, Instant::now())));
        }
        Some(outcome.is_ok())
    }

    pub(super) fn planner<'a>(
        &'a self,
        state: &'a SessionState,
        manifest: &'a Manifest,
        catalogue: &'a Catalogue,
    ) -> Planner<'a> {
        Planner { manifest, catalogue, session: &state.session, policy: &self.sealing, now: Ticks::now() }
    }

    /// Returns whether the new segments have taken the place of the sources.
    pub(super) async fn seal(
        &self,
        state: &SessionState,
        sources: &Sources,
        chosen_from: &Manifest,
    ) -> Result<bool, Fault> {
        let mut writer = SegmentWriter::new(self, &state.session.id, sources.until());
        let sealing = async {
            let lost = match sources {
                Sources::Splits(splits) => self.copy_splits(splits, &mut writer).await.map(|()| 0)?,
                Sources::Segments(segments) => {
                    // To ask for a rebuild is to accept what was lost before.
                    let unaccepted = segments.iter().filter(|listed| listed.number > chosen_from.rebuild_through);
                    let earlier: usize = unaccepted.map(|listed| listed.segment.metadata.lost_rows).sum();
                    let application = application_to(sources, chosen_from);
                    let application = application.map(|(json, at)| Application::read(json, at)).transpose()?;
                    earlier + self.copy_segments(segments, application.as_ref(), &mut writer).await?
                }
                Sources::Filter(sources) => sources.write(&mut writer).await.map(|()| 0)?,
                Sources::Evicted(segments) => self.leave_bodies(segments, &mut writer).await.map(|()| 0)?,
            };
            let (segments, left_bodies) = writer.finish(lost > 0).await?;
            let entries = self.entries(state, sources, segments, left_bodies, lost)?;
            let is_published = self.publish_segments(state, sources, chosen_from, &entries).await;
            if is_published {
                self.release_sources(sources, lost).await;
            }
            Ok(is_published)
        };
        let is_published = sealing.await;
        if is_published != Ok(true) {
            writer.discard().await;
        }
        is_published
    }

    /// They get their numbers when they are published. What is said of all goes with the first.
    fn entries(
        &self,
        state: &SessionState,
        sources: &Sources,
        segments: Vec<Written>,
        mut left_bodies: Option<[i64; 2]>,
        mut lost: usize,
    ) -> Result<Vec<SegmentEntry>, Fault> {
        let mut replaces: Vec<_> = sources.replaced().iter().map(|listed| listed.number).collect();
        let entry = |Written { mut metadata, until, body_bytes }| {
            metadata.lost_rows = std::mem::take(&mut lost);
            Ok(SegmentEntry {
                number: 0,
                session: state.session.id.to_string(),
                rows: metadata.rows as i64,
                bytes: metadata.bytes as i64,
                until: date(until),
                replaces: std::mem::take(&mut replaces),
                has_documents: matches!(sources, Sources::Splits(_)),
                segment: Some(binary(metadata.to_bytes().map_err(unwritable)?)),
                name: metadata.name,
                stored: sources.stored(&self.sealing),
                body_bytes: body_bytes as i64,
                left_bodies: left_bodies.take(),
            })
        };
        segments.into_iter().map(entry).collect()
    }

    /// Returns false only if they are not published, and never will be.
    async fn publish_segments(
        &self,
        state: &SessionState,
        sources: &Sources,
        chosen_from: &Manifest,
        entries: &[SegmentEntry],
    ) -> bool {
        let (ledger, mut has_tried) = (&*self.ledger, false);
        loop {
            let (manifest, catalogue) = self.await_catalogue().await;
            let is_own =
                |entry: &SegmentEntry| catalogue.all().any(|listed| listed.segment.metadata.name == entry.name);
            let is_member = manifest.sessions.get(&*state.session.id).is_some_and(|member| !member.evicted);
            let may_write = is_member
                && manifest.generation == state.session.generation
                && manifest.floor == chosen_from.floor
                && application_to(sources, &manifest) == application_to(sources, chosen_from);
            let is_published = entries.iter().any(is_own);
            if !is_published && may_write && can_be_replaced(sources, &manifest, &catalogue) {
                sealing::publish(ledger, &state.session, &manifest, sources.splits(), entries).await;
                has_tried = true;
            } else if !has_tried || sealing::confirm(ledger, &manifest).await {
                return is_published;
            }
        }
    }

    async fn release_sources(&self, sources: &Sources, lost: usize) {
        self.monitor.metrics.messages_sealed.inc_by(sources.young_rows() as u64);
        if lost > 0 {
            // The segments may be all that is left of those.
            return tracing::error!(lost, "sealed messages are damaged, and cannot be read");
        }
        for listed in sources.replaced() {
            // A filter that a backup lacks is made again.
            let kept_for = if listed.is_filter() || matches!(sources, Sources::Evicted(_)) {
                Duration::ZERO
            } else {
                BACKUP_WINDOW
            };
            self.archive.release(&listed.segment.metadata.name, Ticks::now().after(kept_for)).await;
        }
    }
}

fn can_be_replaced(sources: &Sources, manifest: &Manifest, catalogue: &Catalogue) -> bool {
    sources.splits().iter().all(|split| manifest.may_seal(split) && manifest.splits.iter().any(|it| it.id == split.id))
        && sources.replaced().iter().all(|source| catalogue.all().any(|it| it.number == source.number))
}

/// The retention that these sources are still to get, and when that was asked for.
fn application_to<'a>(sources: &Sources, manifest: &'a Manifest) -> Option<(&'a str, i64)> {
    let (Sources::Segments(segments), application) = (sources, manifest.application()?) else { return None };
    let is_due = segments.iter().any(|listed| Some(listed.number) <= application.through);
    application.retention.as_deref().filter(|_| is_due).map(|json| (json, application.accepted_at))
}
