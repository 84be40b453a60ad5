//! Answers a query from many splits and segments.

use std::{collections::BTreeMap, io, sync::Arc};

use super::{
    collector::Collector, context::SearcherContext, leaf::LeafSearcher, order::Hit, ranking::LeafResult,
    request::SplitQuery,
};
use crate::{
    columns::{self, Key, Number},
    metadata::SplitMetadata,
    schema::Tag,
    segment::Segment,
};

/// Searches a fixed set of splits and segments. A query that is too broad fails with [`io::ErrorKind::QuotaExceeded`].
pub struct Searcher {
    /// They must be readable.
    pub splits: Vec<SplitMetadata>,
    /// They have other rows than the splits. One that fails a query by its own fault notes [its damage](Segment::damage).
    pub segments: Vec<Arc<Segment>>,
    /// Id filters, which may cover any of the segments.
    pub filters: Vec<Arc<Segment>>,
    /// The caches.
    pub context: Arc<SearcherContext>,
    /// Rows that expire at this time, or earlier, never match.
    pub now: i64,
    /// Asked now and then. Once it says so, the query fails.
    pub is_cancelled: Box<dyn Fn() -> bool + Send>,
}

/// One page of matches.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct SearchResult {
    /// The keys on the page, in order.
    pub keys: Vec<Key>,
    /// How many rows match in all.
    pub total: u64,
}

impl Searcher {
    /// Finds the page that `query` asks for.
    pub fn find(&self, query: &SplitQuery) -> io::Result<SearchResult> {
        self.check_breadth(query)?;
        if query.is_deep() {
            return self.find_deep(query);
        }
        // Only the depth matters to a split's result, so pages that end at the same row share it.
        let whole = Arc::new(SplitQuery { skip: 0, limit: query.depth(), ..query.clone() });
        let mut collector = Collector::new(query.depth(), None);
        let total = self.search_each(query, &mut collector, |split, collector| {
            let result = self.leaf_result(split, &whole, collector)?;
            result.hits.iter().for_each(|hit| collector.collect(hit.clone()));
            Ok(result.total)
        })?;
        Ok(SearchResult { keys: collector.into_hits().iter().skip(query.skip).map(Hit::key).collect(), total })
    }

    /// Every match before a page has to be ranked too. Where those do not fit in memory, a pass ranks as many as do,
    /// and the next pass starts after the last of them. No result is cached, as so many hits would fill the cache.
    fn find_deep(&self, query: &SplitQuery) -> io::Result<SearchResult> {
        let (mut keys, mut passed, mut last) = (Vec::new(), 0, None);
        loop {
            let mut collector = Collector::new(query.depth() - passed, last);
            let total = self.search_each(query, &mut collector, |split, collector| {
                let leaf = self.leaf(split)?;
                let rows = leaf.matches(query)?;
                leaf.collect(&rows, query.order, collector).map(|()| rows.count())
            })?;
            let is_cut_short = collector.is_cut_short();
            let mut hits = collector.into_hits();
            keys.extend(hits.iter().skip(query.skip.saturating_sub(passed)).map(Hit::key));
            if !is_cut_short {
                return Ok(SearchResult { keys, total });
            }
            (passed, last) = (passed + hits.len(), hits.pop());
        }
    }

    /// Adds up the matches of each split and segment. It calls `search` only where the metadata does not say enough.
    fn search_each(
        &self,
        query: &SplitQuery,
        collector: &mut Collector,
        search: impl Fn(&SplitMetadata, &mut Collector) -> io::Result<u64>,
    ) -> io::Result<u64> {
        let (mut total, mut splits) = (0, self.splits.iter().collect::<Vec<_>>());
        splits.sort_by_key(|split| query.order.best_of(split.sent));
        for split in splits {
            total += match self.count_by_metadata(split, query) {
                Some(count) if count == 0 || !collector.may_keep(query.order.best_in(split).as_ref()) => count as u64,
                _ => search(split, collector)?,
            };
        }
        Ok(total + self.search_segments(query, collector)?)
    }

    /// How many of its rows match, if that can be told without opening it.
    fn count_by_metadata(&self, split: &SplitMetadata, query: &SplitQuery) -> Option<usize> {
        let [first, last] = split.sent;
        let (from, to) = query.sent.clone().map_or((i64::MIN, i64::MAX), |sent| sent.into_inner());
        if last < from || first > to {
            return Some(0);
        }
        let is_unfiltered = query.phrases.is_none() && query.tags.is_empty() && query.message_id.is_none();
        let is_whole = is_unfiltered && from <= first && last <= to && !split.has_expired_rows(self.now);
        is_whole.then(|| split.rows - if query.without_system_messages { split.system_rows } else { 0 })
    }

    fn leaf_result(
        &self,
        split: &SplitMetadata,
        query: &Arc<SplitQuery>,
        collector: &Collector,
    ) -> io::Result<Arc<LeafResult>> {
        // Once its rows begin to expire, its answers change.
        let (key, is_cacheable) = ((split.id.clone(), query.clone()), !split.has_expired_rows(self.now));
        if let Some(known) = self.context.leaf_results.get(&key).filter(|it| is_cacheable && it.serves(collector)) {
            return Ok(known);
        }
        let leaf = self.leaf(split)?;
        let result = Arc::new(leaf.best_hits(&leaf.matches(query)?, query.order, collector)?);
        if is_cacheable {
            self.context.leaf_results.insert(key, result.clone());
        }
        Ok(result)
    }

    fn leaf<'a>(&'a self, split: &'a SplitMetadata) -> io::Result<LeafSearcher<'a>> {
        let open = self.context.open(split)?;
        let leaf = LeafSearcher { split, open, now: self.now, is_cancelled: &*self.is_cancelled };
        leaf.check_cancelled().map(|()| leaf)
    }

    /// Counts the matches by their number in `column`, divided by `width`. A count may be 0.
    pub fn histogram(&self, query: &SplitQuery, column: Number, width: i64) -> io::Result<BTreeMap<i64, u64>> {
        let mut counts = BTreeMap::new();
        for split in &self.splits {
            let leaf = self.leaf(split)?;
            let (rows, mut numbers) = (leaf.matches(query)?, leaf.open.files.cursor(column as u8)?);
            for (zone, range) in leaf.open.files.zones.of(column).iter().enumerate() {
                let [first, last] = range.map(|number| number / width);
                if first == last {
                    *counts.entry(first).or_default() += rows.count_in(zone);
                    continue;
                }
                for row in rows.in_zone(zone) {
                    *counts.entry(columns::number(&mut numbers, row)? / width).or_default() += 1;
                }
            }
        }
        self.count_in_segments(query, column, width, &mut counts).map(|()| counts)
    }

    /// Whether any row has `tag`.
    pub fn has_any(&self, tag: Tag) -> io::Result<bool> {
        let query = SplitQuery { tags: vec![tag.hash()], ..SplitQuery::default() };
        for split in &self.splits {
            if !self.leaf(split)?.matches(&query)?.is_empty() {
                return Ok(true);
            }
        }
        self.any_in_segments(&query)
    }
}
