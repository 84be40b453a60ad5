//! Keeps the segments covered by a few id filters: small ones for the latest segments, merged into larger ones.

use std::collections::HashSet;

use auditorium_split::{Damage, FilterBuilder, MOST_COVERED};

use super::segment_writer::{SegmentWriter, unwritable};
use crate::{
    message::time::Ticks,
    monitor::Fault,
    search::splits::archive::{Catalogue, Listed, unreadable},
};

/// A search for an id looks into each segment that no filter covers, so there are fewer than this.
const SEGMENTS_IN_A_FILTER: usize = 8;
/// With this many ids, a filter takes no further segment.
const MOST_NEW_IDS: u64 = 4_000_000;
const FILTERS_IN_A_MERGE: usize = 4;

/// What a new filter is made from.
pub struct FilterSources {
    /// Segments, or else filters.
    inputs: Vec<Listed>,
    /// Filters that it takes the place of: its inputs, and those that are of no more use.
    pub replaced: Vec<Listed>,
    /// The ids of the segments that there are.
    live: HashSet<u64>,
}

impl FilterSources {
    /// The next, if one is due. It takes only what `is_available`.
    pub fn next(catalogue: &Catalogue, is_available: impl Fn(&Listed) -> bool, now: Ticks) -> Option<Self> {
        let live: HashSet<_> = catalogue.live(now).map(|listed| listed.segment.id()).collect();
        let size = |filter: &Listed| filter.segment.metadata.covers.iter().filter(|id| live.contains(id)).count();
        let (mut useful, mut replaced): (Vec<_>, Vec<_>) =
            catalogue.filters(now).cloned().partition(|filter| filter.segment.damage().is_none() && size(filter) > 0);
        let covered: HashSet<_> = useful.iter().flat_map(|filter| filter.segment.metadata.covers.clone()).collect();
        let uncovered = catalogue.live(now).filter(|it| !covered.contains(&it.segment.id()) && is_available(it));
        let mut inputs: Vec<_> = uncovered.take(SEGMENTS_IN_A_FILTER).cloned().collect();
        replaced.retain(&is_available);
        if inputs.len() == SEGMENTS_IN_A_FILTER {
            let mut ids = 0;
            let fitting = inputs.iter().take_while(|input| {
                let had_room = ids < MOST_NEW_IDS;
                ids += input.segment.metadata.filtered_terms;
                had_room
            });
            inputs = fitting.cloned().collect();
        } else {
            useful.retain(&is_available);
            useful.sort_by_cached_key(size);
            let first = first_to_merge(&Vec::from_iter(useful.iter().map(size)))?;
            inputs = useful[first..first + FILTERS_IN_A_MERGE].into();
            replaced.extend(inputs.clone());
        }
        Some(Self { inputs, replaced, live })
    }

    pub fn all(&self) -> impl Iterator<Item = &Listed> {
        self.inputs.iter().chain(&self.replaced)
    }

    pub async fn write(&self, writer: &mut SegmentWriter<'_>) -> Result<(), Fault> {
        let (name, place) = writer.begin();
        let mut builder = FilterBuilder::new(name, place).map_err(unwritable)?;
        for input in &self.inputs {
            let added = match input.is_filter() {
                true => builder.add_filter(&input.segment, |id| self.live.contains(&id)).await,
                false => builder.add_segment(&input.segment).await,
            };
            added.inspect_err(|error| _ = input.segment.blame(error, Damage::Index)).map_err(unreadable)?;
        }
        // Which of them it was is not known, and filters are cheap to make again.
        let blame_filters = |error: &_| self.replaced.iter().for_each(|it| _ = it.segment.blame(error, Damage::Index));
        while let Some(parts) = builder.write_block().await.inspect_err(blame_filters).map_err(unreadable)? {
            writer.store(builder.metadata(), parts).await?;
            tokio::task::yield_now().await;
        }
        writer.complete(builder.finish().map_err(unwritable)?).await
    }
}

/// Where those to be merged begin, among these rising sizes. Each must become three times as large.
fn first_to_merge(sizes: &[usize]) -> Option<usize> {
    sizes
        .windows(FILTERS_IN_A_MERGE)
        .position(|parts| (3 * parts[parts.len() - 1]..=MOST_COVERED).contains(&parts.iter().sum()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_filters_cover_many_segments() {
        let (mut sizes, mut most) = (Vec::new(), 0);
        for _ in 0..63 {
            sizes.insert(0, SEGMENTS_IN_A_FILTER);
            while let Some(first) = first_to_merge(&sizes) {
                let merged = sizes.drain(first..first + FILTERS_IN_A_MERGE).sum();
                sizes.insert(sizes.partition_point(|&size| size < merged), merged);
            }
            most = most.max(sizes.len());
        }
        assert!(most <= 10 && sizes.iter().all(|&size| size <= MOST_COVERED), "{most} at most, and {sizes:?}");
    }
}
