//! Headers as one JSON object, which is how every transport but RabbitMQ and Service Bus carries them.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

use super::polling::Content;
use crate::message::{QueueMessage, headers::Headers};

/// Holds the text of headers that cannot be read.
const RAW_HEADERS: &str = "Auditorium.RawHeaders";

impl Serialize for Headers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// A null counts as empty.
impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pairs = BTreeMap::<String, Option<String>>::deserialize(deserializer)?;
        Ok(pairs.into_iter().map(|(name, value)| (name, value.unwrap_or_default())).collect())
    }
}

/// Reads JSON that .NET wrote, which may begin with a byte order mark.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json))
}

/// Writes headers, or an envelope that holds them.
pub fn to_json(value: &impl Serialize) -> String {
    // Only a map whose keys are not text can fail.
    serde_json::to_string(value).unwrap_or_default()
}

/// The message with these headers. An empty text stands for none.
pub fn decode(native_id: String, json: &[u8], body: Bytes) -> Content {
    match if json.is_empty() { Ok(Headers::default()) } else { from_json(json) } {
        Ok(headers) => Content::Message(QueueMessage { native_id, headers, body }),
        Err(error) => {
            let headers = [(RAW_HEADERS, String::from_utf8_lossy(json))].into_iter().collect();
            let why = format!("its headers are not a JSON object of strings, from column {}", error.column());
            Content::Undecodable(QueueMessage { native_id, headers, body }, why)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(json: &str) -> Result<String, String> {
        match decode("id".into(), json.as_bytes(), Bytes::new()) {
            Content::Message(message) => Ok(to_json(&message.headers)),
            Content::Undecodable(message, _) => Err(message.headers.get(RAW_HEADERS).unwrap().into()),
            _ => unreachable!(),
        }
    }

    #[test]
    fn any_object_of_strings_is_read_and_anything_else_is_kept() {
        assert_eq!(headers("\u{feff} {\"b\": \"x\\/y\", \"a\": null}\r\n"), Ok(r#"{"a":"","b":"x/y"}"#.into()));
        assert_eq!(headers(""), Ok("{}".into()));
        for json in ["[]", "{\"a\": 1}", "{\"a\""] {
            assert_eq!(headers(json), Err(json.into()));
        }
    }
}
