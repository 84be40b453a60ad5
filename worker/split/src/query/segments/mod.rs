//! Searches segments. A read may take long, so many segments are matched side by side, on the caller's thread.

mod matching;
mod pruning;
mod ranking;
mod source;

use std::{io, ops::RangeInclusive, pin::pin};

use futures::{StreamExt, TryStreamExt, executor::block_on, lock::Mutex, stream};

use super::{
    aggregating::Visitor, collector::Collector, counting, filter::Filter, filtering::Matcher, order::Hit,
    request::SplitQuery, rows::Rows, searcher::Searcher,
};
use crate::{
    columns::Number,
    schema::Tag,
    segment::{Damage, Segment, SegmentMetadata},
};

const SEGMENTS_AT_ONCE: usize = 64;
/// A wildcard reads much more of each.
const SEGMENTS_AT_ONCE_FOR_WILDCARDS: usize = 4;
/// Counting holds a column of each.
const SEGMENTS_AT_ONCE_FOR_COLUMNS: usize = 16;
const CHUNKS_AT_ONCE: usize = 16;
/// The most terms that a search with a wildcard at its start may have to go through: about half a minute's work.
const MOST_SCANNED_TERMS: u64 = 240_000_000;

/// Searches one segment. `matching` and `ranking` hold its methods.
struct SegmentSearcher<'a> {
    segment: &'a Segment,
    searcher: &'a Searcher,
    /// Positions take much memory, so only one segment at a time has them.
    positions: &'a Mutex<()>,
}

impl SegmentSearcher<'_> {
    async fn noting_damage<T>(&self, search: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        search.await.inspect_err(|error| _ = self.segment.blame(error, Damage::Index))
    }

    /// How many rows match, and which, unless the metadata has told how many.
    async fn count(&self, query: &SplitQuery) -> io::Result<(u64, Option<Rows>)> {
        match count_by_metadata(&self.segment.metadata, query, self.searcher) {
            Some(count) => Ok((count, None)),
            None => self.noting_damage(counting::count(self, query)).await,
        }
    }
}

fn ranges(query: &SplitQuery) -> impl Iterator<Item = (Number, &RangeInclusive<i64>)> {
    [(Number::TimeSent, &query.sent), (Number::ProcessedAt, &query.processed)]
        .into_iter()
        .filter_map(|(column, range)| Some((column, range.as_ref()?)))
}

/// Whether no row is left out for anything but its tags.
fn is_whole(segment: &SegmentMetadata, query: &SplitQuery, searcher: &Searcher) -> bool {
    let is_inside = ranges(query).all(|(column, range)| segment.range(column).iter().all(|it| range.contains(it)));
    let (processed, [first_expiry, _]) = (segment.range(Number::ProcessedAt), segment.range(Number::Expiry));
    is_inside && !query.looks_at_content() && searcher.shows_all_of(&segment.name, processed, first_expiry)
}

fn is_outside(segment: &SegmentMetadata, query: &SplitQuery, now: i64) -> bool {
    let misses = |(column, range): (Number, &RangeInclusive<i64>)| {
        let [first, last] = segment.range(column);
        last < *range.start() || first > *range.end()
    };
    segment.range(Number::Expiry)[1] <= now || ranges(query).any(misses)
}

fn segments_at_once(query: &SplitQuery) -> usize {
    if query.all_phrases().flatten().any(|pattern| pattern.open_start || pattern.open_end) {
        SEGMENTS_AT_ONCE_FOR_WILDCARDS
    } else if query.filter.as_ref().is_some_and(Filter::reads_columns) {
        SEGMENTS_AT_ONCE_FOR_COLUMNS
    } else {
        SEGMENTS_AT_ONCE
    }
}

/// For a query of one receiving endpoint: the length of a period of processing, and the matches in each.
pub(super) fn counts_by_metadata(
    segment: &SegmentMetadata,
    query: &SplitQuery,
    searcher: &Searcher,
) -> Option<(i64, impl Iterator<Item = (i64, u64)>)> {
    let (&[tag], Some(counts)) = (&query.tags[..], &segment.counts) else { return None };
    let left_out = u32::from(query.without_system_messages);
    let own = counts.entries.iter().filter(move |count| count.tag == tag);
    let matching = own.map(move |count| (count.bucket, u64::from(count.rows - left_out * count.system_rows)));
    (Tag::is_receiver(tag) && is_whole(segment, query, searcher)).then_some((counts.period, matching))
}

pub(super) fn count_by_metadata(segment: &SegmentMetadata, query: &SplitQuery, searcher: &Searcher) -> Option<u64> {
    if is_outside(segment, query, searcher.now) {
        return Some(0);
    }
    if query.tags.is_empty() && is_whole(segment, query, searcher) {
        return Some((segment.rows - if query.without_system_messages { segment.system_rows } else { 0 }) as u64);
    }
    counts_by_metadata(segment, query, searcher).map(|(_, counts)| counts.map(|(_, count)| count).sum())
}

impl Searcher {
    fn in_range(&self, query: &SplitQuery) -> impl Iterator<Item = &Segment> {
        self.segments.iter().map(AsRef::as_ref).filter(|segment| !is_outside(&segment.metadata, query, self.now))
    }

    /// One for each segment that may have a match.
    fn each_segment<'a>(
        &'a self,
        query: &'a SplitQuery,
        positions: &'a Mutex<()>,
    ) -> io::Result<Vec<SegmentSearcher<'a>>> {
        let ruled_out =
            block_on(pruning::ruled_out(query, self.in_range(query), self.filters.iter().map(AsRef::as_ref)))?;
        let wanted = self.in_range(query).filter(|segment| !ruled_out.contains(&segment.id()));
        Ok(wanted.map(|segment| SegmentSearcher { segment, searcher: self, positions }).collect())
    }

    /// Fails at once if a wildcard would have to go through too much.
    pub(super) fn check_breadth(&self, query: &SplitQuery) -> io::Result<()> {
        let scans = query.all_phrases().flatten().filter(|pattern| pattern.open_start).count() as u64;
        if scans > 0
            && scans * self.in_range(query).map(|segment| segment.metadata.terms).sum::<u64>() > MOST_SCANNED_TERMS
        {
            let advice =
                "a word that starts with * cannot be looked for in so many messages; give a shorter time range";
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, advice));
        }
        Ok(())
    }

    /// Gives `collector` the best hits of the segments. Returns how many rows match.
    pub(super) fn search_segments(&self, query: &SplitQuery, collector: &mut Collector) -> io::Result<u64> {
        let positions = Mutex::new(());
        let with_bound = |it| Some((SegmentSearcher::best_possible(&it, query.order)?, it));
        let mut segments: Vec<_> = self.each_segment(query, &positions)?.into_iter().filter_map(with_bound).collect();
        segments.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        if !query.without_total {
            return block_on(Self::search_these(&segments, query, collector));
        }
        // The first segment often has the whole page, so it begins with that alone.
        let (mut rest, mut at_once) = (&segments[..], 1);
        while rest.first().is_some_and(|(best, _)| collector.may_keep_hit(best)) {
            let next;
            (next, rest) = rest.split_at(at_once.min(rest.len()));
            block_on(Self::search_these(next, query, collector))?;
            at_once *= 2;
        }
        Ok(0)
    }

    async fn search_these(
        segments: &[(Hit, SegmentSearcher<'_>)],
        query: &SplitQuery,
        collector: &mut Collector,
    ) -> io::Result<u64> {
        let counts = stream::iter(segments).map(|(_, segment)| segment.count(query)).buffered(segments_at_once(query));
        let (mut counted, mut total) = (pin!(counts.zip(stream::iter(segments))), 0);
        // One after another, as the hits of the first spare the others most of their reads.
        while let Some((count, (best, segment))) = counted.next().await {
            let (count, rows) = count?;
            total += count;
            if count > 0 && collector.may_keep_hit(best) && !segment.is_passed(query.order, collector) {
                let rank = async {
                    let rows = if let Some(rows) = rows { rows } else { Matcher::new(segment).matches(query).await? };
                    segment.collect(&rows, query.order, collector).await
                };
                segment.noting_damage(rank).await?;
            }
        }
        Ok(total)
    }

    /// Visits each segment that may have a match.
    pub(super) fn visit_segments(&self, query: &SplitQuery, visitor: &impl Visitor) -> io::Result<()> {
        let positions = Mutex::new(());
        let mut segments = self.each_segment(query, &positions)?;
        segments.retain(|it| !visitor.settles(&it.segment.metadata, self));
        let visits = stream::iter(&segments).map(|segment| segment.noting_damage(visitor.visit(segment)));
        block_on(visits.buffer_unordered(segments_at_once(query).min(SEGMENTS_AT_ONCE_FOR_COLUMNS)).try_collect())
    }

    pub(super) fn any_in_segments(&self, query: &SplitQuery) -> io::Result<bool> {
        let positions = Mutex::new(());
        let segments = self.each_segment(query, &positions)?;
        let counts = stream::iter(&segments).map(|segment| segment.count(query)).buffer_unordered(SEGMENTS_AT_ONCE);
        block_on(counts.try_any(|(count, _)| async move { count > 0 }))
    }
}
