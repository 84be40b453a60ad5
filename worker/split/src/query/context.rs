//! What queries leave for those that follow. Splits never change, so a query that comes again reads only the new ones.

use std::{io, sync::Arc};

use quick_cache::{Weighter, sync::Cache};

use super::{ranking::LeafResult, request::SplitQuery};
use crate::{cache::cache_of, metadata::SplitMetadata, open::OpenSplit, pages::Pages};

/// A split's id, and a query.
type LeafKey = (String, Arc<SplitQuery>);

#[derive(Clone)]
pub(super) struct MemoryWeighter;

impl Weighter<String, Arc<OpenSplit>> for MemoryWeighter {
    fn weight(&self, _: &String, split: &Arc<OpenSplit>) -> u64 {
        split.size as u64
    }
}

impl Weighter<LeafKey, Arc<LeafResult>> for MemoryWeighter {
    fn weight(&self, (split, query): &LeafKey, result: &Arc<LeafResult>) -> u64 {
        (split.len() + query.size() + result.size() + 200) as u64
    }
}

/// The caches that all queries share: the splits that are open, and what was found in each.
pub struct SearcherContext {
    pages: Arc<Pages>,
    open_splits: Cache<String, Arc<OpenSplit>, MemoryWeighter>,
    pub(super) leaf_results: Cache<LeafKey, Arc<LeafResult>, MemoryWeighter>,
}

impl SearcherContext {
    /// One that holds at most `size` bytes, beside the cache of `pages`.
    pub fn new(pages: Arc<Pages>, size: u64) -> Self {
        let (for_splits, for_results) = (size - size / 4, size / 4);
        Self {
            pages,
            open_splits: cache_of(for_splits, for_splits >> 18, MemoryWeighter),
            leaf_results: cache_of(for_results, for_results >> 9, MemoryWeighter),
        }
    }

    /// How much it holds now.
    pub fn cached_bytes(&self) -> u64 {
        self.open_splits.weight() + self.leaf_results.weight()
    }

    pub(super) fn open(&self, split: &SplitMetadata) -> io::Result<Arc<OpenSplit>> {
        let open = || OpenSplit::open(split, &self.pages).map(Arc::new);
        self.open_splits.get_or_insert_with(&split.id, open).map_err(io::Error::other)
    }
}
