//! A *revision* changes what is stored: it is an erasure, or it applies the retention. Each has one document, which says
//! what is left to do, and afterwards who did it and why.

use futures::TryStreamExt;
use mongodb::bson::{Binary, Document, doc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Index, Store,
    document::{binary, number},
    error::{DUPLICATE_KEY, code_of},
};
use crate::{
    message::{ids::StorageKey, time::Ticks},
    monitor::Fault,
};

const REVISIONS: &str = "revisions";
/// A time of processing and a key.
const CHOSEN_LENGTH: usize = 8 + StorageKey::LENGTH;

/// Times are in ticks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Revision {
    /// They are numbered from 1, as they are accepted.
    #[serde(rename = "_id")]
    pub number: i64,
    /// Tells it from one with the same number that was rolled back.
    pub nonce: String,
    pub is_done: bool,
    pub accepted_at: i64,
    pub done_at: Option<i64>,
    /// Who asked for it.
    pub by: String,
    pub reason: String,
    /// How many messages it deletes.
    pub matched: i64,
    /// Until when erased keys are remembered.
    pub remembered_until: i64,
    /// What it applies, unless it is an erasure.
    pub retention: Option<String>,
    /// An erasure's query, which may itself be personal data, and so goes when that is done.
    pub query: Option<String>,
    pub from: Option<i64>,
    pub to: Option<i64>,
    #[serde(flatten)]
    pub scan: Scan,
}

/// How far a revision has come through the saga changes and the failed imports, and how many of each it has deleted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scan {
    pub last_saga_change: Option<Binary>,
    pub last_failed_import: Option<String>,
    pub is_scanned: bool,
    pub saga_changes: i64,
    pub failed_imports: i64,
}

impl Revision {
    fn itself(&self) -> Document {
        doc! {"_id": self.number, "nonce": &self.nonce, "is_done": false}
    }
}

impl Store {
    /// Numbers and stores a revision, with the messages that it erases.
    pub(crate) async fn accept(&self, revision: Revision, chosen: &[(i64, StorageKey)]) -> Result<Revision, Fault> {
        self.ensure(REVISIONS, &[Index::new("is_done", doc! {"is_done": 1})]).await?;
        let chosen = chosen.iter().flat_map(|(time, key)| time.to_be_bytes().into_iter().chain(key.0));
        let (all, chosen) = (self.raw(REVISIONS), binary(Vec::from_iter(chosen)));
        let mut revision = Revision { nonce: Uuid::new_v4().to_string(), ..revision };
        loop {
            let last = all.find_one(doc! {}).sort(doc! {"_id": -1}).projection(doc! {"_id": 1});
            revision.number = self.attempt(last).await?.map_or(0, |last| number(&last, "_id")) + 1;
            let mut document = mongodb::bson::serialize_to_document(&revision)?;
            document.insert("chosen", &chosen);
            match self.within_deadline(self.raw(REVISIONS).clone_with_type().insert_one(document)).await? {
                Err(error) if code_of(&error) == Some(DUPLICATE_KEY) => {}
                outcome => return Ok(outcome.map(|_| revision)?),
            }
        }
    }

    pub(crate) async fn has_open_revision(&self) -> Result<bool, Fault> {
        Ok(!self.find_revisions(doc! {"is_done": false}, 0, 1).await?.is_empty())
    }

    /// Those that are not done, in order, as no rollback can undo.
    pub(crate) async fn open_revisions(&self) -> Result<Vec<Revision>, Fault> {
        let mut open = Vec::new();
        for revision in self.find_revisions(doc! {"is_done": false}, 0, 0).await?.into_iter().rev() {
            if self.change_revision(&revision, doc! {"$set": {"confirmed": fastrand::i64(..)}}).await? {
                open.push(revision);
            }
        }
        Ok(open)
    }

    /// A page of the erasures, the latest first, and how many there are.
    pub(crate) async fn erasures(&self, skip: usize, limit: usize) -> Result<(Vec<Revision>, u64), Fault> {
        let total = self.attempt(self.raw(REVISIONS).count_documents(doc! {"retention": null})).await?;
        Ok((self.find_revisions(doc! {"retention": null}, skip, limit).await?, total))
    }

    pub(crate) async fn erasure(&self, number: i64) -> Result<Option<Revision>, Fault> {
        Ok(self.find_revisions(doc! {"_id": number, "retention": null}, 0, 1).await?.pop())
    }

    /// The last that applied a retention.
    pub(crate) async fn last_application(&self) -> Result<Option<Revision>, Fault> {
        Ok(self.find_revisions(doc! {"retention": {"$ne": null}}, 0, 1).await?.pop())
    }

    /// The time of processing and the key of each message of an erasure. There are none once that is done.
    pub(crate) async fn chosen_by(&self, number: i64) -> Result<Vec<(i64, StorageKey)>, Fault> {
        let found = self.attempt(self.raw(REVISIONS).find_one(doc! {"_id": number})).await?;
        let bytes = found.as_ref().and_then(|it| it.get_binary("chosen").ok()).map_or(&[][..], |it| it.bytes);
        let read = |bytes: &[u8; CHOSEN_LENGTH]| {
            let (time, key) = bytes.split_first_chunk()?;
            Some((i64::from_be_bytes(*time), StorageKey(key.try_into().ok()?)))
        };
        Ok(bytes.as_chunks().0.iter().filter_map(read).collect())
    }

    /// Keeps any later copy of an erasure's messages from being stored.
    pub(crate) async fn remember_chosen(&self, number: i64) -> Result<(), Fault> {
        let Some(erasure) = self.erasure(number).await? else { return Ok(()) };
        let keys: Vec<_> = self.chosen_by(number).await?.into_iter().map(|(_, key)| key).collect();
        self.remember_erased(&keys, Ticks::new(erasure.remembered_until)).await
    }

    pub(crate) async fn note_scan(&self, revision: &Revision) -> Result<(), Fault> {
        let scan = mongodb::bson::serialize_to_document(&revision.scan)?;
        self.change_revision(revision, doc! {"$set": scan}).await.map(drop)
    }

    pub(crate) async fn finish_revision(&self, revision: &Revision) -> Result<(), Fault> {
        let forgotten = doc! {"query": "", "chosen": "", "last_saga_change": "", "last_failed_import": ""};
        // Another worker's clock may have accepted it.
        let done_at = Ticks::now().count().max(revision.accepted_at);
        let update = doc! {"$set": {"is_done": true, "done_at": done_at}, "$unset": forgotten};
        self.change_revision(revision, update).await.map(drop)
    }

    async fn change_revision(&self, revision: &Revision, update: Document) -> Result<bool, Fault> {
        Ok(self.attempt(self.raw(REVISIONS).update_one(revision.itself(), update)).await?.matched_count == 1)
    }

    /// The latest first. A limit of 0 is none.
    async fn find_revisions(&self, filter: Document, skip: usize, limit: usize) -> Result<Vec<Revision>, Fault> {
        let all = self.raw(REVISIONS).clone_with_type();
        let find = all.find(filter).projection(doc! {"chosen": 0}).sort(doc! {"_id": -1});
        self.attempt(async { find.skip(skip as u64).limit(limit as i64).await?.try_collect().await }).await
    }
}
