//! The order of an answer. Whichever way it runs, what comes earlier compares as less.

use std::{cmp::Ordering, io};

use serde::{Deserialize, Serialize};

use crate::{
    columns::{self, Column, Key, Number, Value, ZONE_ROWS},
    metadata::SplitMetadata,
    open::Files,
};

/// One [`Hit`], without the text that it is sorted by.
pub const HIT_BYTES: usize = 56;

/// How matches are sorted. Their keys break ties.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Order {
    /// By what.
    pub column: Column,
    /// Lowest first.
    pub ascending: bool,
}

impl Default for Order {
    /// The latest first.
    fn default() -> Self {
        Self { column: Column::Number(Number::TimeSent), ascending: false }
    }
}

/// A match's place in an order.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    /// What it is sorted by.
    pub value: Value,
    /// What breaks ties.
    pub key: Key,
}

/// A value that is less if it comes earlier in the answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Directed<T> {
    value: T,
    ascending: bool,
}

impl<T: Ord> Ord for Directed<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.ascending { self.value.cmp(&other.value) } else { other.value.cmp(&self.value) }
    }
}

impl<T: Ord> PartialOrd for Directed<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// What a row is sorted by.
pub type SortValue = Directed<Value>;

/// A match, with its place in the order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub value: SortValue,
    key: Directed<Key>,
}

impl Hit {
    pub fn new(value: SortValue, key: Key) -> Self {
        Self { key: Directed { value: key, ascending: value.ascending }, value }
    }

    pub fn key(&self) -> Key {
        self.key.value
    }

    pub fn position(&self) -> Position {
        Position { value: self.value.value.clone(), key: self.key.value }
    }

    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        HIT_BYTES + if let Value::Text(text) = &self.value.value { text.len().next_multiple_of(16) } else { 0 }
    }
}

impl Order {
    pub(super) fn sort_value(self, value: Value) -> SortValue {
        Directed { value, ascending: self.ascending }
    }

    /// The earliest that a number in this range can come.
    pub(super) fn best_of(self, [low, high]: [i64; 2]) -> SortValue {
        self.sort_value(Value::Number(if self.ascending { low } else { high }))
    }

    /// The latest that it can come.
    pub(super) fn worst_of(self, [low, high]: [i64; 2]) -> SortValue {
        self.best_of([high, low])
    }

    /// The earliest that a row of `split` can come, if its metadata tells.
    pub(super) fn best_in(self, split: &SplitMetadata) -> Option<SortValue> {
        (self.column == Column::Number(Number::TimeSent)).then(|| self.best_of(split.sent))
    }

    /// The zones of a split, the most promising first. Each has the earliest that its rows can come, if that is known.
    pub(super) fn zones(self, split: &SplitMetadata, files: &Files) -> Vec<(Option<SortValue>, usize)> {
        let best_in = |zone: usize| match self.column {
            Column::Number(column) => files.zones.of(column).get(zone).map(|&range| self.best_of(range)),
            Column::Text(_) => None,
        };
        let mut zones: Vec<_> = (0..split.rows.div_ceil(ZONE_ROWS)).map(|zone| (best_in(zone), zone)).collect();
        zones.sort_unstable();
        zones
    }

    /// A function that reads a row's sort value.
    pub(super) fn reader(self, files: &Files) -> io::Result<impl FnMut(u32) -> io::Result<SortValue> + use<>> {
        let file = match self.column {
            Column::Number(number) => number as u8,
            Column::Text(text) => text as u8,
        };
        let (mut values, mut ends) = (files.cursor(file)?, files.cursor(file + 1)?);
        Ok(move |row| {
            Ok(self.sort_value(match self.column {
                Column::Number(_) => Value::Number(columns::number(&mut values, row)?),
                Column::Text(_) => Value::Text(columns::text(&mut values, &mut ends, row)?.into()),
            }))
        })
    }
}
