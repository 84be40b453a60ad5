//! The rules by which records move into segments, and stay there once.
//!
//! 1. One conditional update of the manifest publishes segments in the place of the splits or segments that they were
//!    made from.
//! 2. While a record is a document, a second copy of its message is refused as a duplicate. Afterwards it is inserted,
//!    so each session looks for the keys of new records in the segments before it indexes them.
//! 3. For that, each session notes in the manifest which segments it has *seen*. A segment's documents are deleted
//!    only once every session has seen it. A session that joins later reads the segments before it writes, and what
//!    an evicted one commits is indexed only by a session that inherits it.

use auditorium_split::SplitMetadata;

use super::{
    Condition, Ledger, Manifest, SegmentEntry, Session, Update,
    sessions::{may_write, nonce},
};

/// Publishes `entries`, numbered after the last segment of `manifest`, in the place of `splits`.
///
/// It does nothing if the segments or the sessions have changed since `manifest`. The catalogue tells what it did.
pub async fn publish(
    ledger: &dyn Ledger,
    session: &Session,
    manifest: &Manifest,
    splits: &[SplitMetadata],
    entries: &[SegmentEntry],
) {
    let mut conditions = may_write(session);
    conditions.extend([Condition::SegmentsVersion(manifest.segments_version), Condition::Floor(manifest.floor)]);
    conditions.push(Condition::Roster(manifest.roster));
    conditions.extend(splits.iter().map(|split| Condition::HasSplit(split.id.clone(), true)));
    let numbered = (manifest.sealed + 1..).zip(entries).map(|(number, it)| SegmentEntry { number, ..it.clone() });
    let mut changes: Vec<_> = numbered.map(Update::AddSegment).collect();
    changes.extend(splits.iter().map(|split| Update::RemoveSplit(split.id.clone())));
    changes.extend([Update::Sealed(manifest.sealed + entries.len() as i64, nonce()), Update::Version(nonce())]);
    // Once they have held, conditions that fail do so for good, so no late attempt adds a segment that was given up.
    if ledger.confirm(&conditions).await {
        ledger.amend(&conditions, &changes).await;
    }
}

/// Whether the segments are those of `manifest`, in a way that cannot be rolled back.
pub async fn confirm(ledger: &dyn Ledger, manifest: &Manifest) -> bool {
    ledger
        .confirm(&[Condition::Generation(manifest.generation), Condition::SegmentsVersion(manifest.segments_version)])
        .await
}

/// Notes that `session` has seen the segments of `manifest`, unless those are no longer the present ones.
pub async fn acknowledge(ledger: &dyn Ledger, session: &Session, manifest: &Manifest) {
    let mut conditions = may_write(session);
    conditions.push(Condition::SegmentsVersion(manifest.segments_version));
    ledger.amend(&conditions, &[Update::Seen(session.id.to_string(), manifest.sealed)]).await;
}

/// Whether `entry` is published for good and every session has seen it, so that its documents may be deleted.
pub async fn is_seen_by_all(ledger: &dyn Ledger, manifest: &Manifest, entry: &SegmentEntry) -> bool {
    let mut conditions =
        vec![Condition::Roster(manifest.roster), Condition::HasSegment(entry.number, entry.name.clone())];
    if crate::sabotage::is_on("delete-unseen") {
        return ledger.confirm(&conditions).await;
    }
    conditions.extend(manifest.sessions.keys().map(|session| Condition::Seen(session.clone(), entry.number)));
    manifest.sessions.values().all(|member| member.seen >= Some(entry.number)) && ledger.confirm(&conditions).await
}

/// Takes a segment out of the manifest, once it is in the catalogue and its documents are gone.
pub async fn settle(ledger: &dyn Ledger, number: i64) {
    ledger.amend(&[], &[Update::RemoveSegment(number)]).await;
}

/// Asks the workers to rebuild every segment that there is now. Returns the number of the last.
pub async fn request_rebuild(ledger: &dyn Ledger) -> i64 {
    let last = ledger.manifest().await.sealed;
    if last > 0 {
        ledger.amend(&[], &[Update::RebuildThrough(last)]).await;
    }
    last
}
