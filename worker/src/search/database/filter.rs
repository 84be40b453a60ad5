//! Turns a query into a MongoDB filter. Only hashes and our own words get into it, never the user's text.

use mongodb::bson::{Document, doc};

use super::layout::*;
use crate::{
    message::{ids::parse_guid, time::Ticks},
    search::{
        IdFilter, Query, Sort, Unanswerable, name_hash, sortable,
        terms::{Search, Term},
    },
    store::document::{EXPIRES_AT, date},
};

/// Everything but the search.
pub fn without_search(query: &Query, now: Ticks) -> Document {
    let mut filter = doc! {EXPIRES_AT.as_str(): {"$gt": date(now)}};
    if query.without_system_messages {
        filter.insert(IS_SYSTEM, false);
    }
    if let Some(endpoint) = &query.endpoint {
        filter.insert(ENDPOINT, name_hash(endpoint));
    }
    if let Some(conversation) = &query.conversation {
        filter.extend(doc! {IDS: id_hash(conversation), CONVERSATION: name_hash(conversation)});
    }
    if let Some(IdFilter { id, is_wanted }) = &query.message_id {
        let comparison = if *is_wanted { "$eq" } else { "$ne" };
        filter.insert(sort_field(Sort::MessageId), doc! {comparison: sortable(id)});
    }
    if let Some(sent) = &query.sent {
        filter.insert(TIME_SENT, doc! {"$gte": sent.start().count(), "$lte": sent.end().count()});
    }
    if let Some(processed) = &query.processed {
        filter.insert(PROCESSED_AT, doc! {"$gte": processed.start().count(), "$lte": processed.end().count()});
    }
    filter
}

/// The text index finds candidates; it would AND phrases, so those are confirmed in the stored words.
pub fn by_text(search: &Search) -> Result<Document, Unanswerable> {
    if search.terms.iter().any(Term::is_open) {
        return Err(Unanswerable::Unsupported(
            "SearchEngine=Database finds only whole words; search without *, or use SearchEngine=Worker".into(),
        ));
    }
    // A phrase's longest token is likely to be its rarest.
    let rarest = search.terms.iter().filter_map(|term| term.tokens.iter().max_by_key(|token| token.len()));
    let mut filter = doc! {"$text": {"$search": words(rarest)}};
    if search.terms.iter().any(|term| term.tokens.len() > 1) {
        filter.insert(WORDS, doc! {"$regex": phrase_pattern(&search.terms)});
    }
    Ok(filter)
}

/// A regular expression that the stored words match if they have any of these terms.
pub fn phrase_pattern(terms: &[Term]) -> String {
    format!("(^| )({}) ", Vec::from_iter(terms.iter().map(|term| words(term.tokens.iter()))).join("|"))
}

fn words<'a>(tokens: impl Iterator<Item = &'a String>) -> String {
    let spelled = tokens.map(|token| {
        let mut word = String::new();
        push_word(&mut word, token);
        word
    });
    spelled.collect::<Vec<_>>().join(" ")
}

/// Looks the search up as message, conversation and saga ids. Also says whether it can be nothing else.
pub fn by_id(search: &Search) -> (Document, bool) {
    let is_guid = |term: &Term| !term.is_open() && parse_guid(&term.text).is_some();
    let are_guids = search.terms.iter().all(is_guid);
    let ids: Vec<i64> = match are_guids {
        true => search.terms.iter().map(|term| id_hash(&term.text)).collect(),
        false => vec![id_hash(search.text.trim_matches('"'))],
    };
    (doc! {IDS: {"$in": ids}}, are_guids)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn phrases_are_confirmed_in_the_words() {
        let filter = by_text(&Search::parse("red \"a Crate\"").unwrap()).unwrap();
        assert_eq!(
            filter,
            doc! {"$text": {"$search": "wred0 wcrate0"}, WORDS: {"$regex": "(^| )(wred0|wa0 wcrate0) "}}
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_search_becomes_an_operator_or_a_pattern(text in r#"[a-zé0-9 "$.()|\\^+?\[-]{0,30}"#) {
            let filter = by_text(&Search::parse(&text).unwrap()).unwrap();
            let pattern = filter.get_document(WORDS).map_or("(^| )() ", |words| words.get_str("$regex").unwrap());
            let words = filter.get_document("$text").unwrap().get_str("$search").unwrap();
            let free = [words, &pattern[6..pattern.len() - 2].replace('|', " ")].concat();
            prop_assert!(free.chars().all(|c| c.is_ascii_alphanumeric() || c == ' '), "{}", filter);
        }
    }
}
