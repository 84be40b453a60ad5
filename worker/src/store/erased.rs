//! Remembers erased messages by hashes of their keys, so that no later copy is stored.
//!
//! `meta` has the latest time that any such key has. A new message is later, so ingestion seldom has to look.

use std::{collections::HashMap, sync::atomic::Ordering};

use futures::TryStreamExt;
use mongodb::bson::{Binary, RawDocumentBuf, doc, rawdoc};
use sha2::{Digest, Sha256};

use super::{
    Index, Outcome, Store,
    collection::META,
    document::{binary, date, number},
};
use crate::{
    message::{ids::StorageKey, time::Ticks},
    monitor::{Fault, Reason},
};

const ERASED: &str = "erased";
const KEYS_AT_ONCE: usize = 1000;

fn hash(key: &StorageKey) -> Binary {
    binary(&Sha256::digest(key.0)[..16])
}

impl Store {
    /// To be called before keys up to this time are remembered.
    pub(crate) async fn prepare_to_erase(&self, through: Ticks) -> Result<(), Fault> {
        self.ensure(ERASED, &[Index::expiry()]).await?;
        let (meta, raise) = (self.raw(META), doc! {"$max": {"through": through.count()}});
        self.attempt(meta.update_one(doc! {"_id": ERASED}, raise).upsert(true)).await?;
        self.look_for_erasures().await.map(drop)
    }

    /// Learns of the erasures that other workers have accepted. Returns whether there has been any revision.
    pub(crate) async fn look_for_erasures(&self) -> Result<bool, Fault> {
        let note = self.attempt(self.raw(META).find_one(doc! {"_id": ERASED})).await?;
        let raise = |note: RawDocumentBuf| self.erased_through.fetch_max(number(&note, "through"), Ordering::Relaxed);
        Ok(note.map(raise).is_some())
    }

    /// False if no key with this time has been erased.
    pub(crate) fn may_be_erased(&self, time: Ticks) -> bool {
        time.count() <= self.erased_through.load(Ordering::Relaxed)
    }

    /// Those of these keys that have been erased.
    pub(crate) async fn erased_among(&self, keys: &[StorageKey]) -> Result<Vec<StorageKey>, Fault> {
        let old: Vec<_> = keys.iter().copied().filter(|key| self.may_be_erased(key.parts().0)).collect();
        let mut erased = Vec::new();
        for keys in old.chunks(KEYS_AT_ONCE) {
            let by_hash: HashMap<_, _> = keys.iter().map(|key| (hash(key).bytes, *key)).collect();
            let (all, hashes) = (self.raw(ERASED), Vec::from_iter(by_hash.keys().map(|hash| binary(&hash[..]))));
            let found: Vec<_> =
                self.attempt(async { all.find(doc! {"_id": {"$in": hashes}}).await?.try_collect().await }).await?;
            erased.extend(found.iter().filter_map(|it| by_hash.get(it.get_binary("_id").ok()?.bytes)));
        }
        Ok(erased)
    }

    /// The same, however long the database is down.
    pub(crate) async fn await_erased_among(&self, keys: &[StorageKey]) -> Vec<StorageKey> {
        self.monitor.insist(self.component, || self.erased_among(keys)).await
    }

    pub(crate) async fn remember_erased(&self, keys: &[StorageKey], until: Ticks) -> Result<(), Fault> {
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let documents: Vec<_> = keys.iter().map(|key| rawdoc! {"_id": hash(key), "x": date(until)}).collect();
            for outcome in self.insert_all(ERASED, &documents).await {
                if let Outcome::Refused(cause) = outcome {
                    return Err(Fault::new(Reason::Error, format_args!("cannot remember what is erased: {cause}")));
                }
            }
        }
        Ok(())
    }

    /// For when the retention has grown.
    pub(crate) async fn remember_erased_until(&self, until: Ticks) -> Result<(), Fault> {
        self.attempt(self.raw(ERASED).update_many(doc! {}, doc! {"$max": {"x": date(until)}})).await.map(drop)
    }
}
