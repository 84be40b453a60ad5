//! Caches that are limited in bytes.

use std::hash::Hash;

use quick_cache::{OptionsBuilder, Weighter, sync::Cache};

/// One for about `items` entries, which weigh at most `bytes` together.
///
/// An entry can take megabytes. It has to fit a shard, and by default a node with more cores gets smaller ones.
/// It also has to stay until it is asked for again, so more room than by default is left for what is new.
#[expect(clippy::expect_used, reason = "only a missing capacity is refused")]
pub fn cache_of<K: Eq + Hash, V: Clone, W: Weighter<K, V> + Clone>(
    bytes: u64,
    items: u64,
    weighter: W,
) -> Cache<K, V, W> {
    let mut options = OptionsBuilder::new();
    options.shards(1).hot_allocation(0.8).estimated_items_capacity(items.clamp(1, 1 << 16) as usize);
    let options = options.weight_capacity(bytes).build().expect("both capacities are given");
    Cache::with_options(options, weighter, Default::default(), Default::default())
}
