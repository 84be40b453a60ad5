//! Rows that have been erased, and that no query may match while their splits and segments are written again.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    io,
    sync::{Arc, Mutex},
};

use futures::executor::block_on;

use super::{aggregating::Visitor, request::SplitQuery, rows::Rows, searcher::Searcher, source::Source};
use crate::{
    columns::{Key, Number},
    lock,
    segment::SegmentMetadata,
};

/// Some records. Their times of processing lead to the few zones whose keys have to be read.
#[derive(Default)]
pub struct Erased {
    times: Vec<i64>,
    keys: Vec<Key>,
    /// Their rows in each split and segment that has been looked into, by its name.
    found: Mutex<HashMap<String, Arc<[u32]>>>,
}

impl Erased {
    /// Each record is given by its time of processing and its key.
    pub fn new(records: impl IntoIterator<Item = (i64, Key)>) -> Self {
        let (mut times, mut keys): (Vec<_>, Vec<_>) = records.into_iter().unzip();
        times.sort_unstable();
        keys.sort_unstable();
        Self { times, keys, found: Mutex::default() }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Whether this is one of them.
    pub fn has(&self, key: &Key) -> bool {
        self.keys.binary_search(key).is_ok()
    }

    fn has_time_in(&self, [first, last]: [i64; 2]) -> bool {
        self.times.get(self.times.partition_point(|time| *time < first)).is_some_and(|time| *time <= last)
    }

    /// Whether the split with this id is known to have none. [`Searcher::holders_of_erased`] finds that out.
    pub fn is_absent_from(&self, split: &str) -> bool {
        !self.may_be_in(split, [i64::MIN, i64::MAX])
    }

    /// False only if the split or segment with this name and these times of processing has none.
    pub(super) fn may_be_in(&self, name: &str, processed: [i64; 2]) -> bool {
        self.has_time_in(processed) && lock(&self.found).get(name).is_none_or(|rows| !rows.is_empty())
    }

    pub(super) async fn rows_in(&self, source: &impl Source) -> io::Result<Arc<[u32]>> {
        if !self.has_time_in(source.range(Number::ProcessedAt)) {
            return Ok(Arc::default());
        }
        if let Some(rows) = lock(&self.found).get(source.name()) {
            return Ok(rows.clone());
        }
        let ranges = source.zone_ranges(Number::ProcessedAt).await?;
        let zones: Vec<_> = (0..ranges.len()).filter(|&zone| self.has_time_in(ranges[zone])).collect();
        let (mut candidates, mut rows) = (Rows::none(source.rows()), Vec::new());
        let take = |row, time| {
            if self.has_time_in([time; 2]) {
                candidates.insert(row)
            }
        };
        source.each_number(Number::ProcessedAt, &zones, &Rows::all(source.rows()), take).await?;
        let ask = |keys: &[Key]| Ok(keys.iter().filter(|key| self.has(key)).map(|key| (*key, ())).collect());
        source.each_answer(&candidates, ask, |row, ()| rows.push(row)).await?;
        Ok(lock(&self.found).entry(source.name().into()).or_insert(rows.into()).clone())
    }
}

impl Searcher {
    /// The ids of the splits, and the names of the segments, that still have an erased row.
    ///
    /// Each split is opened once for these records, so a call that fails leaves less for the next.
    pub fn holders_of_erased(&self) -> io::Result<HashSet<String>> {
        struct Holders(RefCell<HashSet<String>>);
        impl Visitor for Holders {
            fn settles(&self, segment: &SegmentMetadata, searcher: &Searcher) -> bool {
                !searcher.erased.may_be_in(&segment.name, segment.range(Number::ProcessedAt))
            }

            async fn visit(&self, source: &impl Source) -> io::Result<()> {
                if !source.searcher().erased.rows_in(source).await?.is_empty() {
                    self.0.borrow_mut().insert(source.name().into());
                }
                Ok(())
            }
        }
        let holders = Holders(RefCell::default());
        for split in &self.splits {
            let known = lock(&self.erased.found).get(&split.id).cloned();
            let rows = known.map_or_else(|| block_on(self.erased.rows_in(&self.leaf(split)?)), Ok)?;
            holders.0.borrow_mut().extend((!rows.is_empty()).then(|| split.id.clone()));
            lock(&self.erased.found).insert(split.id.clone(), rows);
        }
        self.visit_segments(&SplitQuery::default(), &holders).map(|()| holders.0.take())
    }

    /// Whether every row counts of the split or segment with this name, these times of processing and this first expiry.
    pub(super) fn shows_all_of(&self, name: &str, processed: [i64; 2], first_expiry: i64) -> bool {
        first_expiry > self.now && !self.erased.may_be_in(name, processed)
    }
}
