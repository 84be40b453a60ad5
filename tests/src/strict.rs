//! Reads answers as strictly as the ServiceControl primary does: one wrong member, and it drops the whole page.

use serde_json::Value;

use self::Kind::*;

/// What a member must be.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A string.
    Text,
    /// A string or null.
    TextOrNull,
    /// Lower case, with hyphens.
    Guid,
    /// ISO 8601 in UTC, with at most seven digits of a second and no trailing zero.
    Instant,
    /// `[-][d.]hh:mm:ss[.fffffff]`.
    Duration,
    /// A boolean.
    Flag,
    /// A 32-bit integer.
    Number,
    /// One of these words.
    OneOf(&'static [&'static str]),
    /// One of these words, or a number.
    Enumeration(&'static [&'static str]),
    /// An object. A name that ends in `?` may be absent, but not null.
    Object(&'static [(&'static str, Kind)]),
    /// An array.
    List(&'static Kind),
}

const ENDPOINT: Kind = Object(&[("name", Text), ("host_id", Guid), ("host", TextOrNull)]);
const SAGA_REFERENCE: Kind = Object(&[("change_status?", Text), ("saga_type", Text), ("saga_id", Guid)]);

/// Every list of messages.
pub const MESSAGES: Kind = List(&Object(&[
    ("id", Text),
    ("message_id", Text),
    ("message_type?", Text),
    ("conversation_id?", Text),
    ("sending_endpoint?", ENDPOINT),
    ("receiving_endpoint?", ENDPOINT),
    ("time_sent?", Instant),
    ("processed_at", Instant),
    ("critical_time", Duration),
    ("processing_time", Duration),
    ("delivery_time", Duration),
    ("is_system_message", Flag),
    ("headers", List(&Object(&[("key", Text), ("value?", Text)]))),
    ("status", OneOf(&["successful", "resolvedSuccessfully"])),
    ("message_intent", Enumeration(&["send", "publish", "subscribe", "unsubscribe", "reply"])),
    ("body_url?", Text),
    ("body_size", Number),
    ("invoked_sagas?", List(&SAGA_REFERENCE)),
    ("originates_from_saga?", SAGA_REFERENCE),
]));

const INITIATING_MESSAGE: Kind = Object(&[
    ("message_id?", Text),
    ("is_saga_timeout_message", Flag),
    ("originating_endpoint?", Text),
    ("originating_machine?", Text),
    ("time_sent", Instant),
    ("message_type?", Text),
    ("intent?", Text),
]);

const OUTGOING_MESSAGE: Kind = Object(&[
    ("delivery_delay?", Duration),
    ("deliver_at?", Instant),
    ("destination?", Text),
    ("message_id?", Text),
    ("time_sent", Instant),
    ("message_type?", Text),
    ("intent?", Text),
]);

const CHANGE: Kind = Object(&[
    ("start_time", Instant),
    ("finish_time", Instant),
    ("status", OneOf(&["new", "updated", "completed"])),
    ("state_after_change?", Text),
    ("initiating_message", INITIATING_MESSAGE),
    ("outgoing_messages", List(&OUTGOING_MESSAGE)),
    ("endpoint?", Text),
]);

/// A saga's history.
pub const SAGA: Kind = Object(&[("id", Guid), ("saga_id", Guid), ("saga_type?", Text), ("changes", List(&CHANGE))]);

/// An endpoint's audit counts.
pub const COUNTS: Kind = List(&Object(&[("utc_date", Instant), ("count", Number)]));

/// What the primary reads of `/api/configuration`.
pub const CONFIGURATION: Kind = Object(&[
    ("data_retention", Object(&[("audit_retention_period", Duration)])),
    ("transport", Object(&[("audit_queue", Text), ("audit_log_queue", Text), ("transport_type", Text)])),
]);

impl Kind {
    /// Names the first part of `value` that the primary would not take.
    pub fn check(self, value: &Value) -> Result<(), String> {
        let fits = match (self, value) {
            (Object(members), Value::Object(object)) => {
                return members.iter().try_for_each(|&(name, kind)| match object.get(name.trim_end_matches('?')) {
                    Some(member) => kind.check(member).map_err(|error| format!("{name}: {error}")),
                    None if name.ends_with('?') => Ok(()),
                    None => Err(format!("{name} is missing")),
                });
            }
            (List(kind), Value::Array(items)) => return items.iter().try_for_each(|item| kind.check(item)),
            (Text | TextOrNull, Value::String(_)) | (TextOrNull, Value::Null) | (Flag, Value::Bool(_)) => true,
            (Guid, Value::String(text)) => uuid::Uuid::parse_str(text).is_ok_and(|guid| guid.to_string() == *text),
            (Instant, Value::String(text)) => is_instant(text),
            (Duration, Value::String(text)) => is_duration(text),
            (Number | Enumeration(_), Value::Number(number)) => {
                number.as_i64().is_some_and(|it| i32::try_from(it).is_ok())
            }
            (OneOf(words) | Enumeration(words), Value::String(text)) => words.contains(&text.as_str()),
            _ => false,
        };
        if fits { Ok(()) } else { Err(format!("{value} is not allowed")) }
    }
}

fn shape(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "9")
}

fn is_instant(text: &str) -> bool {
    let Some(civil) = text.strip_suffix('Z') else { return false };
    "9999-99-99T99:99:99.9999999".starts_with(&shape(civil))
        && (civil.len() == 19 || (civil.len() > 20 && !civil.ends_with('0')))
        && civil.parse::<jiff::civil::DateTime>().is_ok_and(|it| it.year() >= 1)
}

fn is_duration(text: &str) -> bool {
    let text = text.strip_prefix('-').unwrap_or(text);
    let with_days =
        text.split_once('.').filter(|(days, _)| days.parse::<u32>().is_ok_and(|days| (1..10_675_199).contains(&days)));
    let time = with_days.map_or(text, |(_, time)| time);
    ["99:99:99", "99:99:99.9999999"].contains(&&*shape(time)) && time.parse::<jiff::civil::Time>().is_ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_wrong_spelling_is_refused() {
        for (kind, right, wrong) in [
            (Instant, json!("2031-04-09T08:15:30.25Z"), json!("2031-04-09T08:15:30.250Z")),
            (Instant, json!("2031-04-09T08:15:30Z"), json!("2031-04-09T08:15:30+00:00")),
            (Duration, json!("-1.00:00:00.5000000"), json!("00:00:00.5")),
            (Duration, json!("23:59:59"), json!("24:00:00")),
            (Guid, json!("d01cdda1-d4e9-46ac-b253-e8ff1a105253"), json!("d01cdda1d4e946acb253e8ff1a105253")),
            (Number, json!(7), json!(1_u64 << 31)),
            (Object(&[("a?", Text)]), json!({}), json!({"a": null})),
            (Object(&[("a", TextOrNull)]), json!({"a": null}), json!({})),
        ] {
            assert!(kind.check(&right).is_ok() && kind.check(&wrong).is_err(), "{right} {wrong}");
        }
    }
}
