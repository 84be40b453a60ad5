//! Which segment a worker makes next: from splits that are old enough, or from segments that are damaged, are to be
//! rebuilt, or are small. Only what expires at about the same time comes together, so that each can be dropped whole.

use std::{collections::BTreeMap, time::Duration};

use auditorium_split::SplitMetadata;
use twox_hash::XxHash3_64;

use super::filtering::FilterSources;
use crate::{
    message::time::{Ticks, TimeSpan},
    search::splits::{
        archive::{Catalogue, Listed},
        ledger::{Manifest, Session},
    },
};

/// How many periods of expiry a retention period has.
pub const PERIODS: i64 = 24;
/// What a row usually adds to a segment's weight, with a little to spare.
const ROW_WEIGHT: usize = 230;
/// The weight of the largest segment. A pod with more memory makes none larger, as a smaller pod may have to read it.
const MOST_WEIGHT: usize = 64 << 20;
/// Bounds the update that publishes a segment.
const MOST_SPLITS: usize = 200;
/// A merge holds a block of each.
const SEGMENTS_IN_A_MERGE: usize = 8;
/// While the manifest has this many segments, workers publish no more.
const MOST_UNSETTLED: usize = 32;

/// What a new segment or id filter is made from.
pub enum Sources {
    Splits(Vec<SplitMetadata>),
    Segments(Vec<Listed>),
    Filter(FilterSources),
}

impl Sources {
    /// The splits that it takes the place of.
    pub fn splits(&self) -> &[SplitMetadata] {
        if let Self::Splits(splits) = self { splits } else { &[] }
    }

    /// How many rows those have.
    pub fn young_rows(&self) -> usize {
        self.splits().iter().map(|split| split.rows).sum()
    }

    /// The segments and filters that it takes the place of.
    pub fn replaced(&self) -> &[Listed] {
        match self {
            Self::Splits(_) => &[],
            Self::Segments(segments) => segments,
            Self::Filter(sources) => &sources.replaced,
        }
    }

    /// Those, and the ones that it only reads.
    pub fn listed(&self) -> Vec<&Listed> {
        if let Self::Filter(sources) = self { sources.all().collect() } else { self.replaced().iter().collect() }
    }

    /// When their last record expires.
    pub fn until(&self) -> Ticks {
        let of_splits = self.splits().iter().map(|split| Ticks::new(split.expiry[1]));
        of_splits.chain(self.listed().into_iter().map(|listed| listed.until)).max().unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub struct SealingPolicy {
    /// The age at which messages are sealed.
    pub after: Duration,
    pub retention: Duration,
    /// What making one segment may hold.
    pub memory: usize,
}

impl SealingPolicy {
    /// A segment ends when it reaches this weight.
    pub fn largest(self) -> usize {
        (self.memory / 2).min(MOST_WEIGHT)
    }

    /// How many rows a segment should have.
    fn target_rows(self) -> usize {
        (self.largest() / ROW_WEIGHT).max(1)
    }

    /// How many rows each segment gets of those that are made from `sources`, so that the last is no small remainder.
    pub fn rows_in_each(self, sources: &Sources) -> usize {
        match sources.young_rows() {
            0 => usize::MAX,
            rows => rows.div_ceil(rows.div_ceil(self.target_rows())),
        }
    }

    fn period(self, expiry: i64) -> i64 {
        expiry / (TimeSpan::from(self.retention).0 / PERIODS).max(1)
    }

    /// The latest time of indexing at which a split is old enough.
    fn due_from(self, now: Ticks) -> i64 {
        now.before(self.after).count()
    }

    /// For how long the oldest split has been old enough, beyond the time for which a segment waits to fill.
    pub fn lag(self, manifest: &Manifest, now: Ticks) -> Duration {
        let by_expiry = |split: &SplitMetadata| Ticks::new(split.expiry[1]).before(self.retention).count();
        let live = manifest.visible().filter(|split| !split.has_expired(now.count()));
        let oldest = live.map(|split| split.indexed_at.unwrap_or_else(|| by_expiry(split))).min().unwrap_or(i64::MAX);
        let ticks = self.due_from(now.before(self.after / 4)).saturating_sub(oldest).max(0);
        Duration::from_micros(ticks.unsigned_abs() / 10)
    }
}

/// What `session` is to make next, if anything. It passes over the segments that `is_resting`.
pub fn next_sources(
    (manifest, catalogue): (&Manifest, &Catalogue),
    session: &Session,
    policy: SealingPolicy,
    is_resting: impl Fn(i64) -> bool,
    now: Ticks,
) -> Option<Sources> {
    if manifest.segments.len() >= MOST_UNSETTLED || manifest.has_older_session() {
        return None;
    }
    // Only what is in the catalogue's collection can be marked as replaced there.
    let is_settled = |number| manifest.segments.values().all(|entry| entry.number != number);
    let is_available = |it: &Listed| is_settled(it.number) && !is_resting(it.number);
    let settled = || catalogue.live(now).filter(|it| is_available(it));
    let keeps_filters = manifest.is_first(session) || catalogue.filters(now).any(|it| it.segment.damage().is_some());
    let is_outdated =
        |it: &&Listed| it.number <= manifest.rebuild_through && manifest.is_share_of(session, it.number as u64);
    let alone = |listed: &Listed| Sources::Segments(vec![listed.clone()]);
    (settled().find(|listed| listed.segment.damage().is_some()).map(alone))
        .or_else(|| keeps_filters.then(|| FilterSources::next(catalogue, is_available, now))?.map(Sources::Filter))
        .or_else(|| old_splits(manifest, session, policy, now).map(Sources::Splits))
        .or_else(|| settled().find(is_outdated).map(alone))
        .or_else(|| {
            small_segments(settled().filter(|_| manifest.is_first(session)), policy, now).map(Sources::Segments)
        })
}

/// Each worker seals its own splits, and a share of those whose sessions have ended.
fn old_splits(manifest: &Manifest, session: &Session, policy: SealingPolicy, now: Ticks) -> Option<Vec<SplitMetadata>> {
    let is_ours = |split: &SplitMetadata| match split.session() {
        own if *own == *session.id => true,
        other if manifest.sessions.contains_key(other) => false,
        _ => manifest.is_share_of(session, XxHash3_64::oneshot(split.id.as_bytes())),
    };
    let is_sealable = |split: &&SplitMetadata| {
        manifest.may_seal(split) && split.is_readable() && !split.has_expired(now.count()) && is_ours(split)
    };
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for split in manifest.visible().filter(is_sealable).filter(|split| split.indexed_at <= Some(policy.due_from(now))) {
        groups.entry(policy.period(split.expiry[1])).or_default().push(split);
    }
    groups.into_values().find_map(|mut splits| {
        splits.sort_by_key(|split| (split.indexed_at, split.expiry));
        let mut rows = 0;
        let fitting = splits.iter().take(MOST_SPLITS).take_while(|split| {
            rows += split.rows;
            rows <= policy.target_rows()
        });
        let count = fitting.count();
        let has_waited = splits.first()?.indexed_at <= Some(policy.due_from(now.before(policy.after / 4)));
        (has_waited || count < splits.len()).then(|| splits.into_iter().take(count.max(1)).cloned().collect())
    })
}

fn small_segments<'a>(
    live: impl Iterator<Item = &'a Listed>,
    policy: SealingPolicy,
    now: Ticks,
) -> Option<Vec<Listed>> {
    let weight = |listed: &Listed| listed.segment.metadata.weight;
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for listed in live.filter(|listed| weight(listed) < policy.largest() / 3) {
        groups.entry(policy.period(listed.until.count())).or_default().push(listed);
    }
    let last_sealed = policy.period(now.after(policy.retention).before(policy.after * 2).count());
    groups.into_iter().find_map(|(period, mut segments)| {
        segments.sort_by_key(|listed| weight(listed));
        let weights: Vec<_> = segments.iter().map(|listed| weight(listed)).collect();
        let chosen = choose(&weights, period >= last_sealed, policy.largest())?;
        Some(segments[chosen].iter().copied().cloned().collect())
    })
}

/// Which of these rising weights to merge. The result must fit one segment, or it would be merged again for ever.
fn choose(weights: &[usize], is_growing: bool, largest: usize) -> Option<std::ops::Range<usize>> {
    let fits = |parts: &[usize]| parts.iter().sum::<usize>() <= largest / 10 * 7;
    if !is_growing {
        return (2..=weights.len().min(SEGMENTS_IN_A_MERGE))
            .rev()
            .find(|&count| fits(&weights[..count]))
            .map(|count| 0..count);
    }
    // Each part must become several times as large, which bounds how often a record is written again.
    let is_worthwhile = |parts: &[usize]| fits(parts) && parts.iter().sum::<usize>() >= 4 * parts[parts.len() - 1];
    weights.windows(SEGMENTS_IN_A_MERGE).position(is_worthwhile).map(|first| first..first + SEGMENTS_IN_A_MERGE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::splits::ledger::SessionEntry;

    const POLICY: SealingPolicy =
        SealingPolicy { after: Duration::from_hours(1), retention: Duration::from_hours(24 * 24), memory: 460_000 };

    fn session(id: &str) -> Session {
        Session { id: id.into(), generation: 1 }
    }

    /// Each split has its session, its age in minutes and its rows. Sessions `a` and `b` run. A segment takes 1,000 rows.
    fn manifest(splits: &[(&str, u64, usize)], now: Ticks) -> Manifest {
        let split = |&(session, age, rows): &(&str, u64, usize)| SplitMetadata {
            indexed_at: Some(now.before(Duration::from_mins(age)).count()),
            expiry: [now.after(POLICY.retention).count(); 2],
            rows,
            ..SplitMetadata::empty(session, 1)
        };
        let member = SessionEntry { generation: 1, seen: Some(0), ..SessionEntry::default() };
        let sessions = ["a", "b"].map(|id| (id.to_owned(), member.clone())).into();
        Manifest { generation: 1, sessions, splits: splits.iter().map(split).collect(), ..Manifest::default() }
    }

    fn sealed_by(id: &str, manifest: &Manifest, now: Ticks) -> Vec<usize> {
        match next_sources((manifest, &Catalogue::default()), &session(id), POLICY, |_| false, now) {
            Some(Sources::Splits(splits)) => splits.iter().map(|split| split.rows).collect(),
            _ => Vec::new(),
        }
    }

    #[test]
    fn splits_are_sealed_when_they_fill_a_segment_or_the_oldest_has_waited() {
        let now = Ticks::now();
        let sealed = |splits| sealed_by("a", &manifest(splits, now), now);
        assert_eq!(sealed(&[("a", 59, 5000)]), [0; 0]);
        assert_eq!(sealed(&[("a", 74, 1), ("a", 61, 2)]), [0; 0]);
        assert_eq!(sealed(&[("a", 61, 2), ("a", 76, 1), ("a", 59, 3), ("b", 90, 4)]), [1, 2]);
        assert_eq!(sealed(&[("a", 63, 600), ("a", 62, 400), ("a", 61, 1)]), [600, 400]);
        assert_eq!(sealed(&[("a", 61, 5000)]), [5000]);
    }

    #[test]
    fn the_splits_of_ended_sessions_are_shared_out() {
        let now = Ticks::now();
        let manifest = manifest(&[("gone", 90, 1); 100], now);
        let [first, second] = ["a", "b"].map(|id| sealed_by(id, &manifest, now).len());
        assert!(first > 0 && second > 0 && first + second == 100, "{first} and {second}");
    }

    #[test]
    fn nothing_is_sealed_beside_a_session_of_the_first_release() {
        let now = Ticks::now();
        let mut manifest = manifest(&[("a", 90, 1)], now);
        manifest.sessions.insert("old".into(), SessionEntry::default());
        assert_eq!(sealed_by("a", &manifest, now), [0; 0]);
        assert_eq!(POLICY.lag(&manifest, now), Duration::from_mins(15));
    }

    #[test]
    fn a_large_split_is_cut_evenly() {
        let splits = manifest(&[("a", 90, 2100)], Ticks::now()).splits.to_vec();
        assert_eq!(POLICY.rows_in_each(&Sources::Splits(splits)), 700);
    }

    #[test]
    fn merging_keeps_small_segments_few_and_writes_each_record_only_a_few_times() {
        let (mut weights, mut written, mut most) = (Vec::new(), 0, 0);
        let mut merge = |weights: &mut Vec<usize>, is_growing| {
            weights.sort_unstable();
            while let Some(chosen) = choose(weights, is_growing, 100_000) {
                let merged = weights.drain(chosen).sum();
                weights.push(merged);
                weights.sort_unstable();
                written += merged;
            }
        };
        for _ in 0..5000 {
            weights.push(10);
            merge(&mut weights, true);
            most = most.max(weights.len());
        }
        merge(&mut weights, false);
        assert_eq!(weights, [50_000]);
        assert!(most <= 30 && written <= 8 * 50_000, "{most} segments, and {written} written");
    }
}
