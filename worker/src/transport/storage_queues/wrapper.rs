//! NServiceBus's names and messages in Azure Storage Queues.

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    message::{
        QueueMessage,
        headers::{Headers, name, split_address},
        ids::deterministic_guid,
    },
    transport::{
        json_headers::{from_json, to_json},
        polling::Content,
    },
};

/// They are numbered from 1.
const INTENTS: [&str; 5] = ["Send", "Publish", "Subscribe", "Unsubscribe", "Reply"];

/// The name that an address has in Azure.
pub fn queue_name(address: &str) -> String {
    let original = split_address(address).0.to_lowercase();
    let mut letters: Vec<_> = original.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '-' }).collect();
    letters.dedup_by(|next, first| *next == '-' && *first == '-');
    let name = String::from_iter(letters);
    match name.len() {
        ..=63 => name,
        _ => format!("{}-{}", name[..26].trim_matches('-'), deterministic_guid(&[&original])),
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Wrapper {
    id: String,
    headers: Headers,
    body: Option<String>,
    correlation_id: Option<String>,
    reply_to_address: Option<String>,
    /// A number, or a name from a serializer that is set up so.
    #[serde(default)]
    message_intent: Value,
}

/// What the text of the queue's message `id` holds.
pub fn decode(id: &str, text: &str) -> Content {
    unwrap(text).map(Content::Message).unwrap_or_else(|why| {
        let whole = QueueMessage { native_id: id.into(), body: text.to_owned().into(), ..QueueMessage::default() };
        Content::Undecodable(whole, why.into())
    })
}

fn unwrap(text: &str) -> Result<QueueMessage, &'static str> {
    let json = BASE64_STANDARD.decode(text).map_err(|_| "its text is not base64")?;
    let Wrapper { id, mut headers, body, correlation_id, reply_to_address, message_intent } = from_json(&json)
        .map_err(|_| "it is not a JSON object with Id and Headers; endpoints must write the wrapper as JSON")?;
    let body = BASE64_STANDARD.decode(body.unwrap_or_default()).map_err(|_| "its Body is not base64")?;
    let numbered =
        message_intent.as_u64().and_then(|number| INTENTS.get(usize::try_from(number).ok()?.checked_sub(1)?));
    headers.remove(name::CORRELATION_ID);
    for (name, value) in [
        (name::CORRELATION_ID, correlation_id.as_deref()),
        (name::REPLY_TO_ADDRESS, reply_to_address.as_deref()),
        (name::MESSAGE_INTENT, numbered.copied().or(message_intent.as_str())),
    ] {
        value.inspect(|value| headers.set(name, value));
    }
    Ok(QueueMessage { native_id: id, headers, body: body.into() })
}

/// The text to send.
pub fn encode(QueueMessage { native_id, headers, body }: &QueueMessage) -> String {
    let intent = headers.get(name::MESSAGE_INTENT).unwrap_or("");
    BASE64_STANDARD.encode(to_json(&Wrapper {
        id: native_id.clone(),
        headers: headers.clone(),
        body: Some(BASE64_STANDARD.encode(body)),
        correlation_id: headers.get(name::CORRELATION_ID).map(str::to_owned),
        reply_to_address: headers.get(name::REPLY_TO_ADDRESS).map(str::to_owned),
        message_intent: (INTENTS.iter().position(|it| it.eq_ignore_ascii_case(intent)).unwrap_or(0) + 1).into(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_of_nservicebus() {
        assert_eq!(queue_name("Particular.ServiceControl._Audit@account"), "particular-servicecontrol-audit");
        assert_eq!(
            queue_name(&format!("{}.{}", "A".repeat(25), "b".repeat(40))),
            "aaaaaaaaaaaaaaaaaaaaaaaaa-137d5392-62a1-3143-1fd9-b2753b9d2688"
        );
    }

    #[test]
    fn the_wrappers_fields_overwrite_the_headers() {
        let old = r#""Headers":{"NServiceBus.CorrelationId":"a","NServiceBus.ReplyToAddress":"a","NServiceBus.MessageIntent":"a"}"#;
        for (fields, expected) in [
            (r#""CorrelationId":"c","ReplyToAddress":"r","MessageIntent":5"#, [Some("c"), Some("r"), Some("Reply")]),
            (
                r#""CorrelationId":null,"ReplyToAddress":null,"MessageIntent":"Publish""#,
                [None, Some("a"), Some("Publish")],
            ),
            (r#""Body":null,"MessageIntent":0"#, [None, Some("a"), Some("a")]),
        ] {
            let message = unwrap(&BASE64_STANDARD.encode(format!("\u{feff}{{\"Id\":\"i\",{old},{fields}}}"))).unwrap();
            let names = [name::CORRELATION_ID, name::REPLY_TO_ADDRESS, name::MESSAGE_INTENT];
            assert_eq!(names.map(|name| message.headers.get(name)), expected);
        }
    }
}
