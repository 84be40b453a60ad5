//! Objects in MongoDB, as documents of one page each.

use mongodb::bson::{Document, doc, raw::cstr, rawdoc};

use crate::{
    message::time::Ticks,
    monitor::{Fault, Reason},
    store::{
        Outcome, Store,
        document::{date, raw_binary},
    },
};

pub const PAGES: &str = "segment_pages";
/// With its document, a page just fits 32 KiB of MongoDB's files, which grow in steps of 4 KiB.
pub const PAGE: usize = 32_500;
pub const PAGES_AT_ONCE: usize = 32;

pub fn page_id(object: &str, page: usize) -> String {
    format!("{object}/{page}")
}

/// The TTL index deletes the pages at `last_chance`, should no worker be left to.
pub async fn put(store: &Store, object: &str, content: &[u8], last_chance: Ticks) -> Result<(), Fault> {
    let pages: Vec<_> = content.chunks(PAGE).enumerate().collect();
    for pages in pages.chunks(PAGES_AT_ONCE) {
        let encode = |&(page, bytes): &(usize, &[u8])| {
            let mut document = rawdoc! {"_id": page_id(object, page), "x": date(last_chance)};
            document.append(cstr!("d"), raw_binary(bytes));
            document
        };
        for outcome in store.insert_all(PAGES, &pages.iter().map(encode).collect::<Vec<_>>()).await {
            if let Outcome::Refused(cause) = outcome {
                return Err(Fault::new(Reason::Error, format_args!("the database refuses a segment's page: {cause}")));
            }
        }
    }
    Ok(())
}

pub async fn delete(store: &Store, object: &str) -> Result<(), Fault> {
    store.attempt(store.raw(PAGES).delete_many(within(object))).await.map(drop)
}

/// The documents whose ids start with `name` and a slash.
pub fn within(name: &str) -> Document {
    // `0` follows `/`.
    doc! {"_id": {"$gt": format!("{name}/"), "$lt": format!("{name}0")}}
}
