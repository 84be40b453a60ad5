//! The routes that list messages.

use std::borrow::Cow;

use axum::response::Response;
use serde::Serialize;

use super::{answer, call::Call, refusal::Refusal};
use crate::{
    message::{
        fields::{Fields, unique_message_id},
        record::Record,
    },
    search::{Query, Sort},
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
    let limit = call.positive("per_page")?.unwrap_or(DEFAULT_PAGE_SIZE);
    let query = Query {
        without_system_messages: !call.flag("include_system_messages")?,
        sort: sort(call.text("sort")),
        ascending: call.text("direction") == Some("asc"),
        skip: (call.positive("page")?.unwrap_or(1) - 1).saturating_mul(limit),
        limit,
        time_limit: call.api.settings.api.query_timeout,
    };
    let storage = call.storage()?;
    let page = storage.engine.find(&query).await?;
    let records = storage.store.records(&page.keys, query.time_limit).await?;
    Ok(answer::tagged_json(&records.iter().map(Message::of).collect::<Vec<_>>(), page.total))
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
