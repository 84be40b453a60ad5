//! Turns an expression into a MongoDB filter, as far as the documents hold what it asks about.

use auditorium_split::{Label, Number};
use mongodb::bson::{Document, doc};

use super::{filter::phrase_pattern, layout::*};
use crate::search::{
    Sort, Unanswerable,
    language::{Expression, Field, IdKind},
    name_hash, sortable,
    terms::{Search, Term},
};

/// An expression in two parts, both of which must hold.
#[derive(Default)]
pub struct Translation {
    /// Some words of which one must match, for the text index.
    pub search: Option<Search>,
    pub filter: Document,
    /// Whether the filter looks at words too.
    pub has_words: bool,
    /// Whether the index of ids serves it.
    pub has_id: bool,
}

pub fn unsupported(what: &str) -> Unanswerable {
    Unanswerable::Unsupported(format!(
        "{what} needs SearchEngine=Worker; the engines Database and None cannot answer it"
    ))
}

pub fn translate(expression: &Expression) -> Result<Translation, Unanswerable> {
    let mut parts = expression.conjuncts();
    // The longest word is likely to be the rarest.
    let searches = parts.iter().enumerate().filter_map(|(place, part)| Some((place, any_word(part)?)));
    let search =
        searches.max_by_key(|(_, terms)| terms.iter().map(|term| term.text.len()).min()).map(|(place, terms)| {
            parts.remove(place);
            Search { text: Vec::from_iter(terms.iter().map(|term| term.text.as_str())).join(" "), terms }
        });
    let has_id = parts.iter().any(|part| matches!(part, Expression::Id(_, spellings) if !spellings.is_empty()));
    let has_words = parts.iter().flat_map(|part| part.clauses()).any(|it| matches!(it, Expression::Words(_)));
    Ok(Translation { search, filter: joined("$and", parts)?, has_words, has_id })
}

fn any_word(expression: &Expression) -> Option<Vec<Term>> {
    match expression {
        Expression::Words(terms) => Some(terms.clone()),
        Expression::Any(parts) => parts.iter().map(any_word).collect::<Option<Vec<_>>>().map(|terms| terms.concat()),
        _ => None,
    }
}

fn joined<'a>(operator: &str, parts: impl IntoIterator<Item = &'a Expression>) -> Result<Document, Unanswerable> {
    let filters = parts.into_iter().map(filter).collect::<Result<Vec<_>, _>>()?;
    Ok(if filters.is_empty() {
        Document::new()
    } else {
        doc! {operator: filters}
    })
}

fn filter(expression: &Expression) -> Result<Document, Unanswerable> {
    let refused = |field: Field| unsupported(&format!("the field {}", field.name()));
    Ok(match expression {
        Expression::All(parts) => joined("$and", parts)?,
        Expression::Any(parts) => joined("$or", parts)?,
        Expression::Not(inner) => joined("$nor", [&**inner])?,
        Expression::Words(terms) if terms.iter().any(Term::is_open) => return Err(unsupported("a word with *")),
        Expression::Words(terms) => doc! {WORDS: {"$regex": phrase_pattern(terms)}},
        Expression::Name(label @ (Label::Endpoint | Label::Sender), pattern) => {
            let name = pattern.exact().ok_or_else(|| unsupported("a name with *"))?;
            doc! {if *label == Label::Sender { SENDER } else { ENDPOINT }: name_hash(name)}
        }
        Expression::Id(IdKind::Message | IdKind::Conversation, spellings) if spellings.is_empty() => {
            return Err(unsupported("an id of *"));
        }
        Expression::Id(IdKind::Message, spellings) => {
            let ids = Vec::from_iter(spellings.iter().map(|id| sortable(id)));
            doc! {IDS: id_hash(&spellings[0]), sort_field(Sort::MessageId): {"$in": ids}}
        }
        Expression::Id(IdKind::Conversation, spellings) => {
            let hashes = Vec::from_iter(spellings.iter().map(|id| name_hash(id)));
            doc! {IDS: id_hash(&spellings[0]), CONVERSATION: {"$in": hashes}}
        }
        Expression::Retried(is_retried) => doc! {sort_field(Sort::Status): i64::from(*is_retried)},
        Expression::System(is_system) => doc! {IS_SYSTEM: is_system},
        Expression::Duration(column, range) => {
            let sort = match column {
                Number::CriticalTime => Sort::CriticalTime,
                Number::DeliveryTime => Sort::DeliveryTime,
                _ => Sort::ProcessingTime,
            };
            doc! {sort_field(sort): {"$gte": range.start(), "$lte": range.end()}}
        }
        Expression::Name(label, _) => return Err(refused(Field::Name(*label))),
        Expression::Id(kind, _) => return Err(refused(Field::Id(*kind))),
        Expression::Size(_) => return Err(refused(Field::Size)),
        Expression::Header(..) => return Err(refused(Field::Header(String::new()))),
        Expression::Body(..) => return Err(refused(Field::Body(Vec::new()))),
    })
}
