//! An *id filter* says which of many segments have an id, so that a search for one need not look into each.
//! Any [long word](is_filtered) counts as an id, as a user's own ids have no known form.
//!
//! It is stored as a segment without rows. It has an *entry* for each id of each segment that it covers: a hash of the
//! id, and in the lowest byte, which segment. The entries are in order, and in blocks, so a lookup reads one block.

use std::{cmp::Reverse, collections::BinaryHeap, io};

use twox_hash::XxHash3_64;

use super::{
    chunk::{Chunk, Extent, damaged},
    dictionary::{BlockReader, is_filtered},
    metadata::SegmentMetadata,
    parts::{Part, PartWriter},
    reader::Segment,
    zones::{number_sections, numbers_in, slices},
};

/// The most segments that one filter covers.
pub const MOST_COVERED: usize = 256;
/// Among the ids of so many segments, about one hash in forty is taken.
const HASH_BITS: u32 = 32;
const BLOCK_ENTRIES: usize = 8192;
const CHUNKS_AT_ONCE: usize = 16;

/// A block's first entry, how many it has, and where it is.
type IndexEntry = (u64, u32, Extent);

fn hash(term: &[u8]) -> u64 {
    XxHash3_64::oneshot(term) >> (u64::BITS - HASH_BITS)
}

fn pack(entries: &[u64], parts: &mut PartWriter) -> io::Result<Vec<u8>> {
    let steps: Vec<_> = entries.windows(2).map(|pair| (pair[1] - pair[0]).cast_signed()).collect();
    parts.pack(&slices(&number_sections(&steps)))
}

fn unpack(chunk: &Chunk, first: u64, count: u32) -> io::Result<Vec<u64>> {
    let steps = numbers_in(&chunk.sections(), (count as usize).saturating_sub(1))?;
    let add = |entry: &mut u64, step: i64| {
        *entry = entry.wrapping_add(step.cast_unsigned());
        Some(*entry)
    };
    Ok([0].into_iter().chain(steps).scan(first, add).collect())
}

impl Segment {
    /// Of the segments that this filter covers, the [ids](Self::id) of those that may have the term of an id.
    pub(crate) async fn covered_with(&self, term: &[u8]) -> io::Result<Vec<u64>> {
        let (hash, index) = (hash(term), self.chunk(self.metadata.term_index, true).await?.value::<Vec<IndexEntry>>()?);
        let before = &index[..index.partition_point(|(first, ..)| first >> 8 <= hash)];
        let Some(&(first, count, extent)) = before.last() else { return Ok(Vec::new()) };
        let entries = unpack(&self.chunk(extent, false).await?, first, count)?;
        let found = entries.into_iter().filter(|entry| entry >> 8 == hash);
        found.map(|entry| self.metadata.covers.get(usize::from(entry as u8)).copied().ok_or_else(damaged)).collect()
    }
}

/// Entries in order, of one segment or of one filter.
#[derive(Default)]
struct Input<'a> {
    /// Each with its first entry and its count.
    packed: std::vec::IntoIter<(u64, u32, Vec<u8>)>,
    stored: Option<(&'a Segment, std::vec::IntoIter<IndexEntry>)>,
    unpacked: std::vec::IntoIter<u64>,
    /// For each of its segments, the place in the new filter, if it has one.
    places: Vec<Option<u8>>,
}

impl Input<'_> {
    fn next_unpacked(&mut self) -> Option<u64> {
        self.unpacked.find_map(|entry| Some(entry & !0xff | u64::from((*self.places.get(usize::from(entry as u8))?)?)))
    }

    async fn next(&mut self) -> io::Result<Option<u64>> {
        loop {
            if let Some(entry) = self.next_unpacked() {
                return Ok(Some(entry));
            }
            let mut entries = Vec::new();
            if let Some((first, count, packed)) = self.packed.next() {
                entries = unpack(&Chunk::unpack(&packed)?, first, count)?;
            } else if let Some((filter, index)) = &mut self.stored {
                let blocks: Vec<_> = index.take(CHUNKS_AT_ONCE).collect();
                let chunks = filter.chunks(&Vec::from_iter(blocks.iter().map(|block| block.2)), false).await?;
                for (chunk, (first, count, _)) in chunks.iter().zip(blocks) {
                    entries.extend(unpack(chunk, first, count)?);
                }
            }
            if entries.is_empty() {
                return Ok(None);
            }
            self.unpacked = entries.into_iter();
        }
    }
}

/// A filter that is being written.
pub struct FilterBuilder<'a> {
    metadata: SegmentMetadata,
    parts: PartWriter,
    inputs: Vec<Input<'a>>,
    /// The next entry of each input that has one.
    next: BinaryHeap<Reverse<(u64, usize)>>,
    index: Vec<IndexEntry>,
}

impl<'a> FilterBuilder<'a> {
    /// It covers nothing yet.
    pub fn new(name: String, place: String) -> io::Result<Self> {
        let (metadata, (inputs, next, index)) =
            (SegmentMetadata { name, place, ..Default::default() }, Default::default());
        Ok(Self { metadata, parts: PartWriter::new()?, inputs, next, index })
    }

    /// What is known of it so far.
    pub fn metadata(&self) -> &SegmentMetadata {
        &self.metadata
    }

    fn cover(&mut self, segment: u64) -> io::Result<u8> {
        let place =
            self.metadata.covers.len().try_into().map_err(|_| io::Error::other("a filter covers too many segments"))?;
        self.metadata.covers.push(segment);
        Ok(place)
    }

    /// Covers a segment. It reads the whole dictionary, and holds about 3 bytes for each id until the end.
    pub async fn add_segment(&mut self, segment: &Segment) -> io::Result<()> {
        let (index, mut entries) = (segment.chunk(segment.metadata.term_index, false).await?, Vec::new());
        let blocks: Vec<_> = index.value::<Vec<(&[u8], Extent)>>()?.into_iter().map(|(_, extent)| extent).collect();
        for extents in blocks.chunks(CHUNKS_AT_ONCE) {
            for block in segment.chunks(extents, false).await? {
                let mut block = BlockReader::new(&block)?;
                while block.advance()? {
                    entries.extend(is_filtered(&block.term).then(|| hash(&block.term) << 8));
                }
            }
        }
        entries.sort_unstable();
        let mut packed = Vec::new();
        for entries in entries.chunks(BLOCK_ENTRIES) {
            packed.push((entries[0], entries.len() as u32, pack(entries, &mut self.parts)?));
        }
        let places = vec![Some(self.cover(segment.id())?)];
        self.add(Input { packed: packed.into_iter(), places, ..Input::default() }).await
    }

    /// Covers those segments of another filter that are still wanted.
    pub async fn add_filter(&mut self, filter: &'a Segment, is_wanted: impl Fn(u64) -> bool) -> io::Result<()> {
        let index: Vec<IndexEntry> = filter.chunk(filter.metadata.term_index, false).await?.value()?;
        let places = filter.metadata.covers.iter().map(|&id| is_wanted(id).then(|| self.cover(id)).transpose());
        let places = places.collect::<io::Result<_>>()?;
        self.add(Input { stored: Some((filter, index.into_iter())), places, ..Input::default() }).await
    }

    async fn add(&mut self, mut input: Input<'a>) -> io::Result<()> {
        self.next.extend(input.next().await?.map(|entry| Reverse((entry, self.inputs.len()))));
        self.inputs.push(input);
        Ok(())
    }

    /// Once all is added: writes the next block, and gives the parts that are ready. `None` when no entry is left.
    pub async fn write_block(&mut self) -> io::Result<Option<Vec<Part>>> {
        let mut entries: Vec<u64> = Vec::new();
        // The entries of one hash stay together.
        while let Some(&Reverse((entry, input))) = self.next.peek()
            && (entries.len() < BLOCK_ENTRIES || entries.last().is_some_and(|last| last >> 8 == entry >> 8))
        {
            entries.push(entry);
            self.next.pop();
            self.next.extend(self.inputs[input].next().await?.map(|entry| Reverse((entry, input))));
        }
        let Some(&first) = entries.first() else { return Ok(None) };
        let packed = pack(&entries, &mut self.parts)?;
        self.index.push((first, entries.len() as u32, self.parts.append(&packed)));
        self.metadata.filtered_terms += entries.len() as u64;
        Ok(Some(std::mem::take(&mut self.parts.finished)))
    }

    /// Also gives the last parts.
    pub fn finish(mut self) -> io::Result<(SegmentMetadata, Vec<Part>)> {
        let term_index = self.parts.write_value(&self.index)?;
        let (parts, bytes) = (self.parts.end_part(), self.parts.bytes);
        Ok((SegmentMetadata { term_index, parts, bytes, ..self.metadata }, self.parts.finished))
    }
}
