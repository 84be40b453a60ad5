//! Reads stored records back, to index them.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use mongodb::bson::{Document, RawDocumentBuf, doc, oid::ObjectId};

use super::text;
pub use crate::compat::Source;
use crate::{
    bodies::Blobs,
    message::{ids::StorageKey, record::Record},
    monitor::{Component, Fault, Monitor},
    store::{
        KeyRanges, Store,
        document::{self, BATCH, binary},
    },
};

/// A compressed body of any size may hold all the text that is searchable, so a portion has only this many.
const MOST_COMPRESSED: usize = 16;

/// How many records a reindexing has dealt with.
#[derive(Debug, Default)]
pub struct Progress(AtomicU64);

impl Progress {
    /// So far.
    pub fn records(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Where records and their bodies are.
#[derive(Clone)]
pub struct RecordSource {
    /// The database.
    pub store: Store,
    /// Blob storage, if it is known.
    pub blobs: Option<Arc<Blobs>>,
    /// Whether bodies are indexed at all.
    pub wants_bodies: bool,
    /// Where to report.
    pub monitor: Arc<Monitor>,
}

/// Goes through records in the order of their keys, a few megabytes at a time.
pub struct Reader<'a> {
    source: &'a RecordSource,
    /// The condition on `_id` for what is left of the present range of keys.
    keys: Option<Document>,
    /// The ranges after it.
    ranges: Option<KeyRanges>,
    /// What has been fetched, and was too much for the last portion.
    fetched: std::vec::IntoIter<RawDocumentBuf>,
    progress: Option<&'a Progress>,
}

/// Some records, each with the batch that it names.
#[derive(Default)]
pub struct Portion {
    /// With the searchable part of their bodies.
    pub records: Vec<Record>,
    /// In the same order.
    pub batches: Vec<Option<ObjectId>>,
}

impl RecordSource {
    /// Every unexpired record.
    pub fn all<'a>(&'a self, progress: &'a Progress) -> Reader<'a> {
        let (keys, ranges) = match self.store.server.sorts_by_index() {
            true => (Some(doc! {"$gte": binary([0; StorageKey::LENGTH])}), None),
            false => (None, Some(KeyRanges::new(self.store.clone()))),
        };
        Reader { source: self, keys, ranges, fetched: Default::default(), progress: Some(progress) }
    }

    /// Those of these that have not expired.
    pub fn these(&self, keys: &[StorageKey]) -> Reader<'_> {
        Reader {
            source: self,
            keys: Some(doc! {"$in": keys.iter().map(|key| binary(key.0)).collect::<Vec<_>>()}),
            ranges: None,
            fetched: Default::default(),
            progress: None,
        }
    }

    pub(crate) async fn fill_bodies(&self, records: &mut [Record]) -> Result<(), Fault> {
        if !self.wants_bodies || records.iter().all(|record| record.blob.is_none()) {
            return Ok(());
        }
        let blobs = self.blobs.as_ref().ok_or_else(Blobs::not_set)?;
        let mut retries = self.monitor.retries(Component::Indexing);
        while let Err(fault) = blobs.fill(records).await {
            retries.pause_after(&fault).await;
        }
        Ok(())
    }
}

impl Reader<'_> {
    /// `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Portion>, Fault> {
        if self.fetched.as_slice().is_empty() {
            let Some(documents) = self.next_documents().await? else { return Ok(None) };
            self.progress.map(|progress| progress.0.fetch_add(documents.len() as u64, Ordering::Relaxed));
            self.fetched = documents.into_iter();
        }
        let (mut portion, mut compressed) = (Portion::default(), 0);
        while compressed < MOST_COMPRESSED
            && let Some(document) = self.fetched.next()
        {
            match document::decode(&document) {
                Ok(record) => {
                    compressed += usize::from(text::is_compressed(&record));
                    portion.records.push(record);
                    portion.batches.push(document.get_object_id(BATCH).ok());
                }
                Err(fault) => tracing::error!("a record is left out of the index: {fault}"),
            }
        }
        self.source.fill_bodies(&mut portion.records).await?;
        Ok(Some(portion))
    }

    async fn next_documents(&mut self) -> Result<Option<Vec<RawDocumentBuf>>, Fault> {
        loop {
            if let Some(keys) = &mut self.keys {
                let documents = self.source.store.first_documents(doc! {"_id": &*keys}).await;
                if let Some(last) = documents.last() {
                    keys.remove("$gte");
                    keys.insert("$gt", binary(document::key(last)?.0));
                    return Ok(Some(documents));
                }
            }
            self.keys = match &mut self.ranges {
                Some(ranges) => ranges.next().await,
                None => None,
            };
            if self.keys.is_none() {
                return Ok(None);
            }
        }
    }
}
