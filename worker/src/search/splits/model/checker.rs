//! What must hold of the model's durable state: always, and once everything has settled.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use auditorium_split::{RecordScan, Searcher, Segment, SegmentMetadata, SplitQuery};
use futures::{FutureExt, TryStreamExt};
use tokio::time::Instant;

use super::{FOREIGN, State, World};
use crate::{
    message::{headers::name, ids::StorageKey, record::Record},
    search::{
        Engine, Query,
        splits::{
            SplitEngine,
            archive::record,
            ledger::{BatchState, revising},
        },
        terms::Search,
    },
};

/// A broken promise, with the number of a message that shows it.
#[derive(Debug, PartialEq)]
pub enum Violation {
    /// It is in the index twice.
    Doubled(u8),
    /// It was acknowledged, and its record is not durable.
    Lost(u8),
    /// It was in the index, and is no longer.
    Vanished(u8),
    /// Its record is stored, and never gets into the index.
    Unindexed(u8),
    /// A search for the first copy's word does not give just that record.
    WrongCopy(u8),
    /// Its erasure is done, and it is in the index, or its bytes are left.
    NotErased(u8),
    /// A split of the manifest has no pages, or a segment no objects.
    Damaged,
    /// Pages, intents, pending batches or unsettled segments stay for ever, or a rebuilder never ends.
    Stuck,
}

pub struct Checker<'a> {
    pub began: Instant,
    world: &'a World,
    reader: Arc<SplitEngine>,
    contents: HashMap<String, Vec<StorageKey>>,
    indexed: BTreeSet<StorageKey>,
    sealed: BTreeSet<StorageKey>,
    /// The first durable copy of each message.
    first_copies: BTreeMap<StorageKey, Record>,
    /// The manifest's version and floor when `indexed` was worked out.
    seen: (i64, i64),
}

impl<'a> Checker<'a> {
    pub fn new(world: &'a World) -> Self {
        let (contents, indexed, sealed, first_copies) = Default::default();
        Self {
            began: Instant::now(),
            world,
            reader: world.engine(0),
            contents,
            indexed,
            sealed,
            first_copies,
            seen: (0, 0),
        }
    }

    /// Checks what must always hold.
    pub fn look(&mut self) -> Result<(), Violation> {
        let state = self.world.server.durable();
        for (record, _) in state.records.values() {
            self.first_copies.entry(record.key).or_insert_with(|| Record::clone(record));
        }
        self.look_at_segments(&state)?;
        let chosen = erased(&state, |_| true);
        let is_lost =
            |key: &&StorageKey| !state.records.contains_key(key) && !self.sealed.contains(key) && !chosen.contains(key);
        if let Some(key) = self.world.acknowledged.lock().unwrap().iter().find(is_lost) {
            return Err(Violation::Lost(key.0[0]));
        }
        let has_pages = |id| self.world.pages.0.lock().unwrap().contains_key(id);
        if state.manifest.visible().any(|split| split.damaged || !has_pages(&split.id)) {
            return Err(Violation::Damaged);
        }
        let now = (state.manifest.version, state.manifest.floor);
        if std::mem::replace(&mut self.seen, now) == now {
            return self.look_for_erased(&state);
        }
        let mut indexed = self.sealed.clone();
        for split in state.manifest.visible() {
            let keys = self.contents.entry(split.id.clone()).or_insert_with(|| {
                let (splits, context) = (vec![split.clone()], self.reader.searcher_context.clone());
                let searcher = Searcher {
                    splits,
                    segments: Vec::new(),
                    filters: Vec::new(),
                    context,
                    now: 0,
                    erased: Arc::default(),
                    judge: None,
                    is_cancelled: Box::new(|| false),
                };
                let all = searcher.find(&SplitQuery { limit: split.rows, ..SplitQuery::default() }).unwrap();
                all.keys.into_iter().map(StorageKey).collect()
            });
            keys.iter().try_for_each(|key| indexed.insert(*key).then_some(()).ok_or(Violation::Doubled(key.0[0])))?;
        }
        let vanished = self
            .indexed
            .difference(&indexed)
            .find(|key| !chosen.contains(key))
            .map(|key| Violation::Vanished(key.0[0]));
        self.world.indexed.lock().unwrap().clone_from(&indexed);
        self.indexed = indexed;
        vanished.map_or_else(|| self.look_for_erased(&state), Err)
    }

    fn look_for_erased(&self, state: &State) -> Result<(), Violation> {
        let done = erased(state, |number| revising::is_done(&state.manifest, number));
        done.intersection(&self.indexed).next().map_or(Ok(()), |key| Err(Violation::NotErased(key.0[0])))
    }

    fn look_at_segments(&mut self, state: &State) -> Result<(), Violation> {
        let entries: BTreeMap<_, _> =
            state.catalogue.values().chain(state.manifest.segments.values()).map(|it| (it.number, it)).collect();
        let replaced: BTreeSet<_> = entries.values().flat_map(|entry| &entry.replaces).collect();
        self.sealed.clear();
        for entry in entries.values().filter(|entry| !replaced.contains(&entry.number)) {
            let metadata = entry.metadata().ok_or(Violation::Damaged)?.unwrap();
            if !self.world.server.objects.0.lock().unwrap().contains_key(&metadata.object(0)) {
                return Err(Violation::Damaged);
            }
            if !metadata.covers.is_empty() {
                continue;
            }
            let read = || keys_of(metadata, self.world, &self.reader);
            let keys = self.contents.entry(entry.name.clone()).or_insert_with(read);
            keys.iter()
                .try_for_each(|key| self.sealed.insert(*key).then_some(()).ok_or(Violation::Doubled(key.0[0])))?;
        }
        Ok(())
    }

    /// What is still to be done, as of the last look.
    pub fn what_is_unsettled(&self) -> Option<Violation> {
        let state = self.world.server.durable();
        let is_wanted = |key: &StorageKey| key.0[0] >= FOREIGN || state.manifest.floor > 0;
        let unindexed = state.records.keys().find(|key| is_wanted(key) && !self.indexed.contains(key));
        let is_tidy = self.world.queue.lock().unwrap().is_empty()
            && state.journal.values().all(|(batch_state, ..)| *batch_state != BatchState::Pending)
            && state.manifest.segments.is_empty()
            && state.manifest.revisions.is_empty()
            && self.world.pages.0.lock().unwrap().len() == state.manifest.visible().count();
        unindexed.map(|key| Violation::Unindexed(key.0[0])).or((!is_tidy).then_some(Violation::Stuck))
    }

    /// Through the real queries.
    pub async fn search_for_each_record(&self) -> Result<(), Violation> {
        let state = self.world.server.durable();
        let (documents, erased) = (&state.records, erased(&state, |_| true));
        // A segment that was replaced is known here as long as it was once published.
        let objects = self.world.server.objects.0.lock().unwrap().clone();
        let stored = self.contents.iter().filter(|(name, _)| objects.keys().any(|object| object.starts_with(*name)));
        if let Some(key) = stored.flat_map(|(_, keys)| keys).chain(documents.keys()).find(|key| erased.contains(key)) {
            return Err(Violation::NotErased(key.0[0]));
        }
        for key in &self.indexed {
            let first = &self.first_copies[key];
            let sealed = match self.reader.sealed(&[*key], Some(Default::default())).await.unwrap() {
                Some(sealed) => sealed.without_bodies().try_next().await.unwrap(),
                None => None,
            };
            let stored = sealed.or_else(|| documents.get(key).map(|(record, _)| Record::clone(record)));
            let word = first.headers.get(name::MESSAGE_ID).unwrap();
            let page = self.reader.find(&Query { search: Search::parse(word), limit: 9, ..Query::default() }).await;
            if page.unwrap().keys != [*key] || stored.is_none_or(|stored| stored.headers != first.headers) {
                return Err(Violation::WrongCopy(key.0[0]));
            }
        }
        Ok(())
    }
}

/// The records of some erasures.
fn erased(state: &State, is_wanted: impl Fn(i64) -> bool) -> BTreeSet<StorageKey> {
    state
        .chosen
        .iter()
        .filter(|(number, _)| is_wanted(**number))
        .flat_map(|(_, chosen)| chosen)
        .map(|it| it.1)
        .collect()
}

/// Those of the records that can be read.
fn keys_of(metadata: SegmentMetadata, world: &World, reader: &SplitEngine) -> Vec<StorageKey> {
    let segment = Segment::new(metadata, world.server.objects.clone(), reader.pages.clone());
    let read = async {
        let (mut scan, mut keys) = (RecordScan::new(&segment).await.unwrap(), Vec::new());
        while scan.next_key().await.unwrap().is_some() {
            keys.push(record::decode(scan.take().await.unwrap().unwrap()).unwrap().key);
        }
        keys
    };
    read.now_or_never().unwrap()
}
