//! Counts the matches of one split or segment: from its summary where that tells, and otherwise row by row.

use std::{cell::RefCell, io, ops::Range};

use foldhash::HashMap;

use super::{
    aggregation::{Aggregation, Buckets},
    filtering::Matcher,
    request::SplitQuery,
    rows::Rows,
    source::Source,
};
use crate::{
    columns::Number,
    summary::{self, Accepted, DURATIONS, Label, Labels, Sketch, Stripe, Summary},
};

pub struct Counter<'a, S> {
    pub source: &'a S,
    pub query: &'a SplitQuery,
    pub aggregation: &'a Aggregation,
    pub buckets: &'a RefCell<Buckets>,
}

/// The bucket of each row, as the first row of each run of rows that share one.
#[derive(Default)]
struct Runs(Vec<(u32, i64)>);

impl Runs {
    fn bucket_of(&self, row: u32) -> i64 {
        self.0[..self.0.partition_point(|(first, _)| *first <= row)].last().map_or(0, |(_, bucket)| *bucket)
    }
}

/// How many rows match, and which, unless the summary has told how many.
pub async fn count<S: Source>(source: &S, query: &SplitQuery) -> io::Result<(u64, Option<Rows>)> {
    if query.without_total || query.filter.is_none() || !is_summed_up(source, query) {
        return Matcher::new(source).matches(query).await.map(|rows| (rows.count(), Some(rows)));
    }
    let (aggregation, buckets) = (&Aggregation::default(), &RefCell::default());
    Counter { source, query, aggregation, buckets }.count().await?;
    Ok((buckets.take().at(0).count, None))
}

/// Whether the counts of a summary are about the rows that the query is about.
fn is_summed_up(source: &impl Source, query: &SplitQuery) -> bool {
    source.has_summary()
        && (query.without_system_messages || !source.has_system_rows())
        && source.searcher().shows_all_of(
            source.name(),
            source.range(Number::ProcessedAt),
            source.range(Number::Expiry)[0],
        )
        && (query.phrases.is_none() && query.tags.is_empty() && query.message_id.is_none() && query.sent.is_none())
        && query.filter.as_ref().is_none_or(|filter| filter.only_label().is_some())
}

impl<S: Source> Counter<'_, S> {
    pub async fn count(&self) -> io::Result<()> {
        let mut rows = Rows::all(self.source.rows());
        if is_summed_up(self.source, self.query)
            && let Some(summary) = self.source.summary().await?
        {
            for stripe in self.count_stripes(&summary).await? {
                rows.clear_within(summary::rows_of(stripe, self.source.rows()));
            }
        }
        let rows = Matcher::new(self.source).matches_among(self.query, rows).await?;
        if rows.is_empty() {
            return Ok(());
        }
        let runs = self.count_rows(&rows).await?;
        if let Some(column) = self.aggregation.duration {
            self.sketch_rows(column, &rows, &runs).await?;
        }
        if self.aggregation.labels.is_empty() {
            return Ok(());
        }
        match self.source.summary().await? {
            Some(summary) => self.group_rows(&summary, &rows, &runs).await,
            None => self.group_records(&rows, &runs).await,
        }
    }

    /// Counts the stripes that it can without their rows, and returns their numbers.
    async fn count_stripes(&self, summary: &Summary) -> io::Result<Vec<usize>> {
        let bucket_of = |(number, stripe): (usize, &Stripe)| {
            let is_inside = |time| self.query.processed.as_ref().is_none_or(|range| range.contains(time));
            let [first, last] = stripe.processed.map(|time| self.aggregation.bucket_of(time));
            (first == last && stripe.processed.iter().all(is_inside)).then_some((number, first))
        };
        let whole: Vec<_> = summary.stripes.iter().enumerate().filter_map(bucket_of).collect();
        let is_counted = match self.query.filter.as_ref().and_then(|filter| Some((filter, filter.only_label()?))) {
            _ if whole.is_empty() => false,
            None => self.count_every_row(summary, &whole).await.map(|()| true)?,
            Some((filter, label)) => {
                let judge = self.source.searcher().judge()?;
                let accepted = summary.accepted(label, |value| filter.holds_for(value, judge));
                self.count_accepted(summary, &whole, &accepted).await?
            }
        };
        Ok(whole.into_iter().filter(|_| is_counted).map(|(number, _)| number).collect())
    }

    async fn count_every_row(&self, summary: &Summary, stripes: &[(usize, i64)]) -> io::Result<()> {
        if let Some(duration) = DURATIONS.iter().position(|&column| Some(column) == self.aggregation.duration) {
            let extents: Vec<_> =
                stripes.iter().map(|(number, _)| summary.stripes[*number].sketches[duration]).collect();
            for ((_, bucket), chunk) in stripes.iter().zip(self.source.chunks(&extents).await?) {
                self.buckets.borrow_mut().at(*bucket).durations.merge(&chunk.value()?);
            }
        }
        for &(number, bucket) in stripes {
            let rows = summary.stripes[number].counts[0].iter().map(|(_, count)| u64::from(*count));
            self.buckets.borrow_mut().at(bucket).count += rows.sum::<u64>();
        }
        self.aggregation.labels.iter().try_for_each(|&label| {
            let in_stripe = |&(number, bucket): &(usize, i64)| {
                summary.stripes[number].counts[label as usize].iter().map(move |&(code, count)| (bucket, code, count))
            };
            self.add_groups(summary, label, stripes.iter().flat_map(in_stripe))
        })
    }

    /// Returns false if the summary does not tell all that is asked, and has then counted nothing.
    async fn count_accepted(
        &self,
        summary: &Summary,
        stripes: &[(usize, i64)],
        accepted: &Accepted,
    ) -> io::Result<bool> {
        // Pairs are counted for all stripes together, and durations for all values together.
        let first_bucket = stripes[0].1;
        let is_one = stripes.len() == summary.stripes.len() && stripes.iter().all(|(_, it)| *it == first_bucket);
        let (own, others): (Vec<Label>, Vec<Label>) =
            self.aggregation.labels.iter().partition(|it| **it == accepted.label);
        let pairs: Option<Vec<_>> =
            others.iter().map(|&it| summary.pair(accepted.label, it).filter(|_| is_one)).collect();
        let Some(pairs) = pairs.filter(|_| self.aggregation.duration.is_none()) else { return Ok(false) };
        for (label, chunk) in others.into_iter().zip(self.source.chunks(&pairs).await?) {
            let pairs = summary.pairs_in(&chunk, accepted.label, label)?.into_iter().filter(|it| accepted.has(it.0));
            self.add_groups(summary, label, pairs.map(|(_, code, count)| (first_bucket, code, count)))?;
        }
        for &(number, bucket) in stripes {
            let counts = || accepted.counts_in(&summary.stripes[number]);
            self.buckets.borrow_mut().at(bucket).count += counts().map(|(_, count)| u64::from(count)).sum::<u64>();
            for &label in &own {
                self.add_groups(summary, label, counts().map(|(code, count)| (bucket, code, count)))?;
            }
        }
        Ok(true)
    }

    /// Each item is a bucket, a code and a count.
    fn add_groups(
        &self,
        summary: &Summary,
        label: Label,
        counts: impl Iterator<Item = (i64, u16, u32)>,
    ) -> io::Result<()> {
        let mut sums = HashMap::<_, u64>::default();
        counts.for_each(|(bucket, code, count)| *sums.entry((bucket, code)).or_default() += u64::from(count));
        let mut buckets = self.buckets.borrow_mut();
        sums.into_iter().try_for_each(|((bucket, code), count)| {
            buckets.add_group(bucket, label, summary.value(label, code)?, count)
        })
    }

    /// Reads the times only of the zones that lie across the end of a bucket.
    async fn count_rows(&self, rows: &Rows) -> io::Result<Runs> {
        let buckets_of = |range: [i64; 2]| range.map(|time| self.aggregation.bucket_of(time));
        let [first, last] = buckets_of(self.source.range(Number::ProcessedAt));
        if first == last {
            self.buckets.borrow_mut().at(first).count += rows.count();
            return Ok(Runs(vec![(0, first)]));
        }
        let (mut runs, mut mixed, mut counts) = (Vec::new(), Vec::new(), HashMap::<_, u64>::default());
        for (zone, range) in self.source.zone_ranges(Number::ProcessedAt).await?.into_iter().enumerate() {
            match (rows.count_within(self.source.rows_of(zone)), buckets_of(range)) {
                (0, _) => {}
                (count, [first, last]) if first == last => {
                    *counts.entry(first).or_default() += count;
                    runs.push((self.source.rows_of(zone).start as u32, first));
                }
                _ => mixed.push(zone),
            }
        }
        let mut last = None;
        let take = |row: u32, time| {
            let bucket = self.aggregation.bucket_of(time);
            *counts.entry(bucket).or_default() += 1;
            // A whole zone of another bucket may lie between two mixed ones.
            let run = Some((row as usize / S::ZONE_ROWS, bucket));
            runs.extend((std::mem::replace(&mut last, run) != run).then_some((row, bucket)));
        };
        self.source.each_number(Number::ProcessedAt, &mixed, rows, take).await?;
        counts.into_iter().for_each(|(bucket, count)| self.buckets.borrow_mut().at(bucket).count += count);
        runs.sort_unstable();
        Ok(Runs(runs))
    }

    async fn sketch_rows(&self, column: Number, rows: &Rows, runs: &Runs) -> io::Result<()> {
        let mut counts = HashMap::<_, u64>::default();
        let take = |row, number| *counts.entry((runs.bucket_of(row), Sketch::class_of(number))).or_default() += 1;
        self.source.each_number(column, &self.source.zones_with(rows), rows, take).await?;
        let mut buckets = self.buckets.borrow_mut();
        counts.into_iter().for_each(|((bucket, class), count)| buckets.at(bucket).durations.add(class, count));
        Ok(())
    }

    async fn group_rows(&self, summary: &Summary, rows: &Rows, runs: &Runs) -> io::Result<()> {
        let take = |label, stripe: Range<usize>, codes: &[u16]| {
            let count = |row| (runs.bucket_of(row), codes[row as usize - stripe.start], 1);
            self.add_groups(summary, label, rows.within(stripe.clone()).into_iter().map(count))
        };
        self.source.each_stripe(summary, &self.aggregation.labels, rows, take).await
    }

    async fn group_records(&self, rows: &Rows, runs: &Runs) -> io::Result<()> {
        let (judge, mut refusal) = (self.source.searcher().judge()?, None);
        let take = |row, labels: Labels| {
            let add = |&label: &Label| {
                self.buckets.borrow_mut().add_group(runs.bucket_of(row), label, &labels[label as usize], 1)
            };
            if refusal.is_none() {
                refusal = self.aggregation.labels.iter().try_for_each(add).err();
            }
        };
        self.source.each_answer(rows, |keys| judge.labels(keys), take).await?;
        refusal.map_or(Ok(()), Err)
    }
}
