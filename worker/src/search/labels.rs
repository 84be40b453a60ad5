//! The values that messages are grouped by. One that a message lacks is empty.

use std::ops::RangeInclusive;

pub use auditorium_contract::name_pattern::TYPE_SEPARATOR;
pub use auditorium_split::Label;
use auditorium_split::Labels;

use crate::message::{
    fields::Fields,
    headers::{name, without_assembly},
    record::Record,
};

/// In bytes. Filters and facets see no more of a name.
const LONGEST_VALUE: usize = 1000;

/// A record's value of each label.
pub fn of(record: &Record, fields: &Fields) -> Labels {
    let header = |name| record.headers.get(name).unwrap_or("");
    let cut = |value: &str| value[..value.floor_char_boundary(LONGEST_VALUE)].trim().to_owned();
    [
        cut(&types(header(name::ENCLOSED_MESSAGE_TYPES))),
        cut(fields.receiving_endpoint.map_or_else(|| header(name::PROCESSING_ENDPOINT), |it| it.name)),
        cut(fields.sending_endpoint.map_or_else(|| header(name::ORIGINATING_ENDPOINT), |it| it.name)),
        cut(fields.receiving_endpoint.and_then(|it| it.host).unwrap_or("")),
        fields.message_intent.name(),
        size_class(record.body_size).start().to_string(),
    ]
}

/// The types in a header, without their assemblies.
pub fn types(enclosed: &str) -> String {
    let mut types = String::new();
    for full in enclosed.split(TYPE_SEPARATOR) {
        types.extend((!types.is_empty()).then_some(TYPE_SEPARATOR));
        types.push_str(without_assembly(full).trim());
    }
    types
}

/// What a value is shown and grouped as: of several types, the first.
pub fn shown(label: Label, value: &str) -> &str {
    if label == Label::Type { value.split(TYPE_SEPARATOR).next().unwrap_or("") } else { value }
}

/// The sizes that share a label with this one. Each doubling has four such classes.
pub fn size_class(size: u64) -> RangeInclusive<u64> {
    let rest = (1 << (size | 1).ilog2().saturating_sub(2)) - 1;
    size & !rest..=size | rest
}
