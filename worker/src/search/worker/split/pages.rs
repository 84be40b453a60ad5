//! A split's files as pages in the database. Reading and writing block, as tantivy does, so they run off the runtime.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use futures::TryStreamExt;
use mongodb::bson::{RawDocumentBuf, doc};
use quick_cache::{Weighter, sync::Cache};
use tantivy::directory::OwnedBytes;
use tokio::runtime::Handle;
use twox_hash::XxHash3_64;
use zstd::bulk::Decompressor;

use crate::{
    monitor::{Fault, Monitor, Reason},
    store::{Index, Outcome, Store},
};

pub const PAGE: usize = 32 << 10;
pub(super) const PAGES: &str = "index_pages";
/// One document for each split that has pages, so that they can be listed.
pub(super) const STORED: &str = "index_splits";
pub(super) const PAGES_AT_ONCE: usize = 32;
const READ_TIME: Duration = Duration::from_secs(20);

/// A split, one of its files, and a page of that.
pub type PageId = (Arc<str>, u8, usize);

pub(super) fn document_id((split, file, page): &PageId) -> String {
    format!("{split}/{file}/{page}")
}

#[derive(Clone)]
struct BySize;

impl Weighter<PageId, OwnedBytes> for BySize {
    fn weight(&self, _: &PageId, page: &OwnedBytes) -> u64 {
        page.len() as u64 + 200
    }
}

/// The pages of every split.
pub struct Pages {
    store: Store,
    cache: Cache<PageId, OwnedBytes, BySize>,
    /// Splits of which a page was missing or altered.
    broken: Cache<Arc<str>, ()>,
    runtime: Handle,
    monitor: Arc<Monitor>,
}

impl Pages {
    pub async fn open(store: Store, cache_size: u64, monitor: Arc<Monitor>) -> Result<Self, Fault> {
        for collection in [PAGES, STORED] {
            store.ensure_with(None, collection, &[Index::expiry()]).await?;
        }
        let cache = Cache::with_weighter((cache_size as usize / PAGE).clamp(1, 1 << 16), cache_size, BySize);
        Ok(Self { store, cache, broken: Cache::new(1000), runtime: Handle::current(), monitor })
    }

    pub fn cached_bytes(&self) -> u64 {
        self.cache.weight()
    }

    pub fn is_broken(&self, split: &str) -> bool {
        self.broken.contains_key(split)
    }

    /// The splits that have pages.
    pub async fn stored_splits(&self) -> Vec<String> {
        let stored = self.store.raw(STORED);
        let found: Vec<RawDocumentBuf> =
            self.store.insist(|| async { stored.find(doc! {}).await?.try_collect().await }).await;
        found.iter().filter_map(|split| Some(split.get_str("_id").ok()?.to_owned())).collect()
    }

    pub async fn delete(&self, split: &str) {
        let (pages, stored) = (self.store.raw(PAGES), self.store.raw(STORED));
        // `0` follows `/`.
        self.store
            .insist(|| pages.delete_many(doc! {"_id": {"$gt": format!("{split}/"), "$lt": format!("{split}0")}}))
            .await;
        self.store.insist(|| stored.delete_one(doc! {"_id": split})).await;
    }

    /// These pages, from the cache or in one request. Only with `keep` do they enter the cache.
    pub fn get(&self, ids: &[PageId], keep: bool) -> io::Result<Vec<OwnedBytes>> {
        let cached: Vec<_> = ids.iter().map(|id| self.cache.get(id)).collect();
        let missing: Vec<_> =
            ids.iter().zip(&cached).filter(|(_, page)| page.is_none()).map(|(id, _)| document_id(id)).collect();
        let fetched = if missing.is_empty() {
            HashMap::new()
        } else {
            self.runtime.block_on(self.fetch(missing)).map_err(io::Error::other)?
        };
        let page = |(id, cached): (&PageId, Option<OwnedBytes>)| {
            let fresh = || {
                fetched.get(&document_id(id)).cloned().inspect(|page| {
                    if keep {
                        self.cache.insert(id.clone(), page.clone())
                    }
                })
            };
            cached.or_else(fresh).ok_or_else(|| {
                self.broken.insert(id.0.clone(), ());
                io::Error::other(format!("page {} of the index is missing or damaged", document_id(id)))
            })
        };
        ids.iter().zip(cached).map(page).collect()
    }

    /// Leaves out a page whose checksum is wrong.
    async fn fetch(&self, ids: Vec<String>) -> Result<HashMap<String, OwnedBytes>, Fault> {
        let pages = self.store.for_queries(PAGES);
        let find = async { pages.find(doc! {"_id": {"$in": ids}}).max_time(READ_TIME).await?.try_collect().await };
        let found: Vec<RawDocumentBuf> = self.store.attempt(find).await?;
        let mut decompressor = Decompressor::new().map_err(|error| Fault::new(Reason::Error, error))?;
        let intact = |page: &RawDocumentBuf| {
            let bytes = decompressor.decompress(page.get_binary("d").ok()?.bytes, PAGE).ok()?;
            self.monitor.metrics.index_read_bytes.inc_by(bytes.len() as u64);
            (page.get_i64("c").ok()? == checksum(&bytes))
                .then(|| Some((page.get_str("_id").ok()?.into(), OwnedBytes::new(bytes))))?
        };
        Ok(found.iter().filter_map(intact).collect())
    }

    pub(super) fn insert(&self, collection: &str, documents: &[RawDocumentBuf]) -> io::Result<()> {
        let outcomes = self.runtime.block_on(self.store.insert_all(collection, documents));
        outcomes.into_iter().try_for_each(|outcome| match outcome {
            Outcome::Refused(cause) => Err(io::Error::other(cause)),
            Outcome::Inserted | Outcome::Duplicate => Ok(()),
        })
    }
}

pub(super) fn checksum(bytes: &[u8]) -> i64 {
    XxHash3_64::oneshot(bytes).cast_signed()
}
