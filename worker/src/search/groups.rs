//! Turns the counts of a label's values into the groups that people see.

use std::collections::HashMap;

use auditorium_split::{Bucket, Label};
use schemars::JsonSchema;
use serde::Serialize;

use super::labels;

/// The matches that have one value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Group {
    pub value: String,
    pub count: u64,
}

/// The groups of one label in these buckets, the largest first.
pub fn of<'a>(buckets: impl IntoIterator<Item = &'a Bucket>, label: Label) -> Vec<Group> {
    largest_first(label, buckets.into_iter().filter_map(|bucket| bucket.groups.get(&label)).flatten())
}

/// Values that differ only in letter case are one group, as they are to a query. An empty value is in no group.
pub fn largest_first<'a>(label: Label, counts: impl Iterator<Item = (&'a String, &'a u64)>) -> Vec<Group> {
    let mut groups = HashMap::<_, (&str, u64)>::new();
    for (value, count) in counts.map(|(value, count)| (labels::shown(label, value), count)) {
        let (spelling, sum) = groups.entry(value.to_lowercase()).or_insert((value, 0));
        (*spelling, *sum) = (value.min(spelling), *sum + count);
    }
    groups.remove("");
    let mut groups: Vec<_> = groups.into_values().map(|(value, count)| Group { value: value.into(), count }).collect();
    groups.sort_unstable_by(|one, other| other.count.cmp(&one.count).then_with(|| one.value.cmp(&other.value)));
    groups
}
