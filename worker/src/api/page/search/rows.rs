//! The table of matches.

use std::collections::HashMap;

use auditorium_split::Number;
use maud::{Markup, html};

use super::SELECTION;
use crate::{
    api::{
        call::Call,
        handlers::Answer,
        page::{
            address::{Address, clause},
            erasures, layout, notice, show,
        },
        querying::{
            columns::{self, Cell, Column, Kind},
            paging::{self, Found},
        },
        refusal::Refusal,
    },
    message::{ids::StorageKey, record::Record},
    search::{
        Sort, fetching,
        labels::Label,
        language::{Field, IdKind},
    },
};

const PAGE_SIZE: usize = 50;
const USUAL_COLUMNS: &str = "processed_at,type,endpoint,sender,processing_time,critical_time,conversation";
const OFFERED: [&str; 17] = [
    "processed_at",
    "time_sent",
    "type",
    "endpoint",
    "sender",
    "host",
    "intent",
    "processing_time",
    "critical_time",
    "delivery_time",
    "size",
    "retried",
    "id",
    "conversation",
    "saga",
    "trace",
    "body",
];
const LONGEST_CELL: usize = 200;
const MOST_VALUES: usize = 5;

pub async fn part(call: &Call) -> Answer {
    let (address, columns) = (Address::of_search(call), columns::requested(call, USUAL_COLUMNS)?);
    let Found { keys, total, next, gap } = paging::page(call, PAGE_SIZE).await?;
    let (rows, order) = (read(call, &keys, &columns, &address).await?, paging::order(call)?);
    Ok(layout::part(html! {
        (notice::incomplete(gap.as_ref()))
        div.toolbar {
            h2 #total { (show::counted(total, "message")) }
            button #compare type="submit" form="chosen" disabled title="Tick two messages" { "Compare" }
            (column_menu(&columns))
            (export_menu(&address))
            @if erasures::is_offered(call) && SELECTION.iter().any(|name| !address.get(name).is_empty()) {
                a.button href=(address.part("erase", &SELECTION)) { "Erase…" }
            }
        }
        @if rows.is_empty() { (nothing(&address)) } @else {
            form #chosen action="compare" {}
            div.scroll {
                table.rows {
                    thead { tr {
                        th.tick { span.hidden { "Compare" } }
                        @for column in &columns { (heading(column, &address, order)) }
                    } }
                    tbody { @for row in rows { (row) } }
                }
            }
        }
        nav.paging aria-label="Pages" {
            @if !address.get("after").is_empty() { a.button href=(address.changing("after", "")) { "First page" } }
            @if let Some(next) = next { a.button rel="next" href=(address.clone().with("live", "").with("after", next)) { "Next page" } }
        }
    }))
}

async fn read(call: &Call, keys: &[StorageKey], columns: &[Column], address: &Address) -> Result<Vec<Markup>, Refusal> {
    let mut rows = HashMap::new();
    let mut take = |record: Record| {
        rows.insert(record.key, row(&record, columns, address));
        true
    };
    let _reading = call.reserve_for_reading(fetching::WORKING_BYTES).await?;
    call.storage()?.fetcher(columns.iter().any(Column::needs_body), call.deadline).each(keys, &mut take).await?;
    Ok(keys.iter().filter_map(|key| rows.remove(key)).collect())
}

fn row(record: &Record, columns: &[Column], address: &Address) -> Markup {
    let is_type = |column: &Column| column.kind == Kind::Field(Field::Name(Label::Type));
    let linked = columns.iter().position(is_type).unwrap_or(0);
    html! {
        tr data-key=(record.key.to_string()) {
            td.tick { input type="checkbox" form="chosen" name="id" value=(record.key.to_string()) aria-label="Compare this message"; }
            @for (place, (column, cells)) in columns.iter().zip(columns::cells(record, columns)).enumerate() {
                td class=(class(column)) {
                    @if place == linked {
                        a.open href=(Address::of_message(record.key)) {
                            @if let Some(cell) = cells.first() { (text(column, cell)) } @else { "(none)" }
                        }
                    } @else {
                        @for (place, cell) in cells.iter().take(MOST_VALUES).enumerate() {
                            @if place > 0 { ", " }
                            @if let Some(target) = target(column, cell, address) {
                                a href=(target) { (text(column, cell)) }
                            } @else { (text(column, cell)) }
                        }
                        @if cells.len() > MOST_VALUES { ", …" }
                    }
                }
            }
        }
    }
}

fn text(column: &Column, cell: &Cell) -> Markup {
    match (cell, &column.kind) {
        (Cell::Time(time), _) => show::time(*time),
        (Cell::Duration(duration), _) => html! { (show::duration(*duration)) },
        (Cell::Literal(size), Kind::Field(Field::Size)) => html! { (show::bytes(size.parse().unwrap_or(0))) },
        (Cell::Text(text) | Cell::Literal(text), kind) => {
            let shown = if *kind == Kind::Field(Field::Name(Label::Type)) { show::short_type(text) } else { text };
            html! { bdi title=(show::cut(text, LONGEST_CELL)) { (show::cut(shown, LONGEST_CELL)) } }
        }
    }
}

/// Where a click on a value leads: to its own screen, or to the same search with only that value.
fn target(column: &Column, cell: &Cell, address: &Address) -> Option<Address> {
    let (Kind::Field(field), Cell::Text(value) | Cell::Literal(value)) = (&column.kind, cell) else { return None };
    match field {
        _ if value.len() > LONGEST_CELL || !value.contains(char::is_alphanumeric) => None,
        Field::Id(IdKind::Conversation) => Some(Address::of_id("conversation", value)),
        Field::Id(IdKind::Saga) => Some(Address::of_id("saga", value)),
        Field::Body(path) if path.is_empty() => None,
        Field::Header(_) | Field::Body(_) => Some(address.and(&clause(&column.name, value))),
        Field::Name(_) | Field::Id(_) => Some(address.and(&clause(field.name(), value))),
        _ => None,
    }
}

fn class(column: &Column) -> &'static str {
    match column.kind {
        Kind::ProcessedAt | Kind::TimeSent => "time",
        Kind::Field(Field::Duration(_) | Field::Size) => "number",
        Kind::Field(Field::Id(_)) => "id",
        _ => "text",
    }
}

fn heading(column: &Column, address: &Address, (sorted_by, ascending): (Sort, bool)) -> Markup {
    let sort = match column.kind {
        Kind::ProcessedAt => "processed_at",
        Kind::TimeSent => "time_sent",
        Kind::Status | Kind::Field(Field::Retried) => "status",
        Kind::Field(Field::Name(Label::Type)) => "message_type",
        Kind::Field(Field::Id(IdKind::Message)) => "message_id",
        Kind::Field(Field::Duration(Number::CriticalTime)) => "critical_time",
        Kind::Field(Field::Duration(Number::DeliveryTime)) => "delivery_time",
        Kind::Field(Field::Duration(_)) => "processing_time",
        _ => "",
    };
    let is_sorted = Sort::named(sort) == Some(sorted_by);
    let resorted = address.changing("sort", sort).with("direction", if is_sorted && !ascending { "asc" } else { "" });
    html! {
        th class=(class(column)) aria-sort=[is_sorted.then_some(if ascending { "ascending" } else { "descending" })] {
            @if sort.is_empty() { (title(&column.name)) } @else { a href=(resorted) { (title(&column.name)) } }
        }
    }
}

/// A path stays as it was typed.
fn title(name: &str) -> String {
    if name.contains('.') { name.into() } else { notice::sentence(&name.replace('_', " ")).replace('.', "") }
}

fn column_menu(chosen: &[Column]) -> Markup {
    let others = OFFERED.iter().filter_map(|name| Column::parse(name).ok());
    let others: Vec<_> = others.filter(|other| chosen.iter().all(|column| column.kind != other.kind)).collect();
    html! {
        details.menu {
            summary { "Columns" }
            form #columns.popup {
                div.ticks {
                    @for (place, column) in chosen.iter().chain(&others).enumerate() {
                        label { input type="checkbox" name="column" value=(column.name) checked[place < chosen.len()]; (title(&column.name)) }
                    }
                }
                label { "A header or a member of the body" input name="column" placeholder="body.Customer.Email" spellcheck="false"; }
                button.primary { "Apply" }
            }
        }
    }
}

fn export_menu(address: &Address) -> Markup {
    let file = address.part("export", &SELECTION);
    let columns = Some(address.get("columns")).filter(|it| !it.is_empty()).unwrap_or(USUAL_COLUMNS);
    html! {
        details.menu {
            summary { "Export" }
            nav.popup.choices aria-label="Exports" {
                a href=(file.clone().with("format", "csv").with("columns", columns)) { "CSV, with these columns" }
                a href=(file) { "JSON lines, with all headers" }
                a href=(file.with("bodies", "true")) { "JSON lines, with headers and bodies" }
            }
        }
    }
}

fn nothing(address: &Address) -> Markup {
    let (query, has_range) = (address.get("q"), !address.get("from").is_empty() || !address.get("to").is_empty());
    if !address.get("after").is_empty() {
        return notice::empty("There are no further messages", html! { "Those that followed have expired." });
    }
    if query.is_empty() && !has_range {
        let advice = html! { "They show here within seconds of their arrival. " a href="status" { "See whether workers read the queue" } };
        return notice::empty("No messages are stored yet", advice);
    }
    notice::empty(
        "No message matches",
        html! {
            @if query.split_whitespace().any(|word| ["and", "or", "not"].contains(&word)) { "Write AND, OR and NOT in capitals. " }
            @if !query.is_empty() { "All words must match, and each must be whole; end one with * to match its start. " }
            @if has_range { a href=(address.changing("from", "").with("to", "")) { "Search all time" } }
        },
    )
}
