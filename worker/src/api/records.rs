//! Reads the records of an answer, within the request's room.
//!
//! It looks in the segments that it knows of, then among the documents, and then in the segments that there are now. So a
//! record that is being sealed is not missed, and a late duplicate's document, which is about to go, is not shown.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use mongodb::bson::{RawBsonRef, RawDocumentBuf};

use super::{array::Element, call::Call, refusal::Refusal};
use crate::{
    message::{ids::StorageKey, record::Record, time::Ticks},
    monitor::Fault,
    store::{Deadline, LARGEST_ANSWER, SizeClass, document},
};

/// A record without its body, as a document.
pub struct StoredRecord(pub RawDocumentBuf);

/// The records with these keys that exist, in this order.
pub async fn read(call: &Call, keys: &[StorageKey]) -> Result<Vec<StoredRecord>, Refusal> {
    let mut reading = Reading { call, keys, found: BTreeMap::new(), stored: 0, held: 0 };
    reading.read_sealed(None).await?;
    for class in SizeClass::ALL {
        reading.read_documents(class).await?;
    }
    reading.read_sealed(Some(call.deadline)).await?;
    Ok(keys.iter().filter_map(|key| reading.found.remove(key)).collect())
}

/// One record with its body, unless it has expired.
pub async fn with_body(call: &Call, key: StorageKey) -> Result<Option<Record>, Refusal> {
    let storage = call.storage()?;
    let sealed = |as_of_now| async move {
        let Some(sealed) = storage.engine.sealed(&[key], as_of_now).await? else { return Ok::<_, Fault>(None) };
        Ok(sealed.first_with_body().await?.filter(|record| record.expires_at > Ticks::now()))
    };
    let mut found = sealed(None).await?;
    if found.is_none() {
        found = storage.store.record_with_body(key, call.deadline).await?;
    }
    Ok(if found.is_some() { found } else { sealed(Some(call.deadline)).await? })
}

struct Reading<'a> {
    call: &'a Call,
    keys: &'a [StorageKey],
    found: BTreeMap<StorageKey, StoredRecord>,
    /// The size of their documents, and the memory that they hold.
    stored: usize,
    held: usize,
}

impl Reading<'_> {
    fn missing(&self) -> Option<Vec<StorageKey>> {
        let missing: Vec<_> = self.keys.iter().copied().filter(|key| !self.found.contains_key(key)).collect();
        Some(missing).filter(|missing| !missing.is_empty())
    }

    async fn read_documents(&mut self, class: SizeClass) -> Result<(), Refusal> {
        let (call, Some(missing)) = (self.call, self.missing()) else { return Ok(()) };
        let _working = call.reserve_for_reading(class.working_bytes()).await?;
        let mut cursor = call.storage()?.store.records_of_size(missing.into_iter(), class, call.deadline).await?;
        while let Some(document) = cursor.try_next().await.map_err(Fault::from)? {
            self.add(document)?;
        }
        Ok(())
    }

    async fn read_sealed(&mut self, as_of_now: Option<Deadline>) -> Result<(), Refusal> {
        let (call, Some(missing)) = (self.call, self.missing()) else { return Ok(()) };
        let Some(sealed) = call.storage()?.engine.sealed(&missing, as_of_now).await? else { return Ok(()) };
        let _working = call.reserve_for_reading(sealed.working_bytes()).await?;
        let mut records = sealed.without_bodies();
        while let Some(record) = records.try_next().await? {
            if record.expires_at > Ticks::now() {
                self.add(document::encode(&record, document::BATCH, RawBsonRef::Null))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, document: RawDocumentBuf) -> Result<(), Refusal> {
        self.stored += document.as_bytes().len();
        if self.stored > LARGEST_ANSWER {
            let limit = LARGEST_ANSWER >> 20;
            return Err(Refusal::PastLimit(format!("the page's headers exceed {limit} MiB; ask for fewer rows")));
        }
        let (key, record) = (document::key(&document)?, StoredRecord(document));
        let size = record.size();
        self.held += size;
        self.found.insert(key, record);
        let expected = self.held + size * self.keys.len().saturating_sub(self.found.len());
        self.call.cover(self.held, expected.min(LARGEST_ANSWER))
    }
}
