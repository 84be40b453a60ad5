//! An error, an incomplete index and an empty result. Each has its own look, and says what to do.

use maud::{Markup, html};

use crate::{api::refusal::Refusal, monitor::Fault};

pub fn refusal(refusal: &Refusal) -> Markup {
    let retry = html! { button type="button" data-retry { "Try again" } };
    let (heading, action) = match refusal {
        Refusal::UnsupportedSearch(_) => return limit(&refusal.to_string()),
        Refusal::BadRequest(_) | Refusal::BadQuery(_) | Refusal::PastLimit(_) => {
            ("This request cannot be answered", html! { a.button href="./" { "Start a new search" } })
        }
        Refusal::Unauthorized(_) | Refusal::TokenExpired => {
            ("You are not signed in", html! { a.button href="./" { "Sign in" } })
        }
        Refusal::Forbidden(_) => (
            "You may not do this",
            html! { p { "Ask whoever runs your sign-in for that role, and then sign in again." } },
        ),
        Refusal::NotAllowed(_) => ("This is not allowed here", html! {}),
        Refusal::OtherSite => return error("Nothing was changed", "the request came from another site", html! {}),
        Refusal::NoSuch(_) | Refusal::NoSuchRoute | Refusal::WrongMethod(_) => {
            let advice = html! { "It may have expired or been deleted, or the address may be cut short. " a href="./" { "Go to Search" } };
            return empty(&sentence(&refusal.to_string()), advice);
        }
        Refusal::Conflict(_) => ("This cannot be done now", html! { a.button href="status" { "See the status" } }),
        Refusal::Timeout => ("That took too long", retry),
        Refusal::Busy | Refusal::NeedsRoom { .. } | Refusal::NoRoom => ("The worker is busy", retry),
        Refusal::Unavailable(_) => {
            ("Something does not answer", html! { (retry) a.button href="status" { "See the status" } })
        }
    };
    error(heading, &refusal.to_string(), action)
}

fn error(heading: &str, message: &str, action: Markup) -> Markup {
    html! { div.notice.error role="alert" { strong { (heading) } p { (sentence(message)) } div.actions { (action) } } }
}

/// What this engine cannot do, or not for so many messages.
fn limit(message: &str) -> Markup {
    html! { div.notice.limit role="status" { strong { "This cannot be answered as it is" } p { (sentence(message)) } } }
}

pub fn incomplete(gap: Option<&Fault>) -> Markup {
    html! {
        @if let Some(gap) = gap {
            div.notice.incomplete role="status" {
                strong { "The index is incomplete, so messages may be missing here" }
                p { (sentence(&gap.message)) }
            }
        }
    }
}

pub fn empty(heading: &str, advice: Markup) -> Markup {
    html! { div.empty role="status" { strong { (heading.trim_end_matches('.')) } p { (advice) } } }
}

/// A message of the API or the log, with a capital and a full stop.
pub fn sentence(message: &str) -> String {
    let (first, rest) = message.split_at(message.ceil_char_boundary(1));
    format!("{}{}.", first.to_uppercase(), rest.trim_end_matches('.'))
}
