//! The routes that list messages.

use std::borrow::Cow;

use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::{answer, call::Call, refusal::Refusal};
use crate::{
    message::{
        fields::{Fields, unique_message_id},
        record::Record,
        time::Ticks,
    },
    monitor::Component,
    search::{Query, Sort, terms::Search},
};

const DEFAULT_PAGE_SIZE: usize = 50;

/// The API's message object.
#[derive(Serialize)]
struct Message<'a> {
    id: Cow<'a, str>,
    #[serde(flatten)]
    fields: Fields<'a>,
    headers: Vec<Header<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_url: Option<String>,
    body_size: u64,
}

#[derive(Serialize)]
struct Header<'a> {
    key: &'a str,
    value: &'a str,
}

impl<'a> Message<'a> {
    fn of(record: &'a Record) -> Self {
        Self {
            id: unique_message_id(&record.headers),
            fields: Fields::of(record),
            headers: record.headers.iter().map(|(key, value)| Header { key, value }).collect(),
            body_url: (record.body_size > 0).then(|| format!("/messages/{}/body", record.key)),
            body_size: record.body_size,
        }
    }
}

pub async fn messages(call: &Call) -> Result<Response, Refusal> {
    list(call, Query { without_system_messages: !call.flag("include_system_messages")?, ..paged(call)? }).await
}

pub async fn search(call: &Call) -> Result<Response, Refusal> {
    let text = call.path_value("keyword").or(call.text("q")).unwrap_or("");
    list(call, Query { search: Search::parse(text), ..paged(call)? }).await
}

pub async fn conversation(call: &Call) -> Result<Response, Refusal> {
    list(call, Query { conversation: call.path_value("conversationId").map(str::to_owned), ..paged(call)? }).await
}

/// ServicePulse's "All Messages".
pub async fn messages2(call: &Call) -> Result<Response, Refusal> {
    let time = |name| call.read(name, "a date and time such as 2026-03-14T09:00:00Z", parse_time);
    let (from, to) = (time("from")?, time("to")?);
    let query = Query {
        search: call.text("q").and_then(Search::parse),
        endpoint: call.text("endpoint_name").map(str::to_owned),
        sent: from.or(to).map(|_| from.unwrap_or_default()..=to.unwrap_or(Ticks::MAX)),
        without_system_messages: call.text("q").is_none(),
        limit: call.positive("page_size")?.unwrap_or(0),
        ..sorted(call)
    };
    list(call, query).await
}

/// An offset's `+` arrives as a space unless the client has encoded it.
fn parse_time(text: &str) -> Option<Ticks> {
    Ticks::parse(text)
        .or_else(|| text.rsplit_once(' ').and_then(|(time, offset)| Ticks::parse(&format!("{time}+{offset}"))))
}

async fn list(call: &Call, query: Query) -> Result<Response, Refusal> {
    let storage = call.storage()?;
    let page = storage.engine.find(&query).await?;
    let records = storage.store.records(&page.keys, query.time_limit).await?;
    let response = answer::tagged_json(&records.iter().map(Message::of).collect::<Vec<_>>(), page.total);
    let gap = call.api.monitor.trouble(Component::Search).map(|gap| [("auditorium-incomplete", gap.message)]);
    Ok((gap, response).into_response())
}

fn paged(call: &Call) -> Result<Query, Refusal> {
    let limit = call.positive("per_page")?.unwrap_or(DEFAULT_PAGE_SIZE);
    let skip = (call.positive("page")?.unwrap_or(1) - 1).saturating_mul(limit);
    Ok(Query { endpoint: call.path_value("endpoint").map(str::to_owned), skip, limit, ..sorted(call) })
}

fn sorted(call: &Call) -> Query {
    let (sort, ascending) = (sort(call.text("sort")), call.text("direction") == Some("asc"));
    Query { sort, ascending, time_limit: call.api.settings.api.query_timeout, ..Query::default() }
}

/// Exact spellings only, because the primary re-sorts each page by the same rule.
fn sort(name: Option<&str>) -> Sort {
    match name {
        Some("processed_at") => Sort::ProcessedAt,
        Some("critical_time") => Sort::CriticalTime,
        Some("processing_time") => Sort::ProcessingTime,
        Some("delivery_time") => Sort::DeliveryTime,
        Some("message_type") => Sort::MessageType,
        Some("status") => Sort::Status,
        Some("message_id" | "id") => Sort::MessageId,
        _ => Sort::TimeSent,
    }
}
