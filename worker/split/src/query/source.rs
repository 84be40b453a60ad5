//! What filtering and aggregating need of a split or a segment, so that each is written once for both.

use std::{
    io,
    ops::{Range, RangeInclusive},
};

use super::{request::Pattern, rows::Rows, searcher::Searcher};
use crate::{
    columns::{Key, Number},
    segment::chunk::{Chunk, Extent},
    summary::{self, Label, Summary, codes_in},
};

const CHUNKS_AT_ONCE: usize = 16;
/// The judge reads a block of records for each call, so it is given many.
const KEYS_AT_ONCE: usize = 4096;

/// A split or a segment, while a query reads it.
pub trait Source {
    const ZONE_ROWS: usize;
    /// What it costs to read any record of a zone, as a number of records.
    const ZONE_COST: u64;

    fn searcher(&self) -> &Searcher;

    /// A split's id, or a segment's name.
    fn name(&self) -> &str;

    fn rows(&self) -> usize;

    fn has_system_rows(&self) -> bool;

    /// The lowest and highest number in a column.
    fn range(&self, column: Number) -> [i64; 2];

    fn has_summary(&self) -> bool;

    async fn summary(&self) -> io::Result<Option<Summary>>;

    /// Some chunks of its summary.
    async fn chunks(&self, extents: &[Extent]) -> io::Result<Vec<Chunk>>;

    /// The lowest and highest number in each zone of a column.
    async fn zone_ranges(&self, column: Number) -> io::Result<Vec<[i64; 2]>>;

    /// Gives `take` those of `rows` that are in these zones, in order, with their numbers.
    async fn each_number(
        &self,
        column: Number,
        zones: &[usize],
        rows: &Rows,
        take: impl FnMut(u32, i64),
    ) -> io::Result<()>;

    /// The keys of rows that are in order.
    async fn keys(&self, rows: &[u32]) -> io::Result<Vec<Key>>;

    async fn tagged(&self, tag: u64) -> io::Result<Rows>;

    async fn add_phrase(&self, phrase: &[Pattern], rows: &mut Rows) -> io::Result<()>;

    async fn keep_by_id(&self, id: &str, is_wanted: bool, rows: &mut Rows) -> io::Result<()>;

    fn rows_of(&self, zone: usize) -> Range<usize> {
        self.rows().min(zone * Self::ZONE_ROWS)..self.rows().min((zone + 1) * Self::ZONE_ROWS)
    }

    /// The zones that have any of `rows`.
    fn zones_with(&self, rows: &Rows) -> Vec<usize> {
        (0..self.rows().div_ceil(Self::ZONE_ROWS)).filter(|&zone| rows.count_within(self.rows_of(zone)) > 0).collect()
    }

    /// Reads only the zones that lie across an end of the range.
    async fn keep_within(&self, column: Number, range: &RangeInclusive<i64>, rows: &mut Rows) -> io::Result<()> {
        if rows.is_empty() || self.range(column).iter().all(|end| range.contains(end)) {
            return Ok(());
        }
        let (mut across, mut unwanted) = (Vec::new(), Rows::none(self.rows()));
        for (zone, [low, high]) in self.zone_ranges(column).await?.iter().enumerate() {
            if high < range.start() || low > range.end() {
                rows.clear_within(self.rows_of(zone));
            } else if !range.contains(low) || !range.contains(high) {
                across.push(zone);
            }
        }
        let judge = |row, number| {
            if !range.contains(&number) {
                unwanted.insert(row)
            }
        };
        self.each_number(column, &across, rows, judge).await?;
        rows.remove_those_in(&unwanted);
        Ok(())
    }

    /// Gives `take`, for each of `labels` in turn, each stripe that has any of `rows`: all its rows, and their codes.
    async fn each_stripe(
        &self,
        summary: &Summary,
        labels: &[Label],
        rows: &Rows,
        mut take: impl FnMut(Label, Range<usize>, &[u16]) -> io::Result<()>,
    ) -> io::Result<()> {
        let rows_of = |stripe| summary::rows_of(stripe, self.rows());
        let stripes = Vec::from_iter((0..summary.stripes.len()).filter(|&it| rows.count_within(rows_of(it)) > 0));
        // The codes of one label follow those of the last, so one read fetches several.
        let wanted: Vec<_> = labels.iter().flat_map(|&label| stripes.iter().map(move |&it| (label, it))).collect();
        for wanted in wanted.chunks(CHUNKS_AT_ONCE) {
            self.searcher().check_cancelled()?;
            let extents = wanted.iter().map(|&(label, stripe)| summary.stripes[stripe].codes[label as usize]);
            for (&(label, stripe), chunk) in wanted.iter().zip(self.chunks(&Vec::from_iter(extents)).await?) {
                take(label, rows_of(stripe), &codes_in(&chunk, rows_of(stripe).len())?)?;
            }
        }
        Ok(())
    }

    /// Gives `ask` the keys of `rows`, some at a time, and `take` each row for which that has an answer.
    async fn each_answer<T>(
        &self,
        rows: &Rows,
        ask: impl Fn(&[Key]) -> io::Result<Vec<(Key, T)>>,
        mut take: impl FnMut(u32, T),
    ) -> io::Result<()> {
        for rows in rows.within(0..self.rows()).chunks(KEYS_AT_ONCE) {
            self.searcher().check_cancelled()?;
            let keys = self.keys(rows).await?;
            let row_of: foldhash::HashMap<_, _> = keys.iter().zip(rows).collect();
            let answers = ask(&keys)?.into_iter().filter_map(|(key, answer)| Some((**row_of.get(&key)?, answer)));
            answers.for_each(|(row, answer)| take(row, answer));
        }
        Ok(())
    }

    /// What it costs to read the records of `rows`, as a number of records.
    fn cost_of(&self, rows: &Rows) -> u64 {
        rows.count() + Self::ZONE_COST * self.zones_with(rows).len() as u64
    }
}
