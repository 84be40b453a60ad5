//! Reads many records by their keys, wherever they are, holding only a few at a time.
//!
//! It looks in the segments that it knows of, then among the documents, and then in the segments that there are now. So a
//! record that is being sealed is not missed.

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::TryStreamExt;

use super::Sealed;
use crate::{
    bodies::Blobs,
    message::{ids::StorageKey, limits::SOURCE_BYTES, record::Record, time::Ticks},
    monitor::Fault,
    store::{Deadline, SizeClass, Store, document},
};

/// About the most that it holds: a block of heads and of bodies, or a reply of the database, and some blobs.
pub const WORKING_BYTES: usize = 8 << 20;
/// So much of bodies in Blob storage or S3 is read together, as neighbours share a request.
const BLOB_BYTES_AT_ONCE: usize = 1 << 20;

/// A way to the segments.
#[async_trait]
pub trait Segments: Send + Sync {
    /// As [`Engine::sealed`](super::Engine::sealed).
    async fn sealed(&self, keys: &[StorageKey], as_of_now: Option<Deadline>) -> Result<Option<Sealed>, Fault>;
}

/// Takes a record, and returns whether it wants more.
pub type Take<'a> = &'a mut (dyn FnMut(Record) -> bool + Send);

/// Where records are, and what is wanted of them.
#[derive(Clone, Copy)]
pub struct Fetcher<'a> {
    pub store: &'a Store,
    pub blobs: Option<&'a Blobs>,
    pub segments: &'a dyn Segments,
    pub with_bodies: bool,
    pub deadline: Deadline,
}

impl Fetcher<'_> {
    /// Gives `take` those of these records that exist and have not expired, in any order.
    pub async fn each(self, keys: &[StorageKey], take: Take<'_>) -> Result<(), Fault> {
        let (missing, without_blobs) = (keys.iter().copied().collect(), Vec::new());
        let mut fetching = Fetching { from: self, missing, without_blobs, waiting_bytes: 0, take };
        fetching.read_sealed(None).await?;
        if self.with_bodies {
            fetching.read_documents(None).await?;
        } else {
            for class in SizeClass::ALL {
                fetching.read_documents(Some(class)).await?;
            }
        }
        fetching.read_sealed(Some(self.deadline)).await?;
        fetching.fill_bodies().await
    }
}

struct Fetching<'a, 'b> {
    from: Fetcher<'a>,
    /// Empty once no more are wanted.
    missing: BTreeSet<StorageKey>,
    /// Those that wait for their bodies.
    without_blobs: Vec<Record>,
    waiting_bytes: usize,
    take: Take<'b>,
}

impl Fetching<'_, '_> {
    async fn read_sealed(&mut self, as_of_now: Option<Deadline>) -> Result<(), Fault> {
        let keys = Vec::from_iter(self.missing.iter().copied());
        let sealed = if keys.is_empty() { None } else { self.from.segments.sealed(&keys, as_of_now).await? };
        let Some(sealed) = sealed else { return Ok(()) };
        let mut records = if self.from.with_bodies { sealed.with_bodies() } else { sealed.without_bodies() };
        while !self.missing.is_empty()
            && let Some(record) = records.try_next().await?
        {
            self.add(record).await?;
        }
        Ok(())
    }

    /// Those of one class without their bodies, or else all with them.
    async fn read_documents(&mut self, class: Option<SizeClass>) -> Result<(), Fault> {
        let (Fetcher { store, deadline, .. }, keys) = (self.from, Vec::from_iter(self.missing.iter().copied()));
        let mut cursor = match class {
            _ if keys.is_empty() => return Ok(()),
            Some(class) => store.records_of_size(keys.into_iter(), class, deadline).await?,
            None => store.records_with_bodies(&keys, deadline).await?,
        };
        while !self.missing.is_empty()
            && let Some(document) = cursor.try_next().await?
        {
            self.add(document::decode(&document)?).await?;
        }
        Ok(())
    }

    async fn add(&mut self, record: Record) -> Result<(), Fault> {
        if record.expires_at <= Ticks::now() || !self.missing.remove(&record.key) {
            return Ok(());
        }
        if !self.from.with_bodies || record.blob.is_none() {
            self.give(record);
            return Ok(());
        }
        self.waiting_bytes += record.body_size as usize + record.headers.size();
        self.without_blobs.push(record);
        if self.waiting_bytes >= BLOB_BYTES_AT_ONCE { self.fill_bodies().await } else { Ok(()) }
    }

    fn give(&mut self, record: Record) -> bool {
        let wants_more = (self.take)(record);
        if !wants_more {
            (self.missing, self.without_blobs) = Default::default();
        }
        wants_more
    }

    async fn fill_bodies(&mut self) -> Result<(), Fault> {
        let (mut records, _) = (std::mem::take(&mut self.without_blobs), std::mem::take(&mut self.waiting_bytes));
        if records.is_empty() {
            return Ok(());
        }
        let blobs = self.from.blobs.ok_or_else(Blobs::not_set)?;
        blobs.fill(&mut records).await?;
        for mut record in records {
            if let Some(range) = record.blob.filter(|range| range.length as usize > SOURCE_BYTES) {
                record.body = blobs.get(range).await?;
            }
            if !self.give(record) {
                break;
            }
        }
        Ok(())
    }
}
