//! Reads the records of a segment: some by their keys, or all in order. Damage hides only the records in its chunk.

use std::io;

use futures::{
    FutureExt, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tantivy::directory::OwnedBytes;

use super::{
    chunk::damaged,
    directory::{Block, Directory, block_of},
    reader::{Damage, Segment},
    zones::strings_in,
};
use crate::columns::Key;

const READS_AT_ONCE: usize = 4;

/// A record, as it was given to the builder.
#[derive(Debug, PartialEq, Eq)]
pub struct SealedRecord {
    /// Its row's key.
    pub key: Key,
    /// All but its body.
    pub head: Vec<u8>,
    /// Empty if it has none, or that was not asked for.
    pub body: Vec<u8>,
}

/// A record's key, its row, and the blocks that have its head and its body.
#[derive(Clone, Copy)]
struct Location {
    key: Key,
    row: u32,
    head: Block,
    body: Block,
}

impl Location {
    fn of(key: Key, row: usize, directory: &Directory) -> Option<Self> {
        let row = row as u32;
        Some(Self { key, row, head: block_of(&directory.heads, row)?, body: block_of(&directory.bodies, row)? })
    }
}

impl Segment {
    /// Those of these keys, which are in order, that it has.
    pub async fn held(&self, keys: &[Key]) -> io::Result<Vec<Key>> {
        Ok(self.locate(keys).await?.into_iter().map(|found| found.key).collect())
    }

    /// Those of these records that it has, in order and without their bodies. They come a block at a time.
    pub fn heads(&self, keys: Vec<Key>) -> BoxStream<'_, io::Result<Vec<SealedRecord>>> {
        let blocks = async move {
            let found = self.locate(&keys).await?;
            let by_block: Vec<Vec<_>> = found.chunk_by(|one, next| one.head == next.head).map(Vec::from).collect();
            // Scattered records would push all else out of the cache.
            let keep = by_block.len() <= 2;
            let reads: Vec<_> = by_block.into_iter().map(|found| self.heads_in_block(found, keep)).collect();
            io::Result::Ok(stream::iter(reads).buffered(READS_AT_ONCE))
        };
        blocks.into_stream().try_flatten().boxed()
    }

    /// The same with their bodies, a block of bodies at a time.
    pub fn records(&self, keys: Vec<Key>) -> BoxStream<'_, io::Result<Vec<SealedRecord>>> {
        let blocks = async move {
            let found = self.locate(&keys).await?;
            let by_block: Vec<Vec<_>> = found.chunk_by(|one, next| one.body == next.body).map(Vec::from).collect();
            io::Result::Ok(stream::iter(by_block).then(|found| self.records_in_block(found)))
        };
        blocks.into_stream().try_flatten().boxed()
    }

    async fn records_in_block(&self, found: Vec<Location>) -> io::Result<Vec<SealedRecord>> {
        let (block, mut records) = (found.first().ok_or_else(damaged)?.body, Vec::new());
        let Some(bodies) = self.unless_damaged(self.strings(block, false).await)? else { return Ok(records) };
        for found in found.chunk_by(|one, next| one.head == next.head) {
            let heads = self.heads_in_block(found.into(), false).await?.into_iter().zip(found);
            records.extend(heads.map(|(head, it)| SealedRecord { body: string_at(&bodies, block, it.row), ..head }));
        }
        Ok(records)
    }

    /// The record with this key, if it has one.
    pub async fn record(&self, key: Key) -> io::Result<Option<SealedRecord>> {
        let Some(found) = self.locate(&[key]).await?.pop() else { return Ok(None) };
        let Some(record) = self.heads_in_block(vec![found], true).await?.pop() else { return Ok(None) };
        let bodies = self.unless_damaged(self.strings(found.body, true).await)?;
        Ok(bodies.map(|bodies| SealedRecord { body: string_at(&bodies, found.body, found.row), ..record }))
    }

    /// Reads a chunk, and so shows that the segment can be read at all.
    pub async fn probe(&self) -> io::Result<()> {
        self.chunk(self.metadata.term_index, false).await.map(drop)
    }

    async fn locate(&self, keys: &[Key]) -> io::Result<Vec<Location>> {
        let keys = self.metadata.candidates(keys);
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let directory = self.unless_damaged(self.directory().await)?.unwrap_or_default();
        let zone_of = |key: &Key| directory.zones.partition_point(|zone| zone.range[1] < *key);
        let by_zone = keys.chunk_by(|one, next| zone_of(one) == zone_of(next));
        let lookups: Vec<_> = by_zone.map(|keys| self.locate_in(zone_of(&keys[0]), &directory, keys)).collect();
        stream::iter(lookups).buffered(READS_AT_ONCE).try_concat().await
    }

    async fn locate_in(&self, zone: usize, directory: &Directory, keys: &[Key]) -> io::Result<Vec<Location>> {
        if directory.zones.get(zone).is_none_or(|entry| Some(&entry.range[0]) > keys.last()) {
            return Ok(Vec::new());
        }
        let all = self.unless_damaged(self.keys_in(&[zone], directory, true).await)?.unwrap_or_default().concat();
        let row_of = |key| Some(self.rows_of(zone).start + all.binary_search(key).ok()?);
        Ok(keys.iter().filter_map(|key| Location::of(*key, row_of(key)?, directory)).collect())
    }

    async fn heads_in_block(&self, found: Vec<Location>, keep: bool) -> io::Result<Vec<SealedRecord>> {
        let block = found.first().ok_or_else(damaged)?.head;
        let Some(heads) = self.unless_damaged(self.strings(block, keep).await)? else { return Ok(Vec::new()) };
        let record =
            |it: Location| SealedRecord { key: it.key, head: string_at(&heads, block, it.row), body: Vec::new() };
        Ok(found.into_iter().map(record).collect())
    }

    async fn strings(&self, block: Block, keep: bool) -> io::Result<Vec<OwnedBytes>> {
        strings_in(&self.chunk(block.extent, keep).await?, block.rows as usize)
    }

    fn unless_damaged<T>(&self, outcome: io::Result<T>) -> io::Result<Option<T>> {
        outcome.map(Some).or_else(|error| if self.blame(&error, Damage::Records) { Ok(None) } else { Err(error) })
    }
}

/// A copy, or each record would keep its whole block in memory.
fn string_at(strings: &[OwnedBytes], block: Block, row: u32) -> Vec<u8> {
    strings.get((row - block.first) as usize).map_or_else(Vec::new, |string| string.to_vec())
}

/// Goes through a segment's records in order, and counts those that are damaged.
///
/// A part that is missing fails the scan, as the cause may be a wrong account and the records may well exist.
pub struct RecordScan<'a> {
    segment: &'a Segment,
    directory: Directory,
    next_zone: usize,
    /// What is left of the present zone.
    left: std::vec::IntoIter<Location>,
    /// The last block of heads and of bodies, with what it holds unless it is damaged.
    blocks: [Option<(Block, Option<Vec<OwnedBytes>>)>; 2],
    /// How many records it has passed over.
    pub lost: usize,
}

impl<'a> RecordScan<'a> {
    /// It stands before the first record.
    pub async fn new(segment: &'a Segment) -> io::Result<Self> {
        let (left, blocks) = Default::default();
        Ok(Self { directory: segment.directory().await?, segment, next_zone: 0, left, blocks, lost: 0 })
    }

    /// The key of the next record, which may yet turn out to be damaged. `None` at the end.
    pub async fn next_key(&mut self) -> io::Result<Option<Key>> {
        while self.left.as_slice().is_empty() && self.next_zone < self.directory.zones.len() {
            let keys = unless_altered(self.segment.keys_in(&[self.next_zone], &self.directory, false).await)?;
            let keys = keys.unwrap_or_default().concat().into_iter().zip(self.segment.rows_of(self.next_zone));
            let found = keys.filter_map(|(key, row)| Location::of(key, row, &self.directory));
            self.left = Vec::from_iter(found).into_iter();
            self.lost += self.segment.rows_of(self.next_zone).len() - self.left.len();
            self.next_zone += 1;
        }
        Ok(self.left.as_slice().first().map(|next| next.key))
    }

    /// The keys of the next zone, without reading their records. None at the end.
    pub async fn next_keys(&mut self) -> io::Result<Vec<Key>> {
        self.next_key().await?;
        Ok(self.left.by_ref().map(|next| next.key).collect())
    }

    /// The record of the key that [`Self::next_key`] has given, unless it is damaged.
    pub async fn take(&mut self) -> io::Result<Option<SealedRecord>> {
        let Some(Location { key, row, head, body }) = self.left.next() else { return Ok(None) };
        let (head, body) = (self.string(0, head, row).await?, self.string(1, body, row).await?);
        let record = head.zip(body).map(|(head, body)| SealedRecord { key, head, body });
        self.lost += usize::from(record.is_none());
        Ok(record)
    }

    async fn string(&mut self, kind: usize, block: Block, row: u32) -> io::Result<Option<Vec<u8>>> {
        let strings = match self.blocks[kind].take() {
            Some((held, strings)) if held == block => strings,
            _ => unless_altered(self.segment.strings(block, false).await)?,
        };
        let string = strings.as_ref().map(|strings| string_at(strings, block, row));
        self.blocks[kind] = (row + 1 < block.first + block.rows).then_some((block, strings));
        Ok(string)
    }
}

fn unless_altered<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == io::ErrorKind::InvalidData { Ok(None) } else { Err(error) })
}
