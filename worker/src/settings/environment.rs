//! Looks settings up among environment variables.

use std::{collections::BTreeMap, fmt::Debug, ops::RangeInclusive, path::PathBuf, time::Duration};

use auditorium_contract::{
    setting::{self, Setting},
    value::{self, InvalidValue, show_duration},
};

/// A setting that stops start-up.
#[derive(Debug, thiserror::Error)]
pub enum SettingError {
    /// It is required.
    #[error("the setting {} is required; set the environment variable {}", .0.name, .0.variable())]
    Missing(Setting),
    /// Its value is not allowed.
    #[error("the setting {} ({variable}) cannot be {value}: {reason}", setting.name)]
    Invalid {
        /// Which setting.
        setting: Setting,
        /// The spelling that was used.
        variable: String,
        /// The value in quotes, unless it is secret.
        value: String,
        /// What is allowed.
        reason: InvalidValue,
    },
}

pub type Result<T> = std::result::Result<T, SettingError>;

/// A process's environment variables.
pub struct Environment(BTreeMap<String, String>);

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Environment {
    /// This process's variables.
    pub fn of_process() -> Self {
        let text = |part: std::ffi::OsString| part.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
    }

    /// For a command that uses no broker, and so needs none of its settings.
    pub(crate) fn without_ingestion(mut self) -> Self {
        self.0.insert(setting::INGEST_AUDIT_MESSAGES.variable(), "false".into());
        if self.text(setting::TRANSPORT_TYPE).is_none() {
            // `QueueSettings` is public, and always names a type. With no connection string, nothing uses it.
            self.0.insert(setting::TRANSPORT_TYPE.variable(), "LearningTransport".into());
        }
        self
    }

    /// The variable that carries the setting called `name`, and its cleaned value. A blank one counts as not set.
    pub(super) fn find(&self, name: &str) -> Option<(&str, String)> {
        let spellings = setting::spellings(name);
        let exact = spellings.iter().filter_map(|spelling| self.0.get_key_value(spelling));
        // Only variables that are plainly meant for us may differ in case.
        let ours = spellings.iter().filter(|spelling| spelling.contains('_'));
        let loose =
            ours.flat_map(|spelling| self.0.iter().filter(|(variable, _)| variable.eq_ignore_ascii_case(spelling)));
        let (variable, text) = exact.chain(loose).find(|(_, text)| !value::clean(text).is_empty())?;
        Some((variable, self.expand(value::clean(text))))
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|text| value::clean(text))
    }

    /// Replaces each `%OTHER%` that names a variable.
    fn expand(&self, mut rest: &str) -> String {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once('%') {
            let known = after.split_once('%').and_then(|(name, tail)| Some((self.variable(name)?, tail)));
            let (replacement, tail) = known.unwrap_or(("%", after));
            expanded.extend([before, replacement]);
            rest = tail;
        }
        expanded + rest
    }

    pub(crate) fn text(&self, setting: Setting) -> Option<String> {
        self.find(setting.name).map(|(_, text)| text)
    }

    pub(super) fn read<T>(&self, setting: Setting, parse: impl Parse<T>) -> Result<Option<T>> {
        self.parse(setting, parse, |text| format!("{text:?}"))
    }

    /// Like `read`, but an error does not show the value.
    pub(super) fn secret<T>(&self, setting: Setting, parse: impl Parse<T>) -> Result<Option<T>> {
        self.parse(setting, parse, |_| "its present value (not shown)".into())
    }

    fn parse<T>(&self, setting: Setting, parse: impl Parse<T>, show: fn(&str) -> String) -> Result<Option<T>> {
        let Some((variable, text)) = self.find(setting.name) else { return Ok(None) };
        let invalid = |reason| SettingError::Invalid { setting, variable: variable.into(), value: show(&text), reason };
        parse(&text).map(Some).map_err(invalid)
    }

    pub(super) fn flag(&self, setting: Setting, default: bool) -> Result<bool> {
        Ok(self.read(setting, value::boolean)?.unwrap_or(default))
    }

    pub(super) fn count(&self, setting: Setting, range: RangeInclusive<u32>) -> Result<Option<u32>> {
        let allowed = match *range.end() {
            u32::MAX => format!("use a whole number, {} or more", range.start()),
            end => format!("use a whole number from {} to {end}", range.start()),
        };
        self.read(setting, |text| {
            value::count(text).ok().filter(|count| range.contains(count)).ok_or(InvalidValue(allowed.clone()))
        })
    }

    pub(super) fn port(&self, setting: Setting) -> Result<Option<u16>> {
        Ok(self.count(setting, 0..=u16::MAX.into())?.map(|port| port as u16))
    }

    pub(super) fn duration(&self, setting: Setting, range: RangeInclusive<Duration>) -> Result<Option<Duration>> {
        self.read(setting, |text| {
            let duration = value::duration(text)?;
            let [shown, least, most] = [duration, *range.start(), *range.end()].map(show_duration);
            let refusal = || InvalidValue(format!("that is {shown}; use a duration from {least} to {most}"));
            range.contains(&duration).then_some(duration).ok_or_else(refusal)
        })
    }

    pub(super) fn file(&self, setting: Setting) -> Result<Option<PathBuf>> {
        self.read(setting, |text| match std::fs::File::open(text) {
            Ok(_) => Ok(text.into()),
            Err(error) => Err(InvalidValue(format!("use the path of a readable file ({error})"))),
        })
    }
}

pub(super) trait Parse<T>: Fn(&str) -> std::result::Result<T, InvalidValue> {}
impl<T, F: Fn(&str) -> std::result::Result<T, InvalidValue>> Parse<T> for F {}

#[cfg(test)]
mod tests {
    use super::*;

    fn port(variables: &[(&str, &str)]) -> Option<u16> {
        variables.iter().copied().collect::<Environment>().port(setting::PORT).unwrap()
    }

    #[test]
    fn the_first_spelling_wins_and_bare_port_is_never_read() {
        assert_eq!(port(&[("Port", "1"), ("SERVICECONTROL_AUDIT_PORT", "2\n")]), Some(2));
        assert_eq!(port(&[("servicecontrol_audit_port", "3")]), Some(3));
        assert_eq!(port(&[("PORT", "4"), ("port", "5"), ("SERVICECONTROL_AUDIT_PORT", " ")]), None);
    }

    #[test]
    fn other_variables_are_expanded_and_percent_encoding_is_not() {
        let environment: Environment = [("HOST", "mq")].into_iter().collect();
        assert_eq!(environment.expand("amqp://a%40b%2F@%HOST%/100%"), "amqp://a%40b%2F@mq/100%");
    }
}
