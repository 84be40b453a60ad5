//! A *split* is the immutable index of some records, as files cut into pages. This crate builds, merges and searches
//! splits. It knows no database: pages go to a [`PageStore`]. Everything here blocks, as tantivy does.
//!
//! A tantivy segment finds the *rows* that have a word or a tag. Columns beside it give each row's key and sort
//! values. They are not tantivy's fast fields, which can only be read whole: a search that finds one row reads one page.
//!
//! A [`Segment`] is what older records become: it holds them itself, with a smaller index that answers the same queries.
//! Both have a *summary*, which counts their rows by [`Label`] and by time.
//!
//! Times are plain numbers, in whatever unit the caller chooses.

mod build;
mod cache;
mod columns;
mod directory;
mod file;
mod merge;
mod metadata;
mod open;
mod page_store;
mod pages;
mod query;
mod schema;
mod segment;
mod summary;
mod summary_file;
#[cfg(test)]
mod tests;
mod upload;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use tantivy::Result;

pub use self::{
    build::Builder,
    columns::{Column, Key, Number, Text, Value},
    merge::merge,
    metadata::{SplitMetadata, session_of},
    open::{keys_with_expiry, probe},
    page_store::{PageStore, PagesInMemory, StoredPage},
    pages::Pages,
    query::{
        Aggregation, Bucket, Erased, Filter, Judge, Order, Pattern, Position, SearchResult, Searcher, SearcherContext,
        SplitQuery,
    },
    schema::{ALIAS, Row, StoredSize, Tag},
    segment::{
        Damage, FilterBuilder, MOST_COVERED, ObjectReader, ObjectsInMemory, Part, RecordScan, SealedRecord, Segment,
        SegmentBuilder, SegmentMetadata,
    },
    summary::{Label, Labels, Sketch},
};

/// Every mutex here guards a value that is whole between any two statements, so poisoning means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
