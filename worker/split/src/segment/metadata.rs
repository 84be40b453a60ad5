//! What is known of a segment without reading it.

use std::io;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::{
    chunk::{Extent, damaged},
    zones::{Bounds, time_of},
};
use crate::columns::{Column, Key, NO_RANGE, Number, Value};

/// With several ranges, a few keys from a wrong clock do not make a segment seem to hold all the keys between.
const MOST_KEY_RANGES: usize = 8;

/// What the catalogue, which lists the segments, says of one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SegmentMetadata {
    /// What the names of its parts start with.
    pub name: String,
    /// Where they are stored, in words that the [`ObjectReader`](super::ObjectReader) understands.
    pub place: String,
    /// How many parts it has.
    pub parts: u32,
    /// Their size.
    pub bytes: u64,
    /// How much of that is records.
    pub record_bytes: u64,
    /// How many rows it has.
    pub rows: usize,
    /// How many of them are system messages.
    pub system_rows: usize,
    /// How many records were damaged in the segments that it was made from.
    pub lost_rows: usize,
    /// Its [`weight`](super::SegmentBuilder::weight) when it was finished.
    pub weight: usize,
    /// How many different terms it has.
    pub terms: u64,
    /// How many of them an id filter has.
    pub filtered_terms: u64,
    /// If it is an id filter, the [ids](super::Segment::id) of the segments that it covers.
    pub covers: Vec<u64>,
    /// The index of its terms, or of a filter's entries.
    pub(crate) term_index: Extent,
    /// Two copies, as no record could be found without it.
    pub(crate) directory: [Extent; 2],
    /// In the order of [`Column::index`]. None if there are no rows.
    pub(crate) columns: Vec<Bounds>,
    pub(crate) keys: KeyRanges,
    /// `None` if there would be too many.
    pub(crate) counts: Option<Counts>,
    /// `None` if its labels have too many values.
    pub(crate) summary: Option<Extent>,
}

/// How many rows each endpoint has received in each period of processing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub period: i64,
    pub entries: Vec<Count>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    pub tag: u64,
    /// The time of processing, divided by the period.
    pub bucket: i64,
    pub rows: u32,
    pub system_rows: u32,
}

/// Ranges, in order, that between them hold every key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRanges(Vec<[Key; 2]>);

impl KeyRanges {
    /// Adds a key above the others. It closes the narrowest gap if there are too many.
    pub fn push(&mut self, key: Key) {
        self.0.push([key; 2]);
        let gap = |&after: &usize| time_of(&self.0[after][0]).abs_diff(time_of(&self.0[after - 1][1]));
        if let Some(after) = (1..self.0.len()).min_by_key(gap).filter(|_| self.0.len() > MOST_KEY_RANGES) {
            self.0[after - 1][1] = self.0.remove(after)[1];
        }
    }

    /// The first and last key.
    pub fn whole(&self) -> Option<[Key; 2]> {
        Some([self.0.first()?[0], self.0.last()?[1]])
    }
}

impl SegmentMetadata {
    /// What a filter knows it by.
    pub fn id(&self) -> u64 {
        XxHash3_64::oneshot(self.name.as_bytes())
    }

    /// The name of the object that is one of its parts.
    pub fn object(&self, part: u32) -> String {
        format!("{}/{part}", self.name)
    }

    /// Those of these keys, which are in order, that it may have.
    pub fn candidates(&self, keys: &[Key]) -> Vec<Key> {
        let within = |[first, last]: &[Key; 2]| {
            &keys[keys.partition_point(|key| key < first)..keys.partition_point(|key| key <= last)]
        };
        match (self.keys.whole(), keys.first().zip(keys.last())) {
            (Some([first, last]), Some((low, high))) if first <= *high && *low <= last => {
                self.keys.0.iter().flat_map(within).copied().collect()
            }
            _ => Vec::new(),
        }
    }

    /// The lowest and highest number in a column.
    pub fn range(&self, column: Number) -> [i64; 2] {
        self.columns.get(Column::Number(column).index()).and_then(Bounds::numbers).unwrap_or(NO_RANGE)
    }

    /// For a benchmark: the same under another name, with its keys and its times said to be earlier by `ticks`.
    #[doc(hidden)]
    pub fn copy(&self, name: String, ticks: i64) -> Self {
        let mut copy = Self { name, ..self.clone() };
        for key in copy.keys.0.iter_mut().flatten() {
            let earlier = time_of(key) - ticks;
            key[..8].copy_from_slice(&earlier.to_be_bytes());
        }
        for value in copy.columns.iter_mut().take(2).flat_map(|times| [&mut times.low, &mut times.high]) {
            if let Value::Number(time) = value {
                *time -= ticks;
            }
        }
        copy
    }

    /// Its stored form, which ends with a checksum.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = postcard::to_stdvec(self).map_err(io::Error::other)?;
        bytes.extend(Extent::default().checksum(&bytes));
        Ok(bytes)
    }

    /// Reads the stored form. That may end before an optional field, so one can be added at the end.
    pub fn from_bytes(bytes: &[u8]) -> io::Result<Self> {
        postcard::from_bytes(&[Extent::default().checked(bytes)?, &[0; 8]].concat()).map_err(|_| damaged())
    }
}
