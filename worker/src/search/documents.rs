//! Deletes and changes the documents of records, together with their bodies in Blob storage or S3.

use mongodb::bson::{doc, rawdoc};

use super::{database::BODY_TEXT, rereading::RecordSource};
use crate::{
    bodies::Blobs,
    message::{blob::BlobRange, ids::StorageKey, record::Record},
    monitor::{Fault, Reason},
    store::{
        Outcome,
        collection::MESSAGES,
        document::{BLOB, EXPIRES_AT, binary, date},
    },
};

const KEYS_AT_ONCE: usize = 1000;

impl RecordSource {
    /// The same, for reading records without the bodies that are kept elsewhere.
    pub(super) fn without_bodies(&self) -> Self {
        Self { wants_bodies: false, ..self.clone() }
    }

    pub(super) fn blobs(&self) -> Result<&Blobs, Fault> {
        self.blobs.as_deref().ok_or_else(Blobs::not_set)
    }

    pub(super) async fn blank(&self, ranges: Vec<BlobRange>) -> Result<(), Fault> {
        if ranges.is_empty() { Ok(()) } else { self.blobs()?.blank(ranges).await }
    }

    /// As [`Blobs::follow_expiry`].
    pub(super) async fn move_bodies(&self, records: &mut [Record]) -> Result<Vec<BlobRange>, Fault> {
        let has_blobs = records.iter().any(|record| record.blob.is_some());
        if has_blobs { self.blobs()?.follow_expiry(records).await } else { Ok(Vec::new()) }
    }

    /// Bodies go first, as only their documents say where they are.
    pub(super) async fn erase(&self, keys: &[StorageKey]) -> Result<(), Fault> {
        let (source, store) = (self.without_bodies(), &self.store);
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let (mut reader, mut ranges) = (source.these(keys), Vec::new());
            while let Some(portion) = reader.next().await? {
                ranges.extend(portion.records.iter().filter_map(|record| record.blob));
            }
            self.blank(ranges).await?;
            let filter = doc! {"_id": {"$in": Vec::from_iter(keys.iter().map(|key| binary(key.0)))}};
            for collection in [BODY_TEXT, MESSAGES] {
                store.attempt(store.raw(collection).delete_many(filter.clone())).await?;
            }
        }
        Ok(())
    }

    /// Stores the new expiries of these records.
    pub(super) async fn store_expiries(&self, mut records: Vec<Record>) -> Result<(), Fault> {
        let before: Vec<_> = records.iter().map(|record| record.blob).collect();
        let left = self.move_bodies(&mut records).await?;
        let statement = |(record, before): (&Record, Option<BlobRange>)| {
            let mut which = rawdoc! {"_id": binary(record.key.0)};
            let mut changes = rawdoc! {EXPIRES_AT: date(record.expires_at)};
            // Had another worker moved the body first, this one might have copied zeros.
            if let Some((before, now)) = before.zip(record.blob) {
                which.append(BLOB, binary(before.to_bytes()));
                changes.append(BLOB, binary(now.to_bytes()));
            }
            rawdoc! {"q": which, "u": {"$set": changes}}
        };
        let of_words = records.iter().filter(|record| record.blob.is_some()).map(|record| statement((record, None)));
        let of_records = records.iter().zip(before).map(statement);
        for (collection, statements) in [(BODY_TEXT, Vec::from_iter(of_words)), (MESSAGES, of_records.collect())] {
            for outcome in self.store.try_update_all(collection, &statements).await {
                if let Outcome::Refused(cause) = outcome {
                    return Err(Fault::new(Reason::Error, format_args!("cannot change an expiry: {cause}")));
                }
            }
        }
        self.blank(left).await
    }
}
