//! Finds the rows of one segment that have a tag or a phrase.

use std::io;

use memchr::memmem::Finder;

use super::{CHUNKS_AT_ONCE, SegmentSearcher};
use crate::{
    columns::{Column, Value},
    query::{
        request::{MOST_EXPANSIONS, Pattern, STARTS_AT_ONCE, too_many_expansions},
        rows::Rows,
    },
    segment::{
        chunk::{Extent, damaged},
        dictionary::{BlockReader, Lists, TAG_PREFIX, blocks_between, tag_term},
        postings::{Occurrence, occurrences_in, rows_in},
        zones::Bounds,
    },
};

/// The lists of each term that one token of a phrase stands for.
type Slot = Vec<Lists<Vec<u8>>>;

/// Which terms are wanted.
#[derive(Clone, Copy)]
enum Terms<'a> {
    Tag(u64),
    Fitting(&'a Pattern),
}

impl SegmentSearcher<'_> {
    /// Gives `take` each of `rows` that is in one of these zones, with its value.
    pub(super) async fn each_value(
        &self,
        column: Column,
        zones: &[usize],
        bounds: &[Bounds],
        rows: &Rows,
        mut take: impl FnMut(u32, Value),
    ) -> io::Result<()> {
        let has_rows = |&zone: &usize| rows.count_within(self.segment.rows_of(zone)) > 0;
        for zones in Vec::from_iter(zones.iter().copied().filter(has_rows)).chunks(CHUNKS_AT_ONCE) {
            self.searcher.check_cancelled()?;
            for decoded in self.segment.values_in(column, zones, bounds).await? {
                let (zone, values) = decoded?;
                let in_zone = self.segment.rows_of(zone).map(|row| row as u32).zip(values);
                in_zone.filter(|(row, _)| rows.contains(*row)).for_each(|(row, value)| take(row, value));
            }
        }
        Ok(())
    }

    pub(super) async fn rows_with_tag(&self, tag: u64) -> io::Result<Rows> {
        let mut rows = Rows::none(self.segment.metadata.rows);
        self.add_rows(Terms::Tag(tag), &mut rows).await.map(|()| rows)
    }

    async fn add_rows(&self, terms: Terms<'_>, rows: &mut Rows) -> io::Result<()> {
        let mut apart = Vec::new();
        let take = |lists: Lists<&[u8]>| {
            match lists {
                Lists::Inline([list, _]) => rows_in(list).for_each(|row| rows.insert(row)),
                Lists::Apart([list, _]) => apart.push(list),
            }
            Ok(())
        };
        self.each_term(terms, take).await?;
        for extents in apart.chunks(CHUNKS_AT_ONCE) {
            self.searcher.check_cancelled()?;
            for chunk in self.segment.chunks(extents, apart.len() == 1).await? {
                rows_in(&chunk.numbers()?).for_each(|row| rows.insert(row));
            }
        }
        Ok(())
    }

    async fn each_term(
        &self,
        terms: Terms<'_>,
        mut take: impl FnMut(Lists<&[u8]>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.searcher.check_cancelled()?;
        let (low, end) = match terms {
            Terms::Tag(tag) => (tag_term(tag).to_vec(), 0),
            Terms::Fitting(Pattern { open_start: true, .. }) => (Vec::new(), TAG_PREFIX),
            Terms::Fitting(Pattern { text, open_end, .. }) => {
                (text.as_bytes().into(), if *open_end { TAG_PREFIX } else { 0 })
            }
        };
        let high = [&low[..], &[end]].concat();
        let finder =
            if let Terms::Fitting(pattern) = terms { Some((Finder::new(&pattern.text), pattern)) } else { None };
        // The finder is the quicker test, and spares nearly every term the other.
        let fits = |term: &[u8]| {
            finder.as_ref().is_none_or(|(finder, pattern)| {
                finder.find(term).is_some() && str::from_utf8(term).is_ok_and(|token| pattern.fits(token))
            })
        };
        let blocks: Vec<Extent> = {
            let index = self.segment.chunk(self.segment.metadata.term_index, true).await?;
            blocks_between(&index.value::<Vec<_>>()?, &low, &high).collect()
        };
        for extents in blocks.chunks(CHUNKS_AT_ONCE) {
            self.searcher.check_cancelled()?;
            // A scan would push all else out of the cache.
            for block in self.segment.chunks(extents, blocks.len() <= 2).await? {
                let mut block = BlockReader::new(&block)?;
                while block.advance()? && block.term < high {
                    // On some processors, comparing with an empty `Vec` takes longer than all else that is done here.
                    if (low.is_empty() || block.term >= low) && fits(&block.term) {
                        take(block.lists()?)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes the places of the rarest token, and keeps those around which the others stand.
    pub(super) async fn add_rows_with_phrase(&self, phrase: &[Pattern], rows: &mut Rows) -> io::Result<()> {
        if let [pattern] = phrase {
            return self.add_rows(Terms::Fitting(pattern), rows).await;
        }
        let has_wildcard = phrase.iter().any(|pattern| pattern.open_start || pattern.open_end);
        let early_turn = if has_wildcard { Some(self.positions.lock().await) } else { None };
        let mut slots = Vec::new();
        for (offset, pattern) in (0..).zip(phrase) {
            let slot = self.slot(pattern).await?;
            if slot.is_empty() {
                return Ok(());
            }
            slots.push((offset, slot));
        }
        slots.sort_by_cached_key(|(_, slot)| slot.iter().map(Lists::weight).sum::<usize>());
        let Some(((offset, rarest), others)) = slots.split_first() else { return Ok(()) };

        let _turn = if let Some(turn) = early_turn { turn } else { self.positions.lock().await };
        let mut starts = Vec::new();
        for lists in rarest {
            let [list, positions] = self.load(lists).await?;
            for (row, position) in occurrences_in(&list, &positions) {
                starts.extend(position.checked_sub(*offset).map(|start| (row, start)));
                if starts.len() >= STARTS_AT_ONCE {
                    self.settle(&mut starts, others, rows).await?;
                }
            }
        }
        self.settle(&mut starts, others, rows).await
    }

    async fn slot(&self, pattern: &Pattern) -> io::Result<Slot> {
        let mut slot = Vec::new();
        let take = |lists: Lists<&[u8]>| {
            slot.push(match lists {
                Lists::Inline(lists) => Lists::Inline(lists.map(Vec::from)),
                Lists::Apart(extents) => Lists::Apart(extents),
            });
            if slot.len() > MOST_EXPANSIONS { Err(too_many_expansions()) } else { Ok(()) }
        };
        self.each_term(Terms::Fitting(pattern), take).await.map(|()| slot)
    }

    async fn load(&self, lists: &Lists<Vec<u8>>) -> io::Result<[Vec<u8>; 2]> {
        match lists {
            Lists::Inline(lists) => Ok(lists.clone()),
            Lists::Apart(extents) => {
                self.searcher.check_cancelled()?;
                let [rows, positions] = self.segment.chunks(extents, false).await?.try_into().map_err(|_| damaged())?;
                Ok([rows.numbers()?, positions.numbers()?])
            }
        }
    }

    /// Adds the rows of those `starts` that have a term of each slot at its offset, and empties `starts`.
    async fn settle(&self, starts: &mut Vec<Occurrence>, slots: &[(u32, Slot)], rows: &mut Rows) -> io::Result<()> {
        starts.sort_unstable();
        starts.dedup();
        for (offset, slot) in slots {
            let mut is_followed = vec![false; starts.len()];
            for lists in slot.iter().take_while(|_| !starts.is_empty()) {
                let ([list, positions], mut next) = (self.load(lists).await?, 0);
                let as_start = |(row, position): Occurrence| Some((row, position.checked_sub(*offset)?));
                for start in occurrences_in(&list, &positions).filter_map(as_start) {
                    next += count_below(&starts[next..], start);
                    match starts.get(next) {
                        Some(&found) => is_followed[next] |= found == start,
                        None => break,
                    }
                }
            }
            let mut is_followed = is_followed.into_iter();
            starts.retain(|_| is_followed.next() == Some(true));
        }
        starts.drain(..).for_each(|(row, _)| rows.insert(row));
        Ok(())
    }
}

/// The answer is mostly small, so it looks near the start first.
fn count_below(sorted: &[Occurrence], bound: Occurrence) -> usize {
    let near = &sorted[..sorted.len().min(4)];
    near.iter().position(|&it| it >= bound).unwrap_or_else(|| sorted.partition_point(|&it| it < bound))
}
