//! What the routes under `/api/query` and the page share: reading a query from a request, and answering it.

pub mod columns;
mod cursor;
pub mod export;
pub mod histogram;
pub mod paging;
mod times;

use std::sync::Arc;

pub use self::times::time;
use super::{call::Call, refusal::Refusal};
use crate::{
    message::time::Ticks,
    monitor::{Component, Fault},
    search::{
        Aggregation, Counted, Query, Sort,
        labels::Label,
        language::{self, Expression, Field},
    },
};

/// The fields that matches can be grouped by.
pub const FACETS: [Label; 5] = [Label::Type, Label::Endpoint, Label::Sender, Label::Host, Label::Intent];
/// What counting holds of the columns of the segments that it reads side by side.
const COLUMN_BYTES: usize = 2 << 20;

/// The messages that a request asks for, with `q`, `from` and `to`.
pub struct Selection {
    pub query: Query,
    pub from: Option<Ticks>,
    pub to: Option<Ticks>,
}

impl Selection {
    pub fn of(call: &Call) -> Result<Self, Refusal> {
        Self::as_of(call, Ticks::now())
    }

    /// Relative times count from `now`.
    fn as_of(call: &Call, now: Ticks) -> Result<Self, Refusal> {
        Self::read(call, call.untrimmed("q"), [call.text("from"), call.text("to")], now)
    }

    /// The same from elsewhere than the parameters.
    pub fn read(call: &Call, text: &str, [from, to]: [Option<&str>; 2], now: Ticks) -> Result<Self, Refusal> {
        let expected = "a date and time such as 2026-03-14T09:00:00Z, a time before now such as -15m, or now";
        let read = |name, text: Option<&str>| {
            let refusal = || Refusal::BadRequest(format!("{name} must be {expected}"));
            text.map(str::trim)
                .filter(|text| !text.is_empty())
                .map(|text| time(text, now).ok_or_else(refusal))
                .transpose()
        };
        let (expression, from, to) = (language::parse(text)?, read("from", from)?, read("to", to)?);
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err(Refusal::BadRequest("from is later than to; swap them".into()));
        }
        let processed = from.or(to).map(|_| from.unwrap_or_default()..=to.unwrap_or(Ticks::MAX));
        let without_system_messages = !expression.names_system();
        Ok(Self { query: Query { processed, without_system_messages, ..matching(call, expression) }, from, to })
    }
}

/// Every message that matches, system messages too, with the last processed first.
pub fn matching(call: &Call, expression: Expression) -> Query {
    Query {
        expression: Some(Arc::new(expression)),
        sort: Sort::ProcessedAt,
        deadline: call.deadline,
        ..Query::default()
    }
}

/// A parameter that names one of [`FACETS`].
pub fn facet(call: &Call, parameter: &str) -> Result<Option<Label>, Refusal> {
    call.read(parameter, "type, endpoint, sender, host or intent", |text| match Field::parse(text)? {
        Field::Name(label) => Some(label),
        _ => None,
    })
}

/// Counts the matches, in at most so many periods.
pub async fn count(call: &Call, query: &Query, aggregation: &Aggregation, periods: usize) -> Result<Counted, Refusal> {
    let engine = &call.storage()?.engine;
    let bytes = engine.working_bytes(query) + aggregation.working_bytes(periods) + COLUMN_BYTES;
    let _working = call.reserve_for_searching(bytes).await?;
    let counted = engine.aggregate(query, aggregation).await?;
    Ok(Counted { gap: gap(call, counted.gap), ..counted })
}

/// What an answer misses: what the engine says, or else what this worker knows.
pub fn gap(call: &Call, of_engine: Option<Fault>) -> Option<Fault> {
    of_engine.or_else(|| call.api.monitor.trouble(Component::Search))
}
