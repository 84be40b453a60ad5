//! Keeps the best hits of all the splits that a query has seen so far.

use super::{
    order::{HIT_BYTES, Hit, SortValue},
    request::MOST_RANKING_BYTES,
    top_k::TopK,
};

/// Holds the first hits, as many as are wanted and fit in [`MOST_RANKING_BYTES`].
pub struct Collector {
    hits: TopK<Hit>,
    bytes: usize,
    wanted: usize,
    /// Only hits that come after this one count.
    after: Option<Hit>,
}

impl Collector {
    pub fn new(wanted: usize, after: Option<Hit>) -> Self {
        Self { hits: TopK::with_capacity(wanted, wanted.min(MOST_RANKING_BYTES / HIT_BYTES)), bytes: 0, wanted, after }
    }

    /// How many hits it keeps.
    pub fn capacity(&self) -> usize {
        self.hits.k()
    }

    /// The value that a row must reach to be kept, once it is full.
    pub fn threshold(&self) -> Option<&SortValue> {
        self.hits.threshold().map(|hit| &hit.value)
    }

    /// Whether some rows could be kept, given the earliest that they can come, if that is known.
    pub fn may_keep(&self, best: Option<&SortValue>) -> bool {
        self.capacity() > 0 && best.zip(self.threshold()).is_none_or(|(best, threshold)| best <= threshold)
    }

    /// The same, given the key too.
    pub fn may_keep_hit(&self, best: &Hit) -> bool {
        self.capacity() > 0 && self.hits.threshold().is_none_or(|threshold| best < threshold)
    }

    /// Whether an earlier pass has dealt with every row that has this value.
    pub fn has_passed(&self, value: &SortValue) -> bool {
        self.after.as_ref().is_some_and(|after| *value < after.value)
    }

    pub fn collect(&mut self, hit: Hit) {
        if self.after.as_ref().is_some_and(|after| hit <= *after) {
            return;
        }
        self.bytes += hit.size();
        self.bytes -= self.hits.offer(hit).map_or(0, |left_out| left_out.size());
        while self.bytes > MOST_RANKING_BYTES
            && let Some(last) = self.hits.shrink()
        {
            self.bytes -= last.size();
        }
    }

    /// Whether it has had to leave out some of the hits that are wanted.
    pub fn is_cut_short(&self) -> bool {
        self.capacity() < self.wanted
    }

    /// In order.
    pub fn into_hits(self) -> Vec<Hit> {
        self.hits.into_sorted()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{columns::Value, query::order::Order, tests::key};

    #[test]
    fn passes_that_each_stay_within_their_bytes_give_the_order_of_one_sort() {
        assert!(size_of::<Hit>() <= HIT_BYTES);
        let order = Order { ascending: true, ..Order::default() };
        let hit = |number: usize| {
            let text = vec![(number % 7) as u8; 10_000 + number % 3 * 10_000].into();
            Hit::new(order.sort_value(Value::Text(text)), key(number as u32))
        };
        let (mut keys, mut after, mut passes) = (Vec::new(), None, 0);
        while keys.len() < 1450 {
            let mut collector = Collector::new(1450 - keys.len(), after);
            (0..1500).for_each(|number| collector.collect(hit(number * 7919 % 1500)));
            let is_cut_short = collector.is_cut_short();
            let mut hits = collector.into_hits();
            assert!(hits.iter().map(Hit::size).sum::<usize>() <= MOST_RANKING_BYTES);
            keys.extend(hits.iter().map(Hit::key));
            assert_eq!(is_cut_short, keys.len() < 1450);
            (after, passes) = (hits.pop(), passes + 1);
        }
        let mut all: Vec<_> = (0..1500).map(hit).collect();
        all.sort();
        assert!(passes > 2 && all.iter().map(Hit::key).take(1450).eq(keys));
    }
}
