//! Leaves out the segments that, as their id filters say, cannot have what a query asks for.

use std::io;

use foldhash::HashSet;
use futures::{StreamExt, TryStreamExt, stream};

use super::SEGMENTS_AT_ONCE;
use crate::{
    query::{
        filter::Filter,
        request::{Pattern, SplitQuery},
    },
    segment::{
        Damage, Segment,
        dictionary::{is_filtered, tag_term},
    },
};

/// Filtered terms, of which each match has at least one.
type Ids = Option<Vec<Vec<u8>>>;

fn required_ids(query: &SplitQuery) -> Ids {
    let of_tags = query.tags.iter().find_map(|&tag| ids_of_tag(tag));
    of_tags.or_else(|| ids_of_phrases(query.phrases.as_ref()?)).or_else(|| ids_of_filter(query.filter.as_ref()?))
}

fn ids_of_tag(tag: u64) -> Ids {
    is_filtered(&tag_term(tag)).then(|| vec![tag_term(tag).into()])
}

/// Of a phrase it takes the longest, which is likely the rarest.
fn ids_of_phrases(phrases: &[Vec<Pattern>]) -> Ids {
    let id_in = |phrase: &Vec<Pattern>| {
        let whole = phrase.iter().filter(|pattern| !pattern.open_start && !pattern.open_end);
        let ids = whole.map(|pattern| pattern.text.as_bytes()).filter(|term| is_filtered(term));
        ids.max_by_key(|term| term.len()).map(Vec::from)
    };
    phrases.iter().map(id_in).collect()
}

fn ids_of_filter(filter: &Filter) -> Ids {
    // One with a digit is likelier to be an id than a long word is.
    let rarity = |ids: &Vec<Vec<u8>>| ids.iter().map(|id| (!id.iter().all(u8::is_ascii_alphabetic), id.len())).min();
    match filter {
        Filter::All(parts) => parts.iter().filter_map(ids_of_filter).max_by_key(rarity),
        Filter::Any(parts) => parts.iter().map(ids_of_filter).collect::<Option<Vec<_>>>().map(|ids| ids.concat()),
        Filter::Phrases(phrases) => ids_of_phrases(phrases),
        Filter::Tag(tag) => ids_of_tag(*tag),
        _ => None,
    }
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
