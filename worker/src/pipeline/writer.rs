//! Makes a batch durable, and sends what follows from it.

use std::sync::Arc;

use uuid::Uuid;

use crate::{
    message::{
        Audit, Entry, QueueMessage,
        failed_import::{FailedImport, Unusable},
        fields::Fields,
        record::Keeping,
        saga_update::Snapshot,
        time::Ticks,
    },
    monitor::Monitor,
    outbox::Outbox,
    storage::Storage,
    store::Outcome,
};

/// Stores entries, each in the place for its kind.
#[derive(Clone)]
pub struct Writer {
    /// Where they go.
    pub storage: Storage,
    /// Absent if the worker has no broker.
    pub outbox: Option<Arc<Outbox>>,
    /// Where to report.
    pub monitor: Arc<Monitor>,
}

impl Writer {
    /// Returns only when every entry is durable, however long storage is down. Gives the ids of the failed imports.
    pub async fn write(&self, mut entries: Vec<Entry>) -> Vec<Uuid> {
        self.leave_out_unwanted(&mut entries).await;
        let mut discarded = Vec::new();
        let (mut audits, mut sagas, mut failures) = (Vec::with_capacity(entries.len()), Vec::new(), Vec::new());
        for entry in entries {
            match entry {
                Entry::Audit(audit) if audit.record.is_discarded() => discarded.push(audit),
                Entry::Audit(audit) => audits.push(audit),
                Entry::Saga(snapshot, message) => sagas.push((snapshot, message)),
                Entry::Failed(failure) => failures.push(failure),
            }
        }
        self.storage.prepare_to_write().await;
        let (refused_audits, refused_sagas) = tokio::join!(self.write_audits(&audits), self.write_sagas(&sagas));
        failures.extend(refused_audits.into_iter().chain(refused_sagas));
        self.storage.store.set_aside(&failures).await;
        if let Some(outbox) = self.outbox.as_ref().filter(|_| !discarded.is_empty()) {
            outbox.follow_up(&Vec::from_iter(discarded.iter().map(|audit| (audit, Fields::of(&audit.record))))).await;
        }
        for FailedImport { id, unusable, .. } in &failures {
            self.monitor.metrics.failed_imports.with_label_values(&[unusable.reason()]).inc();
            tracing::warn!(%id, reason = unusable.reason(), "set a message aside as a failed import: {unusable}");
        }
        failures.iter().map(|failure| failure.id).collect()
    }

    /// The same for entries that have not come through the stages, whose bodies have yet to go where `keeping` says.
    pub(crate) async fn write_with_bodies(&self, mut entries: Vec<Entry>, keeping: &Keeping) -> Vec<Uuid> {
        if keeping.bodies.object_storage().is_some() {
            self.upload_bodies(entries.iter_mut().filter_map(Entry::record_mut).collect()).await;
        }
        self.write(entries).await
    }

    /// Returns those that the database cannot hold.
    async fn write_audits(&self, audits: &[Audit]) -> Vec<FailedImport> {
        let Some(last_expiry) = audits.iter().map(|audit| audit.record.expires_at).max() else { return Vec::new() };
        self.storage.coverage.note(last_expiry).await;
        self.storage.note_blob_bodies(audits).await;
        let derived: Vec<_> = audits.iter().map(|audit| (&audit.record, Fields::of(&audit.record))).collect();
        let outcomes = self.storage.engine.write(&derived).await;

        let (mut stored, mut refused) = (Vec::with_capacity(audits.len()), Vec::new());
        for ((audit, (_, fields)), outcome) in audits.iter().zip(derived).zip(outcomes) {
            for header in &fields.unreadable {
                self.monitor.metrics.unreadable_headers.with_label_values(&[header]).inc();
            }
            match self.count(outcome, || audit.message()) {
                None => stored.push((audit, fields)),
                Some(failure) => refused.push(failure),
            }
        }
        if let Some(outbox) = &self.outbox {
            outbox.follow_up(&stored).await;
        }
        refused
    }

    async fn write_sagas(&self, sagas: &[(Snapshot, QueueMessage)]) -> Vec<FailedImport> {
        let outcomes = self.storage.store.put_snapshots(sagas.iter().map(|(snapshot, _)| snapshot).collect()).await;
        sagas
            .iter()
            .zip(outcomes)
            .filter_map(|((_, message), outcome)| self.count(outcome, || message.clone()))
            .collect()
    }

    /// Counts what was stored, and makes a failed import of what was not.
    fn count(&self, outcome: Outcome, message: impl FnOnce() -> QueueMessage) -> Option<FailedImport> {
        match outcome {
            Outcome::Inserted => {}
            Outcome::Duplicate => self.monitor.metrics.duplicate_messages.inc(),
            Outcome::Refused(cause) => {
                return Some(FailedImport::new(message(), Unusable::Unstorable(cause), Ticks::now()));
            }
        }
        self.monitor.metrics.messages_stored.inc();
        None
    }
}
