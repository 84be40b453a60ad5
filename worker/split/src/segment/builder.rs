//! Makes a segment of rows that come in the order of their keys.

use std::{collections::BTreeMap, io};

use super::{
    chunk::Extent,
    directory::{Block, Directory, ZoneEntry},
    inverting::Inverter,
    metadata::{Count, Counts, SegmentMetadata},
    parts::{Part, PartWriter},
    zones::{Bounds, Strings, ZONE_ROWS, key_sections, number_sections, slices, text_sections},
};
use crate::{
    columns::{Column, Key, Number, Text, Value},
    schema::{Row, Tag},
    summary::SummaryWriter,
};

/// The most rows and bytes in a block of heads. Every list unpacks some, so they are the smaller kind.
const HEAD_BLOCK: (usize, usize) = (ZONE_ROWS, 1 << 20);
/// The same for bodies. A conversation repeats itself, and few conversations cross the end of a block this large.
const BODY_BLOCK: (usize, usize) = (4 * ZONE_ROWS, 2 << 20);
/// So many zones of a column are stored side by side, so that one read fetches them.
const ZONES_TOGETHER: usize = 16;
/// Every worker holds the counts of every segment in memory.
const MOST_COUNTS: usize = 128;

/// A segment that is being written.
pub struct SegmentBuilder {
    metadata: SegmentMetadata,
    parts: PartWriter,
    inverter: Inverter,
    zones: Vec<ZoneEntry>,
    keys: Vec<Key>,
    heads: Blocks,
    bodies: Blocks,
    numbers: [Vec<i64>; Number::OF_RECORDS.len()],
    texts: [Vec<String>; Text::ALL.len()],
    columns: [ColumnZones; Column::COUNT],
    summary: SummaryWriter,
    period: i64,
    counts: BTreeMap<(u64, i64), [u32; 2]>,
}

/// The heads, or the bodies.
struct Blocks {
    written: Vec<Block>,
    open: Strings,
    most_rows: usize,
    /// Only a single record makes a larger block.
    most_bytes: usize,
}

impl Blocks {
    fn new((most_rows, most_bytes): (usize, usize)) -> Self {
        Self { written: Vec::new(), open: Strings::default(), most_rows, most_bytes }
    }

    fn push(&mut self, bytes: &[u8], parts: &mut PartWriter) -> io::Result<()> {
        if self.open.count as usize == self.most_rows || self.open.bytes.len() + bytes.len() > self.most_bytes {
            self.end_block(parts)?;
        }
        self.open.push(bytes);
        Ok(())
    }

    fn end_block(&mut self, parts: &mut PartWriter) -> io::Result<()> {
        let (open, first) = (std::mem::take(&mut self.open), self.written.last().map_or(0, |it| it.first + it.rows));
        if open.count > 0 {
            self.written.push(Block { first, rows: open.count, extent: parts.write(&open.sections())? });
        }
        Ok(())
    }

    fn finish(mut self, parts: &mut PartWriter) -> io::Result<Vec<Block>> {
        self.end_block(parts).map(|()| self.written)
    }
}

#[derive(Default)]
struct ColumnZones {
    bounds: Vec<Bounds>,
    /// The last few, which have no extent yet.
    unwritten: Vec<Vec<u8>>,
}

impl ColumnZones {
    fn push<T: Ord>(&mut self, values: &[T], value: impl Fn(&T) -> Value, packed: Vec<u8>) {
        if let Some((low, high)) = values.iter().min().zip(values.iter().max()) {
            self.bounds.push(Bounds { low: value(low), high: value(high), extent: Extent::default() });
            self.unwritten.push(packed);
        }
    }

    fn write(&mut self, parts: &mut PartWriter) {
        let first = self.bounds.len() - self.unwritten.len();
        for (bounds, packed) in self.bounds[first..].iter_mut().zip(self.unwritten.drain(..)) {
            bounds.extent = parts.append(&packed);
        }
    }

    fn finish(mut self, parts: &mut PartWriter) -> io::Result<Option<Bounds>> {
        self.write(parts);
        let (lows, highs) = (self.bounds.iter().map(|it| &it.low), self.bounds.iter().map(|it| &it.high));
        let Some((low, high)) = lows.min().cloned().zip(highs.max().cloned()) else { return Ok(None) };
        Ok(Some(Bounds { low, high, extent: parts.write_value(&self.bounds)? }))
    }
}

impl SegmentBuilder {
    /// Its metadata will count rows by `period` of processing. It holds up to `table_bytes` beside its weight.
    pub fn new(name: String, place: String, period: i64, table_bytes: usize) -> io::Result<Self> {
        Ok(Self {
            metadata: SegmentMetadata { name, place, ..SegmentMetadata::default() },
            parts: PartWriter::new()?,
            inverter: Inverter::new(table_bytes),
            zones: Vec::new(),
            keys: Vec::new(),
            heads: Blocks::new(HEAD_BLOCK),
            bodies: Blocks::new(BODY_BLOCK),
            numbers: Default::default(),
            texts: Default::default(),
            columns: Default::default(),
            summary: SummaryWriter::default(),
            period,
            counts: BTreeMap::new(),
        })
    }

    /// Adds a record, which is a head and a body of any form, and its row.
    pub fn add(&mut self, row: Row, head: &[u8], body: &[u8]) -> io::Result<()> {
        if self.metadata.keys.whole().is_some_and(|[_, last]| last >= row.key) {
            return Err(io::Error::other("the records of a segment are not in the order of their keys"));
        }
        self.inverter.add(self.metadata.rows as u32, &row)?;
        self.count(&row);
        self.summary.add(&row);
        self.keys.push(row.key);
        self.numbers.iter_mut().zip(row.numbers).for_each(|(column, number)| column.push(number));
        self.texts.iter_mut().zip(row.texts).for_each(|(column, text)| column.push(text));
        let before = self.parts.bytes;
        self.heads.push(head, &mut self.parts)?;
        self.bodies.push(body, &mut self.parts)?;
        self.metadata.record_bytes += self.parts.bytes - before;
        if self.keys.len() == ZONE_ROWS { self.end_zone() } else { Ok(()) }
    }

    fn count(&mut self, row: &Row) {
        self.metadata.keys.push(row.key);
        self.metadata.rows += 1;
        self.metadata.system_rows += usize::from(row.is_system);
        let bucket = row.numbers[Column::Number(Number::ProcessedAt).index()] / self.period;
        for &tag in row.tags.iter().filter(|&&tag| Tag::is_receiver(tag)) {
            if self.counts.len() <= MOST_COUNTS {
                let [rows, system_rows] = self.counts.entry((tag, bucket)).or_default();
                (*rows, *system_rows) = (*rows + 1, *system_rows + u32::from(row.is_system));
            }
        }
    }

    fn end_zone(&mut self) -> io::Result<()> {
        let (keys, parts) = (std::mem::take(&mut self.keys), &mut self.parts);
        let Some((&first, &last)) = keys.first().zip(keys.last()) else { return Ok(()) };
        let before = parts.bytes;
        self.zones.push(ZoneEntry { range: [first, last], keys: parts.write(&slices(&key_sections(&keys)))? });
        self.metadata.record_bytes += parts.bytes - before;

        let (of_numbers, of_texts) = self.columns.split_at_mut(Number::OF_RECORDS.len());
        for (column, numbers) in of_numbers.iter_mut().zip(std::mem::take(&mut self.numbers)) {
            column.push(&numbers, |&number| Value::Number(number), parts.pack(&slices(&number_sections(&numbers)))?);
        }
        for (column, texts) in of_texts.iter_mut().zip(std::mem::take(&mut self.texts)) {
            column.push(
                &texts,
                |text| Value::Text(text.as_bytes().into()),
                parts.pack(&slices(&text_sections(&texts)))?,
            );
        }
        if self.zones.len().is_multiple_of(ZONES_TOGETHER) {
            self.columns.iter_mut().for_each(|column| column.write(parts));
        }
        Ok(())
    }

    /// What is known of it so far.
    pub fn metadata(&self) -> &SegmentMetadata {
        &self.metadata
    }

    /// Grows with each thing that limits a segment: the memory that its terms take here, and what a query has to hold
    /// for its rows and its longest list. A segment that is large in bytes would take long to write again.
    pub fn weight(&self) -> usize {
        let Inverter { packed_bytes, longest_list, .. } = self.inverter;
        packed_bytes.max(self.metadata.rows * 128).max(longest_list * 8).max(self.parts.bytes as usize / 16)
    }

    /// The parts that are ready to be stored.
    pub fn take_parts(&mut self) -> Vec<Part> {
        std::mem::take(&mut self.parts.finished)
    }

    /// Also gives the parts that have not been taken.
    pub fn finish(mut self) -> io::Result<(SegmentMetadata, Vec<Part>)> {
        self.end_zone()?;
        self.inverter.pack_run()?;
        let (weight, mut parts) = (self.weight(), self.parts);
        let before = parts.bytes;
        let (heads, bodies) = (self.heads.finish(&mut parts)?, self.bodies.finish(&mut parts)?);
        self.metadata.record_bytes += parts.bytes - before;
        let directory = Directory { zones: self.zones, heads, bodies };
        let first_copy = parts.write_value(&directory)?;
        let columns = self.columns.into_iter().filter_map(|column| column.finish(&mut parts).transpose());
        let columns = columns.collect::<io::Result<_>>()?;
        let summary = self.summary.finish(&mut |sections| parts.write(sections))?;
        let (term_index, [terms, filtered_terms]) = self.inverter.finish(&mut parts)?;
        let count = |((tag, bucket), [rows, system_rows]): (_, [u32; 2])| Count { tag, bucket, rows, system_rows };
        let counts = Counts { period: self.period, entries: self.counts.into_iter().map(count).collect() };
        let metadata = SegmentMetadata {
            directory: [first_copy, parts.write_value(&directory)?],
            parts: parts.end_part(),
            bytes: parts.bytes,
            counts: Some(counts).filter(|counts| counts.entries.len() <= MOST_COUNTS),
            weight,
            terms,
            filtered_terms,
            term_index,
            columns,
            summary,
            ..self.metadata
        };
        Ok((metadata, parts.finished))
    }
}
