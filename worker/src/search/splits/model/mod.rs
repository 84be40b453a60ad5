//! Runs real engines, with their ledger, indexing, merging, sealing, rebuilding and erasing, in pods that crash and stall,
//! against a database that crashes and rolls back. The clock is paused, and a seed fixes the schedule.
//!
//! `AUDITORIUM_MODEL_SEEDS=a..b` runs other seeds than the usual few.

mod archive;
mod checker;
mod erasures;
mod merging;
mod operations;
mod server;

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use auditorium_contract::{choice::SearchEngine, retention::Retention};
use auditorium_split::PagesInMemory;
use futures::future::OptionFuture;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::{
    checker::{Checker, Violation},
    server::{Client, Server, State, millis},
};
use super::{Backend, MemoryLimits, SealingPolicy, SplitEngine, ledger::Manifest};
use crate::{
    message::{
        fields::Fields,
        headers::name,
        ids::StorageKey,
        record::Record,
        time::{SIMULATED_NOW, Ticks},
    },
    monitor::Monitor,
    search::{Engine, SearchSettings, rereading::Progress},
    store::Outcome,
};

const MESSAGES: u8 = 40;
/// The first few were stored by another engine, so that only a rebuild indexes them.
const FOREIGN: u8 = 3;
/// For this long the faults come. After that, everything has to settle.
const STORM: Duration = Duration::from_mins(4);
const SETTLING: Duration = Duration::from_mins(20);
/// Any date will do. Times go into names and decisions, so the real one is kept out.
const START_UNIX_MILLIS: i64 = 1_800_000_000_000;
const RETENTION: Duration = Duration::from_hours(24 * 365);

/// A fault in the rules, to show that the model notices it.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Flaw {
    /// A rebuilder stages splits in a generation that another has begun.
    SharesGeneration,
    /// The database answers a write before it is flushed.
    AnswersBeforeFlush,
    /// A batch is inserted unannounced.
    NoIntents,
    /// What was read is not confirmed by a write.
    TrustsReads,
    /// A session that has been evicted can still publish.
    NoFence,
    /// A repeated attempt to publish takes effect again.
    NoStep,
    /// A segment's documents are deleted before every session has seen it.
    DeletesUnseen,
    /// A record is indexed although a segment has it.
    IndexesLateDuplicates,
    /// A copy of an erased record is indexed.
    IndexesErased,
}

struct World {
    server: Arc<Server>,
    pages: Arc<PagesInMemory>,
    monitor: Arc<Monitor>,
    /// The messages that the broker holds, by number.
    queue: Mutex<BTreeSet<u8>>,
    acknowledged: Mutex<BTreeSet<StorageKey>>,
    /// What the checker has last seen in the durable index.
    indexed: Mutex<BTreeSet<StorageKey>>,
    /// How many copies have been refused although no document had their key.
    late_duplicates: Mutex<usize>,
}

fn key(number: u8) -> StorageKey {
    StorageKey([number; StorageKey::LENGTH])
}

/// Each copy of a message has an id of its own. All expire outside the present period, so they merge at once.
fn copy_of(number: u8) -> Record {
    let word = format!("{:032x}", fastrand::u128(..));
    let record = crate::message::record::tests::record(&[(name::MESSAGE_ID, &word)]);
    Record {
        key: key(number),
        expires_at: Ticks::from_unix_millis(Ticks::MAX.before(RETENTION).unix_millis()),
        ..record
    }
}

impl World {
    fn new(server: Server) -> Self {
        Self {
            server: server.into(),
            pages: Arc::default(),
            monitor: Monitor::new().unwrap(),
            queue: Mutex::default(),
            acknowledged: Mutex::default(),
            indexed: Mutex::default(),
            late_duplicates: Mutex::default(),
        }
    }

    fn engine(&self, builder: usize) -> Arc<SplitEngine> {
        self.engine_with(MemoryLimits { builder, merge: 40 << 20 })
    }

    fn engine_with(&self, limits: MemoryLimits) -> Arc<SplitEngine> {
        let client = Arc::new(Client::new(self.server.clone()));
        let backend = Backend {
            commits: client.clone(),
            ledger: client.clone(),
            records: client.clone(),
            erasures: client.clone(),
            archive: client,
            pages: self.pages.clone(),
        };
        let settings = SearchSettings { engine: SearchEngine::Worker, bodies: true, cache_size: 1 << 20 };
        // The paused clock ages no split. With little memory, one task makes several segments.
        let after = if self.server.is_calm() || fastrand::u8(..4) > 0 { Duration::ZERO } else { RETENTION };
        let memory = fastrand::choice([1000, 40 << 20]).unwrap();
        Arc::new(SplitEngine::on(
            backend,
            settings,
            limits,
            SealingPolicy { after, retention: Retention::of_all(RETENTION), cap: None, memory },
            self.monitor.clone(),
        ))
    }

    /// Runs a pod until it has done `work`, or is stopped or killed.
    async fn live(&self, work: impl AsyncFnOnce(&SplitEngine)) {
        // So small that some rebuilds stage many splits.
        let engine = self.engine(fastrand::choice([1, 3 << 20, 3 << 20]).unwrap());
        let (stop, life, grace) = (CancellationToken::new(), millis(0..120_000), millis(0..5000));
        let dying = async {
            sleep(life).await;
            if self.server.is_calm() {
                return std::future::pending().await;
            }
            if fastrand::bool() {
                stop.cancel();
                sleep(grace).await;
            }
        };
        let working = async {
            work(&engine).await;
            stop.cancel();
            std::future::pending::<()>().await
        };
        tokio::select! { biased; () = dying => {}, () = engine.clone().work(stop.clone()) => {}, () = working => {} }
    }

    /// Any message may be with several pods at once, be twice in one batch, and come again after its acknowledgement.
    async fn ingest(&self, engine: &SplitEngine) {
        loop {
            sleep(millis(0..6000)).await;
            let waiting: Vec<_> = self.queue.lock().unwrap().iter().take(3).copied().collect();
            let numbers: Vec<_> = (0..2).filter_map(|_| fastrand::choice(&waiting).copied()).collect();
            if numbers.is_empty() {
                continue;
            }
            // Its time to be received runs out, so it never comes again, whatever becomes of this delivery.
            self.queue.lock().unwrap().retain(|number| !numbers.contains(number) || fastrand::u8(..4) > 0);
            let records: Vec<_> = numbers.iter().copied().map(copy_of).collect();
            let derived: Vec<_> = records.iter().map(|record| (record, Fields::of(record))).collect();
            let is_sealed = !self.server.durable().records.contains_key(&records[0].key)
                && self.acknowledged.lock().unwrap().contains(&records[0].key);
            *self.late_duplicates.lock().unwrap() +=
                usize::from(engine.write(&derived).await[0] == Outcome::Duplicate && is_sealed);
            self.acknowledged.lock().unwrap().extend(numbers.iter().copied().map(key));
            self.queue.lock().unwrap().retain(|number| !numbers.contains(number) || fastrand::u8(..4) == 0);
        }
    }

    /// Keeps a worker running, with two writers.
    async fn deploy(&self) {
        loop {
            let ingest = async |engine: &SplitEngine| {
                futures::join!(self.ingest(engine), self.ingest(engine));
            };
            Box::pin(self.live(ingest)).await;
        }
    }

    /// Starts messages coming, and now and then two rebuilders at about the same time.
    async fn operate(&self) {
        let rebuild = async |after| {
            sleep(after).await;
            Box::pin(self.live(async |engine| drop(engine.reindex(&Progress::default()).await))).await;
        };
        let rebuilding = async {
            for _ in 0..2 {
                sleep(millis(0..90_000)).await;
                futures::join!(rebuild(Duration::ZERO), rebuild(millis(0..fastrand::choice([1000, 40_000]).unwrap())));
            }
        };
        let publishing = async {
            for number in FOREIGN..MESSAGES {
                // With each, a copy of one that came long ago.
                self.queue.lock().unwrap().extend([number, fastrand::u8(FOREIGN..=number)]);
                sleep(STORM / u32::from(MESSAGES)).await;
            }
        };
        futures::join!(rebuilding, publishing, OptionFuture::from(self.server.seals.then(|| self.erase())));
    }
}

/// What a run has come to do, so that a test can tell that its runs prove something.
struct Reached {
    rebuild: bool,
    merged_segments: bool,
    late_duplicate: bool,
    id_filter: bool,
    erasure: bool,
}

/// Every third run is in format 1.
fn simulate(seed: u64, flaw: Option<Flaw>) -> Result<Reached, Violation> {
    fastrand::seed(seed);
    SIMULATED_NOW.set(Some(Ticks::from_unix_millis(START_UNIX_MILLIS)));
    crate::sabotage::CHOSEN.set(match flaw {
        Some(Flaw::SharesGeneration) => "share-generation",
        Some(Flaw::DeletesUnseen) => "delete-unseen",
        Some(Flaw::IndexesLateDuplicates) => "index-late-duplicates",
        Some(Flaw::IndexesErased) => "index-erased",
        // Workers avoid that race only to save work, so the ledger must stand it.
        _ if seed.is_multiple_of(2) => "merge-beside-sealing",
        _ => "",
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let foreign = (0..FOREIGN).map(|number| (key(number), (Arc::new(copy_of(number)), None)));
        let manifest = Manifest { generation: 1, ..Manifest::default() }.into();
        let first = State { records: Arc::new(foreign.collect()), manifest, ..State::default() };
        let world = Arc::new(World::new(Server::new(first, Instant::now() + STORM, flaw, !seed.is_multiple_of(3))));
        let [database, operator, pods @ ..] = [(); 5].map(|()| world.clone());
        tokio::task::spawn_local(async move { database.server.run().await });
        let operating = tokio::task::spawn_local(async move { operator.operate().await });
        let pods = pods.map(|world| tokio::task::spawn_local(async move { world.deploy().await }));

        let mut checker = Checker::new(&world);
        let settled = timeout(STORM + SETTLING, async {
            // Late attempts land for half a minute more.
            while Instant::now() < checker.began + STORM + Duration::from_secs(30)
                || !operating.is_finished()
                || checker.what_is_unsettled().is_some()
            {
                sleep(Duration::from_millis(500)).await;
                checker.look()?;
                assert!(!pods.iter().any(|pod| pod.is_finished()), "seed {seed}: a pod has panicked");
            }
            Ok(())
        });
        match settled.await {
            Ok(outcome) => outcome?,
            Err(_) => return Err(checker.what_is_unsettled().unwrap_or(Violation::Stuck)),
        }
        operating.await.unwrap();
        checker.search_for_each_record().await?;
        let State { manifest, catalogue, remembered, .. } = world.server.durable();
        Ok(Reached {
            rebuild: manifest.floor > 0,
            erasure: !remembered.is_empty(),
            merged_segments: catalogue.values().any(|entry| entry.rows > 0 && entry.replaces.len() > 1),
            id_filter: catalogue.values().filter_map(|it| it.metadata()?.ok()).any(|it| !it.covers.is_empty()),
            late_duplicate: *world.late_duplicates.lock().unwrap() > 0,
        })
    })
}

fn seeds() -> std::ops::Range<u64> {
    let chosen = std::env::var("AUDITORIUM_MODEL_SEEDS").unwrap_or("0..25".into());
    let (from, to) = chosen.split_once("..").expect("write the seeds as 0..40");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn every_stored_record_is_indexed_exactly_once() {
    let run = |seed: u64| simulate(seed, None).unwrap_or_else(|violation| panic!("seed {seed}: {violation:?}"));
    let runs: Vec<_> = seeds().map(run).collect();
    let count = |has: fn(&Reached) -> bool| runs.iter().filter(|run| has(run)).count();
    let reached = [
        count(|it| it.rebuild),
        count(|it| it.merged_segments),
        count(|it| it.late_duplicate),
        count(|it| it.id_filter),
        count(|it| it.erasure),
    ];
    assert!(reached.iter().all(|count| count * 4 >= runs.len()), "only {reached:?} of {} runs got so far", runs.len());
}

#[test]
fn a_seed_gives_the_same_run_each_time() {
    // Each step draws random numbers, so runs that part end on different ones.
    let last_drawn = |seed| simulate(seed, None).map(|_| fastrand::u64(..)).unwrap();
    for seed in seeds().take(3) {
        assert_eq!(last_drawn(seed), last_drawn(seed), "seed {seed}");
    }
}

#[test]
fn the_model_notices_each_flaw() {
    use Violation::*;
    let notices = |flaw, is_expected: fn(&Violation) -> bool| {
        let found = (0..200).find(|&seed| simulate(seed, Some(flaw)).is_err_and(|violation| is_expected(&violation)));
        println!("{flaw:?} shows with the seed {}", found.unwrap_or_else(|| panic!("{flaw:?} goes unnoticed")));
    };
    notices(Flaw::SharesGeneration, |it| matches!(it, Doubled(_)));
    notices(Flaw::AnswersBeforeFlush, |it| matches!(it, Lost(_)));
    notices(Flaw::NoIntents, |it| matches!(it, Unindexed(_)));
    notices(Flaw::NoFence, |it| matches!(it, Doubled(_)));
    notices(Flaw::NoStep, |it| matches!(it, Doubled(_) | Damaged));
    notices(Flaw::DeletesUnseen, |it| matches!(it, Doubled(_)));
    notices(Flaw::IndexesLateDuplicates, |it| matches!(it, Doubled(_)));
    notices(Flaw::IndexesErased, |it| matches!(it, NotErased(_)));
    notices(Flaw::TrustsReads, |_| true);
}
