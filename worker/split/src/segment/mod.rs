//! A *segment* holds many records, compressed together, and their index. It never changes.
//!
//! Its rows are in the order of their keys. It is stored as a few objects, its *parts*, which are made of *chunks*.
//! A chunk is what one read unpacks, and has its own checksum.
//!
//! ```text
//! metadata ─► directory ──────► for each zone its keys; blocks of heads; blocks of bodies      the records
//!          ├► a column's zones ► for each zone: its values                                   ┐ the index, which can
//!          ├► summary ────────► labels and counts                                           │ be made again
//!          └► term index ─────► blocks of terms ─► the rows and positions of a frequent term ┘
//! ```
//!
//! The metadata is kept elsewhere, and answers what it can without a read.

mod builder;
pub(crate) mod chunk;
pub(crate) mod dictionary;
mod directory;
mod filter;
mod inverting;
mod metadata;
mod parts;
pub(crate) mod postings;
mod reader;
mod records;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod zones;

pub use self::{
    builder::SegmentBuilder,
    filter::{FilterBuilder, MOST_COVERED},
    metadata::SegmentMetadata,
    parts::Part,
    reader::{Damage, ObjectReader, ObjectsInMemory, Segment},
    records::{RecordScan, SealedRecord},
};
