//! A condition of any shape on rows.

use std::{io, ops::RangeInclusive};

use super::request::Pattern;
use crate::{
    columns::{Key, Number},
    summary::{Label, Labels},
};

/// Which rows are wanted. What this crate cannot decide is a *test*, which it knows only by its number.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Filter {
    /// Each of these holds, which is so if there are none. Each looks only at the rows that those before it have left.
    All(Vec<Filter>),
    /// One of these holds.
    Any(Vec<Filter>),
    /// This does not hold.
    Not(Box<Filter>),
    /// The row has one of these runs of tokens.
    Phrases(Vec<Vec<Pattern>>),
    /// It has this [hash of a tag](crate::Tag::hash).
    Tag(u64),
    /// Its number in this column is in this range.
    Within(Number, RangeInclusive<i64>),
    /// Its value of this label passes this test.
    Label(Label, usize),
    /// Its record passes this test.
    Check(usize),
}

/// Carries out the tests of a [`Filter`], and reads records for that.
pub trait Judge: Send + Sync {
    /// Whether a label's value passes a test.
    fn accepts(&self, test: usize, value: &str) -> bool;

    /// Those of these records that pass a test, in any order.
    fn passing(&self, test: usize, keys: &[Key]) -> io::Result<Vec<Key>>;

    /// The labels of those of these records that exist, for rows that have no summary.
    fn labels(&self, keys: &[Key]) -> io::Result<Vec<(Key, Labels)>>;

    /// How many records it has time to read.
    fn most_records(&self) -> u64;
}

impl Filter {
    /// All of these, with the cheapest first.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let flat = parts.into_iter().flat_map(|part| if let Self::All(inner) = part { inner } else { vec![part] });
        Self::All(cheapest_first(flat.collect()))
    }

    /// Any of these, with the cheapest first.
    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::Any(cheapest_first(parts.into_iter().collect()))
    }

    /// Whether it reads records even where there are summaries.
    pub fn has_checks(&self) -> bool {
        self.leaves().iter().any(|leaf| matches!(leaf, Self::Check(_)))
    }

    pub(super) fn reads_columns(&self) -> bool {
        self.leaves().iter().any(|leaf| matches!(leaf, Self::Label(..) | Self::Within(..)))
    }

    /// One that has no checks, and holds at least wherever this one does.
    pub fn without_checks(&self) -> Self {
        self.assuming(true)
    }

    fn assuming(&self, checks_pass: bool) -> Self {
        let each = |parts: &[Self]| parts.iter().map(|part| part.assuming(checks_pass)).collect();
        match self {
            Self::All(parts) => Self::All(each(parts)),
            Self::Any(parts) => Self::Any(each(parts)),
            Self::Not(inner) => Self::Not(inner.assuming(!checks_pass).into()),
            Self::Check(_) if checks_pass => Self::All(Vec::new()),
            Self::Check(_) => Self::Any(Vec::new()),
            leaf => leaf.clone(),
        }
    }

    pub(super) fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::leaves).collect(),
            Self::Not(inner) => inner.leaves(),
            leaf => vec![leaf],
        }
    }

    /// The label that alone decides it, if one does.
    pub(super) fn only_label(&self) -> Option<Label> {
        let leaves = self.leaves();
        let &&Self::Label(first, _) = leaves.first()? else { return None };
        leaves.iter().all(|leaf| matches!(leaf, Self::Label(label, _) if *label == first)).then_some(first)
    }

    /// Whether it holds for a row with this value of its [only label](Self::only_label).
    pub(super) fn holds_for(&self, value: &str, judge: &dyn Judge) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds_for(value, judge)),
            Self::Any(parts) => parts.iter().any(|part| part.holds_for(value, judge)),
            Self::Not(inner) => !inner.holds_for(value, judge),
            Self::Label(_, test) => judge.accepts(*test, value),
            _ => false,
        }
    }
}

fn cheapest_first(mut parts: Vec<Filter>) -> Vec<Filter> {
    let cost = |leaf: &Filter| match leaf {
        Filter::Phrases(phrases) if phrases.iter().flatten().any(|pattern| pattern.open_start) => 3,
        Filter::Label(..) => 1,
        Filter::Within(..) => 2,
        Filter::Check(_) => 4,
        _ => 0,
    };
    parts.sort_by_cached_key(|part| part.leaves().into_iter().map(cost).max());
    parts
}
