//! Carries out a query's tests for the index, on the query's own thread.

use std::{io, sync::Arc};

use async_trait::async_trait;
use auditorium_split::{Judge, Key, Labels};
use tokio::runtime::Handle;

use super::{archive::CatalogueCache, compiling::Test, ledger::Ledger, sealed};
use crate::{
    message::{fields::Fields, ids::StorageKey, record::Record},
    monitor::Fault,
    search::{
        Sealed,
        fetching::{Fetcher, Segments},
        labels,
        rereading::RecordSource,
    },
    store::Deadline,
};

/// A slow pod still reads and checks so many, which is what decides whether a query is refused.
const RECORDS_A_SECOND: f64 = 20_000.0;

pub struct RecordJudge {
    pub tests: Vec<Test>,
    pub source: RecordSource,
    pub ledger: Arc<dyn Ledger>,
    pub catalogue: Arc<CatalogueCache>,
    pub deadline: Deadline,
    pub runtime: Handle,
}

impl RecordJudge {
    fn read<T: Send>(
        &self,
        keys: &[Key],
        with_bodies: bool,
        answer: impl Fn(&Record) -> Option<T> + Sync,
    ) -> io::Result<Vec<T>> {
        let RecordSource { store, blobs, .. } = &self.source;
        let fetcher = Fetcher { store, blobs: blobs.as_deref(), segments: self, with_bodies, deadline: self.deadline };
        let (keys, mut answers) = (Vec::from_iter(keys.iter().copied().map(StorageKey)), Vec::new());
        let mut take = |record: Record| {
            answers.extend(answer(&record));
            true
        };
        self.runtime.block_on(fetcher.each(&keys, &mut take)).map_err(io::Error::other)?;
        Ok(answers)
    }
}

#[async_trait]
impl Segments for RecordJudge {
    async fn sealed(&self, keys: &[StorageKey], as_of_now: Option<Deadline>) -> Result<Option<Sealed>, Fault> {
        sealed::look_up(&self.catalogue, &*self.ledger, keys, as_of_now).await
    }
}

impl Judge for RecordJudge {
    fn accepts(&self, test: usize, value: &str) -> bool {
        self.tests.get(test).is_some_and(|test| test.accepts(value))
    }

    fn passing(&self, test: usize, keys: &[Key]) -> io::Result<Vec<Key>> {
        let Some(Test::Record(check)) = self.tests.get(test) else { return Ok(Vec::new()) };
        self.read(keys, check.needs_body(), |record| check.is_passed_by(record).then_some(record.key.0))
    }

    fn labels(&self, keys: &[Key]) -> io::Result<Vec<(Key, Labels)>> {
        self.read(keys, false, |record| Some((record.key.0, labels::of(record, &Fields::of(record)))))
    }

    fn most_records(&self) -> u64 {
        (self.deadline.left().as_secs_f64() * RECORDS_A_SECOND) as u64
    }
}
