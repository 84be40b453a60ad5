//! A split's summary is one file: its chunks, and then the length of the last, which locates the others.
//!
//! The first release neither writes nor reads that file, and leaves it out of the splits that it merges.

use std::io;

use zstd::bulk::Compressor;

use crate::{
    columns::{self, Number, SUMMARY_FILE},
    open::Files,
    segment::chunk::{self, Chunk, Extent, damaged},
    summary::{DURATIONS, Label, Summary, SummaryWriter, codes_in, rows_of},
    upload::Upload,
};

pub fn write(summary: SummaryWriter, upload: &Upload) -> io::Result<()> {
    let (mut compressor, mut offset) = (Compressor::new(1)?, 0);
    let last = summary.finish(&mut |sections| {
        let packed = chunk::pack(&mut compressor, sections)?;
        let extent = Extent { part: 0, offset, length: packed.len() as u32 };
        offset += extent.length;
        upload.append(SUMMARY_FILE, &packed).map(|()| extent)
    })?;
    last.map_or(Ok(()), |last| upload.append(SUMMARY_FILE, &last.length.to_le_bytes()))
}

/// Adds the `rows` of a split to the summary of a merge. `None` if that split has none.
pub fn extended(mut writer: SummaryWriter, files: &Files, rows: usize) -> io::Result<Option<SummaryWriter>> {
    let Some(summary) = files.summary()? else { return Ok(None) };
    let recode = |(label, values): (usize, &Vec<String>)| values.iter().map(|it| writer.code_of(label, it)).collect();
    let new_codes: Vec<Vec<u16>> = summary.values.iter().enumerate().map(recode).chain([vec![0, 1]]).collect();
    for (&code, &bytes) in new_codes[Label::Type as usize].iter().zip(&summary.bytes) {
        writer.add_bytes(code, bytes);
    }
    let mut processed = files.cursor(Number::ProcessedAt as u8)?;
    let mut durations = DURATIONS.iter().map(|&it| files.cursor(it as u8)).collect::<io::Result<Vec<_>>>()?;
    for (number, stripe) in summary.stripes.iter().enumerate() {
        let rows = rows_of(number, rows);
        let read = |extent: &Extent| codes_in(&files.chunk(*extent)?, rows.len());
        let old_codes = stripe.codes.iter().map(read).collect::<io::Result<Vec<_>>>()?;
        for (place, row) in rows.enumerate() {
            let (mut codes, mut numbers) = ([0; Label::COUNT + 1], [0; DURATIONS.len()]);
            for ((code, old), new) in codes.iter_mut().zip(&old_codes).zip(&new_codes) {
                *code = *new.get(usize::from(old[place])).ok_or_else(damaged)?;
            }
            for (number, cursor) in numbers.iter_mut().zip(&mut durations) {
                *number = columns::number(cursor, row as u32)?;
            }
            writer.add_coded(codes, columns::number(&mut processed, row as u32)?, numbers);
        }
    }
    Ok(Some(writer))
}

impl Files {
    pub fn has_summary(&self) -> bool {
        self.file(SUMMARY_FILE).is_ok()
    }

    pub fn summary(&self) -> io::Result<Option<Summary>> {
        let Ok(file) = self.file(SUMMARY_FILE) else { return Ok(None) };
        let end = file.length.saturating_sub(size_of::<u32>());
        let length = u32::from_le_bytes(file.read(end..file.length)?.as_slice().try_into().map_err(|_| damaged())?);
        let offset = (end as u32).checked_sub(length).ok_or_else(damaged)?;
        self.chunk(Extent { part: 0, offset, length })?.value().map(Some)
    }

    /// A chunk of its summary.
    pub fn chunk(&self, extent: Extent) -> io::Result<Chunk> {
        Chunk::unpack(&self.file(SUMMARY_FILE)?.read(extent.offset as usize..extent.end() as usize)?)
    }
}
