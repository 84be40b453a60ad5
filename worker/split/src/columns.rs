//! The columns of a split. Each is a file of fixed-width values in the order of the rows.

use std::{io, ops::Range};

use serde::{Deserialize, Serialize};

use crate::{
    file::{Cursor, File},
    pages::PAGE,
    upload::Upload,
};

/// What identifies a row's record.
pub type Key = [u8; 24];

/// The rows whose numbers share a page.
pub const ZONE_ROWS: usize = PAGE / size_of::<i64>();
/// The lowest and highest of no numbers.
pub const NO_RANGE: [i64; 2] = [i64::MAX, i64::MIN];

pub const HEADER_FILE: u8 = 0;
/// The files of tantivy's that grow with the rows, by extension. They are the files 1 to 4.
pub const SEGMENT_FILES: [&str; 4] = ["term", "idx", "pos", "store"];
pub const TERMS_FILE: u8 = 1;
pub const KEYS_FILE: u8 = 5;
pub const SUMMARY_FILE: u8 = 17;

/// A column of little-endian numbers, and the number of its file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the record's field of that name")]
pub enum Number {
    TimeSent = 6,
    ProcessedAt,
    CriticalTime,
    ProcessingTime,
    DeliveryTime,
    Status,
    Expiry,
}

impl Number {
    /// Every column, in the order of a row's numbers.
    pub const OF_RECORDS: [Self; 7] = [
        Self::TimeSent,
        Self::ProcessedAt,
        Self::CriticalTime,
        Self::ProcessingTime,
        Self::DeliveryTime,
        Self::Status,
        Self::Expiry,
    ];

    fn index(self) -> usize {
        self as usize - Self::TimeSent as usize
    }
}

/// A column of texts, and the number of the file that joins them. The next file has the number at which each ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the record's field of that name")]
pub enum Text {
    MessageType = 13,
    MessageId = 15,
}

impl Text {
    /// Every column, in the order of a row's texts.
    pub const ALL: [Self; 2] = [Self::MessageType, Self::MessageId];
}

/// A column that matches can be sorted by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Column {
    /// By value.
    Number(Number),
    /// Byte by byte.
    Text(Text),
}

impl Column {
    pub(crate) const COUNT: usize = Number::OF_RECORDS.len() + Text::ALL.len();

    /// The numbers come first, and then the texts.
    pub(crate) fn index(self) -> usize {
        match self {
            Self::Number(number) => number.index(),
            Self::Text(text) => Number::OF_RECORDS.len() + usize::from(text == Text::MessageId),
        }
    }
}

/// What a row has in a column.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Value {
    /// In a column of numbers.
    Number(i64),
    /// In a column of texts.
    Text(Box<[u8]>),
}

/// For each column of numbers, the lowest and highest in each of its pages.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Zones([Vec<[i64; 2]>; Number::OF_RECORDS.len()]);

impl Zones {
    pub fn of(&self, column: Number) -> &[[i64; 2]] {
        &self.0[column.index()]
    }

    pub fn range(&self, column: Number) -> [i64; 2] {
        self.of(column).iter().fold(NO_RANGE, |all, zone| [all[0].min(zone[0]), all[1].max(zone[1])])
    }
}

/// Writes columns in runs of rows.
pub struct ColumnWriter<'a> {
    upload: &'a Upload,
    pub zones: Zones,
    rows: [usize; Number::OF_RECORDS.len()],
}

impl<'a> ColumnWriter<'a> {
    pub fn new(upload: &'a Upload) -> Self {
        Self { upload, zones: Zones::default(), rows: Default::default() }
    }

    pub fn numbers(&mut self, column: Number, numbers: impl Iterator<Item = i64>) -> io::Result<()> {
        let (zones, rows) = (&mut self.zones.0[column.index()], &mut self.rows[column.index()]);
        let noted = numbers.inspect(|&number| {
            zones.resize(*rows / ZONE_ROWS + 1, NO_RANGE);
            let zone = &mut zones[*rows / ZONE_ROWS];
            *zone = [zone[0].min(number), zone[1].max(number)];
            *rows += 1;
        });
        self.upload.append(column as u8, &noted.flat_map(i64::to_le_bytes).collect::<Vec<_>>())
    }

    /// Where the texts that are already in the column end.
    pub fn end_of(&self, column: Text) -> i64 {
        self.upload.lengths().get(column as usize).copied().unwrap_or(0) as i64
    }

    pub fn ends(&mut self, column: Text, ends: impl Iterator<Item = i64>) -> io::Result<()> {
        self.upload.append(column as u8 + 1, &ends.flat_map(i64::to_le_bytes).collect::<Vec<_>>())
    }
}

fn span(row: u32, width: usize) -> Range<usize> {
    row as usize * width..(row as usize + 1) * width
}

pub fn number(cursor: &mut Cursor, row: u32) -> io::Result<i64> {
    cursor.get(span(row, size_of::<i64>()))?.try_into().map(i64::from_le_bytes).map_err(io::Error::other)
}

pub fn key(cursor: &mut Cursor, row: u32) -> io::Result<Key> {
    cursor.get(span(row, size_of::<Key>()))?.try_into().map_err(io::Error::other)
}

/// The keys of rows that are in order. However scattered they are, they take few requests.
pub fn keys(file: &File, rows: &[u32]) -> io::Result<Vec<Key>> {
    let spans: Vec<_> = rows.iter().map(|&row| span(row, size_of::<Key>())).collect();
    Ok(file.gather(&spans)?.as_chunks().0.to_vec())
}

pub fn text<'a>(texts: &'a mut Cursor, ends: &mut Cursor, row: u32) -> io::Result<&'a [u8]> {
    let start = row.checked_sub(1).map_or(Ok(0), |previous| number(ends, previous))?;
    texts.get(start as usize..number(ends, row)? as usize)
}

/// The numbers in whole pages of a column.
pub fn numbers_in(bytes: &[u8]) -> impl Iterator<Item = i64> {
    bytes.as_chunks().0.iter().map(|&number| i64::from_le_bytes(number))
}
