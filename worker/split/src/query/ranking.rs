//! Picks the best of one split's matching rows, reading as little of the columns as it can.

use std::io;

use super::{
    collector::Collector,
    leaf::LeafSearcher,
    order::{HIT_BYTES, Hit, Order, SortValue},
    rows::Rows,
    top_k::TopK,
};
use crate::columns::{self, Column, KEYS_FILE};

const KEYS_AT_ONCE: usize = 1 << 12;

/// One split's answer to a query.
#[derive(Default)]
pub struct LeafResult {
    /// How many rows match.
    pub total: u64,
    /// The best of them, of those that reach `threshold`.
    pub hits: Vec<Hit>,
    threshold: Option<SortValue>,
}

impl LeafResult {
    /// Whether it leaves out nothing that `collector`, of a later run of the same query, could keep.
    pub fn serves(&self, collector: &Collector) -> bool {
        self.threshold.as_ref().is_none_or(|then| collector.threshold().is_some_and(|now| now <= then))
    }

    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        (self.hits.capacity() - self.hits.len()) * HIT_BYTES + self.hits.iter().map(Hit::size).sum::<usize>()
    }
}

/// The rows that may be among a split's best, judged by their values alone.
struct Candidates {
    /// In order. Some were good when they were seen, and have been beaten since.
    rows: Vec<u32>,
    /// A row with a later value than this has been beaten.
    cutoff: Option<SortValue>,
}

impl LeafSearcher<'_> {
    /// The best of `rows` that `collector` could keep. Keys are the larger read, so it narrows by value first.
    pub fn best_hits(&self, rows: &Rows, order: Order, collector: &Collector) -> io::Result<LeafResult> {
        if rows.is_empty() {
            return Ok(LeafResult::default());
        }
        let mut best = TopK::new(collector.capacity());
        if collector.may_keep(order.best_in(self.split).as_ref()) {
            let mut value_of = order.reader(&self.open.files)?;
            let Candidates { rows, cutoff } = self.candidates(rows, order, collector, &mut value_of)?;
            let is_unbeaten = |value: &SortValue| cutoff.as_ref().is_none_or(|cutoff| value <= cutoff);
            for rows in rows.chunks(KEYS_AT_ONCE) {
                self.hits(rows, &mut value_of, is_unbeaten)?.into_iter().for_each(|hit| drop(best.offer(hit)));
            }
        }
        Ok(LeafResult { total: rows.count(), hits: best.into_sorted(), threshold: collector.threshold().cloned() })
    }

    /// Whether `collector` could keep any of its rows.
    pub fn may_have_hits(&self, order: Order, collector: &Collector) -> bool {
        let Column::Number(column) = order.column else { return collector.may_keep(None) };
        let range = self.open.files.zones.range(column);
        collector.may_keep(Some(&order.best_of(range))) && !collector.has_passed(&order.worst_of(range))
    }

    /// Hands `rows` straight to `collector`. That reads more keys than [`Self::best_hits`], and holds no second ranking.
    pub fn collect(&self, rows: &Rows, order: Order, collector: &mut Collector) -> io::Result<()> {
        if rows.is_empty() || !self.may_have_hits(order, collector) {
            return Ok(());
        }
        let mut value_of = order.reader(&self.open.files)?;
        for (best_in_zone, zone) in order.zones(self.split, &self.open.files) {
            if !collector.may_keep(best_in_zone.as_ref()) {
                break;
            }
            if let Column::Number(column) = order.column
                && collector.has_passed(&order.worst_of(self.open.files.zones.of(column)[zone]))
            {
                continue;
            }
            self.searcher.check_cancelled()?;
            let is_wanted = |value: &SortValue| collector.may_keep(Some(value)) && !collector.has_passed(value);
            let hits = self.hits(&rows.in_zone(zone), &mut value_of, is_wanted)?;
            hits.into_iter().for_each(|hit| collector.collect(hit));
        }
        Ok(())
    }

    fn candidates(
        &self,
        matching: &Rows,
        order: Order,
        collector: &Collector,
        value_of: &mut impl FnMut(u32) -> io::Result<SortValue>,
    ) -> io::Result<Candidates> {
        let (mut best_values, mut rows) = (TopK::new(collector.capacity()), Vec::new());
        // A tie counts, as its key may decide for it.
        let is_good = |value: &SortValue, best_values: &TopK<SortValue>| {
            collector.may_keep(Some(value)) && best_values.threshold().is_none_or(|threshold| value <= threshold)
        };
        for (best_in_zone, zone) in order.zones(self.split, &self.open.files) {
            if best_in_zone.is_some_and(|best| !is_good(&best, &best_values)) {
                break;
            }
            self.searcher.check_cancelled()?;
            let mut in_zone = matching.in_zone(zone);
            if !order.ascending && matches!(order.column, Column::Number(_)) {
                // Later rows tend to have later times.
                in_zone.reverse();
            }
            for row in in_zone {
                let value = value_of(row)?;
                if is_good(&value, &best_values) {
                    best_values.offer(value);
                    rows.push(row);
                }
            }
        }
        rows.sort_unstable();
        Ok(Candidates { rows, cutoff: best_values.threshold().cloned() })
    }

    /// Those of `rows`, which are in order, whose values are wanted. It reads the keys only of these.
    fn hits(
        &self,
        rows: &[u32],
        value_of: &mut impl FnMut(u32) -> io::Result<SortValue>,
        is_wanted: impl Fn(&SortValue) -> bool,
    ) -> io::Result<Vec<Hit>> {
        let (mut wanted, mut values) = (Vec::new(), Vec::new());
        for &row in rows {
            let value = value_of(row)?;
            if is_wanted(&value) {
                wanted.push(row);
                values.push(value);
            }
        }
        let keys = columns::keys(self.open.files.file(KEYS_FILE)?, &wanted)?;
        Ok(values.into_iter().zip(keys).map(|(value, key)| Hit::new(value, key)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::key;

    /// One that has room for one hit, the latest.
    fn holding(times: &[i64]) -> Collector {
        let mut collector = Collector::new(1, None);
        times.iter().for_each(|&time| collector.collect(Hit::new(Order::default().best_of([time; 2]), key(0))));
        collector
    }

    #[test]
    fn a_result_serves_again_only_while_the_threshold_has_not_dropped() {
        let result = LeafResult { threshold: holding(&[5]).threshold().cloned(), ..LeafResult::default() };
        let served = [&[6][..], &[5], &[4], &[]].map(|times| result.serves(&holding(times)));
        assert_eq!(served, [true, true, false, false]);
    }
}
