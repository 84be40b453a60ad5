//! Finds what a running worker would report of its storage, and writes nothing.

use std::{collections::BTreeSet, time::Duration};

use auditorium_contract::choice::SearchEngine;
use mongodb::bson::doc;

use super::{StorageSettings, blob_bodies::BlobBodies, ownership::shared_with};
use crate::{
    monitor::{Component, Fault, Reason},
    search::{self, coverage::Coverage},
    store::{Store, collection::MESSAGES, workers::RunningWorker},
};

const SEARCH_TIME: Duration = Duration::from_secs(8);

/// A database that has been set up. Each method gives a finding or a fault.
pub(crate) struct Inspection<'a> {
    pub store: &'a Store,
    pub settings: StorageSettings<'a>,
}

impl Inspection<'_> {
    pub async fn expiry(&self) -> Result<String, Fault> {
        let without = self.store.collections_without_expiry().await?.join(" and ");
        let message = format!("nothing expires in {without}, as the TTL index is missing; run audit-worker --setup");
        without.is_empty().then(|| "the TTL indexes exist".into()).ok_or_else(|| Fault::new(Reason::Error, message))
    }

    pub async fn search(&self) -> Result<String, Fault> {
        let (store, engine) = (self.store, search::database::writes_as(self.store, self.settings.search.engine));
        let mut gap = Coverage::new(store.clone(), engine).gap().await?;
        if gap.is_none() && engine == SearchEngine::Worker && self.has_records().await? {
            gap = search::splits::gap(store).await?;
        }
        gap.map_or_else(|| Ok(format!("SearchEngine={engine} is not known to miss any message")), Err)
    }

    pub async fn ownership(&self) -> Result<String, Fault> {
        let own = self.settings.instance_id;
        let others = self.store.running_workers(|worker| worker.instance != own).await?;
        shared_with(own, &others).map_or_else(|| Ok(format!("no instance but {own} uses the database")), Err)
    }

    /// For a worker that has no way to Blob storage.
    pub async fn bodies(&self) -> Result<String, Fault> {
        if !self.has_records().await? {
            return Ok("none is in Blob storage or S3".into());
        }
        match BlobBodies::new(self.store.clone()).inspect(SEARCH_TIME).await? {
            (Some(fault), _) => Err(fault),
            (None, true) => Ok("none is in Blob storage or S3".into()),
            (None, false) => {
                Ok("none was found in Blob storage or S3 so far; a running worker searches the rest".into())
            }
        }
    }

    /// What only a running worker can know, such as writes that fail or queries that were refused.
    pub async fn running_workers(&self) -> Result<String, Fault> {
        // These are inspected afresh, whereas a worker's finding is some seconds old.
        let inspected = [Component::Search, Component::Ownership, Component::BodyReading].map(|it| it.to_string());
        let troubles = |worker: &RunningWorker| -> Vec<_> {
            let troubles = worker.troubles.iter().filter(|(component, _)| !inspected.contains(component));
            troubles.map(|(component, message)| format!("{component}: {message}")).collect()
        };
        let is_troubled =
            |worker: &RunningWorker| worker.instance == self.settings.instance_id && !troubles(worker).is_empty();
        let reported: BTreeSet<_> = self.store.running_workers(is_troubled).await?.iter().flat_map(troubles).collect();
        match reported.is_empty() {
            true => Ok("none reports other trouble".into()),
            false => Err(Fault::new(Reason::Error, Vec::from_iter(reported).join(" | "))),
        }
    }

    async fn has_records(&self) -> Result<bool, Fault> {
        let messages = self.store.raw(MESSAGES);
        let has_documents = self.store.attempt(messages.find_one(doc! {}).projection(doc! {"_id": 1})).await?.is_some();
        Ok(has_documents || search::splits::sealed_messages(self.store).await? > 0)
    }
}
