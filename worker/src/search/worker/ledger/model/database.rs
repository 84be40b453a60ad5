//! A ledger in memory, whose operations are slow, stall, and take effect twice.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use mongodb::bson::{Bson, Document, deserialize_from_document, doc};
use tokio::time::sleep;

use crate::{
    message::{ids::StorageKey, time::Ticks},
    search::worker::ledger::*,
};

#[derive(Default)]
pub struct State {
    pub records: BTreeMap<StorageKey, Option<BatchId>>,
    pub journal: BTreeMap<BatchId, (Fate, String, Vec<StorageKey>)>,
    pub manifest: Document,
}

#[derive(Clone)]
pub struct Database {
    pub state: Arc<Mutex<State>>,
    pub flaw: Option<Flaw>,
}

/// A fault in the rules, to show that the model notices it.
#[derive(Debug, Clone, Copy)]
pub enum Flaw {
    /// A session that has been evicted can still publish.
    NoFence,
    /// A repeated attempt to publish takes effect again.
    NoStep,
}

impl Flaw {
    fn ignores(self, manifest: &Document, path: &str) -> bool {
        let Some((session, field)) = path.rsplit_once('.') else { return false };
        let is_live = holds(manifest, &format!("{session}.evicted"), &false.into());
        match self {
            Self::NoFence => ["step", "evicted"].contains(&field) && !is_live,
            Self::NoStep => field == "step",
        }
    }
}

/// Mostly a moment, and now and then long enough to be given up for dead.
fn delay() -> Duration {
    Duration::from_millis(if fastrand::u8(..60) == 0 { fastrand::u64(..40_000) } else { fastrand::u64(..60) })
}

impl Database {
    pub fn new(flaw: Option<Flaw>) -> Self {
        let state = State { manifest: doc! {"generation": 1_i64, "roster": 0_i64}, ..State::default() };
        Self { state: Arc::new(Mutex::new(state)), flaw }
    }

    /// An attempt that timed out may land before the next, or long after it, even when its sender has died.
    pub async fn run<T>(&self, operation: impl Fn(&mut State) -> T + Clone + Send + 'static) -> T {
        if fastrand::u8(..8) == 0 {
            let (state, operation, late) = (self.state.clone(), operation.clone(), delay() * fastrand::u32(..3));
            tokio::spawn(async move {
                sleep(late).await;
                operation(&mut state.lock().unwrap());
            });
        }
        sleep(delay()).await;
        let reply = operation(&mut self.state.lock().unwrap());
        sleep(delay()).await;
        reply
    }
}

fn parent<'a, 'b>(mut document: &'a mut Document, path: &'b str) -> (&'a mut Document, &'b str) {
    let (parents, name) = path.rsplit_once('.').unwrap_or(("", path));
    for parent in parents.split_terminator('.') {
        document = document.entry(parent.to_owned()).or_insert(doc! {}.into()).as_document_mut().unwrap();
    }
    (document, name)
}

fn holds(document: &Document, path: &str, expected: &Bson) -> bool {
    let mut names = path.split('.');
    let actual = document
        .get(names.next().unwrap())
        .and_then(|first| names.try_fold(first, |it, name| it.as_document()?.get(name)));
    if *expected == doc! {"$exists": true}.into() { actual.is_some() } else { actual == Some(expected) }
}

#[async_trait]
impl Ledger for Database {
    async fn owners(&self, keys: &[StorageKey]) -> Vec<Ownership> {
        let keys = keys.to_vec();
        self.run(move |state| {
            keys.iter().map(|&key| Ownership { key, batch: state.records[&key], expires_at: Ticks::MAX }).collect()
        })
        .await
    }

    async fn adopt(&self, keys: &[StorageKey], from: Option<BatchId>, to: BatchId) {
        for &key in keys {
            self.run(move |state| {
                state.records.get_mut(&key).filter(|owner| **owner == from).map(|owner| owner.replace(to))
            })
            .await;
        }
    }

    async fn fates(&self, batches: &[BatchId]) -> HashMap<BatchId, Fate> {
        let batches = batches.to_vec();
        self.run(move |state| batches.iter().filter_map(|batch| Some((*batch, state.journal.get(batch)?.0))).collect())
            .await
    }

    async fn decide(&self, batch: BatchId, commit: Option<(&Session, &[StorageKey])>, _: Ticks) -> Fate {
        let entry = commit.map_or((Fate::Void, String::new(), Vec::new()), |(session, keys)| {
            (Fate::Pending, session.id.to_string(), keys.into())
        });
        self.run(move |state| state.journal.entry(batch).or_insert(entry.clone()).0).await
    }

    async fn finish(&self, batches: &[BatchId], generation: i64) {
        for &batch in batches {
            self.run(move |state| {
                state.journal.insert(batch, (Fate::Published(generation), String::new(), Vec::new()))
            })
            .await;
        }
    }

    async fn pending_except(&self, sessions: &[&str]) -> Vec<(BatchId, String)> {
        let excepted = sessions.join(" ");
        self.run(move |state| {
            let pending = state
                .journal
                .iter()
                .filter(|(_, (fate, session, _))| *fate == Fate::Pending && !excepted.contains(session));
            pending.map(|(batch, (_, session, _))| (*batch, session.clone())).collect()
        })
        .await
    }

    async fn reassign(&self, batch: BatchId, from: &str, to: &str) -> Option<Vec<StorageKey>> {
        let either = [from.to_owned(), to.to_owned()];
        self.run(move |state| {
            let (_, session, keys) =
                state.journal.get_mut(&batch).filter(|(_, session, _)| either.contains(session))?;
            session.clone_from(&either[1]);
            Some(keys.clone())
        })
        .await
    }

    async fn manifest(&self) -> Manifest {
        self.run(|state| deserialize_from_document(state.manifest.clone()).unwrap()).await
    }

    async fn amend(&self, condition: Document, update: Document) -> bool {
        let flaw = self.flaw;
        self.run(move |State { manifest, .. }| {
            let is_ignored = |path| flaw.is_some_and(|flaw| flaw.ignores(manifest, path));
            if !condition.iter().all(|(path, expected)| is_ignored(path) || holds(manifest, path, expected)) {
                return false;
            }
            for (path, value) in update.get_document("$set").into_iter().flatten() {
                let (document, name) = parent(manifest, path);
                document.insert(name, value);
            }
            // Only without the fence can a session that has left be written to.
            let sessions = parent(manifest, "sessions.").0;
            *sessions = sessions
                .clone()
                .into_iter()
                .filter(|(_, member)| member.as_document().unwrap().contains_key("evicted"))
                .collect();
            for (path, _) in update.get_document("$unset").into_iter().flatten() {
                let (document, name) = parent(manifest, path);
                document.remove(name);
            }
            true
        })
        .await
    }
}
