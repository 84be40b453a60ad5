//! `--import-failed-audits`.

use anyhow::Context;
use tokio::sync::watch;

use super::Worker;
use crate::pipeline::reimport::{Reimport, Tally};

impl Worker {
    pub(super) async fn import_failed_audits(&self) -> anyhow::Result<()> {
        let writer = self.writer(self.open_storage_once().await?);
        match &self.outbox {
            Some(outbox) => outbox.probe().await.context("cannot forward messages")?,
            None => anyhow::ensure!(!self.settings.queues.forwards, "forwarding needs ConnectionString"),
        }
        let run = Reimport { writer, keeping: self.settings.keeping, tally: watch::Sender::default() };
        run.writer.storage.while_running(run.all()).await.context("cannot retry the failed imports")?;
        let Tally { imported, still_failing } = *run.tally.borrow();
        tracing::info!(imported, still_failing, "retried the failed imports");
        Ok(())
    }
}
