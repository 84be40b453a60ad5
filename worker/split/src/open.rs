//! Opens a stored split, reading only what locates the rest.

use std::{io, sync::Arc};

use tantivy::{Index, InvertedIndexReader, SegmentReader, directory::OwnedBytes};

use crate::{
    columns::{self, HEADER_FILE, KEYS_FILE, Key, Number, TERMS_FILE, Zones},
    directory::{Header, SplitDirectory},
    file::{Cursor, File},
    metadata::SplitMetadata,
    pages::{PAGE, Pages},
    schema::{TAGS, WORDS},
};

/// A file up to this size is read whole where a merge needs any of it.
const SMALL_FILE: usize = 2 * PAGE;

#[derive(Clone)]
pub struct Files {
    pub index: Index,
    pub zones: Zones,
    by_number: Arc<[File]>,
}

impl Files {
    /// With `keeps`, what is read of them enters the cache.
    pub fn open(split: &SplitMetadata, pages: &Arc<Pages>, keeps: bool) -> tantivy::Result<Self> {
        let id: Arc<str> = split.id.as_str().into();
        let file = |(number, &length): (u8, &usize)| File {
            pages: pages.clone(),
            split: id.clone(),
            number,
            length,
            keeps,
            content: None,
        };
        let header = File { keeps: false, ..file((HEADER_FILE, &split.header_bytes)) }.read(0..split.header_bytes)?;
        let header: Header = bson::deserialize_from_slice(&header).map_err(io::Error::other)?;
        let by_number: Arc<[File]> = (0..).zip(&header.lengths).map(file).collect();
        if keeps {
            // tantivy starts at the end of each of its files.
            let segment = by_number.iter().filter(|file| (TERMS_FILE..KEYS_FILE).contains(&file.number));
            pages.get(&segment.filter_map(File::last_page).collect::<Vec<_>>(), true)?;
        }
        Ok(Self {
            index: Index::open(SplitDirectory::stored(&header, by_number.clone())?)?,
            zones: header.zones,
            by_number,
        })
    }

    /// The same, with its small columns and summary read in one request. One by one, a merge would mostly wait.
    pub fn with_small_columns(&self, pages: &Pages) -> io::Result<Self> {
        let is_wanted = |file: &File| file.number >= KEYS_FILE && file.length <= SMALL_FILE;
        let ids = self.by_number.iter().filter(|file| is_wanted(file)).flat_map(|file| file.pages_of(0..file.length));
        let mut read = pages.get(&Vec::from_iter(ids), false)?.into_iter();
        let filled = |file: &File| {
            let content = is_wanted(file).then(|| {
                let own: Vec<_> = read.by_ref().take(file.length.div_ceil(PAGE)).collect();
                OwnedBytes::new(Vec::from_iter(own.iter().map(OwnedBytes::as_slice)).concat())
            });
            File { content, ..file.clone() }
        };
        Ok(Self { by_number: self.by_number.iter().map(filled).collect(), ..self.clone() })
    }

    pub fn file(&self, number: u8) -> io::Result<&File> {
        self.by_number
            .get(usize::from(number))
            .ok_or_else(|| io::Error::other(format!("the split has no file {number}")))
    }

    pub fn cursor(&self, number: u8) -> io::Result<Cursor> {
        self.file(number).cloned().map(Cursor::new)
    }
}

/// Reads what a query reads first. If any of that is missing or altered, [`Pages::is_broken`] says so afterwards.
pub fn probe(split: &SplitMetadata, pages: &Arc<Pages>) -> tantivy::Result<()> {
    Files::open(split, pages, true).map(drop)
}

/// The key and the expiry of each row.
pub fn keys_with_expiry(split: &SplitMetadata, pages: &Arc<Pages>) -> tantivy::Result<Vec<(Key, i64)>> {
    let files = Files::open(split, pages, false)?;
    let (mut keys, mut expiries) = (files.cursor(KEYS_FILE)?, files.cursor(Number::Expiry as u8)?);
    let read = |row| io::Result::Ok((columns::key(&mut keys, row)?, columns::number(&mut expiries, row)?));
    Ok((0..split.rows as u32).map(read).collect::<io::Result<_>>()?)
}

/// A split that is ready for queries.
pub struct OpenSplit {
    pub files: Files,
    pub words: Arc<InvertedIndexReader>,
    pub tags: Arc<InvertedIndexReader>,
    /// About how much memory it holds.
    pub size: usize,
}

impl OpenSplit {
    pub fn open(split: &SplitMetadata, pages: &Arc<Pages>) -> tantivy::Result<Self> {
        let files = Files::open(split, pages, true)?;
        let segment =
            files.index.searchable_segments()?.pop().ok_or_else(|| io::Error::other("the split has no segment"))?;
        let reader = SegmentReader::open(&segment)?;
        // Each dictionary holds the index of its blocks, and with it the pages at either end.
        let size = split.header_bytes + split.term_bytes / 100 + split.term_bytes.min(3 * PAGE) + (16 << 10);
        Ok(Self { words: reader.inverted_index(WORDS)?, tags: reader.inverted_index(TAGS)?, files, size })
    }
}
