//! Turns an expression into a filter of rows, and the tests that the filter names.

use std::ops::RangeInclusive;

use auditorium_split::{Filter, Label, Number, Tag};

use crate::search::{
    checks::Check,
    labels::size_class,
    language::{Condition, Expression, IdKind, NamePattern},
    terms::Term,
};

/// What the index leaves to its judge.
pub enum Test {
    Name(Label, NamePattern),
    /// Every size of the class is in the range.
    AllSizes(RangeInclusive<i64>),
    /// Some size of the class is.
    AnySize(RangeInclusive<i64>),
    Record(Check),
}

impl Test {
    /// Whether a label's value passes.
    pub fn accepts(&self, value: &str) -> bool {
        let ends = || value.parse().map(size_class).map(|class| [*class.start(), *class.end()].map(u64::cast_signed));
        match self {
            Self::Name(label, pattern) => pattern.accepts(*label, value),
            Self::AllSizes(range) => ends().is_ok_and(|ends| ends.iter().all(|end| range.contains(end))),
            Self::AnySize(range) => ends().is_ok_and(|[low, high]| low <= *range.end() && high >= *range.start()),
            Self::Record(_) => false,
        }
    }
}

#[derive(Default)]
pub struct Compiled {
    /// `None` if everything matches.
    pub filter: Option<Filter>,
    pub tests: Vec<Test>,
}

/// Without `bodies_are_indexed`, the index cannot name the candidates for a clause about the body.
pub fn compile(expression: &Expression, bodies_are_indexed: bool) -> Compiled {
    let mut compiler = Compiler { tests: Vec::new(), bodies_are_indexed };
    let filter = Some(compiler.filter(expression)).filter(|filter| *filter != Filter::All(Vec::new()));
    Compiled { filter, tests: compiler.tests }
}

struct Compiler {
    tests: Vec<Test>,
    bodies_are_indexed: bool,
}

impl Compiler {
    fn filter(&mut self, expression: &Expression) -> Filter {
        match expression {
            Expression::All(parts) => Filter::all(parts.iter().map(|part| self.filter(part))),
            Expression::Any(parts) => Filter::any(parts.iter().map(|part| self.filter(part))),
            Expression::Not(inner) => Filter::Not(self.filter(inner).into()),
            Expression::Words(terms) => phrases(terms),
            Expression::Name(label, pattern) => Filter::Label(*label, self.test(Test::Name(*label, pattern.clone()))),
            Expression::Retried(is_retried) => {
                Filter::Within(Number::Status, (*is_retried).into()..=(*is_retried).into())
            }
            Expression::System(true) => Filter::Tag(Tag::System.hash()),
            Expression::System(false) => Filter::Not(Filter::Tag(Tag::System.hash()).into()),
            Expression::Duration(column, range) => Filter::Within(*column, range.clone()),
            Expression::Size(range) => {
                let sure = Filter::Label(Label::Size, self.test(Test::AllSizes(range.clone())));
                let possible = Filter::Label(Label::Size, self.test(Test::AnySize(range.clone())));
                Filter::any([sure, self.checked(expression, Some(possible))])
            }
            Expression::Id(IdKind::Conversation, spellings) if !spellings.is_empty() => {
                Filter::any(spellings.iter().map(|id| Filter::Tag(Tag::Conversation(id).hash())))
            }
            Expression::Id(IdKind::Message, spellings) if spellings.is_empty() => Filter::All(Vec::new()),
            Expression::Id(_, spellings) => self.checked(expression, spellings.first().and_then(|id| with_text(id))),
            Expression::Header(_, condition) => self.checked(expression, with_value(condition)),
            Expression::Body(path, condition) => {
                // The names of members are words of the body too.
                let candidates = with_value(condition).or_else(|| with_text(path.last()?));
                self.checked(expression, candidates.filter(|_| self.bodies_are_indexed))
            }
        }
    }

    fn checked(&mut self, clause: &Expression, candidates: Option<Filter>) -> Filter {
        Filter::all(candidates.into_iter().chain([Filter::Check(self.test(Test::Record(Check::new(clause))))]))
    }

    fn test(&mut self, test: Test) -> usize {
        self.tests.push(test);
        self.tests.len() - 1
    }
}

fn phrases(terms: &[Term]) -> Filter {
    Filter::Phrases(terms.iter().flat_map(Term::phrases).collect())
}

fn with_text(text: &str) -> Option<Filter> {
    Some(Term::spellings(text, false, false)).filter(|terms| !terms.is_empty()).map(|terms| phrases(&terms))
}

fn with_value(condition: &Condition) -> Option<Filter> {
    let Condition::Words(terms, number) = condition else { return None };
    // `42.5` may be written `42.50`, and `42` may be written `42.0`.
    let padded = |number: &String| {
        let longer = format!("{number}{}", if number.contains('.') { "0" } else { ".0" });
        [Term::spellings(number, false, false), Term::spellings(&longer, false, true)].concat()
    };
    Some(phrases(&[terms.clone(), number.as_ref().map(padded).unwrap_or_default()].concat()))
}
