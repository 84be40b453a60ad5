//! Writes the lines of an export.

use base64::prelude::*;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    api::{
        array::unwritable,
        handlers::lists::Message,
        querying::columns::{Cell, Column, cells},
    },
    message::record::Record,
    monitor::Fault,
};

/// Excel breaks a row at a cell with more UTF-16 units than 32,767.
const LONGEST_CELL: usize = 32_000;

pub enum Format {
    /// Each line is a row of `/api/messages`, or has these columns.
    Jsonl {
        columns: Option<Vec<Column>>,
        with_bodies: bool,
    },
    Csv {
        columns: Vec<Column>,
    },
}

#[derive(Serialize)]
struct Line<'a, T> {
    #[serde(flatten)]
    row: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    native_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

/// Members in the order of their columns.
struct Object<'a>(Vec<(&'a str, Box<RawValue>)>);

impl Serialize for Object<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl Format {
    pub fn needs_bodies(&self) -> bool {
        match self {
            Self::Jsonl { columns, with_bodies } => *with_bodies || columns.iter().flatten().any(Column::needs_body),
            Self::Csv { columns } => columns.iter().any(Column::needs_body),
        }
    }

    /// The content type, and the extension of a file's name.
    pub fn names(&self) -> [&'static str; 2] {
        match self {
            Self::Jsonl { .. } => ["application/x-ndjson", "jsonl"],
            Self::Csv { .. } => ["text/csv; charset=utf-8", "csv"],
        }
    }

    /// What comes before the first message. Without the byte order mark, Excel would not read CSV as UTF-8.
    pub fn start(&self) -> Result<Vec<u8>, Fault> {
        let Self::Csv { columns } = self else { return Ok(Vec::new()) };
        let mut bytes = "\u{feff}".as_bytes().to_vec();
        write_csv(columns.iter().map(|column| inert(&column.name)), &mut bytes).map(|()| bytes)
    }

    pub fn write(&self, record: &Record, into: &mut Vec<u8>) -> Result<(), Fault> {
        match self {
            Self::Csv { columns } => write_csv(cells(record, columns).into_iter().map(csv_cell), into),
            Self::Jsonl { columns: None, with_bodies } => write_json(Message::of(record), record, *with_bodies, into),
            Self::Jsonl { columns: Some(columns), with_bodies } => {
                let members = columns.iter().zip(cells(record, columns));
                let members = members.map(|(column, cells)| Ok((&*column.name, json_cell(cells)?)));
                let object = Object(members.collect::<serde_json::Result<_>>().map_err(unwritable)?);
                write_json(object, record, *with_bodies, into)
            }
        }
    }
}

fn write_json(row: impl Serialize, record: &Record, with_body: bool, into: &mut Vec<u8>) -> Result<(), Fault> {
    let bytes = record.body.as_deref().filter(|_| with_body);
    let body = bytes.and_then(|bytes| str::from_utf8(bytes).ok());
    let body_base64 = bytes.filter(|_| body.is_none()).map(|bytes| BASE64_STANDARD.encode(bytes));
    let line = Line { row, native_id: record.native_id.as_deref().filter(|_| with_body), body, body_base64 };
    serde_json::to_writer(&mut *into, &line).map_err(unwritable)?;
    into.push(b'\n');
    Ok(())
}

fn json_cell(cells: Vec<Cell>) -> serde_json::Result<Box<RawValue>> {
    let json = |cell| {
        if let Cell::Literal(text) = cell { RawValue::from_string(text) } else { to_raw_value(&cell.into_text()) }
    };
    let values = cells.into_iter().map(json).collect::<Result<Vec<_>, _>>()?;
    if values.len() > 1 { to_raw_value(&values) } else { to_raw_value(&values.first()) }
}

/// Every cell is in quotes, so a line that is cut off has one that is not closed.
fn write_csv(cells: impl Iterator<Item = String>, into: &mut Vec<u8>) -> Result<(), Fault> {
    let mut builder = csv::WriterBuilder::new();
    let mut writer = builder.quote_style(csv::QuoteStyle::Always).terminator(csv::Terminator::CRLF).from_writer(into);
    writer.write_record(cells).map_err(unwritable)?;
    writer.flush().map_err(unwritable)
}

fn csv_cell(mut cells: Vec<Cell>) -> String {
    match &mut cells[..] {
        [Cell::Literal(text)] => std::mem::take(text),
        _ => inert(&Vec::from_iter(cells.into_iter().map(Cell::into_text)).join(", ")),
    }
}

/// `text` as a cell that fits, and that no spreadsheet runs as a formula.
///
/// Where Excel expects semicolons, it ignores our quotes, and a semicolon or a line break starts a cell too.
fn inert(text: &str) -> String {
    let (mut cell, mut units, mut start) = (String::with_capacity(text.len()), 0, Some(0));
    for c in text.chars() {
        if let Some(start) = start.filter(|_| "=+-@＝＋－＠".contains(c)) {
            cell.insert(start, '\'');
            units += 1;
        }
        units += c.len_utf16();
        if units > LONGEST_CELL {
            return cell + " [cut off]";
        }
        cell.push(c);
        let is_blank = c.is_whitespace() || c.is_control() || c == '"';
        start = if ";\r\n".contains(c) { Some(cell.len()) } else { start.filter(|_| is_blank) };
    }
    cell
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_starts_like_a_formula_or_outgrows_a_cell() {
        for text in ["=1+1", "+1", "-1", "@SUM(A1)", " \t=1", "＝1"] {
            assert_eq!(inert(text), format!("'{text}"));
        }
        assert_eq!([inert("a=1; b-c"), inert("x;=1;\" @y\n+z")], ["a=1; b-c", "x;'=1;'\" @y\n'+z"]);
        assert_eq!(csv_cell(vec![Cell::Literal("-1.50".into())]), "-1.50");
        let long = inert(&"😀".repeat(20_000));
        assert!(long.ends_with("😀 [cut off]") && long.encode_utf16().count() <= 32_767);
    }
}
