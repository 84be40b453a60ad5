//! Erases records and applies a retention, by changing their documents.

use super::DatabaseEngine;
use crate::{
    message::{record::Record, time::Ticks},
    monitor::Fault,
    search::{rereading::Progress, retention::Application},
    store::revisions::Revision,
    timing::ROUND,
};

/// Every worker learns of an erasure within a round, and may have been writing a copy until then.
const ROUNDS_UNTIL_KNOWN: u32 = 3;

impl DatabaseEngine {
    /// Returns whether no copy can be left.
    pub(super) async fn erase(&self, erasure: &Revision) -> Result<bool, Fault> {
        let (store, began) = (&self.source.store, Ticks::now());
        store.remember_chosen(erasure.number).await?;
        let keys: Vec<_> = store.chosen_by(erasure.number).await?.into_iter().map(|(_, key)| key).collect();
        self.source.erase(&keys).await?;
        Ok(began > Ticks::new(erasure.accepted_at).after(*ROUND * ROUNDS_UNTIL_KNOWN))
    }

    pub(super) async fn apply(&self, application: &Application) -> Result<(), Fault> {
        let (source, progress) = (self.source.without_bodies(), Progress::default());
        let mut reader = source.all(&progress);
        while let Some(portion) = reader.next().await? {
            let (mut due, mut changed) = (Vec::new(), Vec::new());
            for record in portion.records {
                match application.expiry_of(&record, Ticks::now()) {
                    None => due.push(record.key),
                    Some(expires_at) if expires_at == record.expires_at => {}
                    Some(expires_at) => changed.push(Record { expires_at, ..record }),
                }
            }
            source.erase(&due).await?;
            source.store_expiries(changed).await?;
        }
        Ok(())
    }
}
