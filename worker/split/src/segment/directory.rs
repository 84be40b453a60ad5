//! Where a segment's records are.

use serde::{Deserialize, Serialize};

use super::chunk::Extent;
use crate::columns::Key;

/// The records of one zone.
#[derive(Serialize, Deserialize)]
pub struct ZoneEntry {
    /// Its first and last key.
    pub range: [Key; 2],
    pub keys: Extent,
    /// Lists need no bodies, so these are kept apart.
    pub heads: Vec<Block>,
    pub bodies: Vec<Block>,
}

/// The heads, or the bodies, of some rows that follow each other.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// Its first row, counted within the zone.
    pub first: u32,
    pub rows: u32,
    pub extent: Extent,
}

/// The block that has this row of the zone.
pub fn block_of(blocks: &[Block], row: u32) -> Option<Block> {
    blocks.get(blocks.partition_point(|block| block.first + block.rows <= row)).copied()
}
