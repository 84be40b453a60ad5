//! The screens that erase what a search has found, and that show what has been erased.

use axum::response::{IntoResponse, Redirect};
use maud::html;

use super::{
    address::{self, Address},
    layout, notice, show,
};
use crate::api::{
    call::Call,
    handlers::{
        Answer,
        erasures::{self as api, State},
    },
    refusal::Refusal,
    revising::{self, Choice, LONGEST_REASON, MOST_ERASED},
    security::Access,
};

pub fn is_offered(call: &Call) -> bool {
    call.api.instance.allows_erasure && call.caller.access >= Access::Admin
}

async fn choice(call: &Call) -> Result<Choice<'_>, Refusal> {
    Choice::new(call, call.untrimmed("q"), [call.text("from"), call.text("to")]).await
}

pub async fn confirmation(call: &Call) -> Answer {
    let (choice, query) = (choice(call).await?, call.untrimmed("q"));
    let matched = revising::count(call, &choice.selection.query).await?;
    let (partly, messages) = (choice.partly_searchable(call).await?.unwrap_or(0), show::counted(matched, "message"));
    // As times, so that "the last hour" is the same hour when the form comes back.
    let range = [("from", choice.selection.from), ("to", choice.selection.to)];
    Ok(layout::screen(
        call,
        "Erase",
        html! {
            div.heading { div { h1 { "Erase " (messages) } p { "This cannot be undone. System messages that match are erased too, and so are saga changes and failed imports." } } }
            @if partly > 0 {
                div.notice.limit role="status" {
                    strong { (show::counted(partly, "message")) " cannot be searched to the end" }
                    p { "Their bodies are too long, or are not indexed. A query finds them only by their headers and by what is indexed." }
                }
            }
            div.card {
                dl {
                    @if !query.trim().is_empty() { dt { "Query" } dd { code { bdi { (query) } } } }
                    @for (name, time) in ["Processed from", "Processed until"].into_iter().zip(range) {
                        @if let (_, Some(time)) = time { dt { (name) } dd { (show::time(time)) } }
                    }
                }
                @if matched > MOST_ERASED {
                    p { "At most " (show::count(MOST_ERASED)) " messages are erased at a time. Search again with a shorter time range." }
                } @else {
                    form #erase method="post" action="erase" data-confirm={ "Erase " (messages) " for good?" } {
                        input type="hidden" name="q" value=(query);
                        @for (name, time) in range { @if let Some(time) = time { input type="hidden" name=(name) value=(time.to_string()); } }
                        input type="hidden" name="expected" value=(matched);
                        label for="reason" { "Reason" }
                        input #reason name="reason" required maxlength=(LONGEST_REASON) autocomplete="off"
                            placeholder="Such as a ticket's number. It is kept, so leave personal data out.";
                        button.danger { "Erase " (messages) }
                        a.button href=(Address::of_search(call)) { "Cancel" }
                    }
                }
            }
        },
    ))
}

pub async fn erase(call: &Call) -> Answer {
    let expected = call.read("expected", "a whole number", |text| text.parse().ok())?;
    let expected = expected.ok_or_else(|| Refusal::BadRequest("say how many messages are expected".into()))?;
    choice(call).await?.erase(call, expected, call.untrimmed("reason")).await?;
    Ok(Redirect::to(&format!("{}erasures", address::root(call))).into_response())
}

pub async fn list(call: &Call) -> Answer {
    let ((erasures, total), paging) = (api::page(call).await?, call.paging()?);
    let at = |page| Address::of("erasures").with("page", page);
    Ok(layout::screen(
        call,
        "Erasures",
        html! {
            div.heading { div { h1 { "Erasures" } p { "Erased messages leave every answer at once. An erasure is done when their bytes have left the store too." } } }
            @if total == 0 { (notice::empty("Nothing has been erased", html! { "To erase messages, search for them and choose Erase." })) }
            @else {
                div.card {
                    table.plain {
                        thead { tr { th { "Asked for at" } th { "State" } th { "By" } th { "Reason" } th.number { "Messages" } th.number { "Saga changes" } th.number { "Failed imports" } } }
                        tbody {
                            @for erasure in &erasures {
                                tr {
                                    td.time { (show::time(erasure.accepted_at)) }
                                    td { @if erasure.state == State::Done { span.badge { "done" } } @else { span.badge.warn { "running" } } }
                                    td { bdi { (erasure.by) } }
                                    td { bdi { (erasure.reason) } }
                                    @for count in [erasure.matched, erasure.saga_changes, erasure.failed_imports] { td.number { (show::count(count.unsigned_abs())) } }
                                }
                            }
                        }
                    }
                }
                nav.paging aria-label="Pages" {
                    @if paging.page > 1 { a.button href=(at(paging.page - 1)) { "Previous page" } }
                    @if ((paging.skip() + erasures.len()) as u64) < total { a.button href=(at(paging.page + 1)) { "Next page" } }
                }
            }
        },
    ))
}
