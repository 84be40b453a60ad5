//! Percentiles of many numbers, from counts of those that are nearly equal.

use serde::{Deserialize, Serialize};

/// Each doubling has 2 to the power of this many classes, so a number is within 1/64 of the middle of its class.
const BITS: u32 = 5;

/// Counts numbers by their *class*. Sketches add up without losing anything more.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sketch {
    first: i32,
    counts: Vec<u64>,
}

impl Sketch {
    /// Classes are in the order of their numbers.
    pub(crate) fn class_of(number: i64) -> i32 {
        let shift = (number.unsigned_abs() | 1).ilog2().saturating_sub(BITS);
        ((shift << BITS) + (number.unsigned_abs() >> shift) as u32) as i32 * number.signum() as i32
    }

    fn middle_of(class: i32) -> i64 {
        let shift = (class.unsigned_abs() >> BITS).saturating_sub(1);
        let lowest = u64::from(class.unsigned_abs() - (shift << BITS)) << shift;
        i64::try_from(lowest + (1 << shift) / 2).unwrap_or(i64::MAX) * i64::from(class.signum())
    }

    pub(crate) fn add(&mut self, class: i32, count: u64) {
        if self.counts.is_empty() {
            self.first = class;
        } else if class < self.first {
            self.counts.splice(..0, vec![0; self.first.abs_diff(class) as usize]);
            self.first = class;
        }
        let place = class.abs_diff(self.first) as usize;
        if place >= self.counts.len() {
            self.counts.resize(place + 1, 0);
        }
        self.counts[place] += count;
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        (other.first..).zip(&other.counts).for_each(|(class, &count)| self.add(class, count));
    }

    /// The least number that `percent` in a hundred do not exceed, within 1.6%. `None` if there are none.
    pub fn percentile(&self, percent: u64) -> Option<i64> {
        let (rank, mut below) = ((self.counts.iter().sum::<u64>() * percent).div_ceil(100).max(1), 0);
        let reaches = |(_, count): &(i32, &u64)| {
            below += **count;
            below >= rank
        };
        (self.first..).zip(&self.counts).find(reaches).map(|(class, _)| Self::middle_of(class))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_percentile_is_near_that_of_a_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        let some = std::iter::repeat_with(|| random.i64(..) >> random.u8(..64)).take(997);
        let mut numbers: Vec<_> = some.chain([i64::MIN, 0, i64::MAX]).collect();
        let mut halves = [Sketch::default(), Sketch::default()];
        numbers.iter().enumerate().for_each(|(place, &number)| halves[place % 2].add(Sketch::class_of(number), 1));
        let [mut sketch, other] = halves;
        sketch.merge(&other);
        numbers.sort_unstable();
        for percent in 1..=100 {
            let (exact, near) = (numbers[percent * 10 - 1], sketch.percentile(percent as u64).unwrap());
            assert!(near.abs_diff(exact) <= exact.unsigned_abs() / 64, "{near} for {exact}");
        }
        assert_eq!(Sketch::default().percentile(50), None);
    }
}
