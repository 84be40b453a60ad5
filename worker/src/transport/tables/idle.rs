//! The connections that wait for their next use.

use std::{sync::Mutex, time::Duration};

use tokio::time::Instant;

use crate::lock;

const MOST: usize = 8;
/// Gateways and firewalls forget a quiet connection without telling either end.
const LONGEST: Duration = Duration::from_mins(2);

pub struct Idle<C>(Mutex<Vec<(C, Instant)>>);

impl<C> Idle<C> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn take(&self) -> Option<C> {
        let mut idle = lock(&self.0);
        idle.retain(|(_, since)| since.elapsed() < LONGEST);
        idle.pop().map(|(connection, _)| connection)
    }

    /// Only for a connection whose work has succeeded, so that none is reused in the middle of a transaction.
    pub fn keep(&self, connection: C) {
        let mut idle = lock(&self.0);
        idle.truncate(MOST - 1);
        idle.push((connection, Instant::now()));
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}
