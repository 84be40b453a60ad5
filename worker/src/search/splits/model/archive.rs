//! The archive in the model: the catalogue in its database, and an object store that stalls and fails.

use std::{
    collections::BTreeMap,
    io,
    ops::{Range, RangeInclusive},
    sync::Arc,
};

use async_trait::async_trait;
use auditorium_split::ObjectReader;
use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::time::sleep;

use super::server::Client;
use crate::{
    message::time::Ticks,
    monitor::{Fault, Reason},
    search::splits::{archive::Archive, ledger::SegmentEntry},
};

const ENTRIES_AT_ONCE: usize = 12;

impl Client {
    fn outage(&self) -> Result<(), Fault> {
        let is_down = !self.server.is_calm() && fastrand::u8(..15) == 0;
        if is_down { Err(Fault::new(Reason::Unreachable, "the object store is down")) } else { Ok(()) }
    }
}

impl ObjectReader for Client {
    fn read(&self, place: &str, object: String, range: Range<u64>) -> BoxFuture<'static, io::Result<Bytes>> {
        match self.outage() {
            Ok(()) => self.server.objects.read(place, object, range),
            Err(fault) => Box::pin(async { Err(io::Error::other(fault)) }),
        }
    }
}

#[async_trait]
impl Archive for Client {
    fn is_enabled(&self) -> bool {
        self.server.seals
    }

    fn place(&self) -> String {
        "memory".into()
    }

    /// It may fail either before or after it has taken effect.
    async fn put(&self, session: &str, _: &str, object: &str, content: Bytes, _: Ticks) -> Result<(), Fault> {
        sleep(self.server.delay()).await;
        self.outage()?;
        self.server.writers.lock().unwrap().insert(object.rsplit_once('/').unwrap().0.into(), session.into());
        self.server.objects.0.lock().unwrap().insert(object.into(), content);
        self.outage()
    }

    /// At once, which is the worst that can happen.
    async fn release(&self, segment: &str, _: Ticks) {
        sleep(self.server.delay()).await;
        self.server.objects.0.lock().unwrap().retain(|object, _| !object.starts_with(segment));
        self.server.writers.lock().unwrap().remove(segment);
    }

    async fn writers(&self) -> Result<BTreeMap<String, String>, Fault> {
        sleep(self.server.delay()).await;
        Ok(self.server.writers.lock().unwrap().clone())
    }

    async fn released_bytes(&self) -> Result<u64, Fault> {
        Ok(0)
    }

    async fn purge(&self) -> Result<(), Fault> {
        self.outage()
    }

    async fn sweep(&self, _: Ticks) -> Result<(), Fault> {
        Ok(())
    }

    async fn enter(&self, entry: &SegmentEntry) {
        let new = entry.clone();
        let insert = move |catalogue: &mut Arc<BTreeMap<_, _>>| {
            Arc::make_mut(catalogue).entry(new.number).or_insert(new.clone());
        };
        self.write(move |state| insert(&mut state.catalogue)).await;
        for &number in &entry.replaces {
            self.write(move |state| {
                _ = Arc::make_mut(&mut state.catalogue).entry(number).and_modify(|it| it.segment = None)
            })
            .await;
        }
    }

    async fn entries(&self, numbers: RangeInclusive<i64>) -> Result<Vec<SegmentEntry>, Fault> {
        let first_few = |state: &super::State| {
            state.catalogue.range(numbers).take(ENTRIES_AT_ONCE).map(|(_, it)| it.clone()).collect()
        };
        Ok(Client::read(self, first_few).await)
    }
}
