//! Decides a whole query without an index, for what has none: saga changes and failed imports.

use auditorium_split::Number;

use super::{
    checks::{self, Check},
    labels,
    language::{Condition, Expression},
    terms::Term,
    text,
    tokens::has_phrase,
};
use crate::message::{
    fields::{Fields, Status},
    record::Record,
};

/// Whether `record` matches. It is `None` if that depends on a clause which the record cannot answer, so that what
/// lacks a field does not match every query that negates it.
pub fn matches(expression: &Expression, record: &Record, can_answer: fn(&Expression) -> bool) -> Option<bool> {
    let each = |parts: &[Expression], decisive: bool| {
        let answers: Vec<_> = parts.iter().map(|part| matches(part, record, can_answer)).collect();
        if answers.contains(&Some(decisive)) { Some(decisive) } else { (!answers.contains(&None)).then_some(!decisive) }
    };
    match expression {
        Expression::All(parts) => each(parts, false),
        Expression::Any(parts) => each(parts, true),
        Expression::Not(inner) => matches(inner, record, can_answer).map(|holds| !holds),
        clause => {
            let fields = Fields::of(record);
            (can_answer(clause) && has_field(clause, record, &fields)).then(|| holds(clause, record, &fields))
        }
    }
}

fn has_field(clause: &Expression, record: &Record, fields: &Fields) -> bool {
    let presence = match clause {
        Expression::Name(label, _) => return !labels::of(record, fields)[*label as usize].is_empty(),
        Expression::Id(kind, _) => return !checks::ids(record, *kind).is_empty(),
        Expression::Header(name, _) => Expression::Header(name.clone(), Condition::Exists),
        Expression::Body(path, _) => Expression::Body(path.clone(), Condition::Exists),
        _ => return true,
    };
    Check::new(&presence).is_passed_by(record)
}

fn holds(clause: &Expression, record: &Record, fields: &Fields) -> bool {
    match clause {
        Expression::Words(terms) => {
            let phrases: Vec<_> = terms.iter().flat_map(Term::phrases).collect();
            text::metadata(record, fields).into_iter().chain(text::body(record)).any(|text| has_phrase(&text, &phrases))
        }
        Expression::Name(label, pattern) => pattern.accepts(*label, &labels::of(record, fields)[*label as usize]),
        Expression::Retried(is_retried) => *is_retried == (fields.status == Status::ResolvedSuccessfully),
        Expression::System(is_system) => *is_system == fields.is_system_message,
        Expression::Duration(Number::CriticalTime, range) => range.contains(&fields.critical_time.0),
        Expression::Duration(Number::DeliveryTime, range) => range.contains(&fields.delivery_time.0),
        Expression::Duration(_, range) => range.contains(&fields.processing_time.0),
        _ => Check::new(clause).is_passed_by(record),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        message::{headers::name, record::tests::record},
        search::language::parse,
    };

    #[test]
    fn a_clause_that_cannot_be_answered_decides_nothing() {
        let headers = [(name::PROCESSING_ENDPOINT, "Sales"), ("Tenant", "acme")];
        let record = Record { body: Some(r#"{"Name": "Ada Lovelace"}"#.into()), ..record(&headers) };
        let can_answer = |clause: &Expression| !matches!(clause, Expression::Header(..));
        for (query, expected) in [
            ("lovelace endpoint:sales body.Name:ada", Some(true)),
            ("acme -babbage", Some(true)),
            ("lovelace endpoint:billing", Some(false)),
            ("lovelace -header.Region:north", None),
            ("lovelace -body.Name:charles -endpoint:billing", Some(true)),
            ("lovelace -body.Tenant:acme", None),
            ("lovelace -type:Paid", None),
            ("lovelace -conversation:c1", None),
            ("babbage -header.Region:north", Some(false)),
            ("lovelace OR header.Region:north", Some(true)),
            ("babbage OR header.Region:north", None),
        ] {
            assert_eq!(matches(&parse(query).unwrap(), &record, can_answer), expected, "{query}");
        }
    }
}
