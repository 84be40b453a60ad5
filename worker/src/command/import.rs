//! `--import-failed-audits`, `--import-from` and `--import-file`.

use std::path::Path;

use anyhow::Context;
use tokio::sync::watch;
use url::Url;

use super::Worker;
use crate::{
    import::{Import, file},
    pipeline::reimport::{Reimport, Tally},
};

impl Worker {
    pub(super) async fn import_from(&self, url: Url) -> anyhow::Result<()> {
        let storage = self.open_storage_once().await?;
        let import = Import::new(url, &self.settings.import, self.writer(storage.clone()), self.settings.keeping)?;
        let outcome = storage.while_running(storage.while_learning_of_erasures(import.run())).await;
        let progress = outcome.context("the import has stopped; run it again to go on")?;
        progress.shortfall().map_or(Ok(()), |fault| Err(fault.into()))
    }

    pub(super) async fn import_file(&self, path: &Path) -> anyhow::Result<()> {
        let storage = self.open_storage_once().await?;
        let importing = file::import(path, self.writer(storage.clone()), &self.settings.keeping);
        let outcome = storage.while_running(storage.while_learning_of_erasures(importing)).await;
        let file::Tally { imported, without_body, past_retention, bad_lines } =
            outcome.with_context(|| format!("cannot read {}", path.display()))?;
        tracing::info!(imported, without_body, past_retention, bad_lines, "imported");
        anyhow::ensure!(bad_lines == 0, "{bad_lines} lines were left out; all others are imported");
        Ok(())
    }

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
