//! A segment, as filtering and aggregating see it.

use std::io;

use super::{CHUNKS_AT_ONCE, SegmentSearcher};
use crate::{
    columns::{Column, Key, Number, Text, Value},
    query::{request::Pattern, rows::Rows, searcher::Searcher, source::Source},
    segment::{
        chunk::{Chunk, Extent, damaged},
        zones::{self, Bounds, ZONE_ROWS},
    },
    summary::Summary,
};

/// Zones of numbers are small, and stored side by side.
const NUMBER_ZONES_AT_ONCE: usize = 2 * CHUNKS_AT_ONCE;

impl Source for SegmentSearcher<'_> {
    const ZONE_ROWS: usize = ZONE_ROWS;
    /// A block of heads and one of bodies have to be unpacked.
    const ZONE_COST: u64 = 100;

    fn searcher(&self) -> &Searcher {
        self.searcher
    }

    fn name(&self) -> &str {
        &self.segment.metadata.name
    }

    fn rows(&self) -> usize {
        self.segment.metadata.rows
    }

    fn has_system_rows(&self) -> bool {
        self.segment.metadata.system_rows > 0
    }

    fn range(&self, column: Number) -> [i64; 2] {
        self.segment.metadata.range(column)
    }

    fn has_summary(&self) -> bool {
        self.segment.metadata.summary.is_some()
    }

    async fn summary(&self) -> io::Result<Option<Summary>> {
        let Some(extent) = self.segment.metadata.summary else { return Ok(None) };
        self.segment.chunk(extent, true).await?.value().map(Some)
    }

    async fn chunks(&self, extents: &[Extent]) -> io::Result<Vec<Chunk>> {
        self.segment.chunks(extents, true).await
    }

    async fn zone_ranges(&self, column: Number) -> io::Result<Vec<[i64; 2]>> {
        self.segment.zones(Column::Number(column)).await?.iter().map(|it| it.numbers().ok_or_else(damaged)).collect()
    }

    async fn each_number(
        &self,
        column: Number,
        zones: &[usize],
        rows: &Rows,
        mut take: impl FnMut(u32, i64),
    ) -> io::Result<()> {
        let zones: Vec<_> = zones.iter().copied().filter(|&zone| rows.count_within(self.rows_of(zone)) > 0).collect();
        let bounds = if zones.is_empty() { Vec::new() } else { self.segment.zones(Column::Number(column)).await? };
        for zones in zones.chunks(NUMBER_ZONES_AT_ONCE) {
            self.searcher.check_cancelled()?;
            let extents: Option<Vec<_>> =
                zones.iter().map(|&zone| bounds.get(zone).map(|it: &Bounds| it.extent)).collect();
            for (&zone, chunk) in zones.iter().zip(self.chunks(&extents.ok_or_else(damaged)?).await?) {
                let range = self.rows_of(zone);
                let numbers = zones::numbers_in(&chunk.sections(), range.len())?;
                rows.within(range.clone()).into_iter().for_each(|row| take(row, numbers[row as usize - range.start]));
            }
        }
        Ok(())
    }

    async fn keys(&self, rows: &[u32]) -> io::Result<Vec<Key>> {
        let (directory, mut keys) = (self.segment.directory().await?, Vec::new());
        let by_zone: Vec<_> =
            rows.chunk_by(|one, next| *one as usize / ZONE_ROWS == *next as usize / ZONE_ROWS).collect();
        for by_zone in by_zone.chunks(CHUNKS_AT_ONCE) {
            let zones: Vec<_> = by_zone.iter().map(|rows| rows[0] as usize / ZONE_ROWS).collect();
            for (rows, all) in by_zone.iter().zip(self.segment.keys_in(&zones, &directory, true).await?) {
                keys.extend(rows.iter().map(|&row| all[row as usize % ZONE_ROWS]));
            }
        }
        Ok(keys)
    }

    async fn tagged(&self, tag: u64) -> io::Result<Rows> {
        self.rows_with_tag(tag).await
    }

    async fn add_phrase(&self, phrase: &[Pattern], rows: &mut Rows) -> io::Result<()> {
        self.add_rows_with_phrase(phrase, rows).await
    }

    async fn keep_by_id(&self, id: &str, is_wanted: bool, rows: &mut Rows) -> io::Result<()> {
        let (column, id) = (Column::Text(Text::MessageId), Value::Text(id.as_bytes().into()));
        let (bounds, mut unwanted) = (self.segment.zones(column).await?, Rows::none(self.rows()));
        let judge = |row, value| {
            if (value == id) != is_wanted {
                unwanted.insert(row)
            }
        };
        self.each_value(column, &self.zones_with(rows), &bounds, rows, judge).await?;
        rows.remove_those_in(&unwanted);
        Ok(())
    }
}
