//! The keys and the values of one *zone*, which is a fixed number of rows.

use std::{io, ops::Range};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tantivy::directory::OwnedBytes;

use super::chunk::{Chunk, Extent, damaged, put_number, take_number};
use crate::columns::{Column, Key, Value};

pub const ZONE_ROWS: usize = 1024;

/// The lowest and highest of some values of a column, and where more is said of them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub low: Value,
    pub high: Value,
    pub extent: Extent,
}

impl Bounds {
    /// The lowest and highest, if they are numbers.
    pub fn numbers(&self) -> Option<[i64; 2]> {
        if let (Value::Number(low), Value::Number(high)) = (&self.low, &self.high) { Some([*low, *high]) } else { None }
    }
}

/// The rows of a zone, in a segment that has `rows`.
pub fn rows_of(zone: usize, rows: usize) -> Range<usize> {
    rows.min(zone * ZONE_ROWS)..rows.min((zone + 1) * ZONE_ROWS)
}

/// The sections for some numbers: the lowest and a common divisor, and then one for each byte of what is left of them.
pub fn number_sections(numbers: &[i64]) -> Vec<Vec<u8>> {
    let low = numbers.iter().copied().min().unwrap_or(0);
    let mut rest: Vec<_> = numbers.iter().map(|number| number.wrapping_sub(low).cast_unsigned()).collect();
    // Clocks are coarser than the unit of time.
    let divisor = [10_000, 10].into_iter().find(|divisor| rest.iter().all(|it| it % divisor == 0)).unwrap_or(1_u64);
    rest.iter_mut().for_each(|number| *number /= divisor);
    let width = rest.iter().max().map_or(0, |highest| (u64::BITS - highest.leading_zeros()).div_ceil(8));
    let planes = (0..width).map(|byte| rest.iter().map(|number| (number >> (8 * byte)) as u8).collect());
    [[low.to_le_bytes(), divisor.to_le_bytes()].concat()].into_iter().chain(planes).collect()
}

pub fn numbers_in(sections: &[OwnedBytes], count: usize) -> io::Result<Vec<i64>> {
    let (first, planes) = sections.split_first().ok_or_else(damaged)?;
    let &[low, divisor] = first.as_chunks().0 else { return Err(damaged()) };
    let mut numbers = vec![0_i64; count];
    for plane in planes.iter().rev() {
        numbers.iter_mut().zip(plane.iter()).for_each(|(number, &byte)| *number = *number << 8 | i64::from(byte));
    }
    let whole = |rest: i64| rest.wrapping_mul(i64::from_le_bytes(divisor)).wrapping_add(i64::from_le_bytes(low));
    Ok(numbers.into_iter().map(whole).collect())
}

pub fn slices(sections: &[Vec<u8>]) -> Vec<&[u8]> {
    sections.iter().map(Vec::as_slice).collect()
}

/// Byte strings, as two sections: their lengths, and their bytes.
#[derive(Default)]
pub struct Strings {
    lengths: Vec<u8>,
    pub bytes: Vec<u8>,
    pub count: u32,
}

impl Strings {
    pub fn push(&mut self, string: &[u8]) {
        put_number(&mut self.lengths, string.len() as u64);
        self.bytes.extend_from_slice(string);
        self.count += 1;
    }

    pub fn sections(&self) -> [&[u8]; 2] {
        [&self.lengths, &self.bytes]
    }
}

/// The `count` strings of a chunk. They share its memory.
pub fn strings_in(chunk: &Chunk, count: usize) -> io::Result<Vec<OwnedBytes>> {
    let [lengths, bytes] = chunk.exactly()?;
    Some(strings(&lengths, &bytes)).filter(|strings| strings.len() == count).ok_or_else(damaged)
}

fn strings(mut lengths: &[u8], bytes: &OwnedBytes) -> Vec<OwnedBytes> {
    let mut start = 0;
    let next = || {
        let range = start..start + take_number(&mut lengths)? as usize;
        start = range.end;
        (range.end <= bytes.len()).then(|| bytes.slice(range))
    };
    std::iter::from_fn(next).collect()
}

/// The sections for some texts: for each, 0 if it is new or else which it repeats, from 1; and then the new ones.
pub fn text_sections(texts: &[String]) -> Vec<Vec<u8>> {
    let (mut codes, mut new, mut known) = (Vec::new(), Strings::default(), HashMap::<_, u32>::default());
    for text in texts {
        put_number(&mut codes, known.get(text).copied().unwrap_or(0));
        known.entry(text).or_insert_with(|| {
            new.push(text.as_bytes());
            new.count
        });
    }
    vec![codes, new.lengths, new.bytes]
}

fn texts_in(chunk: &Chunk, count: usize) -> io::Result<Vec<Value>> {
    let [codes, lengths, bytes] = chunk.exactly()?;
    let (mut codes, distinct) = (codes.as_slice(), strings(&lengths, &bytes));
    let mut new = distinct.iter();
    let next = |_| match take_number(&mut codes)? as usize {
        0 => new.next(),
        earlier => distinct.get(earlier - 1),
    };
    (0..count)
        .map(next)
        .map(|text| Some(Value::Text(text?.as_slice().into())))
        .collect::<Option<_>>()
        .ok_or_else(damaged)
}

pub fn values_in(chunk: &Chunk, column: Column, count: usize) -> io::Result<Vec<Value>> {
    match column {
        Column::Number(_) => Ok(numbers_in(&chunk.sections(), count)?.into_iter().map(Value::Number).collect()),
        Column::Text(_) => texts_in(chunk, count),
    }
}

/// A key's first eight bytes, which are mostly a time.
pub fn time_of(key: &Key) -> i64 {
    key.first_chunk().copied().map_or(0, i64::from_be_bytes)
}

/// The sections for keys in order: the first one's time and all that follows each time, and then the steps between times.
pub fn key_sections(keys: &[Key]) -> Vec<Vec<u8>> {
    let first = keys.first().map_or(&[][..], |key| &key[..8]);
    let rests = first.iter().chain(keys.iter().flat_map(|key| &key[8..])).copied().collect();
    let steps: Vec<_> = keys.windows(2).map(|pair| time_of(&pair[1]).wrapping_sub(time_of(&pair[0]))).collect();
    [rests].into_iter().chain(number_sections(&steps)).collect()
}

pub fn keys_in(chunk: &Chunk, count: usize) -> io::Result<Vec<Key>> {
    let sections = chunk.sections();
    let (rests, steps) = sections.split_first().ok_or_else(damaged)?;
    let (&first, rests) = rests.split_first_chunk().ok_or_else(damaged)?;
    let (mut time, steps) = (i64::from_be_bytes(first), numbers_in(steps, count.saturating_sub(1))?);
    let next = |(rest, step): (&[u8; 16], i64)| {
        time = time.wrapping_add(step);
        let mut key = Key::default();
        key[..8].copy_from_slice(&time.to_be_bytes());
        key[8..].copy_from_slice(rest);
        key
    };
    let keys: Vec<_> = rests.as_chunks().0.iter().zip([0].into_iter().chain(steps)).map(next).collect();
    if keys.len() == count { Ok(keys) } else { Err(damaged()) }
}
