//! One message as an API lists it or an export writes it, and the record that it becomes. Everything here is pure.

use base64::prelude::*;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use crate::message::{
    Entry, QueueMessage,
    fields::Fields,
    headers::{Headers, name},
    ids::{StorageKey, parse_guid},
    record::{Keeping, Record},
    time::Ticks,
};

/// Whatever follows from the headers is worked out again, so most members are not read.
#[derive(Debug, Deserialize)]
pub struct Row {
    headers: Vec<Header>,
    pub message_id: Option<String>,
    pub processed_at: Option<Ticks>,
    pub time_sent: Option<Ticks>,
    body_url: Option<String>,
    body_size: Option<u64>,
    /// Only an export has the rest.
    native_id: Option<String>,
    body: Option<String>,
    body_base64: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Header {
    key: String,
    /// Old versions give a value that looks like a number as one.
    #[serde(default)]
    value: Value,
}

impl Row {
    /// Its entry, still without a body.
    pub fn entry(&self, keeping: &Keeping, now: Ticks) -> Entry {
        let text = |value: &Value| {
            if value.is_null() { String::new() } else { value.as_str().map_or_else(|| value.to_string(), Into::into) }
        };
        let headers: Headers = self.headers.iter().map(|header| (header.key.clone(), text(&header.value))).collect();
        let has_own_key = headers.get(name::MESSAGE_ID).is_some_and(|id| !id.is_empty())
            && headers.get(name::PROCESSING_STARTED).and_then(Ticks::parse).is_some();
        // Without those headers, the key is a hash that has this in it.
        let stand_in =
            || format!("{} {}", self.message_id.as_deref().unwrap_or(""), self.processed_at.unwrap_or_default());
        let message =
            QueueMessage { native_id: self.native_id.clone().unwrap_or_else(stand_in), headers, body: Bytes::new() };
        let mut entry = Entry::new(message, keeping, now);
        if let Some(record) = entry.record_mut() {
            record.key = self.body_id().and_then(StorageKey::parse).filter(|_| !has_own_key).unwrap_or(record.key);
            record.ingested_at = record.ingested_at.map(|now| self.processed_at.unwrap_or(now));
            record.body_size = self.body_size.unwrap_or(0);
            // The listed id came from the transport's, which no API shows.
            if let Some(id) =
                self.message_id.as_deref().filter(|_| self.native_id.is_none() && record.native_id.is_some())
            {
                record.headers.set(name::MESSAGE_ID, id);
                record.native_id = None;
            }
        }
        entry
    }

    /// What stands for it in the address of its body. Old versions put the message id there as it is.
    pub fn body_id(&self) -> Option<&str> {
        Some(self.body_url.as_deref()?.strip_prefix("/messages/")?.rsplit_once("/body")?.0)
    }

    /// The body that an export has written into it.
    pub fn take_body(&mut self) -> Result<Option<Bytes>, base64::DecodeError> {
        let decoded = self.body_base64.take().map(|text| BASE64_STANDARD.decode(text.trim())).transpose()?;
        Ok(self.body.take().map(String::into_bytes).or(decoded).map(Bytes::from))
    }
}

/// The sagas that a message tells of.
pub fn sagas_of(record: &Record) -> Vec<Uuid> {
    let fields = Fields::of(record);
    let named = fields.invoked_sagas.iter().chain(&fields.originates_from_saga).map(|saga| saga.saga_id);
    named.chain(record.headers.get(name::SAGA_ID).and_then(parse_guid)).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use auditorium_contract::choice::BodyStorageType;
    use serde_json::json;

    use super::*;

    const KEEPING: Keeping =
        Keeping { retention: Duration::from_hours(1), bodies: BodyStorageType::Database, max_body_size: 9 };
    const KEY: &str = "ProcessedMessages-5-27672158-b7b7-d77f-7ba1-12aeff21f323";

    fn record(mut row: Value, headers: &[(&str, Value)]) -> Record {
        let endpoint = [(name::PROCESSING_ENDPOINT, json!("Sales"))];
        row["headers"] =
            endpoint.iter().chain(headers).map(|(key, value)| json!({"key": key, "value": value})).collect();
        serde_json::from_value::<Row>(row).unwrap().entry(&KEEPING, Ticks::now()).record_mut().unwrap().clone()
    }

    #[test]
    fn a_row_gets_the_key_of_ingestion_or_else_that_of_its_body_or_else_a_hash() {
        let (with_url, started) =
            (json!({"body_url": format!("/messages/{KEY}/body")}), "2026-03-14 09:26:53:589793 Z");
        let whole =
            record(with_url.clone(), &[(name::MESSAGE_ID, json!("m")), (name::PROCESSING_STARTED, json!(started))]);
        assert_eq!(whole.key, StorageKey::of(&QueueMessage { headers: whole.headers.clone(), ..Default::default() }));
        assert_eq!(record(with_url, &[]).key.to_string(), KEY);
        let [first, again, other] = ["a", "a", "b"].map(|id| record(json!({"message_id": id}), &[]).key);
        assert!(first == again && first != other);
    }

    #[test]
    fn what_no_header_says_is_kept_as_it_was_listed() {
        let row = json!({"message_id": "listed", "processed_at": "2021-02-03T04:05:06.1234567Z", "body_size": 70, "message_intent": 1});
        let record = record(row, &[("Null", Value::Null), ("Number", json!(5))]);
        let fields = Fields::of(&record);
        assert_eq!(
            (&*fields.message_id, &*fields.processed_at.to_string()),
            ("listed", "2021-02-03T04:05:06.1234567Z")
        );
        assert_eq!(
            (record.headers.get("Null"), record.headers.get("Number"), record.body_size),
            (Some(""), Some("5"), 70)
        );
    }
}
