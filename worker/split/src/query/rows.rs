//! A set of the rows of a split or a segment.

use std::ops::Range;

use fixedbitset::{Block, FixedBitSet};

use crate::columns::ZONE_ROWS;

#[derive(Clone)]
pub struct Rows(FixedBitSet);

impl Rows {
    pub fn none(count: usize) -> Self {
        Self(FixedBitSet::with_capacity(count))
    }

    pub fn all(count: usize) -> Self {
        let mut rows = Self::none(count);
        rows.0.insert_range(..);
        rows
    }

    /// A damaged split may name a row that it does not have.
    pub fn insert(&mut self, row: u32) {
        if (row as usize) < self.0.len() {
            self.0.insert(row as usize);
        }
    }

    pub fn remove(&mut self, row: u32) {
        self.0.remove(row as usize);
    }

    pub fn keep_those_in(&mut self, other: &Self) {
        self.0.intersect_with(&other.0);
    }

    pub fn remove_those_in(&mut self, other: &Self) {
        self.0.difference_with(&other.0);
    }

    /// Removes the rows whose value fails. `values` are those of some whole zones, from the row `first` on.
    pub fn keep_by<T: Copy>(&mut self, first: usize, values: &[T], passes: impl Fn(T) -> bool) {
        let blocks = self.0.as_mut_slice().iter_mut().skip(first / Block::BITS as usize);
        for (block, values) in blocks.zip(values.chunks(Block::BITS as usize)).filter(|(block, _)| **block != 0) {
            *block &= values.iter().rfold(0, |bits: Block, &value| bits << 1 | Block::from(passes(value)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn count(&self) -> u64 {
        self.0.count_ones(..) as u64
    }

    pub fn contains(&self, row: u32) -> bool {
        self.0.contains(row as usize)
    }

    pub fn count_within(&self, rows: Range<usize>) -> u64 {
        self.0.count_ones(rows) as u64
    }

    pub fn clear_within(&mut self, rows: Range<usize>) {
        self.0.remove_range(rows);
    }

    /// The rows of one zone of a split, in order.
    pub fn in_zone(&self, zone: usize) -> Vec<u32> {
        self.within(self.0.len().min(zone * ZONE_ROWS)..self.0.len().min((zone + 1) * ZONE_ROWS))
    }

    /// The rows in a range that starts with a zone, in order.
    pub fn within(&self, range: Range<usize>) -> Vec<u32> {
        let blocks = self.0.as_slice().iter().copied().skip(range.start / Block::BITS as usize);
        let within = FixedBitSet::with_capacity_and_blocks(range.len(), blocks);
        within.ones().map(|row| (range.start + row) as u32).collect()
    }
}
