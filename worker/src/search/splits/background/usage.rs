//! How much is stored, what it will come to, and what the cap makes of that.
//!
//! Sizes are taken from the manifest and the catalogue, as the database's own figures lag behind deletions. A
//! collection's files do not shrink, so the young messages get a fixed share of the cap, and the segments the rest.

use std::time::Duration;

use auditorium_split::SplitMetadata;

use super::planning::Planner;
use crate::{
    message::time::{Ticks, TimeSpan},
    search::splits::archive::{DATABASE, Listed},
};

/// Shares of the cap. Above the first, young messages are sealed at once. Above the second, new ones wait for that.
const YOUNG_SHARES: [f64; 2] = [0.04, 0.15];
/// The oldest messages go above this share, which leaves room for what is being written and deleted.
const FULL: f64 = 0.9;
/// MongoDB reuses freed room only after two checkpoints. So what it gets in this time counts twice, up to this share.
const UNTIL_REUSE: Duration = Duration::from_secs(150);
const MOST_AWAITING_REUSE: f64 = 0.3;
/// Below this share, less has evidently come or been kept since the last eviction.
const NEARLY_FULL: f64 = 0.45;
/// For a split of the first release, which does not say.
const USUAL_RECORD: u64 = 1500;
const MOST_EVICTED: usize = 32;
/// The expected size goes by what was stored in this time.
const RECENT: Duration = Duration::from_hours(24);

/// What a split and its records take, before compression.
pub fn young_bytes(split: &SplitMetadata) -> u64 {
    let records = Some(split.records.documents + split.records.bodies).filter(|&bytes| bytes > 0);
    split.bytes as u64 + records.unwrap_or(split.rows as u64 * USUAL_RECORD)
}

/// Whether the young messages that this session is to seal have more than its part of such a share of the cap.
fn exceeds(planner: Planner, share: f64, more: u64) -> bool {
    planner.policy.cap.is_some_and(|cap| {
        // Sessions that store nothing, as those of API pods, leave their part to the others.
        let stores = |session: &&String| planner.manifest.visible().any(|split| split.session() == *session);
        let storing = planner.manifest.sessions.keys().filter(stores).count().max(1);
        (planner.sealable().map(young_bytes).sum::<u64>() + more) as f64 > share * cap as f64 / storing as f64
    })
}

pub fn is_time_to_seal(planner: Planner) -> bool {
    exceeds(planner, YOUNG_SHARES[0], 0)
}

pub fn is_ahead_of_sealing(planner: Planner) -> bool {
    let undeleted =
        planner.manifest.segments.values().filter(|it| it.has_documents && it.session == *planner.session.id);
    exceeds(planner, YOUNG_SHARES[1], undeleted.map(|entry| entry.bytes.unsigned_abs()).sum())
}

fn archived<'a>(Planner { catalogue, now, .. }: Planner<'a>) -> impl Iterator<Item = &'a Listed> {
    catalogue.live(now).chain(catalogue.filters(now))
}

fn all_young_bytes(Planner { manifest, now, .. }: Planner) -> u64 {
    manifest.visible().filter(|split| !split.has_expired(now.count())).map(young_bytes).sum()
}

/// The share of the cap that is used, with `rest` bytes of other things. No history goes for a backlog of sealing.
fn fullness(planner: Planner, cap: u64, rest: u64) -> f64 {
    let young = (all_young_bytes(planner) as f64 / cap as f64).min(YOUNG_SHARES[1]);
    let is_new =
        |it: &&Listed| it.segment.metadata.place == DATABASE && it.stored[0] > planner.now.before(UNTIL_REUSE).count();
    let new_bytes: u64 = archived(planner).filter(is_new).map(|it| it.segment.metadata.bytes).sum();
    let awaiting_reuse = (new_bytes as f64 / cap as f64).min(MOST_AWAITING_REUSE);
    young + awaiting_reuse + (archived(planner).map(Listed::bytes).sum::<u64>() + rest) as f64 / cap as f64
}

pub fn is_full(planner: Planner, rest: u64) -> bool {
    planner.policy.cap.is_some_and(|cap| fullness(planner, cap, rest) > FULL)
}

/// Whether the cap, and not the retention, decides what is kept.
pub fn is_capped(planner: Planner, rest: u64) -> bool {
    let has_evicted = planner.manifest.evicted_until > planner.now.count();
    let unraised = planner.policy.cap.filter(|cap| cap.cast_signed() <= planner.manifest.evicted_for);
    has_evicted && unraised.is_some_and(|cap| fullness(planner, cap, rest) > NEARLY_FULL)
}

/// The segments that have to go, the first stored first.
pub fn evicted(planner: Planner, rest: u64) -> Vec<Listed> {
    let Some(cap) = planner.policy.cap.filter(|_| planner.may_begin()) else { return Vec::new() };
    let mut excess = (fullness(planner, cap, rest) - FULL) * cap as f64;
    let mut live: Vec<_> = planner.catalogue.live(planner.now).filter(|it| it.segment.metadata.rows > 0).collect();
    live.sort_unstable_by_key(|listed| (listed.stored[1], listed.number));
    let has_to_go = |listed: &&Listed| {
        let was_over = excess > 0.0;
        excess -= listed.bytes() as f64;
        was_over && planner.is_settled(listed)
    };
    live.into_iter().take(MOST_EVICTED).take_while(has_to_go).cloned().collect()
}

/// The size of the segments, and of the bodies, that are outside the database.
pub fn outside(planner: Planner) -> [u64; 2] {
    let segments = archived(planner).map(|it| &it.segment.metadata).filter(|it| it.place != DATABASE);
    let young_bodies = planner.manifest.visible().map(|split| split.records.bodies);
    [segments.map(|it| it.bytes).sum(), archived(planner).map(|it| it.body_bytes).chain(young_bodies).sum()]
}

/// The size to expect without a cap, if messages go on coming as they lately have.
pub fn expected_bytes(planner: Planner) -> Option<u64> {
    let Planner { manifest, catalogue, policy, now, .. } = planner;
    let unsealed = manifest.visible().filter(|split| !split.has_expired(now.count())).filter_map(|it| it.indexed_at);
    let end = Ticks::new(unsealed.min().unwrap_or(now.count())).min(now).max(now.before(policy.after * 2));
    let recent = catalogue.live(now).filter(|listed| listed.stored[0] >= end.before(RECENT).count());
    let segments: Vec<_> = recent.map(|it| (it.bytes(), it.stored, it.until.count())).collect();
    Some(extrapolate(&segments, end)? + all_young_bytes(planner))
}

/// Each segment has its size, when it was stored, and its expiry. They hold all that was stored from the first until `end`.
fn extrapolate(segments: &[(u64, [i64; 2], i64)], end: Ticks) -> Option<u64> {
    let span = (end.count() - segments.iter().map(|(_, [first, _], _)| *first).min()?)
        .max(TimeSpan::from(Duration::from_secs(1)).0);
    // Of what is kept for less than the span, all that there will ever be at once is there already.
    let size = |&(bytes, [_, last], until): &(u64, [i64; 2], i64)| {
        bytes as f64 * ((until - last) as f64 / span as f64).max(1.0)
    };
    Some(segments.iter().map(size).sum::<f64>() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_segment_counts_as_often_as_the_span_fits_its_retention() {
        let hours = |hours: i64| hours * Ticks::PER_DAY / 24;
        let segment = |bytes, first, last, kept| (bytes, [hours(first), hours(last)], hours(last + kept));
        let segments = [segment(100, 0, 6, 120), segment(100, 6, 12, 120), segment(7, 11, 12, 1)];
        assert_eq!(extrapolate(&segments, Ticks::new(hours(12))), Some(2007));
        assert_eq!(extrapolate(&[], Ticks::new(hours(12))), None);
    }
}
