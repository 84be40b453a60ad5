//! The Message screen.

pub mod body;
pub mod compare;
mod links;

use auditorium_contract::value::TRACE_ID;
use axum::http::{HeaderValue, header};
use maud::{Markup, html};

pub use self::links::Links;
use super::{address::Address, layout, notice, show};
use crate::{
    api::{
        call::Call,
        handlers::{
            Answer,
            body::{inert, whole_record},
        },
        querying,
        refusal::Refusal,
    },
    message::{
        fields::{Fields, Status},
        headers::{Headers, name},
        ids::{StorageKey, trace_of},
        record::Record,
        time::{Ticks, TimeSpan},
    },
    search::{
        Query, fetching,
        labels::{self, Label},
        language::{Expression, Field, IdKind, quoted},
    },
};

const MOST_HEADERS: usize = 500;
const MOST_PROCESSINGS: usize = 100;
const MOST_SAGAS: usize = 20;

async fn record(call: &Call, id: Option<&str>) -> Result<Record, Refusal> {
    let key = id.and_then(StorageKey::parse).ok_or(Refusal::NoSuch("message"))?;
    whole_record(call, key).await?.filter(|it| it.expires_at > Ticks::now()).ok_or(Refusal::NoSuch("message"))
}

pub async fn screen(call: &Call) -> Answer {
    let record = record(call, call.path_value("id")).await?;
    let fields = Fields::of(&record);
    let first_type = fields.message_type.map(|name| labels::shown(Label::Type, name)).filter(|name| !name.is_empty());
    let full_type = show::cut(first_type.unwrap_or("A message without a type"), 1000);
    let links = if fields.is_system_message { Links::WithSystemMessages } else { Links::Usual };
    let processings = Address::of_id("processings", record.key).with("message", show::cut(&fields.message_id, 1000));
    let content = html! {
        div.heading {
            div {
                h1 {
                    bdi { (show::short_type(&full_type)) }
                    @if fields.status == Status::ResolvedSuccessfully { span.badge.warn { "Retried" } }
                    @if fields.is_system_message { span.badge { "System message" } }
                }
                @if first_type.is_some() { p { (links.value("type", &full_type)) } }
            }
            div.actions {
                @if let Some(id) = fields.conversation_id {
                    a.button href=(Address::of_id("conversation", id).with("at", record.key)) { "Conversation" }
                }
                (trace_link(call, trace_of(&record.headers).as_deref()))
            }
        }
        div.columns {
            div {
                section.card aria-label="Overview" { h2 { "Overview" } (overview(&record, &fields, links)) }
                (headers(&record.headers, links))
            }
            div {
                section.card aria-label="Timings" { h2 { "Timings" } (timings(&fields)) }
                (body::card(&record, &Address::of_id("body", record.key), links))
                div.card { (layout::place("processings", "Processings of this id", &processings)) }
            }
        }
    };
    Ok(layout::screen(call, show::short_type(&full_type), content))
}

fn overview(record: &Record, fields: &Fields, links: Links) -> Markup {
    let labels = labels::of(record, fields);
    let named = [
        ("Sent by", Label::Sender),
        ("Processed by", Label::Endpoint),
        ("On host", Label::Host),
        ("Intent", Label::Intent),
    ];
    let sagas = fields.invoked_sagas.iter().map(|saga| ("Handled by saga", saga));
    html! {
        dl {
            dt { "Message id" } dd.id { (links.value("id", &fields.message_id)) }
            @for (title, label) in named.into_iter().filter(|(_, label)| !labels[*label as usize].is_empty()) {
                dt { (title) } dd { (links.value(Field::Name(label).name(), &labels[label as usize])) }
            }
            @if let Some(id) = record.headers.get(name::RELATED_TO) { dt { "Caused by" } dd.id { (links.value("id", id)) } }
            @for (title, saga) in sagas.chain(fields.originates_from_saga.iter().map(|saga| ("Sent by saga", saga))).take(MOST_SAGAS) {
                dt { (title) }
                dd {
                    a href=(Address::of_id("saga", saga.saga_id)) { bdi { (show::cut(show::short_type(saga.saga_type), 200)) " " (saga.saga_id.to_string()) } }
                    @if let Some(status) = saga.change_status { span.badge { (show::cut(status, 20)) } }
                }
            }
            dt { "Kept until" } dd { (show::time(record.expires_at)) }
        }
    }
}

fn timings(fields: &Fields) -> Markup {
    let (waiting, handling) = (fields.delivery_time.0.max(0) as f64, fields.processing_time.0.max(0) as f64);
    let duration =
        |duration: TimeSpan, meaning: &str| html! { dd { (show::duration(duration)) span.aside { (meaning) } } };
    html! {
        svg.timing aria-hidden="true" {
            rect.waiting width=(show::percent(waiting, waiting + handling)) height="100%" {}
            rect.handling x=(show::percent(waiting, waiting + handling)) width=(show::percent(handling, waiting + handling)) height="100%" {}
        }
        dl {
            @if let Some(time) = fields.time_sent { dt { "Sent" } dd { (show::time(time)) } }
            dt { span.key.waiting {} "Delivery time" } (duration(fields.delivery_time, "waiting, from when it was due"))
            dt { span.key.handling {} "Processing time" } (duration(fields.processing_time, "in its handlers"))
            dt { "Critical time" } (duration(fields.critical_time, "both together"))
            dt { "Processed" } dd { (show::time(fields.processed_at)) }
        }
    }
}

pub fn headers(headers: &Headers, links: Links) -> Markup {
    let count = headers.iter().count();
    html! {
        section.card aria-label="Headers" {
            h2 { "Headers" span { (show::count(count as u64)) } }
            dl.headers {
                @for (name, value) in headers.iter().take(MOST_HEADERS) {
                    dt { bdi { (show::cut(name, 200)) } }
                    dd { (links.value(&format!("header.{}", header_path(name)), value)) }
                }
            }
            @if count > MOST_HEADERS { p.aside { "Only the first " (MOST_HEADERS) " are shown. The API gives them all." } }
        }
    }
}

/// Dots need no quotes in the name of a header.
fn header_path(name: &str) -> String {
    if name.split('.').all(|part| quoted(part, true) == part) { name.into() } else { quoted(name, true) }
}

/// To the user's tracing tool if there is one, and otherwise to the messages of the trace.
pub fn trace_link(call: &Call, trace: Option<&str>) -> Markup {
    let template = call.api.settings.page.as_ref().and_then(|page| page.trace_url.as_ref());
    html! {
        @if let Some(id) = trace {
            @if let Some(template) = template {
                a.button href=(template.replace(TRACE_ID, id)) target="_blank" rel="noopener noreferrer" { "Trace " code { (format!("{id:.8}")) } " ↗" }
            } @else { a.button href=(Address::of_value("trace", id)) { "Trace " code { (format!("{id:.8}")) } } }
        }
    }
}

/// Each time that an endpoint has processed the message with the id in `message`.
pub async fn processings(call: &Call) -> Answer {
    let (own, id) = (call.path_value("id").and_then(StorageKey::parse), call.untrimmed("message").to_lowercase());
    let query = querying::matching(call, Expression::Id(IdKind::Message, vec![id]));
    let (page, mut rows) = (call.find(&Query { ascending: true, limit: MOST_PROCESSINGS, ..query }).await?, Vec::new());
    let mut take =
        |record: Record| {
            let fields = Fields::of(&record);
            let [_, endpoint, _, host, ..] = labels::of(&record, &fields);
            rows.push((fields.processed_at, html! {
            tr {
                td.time { a href=(Address::of_message(record.key)) { (show::time(fields.processed_at)) } }
                td { bdi { (endpoint) } span.aside { (host) } }
                td.number { (show::duration(fields.processing_time)) }
                td.number {
                    @if let Some(own) = own.filter(|own| *own != record.key) {
                        a href={ (Address::of_id("compare", own)) "&id=" (record.key.to_string()) } { "Compare" }
                    } @else { span.badge { "This one" } }
                }
            }
        }));
            true
        };
    let _reading = call.reserve_for_reading(fetching::WORKING_BYTES).await?;
    call.storage()?.fetcher(false, call.deadline).each(&page.keys, &mut take).await?;
    rows.sort_by_key(|(time, _)| *time);
    Ok(layout::part(html! {
        h2 { "Processings of this id" span { (show::count(page.total)) } }
        (notice::incomplete(querying::gap(call, page.gap).as_ref()))
        table.plain {
            thead { tr { th { "Processed" } th { "Endpoint" } th.number { "Processing time" } th { span.hidden { "Compare" } } } }
            tbody { @for (_, row) in rows { (row) } }
        }
    }))
}

pub async fn download(call: &Call) -> Answer {
    let record = record(call, call.path_value("id")).await?;
    as_file(record.body.clone().ok_or(Refusal::NoSuch("body"))?, record.content_type())
}

/// The exact bytes, which a browser saves and does not show.
pub fn as_file(bytes: bytes::Bytes, content_type: &str) -> Answer {
    let disposition = match content_type.to_lowercase() {
        kind if kind.contains("json") => "attachment; filename=\"body.json\"",
        kind if kind.contains("xml") => "attachment; filename=\"body.xml\"",
        _ => "attachment; filename=\"body.bin\"",
    };
    let mut response = inert(bytes, content_type)?;
    response.headers_mut().insert(header::CONTENT_DISPOSITION, HeaderValue::from_static(disposition));
    Ok(response)
}
