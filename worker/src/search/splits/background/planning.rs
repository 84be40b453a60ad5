//! Which segment a worker makes next: from splits that are old enough, or from segments that are damaged, have erased
//! rows, are to get another retention, are to be rebuilt, or are small.

use std::collections::{BTreeMap, HashSet};

use auditorium_split::SplitMetadata;
use twox_hash::XxHash3_64;

use super::{
    filtering::FilterSources,
    policy::{SealingPolicy, last_stored, stored_at},
    usage::{self, young_bytes},
};
use crate::{
    message::time::Ticks,
    search::splits::{
        archive::{Catalogue, Listed},
        ledger::{Manifest, Session},
    },
};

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
    /// Segments that the cap has no room for. An empty one takes their place.
    Evicted(Vec<Listed>),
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
            Self::Segments(segments) | Self::Evicted(segments) => segments,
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

    /// About when their first and their last record were stored.
    pub fn stored(&self, policy: &SealingPolicy) -> [i64; 2] {
        let of_splits = self.splits().iter().map(|split| last_stored(split, &policy.retention, Ticks::now()));
        let times: Vec<_> = of_splits.chain(self.listed().into_iter().flat_map(|listed| listed.stored)).collect();
        [times.iter().min(), times.iter().max()].map(|time| time.copied().unwrap_or_default())
    }
}

/// What one session chooses from.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub manifest: &'a Manifest,
    pub catalogue: &'a Catalogue,
    pub session: &'a Session,
    pub policy: &'a SealingPolicy,
    pub now: Ticks,
}

impl<'a> Planner<'a> {
    /// Whether anything may be published.
    pub fn may_begin(self) -> bool {
        // Until an erasure is ready, a new segment would get its records.
        let is_erasure_waiting = self.manifest.erasures().any(|erasure| erasure.through.is_none());
        self.manifest.segments.len() < MOST_UNSETTLED && !self.manifest.has_older_session() && !is_erasure_waiting
    }

    /// Only what is in the catalogue's collection can be marked as replaced there.
    pub fn is_settled(self, listed: &Listed) -> bool {
        self.manifest.segments.values().all(|entry| entry.number != listed.number)
    }

    /// What to make next, if anything. It passes over the segments that `is_resting`. `holders` have erased rows.
    ///
    /// Sealing and revisions take turns by `revises_first`, so that a backlog of one does not hold up the other.
    pub fn next(
        self,
        is_resting: impl Fn(i64) -> bool,
        holders: &HashSet<String>,
        revises_first: bool,
    ) -> Option<Sources> {
        let Self { manifest, catalogue, session, now, .. } = Some(self).filter(|planner| planner.may_begin())?;
        let is_available = |it: &Listed| self.is_settled(it) && !is_resting(it.number);
        let settled = || catalogue.live(now).filter(|it| is_available(it));
        let shared = || settled().filter(|it| manifest.is_share_of(session, it.number as u64));
        let keeps_filters =
            manifest.is_first(session) || catalogue.filters(now).any(|it| it.segment.damage().is_some());
        let alone = |listed: &Listed| Sources::Segments(vec![listed.clone()]);
        let revised = || {
            let through = manifest.application().and_then(|application| application.through);
            let is_revised = |it: &&Listed| holders.contains(&it.segment.metadata.name) || Some(it.number) <= through;
            // A longer retention comes too late for a segment that has expired.
            shared().filter(is_revised).min_by_key(|listed| listed.until).map(alone)
        };
        // A merge would give later records the retention that is being applied.
        let merges = manifest.is_first(session) && manifest.application().is_none();
        (settled().find(|listed| listed.segment.damage().is_some()).map(alone))
            .or_else(|| keeps_filters.then(|| FilterSources::next(catalogue, is_available, now))?.map(Sources::Filter))
            .or_else(|| revises_first.then(revised)?)
            .or_else(|| self.due_splits(holders).map(Sources::Splits))
            .or_else(revised)
            .or_else(|| shared().find(|listed| listed.number <= manifest.rebuild_through).map(alone))
            .or_else(|| self.small_segments(settled().filter(|_| merges)).map(Sources::Segments))
    }

    /// Each worker seals its own splits, and a share of those whose sessions have ended.
    pub fn sealable(self) -> impl Iterator<Item = &'a SplitMetadata> {
        let Self { manifest, session, now, .. } = self;
        let is_ours = move |split: &SplitMetadata| match split.session() {
            own if *own == *session.id => true,
            other if manifest.sessions.contains_key(other) => false,
            _ => manifest.is_share_of(session, XxHash3_64::oneshot(split.id.as_bytes())),
        };
        manifest.visible().filter(move |split| {
            manifest.may_seal(split) && split.is_readable() && !split.has_expired(now.count()) && is_ours(split)
        })
    }

    fn due_splits(self, holders: &HashSet<String>) -> Option<Vec<SplitMetadata>> {
        // An erasure does not wait for a backlog of older splits.
        if let Some(erasing) =
            self.one_segment_of(self.sealable().filter(|split| holders.contains(&split.id)), |_| true)
        {
            return Some(erasing);
        }
        let is_urgent = self.urgency();
        self.one_segment_of(self.due(&is_urgent), &is_urgent)
    }

    /// Tells the splits that are sealed whatever their age.
    fn urgency(self) -> impl Fn(&SplitMetadata) -> bool {
        let is_applying = self.manifest.application().is_some_and(|it| it.through.is_none());
        let needs_room = usage::is_time_to_seal(self);
        move |split| needs_room || (is_applying && self.manifest.predates_revision(split))
    }

    fn due(self, is_urgent: impl Fn(&SplitMetadata) -> bool) -> impl Iterator<Item = &'a SplitMetadata> {
        let due_from = self.policy.due_from(self.now);
        self.sealable().filter(move |split| split.indexed_at <= Some(due_from) || is_urgent(split))
    }

    /// The splits that this session is sealing, or will seal next. A merge of any would spoil that work.
    pub fn next_in_line(self) -> Vec<&'a SplitMetadata> {
        let is_urgent = self.urgency();
        let mut due: Vec<_> = self.due(&is_urgent).collect();
        if self.one_segment_of(due.iter().copied(), &is_urgent).is_none() {
            return Vec::new();
        }
        due.sort_by_key(|split| (split.indexed_at, split.expiry));
        due.truncate(MOST_SPLITS);
        due
    }

    /// The oldest of these splits, if they fill a segment, have waited for long enough, or have one that `is_urgent`.
    fn one_segment_of(
        self,
        splits: impl Iterator<Item = &'a SplitMetadata>,
        is_urgent: impl Fn(&SplitMetadata) -> bool,
    ) -> Option<Vec<SplitMetadata>> {
        let (Self { policy, now, .. }, mut groups) = (self, BTreeMap::<_, Vec<_>>::new());
        for split in splits {
            let period = SealingPolicy::period(policy.retention.usual, stored_at(split, &policy.retention));
            groups.entry(period).or_default().push(split);
        }
        groups.into_values().find_map(|mut splits| {
            splits.sort_by_key(|split| (split.indexed_at, split.expiry));
            let (mut rows, mut bytes) = (0, 0);
            let fitting = splits.iter().take(MOST_SPLITS).take_while(|split| {
                (rows, bytes) = (rows + split.rows, bytes + young_bytes(split));
                rows <= policy.target_rows() && bytes / 2 <= policy.most_bytes()
            });
            let count = fitting.count();
            let has_waited = splits.first()?.indexed_at <= Some(policy.due_from(now.before(policy.after / 4)));
            (has_waited || count < splits.len() || splits.iter().any(|split| is_urgent(split)))
                .then(|| splits.into_iter().take(count.max(1)).cloned().collect())
        })
    }

    fn small_segments(self, live: impl Iterator<Item = &'a Listed>) -> Option<Vec<Listed>> {
        let Self { policy, now, .. } = self;
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for listed in live.filter(|listed| policy.weight(listed) < policy.largest() / 3) {
            let retention = policy.retention_of(listed.until.count(), now);
            // The cap deletes in the order of storing.
            let day = policy.cap.map(|_| listed.stored[1] / Ticks::PER_DAY);
            groups
                .entry((retention, SealingPolicy::period(retention, listed.until.count()), day))
                .or_default()
                .push(listed);
        }
        groups.into_iter().find_map(|((retention, period, _), mut segments)| {
            segments.sort_by_key(|listed| policy.weight(listed));
            let weights: Vec<_> = segments.iter().map(|listed| policy.weight(listed)).collect();
            let last_sealed = SealingPolicy::period(retention, now.after(retention).before(policy.after * 2).count());
            let chosen = choose(&weights, period >= last_sealed, policy.largest())?;
            Some(segments[chosen].iter().copied().cloned().collect())
        })
    }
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
    use std::time::Duration;

    use super::{super::policy::tests::policy, *};
    use crate::search::splits::ledger::{RevisionEntry, SessionEntry};

    fn session(id: &str) -> Session {
        Session { id: id.into(), generation: 1 }
    }

    /// Each split has its session, its age in minutes and its rows. Sessions `a` and `b` run. A segment takes 1,000 rows.
    fn manifest(splits: &[(&str, u64, usize)], now: Ticks) -> Manifest {
        let split = |&(session, age, rows): &(&str, u64, usize)| SplitMetadata {
            indexed_at: Some(now.before(Duration::from_mins(age)).count()),
            expiry: [now.after(policy().retention.usual).count(); 2],
            rows,
            ..SplitMetadata::empty(session, 1)
        };
        let member = SessionEntry { generation: 1, seen: Some(0), ..SessionEntry::default() };
        let sessions = ["a", "b"].map(|id| (id.to_owned(), member.clone())).into();
        Manifest { generation: 1, sessions, splits: splits.iter().map(split).collect(), ..Manifest::default() }
    }

    fn sealed_by(id: &str, manifest: &Manifest, now: Ticks) -> Vec<usize> {
        sealed_while_erasing(id, manifest, now, &HashSet::new())
    }

    fn sealed_while_erasing(id: &str, manifest: &Manifest, now: Ticks, holders: &HashSet<String>) -> Vec<usize> {
        let planner =
            Planner { manifest, catalogue: &Catalogue::default(), session: &session(id), policy: &policy(), now };
        match planner.next(|_| false, holders, false) {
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
    fn the_oldest_splits_are_next_in_line_once_a_segment_is_due() {
        let now = Ticks::now();
        let in_line = |splits: &[_]| {
            let (manifest, catalogue) = (&manifest(splits, now), &Catalogue::default());
            let planner = Planner { manifest, catalogue, session: &session("a"), policy: &policy(), now };
            Vec::from_iter(planner.next_in_line().iter().map(|split| split.rows))
        };
        assert_eq!(in_line(&[("a", 74, 1), ("a", 61, 2)]), [0; 0]);
        assert_eq!(in_line(&[("a", 61, 900), ("a", 76, 800), ("a", 59, 3), ("b", 90, 4)]), [800, 900]);
        assert_eq!(in_line(&[&[("a", 61, 2)][..], &[("a", 90, 1); MOST_SPLITS]].concat()), [1; MOST_SPLITS]);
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
        assert_eq!(policy().lag(&manifest, now), Duration::from_mins(15));
    }

    #[test]
    fn nothing_is_sealed_until_an_erasure_is_ready() {
        let now = Ticks::now();
        let mut manifest = manifest(&[("a", 90, 1)], now);
        for (through, sealed) in [(None, 0), (Some(0), 1)] {
            manifest.revisions.insert("n1".into(), RevisionEntry { number: 1, through, ..RevisionEntry::default() });
            assert_eq!(sealed_by("a", &manifest, now).len(), sealed);
        }
    }

    #[test]
    fn a_split_with_erased_rows_goes_before_a_backlog() {
        let now = Ticks::now();
        let manifest = manifest(&[("a", 90, 600), ("a", 89, 400), ("a", 88, 900), ("a", 1, 7)], now);
        assert_eq!(sealed_by("a", &manifest, now), [600, 400]);
        assert_eq!(sealed_while_erasing("a", &manifest, now, &[manifest.splits[3].id.clone()].into()), [7]);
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
