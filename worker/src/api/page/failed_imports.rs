//! The Failed imports screen, and what can be done there.

use auditorium_contract::choice::BodyStorageType;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};

use super::{
    address::{self, Address},
    layout, message, notice, show,
};
use crate::{
    api::{
        call::Call,
        handlers::{Answer, failed_imports as api},
        security::Access,
    },
    message::{
        headers::name,
        record::{Keeping, Record},
    },
    store::failed_imports::Summary,
};

pub async fn list(call: &Call) -> Answer {
    let paging = call.paging()?;
    let (summaries, total) = api::summaries(call, paging).await?;
    let at = |page| Address::of("failed-imports").with("page", page);
    Ok(layout::screen(
        call,
        "Failed imports",
        html! {
            div.heading {
                div {
                    h1 { "Failed imports" span.badge.warn[total > 0] { (show::count(total)) } }
                    p { "These came to the audit queue and could not be used. Each is kept whole until it is retried with success or deleted." }
                }
                @if total > 0 && may_change(call) { form method="post" action="retry" { button { "Retry all" } } }
            }
            (outcome(call))
            @if total == 0 { (notice::empty("There are no failed imports", html! { "Every message that came to the audit queue could be used." })) }
            @else {
                div.card {
                    table.plain {
                        thead { tr { th { "Failed at" } th { "Reason" } th { "Message" } th.number { "Size" } th { span.hidden { "Actions" } } } }
                        tbody {
                            @for summary in &summaries {
                                tr {
                                    td.time { (show::time(summary.failed_at)) }
                                    td { a.open href=(Address::of_id("failed-import", &summary.id)) { (summary.reason) } p.aside { bdi { (notice::sentence(&summary.error)) } } }
                                    td { bdi { (show::short_type(&summary.message_type)) } p.aside.id { bdi { (if summary.message_id.is_empty() { &summary.native_id } else { &summary.message_id }) } } }
                                    td.number { (show::bytes(summary.body_size.cast_unsigned())) }
                                    td { (actions(call, summary)) }
                                }
                            }
                        }
                    }
                }
                nav.paging aria-label="Pages" {
                    @if paging.page > 1 { a.button href=(at(paging.page - 1)) { "Previous page" } }
                    @if ((paging.skip() + summaries.len()) as u64) < total { a.button href=(at(paging.page + 1)) { "Next page" } }
                }
            }
        },
    ))
}

fn may_change(call: &Call) -> bool {
    call.caller.access >= Access::Write
}

fn actions(call: &Call, summary: &Summary) -> Markup {
    html! {
        @if may_change(call) {
            div.actions {
                form method="post" action=(Address::of_id("retry", &summary.id)) { button { "Retry" } }
                form method="post" action=(Address::of_id("delete", &summary.id)) data-confirm="Delete this failed import? It is the only copy." {
                    button.danger { "Delete" }
                }
            }
        }
    }
}

/// What the change that has led here did. The address has only numbers of that, so no link can put words on the screen.
fn outcome(call: &Call) -> Markup {
    let number = |name| call.text(name).and_then(|text| text.parse::<u64>().ok());
    html! {
        @if let Some((imported, failing)) = number("imported").zip(number("failing")) {
            div.notice.done[failing == 0].limit[failing > 0] role="status" {
                strong { @if number("running").is_some() { "The retry goes on. So far: " } (show::count(imported)) " imported, " (show::count(failing)) " still failing" }
                @if failing > 0 { p { "A retry helps once the cause is gone. If the message itself is unusable, download it and delete it." } }
            }
        }
        @if number("deleted").is_some() { div.notice.done role="status" { strong { "The failed import was deleted" } } }
    }
}

pub async fn details(call: &Call) -> Answer {
    let (summary, message, _reading) = api::find(call).await?;
    let keeping = Keeping { bodies: BodyStorageType::Database, max_body_size: usize::MAX, ..call.api.instance.keeping };
    let record = Record::new(message, &keeping, summary.failed_at);
    Ok(layout::screen(
        call,
        "Failed import",
        html! {
            div.heading {
                div { h1 { "Failed import" code { (summary.id) } } p { "Set aside at " (show::time(summary.failed_at)) } }
                (actions(call, &summary))
            }
            div.notice.limit { strong { (summary.reason) } p { bdi { (notice::sentence(&summary.error)) } } }
            div.columns {
                (message::headers(&record.headers, message::Links::None))
                (message::body::card(&record, &Address::of_id("failed-import-body", &summary.id), message::Links::None))
            }
        },
    ))
}

pub async fn download(call: &Call) -> Answer {
    let (_, message, _reading) = api::find(call).await?;
    // A copy, as the body is a slice of bytes that hold the headers too.
    message::as_file(message.body.to_vec().into(), message.headers.get(name::CONTENT_TYPE).unwrap_or("text/plain"))
}

pub async fn retry(call: &Call) -> Answer {
    let retry =
        if call.path_value("id").is_some() { api::start_one(call).await? } else { api::start_all(call).await? };
    let tally =
        Address::of("failed-imports").with("imported", retry.tally.imported).with("failing", retry.tally.still_failing);
    back_to(call, &tally.with("running", if retry.has_ended { "" } else { "1" }))
}

pub async fn delete(call: &Call) -> Answer {
    api::delete_one(call).await?;
    back_to(call, &Address::of("failed-imports").with("deleted", 1))
}

/// So that reloading the screen does not repeat the change.
fn back_to(call: &Call, list: &Address) -> Answer {
    Ok(Redirect::to(&format!("{}{list}", address::root(call))).into_response())
}
