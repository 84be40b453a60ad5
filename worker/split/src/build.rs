//! Makes a split of rows.

use std::sync::Arc;

use tantivy::{Index, SingleSegmentIndexWriter, TantivyDocument};

use crate::{
    columns::{ColumnWriter, KEYS_FILE, Number, Text},
    directory::SplitDirectory,
    metadata::SplitMetadata,
    pages::Pages,
    schema::{self, Row, StoredSize, TAGS, WORDS},
    summary::SummaryWriter,
    summary_file,
    upload::Upload,
};

/// Sets the first size of tantivy's table of terms.
const INITIAL_BUDGET: usize = 4 << 20;
/// tantivy refuses one that has no room for its smallest table.
const LEAST_BUDGET: usize = 64 << 10;

/// A split that is being filled, in memory.
pub struct Builder {
    segment: SingleSegmentIndexWriter,
    directory: SplitDirectory,
    keys: Vec<u8>,
    numbers: [Vec<i64>; Number::OF_RECORDS.len()],
    /// The joined texts, and where each ends.
    texts: [(String, Vec<i64>); Text::ALL.len()],
    summary: SummaryWriter,
    system_rows: usize,
    records: StoredSize,
    largest: usize,
}

impl Builder {
    /// One that is full once it holds `largest` bytes.
    pub fn new(largest: usize) -> tantivy::Result<Self> {
        let (directory, index) =
            (SplitDirectory::default(), Index::builder().schema(schema::schema()).settings(schema::settings()));
        let segment = index
            .tokenizers(schema::tokenizers())
            .single_segment_index_writer(directory.clone(), INITIAL_BUDGET.min(largest / 2).max(LEAST_BUDGET))?;
        Ok(Self {
            segment,
            directory,
            keys: Vec::new(),
            numbers: Default::default(),
            texts: Default::default(),
            summary: SummaryWriter::default(),
            system_rows: 0,
            records: StoredSize::default(),
            largest,
        })
    }

    /// Adds a row after the others.
    pub fn add(&mut self, row: Row) -> tantivy::Result<()> {
        let mut document = TantivyDocument::with_capacity(row.words.len() + 64);
        document.add_text(WORDS, &row.words);
        row.tags.iter().for_each(|&tag| document.add_u64(TAGS, tag));
        self.segment.add_document(document)?;
        self.summary.add(&row);
        self.keys.extend(row.key);
        self.numbers.iter_mut().zip(row.numbers).for_each(|(column, number)| column.push(number));
        for ((joined, ends), text) in self.texts.iter_mut().zip(row.texts) {
            joined.push_str(&text);
            ends.push(joined.len() as i64);
        }
        self.system_rows += usize::from(row.is_system);
        self.records = self.records + row.stored;
        Ok(())
    }

    /// How many it has.
    pub fn rows(&self) -> usize {
        self.numbers[0].len()
    }

    /// Whether it has reached its size. It takes more rows even then.
    pub fn is_full(&self) -> bool {
        let texts: usize = self.texts.iter().map(|(joined, _)| joined.len()).sum();
        self.segment.mem_usage() + self.rows() * 114 + texts >= self.largest
    }

    /// Uploads it as `split`.
    pub fn finish(self, split: SplitMetadata, pages: Arc<Pages>) -> tantivy::Result<SplitMetadata> {
        let split = SplitMetadata { rows: self.rows(), system_rows: self.system_rows, records: self.records, ..split };
        let [.., expiries] = &self.numbers;
        let last_expiry = expiries.iter().copied().max().unwrap_or(0);
        let upload = self.directory.write_to(Upload::begin(pages, &split.id, last_expiry)?);
        let mut writer = ColumnWriter::new(upload);
        upload.append(KEYS_FILE, &self.keys)?;
        for (column, numbers) in Number::OF_RECORDS.into_iter().zip(self.numbers) {
            writer.numbers(column, numbers.into_iter())?;
        }
        for (column, (joined, ends)) in Text::ALL.into_iter().zip(self.texts) {
            upload.append(column as u8, joined.as_bytes())?;
            writer.ends(column, ends.into_iter())?;
        }
        summary_file::write(self.summary, upload)?;
        self.directory.complete(&self.segment.finalize()?, writer.zones, split)
    }
}
