//! A segment's terms, in order and in blocks. The lists of a rare term are in its block, so one read answers for it.
//!
//! A block has numbers, the ends of terms, lists of rows, and lists of positions; each kind of list takes two sections.
//! The numbers of a term are how many bytes it shares with the one before, how many follow, and the lengths of its
//! two lists. For lists that are chunks of their own, 0 and then their two extents stand for the lengths.

use std::{io, ops::Range, sync::OnceLock};

use tantivy::directory::OwnedBytes;

use super::chunk::{Chunk, Extent, damaged, join_numbers, part_numbers, put_number, take_number};
use crate::schema::Tag;

/// About how large a block is, before compression.
const BLOCK_BYTES: usize = 32 << 10;
/// Most shorter words are in every segment, or are the fraction of a second.
const SHORTEST_FILTERED: usize = 7;
/// No UTF-8 has this byte, so tags follow all words.
pub const TAG_PREFIX: u8 = 0xff;

pub fn tag_term(tag: u64) -> [u8; 9] {
    let mut term = [TAG_PREFIX; 9];
    term[1..].copy_from_slice(&tag.to_be_bytes());
    term
}

/// Whether id filters have it: the tag of a conversation, or a word as long as a GUID or an order number is.
pub fn is_filtered(term: &[u8]) -> bool {
    match term.split_first() {
        Some((&TAG_PREFIX, tag)) => tag.try_into().is_ok_and(|tag| Tag::is_conversation(u64::from_be_bytes(tag))),
        _ => term.len() >= SHORTEST_FILTERED,
    }
}

/// A term's list of rows, and its list of positions.
pub enum Lists<T> {
    Inline([T; 2]),
    Apart([Extent; 2]),
}

impl Lists<Vec<u8>> {
    /// Grows with how often the term occurs.
    pub fn weight(&self) -> usize {
        match self {
            Self::Inline([rows, _]) => rows.len(),
            Self::Apart([rows, _]) => BLOCK_BYTES + rows.length as usize,
        }
    }
}

/// The blocks that may have terms from `low` up to, but without, `high`. `index` has each block's lowest possible term.
pub fn blocks_between<'a>(
    index: &'a [(&[u8], Extent)],
    low: &[u8],
    high: &[u8],
) -> impl Iterator<Item = Extent> + use<'a> {
    let first = index.partition_point(|(start, _)| *start <= low).saturating_sub(1);
    index[first..index.partition_point(|(start, _)| *start < high).max(first)].iter().map(|(_, extent)| *extent)
}

/// Takes terms in order.
#[derive(Default)]
pub struct BlockWriter {
    sections: [Vec<u8>; 4],
    /// The shortest start of the block's first term that follows the block before.
    start: Vec<u8>,
    last: Vec<u8>,
}

impl BlockWriter {
    pub fn push(&mut self, term: &[u8], lists: Lists<&[u8]>) {
        let mut shared = term.iter().zip(&self.last).take_while(|(one, other)| one == other).count();
        if self.is_empty() {
            self.start = term[..term.len().min(shared + 1)].into();
            shared = 0;
        }
        let [numbers, ends, all_rows, all_positions] = &mut self.sections;
        [shared, term.len() - shared].into_iter().for_each(|number| put_number(numbers, number as u64));
        ends.extend_from_slice(&term[shared..]);
        match lists {
            Lists::Inline([rows, positions]) => {
                [rows, positions].into_iter().for_each(|list| put_number(numbers, list.len() as u64));
                all_rows.extend_from_slice(rows);
                all_positions.extend_from_slice(positions);
            }
            Lists::Apart(extents) => {
                let places = extents.into_iter().flat_map(|it| [it.part, it.offset, it.length]);
                [0].into_iter().chain(places).for_each(|number| put_number(numbers, number));
            }
        }
        term.clone_into(&mut self.last);
    }

    pub fn is_empty(&self) -> bool {
        self.sections[0].is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.sections.iter().map(Vec::len).sum::<usize>() >= BLOCK_BYTES
    }

    /// Gives the block's lowest possible term and its sections to `write`, and begins the next block.
    pub fn end<T>(&mut self, write: impl FnOnce(&[u8], &[&[u8]]) -> T) -> T {
        let [numbers, ends, rows, positions] = &self.sections;
        let [rows, positions] = [rows, positions].map(|list| part_numbers(list));
        let written = write(&self.start, &[numbers, ends, &rows[0], &rows[1], &positions[0], &positions[1]]);
        self.sections.iter_mut().for_each(Vec::clear);
        written
    }
}

/// Goes through the terms of a block.
pub struct BlockReader {
    sections: [OwnedBytes; 6],
    /// The inline lists of all terms. A scan finds nothing in most blocks, so they are joined only when they are needed.
    joined: OnceLock<[Vec<u8>; 2]>,
    /// How far it has read the numbers and the ends of terms.
    read: [usize; 2],
    /// The last inline lists.
    inline: [Range<usize>; 2],
    apart: Option<[Extent; 2]>,
    pub term: Vec<u8>,
}

impl BlockReader {
    /// It stands before the first term.
    pub fn new(block: &Chunk) -> io::Result<Self> {
        Ok(Self {
            sections: block.exactly()?,
            joined: OnceLock::new(),
            read: [0; 2],
            inline: [0..0, 0..0],
            apart: None,
            term: Vec::new(),
        })
    }

    /// Returns false at the end.
    pub fn advance(&mut self) -> io::Result<bool> {
        if self.read[0] == self.sections[0].len() {
            return Ok(false);
        }
        self.read_term().map(|()| true).ok_or_else(damaged)
    }

    fn read_term(&mut self) -> Option<()> {
        let [all_numbers, ends, ..] = &self.sections;
        let mut numbers = &all_numbers[self.read[0]..];
        let mut next = || take_number(&mut numbers);
        self.term.truncate(next()? as usize);
        let end = self.read[1] + next()? as usize;
        self.term.extend_from_slice(ends.get(self.read[1]..end)?);
        match next()? {
            0 => {
                let mut extent = || Some(Extent { part: next()?, offset: next()?, length: next()? });
                self.apart = Some([extent()?, extent()?]);
            }
            length => {
                let after = |last: &Range<usize>, length: u32| last.end..last.end + length as usize;
                self.inline = [after(&self.inline[0], length), after(&self.inline[1], next()?)];
                self.apart = None;
            }
        }
        self.read = [all_numbers.len() - numbers.len(), end];
        Some(())
    }

    /// Those of the present term.
    pub fn lists(&self) -> io::Result<Lists<&[u8]>> {
        if let Some(extents) = self.apart {
            return Ok(Lists::Apart(extents));
        }
        let join = |first: usize| join_numbers(&self.sections[first], &self.sections[first + 1]);
        let joined = self.joined.get_or_init(|| [2, 4].map(join));
        let list = |kind: usize| joined[kind].get(self.inline[kind].clone()).ok_or_else(damaged);
        Ok(Lists::Inline([list(0)?, list(1)?]))
    }
}

#[cfg(test)]
mod tests {
    use zstd::bulk::Compressor;

    use super::*;
    use crate::segment::chunk::pack;

    fn block_of(sections: &[&[u8]]) -> Chunk {
        Chunk::unpack(&pack(&mut Compressor::default(), sections).unwrap()).unwrap()
    }

    #[test]
    fn a_list_that_reaches_past_its_block_is_damage() {
        // The term claims two bytes of rows. A further byte that no first byte calls for is not one of them.
        let mut block = BlockReader::new(&block_of(&[&[0, 1, 2, 0], b"a", &[5], &[7], &[], &[]])).unwrap();
        assert!(block.advance().unwrap());
        assert_eq!(block.lists().err().map(|error| error.kind()), Some(io::ErrorKind::InvalidData));
    }
}
