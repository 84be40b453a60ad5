//! Keeps the first matches in a query's order, reading as little of the columns as it can.

use std::{cmp::Ordering, collections::BinaryHeap, io};

use super::{Visit, rows::Rows};
use crate::{
    message::ids::StorageKey,
    search::{
        Query, Sort,
        worker::split::{
            Split,
            columns::{self, KEYS_FILE, Number, Text, ZONE_ROWS},
        },
    },
};

/// A value that is less if it comes earlier in the answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ranked<T> {
    value: T,
    ascending: bool,
}

impl<T: Ord> Ord for Ranked<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.ascending { self.value.cmp(&other.value) } else { other.value.cmp(&self.value) }
    }
}

impl<T: Ord> PartialOrd for Ranked<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Number(i64),
    Text(Vec<u8>),
}

#[derive(Clone, Copy)]
enum Column {
    Number(Number),
    Text(Text),
}

/// The least few of what it is offered.
struct Least<T> {
    room: usize,
    kept: BinaryHeap<T>,
}

impl<T: Ord> Least<T> {
    fn offer(&mut self, item: T) {
        if self.kept.len() < self.room {
            self.kept.push(item);
        } else if let Some(mut last) = self.kept.peek_mut().filter(|last| item < **last) {
            *last = item;
        }
    }

    /// What an item must beat, once there is no more room.
    fn last(&self) -> Option<&T> {
        self.kept.peek().filter(|_| self.kept.len() == self.room)
    }
}

/// The first matches so far.
pub struct Ranking {
    column: Column,
    ascending: bool,
    first: Least<(Ranked<Value>, Ranked<StorageKey>)>,
}

impl Ranking {
    pub fn new(query: &Query) -> Self {
        let column = match query.sort {
            Sort::TimeSent => Column::Number(Number::TimeSent),
            Sort::ProcessedAt => Column::Number(Number::ProcessedAt),
            Sort::CriticalTime => Column::Number(Number::CriticalTime),
            Sort::ProcessingTime => Column::Number(Number::ProcessingTime),
            Sort::DeliveryTime => Column::Number(Number::DeliveryTime),
            Sort::Status => Column::Number(Number::Status),
            Sort::MessageType => Column::Text(Text::MessageType),
            Sort::MessageId => Column::Text(Text::MessageId),
        };
        Self {
            column,
            ascending: query.ascending,
            first: Least { room: query.skip + query.limit, kept: BinaryHeap::new() },
        }
    }

    fn rank<T>(&self, value: T) -> Ranked<T> {
        Ranked { value, ascending: self.ascending }
    }

    /// The earliest that a number in this range can come.
    pub fn best_of(&self, [low, high]: [i64; 2]) -> Ranked<Value> {
        self.rank(Value::Number(if self.ascending { low } else { high }))
    }

    fn may_take(&self, value: &Ranked<Value>) -> bool {
        self.first.room > 0 && self.first.last().is_none_or(|(last, _)| value <= last)
    }

    /// Whether a row of `split` could be among the first, as far as the manifest tells.
    pub fn may_take_from(&self, split: &Split) -> bool {
        self.first.room > 0
            && (!matches!(self.column, Column::Number(Number::TimeSent)) || self.may_take(&self.best_of(split.sent)))
    }

    /// Finds the rows whose values are good enough first, and reads the keys only of those.
    pub fn take_from(&mut self, visit: &Visit, rows: &Rows) -> io::Result<()> {
        let (files, column) = (&visit.open.files, self.column);
        let file = match column {
            Column::Number(number) => number as u8,
            Column::Text(text) => text as u8,
        };
        let (mut values, mut ends) = (files.cursor(file)?, files.cursor(file + 1)?);
        let mut value_of = |row| match column {
            Column::Number(_) => columns::number(&mut values, row).map(Value::Number),
            Column::Text(_) => columns::text(&mut values, &mut ends, row).map(|text| Value::Text(text.into())),
        };

        let bound = |zone: usize| match column {
            Column::Number(column) => files.zones.of(column).get(zone).map(|&range| self.best_of(range)),
            Column::Text(_) => None,
        };
        let mut zones: Vec<_> = (0..visit.split.rows.div_ceil(ZONE_ROWS)).map(|zone| (bound(zone), zone)).collect();
        zones.sort_unstable();
        let (mut best_here, mut candidates) = (Least { room: self.first.room, kept: BinaryHeap::new() }, Vec::new());
        let is_good =
            |value: &_, best_here: &Least<_>| self.may_take(value) && best_here.last().is_none_or(|last| value <= last);
        for (bound, zone) in zones {
            if bound.is_some_and(|bound| !is_good(&bound, &best_here)) {
                break;
            }
            visit.patience.check()?;
            let mut rows = rows.in_zone(zone);
            if !self.ascending && matches!(column, Column::Number(_)) {
                // Later rows tend to have later times.
                rows.reverse();
            }
            for row in rows {
                let value = self.rank(value_of(row)?);
                if is_good(&value, &best_here) {
                    best_here.offer(value);
                    candidates.push(row);
                }
            }
        }

        candidates.sort_unstable();
        let mut keys = files.cursor(KEYS_FILE)?;
        for row in candidates {
            let value = self.rank(value_of(row)?);
            if self.may_take(&value) && best_here.last().is_none_or(|last| value <= *last) {
                self.first.offer((value, self.rank(columns::key(&mut keys, row)?)));
            }
        }
        Ok(())
    }

    pub fn into_keys(self, skip: usize) -> Vec<StorageKey> {
        self.first.kept.into_sorted_vec().into_iter().skip(skip).map(|(_, key)| key.value).collect()
    }
}
