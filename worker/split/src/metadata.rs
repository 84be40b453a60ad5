//! What is known of a split without opening it.

use serde::{Deserialize, Serialize};

use crate::{columns::NO_RANGE, schema::StoredSize};

/// Rises when a split can no longer be read as before, as after some upgrades of tantivy.
const FORMAT: i32 = 1;

/// What the manifest, which lists an index's splits, says of one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SplitMetadata {
    /// The id of the session that wrote it, a hyphen, and a random part.
    pub id: String,
    /// The version of its format.
    pub format: i32,
    /// The generation of the index that it belongs to.
    pub generation: i64,
    /// A rebuild wrote it, so that it shows only once that is complete.
    pub rebuilt: bool,
    /// A page of it was found to be missing or altered.
    pub damaged: bool,
    /// How many rows it has.
    pub rows: usize,
    /// How many of them are system messages.
    pub system_rows: usize,
    /// The lowest and highest time of sending.
    pub sent: [i64; 2],
    /// The first and last expiry.
    pub expiry: [i64; 2],
    /// The size of all its files, before compression.
    pub bytes: usize,
    /// The size of its first file, which locates the others.
    pub header_bytes: usize,
    /// The size of its dictionary, which a merge holds in memory.
    pub term_bytes: usize,
    /// When its last row was indexed, unless the first release wrote it.
    #[serde(default)]
    pub indexed_at: Option<i64>,
    /// What its records take. It is zero if the first release wrote it.
    #[serde(default)]
    pub records: StoredSize,
}

impl SplitMetadata {
    /// A new split of this session's, with no rows yet.
    pub fn empty(session: &str, generation: i64) -> Self {
        Self {
            id: format!("{session}-{:016x}", fastrand::u64(..)),
            format: FORMAT,
            generation,
            rebuilt: false,
            damaged: false,
            rows: 0,
            system_rows: 0,
            sent: NO_RANGE,
            expiry: [i64::MAX; 2],
            bytes: 0,
            header_bytes: 0,
            term_bytes: 0,
            indexed_at: None,
            records: StoredSize::default(),
        }
    }

    /// The id of the session that wrote it.
    pub fn session(&self) -> &str {
        session_of(&self.id)
    }

    /// Whether this release can search it.
    pub fn is_readable(&self) -> bool {
        self.format == FORMAT && !self.damaged
    }

    /// Whether every row has expired.
    pub fn has_expired(&self, now: i64) -> bool {
        self.expiry[1] <= now
    }
}

/// The id of the session that wrote the split with this id.
pub fn session_of(split: &str) -> &str {
    split.split_once('-').map_or(split, |(session, _)| session)
}
