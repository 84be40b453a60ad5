//! `--reindex`.

use std::time::Duration;

use anyhow::Context;

use super::Worker;
use crate::{search::rereading::Progress, store::collection::MESSAGES};

const REPORT_INTERVAL: Duration = Duration::from_secs(2);

impl Worker {
    pub(super) async fn reindex(&self) -> anyhow::Result<()> {
        let (storage, progress) = (self.open_storage_once().await?, Progress::default());
        storage.check_reindexing().await.context("cannot reindex")?;
        let about = storage.store.attempt(storage.store.raw(MESSAGES).estimated_document_count()).await?;
        let reporting = async {
            loop {
                tracing::info!(engine = %storage.engine.writes_as(), records = progress.records(), of_about = about, "reindexing");
                tokio::time::sleep(REPORT_INTERVAL).await;
            }
        };
        let reindexing = storage.while_running(storage.coverage.make_up(storage.engine.reindex(&progress)));
        tokio::select! {
            outcome = reindexing => outcome.context("cannot complete the reindexing; what was found before is still found")?,
            () = reporting => {}
        }
        tracing::info!(records = progress.records(), "reindexed");
        Ok(())
    }
}
