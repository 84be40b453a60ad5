//! The routes that list messages.

use std::{borrow::Cow, io::Write};

use auditorium_contract::choice::SearchSyntax;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Answer, Call, Refusal, answer};
use crate::{
    api::{
        array::{Array, Element, unwritable},
        limits::{DEEPEST_ROW, LONGEST_SEARCH},
        opened, querying,
        records::{self, StoredRecord},
    },
    message::{
        fields::{Fields, unique_message_id},
        headers::Headers,
        ids::parse_guid,
        record::Record,
        time::Ticks,
    },
    monitor::Fault,
    search::{
        Page, Query, Sort,
        language::{self, Expression, IdKind},
        terms::Search,
    },
    store::document,
};

/// One processing of one message.
#[derive(Serialize, JsonSchema)]
pub struct Message<'a> {
    /// Stands for the message at its endpoint; several rows may share it.
    id: Cow<'a, str>,
    #[serde(flatten)]
    fields: Fields<'a>,
    headers: Vec<Header<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_url: Option<String>,
    body_size: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Header<'a> {
    key: &'a str,
    value: &'a str,
}

pub fn listed(headers: &Headers) -> Vec<Header<'_>> {
    headers.iter().map(|(key, value)| Header { key, value }).collect()
}

impl<'a> Message<'a> {
    pub fn of(record: &'a Record) -> Self {
        Self {
            id: unique_message_id(&record.headers),
            fields: Fields::of(record),
            headers: listed(&record.headers),
            body_url: (record.body_size > 0).then(|| format!("/messages/{}/body", record.key)),
            body_size: record.body_size,
        }
    }
}

impl Element for StoredRecord {
    fn size(&self) -> usize {
        size_of::<Self>() + self.0.as_bytes().len()
    }

    fn write(&self, into: &mut impl Write) -> Result<(), Fault> {
        serde_json::to_writer(into, &Message::of(&document::decode(&self.0)?)).map_err(unwritable)
    }
}

pub async fn messages(call: &Call) -> Answer {
    paged(call, Query { without_system_messages: !call.flag("include_system_messages")?, ..sorted(call) }).await
}

pub async fn search(call: &Call) -> Answer {
    let text = call.path_value("keyword").or(call.text("q")).unwrap_or("");
    // ServicePulse opens a message by this route, and an id such as `host:5` would be another query.
    let may_be_id = call.api.settings.syntax == SearchSyntax::Query && call.path_value("keyword").is_some();
    let by_id = || querying::matching(call, Expression::Id(IdKind::Message, vec![text.trim().to_lowercase()]));
    if may_be_id && parse_guid(text).is_none() && call.find(&by_id()).await.is_ok_and(|page| page.total > 0) {
        return paged(call, Query { expression: by_id().expression, ..sorted(call) }).await;
    }
    paged(call, searching(call, text)?).await
}

pub async fn conversation(call: &Call) -> Answer {
    paged(call, Query { conversation: call.path_value("conversationId").map(str::to_owned), ..sorted(call) }).await
}

/// ServicePulse's "All Messages".
pub async fn messages2(call: &Call) -> Answer {
    let time = |name| call.read(name, "a date and time such as 2026-03-14T09:00:00Z", Ticks::parse_from_url);
    let (from, to) = (time("from")?, time("to")?);
    let query = Query {
        endpoint: call.text("endpoint_name").map(str::to_owned),
        sent: from.or(to).map(|_| from.unwrap_or_default()..=to.unwrap_or(Ticks::MAX)),
        without_system_messages: call.text("q").is_none(),
        limit: call.page_size("page_size")?.unwrap_or(0),
        ..call.text("q").map_or_else(|| Ok(sorted(call)), |text| searching(call, text))?
    };
    list(call, call.find(&query).await?).await
}

/// A search that is empty finds nothing, in either syntax.
fn searching(call: &Call, text: &str) -> Result<Query, Refusal> {
    if call.api.settings.syntax == SearchSyntax::Query && !text.trim().is_empty() {
        return Ok(Query { expression: Some(language::parse(text)?.into()), ..sorted(call) });
    }
    match text.chars().nth(LONGEST_SEARCH) {
        Some(_) => Err(Refusal::PastLimit(format!("a search may have at most {LONGEST_SEARCH} characters"))),
        None => Ok(Query { search: Search::parse(text), ..sorted(call) }),
    }
}

async fn paged(call: &Call, query: Query) -> Answer {
    let paging = call.paging()?;
    let is_too_deep = paging.skip().saturating_add(paging.size) > DEEPEST_ROW;
    let (skip, limit) = if is_too_deep { (0, 0) } else { (paging.skip(), paging.size) };
    let query = Query { endpoint: call.path_value("endpoint").map(str::to_owned), skip, limit, ..query };
    let page = match call.path_value("keyword") {
        Some(keyword) => opened::find(call, &query, keyword).await?,
        None => call.find(&query).await?,
    };
    // A page past the end is empty at any depth.
    if is_too_deep && page.total > paging.skip() as u64 {
        let advice = "narrow the list, reverse its direction, or use from and to on /api/messages2";
        return Err(Refusal::PastLimit(format!("paging reaches the first {DEEPEST_ROW} rows; {advice}")));
    }
    Ok((answer::links(call, paging, page.total), list(call, page).await?).into_response())
}

async fn list(call: &Call, page: Page) -> Answer {
    let rows = Array { before: "[".into(), elements: records::read(call, &page.keys).await?, after: "]" };
    let response = rows.answer(page.total).await?;
    Ok((answer::incomplete(querying::gap(call, page.gap)), response).into_response())
}

/// Exact spellings only, because the primary re-sorts each page by the same rule.
fn sorted(call: &Call) -> Query {
    let (sort, ascending) =
        (call.text("sort").and_then(Sort::named).unwrap_or_default(), call.text("direction") == Some("asc"));
    Query { sort, ascending, deadline: call.deadline, ..Query::default() }
}

/// False for a value that stands for the default only because it is unknown.
pub fn is_understood(parameter: &str, value: &str) -> bool {
    match parameter {
        "sort" => Sort::named(value).is_some(),
        "direction" => ["asc", "desc"].contains(&value),
        _ => true,
    }
}
