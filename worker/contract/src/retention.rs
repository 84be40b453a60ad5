//! For how long messages are kept: a usual retention, and rules by type and endpoint.

use std::{ops::RangeInclusive, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    name_pattern::NamePattern,
    value::{self, InvalidValue, clean, show_duration},
};

/// The most rules.
pub const MOST_RULES: usize = 100;

/// The retention of every message.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Retention {
    /// That of a message which no rule matches.
    pub usual: Duration,
    /// The first that matches wins.
    pub rules: Vec<Rule>,
}

/// The retention of the messages that have such a type and such an endpoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    /// `None` matches any.
    pub message_type: Option<NamePattern>,
    /// The endpoint that processed them. `None` matches any.
    pub endpoint: Option<NamePattern>,
    /// With zero, they are not stored.
    pub retention: Duration,
}

/// A rule as people write it.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    #[serde(alias = "MessageType", alias = "message_type", skip_serializing_if = "Option::is_none")]
    message_type: Option<String>,
    #[serde(alias = "Endpoint", skip_serializing_if = "Option::is_none")]
    endpoint: Option<String>,
    #[serde(alias = "Retention")]
    retention: Value,
}

impl Retention {
    /// The same for every message.
    pub fn of_all(usual: Duration) -> Self {
        Self { usual, rules: Vec::new() }
    }

    /// That of a message with these types, which this endpoint processed.
    pub fn of(&self, types: &str, endpoint: &str) -> Duration {
        let matches = |rule: &&Rule| {
            rule.message_type.as_ref().is_none_or(|pattern| pattern.accepts_any_type(types))
                && rule.endpoint.as_ref().is_none_or(|pattern| pattern.accepts(endpoint))
        };
        self.rules.iter().find(matches).map_or(self.usual, |rule| rule.retention)
    }

    /// Each that a message may get.
    pub fn all(&self) -> impl Iterator<Item = Duration> {
        self.rules.iter().map(|rule| rule.retention).chain([self.usual])
    }

    /// The longest of those.
    pub fn longest(&self) -> Duration {
        self.all().max().unwrap_or(self.usual)
    }
}

impl Rule {
    fn read(written: Written, range: &RangeInclusive<Duration>) -> Result<Self, String> {
        let pattern = |field, text: Option<&str>| match text.map(clean) {
            // Taking it for "any" would give the rule more messages than were meant.
            Some("") => Err(format!("its {field} is empty; leave it out to match any")),
            Some(text) if text.contains(';') => Err(format!("its {field} has several names; write a rule for each")),
            text => Ok(text.map(|text| NamePattern::new(text.split('*')))),
        };
        let message_type = pattern("messageType", written.message_type.as_deref().map(without_assembly).transpose()?)?;
        let endpoint = pattern("endpoint", written.endpoint.as_deref())?;
        if message_type.is_none() && endpoint.is_none() {
            return Err("it has neither a messageType nor an endpoint; for all messages, set the retention".into());
        }
        let text = written.retention.as_str().map_or_else(|| written.retention.to_string(), str::to_owned);
        let retention = value::duration(&text).map_err(|cure| format!("its retention is \"{text:.50}\": {cure}"))?;
        if !retention.is_zero() && !range.contains(&retention) {
            let [read, low, high] = [retention, *range.start(), *range.end()].map(show_duration);
            return Err(format!("its retention is {read}; use {low} to {high}, or 0s to store nothing"));
        }
        Ok(Self { message_type, endpoint, retention })
    }

    /// Whether it matches every message that `other` does.
    fn hides(&self, other: &Self) -> bool {
        let name =
            |pattern: &Option<NamePattern>| pattern.as_ref().map(NamePattern::most_general_name).unwrap_or_default();
        self.message_type.as_ref().is_none_or(|pattern| pattern.accepts_any_type(&name(&other.message_type)))
            && self.endpoint.as_ref().is_none_or(|pattern| pattern.accepts(&name(&other.endpoint)))
    }
}

/// A type that was copied from a header has its assembly after a comma. One of a generic type is inside its name.
fn without_assembly(text: &str) -> Result<&str, String> {
    match text.split_once(',') {
        Some((name, _)) if !text.contains("Version=") && !name.contains('[') => {
            Err("its messageType has a comma; write one type, without its assembly".into())
        }
        Some((name, _)) if !text.contains(';') => Ok(name),
        _ => Ok(text),
    }
}

/// Reads rules from JSON. Each retention must be zero or in `range`.
pub fn read_rules(json: &str, range: &RangeInclusive<Duration>) -> Result<Vec<Rule>, InvalidValue> {
    let example = r#"[{"messageType": "Heartbeat", "retention": "1h"}]"#;
    let written: Vec<Written> = serde_json::from_str(clean(json))
        .map_err(|error| InvalidValue(format!("{:.200}; use a list such as {example}", error.to_string())))?;
    if written.len() > MOST_RULES {
        return Err(InvalidValue(format!("use at most {MOST_RULES} rules")));
    }
    let mut rules: Vec<Rule> = Vec::new();
    for (number, written) in (1..).zip(written) {
        let refusal = |cause| InvalidValue(format!("rule {number} cannot be right: {cause}"));
        let rule = Rule::read(written, range).map_err(refusal)?;
        if let Some(earlier) = rules.iter().position(|earlier| earlier.hides(&rule)) {
            let cure = "the first match wins, so put the narrower rule first";
            return Err(refusal(format!("rule {} matches all of its messages; {cure}", earlier + 1)));
        }
        rules.push(rule);
    }
    Ok(rules)
}

/// The one spelling of these rules, which [`read_rules`] reads.
pub fn show_rules(rules: &[Rule]) -> Value {
    let written = |rule: &Rule| Written {
        message_type: rule.message_type.as_ref().map(ToString::to_string),
        endpoint: rule.endpoint.as_ref().map(ToString::to_string),
        retention: show_duration(rule.retention).into(),
    };
    serde_json::json!(Vec::from_iter(rules.iter().map(written)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::setting::RETENTION_RANGE;

    fn read(rules: Value) -> Result<Vec<Rule>, String> {
        read_rules(&rules.to_string(), &RETENTION_RANGE).map_err(|refusal| refusal.0)
    }

    #[test]
    fn the_first_rule_that_matches_wins() {
        let rules = json!([
            {"messageType": "Heartbeat", "retention": "0s"},
            {"messageType": "Shop.Pay*", "endpoint": "billing", "retention": "7y"},
            {"endpoint": "Billing", "retention": 30},
        ]);
        let retention = Retention { usual: Duration::from_hours(1), rules: read(rules).unwrap() };
        let of = |types, endpoint| show_duration(retention.of(types, endpoint));
        assert_eq!(of("Shop.Paid;Ops.Heartbeat", "Billing"), "0s");
        assert_eq!([of("Shop.PaymentTaken", "BILLING"), of("Shop.PaymentTaken", "Sales")], ["2555d", "1h"]);
        assert_eq!([of("", "Billing"), of("Ops.HeartbeatLost", "")], ["30d", "1h"]);
    }

    #[test]
    fn spellings_of_one_rule_are_shown_alike_and_read_back() {
        let clean = json!([{"messageType": "shop.paid", "retention": "365d"}]);
        for rule in [
            json!({"MessageType": " Shop.Paid\n", "Retention": "1 Year"}),
            json!({"message_type": "Shop.Paid, Shop, Version=1.0.0.0", "endpoint": null, "retention": 365}),
        ] {
            assert_eq!(show_rules(&read(json!([rule])).unwrap()), clean);
        }
        assert_eq!(show_rules(&read(clean.clone()).unwrap()), clean);
    }

    #[test]
    fn a_rule_that_cannot_be_right_is_named_with_its_cause() {
        for (rule, cause) in [
            (json!({"endpoint": "b", "retention": "soon"}), "its retention is \"soon\""),
            (json!({"endpoint": "b", "retention": "6m"}), "use 1h to 3650d"),
            (json!({"endpoint": "b", "retention": "11y"}), "use 1h to 3650d"),
            (json!({"endpoint": "b", "retention": null}), "its retention is \"null\""),
            (json!({"retention": "1h"}), "neither"),
            (json!({"endpoint": "b", "messageType": " ", "retention": "1h"}), "is empty"),
            (json!({"messageType": "A, B", "retention": "1h"}), "write one type"),
            (json!({"messageType": "A;B", "retention": "1h"}), "several names"),
        ] {
            let refusal = read(json!([{"endpoint": "a", "retention": "1h"}, rule])).unwrap_err();
            assert!(refusal.starts_with("rule 2 ") && refusal.contains(cause), "{refusal}");
        }
        assert!(read(json!([{"type": "A", "endpoint": "a", "retention": "1h"}])).unwrap_err().contains("`type`"));
    }

    #[test]
    fn a_rule_is_refused_only_if_an_earlier_one_takes_all_of_its_messages() {
        let is_hidden = |rules: [(Option<&str>, Option<&str>); 2]| {
            let rule = |(name, endpoint)| json!({"messageType": name, "endpoint": endpoint, "retention": "1h"});
            read(json!(rules.map(rule))).is_err_and(|refusal| refusal.contains("rule 1 matches all"))
        };
        for (wide, narrow) in [
            ((Some("Paid"), None), (Some("Shop.Paid"), None)),
            ((Some("Shop.*"), None), (Some("Shop.Pay*"), None)),
            ((None, Some("Sales")), (Some("Paid"), Some("sales"))),
            ((Some("*"), None), (Some("Paid"), Some("Sales"))),
        ] {
            assert!(is_hidden([wide, narrow]) && !is_hidden([narrow, wide]), "{wide:?} {narrow:?}");
        }
        assert!(!is_hidden([(Some("Paid"), None), (None, Some("Sales"))]));
    }
}
