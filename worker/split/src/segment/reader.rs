//! Reads the chunks of a stored segment, through the cache that the pages of splits use too.

use std::{
    collections::BTreeMap,
    io,
    ops::Range,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures::{
    FutureExt,
    future::{BoxFuture, ready, try_join_all},
};

use super::{
    chunk::{Chunk, Extent, damaged},
    directory::Directory,
    metadata::SegmentMetadata,
    zones::{self, Bounds},
};
use crate::{
    columns::{Column, Key, Value},
    lock,
    pages::{PageId, Pages},
};

/// A gap that is cheaper to read than to make another request for.
const NEIGHBOURHOOD: u64 = 16 << 10;

/// Where the parts of segments are kept.
pub trait ObjectReader: Send + Sync {
    /// A range of an object. It fails with [`io::ErrorKind::NotFound`] if there is no such object.
    fn read(&self, place: &str, object: String, range: Range<u64>) -> BoxFuture<'static, io::Result<Bytes>>;
}

/// A store for tests. It holds objects by name.
#[derive(Default)]
pub struct ObjectsInMemory(pub Mutex<BTreeMap<String, Bytes>>);

impl ObjectReader for ObjectsInMemory {
    fn read(&self, _: &str, object: String, range: Range<u64>) -> BoxFuture<'static, io::Result<Bytes>> {
        let within = |it: &Bytes| it.slice(it.len().min(range.start as usize)..it.len().min(range.end as usize));
        ready(lock(&self.0).get(&object).map(within).ok_or_else(|| io::ErrorKind::NotFound.into())).boxed()
    }
}

/// What has turned out to be missing or altered in a segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Damage {
    /// Some records. It can still be searched.
    Records,
    /// Something that a search needs.
    Index,
}

/// A stored segment.
pub struct Segment {
    /// What is known of it without a read.
    pub metadata: SegmentMetadata,
    name: Arc<str>,
    id: u64,
    objects: Arc<dyn ObjectReader>,
    pages: Arc<Pages>,
    damage: Mutex<Option<Damage>>,
}

impl Segment {
    /// It reads nothing yet.
    pub fn new(metadata: SegmentMetadata, objects: Arc<dyn ObjectReader>, pages: Arc<Pages>) -> Self {
        let id = metadata.id();
        Self { name: metadata.name.as_str().into(), id, metadata, objects, pages, damage: Mutex::default() }
    }

    /// [`SegmentMetadata::id`], worked out once.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The worst that reading it has met.
    pub fn damage(&self) -> Option<Damage> {
        *lock(&self.damage)
    }

    /// Notes `damage` if `error` is a fault of the segment, and not of the way to it. Returns whether it is.
    pub fn blame(&self, error: &io::Error, damage: Damage) -> bool {
        let is_own = matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::NotFound);
        if is_own {
            let mut known = lock(&self.damage);
            *known = (*known).max(Some(damage));
        }
        is_own
    }

    /// These chunks, from the cache or in as few requests as can be. Only with `keep` do they enter the cache.
    pub(crate) async fn chunks(&self, extents: &[Extent], keep: bool) -> io::Result<Vec<Chunk>> {
        let id = |extent: &Extent| -> PageId { (self.name.clone(), 0, extent.address() as usize) };
        let mut found: BTreeMap<_, _> =
            extents.iter().map(|it| (*it, self.pages.cache.get(&id(it)).map(Chunk))).collect();
        let missing: Vec<_> = found.iter().filter(|(_, chunk)| chunk.is_none()).map(|(extent, _)| *extent).collect();
        let is_near =
            |one: &Extent, next: &Extent| one.part == next.part && next.offset as u64 <= one.end() + NEIGHBOURHOOD;
        let runs: Vec<_> = missing.chunk_by(is_near).collect();
        let reads: Vec<_> = runs.iter().map(|run| self.read(run[0], run[run.len() - 1])).collect();
        for (run, stored) in runs.into_iter().zip(try_join_all(reads).await?) {
            for extent in run {
                let start = (extent.offset - run[0].offset) as usize;
                let stored = stored.get(start..start + extent.length as usize).ok_or_else(damaged)?;
                let chunk = Chunk::unpack(extent.checked(stored)?)?;
                if keep {
                    self.pages.cache.insert(id(extent), chunk.0.clone());
                }
                found.insert(*extent, Some(chunk));
            }
        }
        Ok(extents.iter().filter_map(|extent| found.get(extent)?.clone()).collect())
    }

    pub(crate) async fn chunk(&self, extent: Extent, keep: bool) -> io::Result<Chunk> {
        self.chunks(&[extent], keep).await?.pop().ok_or_else(damaged)
    }

    async fn read(&self, first: Extent, last: Extent) -> io::Result<Bytes> {
        let (object, range) = (self.metadata.object(first.part), first.offset.into()..last.end());
        self.objects.read(&self.metadata.place, object, range).await.inspect(|it| (self.pages.on_read)(it.len()))
    }

    pub(crate) async fn directory(&self) -> io::Result<Directory> {
        let [first, copy] = self.metadata.directory;
        match self.chunk(first, true).await {
            Err(error) if self.blame(&error, Damage::Records) => self.chunk(copy, true).await?.value(),
            outcome => outcome?.value(),
        }
    }

    /// The keys of these zones.
    pub(crate) async fn keys_in(
        &self,
        zones: &[usize],
        directory: &Directory,
        keep: bool,
    ) -> io::Result<Vec<Vec<Key>>> {
        let extents: Option<Vec<_>> = zones.iter().map(|&zone| Some(directory.zones.get(zone)?.keys)).collect();
        let chunks = self.chunks(&extents.ok_or_else(damaged)?, keep).await?;
        zones.iter().zip(chunks).map(|(&zone, chunk)| zones::keys_in(&chunk, self.rows_of(zone).len())).collect()
    }

    /// The bounds of each zone of a column.
    pub(crate) async fn zones(&self, column: Column) -> io::Result<Vec<Bounds>> {
        let Some(whole) = self.metadata.columns.get(column.index()) else { return Ok(Vec::new()) };
        self.chunk(whole.extent, true).await?.value()
    }

    /// The values of a column in these zones. Each zone's are decoded when they are asked for.
    pub(crate) async fn values_in(
        &self,
        column: Column,
        zones: &[usize],
        bounds: &[Bounds],
    ) -> io::Result<impl Iterator<Item = io::Result<(usize, Vec<Value>)>>> {
        let extents: Option<Vec<_>> = zones.iter().map(|&zone| Some(bounds.get(zone)?.extent)).collect();
        let chunks = self.chunks(&extents.ok_or_else(damaged)?, true).await?;
        let decode = move |(&zone, chunk)| Ok((zone, zones::values_in(&chunk, column, self.rows_of(zone).len())?));
        Ok(zones.iter().zip(chunks).map(decode))
    }

    pub(crate) fn rows_of(&self, zone: usize) -> Range<usize> {
        zones::rows_of(zone, self.metadata.rows)
    }
}
