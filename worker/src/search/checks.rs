//! Decides, from a record itself, the clauses for which the index can only name candidates.

use std::ops::RangeBounds;

use super::{
    language::{Condition, Expression, IdKind, decimal},
    members::Document,
    terms::{Pattern, Term},
    text,
    tokens::has_phrase,
};
use crate::message::{fields::Fields, ids::trace_of, record::Record, time::Ticks};

/// One clause, ready for many records.
pub struct Check {
    clause: Expression,
    phrases: Vec<Vec<Pattern>>,
}

impl Check {
    /// `clause` is about an id, the size, a header or the body. No record passes any other.
    pub fn new(clause: &Expression) -> Self {
        let phrases = match clause {
            Expression::Header(_, Condition::Words(terms, _)) | Expression::Body(_, Condition::Words(terms, _)) => {
                terms.iter().flat_map(Term::phrases).collect()
            }
            _ => Vec::new(),
        };
        Self { clause: clause.clone(), phrases }
    }

    pub fn needs_body(&self) -> bool {
        matches!(self.clause, Expression::Body(..))
    }

    pub fn is_passed_by(&self, record: &Record) -> bool {
        match &self.clause {
            Expression::Id(kind, spellings) => {
                ids(record, *kind).iter().any(|id| spellings.is_empty() || spellings.contains(&id.to_lowercase()))
            }
            Expression::Size(range) => range.contains(&record.body_size.cast_signed()),
            Expression::Header(name, condition) => {
                headers(record, name).any(|value| self.holds(condition, &text::escapes::json(value, false)))
            }
            Expression::Body(path, Condition::Exists) if path.is_empty() => record.body_size > 0,
            Expression::Body(path, condition @ Condition::Words(_, None)) if path.is_empty() => {
                text::body(record).is_some_and(|text| self.holds(condition, &text))
            }
            Expression::Body(path, condition) => text::decoded_body(record).is_some_and(|text| {
                // Text such as `[warn] 5` only starts like JSON.
                let document = Document::read(&text).filter(|document| document.is_whole || !path.is_empty());
                let Some(document) = document else { return path.is_empty() && self.holds(condition, &text) };
                document.root.at(path).into_iter().any(|found| {
                    *condition == Condition::Exists
                        || found.values(document.is_xml).into_iter().any(|value| self.holds(condition, value))
                })
            }),
            _ => false,
        }
    }

    fn holds(&self, condition: &Condition, value: &str) -> bool {
        match condition {
            Condition::Exists => true,
            Condition::Words(_, typed) => match typed.as_deref().zip(decimal(value.trim())) {
                Some((typed, number)) => typed == number,
                None => has_phrase(value, &self.phrases),
            },
            Condition::Numbers(low, high) => {
                value.trim().parse().is_ok_and(|number: f64| number.is_finite() && (*low, *high).contains(&number))
            }
            Condition::Times(low, high) => Ticks::parse(value).is_some_and(|time| (*low, *high).contains(&time)),
        }
    }
}

/// The values of the headers with this name in lower case, or of all if it is empty.
pub fn headers<'a>(record: &'a Record, name: &'a str) -> impl Iterator<Item = &'a str> {
    let is_named = move |own: &str| own.eq_ignore_ascii_case(name) || (!own.is_ascii() && own.to_lowercase() == name);
    record.headers.iter().filter(move |(own, _)| name.is_empty() || is_named(own)).map(|(_, value)| value)
}

/// A record's ids of one kind.
pub fn ids(record: &Record, kind: IdKind) -> Vec<String> {
    let fields = Fields::of(record);
    match kind {
        IdKind::Message => vec![fields.message_id.into_owned()],
        IdKind::Conversation => fields.conversation_id.map(str::to_owned).into_iter().collect(),
        IdKind::Saga => {
            fields.invoked_sagas.iter().chain(&fields.originates_from_saga).map(|it| it.saga_id.to_string()).collect()
        }
        IdKind::Trace => trace_of(&record.headers).into_iter().collect(),
    }
}
