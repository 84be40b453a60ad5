//! The rules for batches.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{BatchId, BatchState, Condition, Ledger, PENDING_AT_ONCE, RecordOwner, Session};
use crate::message::{ids::StorageKey, time::Ticks};

/// A batch that is still being written is given this long, and up to twice that, before it is voided.
const GRACE: Duration = Duration::from_millis(200);

/// A batch that a session has to index.
#[derive(Debug)]
pub struct AssignedBatch {
    pub batch: BatchId,
    pub keys: Vec<StorageKey>,
}

/// Records that must be in a committed batch before their messages are acknowledged.
pub struct CommitRequest {
    /// The batch that was given for them.
    pub batch: BatchId,
    /// Those that are known to name it.
    pub own: Vec<StorageKey>,
    /// Those that were there already.
    pub others: Vec<StorageKey>,
    pub expires_at: Ticks,
    /// Whether the records of other engines are adopted too.
    pub takes_foreign: bool,
}

/// Returns when each record is in a committed batch, with the batches that `session` is now to index.
pub async fn commit(ledger: &dyn Ledger, session: &Session, mut request: CommitRequest) -> Vec<AssignedBatch> {
    let mut assigned = Vec::new();
    loop {
        let mut by_owner: BTreeMap<Option<BatchId>, Vec<RecordOwner>> = BTreeMap::new();
        for record in confirmed_owners(ledger, &request.others).await {
            by_owner.entry(record.batch).or_default().push(record);
            request.expires_at = request.expires_at.max(record.expires_at);
        }
        let keys = |records: Vec<RecordOwner>| records.into_iter().map(|record| record.key).collect::<Vec<_>>();
        let mut own = std::mem::take(&mut request.own);
        own.extend(by_owner.remove(&Some(request.batch)).map(keys).unwrap_or_default());
        own.sort_unstable();
        own.dedup();
        let mut unsettled: Vec<_> = by_owner.into_iter().map(|(owner, records)| (owner, keys(records))).collect();
        unsettled.retain(|(owner, _)| owner.is_some() || request.takes_foreign);

        // First, so that two batches with each other's duplicates do not void each other.
        if !own.is_empty() {
            match ledger.decide(request.batch, Some((session, &own)), request.expires_at).await {
                BatchState::Void => unsettled.push((Some(request.batch), own)),
                _ => assigned.push(AssignedBatch { batch: request.batch, keys: own }),
            }
        }
        request.batch = BatchId::new();
        request.others = adopt_uncommitted(ledger, unsettled, &request).await;
        if request.others.is_empty() {
            return assigned;
        }
    }
}

/// Those of these records that exist, as no crash can undo. A record never goes back to a batch that it has left.
pub async fn confirmed_owners(ledger: &dyn Ledger, keys: &[StorageKey]) -> Vec<RecordOwner> {
    if keys.is_empty() {
        return Vec::new();
    }
    loop {
        let records = ledger.owners(keys).await;
        let found: BTreeSet<_> = records.iter().map(|record| record.key).collect();
        let missing: Vec<_> = keys.iter().copied().filter(|key| !found.contains(key)).collect();
        if ledger.confirm_owners(&records, &missing).await {
            return records;
        }
    }
}

/// Returns the records that it has tried to adopt. Another batch may have been quicker.
async fn adopt_uncommitted(
    ledger: &dyn Ledger,
    records: Vec<(Option<BatchId>, Vec<StorageKey>)>,
    request: &CommitRequest,
) -> Vec<StorageKey> {
    let owners: Vec<_> = records.iter().filter_map(|(owner, _)| *owner).collect();
    if !owners.is_empty() && ledger.batch_states(&owners).await.len() < owners.len() {
        tokio::time::sleep(GRACE.mul_f32(1.0 + fastrand::f32())).await;
    }
    let adopt = async |(owner, keys): (Option<BatchId>, Vec<StorageKey>)| {
        // Always by a write, which waits until what it finds cannot be rolled back.
        if let Some(owner) = owner
            && ledger.decide(owner, None, request.expires_at).await != BatchState::Void
        {
            return Vec::new();
        }
        ledger.adopt(&keys, owner, request.batch).await;
        keys
    };
    futures::future::join_all(records.into_iter().map(adopt)).await.concat()
}

/// Some pending batches whose session has left the manifest, each with that session.
pub async fn orphans(ledger: &dyn Ledger) -> Vec<(BatchId, String)> {
    let present = ledger.manifest().await.sessions;
    let found = ledger.pending_except(&present.keys().map(String::as_str).collect::<Vec<_>>()).await;
    // Their session may have joined since the first look.
    let gone: Vec<_> = found.iter().map(|(_, session)| Condition::HasSession(session.clone(), false)).collect();
    if found.is_empty() || ledger.confirm(&gone).await { found } else { Vec::new() }
}

/// Returns when the batches that are pending now have been published.
pub async fn await_published(ledger: &dyn Ledger) {
    let began = BatchId::new().timestamp();
    loop {
        let pending: Vec<_> = ledger.pending_except(&[]).await.into_iter().map(|(batch, _)| batch).collect();
        while ledger.batch_states(&pending).await.values().any(|state| *state == BatchState::Pending) {
            tokio::time::sleep(GRACE).await;
        }
        if pending.len() < PENDING_AT_ONCE || pending.iter().all(|batch| batch.timestamp() > began) {
            return;
        }
    }
}

/// The intents whose session seems to have left, if `session` is the one to see to them. A mistake only costs work.
pub async fn abandoned_intents(ledger: &dyn Ledger, session: &Session) -> Vec<BatchId> {
    let manifest = ledger.manifest().await;
    if !manifest.is_first(session) {
        return Vec::new();
    }
    ledger.intents_except(&manifest.sessions.keys().map(String::as_str).collect::<Vec<_>>()).await
}

/// What a rebuild does with a record.
#[derive(Debug, PartialEq, Eq)]
pub enum Rebuild {
    /// It is in a split that the rebuild replaces.
    Stage,
    /// It is, or will be, in a split of the rebuild's own generation.
    Leave,
    /// No committed batch has it.
    Commit,
}

/// Decides that for records that name `batches`. Every session of an earlier generation must have left.
pub async fn sort_for_rebuild(ledger: &dyn Ledger, batches: &[Option<BatchId>], generation: i64) -> Vec<Rebuild> {
    let mut distinct: Vec<_> = batches.iter().flatten().copied().collect();
    distinct.sort_unstable();
    distinct.dedup();
    let batch_states = ledger.batch_states(&distinct).await;
    let sort = |batch: &Option<BatchId>| match batch.and_then(|batch| batch_states.get(&batch)) {
        None | Some(BatchState::Void) => Rebuild::Commit,
        Some(&BatchState::Published(earlier)) if earlier != generation => Rebuild::Stage,
        Some(_) => Rebuild::Leave,
    };
    batches.iter().map(sort).collect()
}
