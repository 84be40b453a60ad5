//! A database in memory with a real one's failures: stalls, lost replies, crashes and rollbacks.
//!
//! A write shows to readers at once, and is answered once it is flushed. A crash undoes what is not flushed. In a
//! failover the old primary goes on for a while: it shows its doomed writes to those who have not found the new one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use auditorium_split::ObjectsInMemory;
use tokio::time::{Instant, sleep};

use super::Flaw;
use crate::{
    message::{ids::StorageKey, record::Record},
    search::splits::ledger::{BatchId, BatchState, Manifest, SegmentEntry},
};

/// A record, and the batch that it names.
type Stored = (Arc<Record>, Option<BatchId>);
/// With the session and the keys, while it is pending.
type Entry = (BatchState, String, Vec<StorageKey>);

/// Everything but the pages and the objects. Each part is shared between copies until it changes.
#[derive(Clone, Default)]
pub struct State {
    pub records: Arc<BTreeMap<StorageKey, Stored>>,
    pub journal: Arc<BTreeMap<BatchId, Entry>>,
    pub intents: Arc<BTreeMap<BatchId, (String, Vec<StorageKey>)>>,
    pub manifest: Arc<Manifest>,
    pub catalogue: Arc<BTreeMap<i64, SegmentEntry>>,
    /// The records of each erasure, by its number.
    pub chosen: Arc<BTreeMap<i64, Vec<(i64, StorageKey)>>>,
    pub remembered: Arc<BTreeSet<StorageKey>>,
}

/// One primary's time in office, or one run of a standalone.
struct Term {
    latest: State,
    flushed: State,
    /// How many writes have changed something, and how many of those are flushed.
    writes: u64,
    flushed_writes: u64,
    /// From when it answers nobody. Set once its successor exists.
    ends_at: Option<Instant>,
}

pub struct Server {
    terms: Mutex<Vec<Term>>,
    /// Until then the faults come.
    calm_from: Instant,
    pub flaw: Option<Flaw>,
    /// Whether it is in format 2.
    pub seals: bool,
    pub objects: Arc<ObjectsInMemory>,
    /// The session that wrote each segment which has objects.
    pub writers: Mutex<BTreeMap<String, String>>,
}

impl Server {
    pub fn new(first: State, calm_from: Instant, flaw: Option<Flaw>, seals: bool) -> Self {
        Self {
            terms: Mutex::new(vec![Term::from(first)]),
            calm_from,
            flaw,
            seals,
            objects: Arc::default(),
            writers: Mutex::default(),
        }
    }

    pub fn is_calm(&self) -> bool {
        Instant::now() >= self.calm_from
    }

    /// What would survive a crash now.
    pub fn durable(&self) -> State {
        self.terms.lock().unwrap().last().unwrap().flushed.clone()
    }

    /// Flushes for ever. Now and then the flushing stalls, and most stalls end in a crash or a failover.
    pub async fn run(&self) {
        loop {
            sleep(millis(50..300)).await;
            let stalls = !self.is_calm() && fastrand::u8(..60) == 0;
            if stalls {
                sleep(millis(0..9000)).await;
            }
            let mut terms = self.terms.lock().unwrap();
            let term = terms.last_mut().unwrap();
            if stalls && fastrand::u8(..4) > 0 {
                term.ends_at = Some(Instant::now() + if fastrand::bool() { Duration::ZERO } else { millis(0..15_000) });
                let successor = Term::from(term.flushed.clone());
                terms.push(successor);
            } else {
                (term.flushed, term.flushed_writes) = (term.latest.clone(), term.writes);
            }
        }
    }

    /// Mostly a moment, and now and then long enough to be given up for dead.
    pub fn delay(&self) -> Duration {
        if !self.is_calm() && fastrand::u8(..150) == 0 { millis(0..30_000) } else { millis(0..60) }
    }
}

impl From<State> for Term {
    fn from(state: State) -> Self {
        Self { latest: state.clone(), flushed: state, writes: 0, flushed_writes: 0, ends_at: None }
    }
}

impl Term {
    fn has_ended(&self) -> bool {
        self.ends_at.is_some_and(|end| end <= Instant::now())
    }

    fn apply<T>(&mut self, operation: impl FnOnce(&mut State) -> T) -> T {
        let before = self.latest.clone();
        let reply = operation(&mut self.latest);
        let State { records, journal, intents, manifest, catalogue, chosen, remembered } = &self.latest;
        let is_same = Arc::ptr_eq(records, &before.records)
            && Arc::ptr_eq(journal, &before.journal)
            && Arc::ptr_eq(intents, &before.intents)
            && Arc::ptr_eq(manifest, &before.manifest)
            && Arc::ptr_eq(catalogue, &before.catalogue)
            && Arc::ptr_eq(chosen, &before.chosen)
            && Arc::ptr_eq(remembered, &before.remembered);
        self.writes += u64::from(!is_same);
        reply
    }
}

pub fn millis(range: std::ops::Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}

/// One pod's driver. Like the real one, it never goes back to an earlier primary.
pub struct Client {
    pub server: Arc<Server>,
    term: AtomicUsize,
    /// How many erasures it has learnt of.
    pub known_erasures: AtomicUsize,
}

impl Client {
    pub fn new(server: Arc<Server>) -> Self {
        Self { server, term: 0.into(), known_erasures: 0.into() }
    }

    /// Also gives the number of the term that answered.
    fn on_primary<T>(&self, visit: impl FnOnce(&mut Term) -> T) -> (T, usize) {
        let mut terms = self.server.terms.lock().unwrap();
        if terms[self.term.load(Relaxed)].has_ended() || fastrand::u8(..30) == 0 {
            self.term.store(terms.len() - 1, Relaxed);
        }
        let term = self.term.load(Relaxed);
        (visit(&mut terms[term]), term)
    }

    pub async fn read<T>(&self, operation: impl FnOnce(&State) -> T) -> T {
        sleep(self.server.delay()).await;
        let (reply, _) = self.on_primary(|term| operation(&term.latest));
        sleep(self.server.delay()).await;
        reply
    }

    /// Repeats the write until it is answered. An attempt that timed out may land long after, even when its sender has died.
    pub async fn write<T>(&self, operation: impl Fn(&mut State) -> T + Clone + Send + 'static) -> T {
        if !self.server.is_calm() && fastrand::u8(..8) == 0 {
            let (server, operation) = (self.server.clone(), operation.clone());
            tokio::spawn(async move {
                sleep(if fastrand::bool() { server.delay() } else { millis(0..30_000) }).await;
                server.terms.lock().unwrap().last_mut().unwrap().apply(operation);
            });
        }
        loop {
            sleep(self.server.delay()).await;
            let ((reply, writes), term) = self.on_primary(|term| (term.apply(&operation), term.writes));
            let is_flushed = self.server.flaw == Some(Flaw::AnswersBeforeFlush) || self.flushed(term, writes).await;
            let is_lost = !self.server.is_calm() && fastrand::u8(..12) == 0;
            sleep(self.server.delay()).await;
            if is_flushed && !is_lost {
                return reply;
            }
        }
    }

    /// Waits until this many writes of the term are flushed, or never will be.
    async fn flushed(&self, term: usize, writes: u64) -> bool {
        loop {
            match &self.server.terms.lock().unwrap()[term] {
                term if term.flushed_writes >= writes => return true,
                term if term.has_ended() => return false,
                _ => {}
            }
            sleep(millis(100..300)).await;
        }
    }
}
