//! Erasing messages, and the record of that.

use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Answer, Call, Refusal, answer};
use crate::{
    api::revising::{self, Choice},
    message::time::Ticks,
    store::revisions::Revision,
};

/// Which messages to erase.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasureRequest {
    /// A query. Here it also matches system messages.
    q: Option<String>,
    /// Inclusive bounds on `processed_at`.
    from: Option<String>,
    to: Option<String>,
    /// Why, for the record. It is needed with `expected`.
    reason: Option<String>,
    /// How many messages match. Without it, they are only counted.
    expected: Option<u64>,
}

/// What a dry run has counted, or the erasure that has begun.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum ErasureAnswer {
    Begun(Erasure),
    Counted {
        matched: u64,
        /// The messages in the time range whose bodies cannot be searched to their end. It is null if that is not known.
        partly_searchable: Option<u64>,
    },
}

/// How far the workers are.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Done,
}

impl State {
    pub fn of(revision: &Revision) -> Self {
        if revision.is_done { Self::Done } else { Self::Running }
    }
}

/// Who erased how much, when and why.
#[derive(Serialize, JsonSchema)]
pub struct Erasure {
    pub id: i64,
    pub state: State,
    /// How many messages.
    pub matched: i64,
    /// How many of these have been found and deleted so far.
    pub saga_changes: i64,
    pub failed_imports: i64,
    pub by: String,
    pub reason: String,
    pub accepted_at: Ticks,
    pub done_at: Option<Ticks>,
}

impl From<Revision> for Erasure {
    fn from(it: Revision) -> Self {
        Self {
            id: it.number,
            state: State::of(&it),
            matched: it.matched,
            saga_changes: it.scan.saga_changes,
            failed_imports: it.scan.failed_imports,
            accepted_at: Ticks::new(it.accepted_at),
            done_at: it.done_at.map(Ticks::new),
            by: it.by,
            reason: it.reason,
        }
    }
}

pub async fn erase(call: &Call) -> Answer {
    let ErasureRequest { q, from, to, reason, expected } = revising::request(call)?;
    let choice = Choice::new(call, q.as_deref().unwrap_or(""), [from.as_deref(), to.as_deref()]).await?;
    Ok(answer::json(&match expected {
        Some(expected) => {
            ErasureAnswer::Begun(choice.erase(call, expected, reason.as_deref().unwrap_or("")).await?.into())
        }
        None => ErasureAnswer::Counted {
            matched: revising::count(call, &choice.selection.query).await?,
            partly_searchable: choice.partly_searchable(call).await?,
        },
    }))
}

/// The page that is asked for, and how many there are in all.
pub async fn page(call: &Call) -> Result<(Vec<Erasure>, u64), Refusal> {
    let paging = call.paging()?;
    let (page, total) = call.storage()?.store.erasures(paging.skip(), paging.size).await?;
    Ok((page.into_iter().map(Erasure::from).collect(), total))
}

pub async fn list(call: &Call) -> Answer {
    let (page, total) = page(call).await?;
    Ok((answer::links(call, call.paging()?, total), answer::tagged_json(&page, total)).into_response())
}

pub async fn details(call: &Call) -> Answer {
    const NONE: Refusal = Refusal::NoSuch("erasure");
    let number = call.path_value("id").and_then(|id| id.trim().parse().ok()).ok_or(NONE)?;
    Ok(answer::json(&Erasure::from(call.storage()?.store.erasure(number).await?.ok_or(NONE)?)))
}
