//! Failed imports. Each is one run of bytes: native id, headers, body. What its document cannot hold goes in chunks.

use mongodb::bson::{RawDocumentBuf, rawdoc};

use super::{
    Outcome, Store,
    collection::{FAILED_IMPORT_CHUNKS, FAILED_IMPORTS},
    document::{binary, date},
    packing,
};
use crate::{
    message::{failed_import::FailedImport, headers::name},
    monitor::{Component, Fault},
};

const CHUNK_SIZE: usize = 1 << 20;
/// The summary only helps people to recognise a message; the payload has it whole.
const LONGEST_SUMMARY: usize = 500;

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

    /// There is nowhere else to put these, so even a refusal only holds them up.
    async fn keep(&self, collection: &str, documents: &[RawDocumentBuf]) {
        let attempt = || async {
            self.insert_all(collection, documents).await.into_iter().try_for_each(|outcome| match outcome {
                Outcome::Refused(cause) => {
                    Err(Fault::new("Error", format_args!("cannot store a failed import: {cause}")))
                }
                Outcome::Inserted | Outcome::Duplicate => Ok(()),
            })
        };
        if !documents.is_empty() {
            self.monitor.insist(Component::Database, attempt).await;
        }
    }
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
