//! Failed imports. Each is one run of bytes: native id, headers, body. What its document cannot hold goes in chunks.

use bytes::Bytes;
use futures::TryStreamExt;
use mongodb::bson::{Document, RawDocument, RawDocumentBuf, doc, rawdoc};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Deadline, Outcome, Store,
    collection::{FAILED_IMPORT_CHUNKS, FAILED_IMPORTS},
    document::{binary, date},
    packing,
};
use crate::{
    message::{
        QueueMessage,
        failed_import::{FailedImport, Unusable},
        headers::name,
        time::Ticks,
    },
    monitor::{Component, Fault, Reason},
};

const CHUNK_SIZE: usize = 1 << 20;
/// The summary only helps people to recognise a message; the payload has it whole.
const LONGEST_SUMMARY: usize = 500;

const IDS_AT_ONCE: i64 = 200;

/// A message that could not be used.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "FailedImport")]
pub struct Summary {
    /// The same for every redelivery.
    pub id: String,
    /// When it was set aside.
    pub failed_at: Ticks,
    /// `NoProcessingEndpoint`, `BadSagaUpdate`, `Undecodable` or `Unstorable`.
    pub reason: String,
    /// What is wrong with it.
    pub error: String,
    /// The transport's id.
    pub native_id: String,
    /// Empty without that header.
    pub message_id: String,
    /// Empty without that header.
    pub message_type: String,
    /// In bytes.
    pub body_size: i64,
}

impl Summary {
    /// False if the transport could not give us the message: what was kept would pass for it, without its real body.
    /// An undecodable delivery with no id is whole, as that was all that it lacked.
    pub fn is_whole(&self) -> bool {
        self.reason != Unusable::Undecodable(String::new()).reason() || self.native_id.trim().is_empty()
    }
}

impl Store {
    /// Returns when every failed import is durable.
    pub async fn set_aside(&self, failures: &[FailedImport]) {
        let mut documents = Vec::new();
        for failure in failures {
            let mut payload = Vec::new();
            packing::put(&mut payload, failure.message.native_id.as_bytes());
            packing::put(&mut payload, &packing::pack(&failure.message.headers));
            payload.extend_from_slice(&failure.message.body);
            // Chunks first, so that a failed import that can be seen is whole.
            for (number, chunk) in payload.chunks(CHUNK_SIZE).enumerate().skip(1) {
                let chunk = rawdoc! {"_id": format!("{}/{number}", failure.id), "payload": binary(chunk)};
                self.keep(FAILED_IMPORT_CHUNKS, &[chunk]).await;
            }
            documents.push(encode(failure, &payload));
        }
        self.keep(FAILED_IMPORTS, &documents).await;
    }

    /// A page of failed imports, newest first, and how many there are.
    pub async fn failed_imports(
        &self,
        skip: usize,
        limit: usize,
        deadline: Deadline,
    ) -> Result<(Vec<Summary>, u64), Fault> {
        let all = self.for_queries(FAILED_IMPORTS);
        let find = all.find(doc! {}).projection(doc! {"payload": 0}).sort(doc! {"failed_at": -1, "_id": -1});
        let page: Vec<_> =
            find.skip(skip as u64).limit(limit as i64).max_time(deadline.left()).await?.try_collect().await?;
        let total = all.count_documents(doc! {}).max_time(deadline.left()).await?;
        Ok((page.iter().map(|document| summary(document)).collect::<Result<_, _>>()?, total))
    }

    /// The next few ids after `after`, in order, of those that failed before `before`.
    pub async fn failed_import_ids(&self, after: &str, before: Ticks) -> Result<Vec<String>, Fault> {
        let all = self.raw(FAILED_IMPORTS);
        let find =
            all.find(doc! {"_id": {"$gt": after}, "failed_at": {"$lte": date(before)}}).projection(doc! {"_id": 1});
        let found: Vec<_> =
            self.attempt(async { find.sort(doc! {"_id": 1}).limit(IDS_AT_ONCE).await?.try_collect().await }).await?;
        found.iter().map(|document| Ok(document.get_str("_id")?.to_owned())).collect()
    }

    /// One failed import, whole.
    pub async fn failed_import(&self, id: &str) -> Result<Option<(Summary, QueueMessage)>, Fault> {
        let Some(document) = self.attempt(self.raw(FAILED_IMPORTS).find_one(doc! {"_id": id})).await? else {
            return Ok(None);
        };
        let mut payload = document.get_binary("payload")?.bytes.to_vec();
        for number in 1..document.get_i64("chunks")? {
            let chunk =
                self.attempt(self.raw(FAILED_IMPORT_CHUNKS).find_one(doc! {"_id": format!("{id}/{number}")})).await?;
            // Someone is deleting it.
            let Some(chunk) = chunk else { return Ok(None) };
            payload.extend_from_slice(chunk.get_binary("payload")?.bytes);
        }
        let damaged = || Fault::new(Reason::Damaged, format_args!("the failed import {id} cannot be read"));
        Ok(Some((summary(&document)?, unpack(&payload.into()).ok_or_else(damaged)?)))
    }

    /// Returns how many of them there were.
    pub async fn delete_failed_imports(&self, ids: &[String]) -> Result<u64, Fault> {
        if ids.is_empty() {
            return Ok(0);
        }
        let deleted = self.attempt(self.raw(FAILED_IMPORTS).delete_many(doc! {"_id": {"$in": ids}})).await?;
        // `0` follows `/`.
        let ranges: Vec<Document> =
            ids.iter().map(|id| doc! {"_id": {"$gt": format!("{id}/"), "$lt": format!("{id}0")}}).collect();
        self.attempt(self.raw(FAILED_IMPORT_CHUNKS).delete_many(doc! {"$or": ranges})).await?;
        Ok(deleted.deleted_count)
    }

    /// There is nowhere else to put these, so even a refusal only holds them up.
    async fn keep(&self, collection: &str, documents: &[RawDocumentBuf]) {
        let attempt = || async {
            self.insert_all(collection, documents).await.into_iter().try_for_each(|outcome| match outcome {
                Outcome::Refused(cause) => {
                    Err(Fault::new(Reason::Error, format_args!("cannot store a failed import: {cause}")))
                }
                Outcome::Inserted | Outcome::Duplicate => Ok(()),
            })
        };
        if !documents.is_empty() {
            self.monitor.insist(Component::Database, attempt).await;
        }
    }
}

fn unpack(payload: &Bytes) -> Option<QueueMessage> {
    let mut rest = &payload[..];
    let native_id = packing::take_text(&mut rest)?.to_owned();
    let headers = packing::unpack(packing::take(&mut rest)?)?;
    Some(QueueMessage { native_id, headers, body: payload.slice_ref(rest) })
}

fn summary(document: &RawDocument) -> Result<Summary, Fault> {
    let text = |field| document.get_str(field).map(str::to_owned);
    Ok(Summary {
        id: text("_id")?,
        failed_at: Ticks::from_unix_millis(document.get_datetime("failed_at")?.timestamp_millis()),
        reason: text("reason")?,
        error: text("error")?,
        native_id: text("native_id")?,
        message_id: text("message_id")?,
        message_type: text("message_type")?,
        body_size: document.get_i64("body_size")?,
    })
}

fn encode(failure: &FailedImport, payload: &[u8]) -> RawDocumentBuf {
    let summary = |text: &str| text[..text.floor_char_boundary(LONGEST_SUMMARY)].to_owned();
    let header = |name| summary(failure.message.headers.get(name).unwrap_or(""));
    rawdoc! {
        "_id": failure.id.to_string(),
        "failed_at": date(failure.failed_at),
        "reason": failure.unusable.reason(),
        "error": summary(&failure.unusable.to_string()),
        "native_id": summary(&failure.message.native_id),
        "message_id": header(name::MESSAGE_ID),
        "message_type": header(name::ENCLOSED_MESSAGE_TYPES),
        "body_size": failure.message.body.len() as i64,
        "chunks": payload.len().div_ceil(CHUNK_SIZE) as i64,
        "payload": binary(&payload[..payload.len().min(CHUNK_SIZE)]),
    }
}
