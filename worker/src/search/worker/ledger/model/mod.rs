//! Runs the real rules in pods that crash and stall, on a virtual clock, and counts how often each record is indexed.

mod database;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{sleep, timeout};

use self::database::{Database, Flaw};
use super::{
    journal::{self, Claim, Duty, Rebuild},
    sessions::{self, Lookout},
    *,
};
use crate::search::worker::split::Split;

const MESSAGES: u8 = 40;
const ROUND: Duration = Duration::from_secs(2);

struct World {
    database: Database,
    unacknowledged: Mutex<BTreeSet<StorageKey>>,
    contents: Mutex<HashMap<String, Vec<StorageKey>>>,
}

struct Pod<'a> {
    world: &'a World,
    session: Session,
    step: tokio::sync::Mutex<i64>,
    duties: Mutex<Vec<Duty>>,
}

impl World {
    /// How often each message is in the visible splits.
    fn counts(&self) -> Vec<usize> {
        let manifest: Manifest =
            mongodb::bson::deserialize_from_document(self.database.state.lock().unwrap().manifest.clone()).unwrap();
        let contents = self.contents.lock().unwrap();
        let indexed: Vec<_> = manifest.visible().flat_map(|split| &contents[&split.id]).collect();
        (0..MESSAGES).map(|number| indexed.iter().filter(|key| key.0[0] == number).count()).collect()
    }

    async fn run_session(&self, rebuilding: Option<i64>) {
        let Some(session) = sessions::join(&self.database).await else { return };
        let pod = Pod { world: self, session, step: 0.into(), duties: Mutex::default() };
        tokio::select! {
            biased;
            () = pod.ingest() => {}
            () = pod.index() => {}
            () = pod.keep() => {}
            () = pod.inherit() => {}
            () = pod.merge() => {}
            () = pod.rebuild(), if rebuilding == Some(pod.session.generation) => {}
        }
        sessions::retire(&self.database, &pod.session.id, None).await;
    }
}

impl Pod<'_> {
    fn split(&self, keys: Vec<StorageKey>, rebuilt: bool) -> Split {
        let split = Split { rebuilt, ..Split::empty(&self.session) };
        self.world.contents.lock().unwrap().insert(split.id.clone(), keys);
        split
    }

    async fn publish(&self, split: Split, batches: &[BatchId]) -> bool {
        let mut step = self.step.lock().await;
        *step += 1;
        sessions::publish(&self.world.database, &self.session, *step - 1, &split, batches).await
    }

    async fn claim(&self, batch: BatchId, own: Vec<StorageKey>, others: Vec<StorageKey>) {
        let claim = Claim { batch, own, others, expires_at: Ticks::MAX, takes_foreign: false };
        let duties = journal::commit(&self.world.database, &self.session, claim).await;
        self.duties.lock().unwrap().extend(duties);
    }

    /// Any message may be delivered to several pods at once, and twice in one batch.
    async fn ingest(&self) {
        loop {
            sleep(ROUND).await;
            let waiting: Vec<_> = self.world.unacknowledged.lock().unwrap().iter().take(6).copied().collect();
            let (batch, keys) =
                (BatchId::new(), (0..3).filter_map(|_| fastrand::choice(&waiting).copied()).collect::<Vec<_>>());
            let (mut own, mut others) = (Vec::new(), Vec::new());
            for &key in &keys {
                let insert = move |state: &mut database::State| {
                    !state.records.contains_key(&key) && state.records.insert(key, Some(batch)).is_none()
                };
                if self.world.database.run(insert).await { own.push(key) } else { others.push(key) }
            }
            self.claim(batch, own, others).await;
            self.world.unacknowledged.lock().unwrap().retain(|key| !keys.contains(key) || fastrand::u8(..4) == 0);
        }
    }

    async fn index(&self) {
        loop {
            sleep(ROUND).await;
            let (batches, keys): (Vec<_>, Vec<_>) =
                self.duties.lock().unwrap().drain(..).map(|duty| (duty.batch, duty.keys)).unzip();
            if !batches.is_empty() && !self.publish(self.split(keys.concat(), false), &batches).await {
                return;
            }
        }
    }

    async fn keep(&self) {
        let (database, mut lookout) = (&self.world.database, Lookout::default());
        while sessions::beat(database, &self.session).await {
            let manifest = database.manifest().await;
            lookout.retire_the_quiet(database, &manifest).await;
            sessions::remove(database, &manifest.obsolete(Ticks::default()).cloned().collect::<Vec<_>>()).await;
            sleep(ROUND).await;
        }
    }

    async fn inherit(&self) {
        loop {
            sleep(ROUND).await;
            for (batch, from) in journal::orphans(&self.world.database).await {
                let keys = self.world.database.reassign(batch, &from, &self.session.id).await;
                self.duties.lock().unwrap().extend(keys.map(|keys| Duty { batch, keys }));
            }
        }
    }

    /// Any two splits of the session's generation, so that pods compete for them.
    async fn merge(&self) {
        loop {
            sleep(ROUND).await;
            let manifest = self.world.database.manifest().await;
            let parts: Vec<_> = manifest
                .visible()
                .filter(|split| split.generation == self.session.generation)
                .take(2)
                .cloned()
                .collect();
            if parts.len() == 2 {
                let keys =
                    parts.iter().flat_map(|part| self.world.contents.lock().unwrap()[&part.id].clone()).collect();
                sessions::replace(&self.world.database, &self.session, &parts, &self.split(keys, false)).await;
            }
        }
    }

    async fn rebuild(&self) {
        let (database, generation) = (&self.world.database, self.session.generation);
        while database.manifest().await.sessions.values().any(|member| member.generation < generation) {}
        let (keys, batches): (Vec<StorageKey>, Vec<_>) =
            database.run(|state| state.records.clone().into_iter().unzip()).await;
        let sorted = journal::sort_for_rebuild(database, &batches, generation).await;
        let those =
            |wanted| keys.iter().zip(&sorted).filter(|(_, it)| **it == wanted).map(|(key, _)| *key).collect::<Vec<_>>();
        self.claim(BatchId::new(), Vec::new(), those(Rebuild::Claim)).await;
        if self.publish(self.split(those(Rebuild::Stage), true), &[]).await {
            sessions::complete_rebuild(database, &self.session).await;
        }
    }
}

/// Fails if a message is ever indexed twice, or is not indexed in the end. Returns whether a rebuild was completed.
fn simulate(seed: u64, flaw: Option<Flaw>) -> Result<bool, String> {
    fastrand::seed(seed);
    let keys = (0..MESSAGES).map(|number| StorageKey([number; StorageKey::LENGTH])).collect();
    let world =
        Arc::new(World { database: Database::new(flaw), unacknowledged: Mutex::new(keys), contents: Mutex::default() });
    let life = || Duration::from_secs(fastrand::u64(..90));
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(async {
        for pod in 0..4 {
            let world = world.clone();
            tokio::spawn(async move {
                for _ in 0..if pod == 0 { 2 } else { u32::MAX } {
                    let mut generation = None;
                    if pod == 0 {
                        sleep(life()).await;
                        generation = Some(sessions::begin_rebuild(&world.database, 0).await);
                    }
                    let _crashed = timeout(life(), world.run_session(generation)).await;
                }
            });
        }
        let mut complete_looks = 0;
        for _ in 0..1000 {
            sleep(ROUND).await;
            let counts = world.counts();
            if counts.iter().any(|&count| count > 1) || (complete_looks > 0 && counts.contains(&0)) {
                return Err(format!("seed {seed}: {counts:?}"));
            }
            complete_looks += usize::from(!counts.contains(&0));
            if complete_looks == 60 {
                return Ok(world.database.state.lock().unwrap().manifest.contains_key("floor"));
            }
        }
        Err(format!("seed {seed} never settled: {:?}", world.counts()))
    })
}

#[test]
fn every_record_is_indexed_exactly_once() {
    let rebuilt = (0..60).filter(|&seed| simulate(seed, None).unwrap()).count();
    assert!(rebuilt >= 10, "only {rebuilt} runs completed a rebuild");
}

#[test]
fn the_model_notices_a_missing_condition() {
    for flaw in [Flaw::NoFence, Flaw::NoStep] {
        assert!((0..60).any(|seed| simulate(seed, Some(flaw)).is_err()), "{flaw:?}");
    }
}
