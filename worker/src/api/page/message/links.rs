//! Values as links to the messages that have them.

use maud::{Markup, html};

use crate::api::page::{
    address::{Address, clause},
    show,
};

/// A longer value is no link, as its query would be of no use.
const LONGEST_FILTER: usize = 200;
const LONGEST_SHOWN: usize = 10_000;

/// What a click on a value finds.
#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    /// It is not of a stored message, so it is no link.
    None,
    Usual,
    WithSystemMessages,
}

impl Links {
    pub fn value(self, field: &str, value: &str) -> Markup {
        let is_useful = field.len().max(value.len()) <= LONGEST_FILTER && value.contains(char::is_alphanumeric);
        let query = clause(field, &show::cut(value, LONGEST_FILTER))
            + if self == Self::WithSystemMessages { " system:*" } else { "" };
        html! {
            @if is_useful && self != Self::None { a.value href=(Address::of("./").with("q", query)) { bdi { (value) } } }
            @else { bdi { (show::cut(value, LONGEST_SHOWN)) } }
        }
    }
}
