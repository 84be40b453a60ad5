//! The Status screen. It is about the whole instance, so it takes each worker's word from the database.

use std::{collections::BTreeMap, time::Duration};

use maud::{Markup, html};
use tokio::time::timeout;

use super::{address::Address, layout, notice, show};
use crate::{
    api::{
        call::{Call, Paging},
        handlers::{Answer, failed_imports},
        refusal::Refusal,
    },
    message::time::Ticks,
    monitor::{Component, metrics::reading},
    store::{document::date, workers::RunningWorker},
};

/// A worker renews its document every few seconds. This leaves room for clocks that differ.
const RECENT: Duration = Duration::from_secs(20);
/// This screen is wanted most when the database does not answer.
const PATIENCE: Duration = Duration::from_secs(3);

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
        Some(Erasure) => "The erasure goes on by itself once the cause is gone. Its messages stay hidden meanwhile.",
        Some(Cap) => "Nothing is deleted for the cap meanwhile, so watch the disk.",
        Some(Import) => "Check the other instance, its address and the token. The import goes on where it has stopped.",
        Some(Telemetry) => "Check the address of the collector. Nothing else is affected.",
        None => "The worker's log has more.",
    }
}

pub fn figure(name: &str, value: Option<impl maud::Render>) -> Markup {
    html! { div.card { dt { (name) } dd { @if let Some(value) = value { (value) } @else { span.aside { "Not known" } } } } }
}
