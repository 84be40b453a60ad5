//! Divides a memory limit among the parts of the worker.

const MIB: usize = 1 << 20;
/// The limit that applies where none is known. It is the operator's default too.
pub const USUAL_LIMIT: usize = 256 * MIB;
/// Below this, the smallest shares that work do not fit.
pub const SMALLEST_LIMIT: usize = 96 * MIB;
/// For what no share counts: the program, its threads, its database connections and the allocator's spare pages.
const RESERVE: usize = 36 * MIB;

/// The shares of [`USUAL_LIMIT`].
const USUAL: Budget = Budget {
    limit: USUAL_LIMIT,
    window: 16 * MIB,
    read_ahead: 8 * MIB,
    inbox: 4 * MIB,
    builder: 12 * MIB,
    merge: 40 * MIB,
    cache: 48 * MIB,
    queries: 32 * MIB,
    answers: 24 * MIB,
    connections: 8 * MIB,
};

/// How many bytes each part may hold. A part that meets one item larger than its share takes that item alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    /// What the whole process must stay under.
    pub limit: usize,
    /// The messages that are received and not yet acknowledged. It counts twice, as writing a message copies it.
    pub window: usize,
    /// What a transport has fetched and the window has not yet taken.
    pub read_ahead: usize,
    /// The rows that wait to be indexed.
    pub inbox: usize,
    /// One split that is being built. It counts twice, as one is filled while another is uploaded.
    pub builder: usize,
    /// One merge of splits.
    pub merge: usize,
    /// The parts of the index that are kept at hand.
    pub cache: usize,
    /// What running queries work with.
    pub queries: usize,
    /// The answers that clients have not yet read.
    pub answers: usize,
    /// The buffers of the API's connections.
    pub connections: usize,
}

impl Default for Budget {
    fn default() -> Self {
        USUAL
    }
}

impl Budget {
    /// A `cache` that the user chose is kept as it is, and the other parts share what is left of `limit`.
    pub fn new(limit: Option<usize>, cache: Option<usize>) -> Self {
        let Some(limit) = limit else {
            let cache = cache.unwrap_or(USUAL.cache);
            return Self { limit: (USUAL_LIMIT - USUAL.cache).saturating_add(cache), cache, ..USUAL };
        };
        let shared = limit.saturating_sub(RESERVE);
        let cache = cache.unwrap_or(scaled(USUAL.cache, shared, USUAL_LIMIT - RESERVE));
        // Smaller shares would hardly work, and larger ones gain nothing.
        let usual = USUAL.beside_cache();
        let left = shared.saturating_sub(cache).clamp(usual / 5, usual * 8);
        let share = |of_usual| scaled(of_usual, left, usual);
        Self {
            limit,
            window: share(USUAL.window),
            read_ahead: share(USUAL.read_ahead),
            inbox: share(USUAL.inbox),
            builder: share(USUAL.builder),
            merge: share(USUAL.merge),
            cache,
            queries: share(USUAL.queries),
            answers: share(USUAL.answers),
            connections: share(USUAL.connections),
        }
    }

    /// Each part by its label in metrics, with all that it may hold.
    pub fn parts(&self) -> [(&'static str, usize); 10] {
        [
            ("reserve", RESERVE),
            ("window", 2 * self.window),
            ("read_ahead", self.read_ahead),
            ("index_inbox", self.inbox),
            ("index_builders", 2 * self.builder),
            ("merge", self.merge),
            ("cache", self.cache),
            ("queries", self.queries),
            ("answers", self.answers),
            ("connections", self.connections),
        ]
    }

    /// The sum of the parts. It passes the limit only if that is too small, or the cache too large for it.
    pub fn total(&self) -> usize {
        self.parts().iter().fold(0, |sum, (_, bytes)| sum.saturating_add(*bytes))
    }

    /// How large a cache of `size` may be for now, if it has `cached` of the bytes that the process has `held`.
    ///
    /// Items that are larger than their shares come suddenly, and the cache is the one part that can make room beforehand.
    pub fn room_for_cache(&self, size: usize, cached: usize, held: usize) -> usize {
        let kept_free = 2 * self.window + self.queries + self.answers;
        self.limit.saturating_sub(kept_free + held.saturating_sub(cached)).clamp(size / 4, size)
    }

    fn beside_cache(&self) -> usize {
        self.total() - RESERVE - self.cache
    }
}

fn scaled(bytes: usize, numerator: usize, denominator: usize) -> usize {
    (bytes as u128 * numerator as u128 / denominator as u128) as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn no_limit_gives_the_shares_of_the_usual_one_which_add_up_to_it() {
        assert_eq!([Budget::new(None, None), Budget::new(Some(256 * MIB), None)], [USUAL; 2]);
        assert_eq!(USUAL.total(), 256 * MIB);
    }

    #[test]
    fn a_chosen_cache_is_kept_and_a_limit_raised_by_as_much_leaves_the_rest_alone() {
        let expected = Budget { limit: 1232 * MIB, cache: 1024 * MIB, ..USUAL };
        assert_eq!([None, Some(1232 * MIB)].map(|limit| Budget::new(limit, Some(1024 * MIB))), [expected; 2]);
        let crowded = Budget::new(Some(256 * MIB), Some(1024 * MIB));
        assert!(crowded.cache == 1024 * MIB && crowded.window > 0 && crowded.total() > crowded.limit);
    }

    #[test]
    fn a_cache_gives_way_near_the_limit_but_keeps_a_quarter() {
        let room = |held| USUAL.room_for_cache(32 * MIB, 30 * MIB, held * MIB) / MIB;
        assert_eq!([0, 160, 168, 178, 300].map(room), [32, 32, 30, 20, 8]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_parts_fit_the_limit_and_grow_with_it(limit in SMALLEST_LIMIT..1 << 31, more in MIB..1 << 40) {
            let (small, large) = (Budget::new(Some(limit), None), Budget::new(Some(limit + more), None));
            prop_assert!(small.total() <= limit && large.total() <= limit + more && small.total() < large.total());
            prop_assert!(small.parts().iter().zip(large.parts()).all(|(small, large)| small.1 <= large.1));
        }
    }
}
