//! A split's files as pages in the database. Reading and writing block, as tantivy does, so they run off the runtime.

use std::{
    collections::HashMap,
    io,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::TryStreamExt;
use mongodb::bson::{DateTime, RawDocumentBuf, doc, raw::cstr, rawdoc};
use quick_cache::{Weighter, sync::Cache};
use tantivy::directory::OwnedBytes;
use tokio::runtime::Handle;
use twox_hash::XxHash3_64;
use zstd::bulk::{Compressor, Decompressor};

use crate::{
    lock,
    message::time::Ticks,
    monitor::{Fault, Monitor},
    store::{
        Index, Outcome, Store,
        document::{date, raw_binary},
    },
};

pub const PAGE: usize = 32 << 10;
const PAGES: &str = "index_pages";
/// One document for each split that has pages, so that they can be listed.
const STORED: &str = "index_splits";
const PAGES_AT_ONCE: usize = 32;
const READ_TIME: Duration = Duration::from_secs(20);
/// Workers delete pages. The TTL index is for when none is left, so it stays well behind them.
const MARGIN: Duration = Duration::from_hours(24);

/// A split, one of its files, and a page of that.
type PageId = (Arc<str>, u8, usize);

fn document_id((split, file, page): &PageId) -> String {
    format!("{split}/{file}/{page}")
}

#[derive(Clone)]
struct BySize;

impl Weighter<PageId, OwnedBytes> for BySize {
    fn weight(&self, _: &PageId, page: &OwnedBytes) -> u64 {
        page.len() as u64 + 200
    }
}

/// The pages of every split.
pub struct Pages {
    store: Store,
    cache: Cache<PageId, OwnedBytes, BySize>,
    /// Splits of which a page was missing or altered.
    broken: Cache<Arc<str>, ()>,
    runtime: Handle,
    monitor: Arc<Monitor>,
}

impl Pages {
    pub async fn open(store: Store, cache_size: u64, monitor: Arc<Monitor>) -> Result<Self, Fault> {
        for collection in [PAGES, STORED] {
            store.ensure_with(None, collection, &[Index::expiry()]).await?;
        }
        let cache = Cache::with_weighter((cache_size as usize / PAGE).clamp(1, 1 << 16), cache_size, BySize);
        Ok(Self { store, cache, broken: Cache::new(1000), runtime: Handle::current(), monitor })
    }

    pub fn cached_bytes(&self) -> u64 {
        self.cache.weight()
    }

    pub fn is_broken(&self, split: &str) -> bool {
        self.broken.contains_key(split)
    }

    /// The splits that have pages.
    pub async fn stored_splits(&self) -> Vec<String> {
        let stored = self.store.raw(STORED);
        let found: Vec<RawDocumentBuf> =
            self.store.insist(|| async { stored.find(doc! {}).await?.try_collect().await }).await;
        found.iter().filter_map(|split| Some(split.get_str("_id").ok()?.to_owned())).collect()
    }

    pub async fn delete(&self, split: &str) {
        let (pages, stored) = (self.store.raw(PAGES), self.store.raw(STORED));
        // `0` follows `/`.
        self.store
            .insist(|| pages.delete_many(doc! {"_id": {"$gt": format!("{split}/"), "$lt": format!("{split}0")}}))
            .await;
        self.store.insist(|| stored.delete_one(doc! {"_id": split})).await;
    }

    /// These pages, from the cache or in one request. Only with `keep` do they enter the cache.
    pub fn get(&self, ids: &[PageId], keep: bool) -> io::Result<Vec<OwnedBytes>> {
        let cached: Vec<_> = ids.iter().map(|id| self.cache.get(id)).collect();
        let missing: Vec<_> =
            ids.iter().zip(&cached).filter(|(_, page)| page.is_none()).map(|(id, _)| document_id(id)).collect();
        let fetched = if missing.is_empty() {
            HashMap::new()
        } else {
            self.runtime.block_on(self.fetch(missing)).map_err(io::Error::other)?
        };
        let page = |(id, cached): (&PageId, Option<OwnedBytes>)| {
            let fresh = || {
                fetched.get(&document_id(id)).cloned().inspect(|page| {
                    if keep {
                        self.cache.insert(id.clone(), page.clone())
                    }
                })
            };
            cached.or_else(fresh).ok_or_else(|| {
                self.broken.insert(id.0.clone(), ());
                io::Error::other(format!("page {} of the index is missing or damaged", document_id(id)))
            })
        };
        ids.iter().zip(cached).map(page).collect()
    }

    /// Leaves out a page whose checksum is wrong.
    async fn fetch(&self, ids: Vec<String>) -> Result<HashMap<String, OwnedBytes>, Fault> {
        let pages = self.store.for_queries(PAGES);
        let find = async { pages.find(doc! {"_id": {"$in": ids}}).max_time(READ_TIME).await?.try_collect().await };
        let found: Vec<RawDocumentBuf> = self.store.attempt(find).await?;
        let mut decompressor = Decompressor::new().map_err(|error| Fault::new("Error", error))?;
        let intact = |page: &RawDocumentBuf| {
            let bytes = decompressor.decompress(page.get_binary("d").ok()?.bytes, PAGE).ok()?;
            self.monitor.metrics.index_read_bytes.inc_by(bytes.len() as u64);
            (page.get_i64("c").ok()? == checksum(&bytes))
                .then(|| Some((page.get_str("_id").ok()?.into(), OwnedBytes::new(bytes))))?
        };
        Ok(found.iter().filter_map(intact).collect())
    }

    fn insert(&self, collection: &str, documents: &[RawDocumentBuf]) -> io::Result<()> {
        let outcomes = self.runtime.block_on(self.store.insert_all(collection, documents));
        outcomes.into_iter().try_for_each(|outcome| match outcome {
            Outcome::Refused(cause) => Err(io::Error::other(cause)),
            Outcome::Inserted | Outcome::Duplicate => Ok(()),
        })
    }
}

fn checksum(bytes: &[u8]) -> i64 {
    XxHash3_64::oneshot(bytes).cast_signed()
}

/// One file of a split.
#[derive(Clone)]
pub struct File {
    pub pages: Arc<Pages>,
    pub split: Arc<str>,
    pub number: u8,
    pub length: usize,
    /// Whether what is read enters the cache.
    pub keeps: bool,
}

impl File {
    pub fn read(&self, range: Range<usize>) -> io::Result<OwnedBytes> {
        if range.is_empty() {
            return Ok(OwnedBytes::empty());
        }
        let ids: Vec<_> = (range.start / PAGE..range.end.div_ceil(PAGE))
            .map(|page| (self.split.clone(), self.number, page))
            .collect();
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
        let within = range.start % PAGE..range.start % PAGE + range.len();
        if within.end > whole.len() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(whole.slice(within)) }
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

/// Writes a new split's files, holding only a megabyte of them.
pub struct Upload {
    pages: Arc<Pages>,
    split: Arc<str>,
    expires_at: DateTime,
    state: Mutex<Unsent>,
}

struct Unsent {
    /// Each file's length, and its bytes past the last whole page.
    files: Vec<(usize, Vec<u8>)>,
    pages: Vec<RawDocumentBuf>,
    /// At its quickest level. The database would spend more on it, and is harder to add to.
    compressor: Compressor<'static>,
}

impl Upload {
    /// Lists the split first, so that its pages are found and deleted even if this worker dies.
    pub fn begin(pages: Arc<Pages>, split: &str, last_expiry: Ticks) -> io::Result<Self> {
        let expires_at = date(last_expiry.after(MARGIN));
        pages.insert(STORED, &[rawdoc! {"_id": split, "x": expires_at}])?;
        Ok(Self {
            pages,
            split: split.into(),
            expires_at,
            state: Unsent { files: Vec::new(), pages: Vec::new(), compressor: Compressor::new(1)? }.into(),
        })
    }

    pub fn append(&self, file: u8, mut bytes: &[u8]) -> io::Result<()> {
        let mut state = lock(&self.state);
        let count = state.files.len().max(usize::from(file) + 1);
        state.files.resize(count, Default::default());
        while !bytes.is_empty() {
            let (length, tail) = &mut state.files[usize::from(file)];
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(PAGE - tail.len()));
            tail.extend_from_slice(part);
            *length += part.len();
            if tail.len() == PAGE {
                self.cut(&mut state, file)?;
            }
            if state.pages.len() >= PAGES_AT_ONCE {
                self.pages.insert(PAGES, &std::mem::take(&mut state.pages))?;
            }
        }
        Ok(())
    }

    /// Each file's length so far, by number.
    pub fn lengths(&self) -> Vec<usize> {
        lock(&self.state).files.iter().map(|(length, _)| *length).collect()
    }

    /// Returns when everything is durable.
    pub fn finish(&self) -> io::Result<()> {
        let mut state = lock(&self.state);
        (0..state.files.len()).try_for_each(|file| self.cut(&mut state, file as u8))?;
        self.pages.insert(PAGES, &state.pages)
    }

    fn cut(&self, state: &mut Unsent, file: u8) -> io::Result<()> {
        let (length, tail) = &mut state.files[usize::from(file)];
        if !tail.is_empty() {
            let id = document_id(&(self.split.clone(), file, (*length - 1) / PAGE));
            let mut page = rawdoc! {"_id": id, "x": self.expires_at, "c": checksum(tail)};
            page.append(cstr!("d"), raw_binary(&state.compressor.compress(tail)?));
            state.pages.push(page);
            tail.clear();
        }
        Ok(())
    }
}
