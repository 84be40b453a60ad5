//! Copies the history of sagas. No route lists them, so their ids are gathered from the messages, in a collection.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use mongodb::bson::{Document, doc, rawdoc};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use uuid::Uuid;

use super::{Import, Progress, client::Version, copying::TOO_SLOW, progress::Stage};
use crate::{
    message::{Entry, QueueMessage, headers::name, saga_update, time::Ticks},
    monitor::Fault,
    search::retention::Start,
};

const SAGAS: &str = "import_sagas";
const FIRST_WITH_SAGAS: Version = (4, 13);
const SAGAS_IN_A_STEP: i64 = 100;
const CHANGES_AT_ONCE: usize = 200;

#[derive(Deserialize)]
struct History<'a> {
    saga_type: Option<String>,
    #[serde(borrow, default)]
    changes: Vec<&'a RawValue>,
}

impl Import {
    pub(super) async fn note_sagas(&self, ids: BTreeSet<Uuid>) {
        let documents: Vec<_> = ids.iter().map(|id| rawdoc! {"_id": format!("{}/{id}", self.id)}).collect();
        self.writer.storage.store.insert_all(SAGAS, &documents).await;
    }

    /// Takes one step.
    pub(super) async fn copy_sagas(&self, progress: &mut Progress, version: Version) -> Result<(), Fault> {
        let (store, prefix) = (&self.writer.storage.store, format!("{}/", self.id));
        // `0` follows `/`.
        let (sagas, own) =
            (store.raw(SAGAS).clone_with_type(), doc! {"_id": {"$gt": &prefix, "$lt": format!("{}0", self.id)}});
        let noted: Vec<Document> =
            store.attempt(async { sagas.find(own).limit(SAGAS_IN_A_STEP).await?.try_collect().await }).await?;
        let ids: Vec<_> = noted.iter().filter_map(|it| it.get_str("_id").ok()).collect();
        for id in ids.iter().filter(|_| version >= FIRST_WITH_SAGAS) {
            self.copy_saga(id.trim_start_matches(&prefix), progress).await?;
        }
        store.attempt(sagas.delete_many(doc! {"_id": {"$in": &ids}})).await?;
        if ids.is_empty() {
            progress.stage = Stage::Done;
        }
        Ok(())
    }

    async fn copy_saga(&self, id: &str, progress: &mut Progress) -> Result<(), Fault> {
        let mut note = |cause: &str| progress.note_missing(1, format!("the history of saga {id}: {cause}"));
        let Some(answer) = self.get_one(&["sagas", id]).await? else {
            note(TOO_SLOW);
            return Ok(());
        };
        let read =
            |content| serde_json::from_slice::<Option<History>>(content).map_err(|_| "it cannot be read".to_owned());
        let history = match (answer.status, answer.content.as_deref()) {
            // That is usual, as few endpoints report their sagas.
            (StatusCode::NO_CONTENT | StatusCode::NOT_FOUND, _) | (StatusCode::OK, Some([])) => Ok(None),
            (StatusCode::OK, Some(content)) => read(content),
            (StatusCode::OK, None) => Err("it is too large".into()),
            (status, _) => Err(format!("the other instance answered {status}")),
        };
        let history = history.inspect_err(|cause| note(cause));
        let Ok(Some(History { saga_type, changes })) = history else { return Ok(()) };
        for changes in changes.chunks(CHANGES_AT_ONCE) {
            let (now, mut entries) = (Ticks::now(), Vec::new());
            for change in changes {
                match Entry::new(as_update(id, saga_type.as_deref(), change), &self.keeping, now) {
                    mut entry @ Entry::Saga(..) => {
                        self.writer.set_expiry(&mut entry, Start::Processing, now);
                        entries.push(entry);
                    }
                    _ => progress.note_missing(1, format!("a change of saga {id}: it cannot be read")),
                }
            }
            progress.saga_changes += entries.len() as i64;
            self.writer.write(entries).await;
        }
        Ok(())
    }
}

/// The message in which an endpoint would have reported a change. Equal changes get one id from it, and are stored once.
fn as_update(saga_id: &str, saga_type: Option<&str>, change: &RawValue) -> QueueMessage {
    let change: Value = serde_json::from_str(change.get()).unwrap_or_default();
    let renamed = |message: &Value, names: &[(&str, &str)]| {
        let shared = [("time_sent", "TimeSent"), ("message_type", "MessageType"), ("intent", "Intent")];
        let present = shared.iter().chain(names).filter(|(shown, _)| !message[shown].is_null());
        Map::from_iter(present.map(|(shown, sent)| ((*sent).to_owned(), message[shown].clone())))
    };
    let of_cause = [
        ("message_id", "InitiatingMessageId"),
        ("is_saga_timeout_message", "IsSagaTimeoutMessage"),
        ("originating_endpoint", "OriginatingEndpoint"),
        ("originating_machine", "OriginatingMachine"),
    ];
    let of_result = [
        ("message_id", "ResultingMessageId"),
        ("delivery_delay", "DeliveryDelay"),
        ("deliver_at", "DeliveryAt"),
        ("destination", "Destination"),
    ];
    let results =
        change["outgoing_messages"].as_array().into_iter().flatten().map(|message| renamed(message, &of_result));
    let has_status = |status| change["status"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(status));
    let update = json!({
        "SagaId": saga_id,
        "SagaType": saga_type,
        "Endpoint": change["endpoint"],
        "SagaState": change["state_after_change"],
        "IsNew": has_status("new"),
        "IsCompleted": has_status("completed"),
        "StartTime": change["start_time"],
        "FinishTime": change["finish_time"],
        "Initiator": renamed(&change["initiating_message"], &of_cause),
        "ResultingMessages": Vec::from_iter(results),
    });
    let headers = [(name::ENCLOSED_MESSAGE_TYPES, saga_update::TYPE)].into_iter().collect();
    QueueMessage { native_id: String::new(), headers, body: update.to_string().into() }
}
