//! Keeps out what is not to be stored: messages whose retention is zero, and copies of those that have been erased.

use super::Writer;
use crate::{
    message::{
        Entry, failed_import::key_of_failure, ids::StorageKey, record::Record, saga_update::key_of_change, time::Ticks,
    },
    search::retention::{self, Start},
};

impl Writer {
    /// Gives an entry that has just been made its expiry by the retention rules.
    pub(crate) fn set_expiry(&self, entry: &mut Entry, start: Start, now: Ticks) {
        retention::set_expiry(entry, &self.storage.retention, start, now);
        if is_discarded(entry) {
            self.count_discarded("retention", 1);
        }
    }

    /// Uploads the bodies of those that are to be stored.
    pub(crate) async fn upload_bodies(&self, mut records: Vec<&mut Record>) {
        if let Some(blobs) = &self.storage.blobs {
            self.discard_erased(&mut records).await;
            blobs.put(records).await;
        }
    }

    /// A discarded audit message stays among them, as it is still to be forwarded.
    pub(super) async fn leave_out_unwanted(&self, entries: &mut Vec<Entry>) {
        self.discard_erased(&mut Vec::from_iter(entries.iter_mut().filter_map(Entry::record_mut))).await;
        entries.retain(|entry| matches!(entry, Entry::Audit(_)) || !is_discarded(entry));
        let keys: Vec<_> = entries.iter().filter_map(|entry| self.key_if_old(entry)).collect();
        let erased = self.storage.store.await_erased_among(&keys).await;
        if !erased.is_empty() {
            entries.retain(|entry| self.key_if_old(entry).is_none_or(|key| !erased.contains(&key)));
            self.count_discarded("erased", erased.len());
        }
    }

    async fn discard_erased(&self, records: &mut [&mut Record]) {
        let keys: Vec<_> = records.iter().filter(|record| !record.is_discarded()).map(|record| record.key).collect();
        let erased = self.storage.store.await_erased_among(&keys).await;
        for record in records.iter_mut().filter(|record| erased.contains(&record.key)) {
            record.discard();
            self.count_discarded("erased", 1);
        }
    }

    /// The key of a saga change or a failed import, unless it is too late to have been erased.
    fn key_if_old(&self, entry: &Entry) -> Option<StorageKey> {
        match entry {
            Entry::Audit(_) => None,
            Entry::Saga(it, _) => (self.storage.store.may_be_erased(it.change.finish_time))
                .then(|| key_of_change(it.saga_id, it.change.finish_time, &it.change.json())),
            Entry::Failed(failure) => Some(key_of_failure(failure.id)),
        }
    }

    fn count_discarded(&self, reason: &str, count: usize) {
        self.monitor.metrics.discarded_messages.with_label_values(&[reason]).inc_by(count as u64);
    }
}

fn is_discarded(entry: &Entry) -> bool {
    match entry {
        Entry::Audit(audit) => audit.record.is_discarded(),
        Entry::Saga(snapshot, _) => snapshot.expires_at == Ticks::default(),
        Entry::Failed(_) => false,
    }
}
