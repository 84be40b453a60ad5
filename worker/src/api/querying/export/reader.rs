//! Goes through every match of a query, a few megabytes at a time.
//!
//! Each step is a query of its own, with its own turn and its own deadline. So an export of any length holds up no other
//! request, and does not mind that messages are merged or sealed meanwhile.

use std::{collections::HashMap, time::Duration};

use crate::{
    api::{call::Call, querying, refusal::Refusal},
    message::{ids::StorageKey, record::Record},
    monitor::Fault,
    search::{Query, Scanned, fetching},
};

/// The most that one step's records take, unless one alone is larger.
pub const STEP_BYTES: usize = 5 << 20;
const KEYS_AT_ONCE: usize = 8000;
const PAUSE_WHEN_BUSY: Duration = Duration::from_millis(500);

pub struct Reader {
    call: Call,
    /// `None` once it has given its last keys.
    query: Option<Query>,
    with_bodies: bool,
    keys: Vec<StorageKey>,
    /// About how many records fit a step.
    at_once: usize,
}

impl Reader {
    pub fn new(call: &Call, query: Query, with_bodies: bool) -> Self {
        let query = Some(Query { limit: KEYS_AT_ONCE, ..query });
        Self { call: call.again(), query, with_bodies, keys: Vec::new(), at_once: 1000 }
    }

    /// The next records, in order. There may be none although more follow. `None` at the end.
    pub async fn step(&mut self) -> Result<Option<Vec<Record>>, Refusal> {
        if self.keys.is_empty() && self.query.is_none() {
            return Ok(None);
        }
        let call = self.call.again();
        let step = async {
            if self.keys.is_empty() {
                self.scan(&call).await?;
            }
            self.read(&call).await
        };
        call.api.gate.pass(&call.turn, call.deadline, step).await.map(Some)
    }

    /// The same, but it waits while the worker is busy, as the client can no longer be asked to try again.
    pub async fn patient_step(&mut self) -> Result<Option<Vec<Record>>, Refusal> {
        loop {
            match self.step().await {
                Err(Refusal::Busy | Refusal::NoRoom) => tokio::time::sleep(PAUSE_WHEN_BUSY).await,
                outcome => return outcome,
            }
        }
    }

    async fn scan(&mut self, call: &Call) -> Result<(), Refusal> {
        let Some(query) = self.query.clone().map(|query| Query { deadline: call.deadline, ..query }) else {
            return Ok(());
        };
        let _working = call.reserve_for_search(&query).await?;
        let Scanned { keys, last, gap } = call.storage()?.engine.scan(&query).await?;
        complete(call, gap)?;
        (self.keys, self.query) = (keys, last.map(|last| Query { after: Some(last), ..query }));
        Ok(())
    }

    /// Records come in any order, so all of a step are held. If they turn out too large, it gives none, and asks for fewer.
    async fn read(&mut self, call: &Call) -> Result<Vec<Record>, Refusal> {
        let count = self.keys.len().min(self.at_once);
        let (mut found, mut bytes) = (HashMap::new(), 0);
        let mut take = |record: Record| {
            bytes += size_of::<Record>() + record.headers.size() + record.body.as_ref().map_or(0, |body| body.len());
            found.insert(record.key, record);
            bytes <= STEP_BYTES
        };
        let _reading = call.reserve_for_reading(fetching::WORKING_BYTES).await?;
        call.storage()?.fetcher(self.with_bodies, call.deadline).each(&self.keys[..count], &mut take).await?;
        let fitting = (found.len() * (STEP_BYTES / 4 * 3) / bytes.max(1)).clamp(1, 2 * self.at_once);
        self.at_once = if found.is_empty() { self.at_once } else { fitting };
        if bytes > STEP_BYTES && found.len() < count {
            return Ok(Vec::new());
        }
        if found.len() < count {
            // They have expired meanwhile, unless reading them has just met damage.
            complete(call, call.storage()?.engine.gap().await?)?;
        }
        Ok(self.keys.drain(..count).filter_map(|key| found.remove(&key)).collect())
    }
}

fn complete(call: &Call, gap: Option<Fault>) -> Result<(), Refusal> {
    querying::gap(call, gap)
        .map_or(Ok(()), |gap| Err(Refusal::Conflict(format!("an export would miss messages, as {gap}"))))
}
