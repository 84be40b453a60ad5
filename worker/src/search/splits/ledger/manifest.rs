//! The one document that says what the index consists of, and who may add to it.

use std::{collections::BTreeMap, io, sync::Arc};

use auditorium_split::{SegmentMetadata, SplitMetadata};
use mongodb::bson::{Binary, DateTime, oid::ObjectId};
use serde::{Deserialize, Serialize};

use crate::{
    message::time::Ticks,
    monitor::{Fault, Reason},
};

/// The right to publish, which a worker has until it stops, stalls or a rebuild begins.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Session {
    pub id: Arc<str>,
    /// The manifest's generation when the session began.
    pub generation: i64,
}

/// A session, as the manifest has it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SessionEntry {
    pub generation: i64,
    /// Changes for as long as the session's worker is alive.
    pub beat: i64,
    /// How many splits it has published.
    pub step: i64,
    /// The batches in the last of them, whose journal entries may not say so yet.
    pub last_batches: Vec<ObjectId>,
    /// It can change nothing any more.
    pub evicted: bool,
    /// It looks for late duplicates in the segments up to this number. The first release knows no segments.
    #[serde(default)]
    pub seen: Option<i64>,
    /// It rebuilds the splits of earlier generations, so those must not be sealed.
    #[serde(default)]
    pub rebuilds: bool,
    /// The number of the last revision when it began. It ends when there is a later one.
    #[serde(default)]
    pub revision: i64,
}

/// An erasure, or the application of a retention, that is under way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RevisionEntry {
    pub number: i64,
    pub accepted_at: i64,
    /// What it applies, unless it is an erasure.
    pub retention: Option<String>,
    /// Once segments may be written again for it: the number of the last segment at that moment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through: Option<i64>,
}

/// A segment, as the manifest has it at first, and the catalogue afterwards.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SegmentEntry {
    /// Segments are numbered from 1, as they are published.
    #[serde(rename = "_id")]
    pub number: i64,
    /// The session that published it.
    pub session: String,
    pub name: String,
    pub rows: i64,
    pub bytes: i64,
    /// None of its records expires later.
    pub until: DateTime,
    /// The segments that it was made from. None if it was made from splits, or is not the first that they made.
    pub replaces: Vec<i64>,
    /// Whether it was made from splits, whose records are documents.
    pub has_documents: bool,
    /// Its metadata, until it is replaced.
    #[serde(default)]
    pub segment: Option<Binary>,
    /// About when its first and its last record were stored, in ticks.
    #[serde(default)]
    pub stored: [i64; 2],
    /// The size of its records' bodies that are in Blob storage or S3.
    #[serde(default)]
    pub body_bytes: i64,
    /// The length and the checksum of the list of bodies that are to be blanked, as its sources had them and it has not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_bodies: Option<[i64; 2]>,
}

impl SegmentEntry {
    pub fn until(&self) -> Ticks {
        Ticks::from_unix_millis(self.until.timestamp_millis())
    }

    pub fn metadata(&self) -> Option<io::Result<SegmentMetadata>> {
        self.segment.as_ref().map(|stored| SegmentMetadata::from_bytes(&stored.bytes))
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// Changes with `splits`.
    pub version: i64,
    /// Changes whenever a session joins, or begins to rebuild.
    pub roster: i64,
    /// Rises when a rebuild begins; 0 if there is no manifest.
    pub generation: i64,
    /// The generation of the last rebuild that was completed.
    pub floor: i64,
    /// Records were indexed before this manifest was made, and live until then.
    pub lost_until: Option<DateTime>,
    pub sessions: BTreeMap<String, SessionEntry>,
    #[serde(deserialize_with = "values")]
    pub splits: Arc<[SplitMetadata]>,
    /// The number of the last segment.
    pub sealed: i64,
    /// Changes with `sealed`. That alone would not tell a segment from one that was rolled back.
    pub segments_version: i64,
    /// By number, the segments that may not be in the catalogue yet, or whose documents may still exist.
    pub segments: BTreeMap<String, SegmentEntry>,
    /// The segments up to this number are to be rebuilt.
    pub rebuild_through: i64,
    /// The number of the last revision.
    pub revision: i64,
    /// Those that are under way.
    pub revisions: BTreeMap<String, RevisionEntry>,
    /// Messages were deleted for the cap that would have been kept until then, in ticks.
    pub evicted_until: i64,
    /// The cap for which the last of them were deleted.
    pub evicted_for: i64,
}

fn values<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Arc<[SplitMetadata]>, D::Error> {
    Ok(BTreeMap::<String, SplitMetadata>::deserialize(deserializer)?.into_values().collect())
}

impl Manifest {
    /// The splits that hold each indexed record once.
    pub fn visible(&self) -> impl Iterator<Item = &SplitMetadata> {
        self.splits.iter().filter(|split| split.generation >= self.floor && !self.is_staged(split))
    }

    /// The first session looks after what ended sessions have left, so that the others need not.
    pub fn is_first(&self, session: &Session) -> bool {
        self.sessions.keys().next().is_some_and(|first| *first == *session.id)
    }

    /// Whether the job with this number falls to `session`, when all that know segments share such jobs.
    pub fn is_share_of(&self, session: &Session, job: u64) -> bool {
        let mut sharing = self.sessions.iter().filter(|(_, member)| member.seen.is_some() && !member.evicted);
        let place = job.checked_rem(sharing.clone().count() as u64);
        place.and_then(|place| sharing.nth(place as usize)).is_some_and(|(id, _)| *id == *session.id)
    }

    /// Whether `split` may be sealed. One that a rebuild is about to replace may not, as its records would be there twice.
    pub fn may_seal(&self, split: &SplitMetadata) -> bool {
        split.generation == self.generation || !self.sessions.values().any(|member| member.rebuilds)
    }

    /// Whether a worker of the first release runs, or has not been evicted yet.
    pub fn has_older_session(&self) -> bool {
        self.sessions.values().any(|member| member.seen.is_none())
    }

    /// Whether a session does not know the last revision.
    pub fn is_outdated(&self, member: &SessionEntry) -> bool {
        member.revision < self.revision
    }

    /// The erasures that are under way.
    pub fn erasures(&self) -> impl Iterator<Item = &RevisionEntry> {
        self.revisions.values().filter(|entry| entry.retention.is_none())
    }

    /// The first application of a retention that is under way.
    pub fn application(&self) -> Option<&RevisionEntry> {
        self.revisions.values().filter(|entry| entry.retention.is_some()).min_by_key(|entry| entry.number)
    }

    /// Whether `split` may have rows from before a revision that is under way.
    pub fn predates_revision(&self, split: &SplitMetadata) -> bool {
        !self.revisions.is_empty() && (split.rebuilt || !self.sessions.contains_key(split.session()))
    }

    /// Whether it belongs to a rebuild that is not complete.
    pub fn is_staged(&self, split: &SplitMetadata) -> bool {
        split.rebuilt && split.generation > self.floor
    }

    /// The splits that will never be read again.
    pub fn obsolete(&self, now: Ticks) -> impl Iterator<Item = &SplitMetadata> {
        let is_abandoned =
            |split: &SplitMetadata| self.is_staged(split) && !self.sessions.contains_key(split.session());
        self.splits
            .iter()
            .filter(move |split| split.generation < self.floor || split.has_expired(now.count()) || is_abandoned(split))
    }

    pub fn gap(&self, now: Ticks) -> Option<Fault> {
        let is_lost =
            self.generation == 0 || self.lost_until.is_some_and(|until| until.timestamp_millis() > now.unix_millis());
        let unreadable = self.visible().filter(|split| !split.is_readable() && !split.has_expired(now.count()));
        let what = match unreadable.map(|split| split.rows).sum::<usize>() {
            _ if is_lost => "the search index was lost".to_owned(),
            0 => return None,
            rows => format!("the search index of {rows} messages is damaged or from another release"),
        };
        Some(Fault::new(Reason::Incomplete, format_args!("{what}; run audit-worker --reindex")))
    }
}
