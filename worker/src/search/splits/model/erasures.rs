//! Erasures in the model: what is stored of them, and someone who asks for them.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use auditorium_split::Value;
use futures::future::join_all;
use tokio::time::sleep;

use super::{
    World,
    server::{Client, State, millis},
};
use crate::{
    message::{ids::StorageKey, time::Ticks},
    monitor::Fault,
    search::{
        Engine, Position, Query, Sort,
        splits::{erasures::Erasures, records::Records},
    },
    store::revisions::Revision,
};

#[async_trait]
impl Erasures for Client {
    async fn look_for_new(&self) -> Result<(), Fault> {
        self.known_erasures.fetch_max(self.read(|state| state.chosen.len()).await, Relaxed);
        Ok(())
    }

    async fn chosen_by(&self, number: i64) -> Result<Vec<(i64, StorageKey)>, Fault> {
        Ok(self.read(|state| state.chosen.get(&number).cloned().unwrap_or_default()).await)
    }

    async fn remember(&self, number: i64) -> Result<(), Fault> {
        let remember = |(_, key)| self.write(move |state| _ = Arc::make_mut(&mut state.remembered).insert(key));
        join_all(self.chosen_by(number).await?.into_iter().map(remember)).await;
        Ok(())
    }

    /// It misses those of every erasure that it has not learnt of, which is the worst that can happen.
    async fn remembered_among(&self, keys: &[StorageKey]) -> Vec<StorageKey> {
        let among = |state: &State| {
            let known = state.chosen.values().take(self.known_erasures.load(Relaxed)).flatten().map(|(_, key)| *key);
            known.filter(|key| keys.contains(key) && state.remembered.contains(key)).collect()
        };
        self.read(among).await
    }

    async fn delete(&self, keys: &[StorageKey]) -> Result<(), Fault> {
        Records::delete(self, keys, Ticks::MAX).await;
        Ok(())
    }
}

impl World {
    /// Erases a few of the messages that can be found, twice, and does not wait for the first to be done.
    pub(super) async fn erase(&self) {
        let (engine, client) = (self.engine(0), Client::new(self.server.clone()));
        for number in 1..=2 {
            sleep(millis(0..60_000)).await;
            let mut chosen = Vec::new();
            while chosen.is_empty() && !self.server.is_calm() {
                sleep(Duration::from_secs(5)).await;
                let query = Query { sort: Sort::ProcessedAt, limit: 100, ..Query::default() };
                let found = engine.positions(&query).await.map(|found| found.page).unwrap_or_default();
                // Only what is indexed for good, as a rollback could put another copy in the place of the rest.
                let indexed = self.indexed.lock().unwrap().clone();
                for Position { value, key } in found.into_iter().filter(|_| fastrand::u8(..4) == 0) {
                    let Value::Number(time) = value else { unreachable!() };
                    chosen.extend(indexed.get(&StorageKey(key)).map(|key| (time, *key)));
                }
            }
            let again: Vec<_> = chosen.iter().map(|(_, key)| key.0[0]).collect();
            client.write(move |state| drop(Arc::make_mut(&mut state.chosen).insert(number, chosen.clone()))).await;
            engine.begin_revision(&Revision { number, ..Revision::default() }).await.unwrap();
            for _ in 0..4 {
                self.queue.lock().unwrap().extend(&again);
                sleep(millis(0..15_000)).await;
            }
        }
    }
}
