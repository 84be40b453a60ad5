//! Set-up. It can be repeated, and several workers can run it at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use futures::TryStreamExt;
use mongodb::{
    bson::{Document, doc},
    options::CreateCollectionOptions,
};

use super::{
    Store,
    collection::{FAILED_IMPORTS, MESSAGES, SAGA_CHANGES},
    document::EXPIRES_AT,
    error::{NAMESPACE_EXISTS, NAMESPACE_NOT_FOUND, code_of, is_refusal},
};
use crate::{lock, monitor::Fault};

/// The collections that set-up has asked for, each with the names of its indexes.
#[derive(Default)]
pub(super) struct Wanted(Mutex<BTreeMap<String, BTreeSet<String>>>);

/// An index, as `createIndexes` takes it.
pub struct Index(Document);

impl Index {
    /// An index called `name` over `keys`.
    pub fn new(name: &str, keys: Document) -> Self {
        // Amazon DocumentDB would otherwise lock the collection while it builds.
        Self(doc! {"name": name, "key": keys, "background": true})
    }

    /// The index that deletes documents once they have expired.
    pub fn expiry() -> Self {
        Self::new("expiry", doc! {EXPIRES_AT.as_str(): 1}).with(doc! {"expireAfterSeconds": 0})
    }

    /// Adds options.
    pub fn with(mut self, options: Document) -> Self {
        self.0.extend(options);
        self
    }

    pub(super) fn name(&self) -> &str {
        self.0.get_str("name").unwrap_or_default()
    }

    pub(super) fn keys(&self) -> Document {
        self.0.get_document("key").cloned().unwrap_or_default()
    }
}

impl Store {
    /// Checks the format, and creates what is missing.
    pub async fn set_up(&self) -> Result<(), Fault> {
        self.set_up_format().await?;
        self.ensure(MESSAGES, &[Index::expiry()]).await?;
        self.ensure(SAGA_CHANGES, &[Index::expiry()]).await?;
        self.ensure(FAILED_IMPORTS, &[Index::new("age", doc! {"failed_at": 1, "_id": 1})]).await
    }

    /// Creates a collection and its indexes, if they are missing. The database compresses it as well as it can.
    pub async fn ensure(&self, collection: &str, indexes: &[Index]) -> Result<(), Fault> {
        self.ensure_with(self.capabilities().compression.clone(), collection, indexes).await
    }

    /// The same, with these storage options.
    pub async fn ensure_with(
        &self,
        compression: Option<Document>,
        collection: &str,
        indexes: &[Index],
    ) -> Result<(), Fault> {
        let names = indexes.iter().map(|index| index.name().to_owned());
        lock(&self.wanted.0).entry(collection.into()).or_default().extend(names);
        let existing = self.index_names(collection).await?;
        if existing.is_empty() {
            self.create(collection, compression).await?;
        }
        // Until it has its indexes, an earlier attempt may have stopped just after creating it.
        if existing.len() <= 1 {
            self.shard(collection).await?;
        }
        for index in indexes {
            if !existing.iter().any(|name| name == index.name()) {
                let command = doc! {"createIndexes": collection, "indexes": [&index.0]};
                self.attempt(self.database.run_command(command)).await?;
            }
        }
        Ok(())
    }

    /// Whether every collection that set-up has asked for is still there. It takes one command.
    pub(crate) async fn has_collections(&self) -> Result<bool, Fault> {
        let existing = self.attempt(self.database.list_collection_names()).await?;
        Ok(lock(&self.wanted.0).keys().all(|collection| existing.contains(collection)))
    }

    /// The collections that lack an index which set-up has asked for, or do not exist.
    pub(crate) async fn incomplete_collections(&self) -> Result<Vec<String>, Fault> {
        let (wanted, mut incomplete) = (lock(&self.wanted.0).clone(), Vec::new());
        for (collection, indexes) in wanted {
            let existing = self.index_names(&collection).await?;
            if existing.is_empty() || indexes.iter().any(|index| !existing.contains(index)) {
                incomplete.push(collection);
            }
        }
        Ok(incomplete)
    }

    /// The collections of messages and saga changes that exist, and from which nothing is ever deleted.
    pub(crate) async fn collections_without_expiry(&self) -> Result<Vec<&'static str>, Fault> {
        let mut without = Vec::new();
        for collection in [MESSAGES, SAGA_CHANGES] {
            let existing = self.index_names(collection).await?;
            if !existing.is_empty() && !existing.iter().any(|name| name == Index::expiry().name()) {
                without.push(collection);
            }
        }
        Ok(without)
    }

    /// Drops those of these indexes that exist.
    pub async fn drop_indexes(&self, collection: &str, names: &[&str]) -> Result<(), Fault> {
        for name in self.index_names(collection).await?.iter().filter(|name| names.contains(&name.as_str())) {
            self.attempt(self.raw(collection).drop_index(name)).await?;
        }
        Ok(())
    }

    /// Compressed, unless this edition turns out to refuse storage options.
    async fn create(&self, collection: &str, compression: Option<Document>) -> Result<(), Fault> {
        let create = async |compression| {
            let options = CreateCollectionOptions::builder().storage_engine(compression).build();
            let created =
                self.within_deadline(self.database.create_collection(collection).with_options(options)).await?;
            Ok::<_, Fault>(created.err().filter(|error| code_of(error) != Some(NAMESPACE_EXISTS)))
        };
        let mut failure = create(compression).await?;
        if failure.as_ref().is_some_and(is_refusal) {
            failure = create(None).await?;
        }
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    /// None if the collection does not exist. Products add fields to a listing, so only the names are compared.
    async fn index_names(&self, collection: &str) -> Result<Vec<String>, Fault> {
        let list =
            async { self.database.run_cursor_command(doc! {"listIndexes": collection}).await?.try_collect().await };
        let indexes: Vec<Document> = match self.within_deadline(list).await? {
            Err(error) if code_of(&error) == Some(NAMESPACE_NOT_FOUND) => Vec::new(),
            listed => listed?,
        };
        Ok(indexes.iter().filter_map(|index| index.get_str("name").ok().map(str::to_owned)).collect())
    }
}
