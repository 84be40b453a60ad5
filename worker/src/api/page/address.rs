//! Addresses of screens. An address holds all of a screen's state, so a link shares it.

use std::fmt;

use maud::{Markup, Render};

use crate::{
    api::call::Call,
    message::ids::StorageKey,
    search::language::{self, Expression, quoted},
};

/// What the Search screen's address may have.
pub const SEARCH: [&str; 10] = ["q", "from", "to", "sort", "direction", "after", "columns", "by", "duration", "live"];

/// A screen, relative to the root, and its parameters.
#[derive(Clone)]
pub struct Address {
    screen: &'static str,
    parameters: Vec<(&'static str, String)>,
}

impl Address {
    pub fn of(screen: &'static str) -> Self {
        Self { screen, parameters: Vec::new() }
    }

    /// The screen of the thing with this id.
    pub fn of_id(screen: &'static str, id: impl ToString) -> Self {
        Self::of(screen).with("id", id)
    }

    pub fn of_message(key: StorageKey) -> Self {
        Self::of_id("message", key)
    }

    /// The Search screen, as the request has it.
    pub fn of_search(call: &Call) -> Self {
        SEARCH.into_iter().fold(Self::of("./"), |address, name| address.with(name, call.text(name).unwrap_or("")))
    }

    /// A new search for the messages that have this value of a field.
    pub fn of_value(field: &str, value: &str) -> Self {
        Self::of("./").with("q", clause(field, value))
    }

    /// An empty value takes the parameter away.
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.parameters.retain(|(own, _)| *own != name);
        self.parameters.extend(Some((name, value.to_string())).filter(|(_, value)| !value.is_empty()));
        self
    }

    /// The same, on the first page.
    pub fn changing(&self, name: &'static str, value: impl ToString) -> Self {
        self.clone().with("after", "").with(name, value)
    }

    /// Another screen with only these of the parameters.
    pub fn part(&self, screen: &'static str, names: &[&str]) -> Self {
        Self { screen, parameters: self.parameters.iter().filter(|(name, _)| names.contains(name)).cloned().collect() }
    }

    pub fn get(&self, name: &str) -> &str {
        self.parameters.iter().find(|(own, _)| *own == name).map_or("", |(_, value)| value)
    }

    /// The same search, narrowed by one more clause.
    pub fn and(&self, clause: &str) -> Self {
        let text = self.get("q");
        let narrowed = match (language::parse(text), language::parse(clause)) {
            (Ok(whole), Ok(new)) if whole.conjuncts().contains(&&new) => text.into(),
            (Ok(Expression::Any(_)), _) => format!("({text}) {clause}"),
            _ => format!("{text} {clause}"),
        };
        self.changing("q", narrowed.trim())
    }
}

/// The clause that finds this value of a field.
pub fn clause(field: &str, value: &str) -> String {
    format!("{field}:{}", quoted(value, false))
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.parameters).finish();
        write!(formatter, "{}{}{query}", self.screen, if query.is_empty() { "" } else { "?" })
    }
}

impl Render for Address {
    fn render(&self) -> Markup {
        self.to_string().render()
    }
}

/// What a relative address is put after to redirect to it.
pub fn root(call: &Call) -> String {
    // With two slashes at its start, it would name another host.
    let prefix = call.origin.prefix.trim_start_matches(['/', '\\']);
    if prefix.is_empty() { "./".into() } else { format!("/{prefix}/") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_further_clause_narrows_all_of_a_query_and_is_added_once() {
        let narrowed = |text| Address::of("./").with("q", text).with("after", "x").and("-host:b");
        let queries = ["", "a c", "a OR c", "a -HOST:B"].map(|text| narrowed(text).get("q").to_owned());
        assert_eq!(queries, ["-host:b", "a c -host:b", "(a OR c) -host:b", "a -HOST:B"]);
        assert_eq!(narrowed("a&b").to_string(), "./?q=a%26b+-host%3Ab");
    }
}
