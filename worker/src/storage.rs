//! Everything that holds messages, opened together.

use std::sync::Arc;

use crate::{
    monitor::{Fault, Monitor},
    search::{Engine, database::DatabaseEngine},
    settings::Settings,
    store::Store,
};

/// The database and the search engine on top of it.
#[derive(Clone)]
pub struct Storage {
    /// The database.
    pub store: Store,
    /// Stores and finds records.
    pub engine: Arc<dyn Engine>,
}

impl Storage {
    /// Connects, and creates whatever is missing.
    pub async fn open(settings: &Settings, monitor: &Arc<Monitor>) -> Result<Self, Fault> {
        let store = Store::connect(&settings.database, monitor.clone()).await?;
        store.set_up().await?;
        let engine = Arc::new(DatabaseEngine(store.clone()));
        engine.set_up().await?;
        Ok(Self { store, engine })
    }
}
