//! A chunk is some *sections*, each compressed by itself, so that bytes of one kind share their statistics.
//!
//! Packed, it is the number of sections (1 byte), their lengths (4 bytes each), and their zstd frames.

use std::io;

use serde::{Deserialize, Serialize};
use tantivy::directory::OwnedBytes;
use twox_hash::XxHash3_64;
use zstd::bulk::Compressor;

use crate::pages::DECOMPRESSOR;

/// Where a chunk is, with the checksum that follows it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Extent {
    pub part: u32,
    pub offset: u32,
    pub length: u32,
}

impl Extent {
    /// A number that no other chunk of the segment has.
    pub fn address(self) -> u64 {
        u64::from(self.part) << 32 | u64::from(self.offset)
    }

    pub fn end(self) -> u64 {
        u64::from(self.offset) + u64::from(self.length)
    }

    /// It covers the address too, so that a chunk cannot pass for another.
    pub fn checksum(self, packed: &[u8]) -> [u8; 8] {
        XxHash3_64::oneshot_with_seed(self.address(), packed).to_le_bytes()
    }

    /// What is stored here without its checksum, if that is right.
    pub fn checked(self, stored: &[u8]) -> io::Result<&[u8]> {
        let intact = stored.split_last_chunk().filter(|(packed, checksum)| self.checksum(packed) == **checksum);
        Ok(intact.ok_or_else(damaged)?.0)
    }
}

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a part of a segment is damaged")
}

pub fn pack(compressor: &mut Compressor, sections: &[&[u8]]) -> io::Result<Vec<u8>> {
    let mut packed = vec![sections.len() as u8];
    packed.extend(sections.iter().flat_map(|section| (section.len() as u32).to_le_bytes()));
    for section in sections.iter().filter(|section| !section.is_empty()) {
        packed.extend_from_slice(&compressor.compress(section)?);
    }
    Ok(packed)
}

/// An unpacked chunk: its count and lengths, and then its sections.
#[derive(Clone)]
pub struct Chunk(pub OwnedBytes);

/// The lengths of a chunk's sections, and where the first begins.
fn lengths(bytes: &[u8]) -> Option<(impl Iterator<Item = usize>, usize)> {
    let start = 1 + 4 * usize::from(*bytes.first()?);
    Some((bytes.get(1..start)?.as_chunks().0.iter().map(|&length| u32::from_le_bytes(length) as usize), start))
}

impl Chunk {
    pub fn unpack(packed: &[u8]) -> io::Result<Self> {
        let (lengths, start) = lengths(packed).ok_or_else(damaged)?;
        let mut bytes = vec![0; start + lengths.sum::<usize>()];
        bytes[..start].copy_from_slice(&packed[..start]);
        let unpacked =
            DECOMPRESSOR.with_borrow_mut(|it| it.decompress_to_buffer(&packed[start..], &mut bytes[start..]));
        if unpacked.ok() == Some(bytes.len() - start) { Ok(Self(OwnedBytes::new(bytes))) } else { Err(damaged()) }
    }

    pub fn sections(&self) -> Vec<OwnedBytes> {
        let Some((lengths, mut end)) = lengths(&self.0) else { return Vec::new() };
        let next = |length| {
            end += length;
            self.0.slice(end - length..end)
        };
        lengths.map(next).collect()
    }

    pub fn exactly<const N: usize>(&self) -> io::Result<[OwnedBytes; N]> {
        self.sections().try_into().map_err(|_| damaged())
    }

    /// The numbers of a chunk that has only those.
    pub fn numbers(&self) -> io::Result<Vec<u8>> {
        self.exactly().map(|[first, further]| join_numbers(&first, &further))
    }

    /// The value of a chunk whose one section is in postcard's format.
    pub fn value<'a, T: Deserialize<'a>>(&'a self) -> io::Result<T> {
        let start = lengths(&self.0).ok_or_else(damaged)?.1;
        postcard::from_bytes(&self.0[start..]).map_err(|_| damaged())
    }
}

pub fn put_number(bytes: &mut Vec<u8>, number: impl Into<u64>) {
    match number.into() {
        small @ ..0x80 => bytes.push(small as u8),
        // Writing to a `Vec` cannot fail.
        large => _ = leb128::write::unsigned(bytes, large),
    }
}

pub fn take_number(bytes: &mut &[u8]) -> Option<u32> {
    leb128::read::unsigned(bytes).ok()?.try_into().ok()
}

/// LEB128 numbers as two sections: their first bytes, and their further ones. Those are less random, and compress better.
pub fn part_numbers(numbers: &[u8]) -> [Vec<u8>; 2] {
    let (mut sections, mut is_further) = ([(); 2].map(|()| Vec::with_capacity(numbers.len())), false);
    for &byte in numbers {
        sections[usize::from(is_further)].push(byte);
        is_further = byte >= 0x80;
    }
    sections
}

/// Undoes [`part_numbers`].
pub fn join_numbers(first: &[u8], further: &[u8]) -> Vec<u8> {
    let (mut numbers, mut further) = (Vec::with_capacity(first.len() + further.len()), further.iter());
    for &(mut byte) in first {
        numbers.push(byte);
        while byte >= 0x80 {
            byte = further.next().copied().unwrap_or(0);
            numbers.push(byte);
        }
    }
    numbers
}
