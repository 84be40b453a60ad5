//! What the routes and the page share to erase messages, or apply the retention: counting first, and then accepting.

use std::sync::Arc;

use auditorium_contract::value::clean;
use auditorium_split::Value;
use serde::de::DeserializeOwned;

use super::{call::Call, querying::Selection, refusal::Refusal};
use crate::{
    message::{ids::StorageKey, limits::SEARCHABLE_BYTES, time::Ticks},
    search::{Query, language::Expression},
    store::revisions::Revision,
};

/// Every worker holds their keys until they are gone.
pub const MOST_ERASED: u64 = 100_000;
pub const LONGEST_REASON: usize = 500;
pub const APPLYING: &str = "a retention is being applied; /api/storage shows when that is done";
const KEYS_AT_ONCE: usize = 10_000;

/// Refuses unless it is allowed and possible. Returns once all that is stored can be found.
pub async fn prepare(call: &Call) -> Result<(), Refusal> {
    if !call.api.instance.allows_erasure {
        return Err(Refusal::NotAllowed(
            "deleting messages is turned off; set api.allowErasure, or Api/AllowErasure, to true",
        ));
    }
    let storage = call.storage()?;
    if let Some(obstacle) = storage.obstacle_to_revising().await? {
        return Err(Refusal::Conflict(format!("what is stored cannot be changed: {obstacle}")));
    }
    storage.engine.await_indexed().await;
    Ok(())
}

/// The request's JSON. None at all is an empty object.
pub fn request<T: DeserializeOwned>(call: &Call) -> Result<T, Refusal> {
    let text = str::from_utf8(&call.body).map_err(|_| Refusal::BadRequest("the body must be JSON in UTF-8".into()))?;
    let json = Some(clean(text)).filter(|text| !text.is_empty()).unwrap_or("{}");
    let unreadable =
        |error: serde_json::Error| Refusal::BadRequest(format!("the body cannot be read: {:.200}", error.to_string()));
    // A list would be taken for the members in their order.
    serde_json::from_str::<serde_json::Map<_, _>>(json).and_then(|_| serde_json::from_str(json)).map_err(unreadable)
}

/// A revision that the caller asks for now.
pub fn by_caller(call: &Call, matched: u64, now: Ticks) -> Revision {
    let by = call.subject.clone().unwrap_or_else(|| format!("someone at {}", call.origin.client));
    Revision { by, matched: matched.cast_signed(), accepted_at: now.count(), ..Revision::default() }
}

/// How many messages match. An answer that may lack some is refused.
pub async fn count(call: &Call, query: &Query) -> Result<u64, Refusal> {
    let page = call.find(&Query { limit: 0, deadline: call.deadline, ..query.clone() }).await?;
    page.gap.map_or(Ok(page.total), |gap| Err(Refusal::Conflict(gap.message)))
}

/// The messages that an erasure is about.
pub struct Choice<'a> {
    text: &'a str,
    pub selection: Selection,
}

impl<'a> Choice<'a> {
    pub async fn new(call: &Call, text: &'a str, range: [Option<&str>; 2]) -> Result<Self, Refusal> {
        let mut selection = Selection::read(call, text, range, Ticks::now())?;
        if text.trim().is_empty() && selection.query.processed.is_none() {
            return Err(Refusal::BadRequest("say which messages to erase, with a query or a time range".into()));
        }
        selection.query.without_system_messages = false;
        prepare(call).await.map(|()| Self { text, selection })
    }

    /// How many messages of the time range have a body that cannot be searched to its end, if the engine can tell.
    pub async fn partly_searchable(&self, call: &Call) -> Result<Option<u64>, Refusal> {
        let least = if call.api.instance.searches_bodies { SEARCHABLE_BYTES as i64 } else { 1 };
        let large =
            Query { expression: Some(Arc::new(Expression::Size(least..=i64::MAX))), ..self.selection.query.clone() };
        match count(call, &large).await {
            Err(Refusal::UnsupportedSearch(_)) => Ok(None),
            counted => counted.map(Some),
        }
    }

    /// Erases them, if there are just as many as `expected`.
    pub async fn erase(&self, call: &Call, expected: u64, reason: &str) -> Result<Revision, Refusal> {
        let (storage, reason) = (call.storage()?, reason.trim());
        if !(1..=LONGEST_REASON).contains(&reason.chars().count()) {
            return Err(Refusal::BadRequest(format!(
                "give a reason of up to {LONGEST_REASON} characters, for the record"
            )));
        }
        let matched = count(call, &self.selection.query).await?;
        let differs = |matched| {
            Refusal::Conflict(format!("{matched} messages match, and {expected} were expected; nothing was erased"))
        };
        if matched != expected {
            return Err(differs(matched));
        }
        if storage.is_too_busy_to_erase().await? {
            return Err(Refusal::Conflict(APPLYING.into()));
        }
        let open = storage.store.open_revisions().await?;
        let under_way: i64 = open.iter().filter(|it| it.retention.is_none()).map(|it| it.matched).sum();
        if matched + under_way.unsigned_abs() > MOST_ERASED {
            let advice =
                if matched > MOST_ERASED { "take a shorter time range" } else { "wait until those under way are done" };
            return Err(Refusal::PastLimit(format!("at most {MOST_ERASED} messages are erased at a time; {advice}")));
        }
        let chosen = self.keys(call, expected).await?;
        if chosen.len() as u64 != expected {
            return Err(differs(chosen.len() as u64));
        }
        let Selection { from, to, .. } = self.selection;
        let (query, from, to) = (Some(self.text.into()), from.map(Ticks::count), to.map(Ticks::count));
        let erasure = Revision { reason: reason.into(), query, from, to, ..by_caller(call, matched, Ticks::now()) };
        Ok(storage.accept(erasure, &chosen).await?)
    }

    /// Each with its time of processing. It stops soon after `most`.
    async fn keys(&self, call: &Call, most: u64) -> Result<Vec<(i64, StorageKey)>, Refusal> {
        let limit = KEYS_AT_ONCE.min(most as usize + 1);
        let (mut query, mut keys) = (Query { limit, without_total: true, ..self.selection.query.clone() }, Vec::new());
        let _working = call.reserve_for_search(&query).await?;
        loop {
            let found = call.storage()?.engine.positions(&query).await?;
            found.gap.map_or(Ok(()), |gap| Err(Refusal::Conflict(gap.message)))?;
            for position in &found.page {
                let Value::Number(time) = position.value else { continue };
                keys.push((time, StorageKey(position.key)));
            }
            if found.page.len() < limit || keys.len() as u64 > most {
                return Ok(keys);
            }
            query.after = found.page.last().cloned();
        }
    }
}
