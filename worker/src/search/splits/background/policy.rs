//! How large segments are, when messages go into them, and which go together.
//!
//! Only what expires at about the same time shares a segment, so that each can be dropped whole.

use std::{ops::RangeInclusive, time::Duration};

use auditorium_contract::retention::Retention;
use auditorium_split::SplitMetadata;

use crate::{
    message::time::{Ticks, TimeSpan},
    search::splits::{archive::Listed, ledger::Manifest},
};

/// How many periods of expiry a retention period has.
pub const PERIODS: i64 = 24;
/// What a row usually adds to a segment's weight, with a little to spare.
const ROW_WEIGHT: usize = 230;
/// The weight of the largest segment. A pod with more memory makes none larger, as a smaller pod may have to read it.
const MOST_WEIGHT: usize = 64 << 20;
/// The cap deletes whole segments, so it holds at least this many.
const SEGMENTS_IN_A_CAP: u64 = 32;
/// Bounds the segments that one task makes for different expiries.
const MOST_GROUPS: usize = 16;

#[derive(Clone)]
pub struct SealingPolicy {
    /// The age at which messages are sealed.
    pub after: Duration,
    pub retention: Retention,
    /// The most bytes that are stored.
    pub cap: Option<u64>,
    /// What making one segment may hold.
    pub memory: usize,
}

/// Records that may share a segment.
#[derive(Debug, Clone, PartialEq)]
pub struct ExpiryGroup {
    pub expiries: RangeInclusive<i64>,
    /// How many there are, if that is known.
    pub rows: Option<usize>,
}

/// About when the last row of `split` was stored. Its expiry tells where nothing better does.
pub fn stored_at(split: &SplitMetadata, retention: &Retention) -> i64 {
    let by_expiry = split.expiry[1].saturating_sub(TimeSpan::from(retention.longest()).0);
    split.indexed_at.filter(|_| !split.rebuilt).map_or(by_expiry, |indexed_at| indexed_at.max(by_expiry))
}

/// The same, for what goes by age. An expiry misleads by years if there is a long rule, or if the retention has changed.
pub fn last_stored(split: &SplitMetadata, retention: &Retention, now: Ticks) -> i64 {
    let estimate = || stored_at(split, retention).max(split.sent[1]).min(now.count());
    split.indexed_at.filter(|_| !split.rebuilt).unwrap_or_else(estimate)
}

fn width(retention: Duration) -> i64 {
    (TimeSpan::from(retention).0 / PERIODS).max(1)
}

impl SealingPolicy {
    /// A segment ends when it reaches this weight.
    pub fn largest(&self) -> usize {
        (self.memory / 2).min(MOST_WEIGHT)
    }

    /// Or this size, with the bodies that are kept elsewhere.
    pub fn most_bytes(&self) -> u64 {
        self.cap.map_or(u64::MAX, |cap| (cap / SEGMENTS_IN_A_CAP).max(1))
    }

    /// A segment's weight, or more if its size is nearer to its limit.
    pub fn weight(&self, listed: &Listed) -> usize {
        let by_size = listed.bytes() as f64 / self.most_bytes() as f64 * self.largest() as f64;
        listed.segment.metadata.weight.max(by_size as usize)
    }

    /// How many rows a segment should have.
    pub fn target_rows(&self) -> usize {
        (self.largest() / ROW_WEIGHT).max(1)
    }

    /// How many rows each segment of a group gets, so that the last is no small remainder.
    pub fn rows_in_each(&self, group: &ExpiryGroup) -> usize {
        group.rows.map_or(usize::MAX, |rows| rows.div_ceil(rows.div_ceil(self.target_rows()).max(1)))
    }

    /// The retention that what expires then has most likely been given.
    pub fn retention_of(&self, expiry: i64, now: Ticks) -> Duration {
        let long_enough = self.retention.all().filter(|&retention| now.after(retention).count() >= expiry);
        long_enough.min().unwrap_or(self.retention.longest())
    }

    /// Which period of a retention a time is in.
    pub fn period(retention: Duration, time: i64) -> i64 {
        time / width(retention)
    }

    /// Sorts records with these expiries into groups, the first to expire first.
    pub fn groups(&self, mut expiries: Vec<i64>, now: Ticks) -> Vec<ExpiryGroup> {
        expiries.sort_unstable();
        let mut stretch = 1_i64;
        loop {
            let (mut groups, mut rest) = (Vec::new(), &expiries[..]);
            while let Some(&first) = rest.first() {
                // What is sealed together was stored over some time, and is not cut up for that.
                let width = width(self.retention_of(first, now)).max(TimeSpan::from(self.after / 2).0);
                let rows = rest.partition_point(|expiry| expiry - first <= width.saturating_mul(stretch));
                groups.push(ExpiryGroup { expiries: first..=rest[rows - 1], rows: Some(rows) });
                rest = &rest[rows..];
            }
            if groups.len() <= MOST_GROUPS {
                return groups;
            }
            stretch *= 2;
        }
    }

    /// The latest time of indexing at which a split is old enough.
    pub fn due_from(&self, now: Ticks) -> i64 {
        now.before(self.after).count()
    }

    /// For how long the oldest split has been old enough, beyond the time for which a segment waits to fill.
    pub fn lag(&self, manifest: &Manifest, now: Ticks) -> Duration {
        let live = manifest.visible().filter(|split| !split.has_expired(now.count()));
        let times = live.map(|split| split.indexed_at.unwrap_or_else(|| stored_at(split, &self.retention)));
        let ticks = self.due_from(now.before(self.after / 4)).saturating_sub(times.min().unwrap_or(i64::MAX)).max(0);
        Duration::from_micros(ticks.unsigned_abs() / 10)
    }
}

#[cfg(test)]
pub mod tests {
    use auditorium_contract::retention::read_rules;

    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    /// A segment takes 1,000 rows.
    pub fn policy() -> SealingPolicy {
        SealingPolicy { after: HOUR, retention: Retention::of_all(HOUR * 24 * 24), cap: None, memory: 460_000 }
    }

    #[test]
    fn neither_a_long_rule_nor_a_shortened_retention_changes_the_age_of_a_split() {
        let (mut retention, now) = (policy().retention, Ticks::now());
        retention.rules = read_rules(r#"[{"endpoint": "b", "retention": "7y"}]"#, &(HOUR..=Duration::MAX)).unwrap();
        let stored = now.before(HOUR);
        let (sent, expiry) = ([stored.count(); 2], [stored.after(retention.usual).count(); 2]);
        let split = SplitMetadata { rebuilt: true, sent, expiry, ..SplitMetadata::empty("s", 1) };
        assert_eq!(last_stored(&split, &retention, now), stored.count());
        let indexed = SplitMetadata { rebuilt: false, indexed_at: Some(stored.count()), ..split };
        assert_eq!(last_stored(&indexed, &Retention::of_all(HOUR), now), stored.count());
    }

    #[test]
    fn a_large_group_is_cut_evenly() {
        assert_eq!(policy().rows_in_each(&ExpiryGroup { expiries: 0..=0, rows: Some(2100) }), 700);
    }

    #[test]
    fn records_share_a_segment_only_within_a_24th_of_their_own_retention() {
        let (mut policy, now) = (policy(), Ticks::now());
        let rules = r#"[{"endpoint": "a", "retention": "2d"}, {"endpoint": "b", "retention": "10y"}]"#;
        policy.retention.rules = read_rules(rules, &(HOUR..=Duration::MAX)).unwrap();
        let sizes = |hours: &[u32]| {
            let groups = policy.groups(hours.iter().map(|&hours| now.after(HOUR * hours).count()).collect(), now);
            Vec::from_iter(groups.iter().filter_map(|group| group.rows))
        };
        assert_eq!(sizes(&[576, 45, 46, 48, 560, 87_000, 87_600, 570]), [2, 1, 3, 2]);
        let scattered = sizes(&Vec::from_iter((1..87_600).step_by(7)));
        assert!(scattered.len() <= MOST_GROUPS && scattered.iter().sum::<usize>() == 12_515, "{scattered:?}");
    }
}
