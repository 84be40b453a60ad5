//! Remembers and reports what is wrong with a queue's table, such as rows that are too large to take.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use crate::{
    lock,
    monitor::{Component, Fault, Monitor},
};

pub struct Watch {
    /// By the table's name.
    tables: Mutex<BTreeMap<String, Findings>>,
    monitor: Arc<Monitor>,
}

#[derive(Default)]
struct Findings {
    last_taken: i64,
    of_table: Option<Fault>,
    /// Why each row stays in the table, by its number.
    left: BTreeMap<i64, Fault>,
}

impl Watch {
    pub fn new(monitor: Arc<Monitor>) -> Arc<Self> {
        Arc::new(Self { tables: Mutex::default(), monitor })
    }

    fn with<T>(&self, table: &str, work: impl FnOnce(&mut Findings) -> T) -> T {
        work(lock(&self.tables).entry(table.into()).or_default())
    }

    pub fn took(&self, table: &str, number: i64) {
        self.with(table, |it| it.last_taken = number);
    }

    pub fn last_taken(&self, table: &str) -> i64 {
        self.with(table, |it| it.last_taken)
    }

    pub fn leave(&self, table: &str, number: i64, why: Fault) {
        self.with(table, |it| it.left.insert(number, why));
        self.report();
    }

    /// The rows to pass over.
    pub fn left(&self, table: &str) -> Vec<i64> {
        self.with(table, |it| it.left.keys().copied().collect())
    }

    /// Takes note of the rows that somebody has deleted, and of what is wrong with the table as a whole.
    pub fn update(&self, table: &str, gone: &[i64], of_table: Option<Fault>) {
        self.with(table, |it| {
            it.left.retain(|number, _| !gone.contains(number));
            it.of_table = of_table;
        });
        self.report();
    }

    fn report(&self) {
        let tables = lock(&self.tables);
        let of_rows = tables.values().flat_map(|it| it.left.values());
        let worst = tables.values().flat_map(|it| &it.of_table).chain(of_rows).next();
        self.monitor.note(Component::Queue, worst.cloned().map_or(Ok(()), Err));
    }
}
