//! Structured logs on standard output.

use std::io::{IsTerminal, stdout};

use auditorium_contract::{choice, choice::LogLevel};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

choice! {
    /// How a log line is written.
    pub enum LogFormat {
        /// One JSON object a line.
        Json,
        /// For people.
        Text,
    }
}

/// Starts logging.
pub fn start(level: LogLevel, format: Option<LogFormat>) {
    let own = match level {
        LogLevel::Trace => LevelFilter::TRACE,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Information => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Error | LogLevel::Critical => LevelFilter::ERROR,
        LogLevel::None => LevelFilter::OFF,
    };
    // Libraries log URLs and headers, and so secrets, at their verbose levels.
    let filter = Targets::new().with_target("audit_worker", own).with_default(own.min(LevelFilter::WARN));
    // These repeat, for every request or connection, what the worker reports once.
    let filter = filter.with_targets(["azure_core", "tiberius"].map(|target| (target, LevelFilter::OFF)));
    let terminal = stdout().is_terminal();
    let lines = fmt::layer().with_target(false);
    let lines = match format.unwrap_or(if terminal { LogFormat::Text } else { LogFormat::Json }) {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text => lines.with_ansi(terminal).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
}
