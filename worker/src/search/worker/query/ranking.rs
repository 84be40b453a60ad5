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

const KEYS_AT_ONCE: usize = 1 << 14;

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

type Entry = (Ranked<Value>, Ranked<StorageKey>);

/// The first matches in one split, of those that reach `bar`.
#[derive(Default)]
pub struct Leaders {
    entries: Vec<Entry>,
    bar: Option<Ranked<Value>>,
}

impl Leaders {
    /// About how much memory they hold.
    pub fn size(&self) -> usize {
        let text = |(value, _): &Entry| if let Value::Text(text) = &value.value { text.len() } else { 0 };
        self.entries.capacity() * size_of::<Entry>() + self.entries.iter().map(text).sum::<usize>()
    }
}

/// The first matches so far.
pub struct Ranking {
    column: Column,
    ascending: bool,
    first: Least<Entry>,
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

    /// What a row must reach to be among the first.
    fn bar(&self) -> Option<&Ranked<Value>> {
        self.first.last().map(|(value, _)| value)
    }

    fn may_take(&self, value: &Ranked<Value>) -> bool {
        self.first.room > 0 && self.bar().is_none_or(|bar| value <= bar)
    }

    /// Whether these, found for the same question, leave out nothing that is wanted now.
    pub fn is_served_by(&self, leaders: &Leaders) -> bool {
        leaders.bar.as_ref().is_none_or(|then| self.bar().is_some_and(|now| now <= then))
    }

    pub fn admit(&mut self, leaders: &Leaders) {
        leaders.entries.iter().for_each(|entry| self.first.offer(entry.clone()));
    }

    /// Whether a row of `split` could be among the first, as far as the manifest tells.
    pub fn may_take_from(&self, split: &Split) -> bool {
        self.first.room > 0
            && (!matches!(self.column, Column::Number(Number::TimeSent)) || self.may_take(&self.best_of(split.sent)))
    }

    /// Finds the rows whose values are good enough first, and reads the keys only of those.
    pub fn leaders_of(&self, visit: &Visit, rows: &Rows) -> io::Result<Leaders> {
        if rows.is_empty() {
            return Ok(Leaders::default());
        }
        let bar = self.bar().cloned();
        if !self.may_take_from(visit.split) {
            return Ok(Leaders { entries: Vec::new(), bar });
        }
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
        let mut leaders = Least { room: self.first.room, kept: BinaryHeap::new() };
        for candidates in candidates.chunks(KEYS_AT_ONCE) {
            let valued = candidates.iter().map(|&row| Ok((row, self.rank(value_of(row)?))));
            let valued = valued.collect::<io::Result<Vec<_>>>()?.into_iter();
            let (rows, values): (Vec<_>, Vec<_>) = valued.filter(|(_, value)| is_good(value, &best_here)).unzip();
            let keys = columns::keys(files.file(KEYS_FILE)?, &rows)?;
            values.into_iter().zip(keys).for_each(|(value, key)| leaders.offer((value, self.rank(key))));
        }
        Ok(Leaders { entries: leaders.kept.into_vec(), bar })
    }

    pub fn into_keys(self, skip: usize) -> Vec<StorageKey> {
        self.first.kept.into_sorted_vec().into_iter().skip(skip).map(|(_, key)| key.value).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::time::Ticks;

    /// One that has room for one row, the latest.
    fn holding(times: &[i64]) -> Ranking {
        let mut ranking = Ranking::new(&Query { limit: 1, ..Query::default() });
        let key = ranking.rank(StorageKey::new(Ticks::default(), Default::default()));
        let entries = times.iter().map(|&time| (ranking.rank(Value::Number(time)), key.clone())).collect();
        ranking.admit(&Leaders { entries, bar: None });
        ranking
    }

    #[test]
    fn leaders_serve_again_only_while_the_bar_has_not_dropped() {
        let leaders = Leaders { entries: Vec::new(), bar: holding(&[5]).bar().cloned() };
        let served = [&[6][..], &[5], &[4], &[]].map(|times| holding(times).is_served_by(&leaders));
        assert_eq!(served, [true, true, false, false]);
    }
}
