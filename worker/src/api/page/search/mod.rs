//! The Search screen: the query box, and the places of its three parts.

pub mod chart;
pub mod facets;
mod plot;
pub mod rows;

use axum::{http::StatusCode, response::IntoResponse};
use maud::{Markup, html};

use super::{
    address::{Address, SEARCH},
    layout, notice, show,
};
use crate::{
    api::{
        call::Call,
        handlers::Answer,
        querying::{Selection, time},
        refusal::Refusal,
    },
    message::time::Ticks,
    search::language::{Field, Mistake},
};

/// What selects the messages.
const SELECTION: [&str; 3] = ["q", "from", "to"];
const RANGES: [(&str, &str); 7] = [
    ("-5m", "Last 5 minutes"),
    ("-15m", "Last 15 minutes"),
    ("-1h", "Last hour"),
    ("-6h", "Last 6 hours"),
    ("-24h", "Last 24 hours"),
    ("-7d", "Last 7 days"),
    ("", "All time"),
];
const EXAMPLES: [(&str, &str); 9] = [
    ("late refund", "both words, anywhere"),
    ("\"late refund\" OR refund*", "a phrase, or the start of a word"),
    ("type:(OrderPlaced OR OrderUpdated)", "the short or the full name of a type"),
    ("endpoint:Sales.* -host:web-01", "where it was processed; a minus leaves out"),
    ("processing_time:>100ms size:>=10Ki", "durations and sizes, also as [1s TO 5s]"),
    ("header.Tenant:acme", "a header has the word; * means that it exists"),
    ("body.Customer.Email:ada@example.com", "a member of a JSON or XML body"),
    ("body.Total:>100", "a number or a date in a body"),
    ("retried:true system:*", "system messages are left out unless you name them"),
];

pub async fn screen(call: &Call) -> Answer {
    let (address, refusal) = (Address::of_search(call), Selection::of(call).err());
    let mistake = if let Some(Refusal::BadQuery(mistake)) = &refusal { Some(mistake) } else { None };
    // Each part gets the whole state, as its links keep that.
    let part = |id, label| layout::place(id, label, &address.part(id, &SEARCH));
    let content = html! {
        h1.hidden { "Search" }
        (bar(&address, call.untrimmed("q"), mistake))
        @match &refusal {
            Some(Refusal::BadQuery(mistake)) => (explanation(call.untrimmed("q"), mistake)),
            Some(other) => (notice::refusal(other)),
            None => div.search data-live[!address.get("live").is_empty()] {
                (part("chart", "Messages over time"))
                (part("rows", "Messages"))
                (part("facets", "Most frequent values"))
            },
        }
    };
    let status = refusal.map_or(StatusCode::OK, |refusal| refusal.status());
    Ok((status, layout::screen(call, "Search", content)).into_response())
}

fn bar(address: &Address, query: &str, mistake: Option<&Mistake>) -> Markup {
    let (fields, is_live) = (Field::ALL.map(|(name, _)| name).join(" "), !address.get("live").is_empty());
    let live = address.changing("live", if is_live { "" } else { "1" });
    html! {
        div.bar {
            form #query role="search" action="./" {
                div.box {
                    input name="q" value=(query) aria-label="Query" autocomplete="off" spellcheck="false"
                        placeholder="Words, ids or fields, such as  type:OrderPlaced processing_time:>1s"
                        role="combobox" aria-autocomplete="list" aria-expanded="false" aria-controls="completions"
                        aria-invalid=[mistake.map(|_| "true")] aria-describedby=[mistake.map(|_| "mistake")]
                        data-mistake=[mistake.map(|it| it.position)] data-fields=(fields)
                        data-values=(address.part("values", &["from", "to"]));
                    ul #completions role="listbox" aria-label="Completions" hidden {}
                }
                @for name in ["from", "to", "sort", "direction", "columns", "by", "duration", "live"] {
                    @if !address.get(name).is_empty() { input type="hidden" name=(name) value=(address.get(name)); }
                }
                button.primary { "Search" }
            }
            (time_range(address))
            a.button.live.on[is_live] href=(if is_live { live } else { live.with("to", "") }) {
                @if is_live { "Stop following" } @else { "Follow live" }
            }
            details.menu {
                summary { "Help" }
                div.popup.help {
                    table { @for (example, meaning) in EXAMPLES { tr { td { code { (example) } } td { (meaning) } } } }
                    p { "Further fields: " code { "sender id conversation saga trace intent critical_time delivery_time" } }
                    p { "Press " kbd { "/" } " to type a query, and " kbd { "j" } " or " kbd { "k" } " to move through the messages." }
                }
            }
        }
    }
}

fn time_range(address: &Address) -> Markup {
    let (from, to) = (address.get("from"), address.get("to"));
    let named = RANGES.iter().find(|(own, _)| *own == from && to.is_empty()).map(|(_, name)| name);
    let millis = |text| time(text, Ticks::now()).map(Ticks::unix_millis);
    let end = |text: &str, open| {
        html! {
            @match Ticks::parse_from_url(text) {
                Some(time) => span data-time=(time.unix_millis()) data-format="seconds" { (text) },
                None if text.is_empty() => (open),
                None => (show::cut(text, 30)),
            }
        }
    };
    html! {
        details.menu #range {
            summary { @if let Some(name) = named { (name) } @else { (end(from, "The start")) " → " (end(to, "now")) } }
            div.popup {
                nav.choices aria-label="Time ranges" {
                    @for (from, name) in RANGES { a href=(address.changing("from", from).with("to", "")) { (name) } }
                }
                form #bounds {
                    label { "From" input type="datetime-local" step="1" name="from" data-millis=[millis(from)]; }
                    label { "To" input type="datetime-local" step="1" name="to" data-millis=[millis(to)]; }
                    button { "Apply" }
                }
            }
        }
    }
}

/// The query around its mistake, and the cure.
fn explanation(query: &str, mistake: &Mistake) -> Markup {
    let characters = |skip: usize, count| query.chars().skip(skip).take(count).collect::<String>();
    let at = mistake.position - 1;
    html! {
        div #mistake.notice.error role="alert" {
            code { (characters(at.saturating_sub(60), at.min(60))) mark { (format!("{:1}", characters(at, 1))) } (characters(at + 1, 60)) }
            p { (notice::sentence(&mistake.to_string())) }
        }
    }
}
