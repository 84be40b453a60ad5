//! Puts failed imports through ingestion again. It is safe to repeat, and to run on several workers at once.

use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::watch;

use super::{Writer, record_writer::BATCH_BYTES};
use crate::{
    message::{Entry, record::Keeping, time::Ticks},
    monitor::Fault,
    search::{retention::Start, text},
};

/// How a retry of failed imports has gone.
#[derive(Debug, Clone, Copy, Default, Serialize, JsonSchema)]
#[schemars(rename = "RetryResult")]
pub struct Tally {
    /// Now stored, and no longer failed imports.
    pub imported: u64,
    /// Kept as they were.
    pub still_failing: u64,
}

/// One run.
pub struct Reimport {
    /// Stores what succeeds.
    pub writer: Writer,
    /// What is kept of it.
    pub keeping: Keeping,
    /// The result so far.
    pub tally: watch::Sender<Tally>,
}

impl Reimport {
    /// Retries every failed import that exists now.
    pub async fn all(&self) -> Result<(), Fault> {
        let (began, mut after) = (Ticks::now(), String::new());
        loop {
            let ids = self.writer.storage.store.failed_import_ids(&after, began).await?;
            let Some(last) = ids.last() else { return Ok(()) };
            after.clone_from(last);
            self.these(ids).await?;
        }
    }

    /// Retries those of these that exist.
    pub async fn these(&self, ids: Vec<String>) -> Result<(), Fault> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for id in ids {
            let Some((summary, message)) = self.writer.storage.store.failed_import(&id).await? else { continue };
            bytes += message.size();
            match Entry::new(message, &self.keeping, Ticks::now()) {
                mut entry if summary.is_whole() && !matches!(entry, Entry::Failed(_)) => {
                    self.writer.set_expiry(&mut entry, Start::Now, Ticks::now());
                    bytes += entry.record_mut().map_or(0, |record| text::unpacked_size(record));
                    batch.push((id, entry));
                }
                _ => self.tally.send_modify(|tally| tally.still_failing += 1),
            }
            if bytes >= BATCH_BYTES {
                self.write(std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
        }
        self.write(batch).await
    }

    async fn write(&self, batch: Vec<(String, Entry)>) -> Result<(), Fault> {
        let ((mut ids, entries), storage): ((Vec<_>, _), _) = (batch.into_iter().unzip(), &self.writer.storage);
        let refused = self.writer.write_with_bodies(entries, &self.keeping).await;
        let refused: Vec<_> = refused.iter().map(ToString::to_string).collect();
        ids.retain(|id| !refused.contains(id));
        storage.store.delete_failed_imports(&ids).await?;
        self.tally.send_modify(|tally| {
            tally.imported += ids.len() as u64;
            tally.still_failing += refused.len() as u64;
        });
        Ok(())
    }
}
