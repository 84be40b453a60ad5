//! A saga's history.

use axum::{http::StatusCode, response::IntoResponse};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Answer, Call, Refusal, answer};
use crate::{
    message::{ids::parse_guid, saga_update::Change},
    monitor::{Fault, Reason},
};

/// A saga's changes, newest first.
#[derive(Serialize, JsonSchema)]
pub struct SagaHistory {
    id: String,
    saga_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    saga_type: Option<String>,
    #[schemars(with = "Vec<Change>")]
    changes: Vec<Box<RawValue>>,
}

pub async fn history(call: &Call) -> Answer {
    let id =
        call.path_value("id").and_then(parse_guid).ok_or(Refusal::BadRequest("a saga's id must be a GUID".into()))?;
    let history = call.storage()?.store.saga_history(id, call.deadline).await?;
    if history.changes.is_empty() {
        return Ok((StatusCode::NO_CONTENT, answer::total_count(0)).into_response());
    }
    let changes = history.changes.into_iter().map(RawValue::from_string).collect::<Result<_, _>>();
    let changes = changes
        .map_err(|error| Fault::new(Reason::Damaged, format_args!("a change of saga {id} cannot be read: {error}")))?;
    Ok(answer::tagged_json(
        &SagaHistory { id: id.to_string(), saga_id: id.to_string(), saga_type: history.saga_type, changes },
        1,
    ))
}
