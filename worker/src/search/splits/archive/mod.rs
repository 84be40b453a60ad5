//! The *archive* is where records go when they are no longer young: segments, and the catalogue that lists them.
//!
//! ```text
//! splits + documents ─► segment ─► manifest ─► catalogue ─► every session has seen it ─► the documents are deleted
//! ```
//!
//! `ledger::sealing` has the rules, and `background` does the work. This module only stores and reads.

mod catalogue;
mod database;
mod mongo;
mod page_reader;
mod places;
pub mod record;

use std::{collections::BTreeMap, io, ops::RangeInclusive};

use async_trait::async_trait;
use auditorium_split::ObjectReader;
use bytes::Bytes;

pub use self::{
    catalogue::{Catalogue, CatalogueCache, Listed},
    mongo::{MongoArchive, last_number, sealed_messages},
    places::DATABASE,
};
use super::ledger::SegmentEntry;
use crate::{
    message::time::Ticks,
    monitor::{Fault, Reason},
};

/// Each write returns once it is durable. It may have been carried out more than once, and may be again later.
#[async_trait]
pub trait Archive: ObjectReader {
    /// Whether the database is in format 2, as far as this worker has seen.
    fn is_enabled(&self) -> bool;

    /// Where new segments go.
    fn place(&self) -> String;

    /// Stores an object for `session`, which [`Self::sweep`] deletes after `until`. It fails rather than wait out an
    /// outage.
    async fn put(&self, session: &str, place: &str, object: &str, content: Bytes, until: Ticks) -> Result<(), Fault>;

    /// Gives a segment's objects up, and lets them be deleted after `until`, if that is sooner.
    async fn release(&self, segment: &str, until: Ticks);

    /// Each segment that has objects which are not given up, with the session that wrote it.
    async fn writers(&self) -> Result<BTreeMap<String, String>, Fault>;

    /// The size of the objects that are given up.
    async fn released_bytes(&self) -> Result<u64, Fault>;

    /// Deletes those at once.
    async fn purge(&self) -> Result<(), Fault>;

    /// Deletes the objects and the entries that were needed only until a time before this one.
    async fn sweep(&self, before: Ticks) -> Result<(), Fault>;

    /// Adds an entry to the catalogue unless it is there, and then takes the segments out of those that it replaces.
    async fn enter(&self, entry: &SegmentEntry);

    /// Reads the first few entries with these numbers, in order.
    async fn entries(&self, numbers: RangeInclusive<i64>) -> Result<Vec<SegmentEntry>, Fault>;
}

/// What an error of reading a segment means.
pub fn unreadable(error: io::Error) -> Fault {
    error.downcast().unwrap_or_else(|error| {
        let is_damage = matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::NotFound);
        Fault::new(
            if is_damage { Reason::Damaged } else { Reason::Error },
            format_args!("cannot read a segment: {error}"),
        )
    })
}
