//! Two messages side by side.

use maud::{Markup, html};
use twox_hash::XxHash3_64;

use crate::{
    api::{
        call::Call,
        handlers::Answer,
        page::{
            address::Address,
            differences::{self, Values},
            layout, show,
        },
        refusal::Refusal,
    },
    message::{fields::Fields, record::Record},
    search::{labels, text},
};

/// What is compared of one message.
struct Side {
    title: Markup,
    headers: Values,
    body: Values,
}

impl Side {
    fn of(record: &Record) -> Self {
        let fields = Fields::of(record);
        let [types, endpoint, ..] = labels::of(record, &fields);
        let title = html! {
            a href=(Address::of_message(record.key)) { bdi { (show::short_type(&types)) } " at " bdi { (endpoint) } }
            span.aside { (show::time(fields.processed_at)) }
        };
        // The values may be only the first, so this is what tells whether all is the same.
        let bytes = match &record.body {
            Some(bytes) => format!("{} bytes, with the hash {:016x}", bytes.len(), XxHash3_64::oneshot(bytes)),
            None => format!("{} bytes, not kept", record.body_size),
        };
        let mut body = text::decoded_body(record).map(|text| differences::values_of(&text)).unwrap_or_default();
        body.push(("The whole body".into(), bytes));
        Self { title, headers: differences::values(record.headers.iter()), body }
    }
}

pub async fn screen(call: &Call) -> Answer {
    let ids: Vec<_> = call.parameters.iter().filter(|(name, _)| name == "id").map(|(_, id)| id.as_str()).collect();
    let [first, second] = ids[..] else { return Err(Refusal::BadRequest("tick two messages to compare".into())) };
    let first = Side::of(&super::record(call, Some(first)).await?);
    let second = Side::of(&super::record(call, Some(second)).await?);
    let titles = [&first.title, &second.title];
    Ok(layout::screen(
        call,
        "Compare",
        html! {
            div.heading { h1 { "Two messages" } }
            section.card aria-label="Body" { h2 { "Body" } (differences::table(titles, &first.body, &second.body)) }
            section.card aria-label="Headers" { h2 { "Headers" } (differences::table(titles, &first.headers, &second.headers)) }
        },
    ))
}
