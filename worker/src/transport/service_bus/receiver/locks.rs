//! The messages that the broker has locked for this worker, and when each lock must be renewed.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use tokio::time::Instant;
use uuid::Uuid;

/// A queue's locks last from 5 seconds to 5 minutes.
const POSSIBLE_LOCK: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(310);
/// Safe for a lock of half a minute, however wrong our clock is.
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
/// Safe for every lock.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1500);

/// By their delivery ids, which are also their receipts.
#[derive(Default)]
pub struct Locks {
    held: BTreeMap<u32, Lock>,
    /// How many of them are lost, or their last renewal has failed.
    doubtful: usize,
}

struct Lock {
    /// `None` if it cannot be renewed.
    token: Option<Uuid>,
    partition: u16,
    interval: Duration,
    due: Instant,
    is_doubtful: bool,
}

/// A lock that is to be renewed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Due {
    pub id: u32,
    pub token: Uuid,
    pub partition: u16,
}

/// What came of renewing a lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Renewal {
    Renewed,
    Failed,
    Lost,
}

impl Locks {
    /// `left` is how long it lasts by our clock, and `None` if it lasts as long as the link.
    pub fn add(&mut self, id: u32, tag: &[u8], partition: u16, left: Option<Duration>, now: Instant) {
        let token = left.and_then(|_| Uuid::from_slice_le(tag).ok());
        let interval = left.filter(|left| POSSIBLE_LOCK.contains(left)).map_or(SHORTEST_INTERVAL, |left| left / 3);
        let interval = interval.min(LONGEST_INTERVAL);
        self.held.insert(id, Lock { token, partition, interval, due: now + interval, is_doubtful: false });
    }

    pub fn count(&self) -> usize {
        self.held.len()
    }

    pub fn ids(&self) -> Vec<u32> {
        self.held.keys().copied().collect()
    }

    /// Whether the broker may already be delivering one of them again.
    pub fn has_doubts(&self) -> bool {
        self.doubtful > 0
    }

    /// Forgets these, and gives the ones that were held as runs, as one frame settles a run.
    pub fn remove(&mut self, mut ids: Vec<u32>) -> Vec<RangeInclusive<u32>> {
        ids.sort_unstable();
        ids.retain(|id| self.held.remove(id).inspect(|lock| self.doubtful -= usize::from(lock.is_doubtful)).is_some());
        ids.chunk_by(|&id, &next| id + 1 == next).map(|run| run[0]..=run[run.len() - 1]).collect()
    }

    pub fn due(&self, now: Instant) -> Vec<Due> {
        let due = self.held.iter().filter(|(_, lock)| lock.due <= now);
        due.filter_map(|(&id, lock)| Some(Due { id, token: lock.token?, partition: lock.partition })).collect()
    }

    /// `asked` is when the renewal began.
    pub fn note(&mut self, id: u32, renewal: Renewal, asked: Instant) {
        let Some(lock) = self.held.get_mut(&id) else { return };
        match renewal {
            Renewal::Renewed => lock.due = asked + lock.interval,
            Renewal::Failed => lock.due = asked + lock.interval.min(Duration::from_secs(2)),
            Renewal::Lost => lock.token = None,
        }
        self.doubtful -= usize::from(lock.is_doubtful);
        lock.is_doubtful = renewal != Renewal::Renewed;
        self.doubtful += usize::from(lock.is_doubtful);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_renewed_early_even_if_the_clock_is_wrong() {
        for (left, expected) in [(6, 2000), (60, 10_000), (0, 1500), (1800, 1500)] {
            let (mut locks, now) = (Locks::default(), Instant::now());
            locks.add(1, &(0..16).collect::<Vec<_>>(), 0, Some(Duration::from_secs(left)), now);
            assert_eq!(locks.due(now + Duration::from_millis(expected - 1)), []);
            let token = locks.due(now + Duration::from_millis(expected))[0].token;
            assert_eq!(token.to_string(), "03020100-0504-0706-0809-0a0b0c0d0e0f");
        }
    }

    #[test]
    fn doubts_last_until_the_lock_is_renewed_or_settled() {
        let (mut locks, now) = (Locks::default(), Instant::now());
        (1..=5).for_each(|id| locks.add(id, &[0; 16], 0, Some(Duration::ZERO), now));
        locks.note(1, Renewal::Failed, now);
        locks.note(2, Renewal::Lost, now);
        assert_eq!(locks.due(now + LONGEST_INTERVAL).len(), 4);
        assert_eq!(locks.remove(vec![5, 2, 3, 9, 3]), [2..=3, 5..=5]);
        assert!(locks.has_doubts());
        locks.note(1, Renewal::Renewed, now);
        assert!(!locks.has_doubts());
    }
}
