//! One split, while a query reads it.

use std::{io, sync::Arc};

use super::{request::Pattern, rows::Rows, searcher::Searcher, source::Source};
use crate::{
    columns::{self, KEYS_FILE, Key, Number, Text, ZONE_ROWS},
    metadata::SplitMetadata,
    open::OpenSplit,
    segment::chunk::{Chunk, Extent},
    summary::Summary,
};

/// Searches one split. `matching` and `ranking` hold its methods. None of them ever waits for a future.
pub struct LeafSearcher<'a> {
    pub split: &'a SplitMetadata,
    pub open: Arc<OpenSplit>,
    pub searcher: &'a Searcher,
}

impl Source for LeafSearcher<'_> {
    const ZONE_ROWS: usize = ZONE_ROWS;
    const ZONE_COST: u64 = 0;

    fn searcher(&self) -> &Searcher {
        self.searcher
    }

    fn name(&self) -> &str {
        &self.split.id
    }

    fn rows(&self) -> usize {
        self.split.rows
    }

    fn has_system_rows(&self) -> bool {
        self.split.system_rows > 0
    }

    fn range(&self, column: Number) -> [i64; 2] {
        self.open.files.zones.range(column)
    }

    fn has_summary(&self) -> bool {
        self.open.files.has_summary()
    }

    async fn summary(&self) -> io::Result<Option<Summary>> {
        self.open.files.summary()
    }

    async fn chunks(&self, extents: &[Extent]) -> io::Result<Vec<Chunk>> {
        extents.iter().map(|&extent| self.open.files.chunk(extent)).collect()
    }

    async fn zone_ranges(&self, column: Number) -> io::Result<Vec<[i64; 2]>> {
        Ok(self.open.files.zones.of(column).into())
    }

    async fn each_number(
        &self,
        column: Number,
        zones: &[usize],
        rows: &Rows,
        mut take: impl FnMut(u32, i64),
    ) -> io::Result<()> {
        let mut cursor = self.open.files.cursor(column as u8)?;
        for &zone in zones {
            self.searcher.check_cancelled()?;
            for row in rows.in_zone(zone) {
                take(row, columns::number(&mut cursor, row)?);
            }
        }
        Ok(())
    }

    async fn keys(&self, rows: &[u32]) -> io::Result<Vec<Key>> {
        columns::keys(self.open.files.file(KEYS_FILE)?, rows)
    }

    async fn tagged(&self, tag: u64) -> io::Result<Rows> {
        self.rows_with_tag(tag)
    }

    async fn add_phrase(&self, phrase: &[Pattern], rows: &mut Rows) -> io::Result<()> {
        self.add_rows_with_phrase(phrase, rows)
    }

    async fn keep_by_id(&self, id: &str, is_wanted: bool, rows: &mut Rows) -> io::Result<()> {
        let files = &self.open.files;
        let (mut ids, mut ends) = (files.cursor(Text::MessageId as u8)?, files.cursor(Text::MessageId as u8 + 1)?);
        for zone in 0..self.split.rows.div_ceil(ZONE_ROWS) {
            self.searcher.check_cancelled()?;
            for row in rows.in_zone(zone) {
                if (columns::text(&mut ids, &mut ends, row)? == id.as_bytes()) != is_wanted {
                    rows.remove(row);
                }
            }
        }
        Ok(())
    }
}
