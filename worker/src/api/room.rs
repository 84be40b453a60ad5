//! The memory that requests reserve: to work in, and for their answers until the client has read them.

use std::sync::Mutex;

use tokio::time::timeout_at;

use super::{call::Call, refusal::Refusal};
use crate::{
    lock,
    memory::{Pool, Reservation},
    monitor::Monitor,
    search::Query,
    store::Deadline,
};

/// An answer up to this size fits its connection's own buffers, so it needs no room and never waits.
const TINY_ANSWER: usize = 16 << 10;
/// Answers up to this size have a pool of their own, so that they never wait behind large ones.
const SMALL_ANSWER: usize = 1 << 20;
/// What the server and the socket buffer of a larger answer while its client does not read.
const SENDING: usize = 160 << 10;
/// The state of one compressor.
const COMPRESSOR: usize = 512 << 10;
/// What any running query may use without reserving it. A quarter of the share of queries is left for this.
const ORDINARY_WORK: usize = 1 << 20;

/// The API's shares of the budget.
pub struct Pools {
    /// For sorting and matching, which may take long.
    searching: Pool,
    /// For large replies of the database, which are soon over.
    reading: Pool,
    small_answers: Pool,
    large_answers: Pool,
    compressors: Pool,
}

impl Pools {
    pub fn new(monitor: &Monitor) -> Self {
        let pool = |part: &str, size| Pool::new(size, monitor.metrics.memory_reserved.with_label_values(&[part]));
        let budget = monitor.budget;
        Self {
            searching: pool("queries", budget.queries / 2),
            reading: pool("queries", budget.queries / 4),
            small_answers: pool("answers", budget.answers / 3),
            large_answers: pool("answers", budget.answers / 3 * 2),
            compressors: pool("connections", budget.connections / 2),
        }
    }

    /// It never waits, as an answer can do without.
    pub fn for_compressor(&self) -> Option<Reservation> {
        self.compressors.try_reserve(COMPRESSOR)
    }

    fn for_answer(&self, bytes: usize) -> &Pool {
        if bytes <= SMALL_ANSWER { &self.small_answers } else { &self.large_answers }
    }
}

impl Call {
    /// Waits until `query` can be put to the engine.
    pub async fn reserve_for_search(&self, query: &Query) -> Result<Option<Reservation>, Refusal> {
        self.reserve_for_searching(self.storage()?.engine.working_bytes(query)).await
    }

    /// Waits until the engine can work in that much.
    pub async fn reserve_for_searching(&self, bytes: usize) -> Result<Option<Reservation>, Refusal> {
        self.reserve(&self.api.pools.searching, bytes).await
    }

    /// Waits until that much can be read from storage.
    pub async fn reserve_for_reading(&self, bytes: usize) -> Result<Option<Reservation>, Refusal> {
        self.reserve(&self.api.pools.reading, bytes).await
    }

    async fn reserve(&self, pool: &Pool, bytes: usize) -> Result<Option<Reservation>, Refusal> {
        if bytes <= ORDINARY_WORK {
            return Ok(None);
        }
        Ok(Some(match pool.try_reserve(bytes) {
            Some(reservation) => reservation,
            None => self.turn.lend_during(self.deadline, wait(pool, bytes, self.deadline)).await?,
        }))
    }
}

async fn wait(pool: &Pool, bytes: usize, deadline: Deadline) -> Result<Reservation, Refusal> {
    timeout_at(deadline.0, pool.reserve(bytes)).await.ok().flatten().ok_or(Refusal::NoRoom)
}

/// The memory of one request's answer.
///
/// A request never waits for it while it has a turn or a part of its answer, or clients that do not read would hold up
/// all others. It gives both up, waits, and starts again.
#[derive(Default)]
pub struct Room(Mutex<Option<Reservation>>);

impl Room {
    /// Makes sure of at least `bytes`, of an answer that is `expected` to come to so many.
    pub fn cover(&self, pools: &Pools, bytes: usize, expected: usize) -> Result<(), Refusal> {
        let (mut held, needed) = (lock(&self.0), bytes + SENDING);
        let is_covered = match &mut *held {
            _ if bytes <= TINY_ANSWER => true,
            Some(held) if held.bytes() >= needed => true,
            Some(held) if (held.bytes() <= SMALL_ANSWER) == (needed <= SMALL_ANSWER) => held.resize(needed),
            _ => pools.for_answer(needed).try_reserve(needed).map(|larger| *held = Some(larger)).is_some(),
        };
        // With some to spare, so that the next attempt is the last.
        if is_covered { Ok(()) } else { Err(Refusal::NeedsRoom { bytes: expected.max(bytes) / 8 * 9 + SENDING }) }
    }

    /// Gives up what it has, and waits for what [`Self::cover`] lacked.
    pub async fn wait_for(&self, pools: &Pools, bytes: usize, deadline: Deadline) -> Result<(), Refusal> {
        *lock(&self.0) = None;
        let reservation = wait(pools.for_answer(bytes), bytes, deadline).await?;
        *lock(&self.0) = Some(reservation);
        Ok(())
    }

    /// The reservation for a finished answer, without what it has to spare.
    pub fn take(&self, pools: &Pools, bytes: usize) -> Result<Option<Reservation>, Refusal> {
        self.cover(pools, bytes, bytes)?;
        let mut reservation = lock(&self.0).take().filter(|_| bytes > TINY_ANSWER);
        reservation.as_mut().map(|reservation| reservation.resize(bytes + SENDING));
        Ok(reservation)
    }
}
