//! Turns the inbox into published splits: one is filled while the one before is uploaded.

use std::time::Duration;

use auditorium_split::{Builder, SplitMetadata};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    SessionState,
    inbox::{CommittedBatch, Unindexed},
};
use crate::{
    message::time::Ticks,
    monitor::Fault,
    search::splits::{
        SplitEngine,
        ledger::{BatchId, Session},
    },
};

/// How long a split is filled.
const AGE: Duration = Duration::from_millis(400);
/// The same for as long as it grows by [`HIGH_RATE`] rows a second. Fewer and larger splits save a round of merging.
const AGE_AT_HIGH_RATE: Duration = Duration::from_secs(2);
const HIGH_RATE: f64 = 4000.0;

/// A split that is in memory, and the batches in it.
struct PendingSplit {
    builder: Builder,
    batches: Vec<Unindexed>,
    began: Instant,
    added_to: Instant,
}

impl PendingSplit {
    fn new(largest: usize) -> auditorium_split::Result<Self> {
        let now = Instant::now();
        Ok(Self { builder: Builder::new(largest)?, batches: Vec::new(), began: now, added_to: now })
    }

    fn with(mut self, batch: CommittedBatch) -> auditorium_split::Result<Self> {
        let CommittedBatch { rows, unindexed, room, .. } = batch;
        rows.into_iter().try_for_each(|row| self.builder.add(row))?;
        self.batches.push(unindexed);
        drop(room);
        Ok(Self { added_to: Instant::now(), ..self })
    }

    fn due_at(&self) -> Instant {
        let age = Duration::from_secs_f64(self.builder.rows() as f64 / HIGH_RATE).clamp(AGE, AGE_AT_HIGH_RATE);
        (self.began + age).min(self.added_to + AGE)
    }
}

/// The inbox, as one session reads it.
struct SessionInbox<'a> {
    receiver: &'a mut UnboundedReceiver<CommittedBatch>,
    session: &'a Session,
    stop: &'a CancellationToken,
}

impl SessionInbox<'_> {
    /// `None` once nothing is left after `stop`. An earlier session's batches are dropped: they come again by inheritance.
    async fn next(&mut self) -> Option<CommittedBatch> {
        loop {
            let waited = self.stop.run_until_cancelled(self.receiver.recv()).await;
            let batch = waited.unwrap_or_else(|| self.receiver.try_recv().ok())?;
            if batch.session == *self.session {
                return Some(batch);
            }
        }
    }
}

impl SplitEngine {
    /// Returns `Ok` after `stop`, once the inbox is published.
    pub(super) async fn index(&self, state: &SessionState, stop: &CancellationToken) -> Result<(), Fault> {
        let mut receiver = self.inbox.receiver.lock().await;
        let mut inbox = SessionInbox { receiver: &mut receiver, session: &state.session, stop };
        let mut filled = self.fill(&mut inbox, async {}).await?;
        while let Some(PendingSplit { builder, batches, .. }) = filled {
            let is_published = CancellationToken::new();
            let publishing = async {
                let (rows, ids) = (builder.rows(), Vec::from_iter(batches.iter().map(|it| it.batch)));
                self.upload(state, builder, &ids, false).await?;
                self.monitor.metrics.messages_indexed.inc_by(rows as u64);
                drop(batches);
                is_published.cancel();
                Ok(())
            };
            ((), filled) = tokio::try_join!(publishing, self.fill(&mut inbox, is_published.cancelled()))?;
        }
        Ok(())
    }

    /// Fills a split until it is full, or is due and can be uploaded, or the inbox ends. `None` if it got no batch.
    async fn fill(
        &self,
        inbox: &mut SessionInbox<'_>,
        uploader_is_free: impl Future<Output = ()>,
    ) -> Result<Option<PendingSplit>, Fault> {
        let Some(first) = inbox.next().await else { return Ok(None) };
        let (largest, mut uploader_is_free) = (self.limits.builder, std::pin::pin!(uploader_is_free));
        let mut split = self.compute("index", move || PendingSplit::new(largest)?.with(first)).await?;
        // One batch at a time: a batch is never cut, so each can take the builder past its bound.
        while !split.builder.is_full() {
            let due_at = split.due_at();
            let can_leave = async {
                sleep_until(due_at).await;
                uploader_is_free.as_mut().await;
            };
            let next = tokio::select! { biased; () = can_leave => None, batch = inbox.next() => batch };
            let Some(batch) = next else { break };
            split = self.compute("index", move || split.with(batch)).await?;
        }
        Ok(Some(split))
    }

    /// Uploads and publishes a split.
    pub(super) async fn upload(
        &self,
        state: &SessionState,
        builder: Builder,
        batches: &[BatchId],
        rebuilt: bool,
    ) -> Result<(), Fault> {
        if builder.rows() == 0 {
            self.ledger.finish(batches, state.session.generation).await;
            return Ok(());
        }
        self.monitor.metrics.blocked("merge", state.allowance.available()).await;
        let (unfinished, pages) = (state.begin_split(rebuilt), self.pages.clone());
        let split = SplitMetadata { indexed_at: Some(Ticks::now().count()), ..unfinished.split.clone() };
        let split = self.compute("seal", move || builder.finish(split, pages)).await?;
        self.publish(state, &split, batches).await
    }
}
