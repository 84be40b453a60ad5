//! Makes one split of several. Their rows follow each other, and only their dictionaries are held in memory whole.

use std::{io, sync::Arc};

use crate::{
    columns::{ColumnWriter, KEYS_FILE, Number, Text, numbers_in},
    directory::SplitDirectory,
    metadata::SplitMetadata,
    open::Files,
    pages::{PAGE, Pages},
    schema::StoredSize,
    summary::SummaryWriter,
    summary_file,
    upload::Upload,
};

/// Uploads the rows of `parts` as `merged`.
pub fn merge(parts: &[SplitMetadata], merged: SplitMetadata, pages: &Arc<Pages>) -> tantivy::Result<SplitMetadata> {
    let opened = parts.iter().map(|part| Files::open(part, pages, false)).collect::<tantivy::Result<Vec<_>>>()?;
    let last_expiry = parts.iter().map(|part| part.expiry[1]).max().unwrap_or(0);
    let directory = SplitDirectory::default();
    let upload = directory.write_to(Upload::begin(pages.clone(), &merged.id, last_expiry)?);
    let (mut writer, mut summary) = (ColumnWriter::new(upload), Some(SummaryWriter::default()));
    for (files, part) in opened.iter().zip(parts) {
        let files = &files.with_small_columns(pages)?;
        summary = summary.map_or(Ok(None), |summary| summary_file::extended(summary, files, part.rows))?;
        each_part(files, KEYS_FILE, |bytes| upload.append(KEYS_FILE, bytes))?;
        for column in Number::OF_RECORDS {
            each_part(files, column as u8, |bytes| writer.numbers(column, numbers_in(bytes)))?;
        }
        for column in Text::ALL {
            let offset = writer.end_of(column);
            each_part(files, column as u8 + 1, |bytes| writer.ends(column, numbers_in(bytes).map(|end| offset + end)))?;
            each_part(files, column as u8, |bytes| upload.append(column as u8, bytes))?;
        }
    }
    if let Some(summary) = summary {
        summary_file::write(summary, upload)?;
    }
    let indexes: Vec<_> = opened.into_iter().map(|files| files.index).collect();
    let index = tantivy::indexer::merge_indices(&indexes, directory.clone())?;
    let sum = |count: fn(&SplitMetadata) -> usize| parts.iter().map(count).sum();
    directory.complete(
        &index,
        writer.zones,
        SplitMetadata {
            rows: sum(|part| part.rows),
            system_rows: sum(|part| part.system_rows),
            indexed_at: parts.iter().filter_map(|part| part.indexed_at).max(),
            records: parts.iter().fold(StoredSize::default(), |sum, part| sum + part.records),
            ..merged
        },
    )
}

fn each_part(files: &Files, number: u8, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    const STEP: usize = 32 * PAGE;
    let file = files.file(number)?;
    (0..file.length).step_by(STEP).try_for_each(|start| take(&file.read(start..file.length.min(start + STEP))?))
}
