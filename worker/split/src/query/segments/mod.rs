//! Searches segments. A read may take long, so many segments are matched side by side, on the caller's thread.

mod matching;
mod pruning;
mod ranking;

use std::{collections::BTreeMap, io, pin::pin};

use futures::{StreamExt, TryStreamExt, executor::block_on, lock::Mutex, stream};

use super::{collector::Collector, request::SplitQuery, rows::Rows, searcher::Searcher};
use crate::{
    columns::{Column, Number, Value},
    schema::Tag,
    segment::{Damage, Segment, SegmentMetadata},
};

const SEGMENTS_AT_ONCE: usize = 64;
/// A wildcard reads much more of each.
const SEGMENTS_AT_ONCE_FOR_WILDCARDS: usize = 4;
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
    fn check_cancelled(&self) -> io::Result<()> {
        if (self.searcher.is_cancelled)() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }

    async fn noting_damage<T>(&self, search: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        search.await.inspect_err(|error| _ = self.segment.blame(error, Damage::Index))
    }

    /// How many rows match, and which, unless the metadata has told how many.
    async fn count(&self, query: &SplitQuery) -> io::Result<(u64, Option<Rows>)> {
        match count_by_metadata(&self.segment.metadata, query, self.searcher.now) {
            Some(count) => Ok((count, None)),
            None => self.noting_damage(self.matches(query)).await.map(|rows| (rows.count(), Some(rows))),
        }
    }

    async fn histogram(&self, query: &SplitQuery, column: Number, width: i64) -> io::Result<Vec<(i64, u64)>> {
        let metadata = &self.segment.metadata;
        if column == Number::ProcessedAt
            && let Some((period, counts)) = counts_by_metadata(metadata, query, self.searcher.now)
            && period == width
        {
            return Ok(counts.collect());
        }
        let (rows, mut counts, mut mixed) = (self.matches(query).await?, BTreeMap::new(), Vec::new());
        let bounds = self.segment.zones(Column::Number(column)).await?;
        let bucket = |value: &Value| if let Value::Number(number) = value { number / width } else { 0 };
        for (zone, it) in bounds.iter().enumerate() {
            match rows.count_within(self.segment.rows_of(zone)) {
                0 => {}
                count if bucket(&it.low) == bucket(&it.high) => *counts.entry(bucket(&it.low)).or_default() += count,
                _ => mixed.push(zone),
            }
        }
        let count = |_, value: Value| *counts.entry(bucket(&value)).or_default() += 1;
        self.each_value(Column::Number(column), &mixed, &bounds, &rows, count).await?;
        Ok(counts.into_iter().collect())
    }
}

/// Whether no row is left out for its time of sending, its expiry, its words or its id.
fn is_whole(segment: &SegmentMetadata, query: &SplitQuery, now: i64) -> bool {
    let is_sent =
        query.sent.as_ref().is_none_or(|sent| segment.range(Number::TimeSent).iter().all(|it| sent.contains(it)));
    is_sent && segment.range(Number::Expiry)[0] > now && query.phrases.is_none() && query.message_id.is_none()
}

fn is_outside(segment: &SegmentMetadata, query: &SplitQuery, now: i64) -> bool {
    let [first, last] = segment.range(Number::TimeSent);
    segment.range(Number::Expiry)[1] <= now
        || query.sent.as_ref().is_some_and(|it| last < *it.start() || first > *it.end())
}

/// For a query of one receiving endpoint: the length of a period of processing, and the matches in each.
fn counts_by_metadata(
    segment: &SegmentMetadata,
    query: &SplitQuery,
    now: i64,
) -> Option<(i64, impl Iterator<Item = (i64, u64)>)> {
    let (&[tag], Some(counts)) = (&query.tags[..], &segment.counts) else { return None };
    let left_out = u32::from(query.without_system_messages);
    let own = counts.entries.iter().filter(move |count| count.tag == tag);
    let matching = own.map(move |count| (count.bucket, u64::from(count.rows - left_out * count.system_rows)));
    (Tag::is_receiver(tag) && is_whole(segment, query, now)).then_some((counts.period, matching))
}

fn count_by_metadata(segment: &SegmentMetadata, query: &SplitQuery, now: i64) -> Option<u64> {
    if is_outside(segment, query, now) {
        return Some(0);
    }
    if query.tags.is_empty() && is_whole(segment, query, now) {
        return Some((segment.rows - if query.without_system_messages { segment.system_rows } else { 0 }) as u64);
    }
    counts_by_metadata(segment, query, now).map(|(_, counts)| counts.map(|(_, count)| count).sum())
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
        let scans = query.phrases.iter().flatten().flatten().filter(|pattern| pattern.open_start).count() as u64;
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
        let has_wildcard = query.phrases.iter().flatten().flatten().any(|it| it.open_start || it.open_end);
        let at_once = if has_wildcard { SEGMENTS_AT_ONCE_FOR_WILDCARDS } else { SEGMENTS_AT_ONCE };
        block_on(async {
            let counts = stream::iter(&segments).map(|(_, segment)| segment.count(query)).buffered(at_once);
            let (mut counted, mut total) = (pin!(counts.zip(stream::iter(&segments))), 0);
            // One after another, as the hits of the first spare the others most of their reads.
            while let Some((count, (best, segment))) = counted.next().await {
                let (count, rows) = count?;
                total += count;
                if count > 0 && collector.may_keep_hit(best) {
                    let rank = async {
                        let rows = if let Some(rows) = rows { rows } else { segment.matches(query).await? };
                        segment.collect(&rows, query.order, collector).await
                    };
                    segment.noting_damage(rank).await?;
                }
            }
            Ok(total)
        })
    }

    pub(super) fn count_in_segments(
        &self,
        query: &SplitQuery,
        column: Number,
        width: i64,
        counts: &mut BTreeMap<i64, u64>,
    ) -> io::Result<()> {
        let positions = Mutex::new(());
        let segments = self.each_segment(query, &positions)?;
        let each = stream::iter(&segments).map(|it| it.noting_damage(it.histogram(query, column, width)));
        block_on(each.buffer_unordered(SEGMENTS_AT_ONCE).try_for_each(|found| {
            found.into_iter().for_each(|(bucket, count)| *counts.entry(bucket).or_default() += count);
            async { Ok(()) }
        }))
    }

    pub(super) fn any_in_segments(&self, query: &SplitQuery) -> io::Result<bool> {
        let positions = Mutex::new(());
        let segments = self.each_segment(query, &positions)?;
        let counts = stream::iter(&segments).map(|segment| segment.count(query)).buffer_unordered(SEGMENTS_AT_ONCE);
        block_on(counts.try_any(|(count, _)| async move { count > 0 }))
    }
}
