//! Gives messages their expiry by the retention rules: as they arrive, and again when a retention is applied.

use std::time::Duration;

use auditorium_contract::{
    name_pattern,
    retention::{Retention, Rule, read_rules, show_rules},
    value::{self, show_duration},
};
use serde_json::{Value, json};

use super::{
    Query,
    labels::{self, Label},
    language::{Expression, NamePattern},
};
use crate::{
    message::{Entry, fields::Fields, record::Record, time::Ticks},
    monitor::{Fault, Reason},
};

fn of_record(retention: &Retention, record: &Record, fields: &Fields) -> Duration {
    let labels = labels::of(record, fields);
    retention.of(&labels[Label::Type as usize], &labels[Label::Endpoint as usize])
}

/// As it is stored, which is to the millisecond.
fn stored(time: Ticks) -> Ticks {
    Ticks::from_unix_millis(time.unix_millis())
}

/// What a retention counts from.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Now,
    /// For history, which would otherwise get a second retention period.
    Processing,
}

/// Sets the expiry of an entry that has just been made with the usual retention, or discards it.
pub fn set_expiry(entry: &mut Entry, retention: &Retention, start: Start, now: Ticks) {
    if retention.rules.is_empty() && start == Start::Now {
        return;
    }
    let expiry = |processed: Ticks, kept_for| {
        Some(stored(if start == Start::Now { now } else { processed.min(now) }.after(kept_for))).filter(|it| *it > now)
    };
    match entry {
        Entry::Audit(audit) => {
            let fields = Fields::of(&audit.record);
            match expiry(fields.processed_at, of_record(retention, &audit.record, &fields)) {
                Some(expires_at) => audit.record.expires_at = expires_at,
                None => audit.record.discard(),
            }
        }
        // A change goes by what it tells of the message that caused it.
        Entry::Saga(snapshot, _) => {
            let [types, endpoint] = snapshot.change.cause();
            let kept_for = retention.of(&labels::types(types), endpoint.trim());
            snapshot.expires_at = expiry(snapshot.change.finish_time, kept_for).unwrap_or_default();
        }
        Entry::Failed(_) => {}
    }
}

/// A retention as JSON.
pub fn to_json(retention: &Retention) -> Value {
    json!({"retention": show_duration(retention.usual), "rules": show_rules(&retention.rules)})
}

/// A retention that is applied to what was stored before. The time of storing is not kept, so it counts from processing.
#[derive(Debug, Clone)]
pub struct Application {
    /// What is applied.
    pub retention: Retention,
    /// When that was asked for.
    pub at: Ticks,
}

impl Application {
    /// Reads what [`to_json`] gave.
    pub(crate) fn read(json: &str, at: i64) -> Result<Self, Fault> {
        let read = || {
            let json: Value = serde_json::from_str(json).ok()?;
            let rules = read_rules(&json["rules"].to_string(), &(Duration::ZERO..=Duration::MAX)).ok()?;
            Some(Retention { usual: value::duration(json["retention"].as_str()?).ok()?, rules })
        };
        let damaged = || Fault::new(Reason::Damaged, "the retention that is being applied cannot be read");
        Ok(Self { retention: read().ok_or_else(damaged)?, at: Ticks::new(at) })
    }

    /// The new expiry of a record that was stored no later than `stored_by`, unless it is to go now.
    pub(crate) fn expiry_of(&self, record: &Record, stored_by: Ticks) -> Option<Ticks> {
        let fields = Fields::of(record);
        self.expiry(record.expires_at, fields.processed_at, of_record(&self.retention, record, &fields), stored_by)
    }

    fn expiry(&self, old: Ticks, processed: Ticks, kept_for: Duration, stored_by: Ticks) -> Option<Ticks> {
        // It has been stored with this retention since that was asked for, and so no dry run has counted it.
        if (self.at.after(kept_for)..stored_by.after(kept_for)).contains(&old) {
            return Some(old);
        }
        let new = stored(processed.min(self.at).after(kept_for));
        // One that has this retention already differs by the time that it spent in the queue.
        let is_about_right = (new.before(kept_for / 24)..=new.after(kept_for / 24)).contains(&old);
        (new > self.at && old > self.at).then_some(if is_about_right { old } else { new })
    }

    /// Between them, these match once each message that is to go.
    pub(crate) fn queries(&self) -> Vec<Query> {
        let name = |label, pattern: &Option<name_pattern::NamePattern>| {
            pattern.clone().map(|pattern| Expression::Name(label, NamePattern(pattern)))
        };
        let matching = |rule: &Rule| {
            let names = [name(Label::Type, &rule.message_type), name(Label::Endpoint, &rule.endpoint)];
            Expression::All(names.into_iter().flatten().collect())
        };
        let rules = self.retention.rules.iter().map(matching).chain([Expression::All(Vec::new())]);
        let mut not_earlier = Vec::new();
        let query = |(own, kept_for): (Expression, Duration)| {
            let expression = Expression::All([&not_earlier[..], std::slice::from_ref(&own)].concat());
            not_earlier.push(Expression::Not(own.into()));
            let processed = (!kept_for.is_zero()).then(|| Ticks::default()..=self.at.before(kept_for));
            Query { expression: Some(expression.into()), processed, ..Query::default() }
        };
        rules.zip(self.retention.all()).map(query).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    #[test]
    fn an_application_counts_from_processing_and_brings_back_nothing_that_has_expired() {
        let at = Ticks::parse("2031-04-09T00:00:00Z").unwrap();
        let day = |days: i64| Ticks::new(at.count() + days * Ticks::PER_DAY);
        let application = Application { retention: Retention::default(), at };
        let expiry = |old, processed, days| application.expiry(day(old), day(processed), DAY * days, at);
        assert_eq!([expiry(4, -3, 30), expiry(4, -3, 5), expiry(4, -3, 3)], [Some(day(27)), Some(day(2)), None]);
        assert_eq!([expiry(0, -7, 30), expiry(7, 900, 2), expiry(7, 900, 0)], [None, Some(day(2)), None]);
        assert_eq!([expiry(46, -3, 48), expiry(48, -3, 48)], [Some(day(46)), Some(day(45))]);
        let within_two_days = |old, processed| application.expiry(day(old), day(processed), DAY * 2, day(2));
        assert_eq!(
            [within_two_days(3, -5), within_two_days(3, 1), within_two_days(9, -5)],
            [Some(day(3)), Some(day(3)), None]
        );
    }

    #[test]
    fn a_retention_reads_back() {
        let rules = read_rules(r#"[{"endpoint": "A*", "retention": "90s"}]"#, &(Duration::ZERO..=DAY)).unwrap();
        let retention = Retention { usual: 3650 * DAY, rules };
        assert_eq!(Application::read(&to_json(&retention).to_string(), 0).unwrap().retention, retention);
    }
}
