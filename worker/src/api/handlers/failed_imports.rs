//! Listing, retrying and deleting failed imports.

use auditorium_contract::value;
use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::{sync::watch, time::timeout};

use super::{
    Answer, Call, Refusal, answer,
    body::inert,
    lists::{Header, listed},
};
use crate::{
    api::call::Paging,
    memory::Reservation,
    message::{QueueMessage, headers::name, ids::parse_guid, time::Ticks},
    monitor::{Fault, Reason},
    pipeline::reimport::{Reimport, Tally},
    store::failed_imports::Summary,
};

const NONE: Refusal = Refusal::NoSuch("failed import");
/// What one row of the list takes, as a document and decoded.
const LARGEST_SUMMARY: usize = 5 << 10;

/// Sizes are known only in whole chunks, of which this is one.
const SMALL_FAILED_IMPORT: usize = 1 << 20;

/// A failed import with its headers.
#[derive(Serialize, JsonSchema)]
pub struct FailedImportDetails<'a> {
    #[serde(flatten)]
    summary: Summary,
    headers: Vec<Header<'a>>,
}

/// How many failed imports were deleted.
#[derive(Serialize, JsonSchema)]
pub struct Deleted {
    deleted: u64,
}

pub async fn list(call: &Call) -> Answer {
    let paging = call.paging()?;
    let (page, total) = summaries(call, paging).await?;
    Ok((answer::links(call, paging, total), answer::tagged_json(&page, total)).into_response())
}

/// One page, and how many there are in all.
pub async fn summaries(call: &Call, paging: Paging) -> Result<(Vec<Summary>, u64), Refusal> {
    let _reading = call.reserve_for_reading(paging.size * LARGEST_SUMMARY).await?;
    Ok(call.storage()?.store.failed_imports(paging.skip(), paging.size, call.deadline).await?)
}

pub async fn details(call: &Call) -> Answer {
    let (summary, message, _reading) = find(call).await?;
    Ok(answer::json(&FailedImportDetails { summary, headers: listed(&message.headers) }))
}

pub async fn body(call: &Call) -> Answer {
    let (_, message, _reading) = find(call).await?;
    // A small body would keep large headers in memory, as it is a slice of the same bytes.
    let is_small = message.body.len() < message.headers.size();
    inert(
        if is_small { message.body.to_vec().into() } else { message.body },
        message.headers.get(name::CONTENT_TYPE).unwrap_or("text/plain"),
    )
}

/// Whether a retry has ended, and how far it has come.
pub struct Retry {
    pub has_ended: bool,
    pub tally: Tally,
}

impl Retry {
    fn answer(self) -> Response {
        (if self.has_ended { StatusCode::OK } else { StatusCode::ACCEPTED }, answer::json(&self.tally)).into_response()
    }
}

pub async fn retry_one(call: &Call) -> Answer {
    start_one(call).await.map(Retry::answer)
}

pub async fn retry_all(call: &Call) -> Answer {
    start_all(call).await.map(Retry::answer)
}

pub async fn start_one(call: &Call) -> Result<Retry, Refusal> {
    size(call).await?;
    let (id, turn) = (id(call)?, call.api.retrying_one.clone());
    let work = async move |run: Reimport| {
        let _turn = turn.lock().await;
        run.these(vec![id]).await
    };
    retry(call, work).await
}

pub async fn start_all(call: &Call) -> Result<Retry, Refusal> {
    let alone =
        call.api.retrying.clone().try_lock_owned().map_err(|_| Refusal::Conflict("a retry is under way".into()))?;
    retry(call, |run| async move { run.all().await.inspect(|()| drop(alone)) }).await
}

/// The work outlasts the request, which at its deadline answers 202 with the progress so far.
async fn retry<F>(call: &Call, work: impl FnOnce(Reimport) -> F) -> Result<Retry, Refusal>
where
    F: Future<Output = Result<(), Fault>> + Send + 'static,
{
    let (writer, instance) = (call.writer()?.clone(), &call.api.instance);
    if writer.outbox.is_none() && instance.forwards {
        return Err(Refusal::Conflict(
            "a retried message must be forwarded, so this worker needs ConnectionString".into(),
        ));
    }
    let (tally, seen) = watch::channel(Tally::default());
    let working = tokio::spawn(work(Reimport { writer, keeping: instance.keeping, tally }));
    let has_ended = match timeout(call.deadline.left(), working).await {
        Ok(outcome) => outcome.map_err(|error| Fault::new(Reason::Error, error)).flatten().map(|()| true)?,
        Err(_) => false,
    };
    Ok(Retry { has_ended, tally: *seen.borrow() })
}

pub async fn delete_one(call: &Call) -> Answer {
    match call.storage()?.store.delete_failed_imports(&[id(call)?]).await? {
        0 => Err(NONE),
        deleted => Ok(answer::json(&Deleted { deleted })),
    }
}

pub async fn delete_old(call: &Call) -> Answer {
    let age = call.read("older_than", "a duration such as 7d or 12h", |text| value::duration(text).ok())?;
    let age = age.ok_or(Refusal::BadRequest("say which with older_than, such as 7d; 0s is all".into()))?;
    let (store, before, mut deleted) = (&call.storage()?.store, Ticks::now().before(age), 0);
    let mut ids = store.failed_import_ids("", before).await?;
    while let Some(last) = ids.last() {
        deleted += store.delete_failed_imports(&ids).await?;
        ids = store.failed_import_ids(last, before).await?;
    }
    Ok(answer::json(&Deleted { deleted }))
}

fn id(call: &Call) -> Result<String, Refusal> {
    call.path_value("id").and_then(parse_guid).map(|id| id.to_string()).ok_or(NONE)
}

async fn size(call: &Call) -> Result<usize, Refusal> {
    call.storage()?.store.failed_import_size(&id(call)?, call.deadline).await?.ok_or(NONE)
}

/// With the memory that reading it takes.
pub async fn find(call: &Call) -> Result<(Summary, QueueMessage, Option<Reservation>), Refusal> {
    let size = size(call).await?;
    if size > SMALL_FAILED_IMPORT {
        // Beforehand, so that it is not read only to be dropped for lack of room.
        call.cover(size, size)?;
    }
    let reading = call.reserve_for_reading(2 * size).await?;
    let (summary, message) = call.storage()?.store.failed_import(&id(call)?).await?.ok_or(NONE)?;
    Ok((summary, message, reading))
}
