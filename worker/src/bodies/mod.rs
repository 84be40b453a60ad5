//! Bodies in Azure Blob Storage or S3: one blob for each batch, read by range.
//!
//! A blob's name starts with the time at which its last record expires. So expired blobs, orphans too, are the first
//! in a listing, and the database need not be asked. The archive may share the container: its names start with a
//! letter, so they come after every blob, and a sweep ends before it has to page through them.

mod rewriting;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

pub use crate::compat::BlobSettings;
use crate::{
    message::{
        blob::{BlobName, BlobRange},
        limits::SOURCE_BYTES,
        record::Record,
        time::Ticks,
    },
    monitor::{Component, Fault, Monitor, Reason},
    objects::{Container, ContainerSettings},
};

/// Allows for clocks that differ.
const GRACE: Duration = Duration::from_hours(1);
const SWEEP_INTERVAL: Duration = Duration::from_mins(5);
/// A gap that is cheaper to read than to make another request for.
const NEIGHBOURHOOD: u32 = 256 << 10;
const PARALLEL_DELETES: usize = 8;

/// The last expiry of a blob that may hold a body which expires at `expires_at`: a 24th of its remaining time later.
fn latest_blob_for(expires_at: Ticks, now: Ticks) -> Ticks {
    Ticks::new(expires_at.count() + (expires_at - now).0.max(0) / 24).after(Duration::from_mins(1))
}

/// The container of bodies.
pub struct Blobs {
    container: Arc<dyn Container>,
    monitor: Arc<Monitor>,
}

impl Blobs {
    /// Nothing connects yet.
    pub(crate) fn open(settings: &ContainerSettings, monitor: Arc<Monitor>) -> anyhow::Result<Self> {
        let ContainerSettings { account, name, timeout } = settings;
        account.warning().inspect(|warning| tracing::warn!("{warning}"));
        Ok(Self { container: account.open(name, *timeout, monitor.clone())?, monitor })
    }

    /// What is wrong when a body is in Blob storage or S3 and the worker has no way there.
    pub fn not_set() -> Fault {
        Fault::new(
            Reason::BlobConnectionStringMissing,
            "a body is in Blob storage or S3; set Database/BlobConnectionString until such bodies have expired",
        )
    }

    /// Uploads the records' bodies, as one blob for those that expire together, and points the records there. Returns
    /// only once that is durable.
    pub async fn put(&self, mut records: Vec<&mut Record>) {
        records.retain(|record| record.body.is_some());
        while let Some(first) = records.iter().map(|record| record.expires_at).min() {
            let last = latest_blob_for(first, Ticks::now());
            self.put_together(records.extract_if(.., |record| record.expires_at <= last).collect()).await;
        }
    }

    async fn put_together(&self, records: Vec<&mut Record>) {
        let Some(expires_at) = records.iter().map(|record| record.expires_at).max() else { return };
        let name = BlobName::new(expires_at);
        let mut content = Vec::with_capacity(records.iter().map(|record| record.body_size as usize).sum());
        for record in records {
            let body = record.body.as_deref().unwrap_or_default();
            record.blob = Some(BlobRange { name, offset: content.len() as u32, length: body.len() as u32 });
            content.extend_from_slice(body);
        }
        let (name, content) = (name.to_string(), Bytes::from(content));
        self.monitor.insist(Component::Bodies, || self.container.put(&name, content.clone())).await;
    }

    /// One body, unless its blob is gone.
    pub async fn get(&self, BlobRange { name, offset, length }: BlobRange) -> Result<Option<Bytes>, Fault> {
        self.container.get(&name.to_string(), offset.into()..u64::from(offset) + u64::from(length)).await
    }

    /// Gives records the searchable part of their bodies, with one request for each run of neighbours in a blob.
    pub async fn fill(&self, records: &mut [Record]) -> Result<(), Fault> {
        let start = |range: BlobRange| BlobRange { length: range.length.min(SOURCE_BYTES as u32), ..range };
        let mut wanted: Vec<_> = records.iter_mut().filter_map(|record| Some((start(record.blob?), record))).collect();
        wanted.sort_unstable_by_key(|(range, _)| (range.name, range.offset));
        let end = |range: BlobRange| range.offset + range.length;
        for run in wanted
            .chunk_by_mut(|(first, _), (next, _)| first.name == next.name && next.offset <= end(*first) + NEIGHBOURHOOD)
        {
            let (first, last) = (run[0].0, run[run.len() - 1].0);
            let Some(bytes) = self.get(BlobRange { length: end(last) - first.offset, ..first }).await? else {
                continue;
            };
            for (range, record) in run {
                let body = bytes.get((range.offset - first.offset) as usize..(end(*range) - first.offset) as usize);
                // A copy, or each small body would keep its whole run in memory.
                record.body = body.map(Bytes::copy_from_slice);
            }
        }
        Ok(())
    }

    /// Writes an empty blob that has expired already, and the container if it is missing.
    pub async fn probe(&self) -> Result<(), Fault> {
        self.container.put(&BlobName::new(Ticks::now()).to_string(), Bytes::new()).await
    }

    /// Tries each right that a worker needs to keep the container, and returns whether that exists. A worker creates
    /// it with its first upload.
    pub(crate) async fn check_rights(&self) -> Result<bool, Fault> {
        self.container.check(&BlobName::new(Ticks::now()).to_string()).await
    }

    /// Deletes expired blobs for ever. Any number of workers may do so at once.
    pub async fn sweep(self: Arc<Self>, retention: Duration) {
        loop {
            let expired_before = Ticks::now().before(GRACE.min(retention));
            self.monitor.note(Component::BodyExpiry, self.delete_all_before(expired_before).await);
            tokio::time::sleep(SWEEP_INTERVAL.min(retention).mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        }
    }

    async fn delete_all_before(&self, time: Ticks) -> Result<(), Fault> {
        let first_to_keep = BlobName::prefix(time);
        let mut marker = None;
        loop {
            let (names, next) = self.container.list(marker).await?;
            let expired = names.iter().filter(|&name| *name < first_to_keep && BlobName::is_one(name));
            let deletions: Vec<_> = expired.map(|name| self.container.delete(name)).collect();
            stream::iter(deletions).buffer_unordered(PARALLEL_DELETES).try_collect::<()>().await?;
            if next.is_none() || names.last().is_some_and(|last| *last >= first_to_keep) {
                return Ok(());
            }
            marker = next;
        }
    }
}
