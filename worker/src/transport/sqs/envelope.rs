//! The four ways in which a message is put into SQS.

use std::time::Duration;

use auditorium_contract::value::time_span;
use base64::prelude::*;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    message::{
        QueueMessage,
        headers::{Headers, name},
        time::TimeSpan,
    },
    transport::{
        Outgoing,
        json_headers::{from_json, to_json},
    },
};

const HEADERS: &str = "NServiceBus.AmazonSQS.Headers";
const DELAY: &str = "NServiceBus.AmazonSQS.DelaySeconds";
const TIME_TO_BE_RECEIVED: &str = "NServiceBus.AmazonSQS.TimeToBeReceived";
const TYPE_NAME: &str = "MessageTypeFullName";
/// The attribute that says where a body is.
pub const S3_KEY: &str = "S3BodyKey";
/// SQS takes no empty text.
const EMPTY: &str = "empty message";

/// A message as SQS has it.
#[derive(Debug, Clone, Default)]
pub struct Wire {
    /// Its attributes, as text.
    pub attributes: Headers,
    /// Its text.
    pub text: String,
}

/// A message that has been read, except for a body in S3.
#[derive(Debug)]
pub struct Opened {
    /// The message.
    pub message: QueueMessage,
    /// Where its body is, if not in the message.
    pub s3_key: Option<String>,
    /// From when it was sent.
    pub time_to_live: Option<Duration>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Envelope {
    body: Option<String>,
    s3_body_key: Option<String>,
    headers: Headers,
    /// Old endpoints write these two.
    #[serde(skip_serializing)]
    time_to_be_received: Option<String>,
    #[serde(default, skip_serializing)]
    reply_to_address: Value,
}

impl Wire {
    /// What counts against SQS's limit.
    pub fn size(&self) -> usize {
        self.text.len()
            + self.attributes.iter().map(|(name, value)| name.len() + "String".len() + value.len()).sum::<usize>()
    }

    /// Reads it, or says why it cannot be.
    pub fn open(&self, id: &str) -> Result<Opened, &'static str> {
        let (sent, envelope): (Headers, Envelope);
        let attributes = &self.attributes;
        let own =
            attributes.iter().filter(|(it, _)| ![name::MESSAGE_ID, HEADERS, DELAY, TIME_TO_BE_RECEIVED].contains(it));
        let native = [(name::MESSAGE_ID, id)].into_iter();
        let (mut text, mut s3_key) = (Some(&*self.text), attributes.get(S3_KEY));
        let mut headers: Headers = if let Some(json) = attributes.get(HEADERS) {
            sent =
                from_json(json.as_bytes()).map_err(|_| "its attribute of headers is not a JSON object of strings")?;
            native.chain(sent.iter().filter(|&(name, _)| name != DELAY)).chain(own).collect()
        } else if let Some(type_name) = attributes.get(TYPE_NAME) {
            native.chain(own).chain([(name::ENCLOSED_MESSAGE_TYPES, type_name)]).collect()
        } else if let Some(found) = from_json(self.text.as_bytes()).ok().filter(Envelope::is_of_nservicebus) {
            envelope = found;
            (text, s3_key) = (envelope.body.as_deref(), envelope.s3_body_key.as_deref());
            let old = [
                (TIME_TO_BE_RECEIVED, envelope.time_to_be_received.as_deref()),
                (name::REPLY_TO_ADDRESS, envelope.reply_to_address["Queue"].as_str()),
            ];
            envelope.headers.iter().chain(old.into_iter().filter_map(|(name, value)| Some((name, value?)))).collect()
        } else {
            s3_key = None;
            native.chain(own).collect()
        };
        let time_to_live = headers.get(TIME_TO_BE_RECEIVED).and_then(time_span).and_then(|it| it.try_into().ok());
        headers.remove(TIME_TO_BE_RECEIVED);
        Ok(Opened {
            message: QueueMessage { native_id: id.into(), headers, body: body_of(text.unwrap_or("")) },
            s3_key: s3_key.filter(|key| !key.is_empty()).map(str::to_owned),
            time_to_live,
        })
    }

    /// All of it, as a message.
    pub fn whole(self, id: &str) -> QueueMessage {
        QueueMessage { native_id: id.into(), headers: self.attributes, body: self.text.into() }
    }

    /// What is sent. With `s3_key`, the body is left out.
    pub fn of(Outgoing { message, time_to_live, .. }: &Outgoing, wraps: bool, s3_key: Option<&str>) -> Self {
        let (mut headers, body) = (message.headers.clone(), &message.body);
        time_to_live.inspect(|&time| headers.set(TIME_TO_BE_RECEIVED, &TimeSpan::from(time).to_string()));
        let mut attributes: Headers = s3_key.map(|key| (S3_KEY, key)).into_iter().collect();
        attributes.set(name::MESSAGE_ID, &message.native_id);
        let reads_back = |text: &&str| !wraps && !text.contains(is_forbidden) && body_of(text) == body;
        let text = match s3_key {
            Some(_) if wraps => String::new(),
            _ if s3_key.is_some() || body.is_empty() => EMPTY.into(),
            _ => {
                str::from_utf8(body).ok().filter(reads_back).map_or_else(|| BASE64_STANDARD.encode(body), str::to_owned)
            }
        };
        if !wraps {
            attributes.set(HEADERS, &escaped(to_json(&headers)));
            return Self { attributes, text };
        }
        // Or it would not be taken for an envelope.
        if !headers.contains(name::MESSAGE_ID) {
            headers.set(name::MESSAGE_ID, &message.native_id);
        }
        let envelope =
            Envelope { body: Some(text), s3_body_key: s3_key.map(str::to_owned), headers, ..Envelope::default() };
        Self { attributes, text: escaped(to_json(&envelope)) }
    }
}

impl Envelope {
    fn is_of_nservicebus(&self) -> bool {
        [name::MESSAGE_ID, name::ENCLOSED_MESSAGE_TYPES].iter().any(|name| self.headers.contains(name))
            || self.headers.get(name::CONTROL_MESSAGE) == Some("True")
    }
}

fn body_of(text: &str) -> Bytes {
    match text {
        EMPTY => Bytes::new(),
        _ => BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.into()).into(),
    }
}

/// SQS takes only the characters of XML.
fn is_forbidden(letter: char) -> bool {
    matches!(letter, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}

/// JSON escapes the other forbidden characters by itself.
fn escaped(json: String) -> String {
    json.replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_time_to_live_is_taken_out_of_the_headers() {
        let text = r#"{"Headers":{"NServiceBus.ControlMessage":"True"},"TimeToBeReceived":"1.00:00:05"}"#.into();
        let opened = Wire { text, ..Wire::default() }.open("id").unwrap();
        assert_eq!(opened.time_to_live, Some(Duration::from_secs(86_405)));
        assert_eq!(to_json(&opened.message.headers), r#"{"NServiceBus.ControlMessage":"True"}"#);
    }

    #[test]
    fn a_message_without_an_id_header_keeps_its_headers() {
        let message =
            QueueMessage { native_id: "n".into(), headers: [("a", "b")].into_iter().collect(), body: Bytes::new() };
        let wire = Wire::of(&Outgoing { destination: String::new(), message, time_to_live: None }, true, None);
        assert_eq!(to_json(&wire.open("id").unwrap().message.headers), r#"{"NServiceBus.MessageId":"n","a":"b"}"#);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_sent_is_allowed_and_reads_back(
            body in prop_oneof![any::<Vec<u8>>(), "[a-z]{4}|empty message|[a\0\u{ffff}]{0,3}".prop_map(String::into_bytes)],
            value in "[a\0\u{ffff}\"]{0,4}",
            wraps: bool,
        ) {
            let headers = [(name::MESSAGE_ID, "m"), ("Shop.Note", &value)].into_iter().collect();
            let message = QueueMessage { native_id: "id".into(), headers, body: body.into() };
            let wire = Wire::of(&Outgoing { destination: String::new(), message: message.clone(), time_to_live: None }, wraps, None);
            prop_assert!(!wire.text.is_empty() && !wire.text.contains(is_forbidden));
            prop_assert!(!wire.attributes.iter().any(|(_, value)| value.contains(is_forbidden)));
            prop_assert_eq!(wire.open("id").unwrap().message, message);
        }
    }
}
