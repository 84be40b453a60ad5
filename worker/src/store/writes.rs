//! Writing many documents at once, and trying again only those that failed.

use std::time::Instant;

use mongodb::{
    bson::{Document, RawArrayBuf, RawDocumentBuf, doc, rawdoc},
    error::{ErrorKind, IndexedWriteError, WriteConcernError},
};
use serde::Deserialize;

use super::{
    Store, collection,
    error::{DUPLICATE_KEY, is_fault_of_document, server_fault},
};
use crate::monitor::{Component, Fault, backoff};

/// What became of a document.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// It is durable.
    Inserted,
    /// One with its key is durable, perhaps from an earlier attempt of this same write.
    Duplicate,
    /// The database will never take it, for this reason.
    Refused(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WriteReply {
    write_errors: Option<Vec<IndexedWriteError>>,
    write_concern_error: Option<WriteConcernError>,
}

impl WriteReply {
    /// Without its write concern, nothing in a write can be counted on.
    fn document_errors(self) -> Result<Vec<IndexedWriteError>, Fault> {
        match self.write_concern_error {
            Some(error) => Err(server_fault(error.code, &error.message)),
            None => Ok(self.write_errors.unwrap_or_default()),
        }
    }
}

impl Store {
    /// Inserts documents, unordered. Returns when each has an outcome, however long the database is down.
    pub async fn insert_all(&self, collection: &str, documents: &[RawDocumentBuf]) -> Vec<Outcome> {
        let collection = &self.raw(collection);
        self.settle(documents, |pending| async move {
            match collection.insert_many(pending).ordered(false).await {
                Ok(_) => Ok(Vec::new()),
                Err(error) => match *error.kind {
                    ErrorKind::InsertMany(failure) => WriteReply {
                        write_errors: failure.write_errors,
                        write_concern_error: failure.write_concern_error,
                    }
                    .document_errors(),
                    _ => Err(error.into()),
                },
            }
        })
        .await
    }

    /// Runs update statements, `{q, u}`, that are safe to repeat. Returns when each is durable or refused.
    pub async fn update_all(&self, collection: &str, statements: &[RawDocumentBuf]) {
        self.settle(statements, |pending| async move {
            let command = rawdoc! {
                "update": collection,
                "updates": pending.into_iter().collect::<RawArrayBuf>(),
                "ordered": false,
                "writeConcern": {"w": "majority", "j": true},
            };
            let reply: Document = self.database.run_raw_command(command).await?;
            mongodb::bson::deserialize_from_document::<WriteReply>(reply)?.document_errors()
        })
        .await;
    }

    /// Returns once a write has succeeded.
    pub async fn probe(&self) {
        let meta = self.raw(collection::META);
        let write = || meta.update_one(doc! {"_id": "probe"}, doc! {"$set": {"nonce": fastrand::i64(..)}}).upsert(true);
        self.insist(write).await;
    }

    async fn settle<'a, F>(
        &self,
        documents: &'a [RawDocumentBuf],
        write: impl Fn(Vec<&'a RawDocumentBuf>) -> F,
    ) -> Vec<Outcome>
    where
        F: Future<Output = Result<Vec<IndexedWriteError>, Fault>>,
    {
        let mut outcomes = vec![Outcome::Inserted; documents.len()];
        let mut pending: Vec<usize> = (0..documents.len()).collect();
        let mut waits = backoff();
        while !pending.is_empty() {
            let began = Instant::now();
            let attempt = write(pending.iter().map(|&index| &documents[index]).collect());
            let fault = match self.within_deadline(attempt).await.flatten() {
                Ok(errors) => sort_out(errors, &mut pending, &mut outcomes),
                Err(fault) => Some(fault),
            };
            match fault {
                Some(fault) => self.monitor.pause_after(Component::Database, &fault, &mut waits).await,
                None => {
                    self.monitor.metrics.write_duration.observe(began.elapsed().as_secs_f64());
                    self.monitor.clear(Component::Database);
                }
            }
        }
        outcomes
    }
}

/// Notes the final outcomes, and leaves in `pending` only what is worth another attempt. Returns the cause of that.
fn sort_out(errors: Vec<IndexedWriteError>, pending: &mut Vec<usize>, outcomes: &mut [Outcome]) -> Option<Fault> {
    let attempted = std::mem::take(pending);
    let mut fault = None;
    for IndexedWriteError { index, code, message, .. } in errors {
        let Some(&index) = attempted.get(index) else {
            *pending = attempted;
            return Some(server_fault(code, &message));
        };
        if code == DUPLICATE_KEY {
            outcomes[index] = Outcome::Duplicate;
        } else if is_fault_of_document(code) {
            outcomes[index] = Outcome::Refused(message);
        } else {
            pending.push(index);
            fault.get_or_insert_with(|| server_fault(code, &message));
        }
    }
    fault
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_documents_with_a_passing_error_are_tried_again() {
        let errors = [(0, 11000), (2, 112), (3, 10334)].map(|(index, code)| {
            mongodb::bson::deserialize_from_document(doc! {"index": index, "code": code, "errmsg": "why"}).unwrap()
        });
        let (mut pending, mut outcomes) = (vec![1, 2, 3, 4], vec![Outcome::Inserted; 5]);
        let fault = sort_out(errors.into(), &mut pending, &mut outcomes);
        assert_eq!((fault.unwrap().reason, pending), ("WriteConflict", vec![3]));
        assert_eq!([&outcomes[1], &outcomes[4]], [&Outcome::Duplicate, &Outcome::Refused("why".into())]);
    }
}
