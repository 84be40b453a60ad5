//! The query language, as `docs/query.md` describes it: text in, an [`Expression`] or a [`Mistake`] out.

mod field;
mod names;
mod parser;
mod scanner;
#[cfg(test)]
mod tests;
mod values;

use std::ops::{Bound, RangeInclusive};

use auditorium_split::{Label, Number};

pub use self::{
    field::{Field, IdKind},
    names::NamePattern,
    parser::parse,
    scanner::quoted,
};
use super::terms::Term;
use crate::message::time::Ticks;

/// In characters.
pub const LONGEST_QUERY: usize = 4000;
const MOST_TERMS: usize = 200;
const MOST_LEVELS: usize = 20;

/// Which messages are wanted.
#[derive(Debug, Clone, PartialEq)]
pub enum Expression {
    /// Each of these holds, which is so if there are none.
    All(Vec<Expression>),
    /// One of these holds.
    Any(Vec<Expression>),
    /// This does not hold.
    Not(Box<Expression>),
    /// One of these spellings of a word or a phrase is anywhere in it.
    Words(Vec<Term>),
    /// It has such a type, endpoint, sender, host or intent.
    Name(Label, NamePattern),
    /// It has one of these spellings of an id, which are in lower case. With none, it has any id of that kind.
    Id(IdKind, Vec<String>),
    /// Whether ServiceControl has retried it.
    Retried(bool),
    /// Whether it is NServiceBus's own.
    System(bool),
    /// One of its durations is in this range of ticks.
    Duration(Number, RangeInclusive<i64>),
    /// Its body has so many bytes.
    Size(RangeInclusive<i64>),
    /// The header with this name in lower case, or any if that is empty.
    Header(String, Condition),
    /// The member of its body at this path in lower case, or any if that is empty.
    Body(Vec<String>, Condition),
}

/// What the value of a header or a member must be.
#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    /// Anything.
    Exists,
    /// It has one of these spellings. But if both it and what was typed are numbers, they must be equal.
    Words(Vec<Term>, Option<String>),
    /// A number in this range.
    Numbers(Bound<f64>, Bound<f64>),
    /// A date or a time in this range.
    Times(Bound<Ticks>, Bound<Ticks>),
}

/// Why a text is no query.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("at character {position}: {cure}")]
pub struct Mistake {
    /// The character at which it is, from 1.
    pub position: usize,
    /// What is wrong there, and what to write instead.
    pub cure: String,
    /// Whether the query is only too large.
    pub is_past_limit: bool,
}

impl Expression {
    /// Every part that is no `All`, `Any` or `Not`.
    pub fn clauses(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::clauses).collect(),
            Self::Not(inner) => inner.clauses(),
            clause => vec![clause],
        }
    }

    /// The parts that must all hold.
    pub fn conjuncts(&self) -> Vec<&Self> {
        if let Self::All(parts) = self { parts.iter().flat_map(Self::conjuncts).collect() } else { vec![self] }
    }

    /// Whether it says anything about system messages, which are otherwise left out.
    pub fn names_system(&self) -> bool {
        self.clauses().iter().any(|clause| matches!(clause, Self::System(_)))
    }
}

/// The one spelling of a decimal number, such as `42.5` for `42.50`. With a leading zero, as in `007`, it is a code.
pub(crate) fn decimal(text: &str) -> Option<&str> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_number = is_digits(digits) && is_digits(fraction) && (digits == "0" || !digits.starts_with('0'));
    is_number.then(|| if fraction.trim_matches('0').is_empty() { whole } else { text.trim_end_matches('0') })
}
