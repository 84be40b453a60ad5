//! What a value means for each field.

use std::ops::{Bound, RangeInclusive};

use auditorium_contract::value;
use auditorium_split::Label;

use super::{
    Condition, Expression, Field, IdKind, Mistake, NamePattern, decimal,
    scanner::{Value, mistake},
};
use crate::{
    message::{
        fields::Intent,
        ids::{parse_guid, trace_id},
        time::{Ticks, TimeSpan},
    },
    search::terms::Term,
};

/// Something that the field takes, for the cure of a mistake.
pub fn example(field: &Field) -> &'static str {
    match field {
        Field::Name(Label::Type) => "OrderPlaced",
        Field::Name(Label::Intent) => "send, publish, reply, subscribe or unsubscribe",
        Field::Name(_) => "a name, or Sales*",
        Field::Id(IdKind::Saga) => "a whole GUID",
        Field::Id(IdKind::Trace) => "a trace id of 32 hex digits",
        Field::Id(_) => "a whole id",
        Field::Retried | Field::System => "true or false",
        Field::Duration(_) => ">100ms or [1s TO 5s]",
        Field::Size => ">=10Ki or [100 TO 1Ki]",
        Field::Header(_) | Field::Body(_) => "a word, >100 or <2026-03-14",
    }
}

fn wrong(field: &Field, value: &Value) -> Mistake {
    mistake(value.start, format!("{}: cannot be {:.60}; write {}", field.name(), value.text(), example(field)))
}

/// The spellings of a word or a phrase. `None` for a lone `*`.
pub fn words(value: &Value) -> Result<Option<Vec<Term>>, Mistake> {
    if value.is_anything() {
        return Ok(None);
    }
    let is_open = |piece: Option<&String>| value.pieces.len() > 1 && piece.is_some_and(|it| it.trim().is_empty());
    let text = value.text();
    let terms =
        Term::spellings(text.trim().trim_matches('*'), is_open(value.pieces.first()), is_open(value.pieces.last()));
    let cure = match text.as_str() {
        _ if !terms.is_empty() => return Ok(Some(terms)),
        "&" | "&&" => "write AND".into(),
        "|" | "||" => "write OR".into(),
        "!" => "write NOT".into(),
        "=" | "==" | "!=" | "<" | "<=" | ">" | ">=" => "a field takes a colon, as in size:>100 or -type:Ping".into(),
        _ => format!("\"{text:.60}\" has no letter or digit, so nothing can match it; leave it out"),
    };
    Err(mistake(value.start, cure))
}

pub fn equal(field: &Field, value: &Value) -> Result<Expression, Mistake> {
    let text = value.text();
    let either = |clause: fn(bool) -> Expression| match value::boolean(&text) {
        _ if value.is_anything() => Ok(Expression::Any(vec![clause(true), clause(false)])),
        flag => flag.map(clause).map_err(|_| wrong(field, value)),
    };
    let condition = || {
        let number = decimal(&text).map(str::to_owned);
        // In ISO 8601, a date and its time are one word.
        let with_time = if is_date(&text) { Term::spellings(&format!("{text}T"), false, true) } else { Vec::new() };
        words(value)
            .map(|terms| terms.map_or(Condition::Exists, |terms| Condition::Words([terms, with_time].concat(), number)))
    };
    match field {
        Field::Name(_) | Field::Id(_) if text.contains(',') && !value.is_quoted => Err(mistake(
            value.start,
            format!("write {}:(A OR B) for several values, or put this one in quotes", field.name()),
        )),
        Field::Name(label) => name(*label, value).ok_or_else(|| wrong(field, value)),
        Field::Id(kind) if value.is_anything() => Ok(Expression::Id(*kind, Vec::new())),
        Field::Id(kind) => id(*kind, value).map(|it| Expression::Id(*kind, it)).ok_or_else(|| wrong(field, value)),
        Field::Retried => either(Expression::Retried),
        Field::System => either(Expression::System),
        Field::Duration(_) | Field::Size if value.is_anything() => Ok(Expression::All(Vec::new())),
        Field::Duration(column) => {
            amounts(field, [Bound::Included(value); 2]).map(|it| Expression::Duration(*column, it))
        }
        Field::Size => amounts(field, [Bound::Included(value); 2]).map(Expression::Size),
        Field::Header(name) => Ok(Expression::Header(name.clone(), condition()?)),
        Field::Body(path) => Ok(Expression::Body(path.clone(), condition()?)),
    }
}

pub fn within(field: &Field, [low, high]: [Bound<Value>; 2]) -> Result<Expression, Mistake> {
    let ends = [low.as_ref(), high.as_ref()];
    let condition = || match ends {
        [Bound::Unbounded, Bound::Unbounded] => Ok(Condition::Exists),
        _ => read_ends(field, ends, |text| text.parse().ok().filter(|number: &f64| number.is_finite()))
            .map(|[low, high]| Condition::Numbers(low, high))
            .or_else(|_| read_ends(field, ends, Ticks::parse).map(|times| whole_days(times, ends))),
    };
    match field {
        Field::Duration(column) => Ok(Expression::Duration(*column, amounts(field, ends)?)),
        Field::Header(name) => Ok(Expression::Header(name.clone(), condition()?)),
        Field::Body(path) => Ok(Expression::Body(path.clone(), condition()?)),
        _ => amounts(field, ends).map(Expression::Size),
    }
}

fn is_date(text: &str) -> bool {
    text.len() == "2026-03-14".len() && Ticks::parse(text).is_some()
}

/// A date alone stands for all of its day, and not for its first instant.
fn whole_days([low, high]: [Bound<Ticks>; 2], typed: [Bound<&Value>; 2]) -> Condition {
    let next_day = |day: Ticks| Ticks::new(day.count() + Ticks::PER_DAY);
    let low = match (low, typed[0]) {
        (Bound::Excluded(day), Bound::Excluded(value)) if is_date(&value.text()) => Bound::Included(next_day(day)),
        _ => low,
    };
    let high = match (high, typed[1]) {
        (Bound::Included(day), Bound::Included(value)) if is_date(&value.text()) => Bound::Excluded(next_day(day)),
        _ => high,
    };
    Condition::Times(low, high)
}

fn name(label: Label, value: &Value) -> Option<Expression> {
    let pattern = match label {
        // As it is copied from a header, with its assembly.
        Label::Type if value.text().contains(',') => NamePattern::new(&[value.text().split(',').next()?.into()]),
        _ => NamePattern::new(&value.pieces),
    };
    let is_possible = match label {
        Label::Intent => {
            Intent::NAMES.iter().any(|it| pattern.accepts(label, it)) || value.text().parse::<i32>().is_ok()
        }
        _ => !value.text().is_empty(),
    };
    is_possible.then_some(Expression::Name(label, pattern))
}

fn id(kind: IdKind, value: &Value) -> Option<Vec<String>> {
    let [typed] = &value.pieces[..] else { return None };
    let of_guid = parse_guid(typed).map(|guid| vec![guid.to_string(), guid.simple().to_string()]);
    match kind {
        IdKind::Saga => of_guid,
        IdKind::Trace => Some(vec![trace_id(typed).or(of_guid.and_then(|mut it| it.pop()))?]),
        IdKind::Message | IdKind::Conversation => {
            let mut spellings = of_guid.unwrap_or_default();
            spellings.extend(Some(typed.to_lowercase()).filter(|typed| !spellings.contains(typed)));
            Some(spellings).filter(|_| !typed.is_empty())
        }
    }
}

/// A duration in ticks, or a size in bytes.
pub fn amount(field: &Field, text: &str) -> Option<i64> {
    match field {
        Field::Size => value::size(text).ok()?.try_into().ok(),
        // The settings read a bare number as days, which nobody means here.
        Field::Duration(_) if text.parse::<f64>().is_ok() => (text == "0").then_some(0),
        Field::Duration(_) => {
            let (sign, length) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
            Some(sign * TimeSpan::from(value::duration(length).ok()?).0)
        }
        _ => None,
    }
}

fn amounts(field: &Field, ends: [Bound<&Value>; 2]) -> Result<RangeInclusive<i64>, Mistake> {
    let inclusive = |end, step: i64, open| match end {
        Bound::Included(number) => number,
        Bound::Excluded(number) => step.saturating_add(number),
        Bound::Unbounded => open,
    };
    read_ends(field, ends, |text| amount(field, text))
        .map(|[low, high]| inclusive(low, 1, i64::MIN)..=inclusive(high, -1, i64::MAX))
}

fn read_ends<T: PartialOrd>(
    field: &Field,
    ends: [Bound<&Value>; 2],
    read: impl Fn(&str) -> Option<T>,
) -> Result<[Bound<T>; 2], Mistake> {
    let [low, high] = ends.map(|end| match end {
        Bound::Included(value) => read(&value.text()).map(Bound::Included).ok_or_else(|| wrong(field, value)),
        Bound::Excluded(value) => read(&value.text()).map(Bound::Excluded).ok_or_else(|| wrong(field, value)),
        Bound::Unbounded => Ok(Bound::Unbounded),
    });
    match (low?, high?, ends[0]) {
        (
            Bound::Included(low) | Bound::Excluded(low),
            Bound::Included(high) | Bound::Excluded(high),
            Bound::Included(first) | Bound::Excluded(first),
        ) if low > high => Err(mistake(first.start, "this range ends before it starts; swap its ends")),
        (low, high, _) => Ok([low, high]),
    }
}
