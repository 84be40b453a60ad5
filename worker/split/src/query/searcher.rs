//! Answers a query from many splits and segments.

use std::{io, sync::Arc};

use futures::executor::block_on;

use super::{
    collector::Collector,
    context::SearcherContext,
    counting,
    erased::Erased,
    filter::Judge,
    filtering::Matcher,
    leaf::LeafSearcher,
    order::{Hit, Position},
    ranking::LeafResult,
    request::SplitQuery,
};
use crate::{columns::Key, metadata::SplitMetadata, schema::Tag, segment::Segment};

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
    /// Nor do these.
    pub erased: Arc<Erased>,
    /// A query needs it if its filter has tests, or if it groups by labels.
    pub judge: Option<Arc<dyn Judge>>,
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
        if query.is_deep() || query.filter.is_some() || query.after.is_some() || query.without_total {
            return self.find_uncached(query, Hit::key).map(|(keys, total)| SearchResult { keys, total });
        }
        self.check_breadth(query)?;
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

    /// The same page, with what a later query needs to go on after any of its matches, and the total.
    pub fn find_positions(&self, query: &SplitQuery) -> io::Result<(Vec<Position>, u64)> {
        self.find_uncached(query, Hit::position)
    }

    /// Every match before a page has to be ranked too. Where those do not fit in memory, a pass ranks as many as do,
    /// and the next pass starts after the last of them.
    fn find_uncached<T>(&self, query: &SplitQuery, entry: fn(&Hit) -> T) -> io::Result<(Vec<T>, u64)> {
        self.check_breadth(query)?;
        self.check_cost(query, false)?;
        let mut last = query.after.clone().map(|after| Hit::new(query.order.sort_value(after.value), after.key));
        let (mut page, mut passed) = (Vec::new(), 0);
        loop {
            let mut collector = Collector::new(query.depth() - passed, last);
            let total = self.search_each(query, &mut collector, |split, it| self.collect_from(split, query, it))?;
            let is_cut_short = collector.is_cut_short();
            let mut hits = collector.into_hits();
            page.extend(hits.iter().skip(query.skip.saturating_sub(passed)).map(entry));
            if !is_cut_short {
                return Ok((page, total));
            }
            (passed, last) = (passed + hits.len(), hits.pop());
        }
    }

    /// Returns how many rows match.
    fn collect_from(&self, split: &SplitMetadata, query: &SplitQuery, collector: &mut Collector) -> io::Result<u64> {
        let leaf = self.leaf(split)?;
        let may_have_hits = leaf.may_have_hits(query.order, collector);
        if query.without_total && !may_have_hits {
            return Ok(0);
        }
        let (count, rows) = block_on(counting::count(&leaf, query))?;
        if may_have_hits && count > 0 {
            let rows = rows.map_or_else(|| block_on(Matcher::new(&leaf).matches(query)), Ok)?;
            leaf.collect(&rows, query.order, collector)?;
        }
        Ok(count)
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
        let is_unfiltered = !query.looks_at_content() && query.tags.is_empty() && query.processed.is_none();
        let is_whole = is_unfiltered && from <= first && last <= to && self.shows_all_of_split(split);
        is_whole.then(|| split.rows - if query.without_system_messages { split.system_rows } else { 0 })
    }

    fn shows_all_of_split(&self, split: &SplitMetadata) -> bool {
        self.shows_all_of(&split.id, [i64::MIN, i64::MAX], split.expiry[0])
    }

    fn leaf_result(
        &self,
        split: &SplitMetadata,
        query: &Arc<SplitQuery>,
        collector: &Collector,
    ) -> io::Result<Arc<LeafResult>> {
        // Once its rows begin to expire, or one is erased, its answers change.
        let (key, is_cacheable) = ((split.id.clone(), query.clone()), self.shows_all_of_split(split));
        if let Some(known) = self.context.leaf_results.get(&key).filter(|it| is_cacheable && it.serves(collector)) {
            return Ok(known);
        }
        let leaf = self.leaf(split)?;
        let result =
            Arc::new(leaf.best_hits(&block_on(Matcher::new(&leaf).matches(query))?, query.order, collector)?);
        if is_cacheable {
            self.context.leaf_results.insert(key, result.clone());
        }
        Ok(result)
    }

    pub(super) fn leaf<'a>(&'a self, split: &'a SplitMetadata) -> io::Result<LeafSearcher<'a>> {
        let open = self.context.open(split)?;
        self.check_cancelled().map(|()| LeafSearcher { split, open, searcher: self })
    }

    /// Ends a query that nobody waits for any more.
    pub(super) fn check_cancelled(&self) -> io::Result<()> {
        if (self.is_cancelled)() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }

    pub(super) fn judge(&self) -> io::Result<&dyn Judge> {
        self.judge.as_deref().ok_or_else(|| io::Error::other("a query has tests, and nothing to carry them out"))
    }

    /// Whether any row has `tag`.
    pub fn has_any(&self, tag: Tag) -> io::Result<bool> {
        let query = SplitQuery { tags: vec![tag.hash()], ..SplitQuery::default() };
        for split in &self.splits {
            if !block_on(Matcher::new(&self.leaf(split)?).matches(&query))?.is_empty() {
                return Ok(true);
            }
        }
        self.any_in_segments(&query)
    }
}
