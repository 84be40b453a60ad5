//! Shows that the session is alive, evicts those that are not, and removes what is no longer needed.

use std::{
    collections::{BTreeMap, HashSet},
    convert::Infallible,
};

use auditorium_split::session_of;
use tokio::time::sleep;

use super::{SessionState, session_over};
use crate::{
    lock,
    message::time::Ticks,
    monitor::Fault,
    search::splits::{
        SplitEngine,
        ledger::{
            Condition,
            sessions::{self, FailureDetector},
        },
    },
    timing::ROUND,
};

/// Pages stay for this many looks after their split has gone, so that few running queries have to start again.
const LOOKS_BEFORE_DELETING: u32 = 3;

impl SplitEngine {
    pub(super) async fn send_heartbeats(&self, state: &SessionState) -> Fault {
        let (ledger, metrics, mut detector) = (&*self.ledger, &self.monitor.metrics, FailureDetector::default());
        while sessions::beat(ledger, &state.session).await {
            let manifest = ledger.manifest().await;
            if manifest.sessions.get(&*state.session.id).is_some_and(|member| manifest.is_outdated(member)) {
                break;
            }
            detector.evict_the_quiet(ledger, &manifest).await;
            sessions::remove_obsolete(ledger, &manifest, Ticks::now().before(self.clock_allowance())).await;
            metrics.index_splits.set(manifest.visible().count() as i64);
            metrics.index_bytes.set(manifest.visible().map(|split| split.bytes as i64).sum());
            sleep(*ROUND).await;
        }
        session_over()
    }

    /// A worker whose clock is ahead must not drop what the others still show.
    pub(in crate::search::splits) fn clock_allowance(&self) -> std::time::Duration {
        self.sealing.retention.usual.min(std::time::Duration::from_hours(1))
    }

    /// Deletes the pages of splits that are not in the manifest and that nobody can still put there.
    pub(super) async fn collect_garbage(&self, state: &SessionState) -> Infallible {
        let mut looks = BTreeMap::new();
        loop {
            sleep(*ROUND).await;
            // In this order, so that a split which is published meanwhile is seen as one or the other.
            let mut garbage = self.page_store.splits().await;
            let unfinished = lock(&state.unfinished).clone();
            let manifest = self.ledger.manifest().await;
            // Without the manifest that this session knows, nothing can be told.
            if !manifest.sessions.contains_key(&*state.session.id) {
                continue;
            }
            let listed: HashSet<_> = manifest.splits.iter().map(|split| &split.id).collect();
            let may_be_published = |id: &String| match session_of(id) {
                own if *own == *state.session.id => unfinished.contains(id),
                other => manifest.sessions.contains_key(other),
            };
            garbage.retain(|id| !listed.contains(id) && !may_be_published(id));
            looks = garbage
                .into_iter()
                .map(|id| (looks.get(&id).unwrap_or(&0) + 1, id))
                .map(|(count, id)| (id, count))
                .collect();
            let due: Vec<_> =
                looks.iter().filter(|(_, count)| **count >= LOOKS_BEFORE_DELETING).map(|(id, _)| id).collect();
            // The manifest that was read may have been rolled back since.
            let mut as_read = vec![Condition::HasSession(state.session.id.to_string(), true)];
            for id in &due {
                as_read.push(Condition::HasSplit(id.to_string(), false));
                as_read.push(Condition::HasSession(session_of(id).into(), *session_of(id) == *state.session.id));
            }
            if !due.is_empty() && self.ledger.confirm(&as_read).await {
                for id in due {
                    self.page_store.delete(id).await;
                }
            }
        }
    }
}
