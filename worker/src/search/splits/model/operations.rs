//! The operations of the ledger, the records and the pages on the model's database. Each document is changed by a write of its own.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use auditorium_split::PagesInMemory;
use futures::{StreamExt, future::join_all, stream};

use super::{
    Flaw,
    server::{Client, State},
};
use crate::{
    message::{blob::BlobRange, ids::StorageKey, record::Record, time::Ticks},
    monitor::Fault,
    search::{
        rereading::{Portion, Progress},
        splits::{
            ledger::*,
            pages::SplitStore,
            records::{Portions, Records},
        },
    },
    store::{Deadline, Outcome},
};

const RECORDS_AT_ONCE: usize = 6;

fn holds(manifest: &Manifest, condition: &Condition, flaw: Option<Flaw>) -> bool {
    let of = |session: &String| manifest.sessions.get(session);
    match condition {
        Condition::Evicted(_, false) if flaw == Some(Flaw::NoFence) => true,
        Condition::Step(session, _) if flaw == Some(Flaw::NoFence) && of(session).is_none() => true,
        Condition::Step(..) if flaw == Some(Flaw::NoStep) => true,
        Condition::Generation(generation) => manifest.generation == *generation,
        Condition::Floor(floor) => manifest.floor == *floor,
        Condition::Roster(roster) => manifest.roster == *roster,
        Condition::Evicted(session, evicted) => of(session).is_some_and(|it| it.evicted == *evicted),
        Condition::Beat(session, beat) => of(session).is_some_and(|it| it.beat == *beat),
        Condition::Step(session, step) => of(session).is_some_and(|it| it.step == *step),
        Condition::HasSession(session, has) => of(session).is_some() == *has,
        Condition::HasSplit(id, has) => manifest.splits.iter().any(|split| split.id == *id) == *has,
        Condition::SegmentsVersion(version) => manifest.segments_version == *version,
        Condition::HasSegment(number, name) => {
            manifest.segments.values().any(|it| (it.number, &it.name) == (*number, name))
        }
        Condition::Seen(session, number) => of(session).is_some_and(|it| it.seen >= Some(*number)),
        Condition::Revision(number) => manifest.revision == *number,
        Condition::Unready(number) => manifest.revisions.values().any(|it| (it.number, it.through) == (*number, None)),
    }
}

fn change(manifest: &mut Manifest, change: Update) {
    let (sessions, mut splits) = (&mut manifest.sessions, manifest.splits.to_vec());
    match change {
        // Only without the fence can a session that has left be written to.
        Update::Beat(session, _) | Update::Step(session, ..) | Update::Seen(session, _) | Update::Rebuilds(session)
            if !sessions.contains_key(&session) => {}
        Update::Generation(generation) => manifest.generation = generation,
        Update::Floor(floor) => manifest.floor = floor,
        Update::Roster(roster) => manifest.roster = roster,
        Update::Version(version) => manifest.version = version,
        Update::AddSession(session, member) => drop(sessions.insert(session, member)),
        Update::Beat(session, beat) => sessions.get_mut(&session).unwrap().beat = beat,
        Update::Step(session, step, batches) => {
            let member = sessions.get_mut(&session).unwrap();
            (member.step, member.last_batches) = (step, batches);
        }
        Update::Rebuilds(session) => sessions.get_mut(&session).unwrap().rebuilds = true,
        Update::Evict(session) => sessions.get_mut(&session).unwrap().evicted = true,
        Update::RemoveSession(session) => drop(sessions.remove(&session)),
        Update::AddSplit(split) => {
            splits.retain(|other| other.id != split.id);
            splits.push(split);
        }
        Update::MarkDamaged(id) => splits.iter_mut().find(|split| split.id == id).unwrap().damaged = true,
        Update::RemoveSplit(id) => splits.retain(|split| split.id != id),
        Update::Sealed(number, version) => (manifest.sealed, manifest.segments_version) = (number, version),
        Update::AddSegment(entry) => drop(manifest.segments.insert(entry.number.to_string(), entry)),
        Update::RemoveSegment(number) => drop(manifest.segments.remove(&number.to_string())),
        Update::Seen(session, number) => sessions.get_mut(&session).unwrap().seen = Some(number),
        Update::RebuildThrough(number) => manifest.rebuild_through = manifest.rebuild_through.max(number),
        Update::AddRevision(entry) => {
            manifest.revision = entry.number;
            manifest.revisions.insert(entry.number.to_string(), entry);
        }
        Update::Ready(number, through) => {
            manifest.revisions.get_mut(&number.to_string()).unwrap().through = Some(through)
        }
        Update::RemoveRevision(number) => drop(manifest.revisions.remove(&number.to_string())),
        Update::EvictedUntil(until) => manifest.evicted_until = manifest.evicted_until.max(until),
        Update::EvictedFor(cap) => manifest.evicted_for = cap,
    }
    manifest.splits = splits.into();
}

fn owner(state: &State, key: &StorageKey) -> Option<Option<BatchId>> {
    state.records.get(key).map(|(_, batch)| *batch)
}

#[async_trait]
impl Ledger for Client {
    async fn set_up(&self) -> Result<(), Fault> {
        Ok(())
    }

    async fn owners(&self, keys: &[StorageKey]) -> Vec<RecordOwner> {
        let of = |state: &State, &key| Some(RecordOwner { key, batch: owner(state, &key)?, expires_at: Ticks::MAX });
        self.read(|state| keys.iter().filter_map(|key| of(state, key)).collect()).await
    }

    async fn confirm_owners(&self, records: &[RecordOwner], missing: &[StorageKey]) -> bool {
        let as_read = records.iter().map(|it| (it.key, Some(it.batch))).chain(missing.iter().map(|&key| (key, None)));
        let confirm = |(key, expected)| self.write(move |state| owner(state, &key) == expected);
        self.server.flaw == Some(Flaw::TrustsReads) || !join_all(as_read.map(confirm)).await.contains(&false)
    }

    async fn adopt(&self, keys: &[StorageKey], from: Option<BatchId>, to: BatchId) {
        let adopt = |&key| {
            self.write(move |state| {
                if owner(state, &key) == Some(from) {
                    Arc::make_mut(&mut state.records).get_mut(&key).unwrap().1 = Some(to);
                }
            })
        };
        join_all(keys.iter().map(adopt)).await;
    }

    async fn announce(&self, batch: BatchId, session: &str, keys: &[StorageKey], _: Ticks) {
        let intent = (session.to_owned(), keys.to_vec());
        if self.server.flaw != Some(Flaw::NoIntents) {
            self.write(move |state| drop(Arc::make_mut(&mut state.intents).insert(batch, intent.clone()))).await;
        }
    }

    async fn withdraw(&self, batches: &[BatchId]) {
        let batches = batches.to_vec();
        self.write(move |state| Arc::make_mut(&mut state.intents).retain(|batch, _| !batches.contains(batch))).await;
    }

    async fn intents_except(&self, sessions: &[&str]) -> Vec<BatchId> {
        self.read(|state| {
            let others = state.intents.iter().filter(|(_, (session, _))| !sessions.contains(&session.as_str()));
            others.map(|(batch, _)| *batch).collect()
        })
        .await
    }

    async fn intent(&self, batch: BatchId) -> Vec<StorageKey> {
        self.read(|state| state.intents.get(&batch).map(|(_, keys)| keys.clone()).unwrap_or_default()).await
    }

    async fn batch_states(&self, batches: &[BatchId]) -> HashMap<BatchId, BatchState> {
        self.read(|state| batches.iter().filter_map(|batch| Some((*batch, state.journal.get(batch)?.0))).collect())
            .await
    }

    async fn decide(&self, batch: BatchId, commit: Option<(&Session, &[StorageKey])>, _: Ticks) -> BatchState {
        let entry = commit.map_or((BatchState::Void, String::new(), Vec::new()), |(session, keys)| {
            (BatchState::Pending, session.id.to_string(), keys.into())
        });
        self.write(move |state| {
            if !state.journal.contains_key(&batch) {
                Arc::make_mut(&mut state.journal).insert(batch, entry.clone());
            }
            state.journal[&batch].0
        })
        .await
    }

    async fn finish(&self, batches: &[BatchId], generation: i64) {
        let finish = |&batch| {
            self.write(move |state| {
                let finished = (BatchState::Published(generation), String::new(), Vec::new());
                Arc::make_mut(&mut state.journal).entry(batch).and_modify(|entry| *entry = finished);
            })
        };
        join_all(batches.iter().map(finish)).await;
    }

    async fn pending_except(&self, sessions: &[&str]) -> Vec<(BatchId, String)> {
        self.read(|state| {
            let pending = state.journal.iter().filter(|(_, (batch_state, ..))| *batch_state == BatchState::Pending);
            let others = pending.filter(|(_, (_, session, _))| !sessions.contains(&session.as_str()));
            others.map(|(batch, (_, session, _))| (*batch, session.clone())).collect()
        })
        .await
    }

    async fn reassign(&self, batch: BatchId, from: &str, to: &str) -> Option<Vec<StorageKey>> {
        let (from, to) = (from.to_owned(), to.to_owned());
        self.write(move |state| {
            if state.journal.get(&batch)?.1 == from {
                Arc::make_mut(&mut state.journal).get_mut(&batch)?.1.clone_from(&to);
            }
            let (_, session, keys) = &state.journal[&batch];
            (*session == to).then(|| keys.clone())
        })
        .await
    }

    async fn manifest(&self) -> Manifest {
        self.read(|state| Manifest::clone(&state.manifest)).await
    }

    async fn current(&self, _: Deadline) -> Result<Manifest, Fault> {
        Ok(self.manifest().await)
    }

    async fn amend(&self, conditions: &[Condition], changes: &[Update]) -> bool {
        let (conditions, changes, flaw) = (conditions.to_vec(), changes.to_vec(), self.server.flaw);
        let is_met = move |state: &State| conditions.iter().all(|it| holds(&state.manifest, it, flaw));
        if changes.is_empty() && flaw == Some(Flaw::TrustsReads) {
            return self.read(is_met).await;
        }
        self.write(move |state| {
            let is_met = is_met(state);
            if is_met {
                let manifest = Arc::make_mut(&mut state.manifest);
                changes.iter().for_each(|it| change(manifest, it.clone()));
            }
            is_met
        })
        .await
    }
}

impl Client {
    fn portions(&self, wanted: Option<Vec<StorageKey>>) -> Portions<'_> {
        let next = move |after: Option<StorageKey>| {
            let wanted = wanted.clone();
            self.read(move |state| {
                let is_next = |key| Some(key) > after && wanted.as_ref().is_none_or(|wanted| wanted.contains(&key));
                let next = state.records.values().filter(|(record, _)| is_next(record.key)).take(RECORDS_AT_ONCE);
                let (records, batches): (Vec<_>, _) =
                    next.map(|(record, batch)| (Record::clone(record), *batch)).unzip();
                let last = records.last()?.key;
                Some((Ok(Portion { records, batches }), Some(last)))
            })
        };
        stream::unfold(None, next).boxed()
    }
}

#[async_trait]
impl Records for Client {
    async fn insert(&self, records: &[&Record], batch: BatchId) -> Vec<Outcome> {
        let waiting = Arc::new(());
        let insert = |record: Arc<Record>| {
            let waiting = Arc::downgrade(&waiting);
            self.write(move |state| {
                // An erasure cannot reach an attempt that lands after its sender has given it up, as the manual says.
                let is_out_of_reach = waiting.strong_count() == 0 && state.remembered.contains(&record.key);
                if is_out_of_reach || state.records.contains_key(&record.key) {
                    return Outcome::Duplicate;
                }
                Arc::make_mut(&mut state.records).insert(record.key, (record.clone(), Some(batch)));
                Outcome::Inserted
            })
        };
        let records: Vec<_> = records.iter().map(|&record| Arc::new(record.clone())).collect();
        join_all(records.into_iter().map(insert)).await
    }

    fn all<'a>(&'a self, _: &'a Progress) -> Portions<'a> {
        self.portions(None)
    }

    fn these(&self, keys: &[StorageKey]) -> Portions<'_> {
        self.portions(Some(keys.into()))
    }

    async fn fill_bodies(&self, _: &mut [Record]) -> Result<(), Fault> {
        Ok(())
    }

    async fn move_bodies(&self, _: &mut [Record]) -> Result<Vec<BlobRange>, Fault> {
        Ok(Vec::new())
    }

    fn check_way_to_bodies(&self) -> Result<(), Fault> {
        Ok(())
    }

    async fn blank(&self, _: Vec<BlobRange>) -> Result<(), Fault> {
        Ok(())
    }

    async fn size_of_the_rest(&self) -> Result<u64, Fault> {
        Ok(0)
    }

    async fn delete(&self, keys: &[StorageKey], _: Ticks) {
        join_all(keys.iter().map(|&key| self.write(move |state| drop(Arc::make_mut(&mut state.records).remove(&key)))))
            .await;
    }

    async fn discard(&self, keys: &[StorageKey], batch: BatchId) {
        let discard = |&key| {
            self.write(move |state| {
                if owner(state, &key) == Some(Some(batch)) {
                    Arc::make_mut(&mut state.records).remove(&key);
                }
            })
        };
        // They come from a hash set, whose order the seed does not fix.
        join_all(BTreeSet::from_iter(keys).into_iter().map(discard)).await;
    }

    async fn drop_other_indexes(&self) -> Result<(), Fault> {
        Ok(())
    }
}

#[async_trait]
impl SplitStore for PagesInMemory {
    async fn splits(&self) -> Vec<String> {
        self.0.lock().unwrap().keys().cloned().collect()
    }

    async fn delete(&self, split: &str) {
        self.0.lock().unwrap().remove(split);
    }
}
