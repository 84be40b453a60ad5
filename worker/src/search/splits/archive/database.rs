//! Objects in MongoDB, as documents of one page each.

use std::{ops::Range, time::Duration};

use bytes::Bytes;
use futures::TryStreamExt;
use mongodb::bson::{Document, RawDocumentBuf, doc, raw::cstr, rawdoc};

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
const PAGE: usize = 32_500;
const PAGES_AT_ONCE: usize = 32;
const READ_TIME: Duration = Duration::from_secs(20);

fn page_id(object: &str, page: usize) -> String {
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

/// A page that is missing reads as zeros, so that the checksums tell just which chunks are damaged.
pub async fn get(store: &Store, object: &str, range: Range<u64>) -> Result<Bytes, Fault> {
    let (start, end) = (range.start as usize, range.end as usize);
    let ids: Vec<_> = (start / PAGE..end.div_ceil(PAGE)).map(|page| page_id(object, page)).collect();
    let (pages, mut bytes) = (store.for_queries(PAGES), vec![0; ids.len() * PAGE]);
    let read = async {
        let find = pages.find(doc! {"_id": {"$in": &ids}}).batch_size(PAGES_AT_ONCE as u32 + 1);
        let mut cursor = find.max_time(READ_TIME).await?;
        while let Some(page) = cursor.try_next().await? {
            if let Some((place, content)) = content_of(&page, &ids) {
                bytes[place * PAGE..][..content.len()].copy_from_slice(content);
            }
        }
        Ok(())
    };
    store.attempt(read).await?;
    Ok(Bytes::from(bytes).slice(start % PAGE..start % PAGE + (end - start)))
}

fn content_of<'a>(page: &'a RawDocumentBuf, ids: &[String]) -> Option<(usize, &'a [u8])> {
    let (id, content) = (page.get_str("_id").ok()?, page.get_binary("d").ok()?.bytes);
    Some((ids.iter().position(|it| it == id)?, content)).filter(|_| content.len() <= PAGE)
}

pub async fn delete(store: &Store, object: &str) -> Result<(), Fault> {
    store.attempt(store.raw(PAGES).delete_many(within(object))).await.map(drop)
}

/// The documents whose ids start with `name` and a slash.
pub fn within(name: &str) -> Document {
    // `0` follows `/`.
    doc! {"_id": {"$gt": format!("{name}/"), "$lt": format!("{name}0")}}
}
