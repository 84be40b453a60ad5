//! Reads a split's files through their pages.

use std::{io, ops::Range, sync::Arc};

use tantivy::directory::OwnedBytes;

use crate::pages::{PAGE, PAGES_AT_ONCE, PageId, Pages};

/// One file of a split.
#[derive(Clone)]
pub struct File {
    pub pages: Arc<Pages>,
    pub split: Arc<str>,
    pub number: u8,
    pub length: usize,
    /// Whether what is read enters the cache.
    pub keeps: bool,
    /// All of it, if that has been read in advance.
    pub content: Option<OwnedBytes>,
}

impl File {
    pub fn read(&self, range: Range<usize>) -> io::Result<OwnedBytes> {
        if range.is_empty() {
            return Ok(OwnedBytes::empty());
        }
        if let Some(content) = &self.content {
            return slice(content, range);
        }
        let ids: Vec<_> = self.pages_of(range.clone()).collect();
        let whole = match ids.len() {
            1 => self.pages.get(&ids, self.keeps)?.swap_remove(0),
            count => {
                let mut bytes = Vec::with_capacity(count * PAGE);
                for ids in ids.chunks(PAGES_AT_ONCE) {
                    self.pages.get(ids, self.keeps)?.iter().for_each(|page| bytes.extend_from_slice(page));
                }
                OwnedBytes::new(bytes)
            }
        };
        slice(&whole, range.start % PAGE..range.start % PAGE + range.len())
    }

    pub fn pages_of(&self, range: Range<usize>) -> impl Iterator<Item = PageId> {
        (range.start / PAGE..range.end.div_ceil(PAGE)).map(|page| (self.split.clone(), self.number, page))
    }

    /// Joins these parts, which are in order. Only their pages are read, and many at once.
    pub fn gather(&self, parts: &[Range<usize>]) -> io::Result<Vec<u8>> {
        let on_page = |part: &Range<usize>| {
            let Range { start, end } = *part;
            (start / PAGE..end.div_ceil(PAGE))
                .map(move |page| (page, start.saturating_sub(page * PAGE)..PAGE.min(end - page * PAGE)))
        };
        let pieces: Vec<_> = parts.iter().flat_map(on_page).collect();
        let by_page: Vec<_> = pieces.chunk_by(|one, next| one.0 == next.0).collect();
        let mut bytes = Vec::new();
        for by_page in by_page.chunks(PAGES_AT_ONCE) {
            let ids: Vec<_> = by_page.iter().map(|pieces| (self.split.clone(), self.number, pieces[0].0)).collect();
            for (page, pieces) in self.pages.get(&ids, self.keeps)?.iter().zip(by_page) {
                for (_, within) in *pieces {
                    bytes.extend_from_slice(page.get(within.clone()).ok_or(io::ErrorKind::UnexpectedEof)?);
                }
            }
        }
        Ok(bytes)
    }

    pub fn last_page(&self) -> Option<PageId> {
        Some((self.split.clone(), self.number, self.length.checked_sub(1)? / PAGE))
    }
}

fn slice(bytes: &OwnedBytes, range: Range<usize>) -> io::Result<OwnedBytes> {
    if range.end > bytes.len() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(bytes.slice(range)) }
}

/// Reads a file in small parts. While they follow each other, in either direction, it reads ever further ahead.
pub struct Cursor {
    file: File,
    start: usize,
    bytes: OwnedBytes,
    ahead: usize,
}

impl Cursor {
    const FURTHEST_AHEAD: usize = 7 * PAGE;

    pub fn new(file: File) -> Self {
        Self { file, start: 0, bytes: OwnedBytes::empty(), ahead: 0 }
    }

    pub fn get(&mut self, range: Range<usize>) -> io::Result<&[u8]> {
        self.reach(range).map(|within| &self.bytes[within])
    }

    pub fn get_owned(&mut self, range: Range<usize>) -> io::Result<OwnedBytes> {
        self.reach(range).map(|within| self.bytes.slice(within))
    }

    fn reach(&mut self, range: Range<usize>) -> io::Result<Range<usize>> {
        let held = self.start..self.start + self.bytes.len();
        if range.start < held.start || range.end > held.end {
            let (mut start, mut end) = (range.start / PAGE * PAGE, range.end.next_multiple_of(PAGE));
            let is_adjacent = !held.is_empty() && start <= held.end && end >= held.start;
            self.ahead = if is_adjacent { (2 * self.ahead + PAGE).min(Self::FURTHEST_AHEAD) } else { 0 };
            if start < held.start {
                start = start.saturating_sub(self.ahead)
            } else {
                end += self.ahead
            }
            (self.start, self.bytes) = (start, self.file.read(start..end.min(self.file.length).max(range.end))?);
        }
        Ok(range.start - self.start..range.end - self.start)
    }
}
