//! How much is stored, and applying the retention to it.

use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Answer, Call, Refusal, answer, erasures::State};
use crate::{
    api::{revising, stored::Stored},
    message::time::Ticks,
    search::retention::{self, Application},
    store::revisions::Revision,
};

/// Whether to apply the retention.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplicationRequest {
    /// How many messages a dry run said would go. Without it, this is a dry run.
    expected: Option<u64>,
}

/// What applying the retention does.
#[derive(Serialize, JsonSchema)]
pub struct ApplicationAnswer {
    /// How many messages go.
    matched: u64,
    /// It is absent after a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<State>,
    /// The retention and the rules that are applied.
    applies: Value,
}

pub async fn storage(call: &Call) -> Answer {
    let (stored, gap) = Stored::read(call).await?;
    Ok((answer::incomplete(gap), answer::json(&stored)).into_response())
}

pub async fn apply(call: &Call) -> Answer {
    let ApplicationRequest { expected } = revising::request(call)?;
    revising::prepare(call).await?;
    let (storage, mut matched) = (call.storage()?, 0);
    let application = Application { retention: (*storage.retention).clone(), at: Ticks::now() };
    for query in application.queries() {
        matched += revising::count(call, &query).await?;
    }
    let applies = retention::to_json(&application.retention);
    let Some(expected) = expected else {
        return Ok(answer::json(&ApplicationAnswer { matched, state: None, applies }));
    };
    // More fall due with every moment.
    if matched > expected.saturating_add(expected / 100) {
        return Err(Refusal::Conflict(format!(
            "{matched} messages would go, and {expected} were expected; nothing was changed"
        )));
    }
    if storage.store.last_application().await?.is_some_and(|last| !last.is_done) {
        return Err(Refusal::Conflict(revising::APPLYING.into()));
    }
    let revision =
        Revision { retention: Some(applies.to_string()), ..revising::by_caller(call, matched, application.at) };
    let state = Some(State::of(&storage.accept(revision, &[]).await?));
    Ok(answer::json(&ApplicationAnswer { matched, state, applies }))
}
