//! The Status screen. It is about the whole instance, so it takes each worker's word from the database.

use std::{collections::BTreeMap, time::Duration};

use auditorium_contract::value::show_duration;
use maud::{Markup, html};
use tokio::time::timeout;

use super::{address::Address, layout, notice, show};
use crate::{
    api::{
        call::{Call, Paging},
        handlers::{Answer, failed_imports},
        querying::{self, histogram::outermost},
        refusal::Refusal,
    },
    message::time::Ticks,
    monitor::{Component, metrics::reading},
    search::{Aggregation, Query, groups, labels::Label, language::Expression},
    store::{document::date, workers::RunningWorker},
};

/// A worker renews its document every few seconds. This leaves room for clocks that differ.
const RECENT: Duration = Duration::from_secs(20);
/// This screen is wanted most when the database does not answer.
const PATIENCE: Duration = Duration::from_secs(3);
const MOST_TYPES: usize = 15;

pub async fn screen(call: &Call) -> Answer {
    Ok(layout::screen(
        call,
        "Status",
        html! {
            div.heading { div { h1 { "Status" } p { "Auditorium " (crate::VERSION) ", reading the queue " code { (call.api.instance.audit_queue) } } } }
            div data-live { (layout::place("ingestion", "Ingestion", &Address::of("ingestion"))) }
            (layout::place("stored", "What is stored", &Address::of("stored")))
        },
    ))
}

pub async fn ingestion(call: &Call) -> Answer {
    let reported = async {
        let mut workers = call.storage()?.store.listed_workers().await?;
        workers.retain(|worker| worker.renewed_at > date(Ticks::now().before(RECENT)));
        Ok::<_, Refusal>((workers, failed_imports::summaries(call, Paging { page: 1, size: 1 }).await?.1))
    };
    let reported = timeout(PATIENCE, reported).await.ok().and_then(Result::ok);
    let (workers, failed) = reported.as_ref().map(|(workers, failed)| (&workers[..], *failed)).unzip();
    let ingesting = || workers.into_iter().flatten().filter(|worker| worker.ingests);
    let rate = workers.map(|_| ingesting().filter_map(|worker| worker.rate).sum::<f64>().round() as u64);
    let backlog =
        ingesting().filter_map(|worker| worker.backlog).max().or(reading(&call.api.monitor.metrics.queue_backlog));
    let troubles = troubles(call, workers.unwrap_or_default());
    Ok(layout::part(html! {
        dl.figures {
            (figure("Stored a second", rate.map(show::count)))
            (figure("Waiting in the queue", backlog.map(|backlog| show::count(backlog.cast_unsigned()))))
            (figure("Workers that ingest", workers.map(|_| show::count(ingesting().count() as u64))))
            (figure("Failed imports", failed.map(|failed| html! { a href="failed-imports" { (show::count(failed)) } })))
        }
        @if workers.is_none() {
            div.notice.error { strong { "The database does not answer" } p { "Only this worker's own troubles are known. " (cure(Some(Component::Database))) } }
        } @else if ingesting().next().is_none() {
            div.notice.incomplete { strong { "No worker reads the audit queue" } p { "Messages wait there. Check that the instance is not suspended, and that its pods run." } }
        } @else if troubles.is_empty() { div.notice.done { strong { "No worker reports any trouble" } } }
        @for ((component, message), count) in &troubles {
            div.notice.error {
                strong { (component) @if *count > 1 { ", in " (count) " workers" } }
                p { (notice::sentence(message)) }
                p { (cure(component.parse().ok())) }
            }
        }
    }))
}

/// Each component and message, with how many workers have that trouble.
fn troubles(call: &Call, workers: &[RunningWorker]) -> BTreeMap<(String, String), usize> {
    let mut troubles = BTreeMap::new();
    workers.iter().flat_map(|worker| &worker.troubles).for_each(|it| *troubles.entry(it.clone()).or_default() += 1);
    for (component, fault) in call.api.monitor.troubles() {
        troubles.entry((component.to_string(), fault.message)).or_insert(1);
    }
    troubles
}

/// `None` is a component of another release.
fn cure(component: Option<Component>) -> &'static str {
    use Component::*;
    match component {
        Some(Transport | Queue | DeliveryLimit) => {
            "Check the broker, and the worker's rights there. Messages wait in the queue meanwhile."
        }
        Some(Sending | Primary) => "Check that the queue exists, and that the worker may send to it.",
        Some(Database | Indexing) => {
            "Repair the database, or the way to it. Messages wait in the queue, and the workers go on by themselves."
        }
        Some(Bodies | BodyExpiry | BodyReading) => {
            "Check the storage account or bucket of the bodies, and its connection string."
        }
        Some(Archive | ArchiveExpiry) => {
            "Check the place that segments are kept in. The messages stay in the database meanwhile."
        }
        Some(Search | Rebuilding) => {
            "To rebuild the index, give spec.search.rebuild a new value. Ingestion goes on while that runs."
        }
        Some(Authority) => "Check that the workers can reach the token issuer, and trust its certificate.",
        Some(Ownership) => "Give each instance a database of its own.",
        Some(Queries) => {
            "Narrow the query. If refusals are frequent, give the API pods of its own with spec.api.replicas."
        }
        Some(Telemetry) => "Check the address of the collector. Nothing else is affected.",
        None => "The worker's log has more.",
    }
}

fn figure(name: &str, value: Option<impl maud::Render>) -> Markup {
    html! { div.card { dt { (name) } dd { @if let Some(value) = value { (value) } @else { span.aside { "Not known" } } } } }
}

pub async fn stored(call: &Call) -> Answer {
    let (storage, all) = (call.storage()?, querying::matching(call, Expression::All(Vec::new())));
    let (page, oldest) = (call.find(&all).await?, outermost(call, &all, true).await?);
    let metrics = &call.api.monitor.metrics;
    let sealed = [metrics.archive_messages.get(), metrics.archive_bytes.get()].map(i64::cast_unsigned);
    let types = types(call, &all).await;
    Ok(layout::part(html! {
        h2 { "What is stored" }
        (notice::incomplete(querying::gap(call, page.gap).as_ref()))
        dl.figures {
            (figure("Messages", Some(html! { (show::count(page.total)) @if sealed[0] > 0 { small { (show::count(sealed[0])) " sealed, in " (show::bytes(sealed[1])) } } })))
            (figure("Size of the database", reading(&metrics.database_size).map(|size| html! {
                (show::bytes(size.cast_unsigned())) small { (storage.store.server.product.to_string()) }
            })))
            (figure("The oldest was processed", oldest.map(|oldest| html! {
                @if oldest <= Ticks::now() { (show::duration(Ticks::now() - oldest)) " ago" } @else { "In the future" } small { (show::time(oldest)) }
            })))
            (figure("New messages are kept for", Some(show_duration(call.api.instance.keeping.retention))))
        }
        @match types { Ok(table) => (table), Err(refusal) => (notice::refusal(&refusal)) }
    }))
}

async fn types(call: &Call, all: &Query) -> Result<Markup, Refusal> {
    let by_type = Aggregation { labels: vec![Label::Type], ..Aggregation::default() };
    let counts = groups::of(querying::count(call, all, &by_type, 1).await?.buckets.values(), Label::Type);
    let sizes = groups::largest_first(Label::Type, call.storage()?.engine.bytes_by_type(call.deadline).await?.iter());
    let whole = sizes.iter().map(|size| size.count).sum::<u64>().max(1) as f64;
    let count_of =
        |name: &str| counts.iter().find(|it| it.value.to_lowercase() == name.to_lowercase()).map_or(0, |it| it.count);
    Ok(html! {
        @if !sizes.is_empty() {
            div.card {
                h2 { "The types that take the most room" span { "by headers and body, before compression" } }
                table.plain.types {
                    thead { tr { th { "Type" } th.number { "Messages" } th.number { "Size" } th { "Share" } } }
                    tbody {
                        @for size in sizes.iter().take(MOST_TYPES) {
                            tr {
                                td { a href=(Address::of_value("type", &size.value)) { bdi { (size.value) } } }
                                td.number { (show::count(count_of(&size.value))) }
                                td.number { (show::bytes(size.count)) }
                                td { div { (show::share(size.count, sizes[0].count)) span { (format!("{:.1}%", 100.0 * size.count as f64 / whole)) } } }
                            }
                        }
                    }
                }
            }
        }
    })
}
