//! The *places* that segments are kept in. Each segment names its own, so that it stays readable after a change.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex},
};

use auditorium_contract::choice::ArchiveType;
use bytes::Bytes;

use super::{database, page_reader::PageReader};
use crate::{
    lock,
    message::time::Ticks,
    monitor::{Fault, Reason},
    objects::{ArchiveSettings, Objects},
    store::Store,
};

/// The name of one place. The others are a type, a slash and a container, such as `S3/audit`.
pub const DATABASE: &str = "Database";

pub struct Places {
    store: Store,
    pages: PageReader,
    /// Without them, there is only the database.
    settings: Option<ArchiveSettings>,
    opened: Mutex<HashMap<String, Arc<dyn Objects>>>,
}

impl Places {
    pub fn new(store: Store, settings: Option<ArchiveSettings>) -> Self {
        Self { pages: PageReader::start(store.clone()), store, settings, opened: Mutex::default() }
    }

    /// Where new segments go.
    pub fn current(&self) -> String {
        let outside = self.settings.as_ref().filter(|settings| settings.kind != ArchiveType::Database);
        outside.map_or_else(|| DATABASE.into(), |settings| format!("{}/{}", settings.kind, settings.container))
    }

    /// `None` for the database.
    fn open(&self, place: &str) -> Result<Option<Arc<dyn Objects>>, Fault> {
        let Some((kind, container)) = place.split_once('/') else { return Ok(None) };
        let mut opened = lock(&self.opened);
        if !opened.contains_key(place) {
            let unknown =
                || Fault::new(Reason::Error, format_args!("this worker has no way to the segments in {place}"));
            let (settings, kind) = self.settings.as_ref().zip(kind.parse().ok()).ok_or_else(unknown)?;
            opened.insert(place.into(), settings.open(kind, container, self.store.monitor())?);
        }
        Ok(opened.get(place).cloned())
    }

    pub async fn put(&self, place: &str, object: &str, content: Bytes, last_chance: Ticks) -> Result<(), Fault> {
        match self.open(place)? {
            Some(objects) => objects.put(object, content).await,
            None => database::put(&self.store, object, &content, last_chance).await,
        }
    }

    pub async fn get(&self, place: &str, object: &str, range: Range<u64>) -> Result<Option<Bytes>, Fault> {
        match self.open(place)? {
            Some(objects) => objects.get(object, range).await,
            None => self.pages.get(object, range).await.map(Some),
        }
    }

    pub async fn delete(&self, place: &str, object: &str) -> Result<(), Fault> {
        match self.open(place)? {
            Some(objects) => objects.delete(object).await,
            None => database::delete(&self.store, object).await,
        }
    }
}
