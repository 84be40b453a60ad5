//! The *summary* of a split or a segment: the labels of its rows, and what has been counted of them beforehand.
//!
//! A *label* is a text that many rows share, such as a host's name. A row stores its *code*, which is its place among
//! the label's values. Rows are summed up in *stripes*, so a query reads the rows of a stripe only if it wants some of them.
//! System messages are in no count, as most queries leave them out.
//!
//! ```text
//! summary ─► for each label and stripe: the codes
//!         ├► for each duration and stripe: a sketch
//!         └► for each two labels: how many rows have each pair of values
//! ```

mod sketch;
mod writer;

use std::{io, ops::Range};

use serde::{Deserialize, Serialize};

pub use self::{sketch::Sketch, writer::SummaryWriter};
use crate::{
    columns::Number,
    segment::chunk::{Chunk, Extent, damaged},
};

/// A whole number of zones, in splits and in segments.
pub const STRIPE_ROWS: usize = 1 << 14;
/// The columns that have sketches.
pub const DURATIONS: [Number; 3] = [Number::CriticalTime, Number::ProcessingTime, Number::DeliveryTime];

/// What matches can be grouped by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "each variant is the query language's field of that name")]
pub enum Label {
    Type,
    Endpoint,
    Sender,
    Host,
    Intent,
    Size,
}

impl Label {
    /// How many there are.
    pub const COUNT: usize = Self::Size as usize + 1;
}

/// One row's value of each [`Label`].
pub type Labels = [String; Label::COUNT];

#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// Of each label, by code.
    pub values: [Vec<String>; Label::COUNT],
    /// The size of the records of each type, by code.
    pub bytes: Vec<u64>,
    pub stripes: Vec<Stripe>,
    /// The numbers of two labels, the lower first. Pairs that would take much room are left out.
    pairs: Vec<([u8; 2], Extent)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Stripe {
    /// The first and last time of processing.
    pub processed: [i64; 2],
    /// For each label, how many rows have each code.
    pub counts: [Vec<(u16, u32)>; Label::COUNT],
    /// For each label, and then for whether a row is a system message.
    pub codes: [Extent; Label::COUNT + 1],
    /// In the order of [`DURATIONS`].
    pub sketches: [Extent; DURATIONS.len()],
}

/// The values of one label that a query wants.
pub struct Accepted {
    pub label: Label,
    /// For each code, whether it is one of them.
    pub codes: Vec<bool>,
}

impl Accepted {
    pub fn has(&self, code: u16) -> bool {
        self.codes.get(usize::from(code)) == Some(&true)
    }

    /// How many rows of a stripe have each of them.
    pub fn counts_in<'a>(&'a self, stripe: &'a Stripe) -> impl Iterator<Item = (u16, u32)> + 'a {
        stripe.counts[self.label as usize].iter().copied().filter(|(code, _)| self.has(*code))
    }
}

impl Summary {
    pub fn accepted(&self, label: Label, accepts: impl Fn(&str) -> bool) -> Accepted {
        Accepted { label, codes: self.values[label as usize].iter().map(|value| accepts(value)).collect() }
    }

    pub fn value(&self, label: Label, code: u16) -> io::Result<&str> {
        self.values[label as usize].get(usize::from(code)).map(String::as_str).ok_or_else(damaged)
    }

    /// Where the counts of the pairs of two different labels are, if they are kept.
    pub fn pair(&self, one: Label, other: Label) -> Option<Extent> {
        let labels = [one.min(other) as u8, one.max(other) as u8];
        self.pairs.iter().find(|(own, _)| *own == labels).map(|(_, extent)| *extent)
    }

    /// Reads those: a code of `one`, a code of `other`, and a count.
    pub fn pairs_in(&self, chunk: &Chunk, one: Label, other: Label) -> io::Result<Vec<(u16, u16, u32)>> {
        let width = self.values[one.max(other) as usize].len().max(1);
        let entry = |(place, count): (usize, u32)| {
            let (lower, higher) = ((place / width) as u16, (place % width) as u16);
            if one < other { (lower, higher, count) } else { (higher, lower, count) }
        };
        Ok(chunk.value::<Vec<u32>>()?.into_iter().enumerate().filter(|(_, count)| *count > 0).map(entry).collect())
    }
}

/// The rows of a stripe, where there are `rows` in all.
pub fn rows_of(stripe: usize, rows: usize) -> Range<usize> {
    rows.min(stripe * STRIPE_ROWS)..rows.min((stripe + 1) * STRIPE_ROWS)
}

/// The low byte of each code, and the high ones unless all are 0.
fn code_sections(codes: &[u16]) -> [Vec<u8>; 2] {
    let is_wide = codes.iter().any(|&code| code > 0xff);
    let high = codes.iter().take_while(|_| is_wide).map(|code| (code >> 8) as u8);
    [codes.iter().map(|&code| code as u8).collect(), high.collect()]
}

/// The `count` codes of a chunk.
pub fn codes_in(chunk: &Chunk, count: usize) -> io::Result<Vec<u16>> {
    let [low, high] = chunk.exactly()?;
    let mut codes: Vec<_> = low.iter().copied().map(u16::from).collect();
    codes.iter_mut().zip(high.iter()).for_each(|(code, &high)| *code |= u16::from(high) << 8);
    if codes.len() == count { Ok(codes) } else { Err(damaged()) }
}
