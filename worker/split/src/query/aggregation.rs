//! What can be counted of the matches of a query, and the counts.

use std::{
    collections::{BTreeMap, HashMap},
    io,
};

use crate::{
    columns::Number,
    summary::{Label, Sketch},
};

/// What the values of all buckets may take together.
const MOST_GROUP_BYTES: usize = 4 << 20;
const GROUP_OVERHEAD: usize = 64;
/// A sketch of durations from nothing to some minutes.
const SKETCH_BYTES: usize = 8 << 10;

/// How matches are counted.
#[derive(Debug, Clone, Default)]
pub struct Aggregation {
    /// The length of a period of processing, if they are counted by period.
    pub width: Option<i64>,
    /// Each of these groups them.
    pub labels: Vec<Label>,
    /// The column of durations to sketch.
    pub duration: Option<Number>,
}

impl Aggregation {
    /// About the most memory that the counts of so many periods take.
    pub fn working_bytes(&self, periods: usize) -> usize {
        self.labels.first().map_or(0, |_| MOST_GROUP_BYTES) + self.duration.map_or(0, |_| periods * SKETCH_BYTES)
    }

    pub(super) fn bucket_of(&self, processed: i64) -> i64 {
        self.width.map_or(0, |width| processed / width)
    }
}

/// The matches of one period.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bucket {
    /// How many there are.
    pub count: u64,
    /// For each label that was asked for, how many have each value.
    pub groups: BTreeMap<Label, HashMap<String, u64>>,
    /// Their durations, if those were asked for.
    pub durations: Sketch,
}

/// The buckets so far, by the time of processing divided by the width.
#[derive(Default)]
pub struct Buckets {
    pub all: BTreeMap<i64, Bucket>,
    group_bytes: usize,
}

impl Buckets {
    pub fn at(&mut self, bucket: i64) -> &mut Bucket {
        self.all.entry(bucket).or_default()
    }

    pub fn add_group(&mut self, bucket: i64, label: Label, value: &str, count: u64) -> io::Result<()> {
        let groups = self.all.entry(bucket).or_default().groups.entry(label).or_default();
        if let Some(known) = groups.get_mut(value) {
            *known += count;
            return Ok(());
        }
        groups.insert(value.into(), count);
        self.group_bytes += value.len() + GROUP_OVERHEAD;
        if self.group_bytes > MOST_GROUP_BYTES {
            let advice =
                "the matches have too many different values to count; give a shorter time range or a longer interval";
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, advice));
        }
        Ok(())
    }
}
