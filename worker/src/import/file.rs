//! Reads back an export in JSON Lines.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use auditorium_contract::choice::BodyStorageType;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressStyle};

use super::row::Row;
use crate::{
    message::{Entry, record::Keeping, time::Ticks},
    pipeline::{BATCH_BYTES, Writer},
    search::retention::Start,
};

/// Room for the largest document, in base64.
const LONGEST_LINE: u64 = 24 << 20;
const GZIP: [u8; 2] = [0x1f, 0x8b];
/// So that a file of another kind does not fill the screen.
const MOST_NAMED: u64 = 100;

/// What has become of a file's lines.
#[derive(Default)]
pub struct Tally {
    /// The messages that are stored, or were already.
    pub imported: u64,
    /// Of those, how many had a body that the file lacks, or that is not kept here.
    pub without_body: u64,
    pub past_retention: u64,
    pub bad_lines: u64,
}

pub async fn import(path: &Path, writer: Writer, keeping: &Keeping) -> io::Result<Tally> {
    let (file, writer) = (File::open(path)?, Writer { outbox: None, ..writer });
    let style =
        ProgressStyle::with_template("{wide_bar} {percent}% of {total_bytes}, {eta} left").map_err(io::Error::other)?;
    let bar = ProgressBar::new(file.metadata()?.len()).with_style(style);
    let (mut lines, mut tally) = (Lines::new(bar.wrap_read(file))?, Tally::default());
    loop {
        let batch;
        (batch, lines) = tokio::task::spawn_blocking(move || (lines.next_few(), lines)).await?;
        if batch.is_empty() {
            bar.finish_and_clear();
            let unread = |error: io::Error| {
                io::Error::other(format!("only the lines before {} are imported: {error}", lines.number))
            };
            return lines.failure.map_or(Ok(tally), |error| Err(unread(error)));
        }
        let (now, mut entries) = (Ticks::now(), Vec::new());
        for (line, row) in batch {
            match row.and_then(|row| entry_of(row, keeping, now)) {
                Ok((mut entry, lacks_body)) => {
                    writer.set_expiry(&mut entry, Start::Processing, now);
                    let is_kept = entry.record_mut().is_some_and(|record| !record.is_discarded());
                    *if is_kept { &mut tally.imported } else { &mut tally.past_retention } += 1;
                    tally.without_body += u64::from(is_kept && lacks_body);
                    entries.push(entry);
                }
                Err(cause) => {
                    tally.bad_lines += 1;
                    if tally.bad_lines <= MOST_NAMED {
                        bar.suspend(|| tracing::warn!("line {line} is left out: {cause}"));
                    }
                }
            }
        }
        for id in writer.write_with_bodies(entries, keeping).await {
            (tally.imported, tally.bad_lines) = (tally.imported.saturating_sub(1), tally.bad_lines + 1);
            bar.suspend(|| tracing::warn!("the database refuses a message, which is now the failed import {id}"));
        }
    }
}

/// Also says whether it is without its body.
fn entry_of(mut row: Row, keeping: &Keeping, now: Ticks) -> Result<(Entry, bool), String> {
    let body = row.take_body().map_err(|_| "its body_base64 is not base64")?;
    let mut entry = row.entry(keeping, now);
    let record = match &mut entry {
        Entry::Audit(audit) => &mut audit.record,
        Entry::Failed(failure) => return Err(failure.unusable.to_string()),
        Entry::Saga(..) => return Err("it is a saga update".into()),
    };
    record.body_size = body.as_ref().map_or(record.body_size, |body| body.len() as u64);
    record.body = body
        .filter(|body| keeping.bodies != BodyStorageType::None && (1..=keeping.max_body_size).contains(&body.len()));
    let lacks_body = record.body.is_none() && record.body_size > 0;
    Ok((entry, lacks_body))
}

/// A file's rows, each with the number of its line.
struct Lines {
    /// `None` once it cannot be read any further.
    text: Option<Box<dyn BufRead + Send>>,
    number: u64,
    failure: Option<io::Error>,
}

impl Lines {
    fn new(file: impl Read + Send + 'static) -> io::Result<Self> {
        let mut file = BufReader::new(file);
        let is_packed = file.fill_buf()?.starts_with(&GZIP);
        let bytes: Box<dyn Read + Send> = if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self { text: Some(Box::new(BufReader::new(text))), number: 0, failure: None })
    }

    /// There are none at the end.
    fn next_few(&mut self) -> Vec<(u64, Result<Row, String>)> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(text) = &mut self.text
        {
            self.number += 1;
            let (length, row) = read_line(text).map_err(|error| self.failure = Some(error)).unwrap_or((0, None));
            self.text.take_if(|_| length == 0);
            // A bad line takes memory too, however short it is.
            bytes += row.as_ref().map_or(0, |_| length.max(size_of::<Row>()));
            rows.extend(row.map(|row| (self.number, row)));
        }
        rows
    }
}

/// Gives its length, which is 0 at the end, and its row unless it is blank.
fn read_line(text: &mut impl BufRead) -> io::Result<(usize, Option<Result<Row, String>>)> {
    let mut line = Vec::new();
    let length = text.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
    if length as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
        text.skip_until(b'\n')?;
        return Ok((length, Some(Err(format!("it is longer than {} MiB", LONGEST_LINE >> 20)))));
    }
    // Files that were joined have a byte order mark in the middle.
    let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
    // The parser's own words would quote the line, which may be personal data.
    let unreadable = |error: serde_json::Error| match error.is_data() {
        true => format!(
            "it is no message with its headers, at character {}; export as jsonl, without columns",
            error.column()
        ),
        false => format!("it is not JSON, or is cut off, at character {}", error.column()),
    };
    Ok((length, (!json.is_empty()).then(|| serde_json::from_slice(json).map_err(unreadable))))
}
