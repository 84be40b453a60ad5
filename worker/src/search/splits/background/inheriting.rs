//! Takes over what sessions left undone when they ended: committed batches, and records that no batch has committed.

use std::collections::HashMap;

use tokio::time::sleep;

use super::SessionState;
use crate::{
    lock,
    monitor::Fault,
    search::splits::{
        SplitEngine,
        ledger::{BatchId, journal},
    },
    timing::ROUND,
};

/// An intent with missing records is looked at ever less often, and in the end once in this many rounds.
const RAREST_LOOK: u32 = 256;

impl SplitEngine {
    pub(super) async fn inherit_batches(&self, state: &SessionState) -> Fault {
        loop {
            let orphans = if crate::sabotage::is_on("skip-fence") {
                self.ledger.pending_except(&[&state.session.id]).await
            } else {
                journal::orphans(&*self.ledger).await
            };
            if orphans.is_empty() {
                sleep(*ROUND).await;
            }
            for (batch, from) in orphans {
                let Some(keys) = self.ledger.reassign(batch, &from, &state.session.id).await else { continue };
                self.monitor.metrics.batches_inherited.inc();
                match self.reread(&keys).await {
                    Ok(rows) => drop(self.hand_to_indexer(state, batch, rows).await),
                    Err(fault) => return fault,
                }
            }
        }
    }

    /// Withdraws this worker's own intents, and commits the records of those that ended sessions left.
    ///
    /// An intent stays while any of its records is missing: a worker that only stalled may still insert it, and die.
    pub(super) async fn settle_intents(&self, state: &SessionState) -> Fault {
        let mut looks = HashMap::<BatchId, u32>::new();
        loop {
            sleep(*ROUND).await;
            self.withdraw_intents().await;
            let left = journal::abandoned_intents(&*self.ledger, &state.session).await;
            looks = left.iter().map(|batch| (*batch, looks.get(batch).unwrap_or(&0) + 1)).collect();
            let is_due = |looks: u32| looks.is_power_of_two() || looks.is_multiple_of(RAREST_LOOK);
            for batch in left.into_iter().filter(|batch| is_due(looks[batch])) {
                let keys = self.ledger.intent(batch).await;
                let stored = journal::confirmed_owners(&*self.ledger, &keys).await;
                let committed = self.commit_stored(state, stored.iter().map(|record| record.key).collect(), false);
                match committed.await {
                    Ok(()) if !keys.is_empty() && stored.len() == keys.len() => lock(&self.settled).push(batch),
                    Ok(()) => {}
                    Err(fault) => return fault,
                }
            }
        }
    }

    /// Many in one request, so that an intent costs little more than its one write.
    pub(super) async fn withdraw_intents(&self) {
        let settled = std::mem::take(&mut *lock(&self.settled));
        if !settled.is_empty() {
            self.ledger.withdraw(&settled).await;
        }
    }
}
