//! Builds the index afresh from the records, and shows it in one step once it is whole.

use tokio::time::sleep;

use super::{ROUND, Shift, indexing::LARGEST_BUILDER, session_over};
use crate::{
    message::{fields::Fields, record::Record, time::Ticks},
    monitor::Fault,
    search::{
        rereading::Progress,
        worker::{
            WorkerEngine,
            ledger::{
                BatchId, Ledger,
                journal::{self, Claim, Rebuild},
                sessions,
            },
            split::{build::Builder, schema::Row},
        },
    },
};

impl WorkerEngine {
    pub(in crate::search::worker) async fn rebuild(&self, progress: &Progress) -> Result<(), Fault> {
        let generation = sessions::begin_rebuild(&self.ledger, Ticks::now().unix_millis()).await;
        let shift = self.shift(generation).await;
        while self.ledger.manifest().await.sessions.values().any(|member| member.generation < generation) {
            sleep(ROUND / 4).await;
        }
        let mut shifts = self.shift.subscribe();
        tokio::select! {
            outcome = self.stage_all(&shift, progress) => outcome?,
            _ = shifts.wait_for(|now| now.as_ref().is_some_and(|now| now.session != shift.session)) => return Err(session_over()),
        }
        sessions::complete_rebuild(&self.ledger, &shift.session).await.then_some(()).ok_or_else(session_over)
    }

    async fn stage_all(&self, shift: &Shift, progress: &Progress) -> Result<(), Fault> {
        let (mut reader, mut builder) = (self.source.all(progress), None::<Builder>);
        while let Some(portion) = reader.next().await? {
            let sorted = journal::sort_for_rebuild(&self.ledger, &portion.batches, shift.session.generation).await;
            let (mut staged, mut unclaimed) = (Vec::new(), Vec::new());
            for (record, rebuild) in portion.records.into_iter().zip(sorted) {
                match rebuild {
                    Rebuild::Stage => staged.push(record),
                    Rebuild::Claim => unclaimed.push(record),
                    Rebuild::Leave => {}
                }
            }
            self.claim_for_rebuild(shift, &unclaimed).await;

            let with_body = self.source.wants_bodies;
            let add = move || {
                let mut builder = builder.map_or_else(Builder::new, Ok)?;
                staged
                    .iter()
                    .try_for_each(|record| builder.add(Row::of(record, &Fields::of(record), with_body)))
                    .map(|()| builder)
            };
            builder = Some(self.compute("index", add).await?);
            if let Some(full) = builder.take_if(|builder| builder.size() >= LARGEST_BUILDER) {
                self.seal(shift, full, &[], true).await?;
            }
        }
        futures::future::OptionFuture::from(builder.map(|last| self.seal(shift, last, &[], true)))
            .await
            .unwrap_or(Ok(()))
    }

    /// Records that no batch has, as those of another engine, take the way of new ones.
    async fn claim_for_rebuild(&self, shift: &Shift, records: &[Record]) {
        let others = records.iter().map(|record| record.key).collect();
        let claim =
            Claim { batch: BatchId::new(), own: Vec::new(), others, expires_at: Ticks::now(), takes_foreign: true };
        for duty in journal::commit(&self.ledger, &shift.session, claim).await {
            let ours = records.iter().filter(|record| duty.keys.binary_search(&record.key).is_ok());
            let rows = ours.map(|record| Row::of(record, &Fields::of(record), self.source.wants_bodies)).collect();
            self.inbox.put(&shift.session, duty.batch, rows).await;
        }
    }
}
