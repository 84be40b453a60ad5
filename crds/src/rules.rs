//! CEL rules with plain messages, for `#[schemars(transform = ...)]`. Each also says in the field's description what
//! it allows, so that the two cannot differ.

use std::{ops::RangeInclusive, time::Duration};

use auditorium_contract::{transport, value::show_duration};
use schemars::Schema;
use serde_json::{Value, json};

/// The API server refuses a rule whose cost it cannot bound.
const LONGEST_TEXT: u32 = 255;

/// Refuses a value for which the CEL expression `rule` is false.
pub fn rule(rule: impl Into<String>, message: impl Into<String>) -> impl FnMut(&mut Schema) {
    let entry = json!({"rule": rule.into(), "message": message.into()});
    move |schema| {
        if let Value::Array(rules) = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([])) {
            rules.push(entry.clone());
        }
    }
}

/// A whole number in `range`.
pub fn within(range: RangeInclusive<u32>) -> impl FnMut(&mut Schema) {
    let (low, high) = range.into_inner();
    allow(format!("self >= {low} && self <= {high}"), format!("{low} to {high}"))
}

/// A whole number above zero.
pub fn positive(schema: &mut Schema) {
    allow("self >= 1".into(), "1 or more".into())(schema);
}

/// A text with something in it.
pub fn not_blank(schema: &mut Schema) {
    schema.insert("maxLength".into(), LONGEST_TEXT.into());
    rule("self.trim() != ''", "must not be empty")(schema);
}

/// The name of a Secret.
pub fn secret_name(schema: &mut Schema) {
    object_name("Secret")(schema);
}

/// The name of an object of this kind.
pub fn object_name(kind: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        schema.insert("maxLength".into(), 253.into());
        rule(
            "self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')",
            format!("must be the name of a {kind}: lower-case letters, digits, dashes and dots"),
        )(schema);
    }
}

/// A connection string that anyone who can read the resource may see.
pub fn no_secret(schema: &mut Schema) {
    let key = "(password|pwd|psw|secret|secretvalue|signature|sig|account *key|access *key) *=";
    not_blank(schema);
    schema.insert("maxLength".into(), 2048.into());
    allow(
        format!("!self.matches('(?i){key}|://[^/@]*:[^@]*@|session_token')"),
        "free of passwords, keys and signatures, which belong in a Secret".into(),
    )(schema);
}

/// An object that gives its connection string in one way.
pub fn one_connection_string(schema: &mut Schema) {
    rule(
        "has(self.connectionString) != has(self.connectionStringSecretRef)",
        "set either connectionStringSecretRef or connectionString",
    )(schema);
}

/// The same, where it may give none.
pub fn at_most_one_connection_string(schema: &mut Schema) {
    rule(
        "!has(self.connectionString) || !has(self.connectionStringSecretRef)",
        "set either connectionStringSecretRef or connectionString, not both",
    )(schema);
}

/// A key of a Secret.
pub fn secret_key(schema: &mut Schema) {
    schema.insert("maxLength".into(), 253.into());
    rule(
        "self.matches('^[-._a-zA-Z0-9]+$')",
        "must be a key of a Secret: letters, digits, dashes, dots and underscores",
    )(schema);
}

/// A transport's name or alias in any case. Only the operator can judge a .NET class name, which has a comma.
pub fn transport_type(schema: &mut Schema) {
    let known = transport::TRANSPORTS.iter().chain(transport::ALIASES).map(|(name, _)| name.to_lowercase());
    let known = known.map(|name| format!("'{name}'")).collect::<Vec<_>>().join(", ");
    schema.insert("maxLength".into(), LONGEST_TEXT.into());
    let matches = |marks: &[&str]| format!("self.matches('(?i){}')", marks.join("|"));
    for (name, marks) in transport::LACKING {
        rule(format!("!{}", matches(marks)), transport::lacks(name))(schema);
    }
    let is_lacking = matches(&transport::LACKING.iter().flat_map(|(_, marks)| *marks).copied().collect::<Vec<_>>());
    let has_verdict = format!("self.contains(',') || self.trim().lowerAscii() in [{known}] || {is_lacking}");
    allow(has_verdict, one_of(&transport::names()))(schema);
}

/// One of the words of a `choice!`. The operator checks it, as it also knows their aliases.
pub fn choice(names: &'static [&'static str]) -> impl FnMut(&mut Schema) {
    move |schema| describe(schema, &one_of(names))
}

/// A duration. CEL refuses what cannot be one; the operator checks the spelling and the range.
pub fn duration(range: RangeInclusive<Duration>, examples: &str) -> impl FnMut(&mut Schema) + use<> {
    let (low, high) = (show_duration(*range.start()), show_duration(*range.end()));
    amount(format!("a duration from {low} to {high}, such as {examples}"))
}

/// A number of bytes. CEL refuses what cannot be one; the operator checks the spelling.
pub fn size(schema: &mut Schema) {
    amount("a number of bytes above zero, such as 102400 or 100Ki".into())(schema);
}

fn amount(allowed: String) -> impl FnMut(&mut Schema) {
    allow("type(self) == int ? self >= 1 : self.matches('^[^-]*[1-9]')".into(), allowed)
}

fn one_of(names: &[&str]) -> String {
    format!("one of {}, in any letter case", names.join(", "))
}

fn allow(expression: String, allowed: String) -> impl FnMut(&mut Schema) {
    let mut add_rule = rule(expression, format!("must be {allowed}"));
    move |schema| {
        add_rule(schema);
        describe(schema, &allowed);
    }
}

fn describe(schema: &mut Schema, allowed: &str) {
    let description = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    schema.insert("description".into(), format!("{description} Must be {allowed}.").into());
}
