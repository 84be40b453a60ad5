//! A set of a split's rows.

use crate::search::worker::split::columns::ZONE_ROWS;

const WORDS_IN_ZONE: usize = ZONE_ROWS / 64;

pub struct Rows(Vec<u64>);

impl Rows {
    pub fn none(count: usize) -> Self {
        Self(vec![0; count.div_ceil(64)])
    }

    pub fn all(count: usize) -> Self {
        let mut words = vec![u64::MAX; count / 64];
        words.extend((!count.is_multiple_of(64)).then(|| (1 << (count % 64)) - 1));
        Self(words)
    }

    pub fn insert(&mut self, row: u32) {
        if let Some(word) = self.0.get_mut(row as usize / 64) {
            *word |= 1 << (row % 64);
        }
    }

    pub fn remove(&mut self, row: u32) {
        self.0[row as usize / 64] &= !(1 << (row % 64));
    }

    pub fn keep_those_in(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word &= other);
    }

    pub fn remove_those_in(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word &= !other);
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    pub fn count(&self) -> u64 {
        count(&self.0)
    }

    pub fn count_in(&self, zone: usize) -> u64 {
        self.0.chunks(WORDS_IN_ZONE).nth(zone).map_or(0, count)
    }

    pub fn clear(&mut self, zone: usize) {
        self.0.chunks_mut(WORDS_IN_ZONE).nth(zone).into_iter().for_each(|words| words.fill(0));
    }

    /// The rows of one zone, in order.
    pub fn in_zone(&self, zone: usize) -> Vec<u32> {
        let mut rows = Vec::new();
        for (index, mut word) in self.0.iter().copied().enumerate().skip(zone * WORDS_IN_ZONE).take(WORDS_IN_ZONE) {
            while word != 0 {
                rows.push(index as u32 * 64 + word.trailing_zeros());
                word &= word - 1;
            }
        }
        rows
    }
}

fn count(words: &[u64]) -> u64 {
    words.iter().map(|word| u64::from(word.count_ones())).sum()
}
