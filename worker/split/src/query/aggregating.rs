//! Counts the matches of all splits and segments, and refuses a query that would read too many records.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    io,
};

use futures::executor::block_on;

use super::{
    aggregation::{Aggregation, Bucket, Buckets},
    counting::Counter,
    filter::Filter,
    filtering::Matcher,
    request::SplitQuery,
    searcher::Searcher,
    segments::{count_by_metadata, counts_by_metadata},
    source::Source,
};
use crate::{columns::Number, segment::SegmentMetadata, summary::Label};

/// Something that is done to each split and segment.
pub trait Visitor {
    /// Deals with a segment by its metadata alone, if it can. Returns whether it has.
    fn settles(&self, _segment: &SegmentMetadata, _searcher: &Searcher) -> bool {
        false
    }

    async fn visit(&self, source: &impl Source) -> io::Result<()>;
}

impl Searcher {
    /// The matches of each period that has any, by the time of processing divided by the width.
    pub fn aggregate(&self, query: &SplitQuery, aggregation: &Aggregation) -> io::Result<BTreeMap<i64, Bucket>> {
        self.check_breadth(query)?;
        self.check_cost(query, !aggregation.labels.is_empty())?;
        let counting = Counting { query, aggregation, buckets: RefCell::default() };
        self.visit_each(query, &counting)?;
        Ok(counting.buckets.take().all.into_iter().filter(|(_, bucket)| bucket.count > 0).collect())
    }

    /// The size of the records of each type, as they arrived. It leaves out those that have no summary, and has expired
    /// ones until their whole split or segment has expired.
    pub fn bytes_by_type(&self) -> io::Result<HashMap<String, u64>> {
        struct Adding(RefCell<HashMap<String, u64>>);
        impl Visitor for Adding {
            async fn visit(&self, source: &impl Source) -> io::Result<()> {
                if let Some(summary) = source.summary().await? {
                    let types = summary.values[Label::Type as usize].iter().cloned().zip(summary.bytes);
                    types.for_each(|(name, bytes)| *self.0.borrow_mut().entry(name).or_default() += bytes);
                }
                Ok(())
            }
        }
        let adding = Adding(RefCell::default());
        self.visit_each(&SplitQuery::default(), &adding).map(|()| adding.0.take())
    }

    /// Fails, before any record is read, if there would be no time to read them all.
    pub(super) fn check_cost(&self, query: &SplitQuery, is_grouped: bool) -> io::Result<()> {
        let leaves = query.filter.iter().flat_map(Filter::leaves).collect::<Vec<_>>();
        let estimate = Estimate {
            query,
            has_checks: leaves.iter().any(|leaf| matches!(leaf, Filter::Check(_))),
            has_labels: leaves.iter().any(|leaf| matches!(leaf, Filter::Label(..))),
            is_grouped,
            cost: Cell::new(0),
        };
        let may_read = estimate.has_checks || estimate.has_labels || is_grouped;
        // A search that ends with its page may check few of the candidates, so only its deadline limits it.
        if may_read && !(query.without_total && estimate.has_checks) {
            self.visit_each(query, &estimate)
        } else {
            Ok(())
        }
    }

    pub(super) fn visit_each(&self, query: &SplitQuery, visitor: &impl Visitor) -> io::Result<()> {
        self.splits.iter().try_for_each(|split| block_on(visitor.visit(&self.leaf(split)?)))?;
        self.visit_segments(query, visitor)
    }
}

struct Counting<'a> {
    query: &'a SplitQuery,
    aggregation: &'a Aggregation,
    buckets: RefCell<Buckets>,
}

impl Visitor for Counting<'_> {
    fn settles(&self, segment: &SegmentMetadata, searcher: &Searcher) -> bool {
        let Aggregation { width, labels, duration } = self.aggregation;
        if !labels.is_empty() || duration.is_some() {
            return false;
        }
        let add = |(bucket, count): (i64, u64)| self.buckets.borrow_mut().at(bucket).count += count;
        let [first, last] = segment.range(Number::ProcessedAt).map(|time| self.aggregation.bucket_of(time));
        if first == last {
            return count_by_metadata(segment, self.query, searcher).map(|count| add((first, count))).is_some();
        }
        let counted = counts_by_metadata(segment, self.query, searcher).filter(|(period, _)| Some(*period) == *width);
        counted.map(|(_, counts)| counts.for_each(add)).is_some()
    }

    async fn visit(&self, source: &impl Source) -> io::Result<()> {
        Counter { source, query: self.query, aggregation: self.aggregation, buckets: &self.buckets }.count().await
    }
}

struct Estimate<'a> {
    query: &'a SplitQuery,
    has_checks: bool,
    has_labels: bool,
    is_grouped: bool,
    cost: Cell<u64>,
}

impl Visitor for Estimate<'_> {
    async fn visit(&self, source: &impl Source) -> io::Result<()> {
        let lacks_labels = (self.has_labels || self.is_grouped) && !source.has_summary();
        if !self.has_checks && !lacks_labels {
            return Ok(());
        }
        let rows = Matcher::estimating(source, &self.cost).matches(self.query).await?;
        if self.is_grouped && lacks_labels {
            self.cost.update(|cost| cost + source.cost_of(&rows));
        }
        if self.cost.get() <= source.searcher().judge()?.most_records() {
            return Ok(());
        }
        let advice = match self.has_checks {
            true => {
                "too many messages would have to be read to check this query; add a rarer word, a type or an endpoint, or give a shorter time range"
            }
            false => {
                "too many messages would have to be read, as their index does not list types, endpoints and hosts; add a word, give a shorter time range, or rebuild the index"
            }
        };
        Err(io::Error::new(io::ErrorKind::QuotaExceeded, advice))
    }
}
