//! What can be asked of splits, and what answering it costs.

use std::{io, ops::RangeInclusive};

use super::{
    filter::Filter,
    order::{HIT_BYTES, Order, Position},
};
use crate::columns::Column;

/// A page that ends deeper than this many rows is ranked in passes of [`MOST_RANKING_BYTES`].
const DEEP: usize = 2500;
/// The most that the ranking of a deep page holds.
pub const MOST_RANKING_BYTES: usize = 12 << 20;
/// The text that a hit is sorted by, at its longest, with what the allocator adds.
const SORTED_TEXT_BYTES: usize = 272;
/// The tokens that the wildcards of a phrase stand for, and the places at which it may start.
const OPEN_PHRASE_BYTES: usize = 8 << 20;
/// A part of a dictionary.
const WILDCARD_BYTES: usize = 2 << 20;
/// The most tokens that a wildcard at either end of a phrase may stand for in one split or segment.
pub const MOST_EXPANSIONS: usize = 100_000;
/// How many places at which a phrase may start are checked at once.
pub const STARTS_AT_ONCE: usize = 1 << 18;

pub fn too_many_expansions() -> io::Error {
    io::Error::new(io::ErrorKind::QuotaExceeded, "a * in a phrase fits too many words; type more of the word")
}

/// What is asked for. Filters combine with AND.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct SplitQuery {
    /// Only rows with one of these runs of tokens.
    pub phrases: Option<Vec<Vec<Pattern>>>,
    /// Only rows with all of these [hashes of tags](crate::Tag::hash).
    pub tags: Vec<u64>,
    /// Only rows that have this message id, with `true`, or only the others.
    pub message_id: Option<(String, bool)>,
    /// Only rows that were sent in this range.
    pub sent: Option<RangeInclusive<i64>>,
    /// Only rows that were processed in this range.
    pub processed: Option<RangeInclusive<i64>>,
    /// Only rows that pass this.
    pub filter: Option<Filter>,
    /// Leave out system messages.
    pub without_system_messages: bool,
    /// What orders the matches.
    pub order: Order,
    /// The page has only matches that come after this one. The total has the others too.
    pub after: Option<Position>,
    /// The total may be too low, which lets the search end once it has the page.
    pub without_total: bool,
    /// How many matches to pass over.
    pub skip: usize,
    /// The most keys to return.
    pub limit: usize,
}

impl SplitQuery {
    /// About the most memory that answering it takes.
    pub fn working_bytes(&self) -> usize {
        let text = if matches!(self.order.column, Column::Text(_)) { SORTED_TEXT_BYTES } else { 0 };
        let hits = self.depth() * (HIT_BYTES + text);
        // A page near the top is ranked in each split, twice, and then over all.
        let ranking = if self.is_deep() { hits.min(MOST_RANKING_BYTES) } else { 3 * hits };
        let open = self.all_phrases().filter(|phrase| phrase.iter().any(|it| it.open_start || it.open_end));
        let matching = open.map(|phrase| if phrase.len() > 1 { OPEN_PHRASE_BYTES } else { WILDCARD_BYTES });
        ranking + matching.max().unwrap_or(0)
    }

    /// Whether it asks for more than tags and times.
    pub(super) fn looks_at_content(&self) -> bool {
        self.phrases.is_some() || self.message_id.is_some() || self.filter.is_some()
    }

    /// Its own phrases, and those of its filter.
    pub(super) fn all_phrases(&self) -> impl Iterator<Item = &Vec<Pattern>> {
        let leaves = self.filter.iter().flat_map(Filter::leaves);
        let of_filter =
            leaves.filter_map(|leaf| if let Filter::Phrases(phrases) = leaf { Some(phrases) } else { None });
        self.phrases.iter().chain(of_filter).flatten()
    }

    /// How many matches have to be ranked: those on the page, and all before it.
    pub(super) fn depth(&self) -> usize {
        self.skip + self.limit
    }

    pub(super) fn is_deep(&self) -> bool {
        self.depth() > DEEP
    }

    /// About how much memory it holds itself.
    pub(super) fn size(&self) -> usize {
        let patterns = self.phrases.iter().flatten().flatten().map(|it| 2 * size_of::<Pattern>() + it.text.len());
        size_of::<Self>() + patterns.sum::<usize>() + self.message_id.as_ref().map_or(0, |(id, _)| id.len())
    }
}

/// What one token must be.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// In the case of tokens.
    pub text: String,
    /// Anything may come before it.
    pub open_start: bool,
    /// Anything may follow it.
    pub open_end: bool,
}

impl Pattern {
    /// Whether `token` fits.
    pub fn fits(&self, token: &str) -> bool {
        // A very long token is indexed as its start, `#` and a hash, so its end is not known.
        let (known, is_whole) = token.split_once('#').map_or((token, true), |(start, _hash)| (start, false));
        match (self.open_start, self.open_end) {
            _ if token == self.text => true,
            (false, false) => false,
            (false, true) => known.starts_with(&self.text),
            (true, false) => is_whole && known.ends_with(&self.text),
            (true, true) => known.contains(&self.text),
        }
    }
}
