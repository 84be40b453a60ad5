//! The part of the Status screen that shows what is stored.

use maud::{Markup, html};

use super::{address::Address, layout, notice, show, status::figure};
use crate::{
    api::{
        call::Call,
        handlers::{Answer, erasures::State},
        stored::{Stored, StoredType},
    },
    message::time::Ticks,
};

const MOST_TYPES: usize = 15;

pub async fn part(call: &Call) -> Answer {
    let (stored, gap) = Stored::read(call).await?;
    let (sealed, rules) = (stored.messages - stored.unsealed_messages, call.storage()?.retention.rules.len() as u64);
    let places = stored
        .places
        .iter()
        .filter(|(_, bytes)| **bytes > 0)
        .map(|(place, bytes)| format!("{place} {}", show::bytes(*bytes)));
    let places = Vec::from_iter(places).join(", ");
    Ok(layout::part(html! {
        h2 { "What is stored" }
        (notice::incomplete(gap.as_ref()))
        dl.figures.five {
            (figure("Messages", Some(html! { (show::count(stored.messages)) @if sealed > 0 { small { (show::count(sealed)) " sealed" } } })))
            (figure("Size", (stored.bytes > 0).then(|| html! { (show::bytes(stored.bytes)) small { (places) } })))
            (figure("Size to expect", stored.expected_bytes.map(|bytes| html! {
                (show::bytes(bytes)) small { "at the recent rate" @if let Some(cap) = stored.max_bytes { "; the cap is " (show::bytes(cap)) } }
            })))
            (figure("The oldest was processed", stored.oldest.map(|oldest| html! {
                @if oldest <= Ticks::now() { (show::duration(Ticks::now() - oldest)) " ago" } @else { "In the future" } small { (show::time(oldest)) }
            })))
            (figure("Retention", Some(html! { (stored.retention) @if rules > 0 { small { "with " (show::counted(rules, "rule")) " for some" } } })))
        }
        @if stored.capped {
            div.notice.limit role="status" { strong { "The cap decides what is kept" } p { "The oldest messages are deleted before their retention has passed. Raise spec.maxStorageSize to keep them longer." } }
        }
        @if stored.retention_applied.as_ref().is_some_and(|applied| applied.state == State::Running) {
            div.notice.limit role="status" { strong { "The retention is being applied" } p { "The workers are writing the stored messages again." } }
        } @else if stored.retention_outdated {
            div.notice.limit role="status" { strong { "The retention has changed for new messages only" } p { "Earlier ones keep the expiry that they were given, until POST /api/retention/apply changes it." } }
        }
        @if let Some(refusal) = &stored.without_types { (notice::refusal(refusal)) }
        @if !stored.types.is_empty() { (types(&stored.types)) }
    }))
}

fn types(types: &[StoredType]) -> Markup {
    let whole = types.iter().map(|it| it.bytes).sum::<u64>().max(1) as f64;
    html! {
        div.card {
            h2 { "The types that take the most room" span { "by headers and body, before compression" } }
            table.plain.types {
                thead { tr { th { "Type" } th.number { "Messages" } th.number { "Size" } th { "Share" } } }
                tbody {
                    @for StoredType { name, messages, bytes } in types.iter().take(MOST_TYPES) {
                        tr {
                            td { a href=(Address::of_value("type", name)) { bdi { (name) } } }
                            td.number { (show::count(*messages)) }
                            td.number { (show::bytes(*bytes)) }
                            td { div { (show::share(*bytes, types[0].bytes)) span { (format!("{:.1}%", 100.0 * *bytes as f64 / whole)) } } }
                        }
                    }
                }
            }
        }
    }
}
