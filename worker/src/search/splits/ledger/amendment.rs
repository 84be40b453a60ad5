//! What one update of the manifest can ask for, and what it can change.

use auditorium_split::SplitMetadata;

use super::{BatchId, RevisionEntry, SegmentEntry, SessionEntry};

/// Something that must be true of the manifest. Sessions and splits are given by their ids.
#[derive(Debug, Clone)]
pub enum Condition {
    Generation(i64),
    Floor(i64),
    Roster(i64),
    /// The session is in the manifest, and is evicted or is not.
    Evicted(String, bool),
    Beat(String, i64),
    Step(String, i64),
    /// The session is in the manifest, or is not.
    HasSession(String, bool),
    /// The split is in the manifest, or is not.
    HasSplit(String, bool),
    SegmentsVersion(i64),
    /// The manifest has the segment with this number and name.
    HasSegment(i64, String),
    /// The session has seen the segments up to this number, or more.
    Seen(String, i64),
    /// The number of the last revision.
    Revision(i64),
    /// The revision is under way, and is not ready.
    Unready(i64),
}

/// A change to the manifest. One that names a session or a split needs a condition that this exists.
#[derive(Debug, Clone)]
pub enum Update {
    Generation(i64),
    /// Also forgets that an earlier index was lost.
    Floor(i64),
    Roster(i64),
    Version(i64),
    AddSession(String, SessionEntry),
    Beat(String, i64),
    /// The session's next step, and the batches of the split that it has just published.
    Step(String, i64, Vec<BatchId>),
    Rebuilds(String),
    Evict(String),
    RemoveSession(String),
    AddSplit(SplitMetadata),
    MarkDamaged(String),
    RemoveSplit(String),
    /// The number of the last segment, and the new version of the segments.
    Sealed(i64, i64),
    AddSegment(SegmentEntry),
    RemoveSegment(i64),
    Seen(String, i64),
    /// Never lowers it.
    RebuildThrough(i64),
    /// Also makes it the last.
    AddRevision(RevisionEntry),
    /// A revision, and the number of the last segment.
    Ready(i64, i64),
    RemoveRevision(i64),
    /// Never lowers it.
    EvictedUntil(i64),
    EvictedFor(i64),
}
