//! Stores records, commits them, and hands their rows to the indexer.

use std::collections::{HashMap, HashSet};

use auditorium_split::{Key, Row};
use futures::TryStreamExt;

use super::{
    SplitEngine,
    background::SessionState,
    ledger::{
        BatchId,
        journal::{self, AssignedBatch, CommitRequest},
    },
    row::row_of,
};
use crate::{
    lock,
    message::{fields::Fields, ids::StorageKey, record::Record, time::Ticks},
    monitor::{Component, Fault},
    store::Outcome,
};

impl SplitEngine {
    pub(super) async fn write_batch(&self, records: &[(&Record, Fields<'_>)]) -> Vec<Outcome> {
        self.await_sealing().await;
        let (batch, session) = (BatchId::new(), self.session_state(0).await.session.clone());
        let expires_at = records.iter().map(|(record, _)| record.expires_at).max().unwrap_or_default();
        let mut keys: Vec<_> = records.iter().map(|(record, _)| record.key).collect();
        keys.sort_unstable();
        keys.dedup();
        self.commits.announce(batch, &session.id, &keys, expires_at).await;
        let bare: Vec<_> = records.iter().map(|(record, _)| *record).collect();
        let outcomes = self.records.insert(&bare, batch).await;

        let with = |wanted| {
            records.iter().zip(&outcomes).filter(move |(_, outcome)| **outcome == wanted).map(|(record, _)| record)
        };
        let inserted: HashMap<_, _> =
            with(Outcome::Inserted).map(|(record, fields)| (record.key, (record, fields))).collect();
        let request = CommitRequest {
            batch,
            own: inserted.keys().copied().collect(),
            others: with(Outcome::Duplicate).map(|(record, _)| record.key).collect(),
            expires_at,
            takes_foreign: false,
        };
        // The insert may have waited out an outage, and the session may have ended meanwhile.
        let state = self.session_state(0).await;
        let assigned = journal::commit(&*self.commits, &state.session, request).await;
        lock(&self.settled).push(batch);
        let mut late = HashSet::new();
        for AssignedBatch { batch, keys } in assigned {
            // The first copy stands, so the row of a duplicate is made from what is stored.
            let earlier: Vec<_> = keys.iter().copied().filter(|key| !inserted.contains_key(key)).collect();
            let mut rows = self.monitor.insist(Component::Database, || self.reread(&earlier)).await;
            let fresh = keys.iter().filter_map(|key| inserted.get(key));
            rows.extend(fresh.map(|(record, fields)| row_of(record, fields, self.indexed())));
            late.extend(self.hand_to_indexer(&state, batch, rows).await);
        }
        let judge =
            |(record, outcome): (&Record, _)| if late.contains(&record.key.0) { Outcome::Duplicate } else { outcome };
        bare.into_iter().zip(outcomes).map(judge).collect()
    }

    /// Sees to it that these stored records are in a committed batch. With `takes_foreign`, those of other engines too.
    pub(super) async fn commit_stored(
        &self,
        state: &SessionState,
        keys: Vec<StorageKey>,
        takes_foreign: bool,
    ) -> Result<(), Fault> {
        let request = CommitRequest {
            batch: BatchId::new(),
            own: Vec::new(),
            others: keys,
            expires_at: Ticks::now(),
            takes_foreign,
        };
        let assigned = journal::commit(&*self.ledger, &state.session, request).await;
        for AssignedBatch { batch, keys } in assigned {
            // Only now: a record that was read before it was confirmed may have given way to another copy.
            let rows = self.reread(&keys).await?;
            self.hand_to_indexer(state, batch, rows).await;
        }
        Ok(())
    }

    /// Leaves out the late duplicates, whose first copies are sealed or erased, and deletes them. Returns their keys.
    pub(super) async fn hand_to_indexer(
        &self,
        state: &SessionState,
        batch: BatchId,
        mut rows: Vec<Row>,
    ) -> HashSet<Key> {
        let (catalogue, keys) = (lock(&state.catalogue).clone(), Vec::from_iter(rows.iter().map(|row| row.key)));
        let mut late = self.sealed_among(catalogue, &keys).await;
        late.extend(self.erased_among(state, &keys).await);
        if !late.is_empty() && !crate::sabotage::is_on("index-late-duplicates") {
            rows.retain(|row| !late.contains(&row.key));
            self.records.discard(&late.iter().copied().map(StorageKey).collect::<Vec<_>>(), batch).await;
        }
        self.inbox.put(&state.session, batch, rows).await;
        late
    }

    /// The rows of stored records.
    pub(super) async fn reread(&self, keys: &[StorageKey]) -> Result<Vec<Row>, Fault> {
        let (mut rows, mut portions) = (Vec::new(), self.records.these(keys));
        while rows.len() < keys.len()
            && let Some(portion) = portions.try_next().await?
        {
            rows.extend(portion.records.iter().map(|record| row_of(record, &Fields::of(record), self.indexed())));
        }
        Ok(rows)
    }
}
