//! Where a segment's records are.

use serde::{Deserialize, Serialize};

use super::chunk::Extent;
use crate::columns::Key;

#[derive(Default, Serialize, Deserialize)]
pub struct Directory {
    pub zones: Vec<ZoneEntry>,
    /// Lists need no bodies, so these are kept apart.
    pub heads: Vec<Block>,
    pub bodies: Vec<Block>,
}

/// The keys of one zone.
#[derive(Serialize, Deserialize)]
pub struct ZoneEntry {
    /// The first and the last.
    pub range: [Key; 2],
    pub keys: Extent,
}

/// The heads, or the bodies, of some rows that follow each other.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// Its first row.
    pub first: u32,
    pub rows: u32,
    pub extent: Extent,
}

/// The block that has this row.
pub fn block_of(blocks: &[Block], row: u32) -> Option<Block> {
    blocks.get(blocks.partition_point(|block| block.first + block.rows <= row)).copied()
}
