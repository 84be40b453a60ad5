//! The rules by which a *revision* reaches every record: an erasure, or the application of a retention.
//!
//! 1. One update of the manifest *announces* it. Queries hide an erasure's messages from then on.
//! 2. That outdates every session. A session that begins afterwards knows the revision, and indexes no erased key. So
//!    once the outdated ones have left, no further split or segment can get a row that the revision has missed.
//! 3. It is then made *ready*, and the workers write again what it touches.
//! 4. It is *withdrawn* when nothing is left of the old.
//!
//! Revisions are numbered, and the manifest has the last number, so a late attempt cannot announce one again.

use super::{Condition, Ledger, Manifest, RevisionEntry, Update, sessions::nonce};

/// Returns once it has been announced for good, now or earlier. All earlier ones must have been.
pub async fn announce(ledger: &dyn Ledger, entry: &RevisionEntry) {
    loop {
        let last = ledger.manifest().await.revision;
        let changes = if last < entry.number { &[Update::AddRevision(entry.clone())][..] } else { &[] };
        if ledger.amend(&[Condition::Revision(last)], changes).await {
            return;
        }
    }
}

/// Makes a revision ready, unless the segments have changed since `manifest`.
pub async fn make_ready(ledger: &dyn Ledger, manifest: &Manifest, number: i64) {
    let conditions = [Condition::Unready(number), Condition::SegmentsVersion(manifest.segments_version)];
    // The new version makes a worker that is about to publish a segment look again.
    ledger
        .amend(&conditions, &[Update::Ready(number, manifest.sealed), Update::Sealed(manifest.sealed, nonce())])
        .await;
}

pub async fn withdraw(ledger: &dyn Ledger, number: i64) {
    ledger.amend(&[], &[Update::RemoveRevision(number)]).await;
}

/// Whether a revision has been announced and withdrawn.
pub fn is_done(manifest: &Manifest, number: i64) -> bool {
    manifest.revision >= number && manifest.revisions.values().all(|entry| entry.number != number)
}
