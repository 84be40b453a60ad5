//! Makes a summary of rows.

use std::io;

use foldhash::HashMap;
use serde::Serialize;

use super::{DURATIONS, Label, STRIPE_ROWS, Sketch, Stripe, Summary, code_sections};
use crate::{
    columns::{Column, NO_RANGE, Number},
    schema::Row,
    segment::{chunk::Extent, zones::slices},
};

/// Rows whose values take more than this have no summary. It also keeps each code within 16 bits.
const MOST_VALUE_BYTES: usize = 1 << 20;
const VALUE_OVERHEAD: usize = 32;
const MOST_PAIRS: usize = 1 << 15;

/// Stores a chunk of these sections.
pub type WriteChunk<'a> = &'a mut dyn FnMut(&[&[u8]]) -> io::Result<Extent>;

/// It holds 14 bytes for each row, and writes only at the end.
#[derive(Default)]
pub struct SummaryWriter {
    values: [HashMap<String, u16>; Label::COUNT],
    value_bytes: usize,
    bytes: Vec<u64>,
    /// Of each label, and then 1 for a system message.
    codes: [Vec<u16>; Label::COUNT + 1],
    stripes: Vec<([i64; 2], [Sketch; DURATIONS.len()])>,
}

impl SummaryWriter {
    pub fn add(&mut self, row: &Row) {
        let mut codes = [row.is_system.into(); Label::COUNT + 1];
        for (label, value) in row.labels.iter().enumerate() {
            codes[label] = self.code_of(label, value);
        }
        self.add_bytes(codes[Label::Type as usize], row.bytes);
        let number = |column| row.numbers[Column::Number(column).index()];
        self.add_coded(codes, number(Number::ProcessedAt), DURATIONS.map(number));
    }

    pub fn code_of(&mut self, label: usize, value: &str) -> u16 {
        let values = &mut self.values[label];
        if let Some(&code) = values.get(value) {
            return code;
        }
        self.value_bytes += value.len() + VALUE_OVERHEAD;
        let code = values.len() as u16;
        if self.value_bytes <= MOST_VALUE_BYTES {
            values.insert(value.into(), code);
        }
        code
    }

    pub fn add_bytes(&mut self, code_of_type: u16, bytes: u64) {
        self.bytes.resize(self.bytes.len().max(usize::from(code_of_type) + 1), 0);
        self.bytes[usize::from(code_of_type)] += bytes;
    }

    pub fn add_coded(&mut self, codes: [u16; Label::COUNT + 1], processed: i64, durations: [i64; DURATIONS.len()]) {
        let stripe = self.codes[0].len() / STRIPE_ROWS;
        self.stripes.resize_with(stripe + 1, || (NO_RANGE, Default::default()));
        let ([first, last], sketches) = &mut self.stripes[stripe];
        (*first, *last) = (processed.min(*first), processed.max(*last));
        if codes[Label::COUNT] == 0 {
            sketches.iter_mut().zip(durations).for_each(|(sketch, it)| sketch.add(Sketch::class_of(it), 1));
        }
        self.codes.iter_mut().zip(codes).for_each(|(column, code)| column.push(code));
    }

    /// Returns where the [`Summary`] itself is, which is the last chunk. `None` if there are too many values.
    pub fn finish(self, write: WriteChunk) -> io::Result<Option<Extent>> {
        if self.value_bytes > MOST_VALUE_BYTES {
            return Ok(None);
        }
        let begun = |(processed, _): &([i64; 2], _)| Stripe { processed: *processed, ..Stripe::default() };
        let mut stripes: Vec<_> = self.stripes.iter().map(begun).collect();
        // Each kind follows itself, so that one read fetches it for many stripes.
        for (column, codes) in self.codes.iter().enumerate() {
            for (stripe, codes) in stripes.iter_mut().zip(codes.chunks(STRIPE_ROWS)) {
                stripe.codes[column] = write(&slices(&code_sections(codes)))?;
            }
        }
        for duration in 0..DURATIONS.len() {
            for (stripe, (_, sketches)) in stripes.iter_mut().zip(&self.stripes) {
                stripe.sketches[duration] = write_value(write, &sketches[duration])?;
            }
        }
        for (number, stripe) in stripes.iter_mut().enumerate() {
            stripe.counts = std::array::from_fn(|label| self.counts(label, number));
        }
        let (pairs, values) = (self.write_pairs(write)?, self.values.map(by_code));
        write_value(write, &Summary { values, bytes: self.bytes, stripes, pairs }).map(Some)
    }

    fn counts(&self, label: usize, stripe: usize) -> Vec<(u16, u32)> {
        let (mut counts, rows) = (vec![0; self.values[label].len()], super::rows_of(stripe, self.codes[0].len()));
        for (&code, &is_system) in self.codes[label][rows.clone()].iter().zip(&self.codes[Label::COUNT][rows]) {
            counts[usize::from(code)] += u32::from(is_system == 0);
        }
        (0..).zip(counts).filter(|(_, count)| *count > 0).collect()
    }

    fn write_pairs(&self, write: WriteChunk) -> io::Result<Vec<([u8; 2], Extent)>> {
        let mut pairs = Vec::new();
        // Nothing is grouped by size, and a single stripe is soon read.
        for higher in (0..Label::Size as usize).filter(|_| self.stripes.len() > 1) {
            let width = self.values[higher].len();
            for lower in (0..higher).filter(|&lower| self.values[lower].len() * width <= MOST_PAIRS) {
                let mut counts = vec![0_u32; self.values[lower].len() * width];
                let codes = self.codes[lower].iter().zip(&self.codes[higher]);
                for ((&one, &other), &is_system) in codes.zip(&self.codes[Label::COUNT]) {
                    counts[usize::from(one) * width + usize::from(other)] += u32::from(is_system == 0);
                }
                pairs.push(([lower as u8, higher as u8], write_value(write, &counts)?));
            }
        }
        Ok(pairs)
    }
}

fn by_code(values: HashMap<String, u16>) -> Vec<String> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by_key(|(_, code)| *code);
    values.into_iter().map(|(value, _)| value).collect()
}

fn write_value(write: WriteChunk, value: &impl Serialize) -> io::Result<Extent> {
    write(&[&postcard::to_stdvec(value).map_err(io::Error::other)?])
}
