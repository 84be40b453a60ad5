//! The messages in which endpoints report a saga's changes.

use std::{collections::HashMap, fmt};

use auditorium_contract::value::time_span;
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, SeqAccess, Visitor},
};
use uuid::Uuid;

use super::{
    QueueMessage,
    failed_import::Unusable,
    headers::{Headers, name},
    ids::{StorageKey, content_guid, deterministic_guid},
    time::{Ticks, TimeSpan},
};

pub(crate) const TYPE: &str = "ServiceControl.EndpointPlugin.Messages.SagaState.SagaUpdatedMessage";
/// With [`MOST_OUTGOING`], this keeps a snapshot within a document.
const LARGEST_BODY: usize = 12 << 20;
const MOST_OUTGOING: usize = 10_000;

/// Whether a message is a saga update.
pub fn is_one(headers: &Headers) -> bool {
    headers.get(name::ENCLOSED_MESSAGE_TYPES) == Some(TYPE)
}

/// One change of one saga, as it is stored.
#[derive(Debug, Clone)]
pub struct Snapshot {
    /// The saga.
    pub saga_id: Uuid,
    /// Its type.
    pub saga_type: Option<String>,
    /// The same for every redelivery.
    pub id: Uuid,
    /// When it stops being shown.
    pub expires_at: Ticks,
    /// What happened.
    pub change: Change,
}

/// One change of a saga.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "SagaChange")]
pub struct Change {
    start_time: Ticks,
    /// When handling ended.
    pub finish_time: Ticks,
    #[schemars(extend("enum" = ["new", "updated", "completed"]))]
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    state_after_change: Option<String>,
    initiating_message: InitiatingMessage,
    outgoing_messages: Vec<OutgoingMessage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    endpoint: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Update {
    saga_id: Uuid,
    saga_type: Option<String>,
    endpoint: Option<String>,
    saga_state: Option<String>,
    is_new: bool,
    is_completed: bool,
    start_time: Ticks,
    finish_time: Ticks,
    initiator: Option<InitiatingMessage>,
    #[serde(deserialize_with = "distinct_messages")]
    resulting_messages: Vec<OutgoingMessage>,
}

/// The message that a saga handled.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all(deserialize = "PascalCase"), default)]
struct InitiatingMessage {
    #[serde(rename(deserialize = "InitiatingMessageId"), skip_serializing_if = "Option::is_none")]
    message_id: Option<String>,
    is_saga_timeout_message: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    originating_endpoint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    originating_machine: Option<String>,
    time_sent: Ticks,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    intent: Option<String>,
}

/// A message that a saga sent.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all(deserialize = "PascalCase"), default)]
struct OutgoingMessage {
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery_delay: Option<TimeSpan>,
    #[serde(rename(deserialize = "DeliveryAt"), skip_serializing_if = "Option::is_none")]
    deliver_at: Option<Ticks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination: Option<String>,
    #[serde(rename(deserialize = "ResultingMessageId"), skip_serializing_if = "Option::is_none")]
    message_id: Option<String>,
    time_sent: Ticks,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    intent: Option<String>,
}

/// Stands for a change, which is given as JSON, by whichever way it has come.
pub(crate) fn key_of_change(saga_id: Uuid, finished: Ticks, json: &str) -> StorageKey {
    StorageKey::new(finished, deterministic_guid(&[&saga_id.to_string(), json]))
}

impl Change {
    /// The types of the message that caused it, and the endpoint of the saga.
    pub(crate) fn cause(&self) -> [&str; 2] {
        [&self.initiating_message.message_type, &self.endpoint].map(|name| name.as_deref().unwrap_or(""))
    }

    /// As it is stored, and shown.
    pub(crate) fn json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

impl Snapshot {
    /// Reads a saga update.
    pub fn read(message: &QueueMessage, expires_at: Ticks) -> Result<Self, Unusable> {
        if message.body.len() > LARGEST_BODY {
            return Err(Unusable::Unstorable(format!("the saga update exceeds {} MiB", LARGEST_BODY >> 20)));
        }
        let json = message.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&message.body);
        let unreadable = |error: serde_json::Error| Unusable::BadSagaUpdate(format!("{:.300}", error.to_string()));
        let update: Update = serde_json::from_slice(json).map_err(unreadable)?;
        let change = Change {
            start_time: update.start_time,
            finish_time: update.finish_time,
            status: match (update.is_completed, update.is_new) {
                (true, _) => "completed",
                (false, true) => "new",
                (false, false) => "updated",
            },
            state_after_change: update.saga_state,
            initiating_message: update.initiator.ok_or(Unusable::BadSagaUpdate("it has no Initiator".into()))?,
            outgoing_messages: update.resulting_messages,
            endpoint: update.endpoint,
        };
        Ok(Self { saga_id: update.saga_id, saga_type: update.saga_type, id: content_guid(message), expires_at, change })
    }
}

/// A repeated id replaces the earlier entry in its place. Counting while reading bounds the memory.
fn distinct_messages<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<OutgoingMessage>, D::Error> {
    struct Messages;
    impl<'de> Visitor<'de> for Messages {
        type Value = Vec<OutgoingMessage>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            write!(formatter, "an array of at most {MOST_OUTGOING} ResultingMessages")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
            let (mut messages, mut places) = (Vec::new(), HashMap::new());
            while let Some(message) = items.next_element::<OutgoingMessage>()? {
                let next = messages.len();
                match message.message_id.clone().map_or(next, |id| *places.entry(id).or_insert(next)) {
                    MOST_OUTGOING => return Err(Error::invalid_length(next + 1, &self)),
                    place if place == next => messages.push(message),
                    place => messages[place] = message,
                }
            }
            Ok(messages)
        }
    }
    deserializer.deserialize_seq(Messages)
}

impl<'de> Deserialize<'de> for Ticks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| Error::custom("a date is not ISO 8601"))
    }
}

impl<'de> Deserialize<'de> for TimeSpan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let span = time_span(String::deserialize(deserializer)?.trim());
        span.map(Self::from).ok_or_else(|| Error::custom("a delay is not written as [d.]h:m:s"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(body: impl ToString) -> Result<Value, String> {
        let message = QueueMessage { body: body.to_string().into(), ..QueueMessage::default() };
        Snapshot::read(&message, Ticks::MAX).map(|snapshot| json!(snapshot.change)).map_err(|error| error.to_string())
    }

    #[test]
    fn missing_members_default_and_a_repeated_id_keeps_its_place() {
        let outgoing = json!([
            {"ResultingMessageId": "a", "Destination": "old"},
            {"ResultingMessageId": "b", "DeliveryAt": "2031-04-09T10:00:00+02:00"},
            {"ResultingMessageId": "a", "DeliveryDelay": "1:0:00:00"},
        ]);
        let update = json!({"IsNew": true, "IsCompleted": true, "Initiator": {}, "ResultingMessages": outgoing});
        let never = "0001-01-01T00:00:00Z";
        let expected = json!({
            "start_time": never, "finish_time": never, "status": "completed",
            "initiating_message": {"is_saga_timeout_message": false, "time_sent": never},
            "outgoing_messages": [
                {"message_id": "a", "delivery_delay": "1.00:00:00", "time_sent": never},
                {"message_id": "b", "deliver_at": "2031-04-09T08:00:00Z", "time_sent": never},
            ],
        });
        assert_eq!(read(format!("\u{feff}{update}")), Ok(expected));
    }

    #[test]
    fn what_is_wrong_is_named() {
        for (body, expected) in [
            (json!({"initiator": {}}), "no Initiator"),
            (json!({"Initiator": {}, "ResultingMessages": null}), "an array"),
            (json!({"Initiator": {}, "ResultingMessages": vec![json!({}); 10_001]}), "at most 10000"),
            (json!({"Initiator": {}, "IsNew": "yes"}), "a boolean"),
            (json!({"Initiator": {"TimeSent": "soon"}}), "ISO 8601"),
        ] {
            assert!(read(body).unwrap_err().contains(expected), "{expected}");
        }
    }

    #[test]
    fn an_unknown_member_is_passed_over_at_any_depth() {
        assert!(read(format!(r#"{{"Initiator":{{}},"Deep":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000))).is_ok());
    }
}
