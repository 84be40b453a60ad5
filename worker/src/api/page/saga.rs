//! The Saga screen: its changes, and what each changed in its state.

use maud::{Markup, html};
use serde_json::Value;

use super::{
    address::{Address, clause},
    differences, layout,
    message::{Links, body},
    notice, show,
};
use crate::{
    api::{
        call::Call,
        handlers::{Answer, sagas},
    },
    message::time::Ticks,
    search::members::Document,
};

/// The list has so many changes on either side of the chosen one.
const NEIGHBOURS: usize = 50;
const MOST_SENT: usize = 100;

/// A change, as the API gives it.
struct Change(Value);

impl Change {
    fn text(&self, pointer: &str) -> &str {
        text(&self.0, pointer)
    }

    fn time(&self, pointer: &str) -> Ticks {
        Ticks::parse(self.text(pointer)).unwrap_or_default()
    }

    fn badge(&self) -> Markup {
        html! {
            span.badge.good[self.text("/status") != "updated"] { (self.text("/status")) }
            @if self.0["initiating_message"]["is_saga_timeout_message"] == true { span.badge.warn { "timeout" } }
        }
    }
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or("")
}

pub async fn screen(call: &Call) -> Answer {
    let (id, history) = sagas::read(call).await?;
    let count = history.changes.len();
    // Changes are numbered from the oldest, and stored from the newest.
    let change = |step: usize| Change(serde_json::from_str(&history.changes[count - step]).unwrap_or_default());
    let (step, name) = (call.positive("step")?.unwrap_or(1).min(count), history.saga_type.as_deref().unwrap_or("Saga"));
    let (messages, at) =
        (Address::of_value("saga", &id.to_string()), |step| Address::of_id("saga", id).with("step", step));
    let content = html! {
        div.heading {
            div {
                h1 { bdi { (show::cut(show::short_type(name), 200)) } code { (id.to_string()) } }
                p { bdi { (show::cut(name, 1000)) } ", with " (show::counted(count as u64, "change")) }
            }
            div.actions { a.button href=(messages) { "Its messages" } }
        }
        @if count == 0 {
            (notice::empty("No changes of this saga are stored", html! {
                "An endpoint reports them only if it uses the package NServiceBus.SagaAudit, and they expire like messages."
            }))
        } @else {
            div.saga {
                nav.card aria-label="Changes" {
                    ol {
                        @for listed in step.saturating_sub(NEIGHBOURS).max(1)..=count.min(step + NEIGHBOURS) {
                            @let change = change(listed);
                            li { a href=(at(listed)) aria-current=[(listed == step).then_some("step")] {
                                small { (listed) }
                                bdi { (show::cut(show::short_type(change.text("/initiating_message/message_type")), 200)) }
                                span { (change.badge()) }
                                (show::time(change.time("/finish_time")))
                            } }
                        }
                    }
                }
                div {
                    div.toolbar {
                        h2 { "Change " (step) " of " (count) }
                        @for (title, target, key) in [("First", 1, None), ("Previous", step - 1, Some("k")), ("Next", step + 1, Some("j")), ("Last", count, None)] {
                            @if target != step && (1..=count).contains(&target) { a.button href=(at(target)) data-key=[key] { (title) } }
                            @else { button disabled { (title) } }
                        }
                    }
                    (details(&change(step), (step > 1).then(|| change(step - 1)).as_ref()))
                }
            }
        }
    };
    Ok(layout::screen(call, "Saga", content))
}

fn details(change: &Change, before: Option<&Change>) -> Markup {
    let (state, sent) =
        (change.text("/state_after_change"), change.0["outgoing_messages"].as_array().map_or(&[][..], Vec::as_slice));
    let values = |change: Option<&Change>| {
        change.map(|it| differences::values_of(it.text("/state_after_change"))).unwrap_or_default()
    };
    html! {
        section.card aria-label="What happened" {
            dl {
                dt { "Handled" } dd { (message(&change.0["initiating_message"])) span.aside { "from " bdi { (show::cut(change.text("/initiating_message/originating_endpoint"), 200)) } } }
                dt { "At" } dd { bdi { (show::cut(change.text("/endpoint"), 200)) } (change.badge()) }
                dt { "Finished" } dd { (show::time(change.time("/finish_time"))) span.aside { "after " (show::duration(change.time("/finish_time") - change.time("/start_time"))) } }
                @for outgoing in sent.iter().take(MOST_SENT) {
                    dt { "Sent" }
                    dd {
                        (message(outgoing))
                        @for (word, pointer) in [("to ", "/destination"), ("delayed by ", "/delivery_delay"), ("due at ", "/deliver_at")] {
                            @if !text(outgoing, pointer).is_empty() { span.aside { (word) bdi { (show::cut(text(outgoing, pointer), 200)) } } }
                        }
                    }
                }
                @if sent.len() > MOST_SENT { dt { "Sent" } dd { (show::counted((sent.len() - MOST_SENT) as u64, "further message")) } }
            }
        }
        section.card aria-label="What changed" {
            h2 { "What changed in the state" }
            (differences::table([&html! { "Before" }, &html! { "After" }], &values(before), &values(Some(change))))
        }
        section.card aria-label="The state" {
            h2 { "The state afterwards" }
            pre.body tabindex="0" role="group" aria-label="The state's content" {
                @match Document::read(state).filter(|document| document.is_whole).map(|document| body::tree(&document, Links::None)) {
                    Some((tree, is_whole)) => { (tree) @if !is_whole { "\n…" } },
                    None => (show::cut(state, 100 << 10)),
                }
            }
        }
    }
}

/// A message that a saga handled or sent, as a link to its processings.
fn message(message: &Value) -> Markup {
    let name =
        Some(show::short_type(text(message, "/message_type"))).filter(|name| !name.is_empty()).unwrap_or("(no type)");
    let query = format!("{} system:*", clause("id", &show::cut(text(message, "/message_id"), 1000)));
    html! {
        @if text(message, "/message_id").is_empty() { bdi { (show::cut(name, 200)) } }
        @else { a href=(Address::of("./").with("q", query)) { bdi { (show::cut(name, 200)) } } }
    }
}
