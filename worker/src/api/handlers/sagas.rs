//! A saga's history.

use std::io::Write;

use axum::{http::StatusCode, response::IntoResponse};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{Answer, Call, Refusal, answer};
use crate::{
    api::array::{Array, Element, unwritable},
    message::{ids::parse_guid, saga_update::Change},
    monitor::{Fault, Reason},
    store::{LARGEST_ANSWER, sagas::History},
};

/// A history past this many bytes is expected to fill an answer.
const LONG_HISTORY: usize = 512 << 10;
const AFTER_CHANGES: &str = "]}";

/// A saga's changes, newest first.
#[derive(Serialize, JsonSchema)]
pub struct SagaHistory {
    id: String,
    saga_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    saga_type: Option<String>,
    #[schemars(with = "Vec<Change>")]
    changes: [(); 0],
}

/// The JSON of a change.
struct StoredChange(String);

impl Element for StoredChange {
    fn size(&self) -> usize {
        size_of::<Self>() + self.0.len()
    }

    fn write(&self, into: &mut impl Write) -> Result<(), Fault> {
        let json: &RawValue = serde_json::from_str(&self.0)
            .map_err(|error| Fault::new(Reason::Damaged, format_args!("a change of a saga cannot be read: {error}")))?;
        into.write_all(json.get().as_bytes()).map_err(unwritable)
    }
}

/// The saga that the request names, and its history.
pub async fn read(call: &Call) -> Result<(Uuid, History), Refusal> {
    let id =
        call.path_value("id").and_then(parse_guid).ok_or(Refusal::BadRequest("a saga's id must be a GUID".into()))?;
    let store = &call.storage()?.store;
    // How large a reply of the database will be cannot be known, so sagas are read one at a time.
    let _reading = call.reserve_for_reading(LARGEST_ANSWER).await?;
    let expected = |bytes| if bytes < LONG_HISTORY { LONG_HISTORY } else { LARGEST_ANSWER };
    let history = store.saga_history_within(id, call.deadline, |bytes| call.cover(bytes, expected(bytes))).await?;
    Ok((id, history))
}

pub async fn history(call: &Call) -> Answer {
    let (id, history) = read(call).await?;
    if history.changes.is_empty() {
        return Ok((StatusCode::NO_CONTENT, answer::total_count(0)).into_response());
    }
    let empty = SagaHistory { id: id.to_string(), saga_id: id.to_string(), saga_type: history.saga_type, changes: [] };
    let before = serde_json::to_string(&empty).map_err(unwritable)?.trim_end_matches(AFTER_CHANGES).to_owned();
    let elements = history.changes.into_iter().map(StoredChange).collect();
    Ok(Array { before, elements, after: AFTER_CHANGES }.answer(1).await?)
}
