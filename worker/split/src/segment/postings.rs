//! Where a term occurs, as two lists of LEB128 numbers.
//!
//! One has the steps from row to row. The other has a number for each occurrence: twice its position if it is the
//! first in its row, or else twice the step from the last position, plus 1.

use super::chunk::{put_number, take_number};

/// A row, and a position in it.
pub type Occurrence = (u32, u32);

/// The lists of one term, while they grow.
#[derive(Default)]
pub struct PostingsWriter {
    pub rows: Vec<u8>,
    pub positions: Vec<u8>,
    last: Occurrence,
}

impl PostingsWriter {
    /// Occurrences must come in order.
    pub fn push(&mut self, (row, position): Occurrence) {
        if self.rows.is_empty() || row != self.last.0 {
            put_number(&mut self.rows, row - self.last.0);
            put_number(&mut self.positions, position << 1);
        } else if position > self.last.1 {
            put_number(&mut self.positions, (position - self.last.1) << 1 | 1);
        } else {
            return;
        }
        self.last = (row, position);
    }

    /// Adds the lists of later rows.
    pub fn extend(&mut self, mut rows: &[u8], positions: &[u8]) {
        let last = rows_in(rows).last();
        if let Some((first, last)) = take_number(&mut rows).zip(last) {
            put_number(&mut self.rows, first - self.last.0);
            self.rows.extend_from_slice(rows);
            self.positions.extend_from_slice(positions);
            self.last = (last, u32::MAX);
        }
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.positions.clear();
        self.last = (0, 0);
    }
}

pub fn rows_in(mut list: &[u8]) -> impl Iterator<Item = u32> {
    let mut row = 0_u32;
    std::iter::from_fn(move || {
        row = row.checked_add(take_number(&mut list)?)?;
        Some(row)
    })
}

pub fn occurrences_in(rows: &[u8], mut positions: &[u8]) -> impl Iterator<Item = Occurrence> {
    let (mut rows, mut last) = (rows_in(rows), (0, 0_u32));
    std::iter::from_fn(move || {
        let number = take_number(&mut positions)?;
        last = if number & 1 == 0 { (rows.next()?, number >> 1) } else { (last.0, last.1.checked_add(number >> 1)?) };
        Some(last)
    })
}
