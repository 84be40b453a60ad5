//! Turns the words of rows into a dictionary.
//!
//! A table of terms takes five times the memory of the blocks that it becomes. So a small table is packed into a *run*
//! of blocks whenever it is full, and the runs are merged at the end.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, binary_heap::PeekMut},
    io,
};

use foldhash::HashMap;
use zstd::bulk::Compressor;

use super::{
    chunk::{self, Chunk, Extent},
    dictionary::{BlockReader, BlockWriter, Lists, is_filtered, tag_term},
    parts::PartWriter,
    postings::{Occurrence, PostingsWriter},
    zones::slices,
};
use crate::schema::{ALIAS, Row};

/// What a term takes in the table, beside its bytes.
const TERM_OVERHEAD: usize = 150;
/// What an occurrence takes there, with the room that its lists keep for growing.
const OCCURRENCE_BYTES: usize = 4;
/// Longer lists are chunks of their own.
const LONGEST_INLINE: usize = 1 << 10;
/// A value of one token is in no phrase, so all such share a position that has no neighbour.
const ALONE: u32 = 0;
/// Most bodies have fewer tokens.
const BODY_POSITIONS: u32 = 4096;

pub struct Inverter {
    table: HashMap<Box<[u8]>, PostingsWriter>,
    table_bytes: usize,
    largest_table: usize,
    runs: Vec<Vec<Vec<u8>>>,
    /// The size of the runs.
    pub packed_bytes: usize,
    /// No term's list of positions in the runs is longer.
    pub longest_list: usize,
}

impl Inverter {
    pub fn new(largest_table: usize) -> Self {
        let (table, runs) = Default::default();
        Self { table, table_bytes: 0, largest_table, runs, packed_bytes: 0, longest_list: 0 }
    }

    pub fn add(&mut self, number: u32, row: &Row) -> io::Result<()> {
        let (alone, mut phrases): (Vec<_>, Vec<_>) = row.values().partition(|value| !value.as_bytes().contains(&b' '));
        // Positions that recur from row to row compress well. The last value, the body, varies most, so it has its own.
        let after_body = self.note_phrase(phrases.pop().unwrap_or_default(), (number, ALONE + 1));
        let first = after_body.next_multiple_of(BODY_POSITIONS);
        phrases.into_iter().fold(first, |position, value| self.note_phrase(value, (number, position)));
        alone.into_iter().for_each(|token| self.note(token.as_bytes(), (number, ALONE)));
        row.tags.iter().for_each(|&tag| self.note(&tag_term(tag), (number, ALONE)));
        if self.table_bytes >= self.largest_table { self.pack_run() } else { Ok(()) }
    }

    /// Its tokens follow `position`. Returns a position that is free, so that no phrase spans two values.
    fn note_phrase(&mut self, value: &str, (row, mut position): Occurrence) -> u32 {
        for token in value.as_bytes().split(|&byte| byte == b' ').filter(|token| !token.is_empty()) {
            let alias = token.strip_prefix(&[ALIAS as u8]);
            position += u32::from(alias.is_none());
            self.note(alias.unwrap_or(token), (row, position));
        }
        position + 1
    }

    fn note(&mut self, term: &[u8], occurrence: Occurrence) {
        self.table_bytes += OCCURRENCE_BYTES;
        if let Some(postings) = self.table.get_mut(term) {
            return postings.push(occurrence);
        }
        self.table_bytes += TERM_OVERHEAD + term.len();
        self.table.entry(term.into()).or_default().push(occurrence);
    }

    pub fn pack_run(&mut self) -> io::Result<()> {
        let mut terms: Vec<_> = self.table.iter().collect();
        terms.sort_unstable_by_key(|&(term, _)| term);
        self.longest_list += terms.iter().map(|(_, postings)| postings.positions.len()).max().unwrap_or(0);
        let (mut run, mut block, mut compressor) = (Vec::new(), BlockWriter::default(), Compressor::new(1)?);
        for (left, (term, postings)) in (0..terms.len()).rev().zip(terms) {
            block.push(term, Lists::Inline([&postings.rows, &postings.positions]));
            if block.is_full() || left == 0 {
                let mut packed = block.end(|_, sections| chunk::pack(&mut compressor, sections))?;
                packed.shrink_to_fit();
                self.packed_bytes += packed.len();
                run.push(packed);
            }
        }
        self.runs.push(run);
        self.table.clear();
        self.table_bytes = 0;
        Ok(())
    }

    /// Writes the dictionary of the runs. Returns the extent of its index, and its counts of all and of filtered terms.
    pub fn finish(self, parts: &mut PartWriter) -> io::Result<(Extent, [u64; 2])> {
        drop(self.table);
        let mut runs = BinaryHeap::new();
        for (number, blocks) in self.runs.into_iter().enumerate() {
            runs.extend(Run::open(number, blocks)?);
        }
        let (mut block, mut index, mut counts) = (BlockWriter::default(), Vec::new(), [0; 2]);
        let (mut term, mut postings) = (Vec::new(), PostingsWriter::default());
        while let Some(first) = runs.peek() {
            term.clone_from(&first.block.term);
            postings.clear();
            while let Some(mut run) = runs.peek_mut().filter(|run| run.block.term == term) {
                if let Lists::Inline([rows, positions]) = run.block.lists()? {
                    postings.extend(rows, positions);
                }
                if !run.advance()? {
                    PeekMut::pop(run);
                }
            }
            let [rows, positions] = [&postings.rows[..], &postings.positions[..]];
            block.push(
                &term,
                match rows.len() + positions.len() {
                    ..=LONGEST_INLINE => Lists::Inline([rows, positions]),
                    _ => Lists::Apart([write_list(rows, parts)?, write_list(positions, parts)?]),
                },
            );
            counts = [counts[0] + 1, counts[1] + u64::from(is_filtered(&term))];
            if block.is_full() || runs.is_empty() {
                index.push(block.end(|start, sections| io::Result::Ok((start.to_vec(), parts.write(sections)?)))?);
            }
        }
        Ok((parts.write_value(&index)?, counts))
    }
}

fn write_list(list: &[u8], parts: &mut PartWriter) -> io::Result<Extent> {
    parts.write(&slices(&chunk::part_numbers(list)))
}

/// A run, at one of its terms. The greatest is the one with the lowest term, and of those the earliest.
struct Run {
    number: usize,
    block: BlockReader,
    rest: std::vec::IntoIter<Vec<u8>>,
}

impl Run {
    fn open(number: usize, blocks: Vec<Vec<u8>>) -> io::Result<Option<Self>> {
        let mut rest = blocks.into_iter();
        let Some(first) = rest.next() else { return Ok(None) };
        let mut run = Self { number, block: BlockReader::new(&Chunk::unpack(&first)?)?, rest };
        Ok(run.advance()?.then_some(run))
    }

    fn advance(&mut self) -> io::Result<bool> {
        while !self.block.advance()? {
            let Some(next) = self.rest.next() else { return Ok(false) };
            self.block = BlockReader::new(&Chunk::unpack(&next)?)?;
        }
        Ok(true)
    }
}

impl Ord for Run {
    fn cmp(&self, other: &Self) -> Ordering {
        (&other.block.term, other.number).cmp(&(&self.block.term, self.number))
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Run {}
