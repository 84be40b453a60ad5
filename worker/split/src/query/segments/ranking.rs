//! Picks the best of one segment's matching rows, reading as few zones as it can.

use std::io;

use futures::future::try_join;

use super::{CHUNKS_AT_ONCE, SegmentSearcher};
use crate::{
    columns::Key,
    query::{
        collector::Collector,
        order::{Hit, Order},
        rows::Rows,
    },
    segment::zones::{Bounds, ZONE_ROWS},
};

/// The earliest that a row within these bounds can come. With its key, most of many rows that tie need not be read.
fn best_within(order: Order, Bounds { low, high, .. }: &Bounds, [first, last]: [Key; 2]) -> Hit {
    let (value, key) = if order.ascending { (low, first) } else { (high, last) };
    Hit::new(order.sort_value(value.clone()), key)
}

/// Whether every row within these bounds comes before the place where the page starts.
fn is_passed(order: Order, Bounds { low, high, .. }: &Bounds, collector: &Collector) -> bool {
    collector.has_passed(&order.sort_value(if order.ascending { high } else { low }.clone()))
}

impl SegmentSearcher<'_> {
    pub(super) fn is_passed(&self, order: Order, collector: &Collector) -> bool {
        self.segment.metadata.columns.get(order.column.index()).is_none_or(|bounds| is_passed(order, bounds, collector))
    }

    /// `None` if it has no rows.
    pub(super) fn best_possible(&self, order: Order) -> Option<Hit> {
        let metadata = &self.segment.metadata;
        Some(best_within(order, metadata.columns.get(order.column.index())?, metadata.keys.whole()?))
    }

    /// Hands the best of `rows` to `collector`.
    pub(super) async fn collect(&self, rows: &Rows, order: Order, collector: &mut Collector) -> io::Result<()> {
        let (bounds, directory) = try_join(self.segment.zones(order.column), self.segment.directory()).await?;
        let best = bounds.iter().zip(&directory.zones).map(|(bounds, entry)| best_within(order, bounds, entry.range));
        let is_wanted = |zone: usize| {
            rows.count_within(self.segment.rows_of(zone)) > 0 && !is_passed(order, &bounds[zone], collector)
        };
        let mut zones: Vec<_> = best.zip(0..).filter(|(_, zone)| is_wanted(*zone)).collect();
        zones.sort_unstable();

        // The first zones often have the whole page, so it begins with few.
        let (mut zones, mut at_once) = (zones.into_iter(), 2);
        loop {
            let promising = zones.by_ref().take(at_once).filter(|(best, _)| collector.may_keep_hit(best));
            let next: Vec<_> = promising.map(|(_, zone)| zone).collect();
            if next.is_empty() {
                return Ok(());
            }
            let mut wanted = Vec::new();
            let judge = |row, value| {
                let value = order.sort_value(value);
                if collector.may_keep(Some(&value)) && !collector.has_passed(&value) {
                    wanted.push((row as usize, value));
                }
            };
            self.each_value(order.column, &next, &bounds, rows, judge).await?;
            let mut with_hits: Vec<_> = wanted.iter().map(|(row, _)| row / ZONE_ROWS).collect();
            with_hits.dedup();
            let (keys, mut place) = (self.segment.keys_in(&with_hits, &directory, true).await?, 0);
            for (row, value) in wanted {
                place += usize::from(with_hits[place] != row / ZONE_ROWS);
                collector.collect(Hit::new(value, keys[place][row % ZONE_ROWS]));
            }
            at_once = CHUNKS_AT_ONCE.min(2 * at_once);
        }
    }
}
