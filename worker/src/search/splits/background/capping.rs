//! Keeps what is stored under the cap, as `usage` decides.

use std::convert::Infallible;

use tokio::time::sleep;

use super::{
    SessionState,
    planning::{Planner, Sources},
    usage,
};
use crate::{
    message::time::Ticks,
    monitor::{Component, Fault, Reason},
    search::splits::{SplitEngine, ledger::Update},
    timing::ROUND,
};

/// Young messages come fast, so it looks this often in a round.
const LOOKS_IN_A_ROUND: u32 = 4;
const LOOKS_BETWEEN_MEASUREMENTS: u32 = 15 * LOOKS_IN_A_ROUND;

impl SplitEngine {
    /// Returns at once, unless there is a cap and this worker stores faster than it seals.
    pub(in crate::search::splits) async fn await_sealing(&self) {
        if *self.is_ahead_of_sealing.borrow() {
            let mut is_ahead = self.is_ahead_of_sealing.subscribe();
            self.monitor.metrics.blocked("archive", async { drop(is_ahead.wait_for(|it| !it).await) }).await;
        }
    }

    pub(super) async fn keep_under_cap(&self, state: &SessionState) -> Infallible {
        if self.sealing.cap.is_none() {
            return std::future::pending().await;
        }
        // Apart, as deleting takes long.
        tokio::select! { biased; never = self.pace_ingestion(state) => never, never = self.make_room(state) => never }
    }

    async fn pace_ingestion(&self, state: &SessionState) -> Infallible {
        loop {
            let (manifest, catalogue) = (self.ledger.manifest().await, self.catalogue.latest());
            let planner = self.planner(state, &manifest, &catalogue);
            // While sealing fails, waiting for it would stop ingestion.
            let seals = self.archive.is_enabled() && self.monitor.trouble(Component::Archive).is_none();
            self.is_ahead_of_sealing
                .send_replace(seals && !manifest.has_older_session() && usage::is_ahead_of_sealing(planner));
            sleep(*ROUND / LOOKS_IN_A_ROUND).await;
        }
    }

    async fn make_room(&self, state: &SessionState) -> Infallible {
        let (mut look, mut rest, mut tidied_for) = (0_u32, 0, None);
        loop {
            if look.is_multiple_of(LOOKS_BETWEEN_MEASUREMENTS) {
                rest = self.records.size_of_the_rest().await.unwrap_or(rest);
            }
            let outcome = self.evict(state, rest, &mut tidied_for).await;
            let has_failed = self.monitor.note(Component::Cap, outcome).is_none();
            look = look.wrapping_add(1);
            sleep(if has_failed { *ROUND } else { *ROUND / LOOKS_IN_A_ROUND }).await;
        }
    }

    /// `tidied_for` is the sessions that there were when it last looked for what ended ones have left.
    async fn evict(&self, state: &SessionState, rest: u64, tidied_for: &mut Option<Vec<String>>) -> Result<(), Fault> {
        if !self.archive.is_enabled() {
            return Err(Fault::new(
                Reason::Unsupported,
                "MaxStorageSize has no effect in format 1; set StorageFormat to 2",
            ));
        }
        let (manifest, catalogue) = self.await_catalogue().await;
        let planner = self.planner(state, &manifest, &catalogue);
        self.monitor.metrics.storage_capped.set(usage::is_capped(planner, rest).into());
        if !manifest.is_first(&state.session) {
            return Ok(());
        }
        let sessions = Some(Vec::from_iter(manifest.sessions.keys().cloned()));
        if *tidied_for != sessions && self.release_unlisted().await? {
            *tidied_for = sessions;
        }
        // What was only kept for a backup goes before any message does.
        let spare = self.archive.released_bytes().await?;
        if spare > 0 && usage::is_full(planner, rest + spare) {
            self.archive.purge().await?;
        }
        let evicted = usage::evicted(planner, rest);
        let Some(until) = evicted.iter().map(|listed| listed.until).max() else { return Ok(()) };
        let messages: usize = evicted.iter().map(|listed| listed.segment.metadata.rows).sum();
        let stored_until = Ticks::new(evicted.iter().map(|listed| listed.stored[1]).max().unwrap_or_default());
        if self.seal(state, &Sources::Evicted(evicted), &manifest).await? {
            tracing::info!(messages, %stored_until, "deleted the oldest messages, to stay under MaxStorageSize");
            self.monitor.metrics.messages_evicted.inc_by(messages as u64);
            let cap = self.sealing.cap.unwrap_or_default().cast_signed();
            self.ledger.amend(&[], &[Update::EvictedUntil(until.count()), Update::EvictedFor(cap)]).await;
            self.archive.purge().await?;
        }
        Ok(())
    }

    pub(super) fn show_usage(&self, planner: Planner) {
        let metrics = &self.monitor.metrics;
        for (place, bytes) in ["archive", "bodies"].into_iter().zip(usage::outside(planner)) {
            metrics.storage_bytes.with_label_values(&[place]).set(bytes.cast_signed());
        }
        match usage::expected_bytes(planner) {
            Some(bytes) => metrics.storage_expected_bytes.with_label_values::<&str>(&[]).set(bytes.cast_signed()),
            None => metrics.storage_expected_bytes.reset(),
        }
    }
}
