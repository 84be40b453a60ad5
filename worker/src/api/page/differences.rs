//! What differs between two sets of named values: two messages, or two states of a saga.

use std::collections::HashMap;

use maud::{Markup, html};

use super::show;
use crate::search::members::{Content, Document, is_literal};

/// Only so many values of each side are compared.
const MOST_VALUES: usize = 2000;
const LONGEST_NAME: usize = 200;
const LONGEST_SHOWN: usize = 2000;

/// Names and values, in order.
pub type Values = Vec<(String, String)>;

pub fn values<'a>(named: impl Iterator<Item = (&'a str, &'a str)>) -> Values {
    named.take(MOST_VALUES).map(|(name, value)| (show::cut(name, LONGEST_NAME).into(), value.into())).collect()
}

/// The members of JSON or XML by their paths, or the lines of any other text by their numbers.
pub fn values_of(text: &str) -> Values {
    let mut values = Vec::new();
    match Document::read(text).filter(|document| document.is_whole) {
        Some(document) => flatten(&document.root, document.is_xml, "", &mut values),
        None => {
            values.extend((1..=MOST_VALUES).zip(text.lines()).map(|(at, line)| (format!("Line {at}"), line.into())))
        }
    }
    values
}

fn flatten(content: &Content, is_xml: bool, path: &str, values: &mut Values) {
    let mut seen = HashMap::<&str, usize>::new();
    match content.value() {
        // Or the text `null` would pass for no value.
        Some(value) if !is_xml && matches!(content, Content::Text(_)) && is_literal(value) => {
            values.push((path.into(), format!("\"{value}\"")));
        }
        Some(value) => values.push((path.into(), value.into())),
        None if content.members().is_empty() => values.push((path.into(), "(empty)".into())),
        None => {}
    }
    for member in content.members() {
        if values.len() >= MOST_VALUES {
            return;
        }
        let (name, place) =
            (show::cut(&member.name, LONGEST_NAME), *seen.entry(&member.name).and_modify(|it| *it += 1).or_default());
        let dot = if path.is_empty() || name.is_empty() { "" } else { "." };
        let place = if name.is_empty() || place > 0 { format!("[{place}]") } else { String::new() };
        flatten(&member.content, is_xml, &show::cut(&format!("{path}{dot}{name}{place}"), 2 * LONGEST_NAME), values);
    }
}

/// A name, and its value on each side.
type Row<'a> = (&'a str, [Option<&'a str>; 2]);

fn paired<'a>(one: &'a Values, other: &'a Values) -> Vec<Row<'a>> {
    let by_name =
        |values: &'a Values| HashMap::<_, _>::from_iter(values.iter().map(|(name, value)| (&**name, &**value)));
    let (ones, others) = (by_name(one), by_name(other));
    let names = one.iter().chain(other.iter().filter(|(name, _)| !ones.contains_key(&**name)));
    names.map(|(name, _)| (&**name, [&ones, &others].map(|side| side.get(&**name).copied()))).collect()
}

/// What differs comes first, and the rest is folded away.
pub fn table(titles: [&Markup; 2], one: &Values, other: &Values) -> Markup {
    let (same, different): (Vec<_>, Vec<_>) =
        paired(one, other).into_iter().partition(|(_, [one, other])| one == other);
    let name = |name: &str| html! { th scope="row" { bdi { @if name.is_empty() { "(all)" } @else { (name) } } } };
    html! {
        @if different.is_empty() { p.aside { "Nothing differs." } } @else {
            table.differences {
                thead { tr { th { "Name" } @for title in titles { th { (title) } } } }
                tbody {
                    @for (own, sides) in &different {
                        tr {
                            (name(own))
                            @for (side, class) in sides.iter().zip(["before", "after"]) {
                                @if let Some(value) = side { td class=(class) { bdi { (show::cut(value, LONGEST_SHOWN)) } } }
                                @else { td.aside { "Not there" } }
                            }
                        }
                    }
                }
            }
        }
        @if !same.is_empty() {
            details {
                summary { (show::counted(same.len() as u64, "value")) " in common" }
                table.differences {
                    @for (own, [value, _]) in &same { tr { (name(own)) td { bdi { (show::cut(value.unwrap_or(""), LONGEST_SHOWN)) } } } }
                }
            }
        }
        @if one.len().max(other.len()) >= MOST_VALUES { p.aside { "Only the first " (show::count(MOST_VALUES as u64)) " values are compared." } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_paired_by_their_paths() {
        let [one, other] =
            [r#"{"A":{"B":1},"L":[{"S":"x"}],"E":[]}"#, r#"{"L":[{"S":"x"},{"S":"y"}],"A":{"B":"1"}}"#].map(values_of);
        let expected = [
            ("A.B", [Some("1"), Some("\"1\"")]),
            ("L[0].S", [Some("x"), Some("x")]),
            ("E", [Some("(empty)"), None]),
            ("L[1].S", [None, Some("y")]),
        ];
        assert_eq!(paired(&one, &other), expected);
    }
}
