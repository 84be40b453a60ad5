//! Names the query parameters that had no effect. ServiceControl ignores them too, so they cannot be refused.

use std::collections::BTreeSet;

use super::{handlers::lists, openapi::parameter_names, routes::Route};

const MOST_NAMES: usize = 20;
const LONGEST_NAME: usize = 64;

/// The value of the header `Auditorium-Ignored`, if any was.
pub fn header(route: &Route, parameters: &[(String, String)]) -> Option<String> {
    let mut seen = BTreeSet::new();
    let ignored = parameters.iter().filter_map(|(name, value)| {
        let (name, value) = (name[..name.floor_char_boundary(LONGEST_NAME)].to_ascii_lowercase(), value.trim());
        let is_read = parameter_names(route.shape).split_whitespace().any(|known| known == name)
            && seen.insert(name.clone())
            && (!route.is_asked_by_the_primary() || lists::is_understood(&name, value));
        // The primary adds `instance_id` for itself, and a blank value asks for nothing.
        (!is_read && !value.is_empty() && !name.is_empty() && name != "instance_id").then_some(name)
    });
    let encoded = ignored.map(|name| url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>());
    let names: Vec<_> = encoded.collect::<BTreeSet<_>>().into_iter().take(MOST_NAMES).collect();
    (!names.is_empty()).then(|| names.join(", "))
}
