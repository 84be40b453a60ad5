//! Writing and reading records.

use std::collections::HashMap;

use futures::TryStreamExt;
use mongodb::{
    Cursor,
    bson::{Document, RawDocument, RawDocumentBuf, doc, raw::CStr, rawdoc},
    options::Hint,
};

use super::{
    Deadline, LARGEST_ANSWER, Outcome, Store,
    collection::MESSAGES,
    document::{self, BATCH, BLOB, BODY, BODY_SIZE, EXPIRES_AT, HEADERS, ID, INGESTED_AT, NATIVE_ID, binary, date},
};
use crate::{
    message::{ids::StorageKey, limits::SOURCE_BYTES, record::Record, time::Ticks},
    monitor::{Fault, Reason},
};

/// What a redelivery leaves as it was.
const FIRST_COPY_STANDS: [&CStr; 4] = [ID, EXPIRES_AT, BLOB, BATCH];

const DOCUMENTS_AT_ONCE: i64 = 1000;
/// With the largest bodies that are kept by default, a reply has 4 MiB.
const BODIES_AT_ONCE: u32 = 40;
const BYTES_AT_ONCE: usize = 4 << 20;

impl Store {
    /// Inserts the documents of each collection, then updates those that were there already. The outcomes are in order.
    pub async fn put_all(&self, batches: &[(&str, &[RawDocumentBuf])]) -> Vec<Outcome> {
        // MongoDB 8's `bulkWrite` could do this in one command, but is no faster.
        let inserts = batches.iter().map(|(collection, documents)| self.insert_all(collection, documents));
        let outcomes = futures::future::join_all(inserts).await.concat();
        let mut remaining = outcomes.iter();
        for (collection, documents) in batches {
            let duplicates =
                documents.iter().zip(&mut remaining).filter(|(_, outcome)| **outcome == Outcome::Duplicate);
            self.update_all(collection, &duplicates.map(|(document, _)| update_of(document)).collect::<Vec<_>>()).await;
        }
        outcomes
    }

    /// The records with these keys, in this order and without their bodies.
    pub async fn records(&self, keys: &[StorageKey], deadline: Deadline) -> Result<Vec<Record>, Fault> {
        let filter = doc! {"_id": {"$in": keys.iter().map(|key| binary(key.0)).collect::<Vec<_>>()}};
        let mut cursor =
            self.for_queries(MESSAGES).find(filter).projection(projection(&[])).max_time(deadline.left()).await?;
        let (mut found, mut bytes) = (HashMap::new(), 0);
        while let Some(document) = cursor.try_next().await? {
            bytes += document.as_bytes().len();
            if bytes > LARGEST_ANSWER {
                let limit = LARGEST_ANSWER >> 20;
                return Err(Fault::new(
                    Reason::TooLarge,
                    format_args!("the page's headers exceed {limit} MiB; ask for fewer rows"),
                ));
            }
            let record = document::decode(&document)?;
            found.insert(record.key, record);
        }
        Ok(keys.iter().filter_map(|key| found.remove(key)).collect())
    }

    /// The first few megabytes of the unexpired records that match `filter`, whole and in the order of their keys.
    pub async fn first_documents(&self, mut filter: Document) -> Vec<RawDocumentBuf> {
        filter.insert(EXPIRES_AT.as_str(), doc! {"$gt": date(Ticks::now())});
        let (messages, by_key) = (self.raw(MESSAGES), doc! {"_id": 1});
        self.insist(|| async {
            let find = messages.find(filter.clone()).sort(by_key.clone()).hint(Hint::Keys(by_key.clone()));
            let mut cursor = find.limit(DOCUMENTS_AT_ONCE).batch_size(100).await?;
            let (mut documents, mut bytes) = (Vec::new(), 0);
            while bytes < BYTES_AT_ONCE
                && let Some(document) = cursor.try_next().await?
            {
                bytes += document.as_bytes().len()
                    + document::number(&document, BODY_SIZE.as_str()).min(SOURCE_BYTES as i64) as usize;
                documents.push(document);
            }
            Ok(documents)
        })
        .await
    }

    /// Those of these records that exist, undecoded, in any order and with their bodies.
    pub(crate) async fn records_with_bodies(
        &self,
        keys: &[StorageKey],
        deadline: Deadline,
    ) -> Result<Cursor<RawDocumentBuf>, Fault> {
        let filter = doc! {"_id": {"$in": keys.iter().map(|key| binary(key.0)).collect::<Vec<_>>()}};
        let messages = self.for_queries(MESSAGES);
        let find = messages.find(filter).projection(projection(&[BODY, BLOB])).batch_size(BODIES_AT_ONCE);
        Ok(find.max_time(deadline.left()).await?)
    }

    /// One record with its body, unless it has expired.
    pub async fn record_with_body(&self, key: StorageKey, deadline: Deadline) -> Result<Option<Record>, Fault> {
        let filter = doc! {"_id": binary(key.0), EXPIRES_AT.as_str(): {"$gt": date(Ticks::now())}};
        let found = self
            .for_queries(MESSAGES)
            .find_one(filter)
            .projection(projection(&[BODY, BLOB]))
            .max_time(deadline.left())
            .await?;
        found.as_deref().map(document::decode).transpose()
    }
}

fn projection(more: &[&CStr]) -> Document {
    let fields = [EXPIRES_AT, HEADERS, NATIVE_ID, INGESTED_AT, BODY_SIZE];
    fields.iter().chain(more).map(|field| (field.as_str().to_owned(), 1.into())).collect()
}

fn update_of(document: &RawDocument) -> RawDocumentBuf {
    let (mut key, mut changes) = (RawDocumentBuf::new(), RawDocumentBuf::new());
    for (field, value) in document.iter().flatten() {
        if field == ID {
            key.append(field, value);
        } else if !FIRST_COPY_STANDS.contains(&field) {
            changes.append(field, value);
        }
    }
    rawdoc! {"q": key, "u": {"$set": changes}}
}
