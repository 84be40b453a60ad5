//! Finds sealed records by their keys: for an answer, and to tell a late duplicate from a new message.

use std::{collections::HashSet, sync::Arc};

use auditorium_split::{Key, Segment};
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};

use super::{
    SplitEngine,
    archive::{Catalogue, CatalogueCache, record, unreadable},
    ledger::Ledger,
};
use crate::{
    message::{ids::StorageKey, record::Record, time::Ticks},
    monitor::{Component, Fault},
    search::{Sealed, SealedRecords},
    store::Deadline,
};

const SEGMENTS_AT_ONCE: usize = 8;
/// For each segment that is read, a compressed block and the records taken from it; and one block unpacked.
const WORKING_BYTES: usize = 5 << 20;

fn candidates(catalogue: &Catalogue, keys: impl Iterator<Item = Key>, now: Ticks) -> Vec<(Arc<Segment>, Vec<Key>)> {
    let mut keys: Vec<_> = keys.collect();
    keys.sort_unstable();
    keys.dedup();
    catalogue.candidates(&keys, now)
}

impl SplitEngine {
    /// Those of these keys that a segment has. It reads nothing for keys that are newer than all segments.
    pub(super) async fn sealed_among(&self, mut catalogue: Arc<Catalogue>, keys: &[Key]) -> HashSet<Key> {
        loop {
            let candidates = candidates(&catalogue, keys.iter().copied(), Ticks::now().before(self.clock_allowance()));
            let held = self.monitor.insist(Component::Indexing, || held_in(&candidates)).await;
            if candidates.iter().all(|(segment, _)| segment.damage().is_none()) {
                return held;
            }
            // A segment that seems damaged may have been replaced, and deleted.
            let (manifest, present) = self.await_catalogue().await;
            if catalogue.is_of(&manifest) {
                return held;
            }
            catalogue = present;
        }
    }
}

async fn held_in(candidates: &[(Arc<Segment>, Vec<Key>)]) -> Result<HashSet<Key>, Fault> {
    let lookups: Vec<_> = candidates.iter().map(|(segment, keys)| segment.held(keys)).collect();
    let held: Vec<_> =
        stream::iter(lookups).buffer_unordered(SEGMENTS_AT_ONCE).try_collect().await.map_err(unreadable)?;
    Ok(held.into_iter().flatten().collect())
}

/// Some keys, by the segments that may have them.
struct Lookup(Vec<(Arc<Segment>, Vec<Key>)>);

/// As [`Engine::sealed`](crate::search::Engine::sealed).
pub async fn look_up(
    cache: &CatalogueCache,
    ledger: &dyn Ledger,
    keys: &[StorageKey],
    as_of_now: Option<Deadline>,
) -> Result<Option<Sealed>, Fault> {
    let catalogue = match as_of_now {
        Some(deadline) => cache.current(ledger, deadline).await?.1,
        None => cache.latest(),
    };
    let candidates = candidates(&catalogue, keys.iter().map(|key| key.0), Ticks::now());
    Ok((!candidates.is_empty()).then(|| Box::new(Lookup(candidates)) as _))
}

#[async_trait::async_trait]
impl SealedRecords for Lookup {
    fn working_bytes(&self) -> usize {
        WORKING_BYTES
    }

    fn without_bodies(&self) -> BoxStream<'_, Result<Record, Fault>> {
        let each: Vec<_> = self.0.iter().map(|(segment, keys)| segment.heads(keys.clone())).collect();
        let blocks = stream::iter(each).flatten_unordered(SEGMENTS_AT_ONCE).map_err(unreadable);
        blocks.map_ok(|block| stream::iter(block.into_iter().map(record::decode))).try_flatten().boxed()
    }

    fn with_bodies(&self) -> BoxStream<'_, Result<Record, Fault>> {
        let each: Vec<_> = self.0.iter().map(|(segment, keys)| segment.records(keys.clone())).collect();
        let blocks = stream::iter(each).flatten().map_err(unreadable);
        blocks.map_ok(|block| stream::iter(block.into_iter().map(record::decode))).try_flatten().boxed()
    }

    async fn first_with_body(&self) -> Result<Option<Record>, Fault> {
        for (segment, keys) in &self.0 {
            if let Some(sealed) = segment.record(keys[0]).await.map_err(unreadable)? {
                return record::decode(sealed).map(Some);
            }
        }
        Ok(None)
    }
}
