//! Joins the chunks of a new segment into parts.

use std::io;

use serde::Serialize;
use zstd::bulk::Compressor;

use super::chunk::{self, Extent};

/// A part is held in memory until it is stored. Only a chunk that is larger by itself makes a larger one.
const PART_BYTES: usize = 4 << 20;
/// A segment is written once and kept for long, and this makes it a twentieth smaller than the default does.
const COMPRESSION_LEVEL: i32 = 7;

/// One object of a segment, which is ready to be stored.
pub struct Part {
    /// Which of the segment's it is, from 0.
    pub number: u32,
    /// Its content.
    pub bytes: Vec<u8>,
}

pub struct PartWriter {
    compressor: Compressor<'static>,
    current: Part,
    pub finished: Vec<Part>,
    /// Of all parts so far.
    pub bytes: u64,
}

impl PartWriter {
    pub fn new() -> io::Result<Self> {
        let current = Part { number: 0, bytes: Vec::new() };
        Ok(Self { compressor: Compressor::new(COMPRESSION_LEVEL)?, current, finished: Vec::new(), bytes: 0 })
    }

    pub fn pack(&mut self, sections: &[&[u8]]) -> io::Result<Vec<u8>> {
        chunk::pack(&mut self.compressor, sections)
    }

    pub fn write(&mut self, sections: &[&[u8]]) -> io::Result<Extent> {
        self.pack(sections).map(|packed| self.append(&packed))
    }

    pub fn write_value(&mut self, value: &impl Serialize) -> io::Result<Extent> {
        self.write(&[&postcard::to_stdvec(value).map_err(io::Error::other)?])
    }

    pub fn append(&mut self, packed: &[u8]) -> Extent {
        let length = packed.len() + size_of::<u64>();
        if self.current.bytes.len() + length > PART_BYTES {
            self.end_part();
        }
        let Part { number, bytes } = &mut self.current;
        if bytes.is_empty() {
            bytes.reserve_exact(length.max(PART_BYTES));
        }
        let extent = Extent { part: *number, offset: bytes.len() as u32, length: length as u32 };
        bytes.extend_from_slice(packed);
        bytes.extend(extent.checksum(packed));
        self.bytes += length as u64;
        extent
    }

    /// Returns how many parts there are.
    pub fn end_part(&mut self) -> u32 {
        if !self.current.bytes.is_empty() {
            let next = Part { number: self.current.number + 1, bytes: Vec::new() };
            self.finished.push(std::mem::replace(&mut self.current, next));
        }
        self.current.number
    }
}
