//! What a worker does for the index in the background, one session after another.
//!
//! Whatever goes wrong ends the session and forgets what it held. The journal still has that, so it is inherited.

mod allowance;
mod capping;
mod copying;
mod filtering;
mod housekeeping;
pub mod inbox;
mod indexing;
mod inheriting;
mod left_bodies;
mod merging;
mod planning;
pub mod policy;
mod rebuilding;
mod revising;
mod sealing;
mod segment_writer;
mod settling;
mod usage;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use auditorium_split::{Erased, SplitMetadata};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::allowance::SplitAllowance;
use super::{
    SplitEngine,
    archive::Catalogue,
    ledger::{BatchId, Session, sessions},
    off_runtime,
};
use crate::{
    lock,
    monitor::{Component, Fault, Reason, backoff},
    timing::ROUND,
};

/// What a worker keeps in memory for one session.
pub struct SessionState {
    pub session: Session,
    /// How many splits it has published.
    step: tokio::sync::Mutex<i64>,
    /// Its splits that have pages and may not be in the manifest yet.
    unfinished: Mutex<HashSet<String>>,
    allowance: SplitAllowance,
    /// Held by a large merge, or while a segment is made, as they share one part of the memory.
    pub merge_memory: tokio::sync::Mutex<()>,
    /// At least the segments that it has said it has seen, and those from before it began.
    pub catalogue: Mutex<Arc<Catalogue>>,
    /// The records that were being erased when it began.
    pub erased: Arc<Erased>,
    /// Whether any revision was under way then. A later one ends it.
    has_revisions: bool,
}

/// A split that is being written. Once this is dropped, the split is in the manifest or never will be.
struct Unfinished<'a> {
    state: &'a SessionState,
    split: SplitMetadata,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        lock(&self.state.unfinished).remove(&self.split.id);
    }
}

impl SessionState {
    fn begin_split(&self, rebuilt: bool) -> Unfinished<'_> {
        let split = SplitMetadata { rebuilt, ..SplitMetadata::empty(&self.session.id, self.session.generation) };
        lock(&self.unfinished).insert(split.id.clone());
        Unfinished { state: self, split }
    }
}

fn session_over() -> Fault {
    Fault::new(
        Reason::SessionOver,
        "this worker was silent for too long, or a reindexing, an erasure or the application of a retention has begun",
    )
}

impl SplitEngine {
    /// Returns after `stop`, once what was written is published.
    pub(super) async fn run_sessions(self: &Arc<Self>, stop: CancellationToken) {
        let mut waits = backoff();
        while let Some(state) = stop.run_until_cancelled(self.join()).await {
            self.current_session.send_replace(Some(state.clone()));
            let outcome = tokio::select! {
                biased;
                outcome = self.index(&state, &stop) => outcome,
                fault = self.send_heartbeats(&state) => Err(fault),
                fault = self.inherit_batches(&state) => Err(fault),
                fault = self.settle_intents(&state) => Err(fault),
                never = self.merge(&state) => match never {},
                never = self.seal_segments(&state) => match never {},
                never = self.watch_segments(&state) => match never {},
                never = self.settle_segments(&state) => match never {},
                never = self.sweep_archive(&state) => match never {},
                never = self.carry_out_revisions(&state) => match never {},
                never = self.keep_under_cap(&state) => match never {},
                never = self.collect_garbage(&state) => match never {},
            };
            self.withdraw_intents().await;
            sessions::retire(&*self.ledger, &state.session.id, None).await;
            match outcome {
                Ok(()) => return,
                Err(fault) if fault == session_over() => tracing::info!("starting a new indexing session: {fault}"),
                Err(fault) => self.monitor.pause_after(Component::Indexing, &fault, waits.next()).await,
            }
        }
    }

    async fn join(&self) -> Arc<SessionState> {
        loop {
            self.monitor.insist(Component::Indexing, || self.ledger.set_up()).await;
            // The first reading may take long, and a session that is silent meanwhile would be evicted.
            self.await_catalogue().await;
            match sessions::join(&*self.ledger).await {
                Some(session) => {
                    let (manifest, catalogue) = self.await_catalogue().await;
                    let erased = self.monitor.insist(Component::Indexing, || self.being_erased(&manifest)).await;
                    self.monitor.insist(Component::Indexing, || self.erasures.look_for_new()).await;
                    return Arc::new(SessionState {
                        session,
                        step: 0.into(),
                        unfinished: Mutex::default(),
                        allowance: SplitAllowance::default(),
                        merge_memory: Default::default(),
                        catalogue: catalogue.into(),
                        erased,
                        has_revisions: !manifest.revisions.is_empty(),
                    });
                }
                None => sleep(ROUND.mul_f32(fastrand::f32() / 10.0)).await,
            }
        }
    }

    /// The latest session of at least this generation. It may be over, which only delays what is committed to it.
    pub(super) async fn session_state(&self, generation: i64) -> Arc<SessionState> {
        let mut sessions_seen = self.current_session.subscribe();
        loop {
            if let Some(state) =
                sessions_seen.borrow_and_update().clone().filter(|state| state.session.generation >= generation)
            {
                return state;
            }
            // The sender is in `self`.
            let _ = sessions_seen.changed().await;
        }
    }

    async fn publish(&self, state: &SessionState, split: &SplitMetadata, batches: &[BatchId]) -> Result<(), Fault> {
        let mut step = state.step.lock().await;
        *step += 1;
        let is_published = sessions::publish(&*self.ledger, &state.session, *step - 1, split, batches).await;
        state.allowance.note_published();
        self.monitor.clear(Component::Indexing);
        is_published.then_some(()).ok_or_else(session_over)
    }

    /// Runs tantivy off the runtime, and counts the time as `stage`'s.
    async fn compute<T: Send + 'static>(
        &self,
        stage: &str,
        work: impl FnOnce() -> auditorium_split::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let failed = |error: &dyn std::fmt::Display| {
            Fault::new(Reason::Error, format_args!("cannot write the search index: {error}"))
        };
        let outcome = self.monitor.metrics.busy(stage, off_runtime(work)).await;
        outcome.map_err(|panic| failed(&panic))?.map_err(|error| failed(&error))
    }
}
