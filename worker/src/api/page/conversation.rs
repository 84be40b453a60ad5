//! The Conversation screen: its messages as a tree, on one time axis.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::{
    address::{Address, clause},
    layout, message, notice,
    show::{self, percent},
    tree::{self, Ties},
};
use crate::{
    api::{call::Call, handlers::Answer, querying, refusal::Refusal},
    message::{
        fields::Fields,
        headers::name,
        ids::{StorageKey, trace_of},
        record::Record,
        time::{Ticks, TimeSpan},
    },
    search::{Query, Sort, fetching, labels},
};

const MOST_MESSAGES: usize = 20_000;
/// What one message takes, as it is held and as HTML.
const MESSAGE_BYTES: usize = 800;
const LONGEST_NAME: usize = 120;
/// The style sheet indents so many levels. A deeper message says how deep it is.
const DEEPEST_INDENT: usize = 12;
const MOST_TRACES: usize = 3;

/// One processing of one message.
struct Step {
    key: StorageKey,
    id: String,
    cause: Option<String>,
    kind: String,
    endpoint: String,
    sender: String,
    /// When it was sent, was due, was started and was done, in ticks.
    times: [i64; 4],
}

impl Step {
    fn of(record: &Record) -> Self {
        let (fields, short) = (Fields::of(record), |text: &str| show::cut(text, LONGEST_NAME).into_owned());
        let ([types, endpoint, sender, ..], done) = (labels::of(record, &fields), fields.processed_at.count());
        // Clocks differ, so a later time may seem to be the earlier.
        let started = done - fields.processing_time.0.max(0);
        let due = started - fields.delivery_time.0.max(0);
        Self {
            key: record.key,
            id: short(&fields.message_id),
            cause: record.headers.get(name::RELATED_TO).map(short),
            kind: short(Some(show::short_type(&types)).filter(|it| !it.is_empty()).unwrap_or("(no type)")),
            endpoint: short(&endpoint),
            sender: short(&sender),
            times: [fields.time_sent.map_or(due, Ticks::count).min(due), due, started, done],
        }
    }
}

pub async fn screen(call: &Call) -> Answer {
    let id = call.path_value("id").unwrap_or("");
    let query = Query {
        conversation: Some(id.into()),
        sort: Sort::TimeSent,
        ascending: true,
        limit: MOST_MESSAGES,
        deadline: call.deadline,
        ..Query::default()
    };
    let page = call.find(&query).await?;
    let gap = querying::gap(call, page.gap);
    call.cover(page.keys.len() * MESSAGE_BYTES, 0)?;
    let (mut steps, mut traces) = (Vec::new(), BTreeSet::new());
    let mut take = |record: Record| {
        traces.extend(trace_of(&record.headers).filter(|_| traces.len() < MOST_TRACES));
        steps.push(Step::of(&record));
        true
    };
    let reading = call.reserve_for_reading(fetching::WORKING_BYTES).await?;
    call.storage()?.fetcher(false, call.deadline).each(&page.keys, &mut take).await?;
    drop(reading);
    if steps.is_empty() && gap.is_none() {
        return Err(Refusal::NoSuch("conversation"));
    }
    steps.sort_unstable_by_key(|step| (step.times[0], step.key));
    let (first, last) =
        (steps.first().map_or(0, |it| it.times[0]), steps.iter().map(|it| it.times[3]).max().unwrap_or(0));
    let endpoints: BTreeSet<_> = steps.iter().map(|step| &step.endpoint).collect();
    let in_search = Address::of("./").with("q", format!("{} system:*", clause("conversation", id)));
    Ok(layout::screen(
        call,
        "Conversation",
        html! {
            div.heading {
                div {
                    h1 { "Conversation" code { bdi { (show::cut(id, LONGEST_NAME)) } } }
                    p {
                        (show::counted(page.total, "message")) " at " (show::counted(endpoints.len() as u64, "endpoint"))
                        ", from " (show::time(Ticks::new(first))) ", over " (show::duration(TimeSpan(last - first)))
                    }
                }
                div.actions {
                    a.button href=(in_search) { "Show in Search" }
                    @for trace in &traces { (message::trace_link(call, Some(trace))) }
                }
            }
            (notice::incomplete(gap.as_ref()))
            @if page.total > MOST_MESSAGES as u64 {
                div.notice.limit { "The tree has the first " (show::count(MOST_MESSAGES as u64)) " messages. Search lists them all." }
            }
            (timeline(&steps, first, last, call.text("at").and_then(StorageKey::parse)))
        },
    ))
}

fn timeline(steps: &[Step], first: i64, last: i64, current: Option<StorageKey>) -> Markup {
    let ties = steps.iter().map(|it| Ties {
        id: &it.id,
        cause: it.cause.as_deref(),
        endpoint: &it.endpoint,
        sender: &it.sender,
    });
    let order = tree::arrange(&Vec::from_iter(ties));
    let length = |ticks: i64| percent(ticks as f64, (last - first) as f64);
    html! {
        section.card.timeline aria-label="Messages" {
            div.axis {
                span { "Message" } span { "Endpoint" }
                span.number { span.key.waiting {} "Waiting" } span.number { span.key.handling {} "Handling" }
                svg aria-hidden="true" {
                    @for (quarter, anchor) in (0..).zip(["start", "middle", "middle", "middle", "end"]) {
                        text x={ (25 * quarter) "%" } y="14" text-anchor=(anchor) { (show::duration(TimeSpan((last - first) / 4 * quarter))) }
                    }
                }
            }
            ol #tree {
                @for (place, &(step, depth)) in order.iter().enumerate() {
                    @let Step { key, kind, endpoint, times: [sent, due, started, done], .. } = &steps[step];
                    li data-depth=(depth) aria-current=[(current == Some(*key)).then_some("true")] {
                        span class={ "d" (depth.min(DEEPEST_INDENT)) } {
                            @if order.get(place + 1).is_some_and(|(_, next)| *next > depth) {
                                button type="button" aria-expanded="true" aria-label="What it caused" {}
                            }
                            @if depth > DEEPEST_INDENT { small { (depth) } }
                            a.open href=(Address::of_message(*key)) title=[Some(kind).filter(|it| it.len() > 24)] { bdi { (kind) } }
                        }
                        bdi { (endpoint) }
                        span.number { (show::duration(TimeSpan(started - due))) }
                        span.number { (show::duration(TimeSpan(done - started))) }
                        svg aria-hidden="true" {
                            @for (class, from, to) in [("delayed", sent, due), ("waiting", due, started), ("handling", started, done)] {
                                @if to > from || class == "handling" { rect class=(class) x=(length(from - first)) width=(length(to - from)) {} }
                            }
                        }
                    }
                }
            }
        }
    }
}
