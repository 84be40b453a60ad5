//! Which splits are merged, and when.
//!
//! Each worker merges its own, so that merging grows with the workers. The first session also has those of sessions that
//! have ended. Only splits that were stored at about the same time are merged, so that each can be dropped whole.
//! Those that are about to be sealed are left alone.

use std::{
    collections::{BTreeMap, HashSet},
    convert::Infallible,
    time::Duration,
};

use auditorium_contract::retention::Retention;
use auditorium_split::{Erased, SplitMetadata, merge};
use tokio::{sync::MutexGuard, time::timeout};

use super::{
    SessionState,
    planning::Planner,
    policy::{PERIODS, stored_at},
};
use crate::{
    message::time::{Ticks, TimeSpan},
    monitor::Component,
    search::splits::{
        SplitEngine,
        ledger::{Manifest, Session, sessions},
    },
    timing::ROUND,
};

/// So many that at full speed one merge makes a split that is never merged again.
const FEWEST_PARTS: usize = 20;
const MOST_PARTS: usize = 30;
/// A merge must make each part at least this much larger, which bounds how often a row is rewritten.
const LEAST_GROWTH: f64 = 8.0;
/// A merge that is smaller than this share of the largest runs beside sealing, or splits would pile up during that.
const SMALL_MERGE: f64 = 0.1;
/// Where messages are sealed sooner than this, merging their splits would gain nothing.
const SHORTEST_PERIOD: Duration = Duration::from_mins(1);

/// The largest dictionary of any split. A pod with more memory makes none larger, as a smaller pod may have to read it.
const MOST_TERM_BYTES: f64 = 40e6;

/// Judges splits against the largest that one merge can make in this many bytes of memory.
#[derive(Clone, Copy)]
struct MergePolicy(usize);

impl MergePolicy {
    /// The share of the largest that `split` is. A merge holds its parts' dictionaries whole, and a little for each row.
    fn fullness(self, split: &SplitMetadata) -> f64 {
        let term_bytes = MOST_TERM_BYTES.min(self.0 as f64 * 0.75);
        let shares = [split.term_bytes as f64, split.rows as f64 * 40.0, split.bytes as f64 / 10.0];
        shares.into_iter().fold(0.0, f64::max) / term_bytes
    }

    fn is_young(self, split: &SplitMetadata) -> bool {
        self.fullness(split) < 0.4
    }

    fn for_small_merges(self) -> Self {
        Self((self.0 as f64 * SMALL_MERGE) as usize)
    }
}

/// The splits that `session` may merge, in groups that can be merged, each with whether more may join it.
/// `erased` has the records of the manifest's erasures, if those could be read.
fn groups(
    manifest: &Manifest,
    session: &Session,
    policy: MergePolicy,
    (retention, longest_period): (&Retention, TimeSpan),
    erased: Option<&Erased>,
    now: Ticks,
) -> Vec<(Vec<SplitMetadata>, bool)> {
    let is_first = manifest.is_first(session);
    let is_ours = |split: &SplitMetadata| {
        *split.session() == *session.id
            || (is_first && !manifest.sessions.contains_key(split.session()) && !manifest.is_staged(split))
    };
    // An erasure waits only for the pages of ended sessions to go, so its rows must not get into a running one's split.
    let is_untouched = |split: &SplitMetadata| {
        !manifest.predates_revision(split)
            || (manifest.application().is_none() && erased.is_some_and(|erased| erased.is_absent_from(&split.id)))
    };
    let period = |time: i64| time / (TimeSpan::from(retention.usual).0 / PERIODS).min(longest_period.0).max(1);
    let mut groups: BTreeMap<_, Vec<SplitMetadata>> = BTreeMap::new();
    for split in manifest
        .splits
        .iter()
        .filter(|it| is_ours(it) && policy.is_young(it) && it.is_readable() && !it.has_expired(now.count()))
    {
        if split.generation == session.generation && (manifest.is_staged(split) || is_untouched(split)) {
            groups
                .entry((period(stored_at(split, retention)), manifest.is_staged(split)))
                .or_default()
                .push(split.clone());
        }
    }
    let present = period(now.count());
    groups.into_iter().map(|((period, is_staged), splits)| (splits, is_staged || period == present)).collect()
}

/// The ids of the splits that the planner's session could merge, and that some session is about to seal.
fn left_to_sealing(planner: Planner) -> HashSet<String> {
    let Planner { manifest, session: own, .. } = planner;
    let ids = manifest.sessions.keys().filter(|id| manifest.is_first(own) || **id == *own.id);
    let sessions: Vec<_> = ids.map(|id| Session { id: id.as_str().into(), ..own.clone() }).collect();
    let in_line = sessions.iter().flat_map(|session| Planner { session, ..planner }.next_in_line());
    in_line.map(|split| split.id.clone()).collect()
}

/// The parts of the next merge, if one is due.
fn choose(mut splits: Vec<SplitMetadata>, is_growing: bool, policy: MergePolicy) -> Option<Vec<SplitMetadata>> {
    let fullness = |split: &SplitMetadata| policy.fullness(split);
    splits.sort_by(|first, second| fullness(first).total_cmp(&fullness(second)));
    let (mut sum, mut count) = (0.0, 0);
    for (parts, split) in (1..=MOST_PARTS).zip(&splits) {
        sum += fullness(split);
        if sum > 1.0 {
            count = parts - 1;
            break;
        }
        if (parts >= FEWEST_PARTS && sum >= LEAST_GROWTH * fullness(split)) || parts == MOST_PARTS || !is_growing {
            count = parts;
        }
    }
    splits.truncate(count);
    splits.sort_by_key(|split| split.expiry);
    (count >= 2).then_some(splits)
}

impl SplitEngine {
    pub(super) async fn merge(&self, state: &SessionState) -> Infallible {
        let policy = MergePolicy(self.limits.merge);
        loop {
            match self.next_merge(state, policy).await {
                None => tokio::time::sleep(*ROUND).await,
                Some((manifest, parts)) if parts.iter().map(|it| policy.fullness(it)).sum::<f64>() < SMALL_MERGE => {
                    self.merge_splits(state, &manifest, parts).await;
                }
                Some(_) => {
                    // Its parts may be sealed during the wait.
                    let _memory = self.await_merge_memory(state, policy).await;
                    if let Some((manifest, parts)) = self.next_merge(state, policy).await {
                        self.merge_splits(state, &manifest, parts).await;
                    }
                }
            }
        }
    }

    /// Small merges go on meanwhile. Otherwise a segment that takes long would stop indexing, and so ingestion.
    async fn await_merge_memory<'a>(&self, state: &'a SessionState, policy: MergePolicy) -> MutexGuard<'a, ()> {
        let mut locking = std::pin::pin!(state.merge_memory.lock());
        loop {
            if let Ok(memory) = timeout(*ROUND, &mut locking).await {
                return memory;
            }
            if let Some((manifest, parts)) = self.next_merge(state, policy.for_small_merges()).await {
                self.merge_splits(state, &manifest, parts).await;
            }
        }
    }

    fn left_to_sealing(&self, state: &SessionState, manifest: &Manifest) -> HashSet<String> {
        if !self.archive.is_enabled() || crate::sabotage::is_on("merge-beside-sealing") {
            return HashSet::new();
        }
        left_to_sealing(self.planner(state, manifest, &self.catalogue.latest()))
    }

    /// The parts of the merge that is most due, and the manifest that they are from.
    async fn next_merge(&self, state: &SessionState, policy: MergePolicy) -> Option<(Manifest, Vec<SplitMetadata>)> {
        let (manifest, retention) = (self.ledger.manifest().await, &self.sealing.retention);
        // A split is sealed whole, so old rows would wait for the young ones that they were merged with.
        let longest_period =
            if self.archive.is_enabled() { SHORTEST_PERIOD.max(self.sealing.after / 4) } else { retention.usual };
        let (periods, erased) = ((retention, longest_period.into()), self.being_erased(&manifest).await.ok());
        let groups = groups(&manifest, &state.session, policy, periods, erased.as_deref(), Ticks::now());
        let left = self.left_to_sealing(state, &manifest);
        let due_merge = |(mut splits, is_growing): (Vec<SplitMetadata>, bool)| {
            splits.retain(|split| !left.contains(&split.id));
            Some((splits.len(), choose(splits, is_growing, policy)?))
        };
        let due: Vec<_> = groups.into_iter().filter_map(due_merge).collect();
        state.allowance.note_backlog(due.iter().map(|(young, _)| young).sum());
        due.into_iter().max_by_key(|(young, _)| *young).map(|(_, parts)| (manifest, parts))
    }

    /// Whether sealing has got to any of `parts` since they were chosen.
    async fn is_sealing_any(&self, state: &SessionState, parts: &[SplitMetadata]) -> bool {
        self.archive.is_enabled() && {
            let left = self.left_to_sealing(state, &self.ledger.manifest().await);
            parts.iter().any(|part| left.contains(&part.id))
        }
    }

    pub(in super::super) async fn merge_splits(
        &self,
        state: &SessionState,
        manifest: &Manifest,
        parts: Vec<SplitMetadata>,
    ) {
        let (unfinished, pages) = (state.begin_split(manifest.is_staged(&parts[0])), self.pages.clone());
        let (merged, inputs) = (unfinished.split.clone(), parts.clone());
        match self.compute("merge", move || merge(&inputs, merged, &pages)).await {
            Ok(merged) => {
                // A merge is less work to lose than a segment.
                if !self.is_sealing_any(state, &parts).await {
                    sessions::replace(&*self.ledger, &state.session, manifest.floor, &parts, &merged).await;
                }
                state.allowance.note_merged(parts.len());
            }
            Err(_) if self.mark_broken(&parts).await => {}
            Err(fault) => self.monitor.pause_after(Component::Indexing, &fault, Some(*ROUND)).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{super::policy::tests::policy, *};
    use crate::search::splits::{
        archive::Catalogue,
        ledger::{RevisionEntry, SessionEntry},
    };

    const POLICY: MergePolicy = MergePolicy(40 << 20);

    fn split(session: &str, rows: usize) -> SplitMetadata {
        SplitMetadata { rows, term_bytes: rows * 90, ..SplitMetadata::empty(session, 1) }
    }

    #[test]
    fn a_session_merges_its_own_and_the_first_also_what_was_left_behind() {
        let sessions = ["a", "b"].map(|id| (id.to_owned(), SessionEntry::default())).into();
        let expiring =
            |session, hour: i64| SplitMetadata { expiry: [hour * Ticks::PER_DAY / 24; 2], ..split(session, 5) };
        let splits =
            [expiring("a", 24), expiring("a", 20), expiring("b", 24), expiring("gone", 24), expiring("a", 0)].into();
        let manifest = Manifest { sessions, splits, ..Manifest::default() };
        let sizes = |id: &str| {
            let groups = groups(
                &manifest,
                &Session { id: id.into(), generation: 1 },
                POLICY,
                (&Retention::of_all(Duration::from_hours(24)), TimeSpan(Ticks::PER_DAY)),
                None,
                Ticks::default(),
            );
            groups.iter().map(|(splits, is_growing)| (splits.len(), *is_growing)).collect::<Vec<_>>()
        };
        assert_eq!((sizes("a"), sizes("b")), (vec![(1, false), (2, true)], vec![(1, true)]));
    }

    #[test]
    fn what_was_left_behind_is_merged_during_a_revision_only_if_that_cannot_touch_it() {
        let sessions = [("a".to_owned(), SessionEntry::default())].into();
        let splits = [SplitMetadata { expiry: [1; 2], ..split("gone", 5) }].into();
        let manifest = Manifest { sessions, splits, ..Manifest::default() };
        let is_merged = |retention: Option<&str>, erased: Option<&Erased>| {
            let entry = RevisionEntry { retention: retention.map(String::from), ..RevisionEntry::default() };
            let manifest = Manifest { revisions: [("n1".into(), entry)].into(), ..manifest.clone() };
            let (session, retention) = (Session { id: "a".into(), generation: 1 }, policy().retention);
            !groups(&manifest, &session, POLICY, (&retention, TimeSpan(1)), erased, Ticks::default()).is_empty()
        };
        let (nothing, something) = (Erased::default(), Erased::new([(0, Default::default())]));
        assert!(is_merged(None, Some(&nothing)));
        assert!(!is_merged(None, Some(&something)), "it has not been looked into");
        assert!(!is_merged(None, None), "the erasure's records are not known");
        assert!(!is_merged(Some("{}"), Some(&nothing)), "a retention is being applied");
    }

    #[test]
    fn the_first_session_leaves_alone_what_any_session_is_to_seal() {
        let member = SessionEntry { generation: 1, seen: Some(0), ..SessionEntry::default() };
        let (sessions, now) = (["a", "b"].map(|id| (id.to_owned(), member.clone())).into(), Ticks::now());
        let aged = |hours| SplitMetadata {
            indexed_at: Some(now.before(Duration::from_hours(hours)).count()),
            expiry: [Ticks::MAX.count(); 2],
            ..split("gone", 1)
        };
        let splits = (0..100).map(|_| aged(2)).chain([aged(0)]).collect();
        let (manifest, catalogue) =
            (&Manifest { generation: 1, sessions, splits, ..Manifest::default() }, &Catalogue::default());
        let session = &Session { id: "a".into(), generation: 1 };
        let left = left_to_sealing(Planner { manifest, catalogue, session, policy: &policy(), now });
        assert_eq!(left, manifest.splits[..100].iter().map(|split| split.id.clone()).collect());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, ..crate::seeded() })]

        #[test]
        fn young_splits_stay_few_and_rows_are_rewritten_only_a_few_times(size in 1..20_000_usize) {
            let (mut young, mut written, mut rewritten) = (Vec::new(), 0, 0);
            for number in 0..1000 {
                young.push(split("a", size + number % 7 * size / 3));
                written += young[young.len() - 1].rows;
                while let Some(parts) = choose(young.clone(), true, POLICY) {
                    let merged = split("a", parts.iter().map(|part| part.rows).sum());
                    prop_assert!(merged.term_bytes <= 30 << 20);
                    rewritten += merged.rows;
                    young.retain(|split| !parts.contains(split));
                    young.extend(Some(merged).filter(|merged| POLICY.is_young(merged)));
                }
                prop_assert!(young.len() <= MOST_PARTS);
            }
            prop_assert!(rewritten <= 4 * written, "{rewritten} {written}");
        }
    }
}
