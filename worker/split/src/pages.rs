//! Reads the pages of splits through a cache.

use std::{cell::RefCell, collections::HashMap, io, sync::Arc};

use quick_cache::{Weighter, sync::Cache};
use tantivy::directory::OwnedBytes;
use twox_hash::XxHash3_64;
use zstd::bulk::Decompressor;

use crate::{
    cache::cache_of,
    page_store::{PageStore, StoredPage},
};

pub const PAGE: usize = 32 << 10;
pub(crate) const PAGES_AT_ONCE: usize = 32;

thread_local! {
    /// Making one asks the processor for its features, which is slow in a virtual machine, and most reads are small.
    pub(crate) static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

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
        let cache = cache_of(cache_size, cache_size / PAGE as u64, PageWeighter);
        Self { store, cache, broken: Cache::new(1000), on_read: Box::new(on_read) }
    }

    /// How much the cache holds now.
    pub fn cached_bytes(&self) -> u64 {
        self.cache.weight()
    }

    /// Lets the cache hold this much from now on.
    pub fn resize_cache(&self, size: u64) {
        if size != self.cache.capacity() {
            self.cache.set_capacity(size);
        }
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
        let intact = |page: StoredPage| {
            let bytes = DECOMPRESSOR.with_borrow_mut(|it| it.decompress(&page.compressed, PAGE)).ok()?;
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
    use crate::PagesInMemory;

    #[test]
    fn a_full_cache_keeps_the_blocks_of_a_record_that_has_just_been_read() {
        let Pages { cache, .. } = Pages::new(Arc::new(PagesInMemory::default()), 16 << 20, drop);
        let id = |number| (Arc::from("segment"), 0, number);
        (0..1000).for_each(|number| cache.insert(id(number), OwnedBytes::new(vec![0; PAGE])));
        let blocks = [(1000, 1 << 20), (1001, 2 << 20)];
        blocks.into_iter().for_each(|(number, size)| cache.insert(id(number), OwnedBytes::new(vec![0; size])));
        assert_eq!(blocks.map(|(number, _)| cache.contains_key(&id(number))), [true; 2]);
    }
}
