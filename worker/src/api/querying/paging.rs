//! One page of matches, and the way to the next.

use super::{Selection, cursor::Cursor};
use crate::{
    api::{call::Call, refusal::Refusal},
    message::{ids::StorageKey, time::Ticks},
    monitor::Fault,
    search::{Positions, Query, Sort},
};

pub struct Found {
    pub keys: Vec<StorageKey>,
    pub total: u64,
    /// The `after` of the next page, if there is one.
    pub next: Option<String>,
    pub gap: Option<Fault>,
}

/// The request's `sort`, and whether its `direction` is ascending.
pub fn order(call: &Call) -> Result<(Sort, bool), Refusal> {
    let sorts =
        "processed_at, time_sent, critical_time, processing_time, delivery_time, message_type, message_id or status";
    let sort = call.read("sort", sorts, |text| match &*text.to_lowercase() {
        "type" => Some(Sort::MessageType),
        name => Sort::named(name),
    })?;
    let ascending = call.read("direction", "asc or desc", |text| match &*text.to_lowercase() {
        "asc" | "ascending" => Some(true),
        "desc" | "descending" => Some(false),
        _ => None,
    })?;
    Ok((sort.unwrap_or(Sort::ProcessedAt), ascending.unwrap_or(false)))
}

/// The page that `q`, `from`, `to`, `sort`, `direction` and `after` ask for.
pub async fn page(call: &Call, size: usize) -> Result<Found, Refusal> {
    let ((sort, ascending), cursor) = (order(call)?, call.read("after", "the next of an earlier page", Cursor::parse)?);
    let order = (sort as u8, ascending);
    if cursor.as_ref().is_some_and(|cursor| cursor.order != order) {
        return Err(Refusal::BadRequest("after is from a page with another sort or direction; leave it out".into()));
    }
    let now = cursor.as_ref().map_or_else(Ticks::now, |cursor| Ticks::new(cursor.now));
    // One more tells whether there is a next page.
    let query = Query {
        sort,
        ascending,
        after: cursor.map(|it| it.after),
        limit: size + 1,
        ..Selection::as_of(call, now)?.query
    };
    let _working = call.reserve_for_search(&query).await?;
    let Positions { mut page, total, gap } = call.storage()?.engine.positions(&query).await?;
    let has_more = page.len() > size;
    page.truncate(size);
    let next = page.last().filter(|_| has_more).map(|last| Cursor { order, now: now.count(), after: last.clone() });
    Ok(Found {
        keys: page.into_iter().map(|position| StorageKey(position.key)).collect(),
        total,
        next: next.and_then(|cursor| cursor.to_text()),
        gap: super::gap(call, gap),
    })
}
