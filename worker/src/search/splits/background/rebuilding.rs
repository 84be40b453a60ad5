//! Builds the splits afresh from the documents, and shows them in one step once they are whole.

use auditorium_split::Builder;
use futures::TryStreamExt;
use tokio::time::sleep;

use super::{SessionState, session_over};
use crate::{
    message::{fields::Fields, ids::StorageKey, time::Ticks},
    monitor::{Component, Fault, Reason},
    search::{
        rereading::Progress,
        splits::{
            SplitEngine,
            ledger::{
                journal::{self, Rebuild},
                sessions,
            },
            row::row_of,
        },
    },
    timing::ROUND,
};

impl SplitEngine {
    pub(in crate::search::splits) async fn rebuild(&self, progress: &Progress) -> Result<(), Fault> {
        let generation = sessions::begin_rebuild(&*self.ledger, Ticks::now().unix_millis()).await;
        let state = self.session_state(generation).await;
        // Completing shows every staged split of the generation, so only the one who began it may stage any.
        if state.session.generation != generation && !crate::sabotage::is_on("share-generation") {
            return Err(Fault::new(Reason::SessionOver, "another reindexing has begun since, and replaces this one"));
        }
        let mut sessions_seen = self.current_session.subscribe();
        tokio::select! {
            biased;
            _ = sessions_seen.wait_for(|now| now.as_ref().is_some_and(|now| now.session != state.session)) => return Err(session_over()),
            outcome = self.stage_all(&state, progress) => outcome?,
        }
        sessions::complete_rebuild(&*self.ledger, &state.session).await.then_some(()).ok_or_else(session_over)
    }

    /// Returns when the workers have rebuilt the segments up to this number.
    pub(in crate::search::splits) async fn await_rebuilt(&self, last: i64) -> Result<(), Fault> {
        loop {
            let (_, catalogue) = self.await_catalogue().await;
            let left = catalogue.live(Ticks::now()).filter(|listed| listed.number <= last).count();
            match self.monitor.trouble(Component::Archive) {
                _ if left == 0 => return Ok(()),
                Some(fault) if fault.reason == Reason::Damaged => return Err(fault),
                _ => tracing::info!(left, "rebuilding segments"),
            }
            sleep(*ROUND).await;
        }
    }

    async fn stage_all(&self, state: &SessionState, progress: &Progress) -> Result<(), Fault> {
        let generation = state.session.generation;
        sessions::announce_rebuild(&*self.ledger, &state.session).await.then_some(()).ok_or_else(session_over)?;
        while self.ledger.manifest().await.sessions.values().any(|member| member.generation < generation) {
            sleep(*ROUND / 4).await;
        }
        let (mut portions, mut builder) = (self.records.all(progress), None::<Builder>);
        while let Some(portion) = portions.try_next().await? {
            let sorted = journal::sort_for_rebuild(&*self.ledger, &portion.batches, generation).await;
            let (mut staged, mut uncommitted) = (Vec::new(), Vec::new());
            for (record, rebuild) in portion.records.into_iter().zip(sorted) {
                match rebuild {
                    Rebuild::Stage => staged.push(record),
                    Rebuild::Commit => uncommitted.push(record.key),
                    Rebuild::Leave => {}
                }
            }
            // A segment's documents outlive its publication.
            let keys: Vec<_> = staged.iter().map(|record| record.key.0).collect();
            let sealed = self.sealed_among(self.await_catalogue().await.1, &keys).await;
            staged.retain(|record| !sealed.contains(&record.key.0));
            let erased = self.erased_among(state, &keys).await;
            staged.retain(|record| !erased.contains(&record.key.0));
            // A restore may have brought back the documents of an erasure that is done.
            let back = erased.iter().filter(|key| !state.erased.has(key));
            self.erasures.delete(&Vec::from_iter(back.copied().map(StorageKey))).await?;
            // Records that no batch has, as those of another engine, take the way of new ones.
            self.commit_stored(state, uncommitted, true).await?;

            let (indexed, largest, mut staged) = (self.indexed(), self.limits.builder, staged.into_iter());
            while !staged.as_slice().is_empty() {
                let add = move || {
                    let mut builder = builder.map_or_else(|| Builder::new(largest), Ok)?;
                    for record in staged.by_ref() {
                        builder.add(row_of(&record, &Fields::of(&record), indexed))?;
                        if builder.is_full() {
                            break;
                        }
                    }
                    Ok((Some(builder), staged))
                };
                (builder, staged) = self.compute("index", add).await?;
                if let Some(full) = builder.take_if(|builder| builder.is_full()) {
                    self.upload(state, full, &[], true).await?;
                }
            }
        }
        match builder {
            Some(last) => self.upload(state, last, &[], true).await,
            None => Ok(()),
        }
    }
}
