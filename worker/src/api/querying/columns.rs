//! The columns of an export and of the page's table.

use std::cell::OnceCell;

use auditorium_split::{Labels, Number};

use crate::{
    api::{call::Call, refusal::Refusal},
    message::{
        fields::{Fields, Status},
        record::Record,
        time::{Ticks, TimeSpan},
    },
    search::{
        checks, labels,
        language::Field,
        members::{Content, Document, is_literal},
        text,
    },
};

pub const MOST_COLUMNS: usize = 50;

#[derive(Clone)]
pub struct Column {
    /// As it was typed.
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    ProcessedAt,
    TimeSent,
    Status,
    Field(Field),
}

/// One value. A record may have none in a column, or several.
#[derive(Clone)]
pub enum Cell {
    Text(String),
    /// A number, `true`, `false` or `null`, as JSON writes it.
    Literal(String),
    Time(Ticks),
    Duration(TimeSpan),
}

impl Cell {
    pub fn into_text(self) -> String {
        match self {
            Self::Text(text) | Self::Literal(text) => text,
            Self::Time(time) => time.to_string(),
            Self::Duration(duration) => duration.to_string(),
        }
    }
}

impl Column {
    pub fn parse(name: &str) -> Result<Self, Refusal> {
        let unknown = || {
            let cure =
                "use processed_at, time_sent, status or a field, such as type, header.Tenant or body.Customer.Email";
            Refusal::BadRequest(format!("there is no column {name:.60}; {cure}"))
        };
        let kind = match &*name.trim().to_lowercase() {
            "processed_at" => Kind::ProcessedAt,
            "time_sent" => Kind::TimeSent,
            "status" => Kind::Status,
            _ => Kind::Field(Field::parse(name).ok_or_else(unknown)?),
        };
        Ok(Self { name: name.trim().into(), kind })
    }

    pub fn needs_body(&self) -> bool {
        matches!(self.kind, Kind::Field(Field::Body(_)))
    }
}

/// Those that `columns` names, with commas between them, or else those of `default`.
pub fn requested(call: &Call, default: &str) -> Result<Vec<Column>, Refusal> {
    let mut is_quoted = false;
    let is_separator = |c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    };
    let names: Vec<_> =
        call.text("columns").unwrap_or(default).split(is_separator).filter(|it| !it.trim().is_empty()).collect();
    if names.len() > MOST_COLUMNS {
        return Err(Refusal::PastLimit(format!("columns may name at most {MOST_COLUMNS}")));
    }
    names.into_iter().map(Column::parse).collect()
}

/// A record's values in each column.
pub fn cells(record: &Record, columns: &[Column]) -> Vec<Vec<Cell>> {
    let (fields, labels) = (Fields::of(record), OnceCell::<Labels>::new());
    let body = columns.iter().any(Column::needs_body).then(|| text::decoded_body(record)).flatten();
    let document = OnceCell::new();
    let (text, literal) =
        (|text: &str| Cell::Text(text.into()), |value: &dyn ToString| vec![Cell::Literal(value.to_string())]);
    let is_retried = fields.status == Status::ResolvedSuccessfully;
    let of = |column: &Column| match &column.kind {
        Kind::ProcessedAt => vec![Cell::Time(fields.processed_at)],
        Kind::TimeSent => Vec::from_iter(fields.time_sent.map(Cell::Time)),
        Kind::Status => vec![text(if is_retried { "resolvedSuccessfully" } else { "successful" })],
        Kind::Field(Field::Name(label)) => {
            let value = labels::shown(*label, &labels.get_or_init(|| labels::of(record, &fields))[*label as usize]);
            Vec::from_iter((!value.is_empty()).then(|| text(value)))
        }
        Kind::Field(Field::Id(kind)) => checks::ids(record, *kind).into_iter().map(Cell::Text).collect(),
        Kind::Field(Field::Retried) => literal(&is_retried),
        Kind::Field(Field::System) => literal(&fields.is_system_message),
        Kind::Field(Field::Size) => literal(&record.body_size),
        Kind::Field(Field::Duration(Number::CriticalTime)) => vec![Cell::Duration(fields.critical_time)],
        Kind::Field(Field::Duration(Number::DeliveryTime)) => vec![Cell::Duration(fields.delivery_time)],
        Kind::Field(Field::Duration(_)) => vec![Cell::Duration(fields.processing_time)],
        Kind::Field(Field::Header(name)) => checks::headers(record, name).map(text).collect(),
        Kind::Field(Field::Body(path)) if path.is_empty() => {
            let binary =
                || record.body.as_ref().map(|bytes| Cell::Text(format!("[{} bytes that are not text]", bytes.len())));
            Vec::from_iter(body.as_deref().map(text).or_else(binary))
        }
        Kind::Field(Field::Body(path)) => {
            let document = document.get_or_init(|| Document::read(body.as_deref()?));
            document
                .iter()
                .flat_map(|it| it.root.at(path).into_iter().flat_map(|found| members(found, it.is_xml)))
                .collect()
        }
    };
    columns.iter().map(of).collect()
}

fn members(found: &Content, is_xml: bool) -> Vec<Cell> {
    match found {
        Content::Literal(text) if is_literal(text) => {
            vec![Cell::Literal((*text).into())]
        }
        _ => found.values(is_xml).into_iter().map(|text| Cell::Text(text.into())).collect(),
    }
}
