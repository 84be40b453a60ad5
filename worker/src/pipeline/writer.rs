//! Makes a batch durable.

use std::sync::Arc;

use crate::{
    message::{
        Entry, QueueMessage,
        failed_import::{FailedImport, Unusable},
        fields::Fields,
        record::Record,
        time::Ticks,
    },
    monitor::Monitor,
    storage::Storage,
    store::Outcome,
};

/// Stores entries, each in the place for its kind.
pub struct Writer {
    /// Where they go.
    pub storage: Storage,
    /// Where to report.
    pub monitor: Arc<Monitor>,
}

impl Writer {
    /// Returns only when every entry is durable, however long storage is down.
    pub async fn write(&self, entries: Vec<Entry>) {
        let (mut records, mut failures) = (Vec::with_capacity(entries.len()), Vec::new());
        for entry in entries {
            match entry {
                Entry::Record(record) => records.push(record),
                Entry::Failed(failure) => failures.push(failure),
            }
        }
        failures.extend(self.write_records(&records).await);
        self.storage.store.set_aside(&failures).await;
        for FailedImport { id, unusable, .. } in &failures {
            self.monitor.metrics.failed_imports.with_label_values(&[unusable.reason()]).inc();
            tracing::warn!(%id, reason = unusable.reason(), "set a message aside as a failed import: {unusable}");
        }
    }

    /// Returns those that the database cannot hold.
    async fn write_records(&self, records: &[Record]) -> Vec<FailedImport> {
        let metrics = &self.monitor.metrics;
        let derived: Vec<_> = records.iter().map(|record| (record, Fields::of(record))).collect();
        let Some(last_expiry) = records.iter().map(|record| record.expires_at).max() else { return Vec::new() };
        self.storage.coverage.note(last_expiry).await;
        let outcomes = self.storage.engine.write(&derived).await;
        let mut refused = Vec::new();
        for ((record, fields), outcome) in derived.iter().zip(outcomes) {
            match outcome {
                Outcome::Inserted => {}
                Outcome::Duplicate => metrics.duplicate_messages.inc(),
                Outcome::Refused(cause) => {
                    let message = QueueMessage {
                        native_id: record.native_id.clone().unwrap_or_else(|| fields.message_id.to_string()),
                        headers: record.headers.clone(),
                        body: record.body.clone().unwrap_or_default(),
                    };
                    refused.push(FailedImport::new(message, Unusable::Unstorable(cause), Ticks::now()));
                }
            }
            fields.unreadable.iter().for_each(|header| metrics.unreadable_headers.with_label_values(&[header]).inc());
        }
        metrics.messages_stored.inc_by((records.len() - refused.len()) as u64);
        refused
    }
}
