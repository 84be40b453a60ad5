//! Reads the pages of splits through a cache.

use std::{collections::HashMap, io, sync::Arc};

use quick_cache::{OptionsBuilder, Weighter, sync::Cache};
use tantivy::directory::OwnedBytes;
use twox_hash::XxHash3_64;
use zstd::bulk::Decompressor;

use crate::page_store::{PageStore, StoredPage};

pub const PAGE: usize = 32 << 10;
pub(crate) const PAGES_AT_ONCE: usize = 32;

/// A split, one of its files, and a page of that.
pub type PageId = (Arc<str>, u8, usize);

pub(crate) fn document_id((split, file, page): &PageId) -> String {
    format!("{split}/{file}/{page}")
}

#[derive(Clone)]
pub(crate) struct PageWeighter;

impl Weighter<PageId, OwnedBytes> for PageWeighter {
    fn weight(&self, _: &PageId, page: &OwnedBytes) -> u64 {
        page.len() as u64 + 200
    }
}

/// A segment's block takes up to 2 MiB. It has to fit a shard, and by default a node with more cores gets smaller ones.
/// It also has to stay until it is asked for again, so more room than by default is left for what is new.
#[expect(clippy::expect_used, reason = "the options are constant")]
fn cache_of(size: u64) -> Cache<PageId, OwnedBytes, PageWeighter> {
    let mut options = OptionsBuilder::new();
    options.shards(1).hot_allocation(0.8).estimated_items_capacity((size as usize / PAGE).clamp(1, 1 << 16));
    let options = options.weight_capacity(size).build().expect("only a missing capacity is refused");
    Cache::with_options(options, PageWeighter, Default::default(), Default::default())
}

/// The pages of every split, and the cache that the chunks of segments share with them.
pub struct Pages {
    pub(crate) store: Arc<dyn PageStore>,
    pub(crate) cache: Cache<PageId, OwnedBytes, PageWeighter>,
    /// Splits of which a page was missing or altered.
    broken: Cache<Arc<str>, ()>,
    pub(crate) on_read: Box<dyn Fn(usize) + Send + Sync>,
}

impl Pages {
    /// `on_read` is told the size of all that is read past the cache.
    pub fn new(store: Arc<dyn PageStore>, cache_size: u64, on_read: impl Fn(usize) + Send + Sync + 'static) -> Self {
        Self { store, cache: cache_of(cache_size), broken: Cache::new(1000), on_read: Box::new(on_read) }
    }

    /// How much the cache holds now.
    pub fn cached_bytes(&self) -> u64 {
        self.cache.weight()
    }

    /// Whether a page of this split has turned out to be missing or altered.
    pub fn is_broken(&self, split: &str) -> bool {
        self.broken.contains_key(split)
    }

    /// These pages, from the cache or in one request. Only with `keep` do they enter the cache.
    pub(crate) fn get(&self, ids: &[PageId], keep: bool) -> io::Result<Vec<OwnedBytes>> {
        let cached: Vec<_> = ids.iter().map(|id| self.cache.get(id)).collect();
        let missing: Vec<_> =
            ids.iter().zip(&cached).filter(|(_, page)| page.is_none()).map(|(id, _)| document_id(id)).collect();
        let fetched = if missing.is_empty() { HashMap::new() } else { self.fetch(missing)? };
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
    fn fetch(&self, ids: Vec<String>) -> io::Result<HashMap<String, OwnedBytes>> {
        let mut decompressor = Decompressor::new()?;
        let intact = |page: StoredPage| {
            let bytes = decompressor.decompress(&page.compressed, PAGE).ok()?;
            (self.on_read)(bytes.len());
            (page.checksum == checksum(&bytes)).then(|| (page.id, OwnedBytes::new(bytes)))
        };
        Ok(self.store.fetch(ids)?.into_iter().filter_map(intact).collect())
    }
}

pub(crate) fn checksum(bytes: &[u8]) -> i64 {
    XxHash3_64::oneshot(bytes).cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_keeps_the_blocks_of_a_record_that_has_just_been_read() {
        let (cache, id) = (cache_of(16 << 20), |number| (Arc::from("segment"), 0, number));
        (0..1000).for_each(|number| cache.insert(id(number), OwnedBytes::new(vec![0; PAGE])));
        let blocks = [(1000, 1 << 20), (1001, 2 << 20)];
        blocks.into_iter().for_each(|(number, size)| cache.insert(id(number), OwnedBytes::new(vec![0; size])));
        assert_eq!(blocks.map(|(number, _)| cache.contains_key(&id(number))), [true; 2]);
    }
}
