//! Makes segments of what `planning` has chosen, and publishes them in its place.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use auditorium_split::SegmentMetadata;
use tokio::time::{Instant, sleep};

use super::{
    SessionState,
    planning::{self, Sources},
    segment_writer::{SegmentWriter, unwritable},
};
use crate::{
    message::time::Ticks,
    monitor::{Component, Fault},
    search::splits::{
        SplitEngine,
        archive::Catalogue,
        ledger::{Manifest, SegmentEntry, sealing},
    },
    store::document::{binary, date},
    timing::ROUND,
};

/// A segment that has been replaced stays for this long, as a backup that is being taken may still name it.
const BACKUP_WINDOW: Duration = Duration::from_hours(24);
/// For how many rounds segments are left alone after a failure, so that they hold up no other work.
const RESTING_ROUNDS: u32 = 30;

/// The segments that could not be written again, each with when that was.
#[derive(Default)]
struct Failures(HashMap<i64, Instant>);

impl SplitEngine {
    pub(super) async fn seal_segments(&self, state: &SessionState) -> Infallible {
        let (mut failures, mut rounds, mut idle_rounds) = (Failures::default(), 1, 0);
        loop {
            let outcome = self.seal_next(state, &mut failures, idle_rounds).await;
            idle_rounds = if outcome.is_none() { idle_rounds + 1 } else { 0 };
            rounds = match outcome {
                Some(true) => continue,
                // An attempt may write much before it fails.
                Some(false) => RESTING_ROUNDS.min(2 * rounds),
                None => 1,
            };
            sleep(*ROUND * rounds).await;
        }
    }

    /// Does one task, if there is any. Returns whether it has succeeded.
    async fn seal_next(&self, state: &SessionState, failures: &mut Failures, idle_rounds: usize) -> Option<bool> {
        if !self.archive.is_enabled() {
            return None;
        }
        let _memory = state.merge_memory.lock().await;
        let (manifest, catalogue) = self.await_catalogue().await;
        let catalogue = if catalogue.is_reviewed_in(idle_rounds) { catalogue } else { Arc::default() };
        failures.0.retain(|_, at| at.elapsed() < *ROUND * RESTING_ROUNDS);
        let is_resting = |number| failures.0.contains_key(&number);
        let next =
            planning::next_sources((&manifest, &catalogue), &state.session, self.sealing, is_resting, Ticks::now());
        let Some(sources) = next else {
            if failures.0.is_empty() {
                self.monitor.clear(Component::Archive);
            }
            return None;
        };
        let outcome = self.monitor.metrics.busy("archive", self.seal(state, &sources, &manifest)).await;
        match (&outcome, &sources) {
            (Ok(()), _) if failures.0.is_empty() => self.monitor.clear(Component::Archive),
            (Ok(()), _) => {}
            (Err(_), Sources::Splits(splits)) if self.mark_broken(splits).await => {}
            (Err(fault), _) => self.monitor.pause_after(Component::Archive, fault, None).await,
        }
        if outcome.is_err() {
            failures.0.extend(sources.listed().into_iter().map(|listed| (listed.number, Instant::now())));
        }
        Some(outcome.is_ok())
    }

    async fn seal(&self, state: &SessionState, sources: &Sources, chosen_from: &Manifest) -> Result<(), Fault> {
        let mut writer = SegmentWriter::new(self, sources);
        let sealing = async {
            let lost = match sources {
                Sources::Splits(splits) => self.copy_splits(splits, &mut writer).await.map(|()| 0)?,
                Sources::Segments(segments) => {
                    // To ask for a rebuild is to accept what was lost before.
                    let unaccepted = segments.iter().filter(|listed| listed.number > chosen_from.rebuild_through);
                    let earlier: usize = unaccepted.map(|listed| listed.segment.metadata.lost_rows).sum();
                    earlier + self.copy_segments(segments, &mut writer).await?
                }
                Sources::Filter(sources) => sources.write(&mut writer).await.map(|()| 0)?,
            };
            let entries = entries(state, sources, writer.finish().await?, lost)?;
            let is_published = self.publish_segments(state, sources, chosen_from.floor, &entries).await;
            if is_published {
                self.release_sources(sources, lost).await;
            }
            Ok(is_published)
        };
        let is_published = sealing.await;
        if is_published != Ok(true) {
            writer.discard().await;
        }
        is_published.map(drop)
    }

    /// Returns false only if they are not published, and never will be.
    async fn publish_segments(
        &self,
        state: &SessionState,
        sources: &Sources,
        floor: i64,
        entries: &[SegmentEntry],
    ) -> bool {
        let (ledger, mut has_tried) = (&*self.ledger, false);
        loop {
            let (manifest, catalogue) = self.await_catalogue().await;
            let is_own =
                |entry: &SegmentEntry| catalogue.all().any(|listed| listed.segment.metadata.name == entry.name);
            let is_member = manifest.sessions.get(&*state.session.id).is_some_and(|member| !member.evicted);
            let may_write = is_member && manifest.generation == state.session.generation && manifest.floor == floor;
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
            let kept_for = if listed.is_filter() { Duration::ZERO } else { BACKUP_WINDOW };
            self.archive.release(&listed.segment.metadata.name, Ticks::now().after(kept_for)).await;
        }
    }
}

fn can_be_replaced(sources: &Sources, manifest: &Manifest, catalogue: &Catalogue) -> bool {
    sources.splits().iter().all(|split| manifest.may_seal(split) && manifest.splits.iter().any(|it| it.id == split.id))
        && sources.replaced().iter().all(|source| catalogue.all().any(|it| it.number == source.number))
}

/// They get their numbers when they are published.
fn entries(
    state: &SessionState,
    sources: &Sources,
    segments: Vec<SegmentMetadata>,
    mut lost: usize,
) -> Result<Vec<SegmentEntry>, Fault> {
    let mut replaces: Vec<_> = sources.replaced().iter().map(|listed| listed.number).collect();
    let entry = |mut segment: SegmentMetadata| {
        segment.lost_rows = std::mem::take(&mut lost);
        Ok(SegmentEntry {
            number: 0,
            session: state.session.id.to_string(),
            rows: segment.rows as i64,
            bytes: segment.bytes as i64,
            until: date(sources.until()),
            replaces: std::mem::take(&mut replaces),
            has_documents: matches!(sources, Sources::Splits(_)),
            segment: Some(binary(segment.to_bytes().map_err(unwritable)?)),
            name: segment.name,
        })
    };
    segments.into_iter().map(entry).collect()
}
