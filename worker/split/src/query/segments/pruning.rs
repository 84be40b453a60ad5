//! Leaves out the segments that, as their id filters say, cannot have what a query asks for.

use std::io;

use foldhash::HashSet;
use futures::{StreamExt, TryStreamExt, stream};

use super::SEGMENTS_AT_ONCE;
use crate::{
    query::request::{Pattern, SplitQuery},
    segment::{
        Damage, Segment,
        dictionary::{is_filtered, tag_term},
    },
};

/// Filtered terms, of which each match has at least one. Of a phrase it takes the longest, which is likely the rarest.
fn required_ids(query: &SplitQuery) -> Option<Vec<Vec<u8>>> {
    let id_in = |phrase: &Vec<Pattern>| {
        let whole = phrase.iter().filter(|pattern| !pattern.open_start && !pattern.open_end);
        let ids = whole.map(|pattern| pattern.text.as_bytes()).filter(|term| is_filtered(term));
        ids.max_by_key(|term| term.len()).map(Vec::from)
    };
    let conversation = query.tags.iter().map(|&tag| tag_term(tag)).find(|term| is_filtered(term));
    conversation.map(|term| vec![term.into()]).or_else(|| query.phrases.as_ref()?.iter().map(id_in).collect())
}

/// The ids of segments that have no match. It asks only the filters that cover several of `wanted`.
pub async fn ruled_out<'a>(
    query: &SplitQuery,
    wanted: impl Iterator<Item = &'a Segment>,
    filters: impl Iterator<Item = &'a Segment>,
) -> io::Result<HashSet<u64>> {
    let Some(terms) = required_ids(query) else { return Ok(HashSet::default()) };
    let wanted: HashSet<_> = wanted.map(Segment::id).collect();
    let is_useful = |filter: &&Segment| {
        filter.damage().is_none() && filter.metadata.covers.iter().filter(|id| wanted.contains(id)).nth(1).is_some()
    };
    let lookups = stream::iter(filters.filter(is_useful)).map(|filter| without_any(filter, &terms));
    Ok(lookups.buffer_unordered(SEGMENTS_AT_ONCE).try_concat().await?.into_iter().collect())
}

/// A damaged filter rules nothing out.
async fn without_any(filter: &Segment, terms: &[Vec<u8>]) -> io::Result<Vec<u64>> {
    let mut without = filter.metadata.covers.clone();
    for term in terms {
        match filter.covered_with(term).await {
            Ok(with) => without.retain(|id| !with.contains(id)),
            Err(error) if filter.blame(&error, Damage::Index) => return Ok(Vec::new()),
            Err(error) => return Err(error),
        }
    }
    Ok(without)
}
