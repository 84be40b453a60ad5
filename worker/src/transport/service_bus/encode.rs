//! From an NServiceBus message to an AMQP message.

use bytes::Bytes;
use fe2o3_amqp::types::messaging::{ApplicationProperties, Data, Header, Properties};

use super::decode::EXCEPTION_MESSAGE;
use crate::{
    message::headers::name,
    monitor::{Fault, Reason},
    transport::Outgoing,
};

/// These headers are cut to fit into a property.
const CUT: [&str; 2] = ["NServiceBus.ExceptionInfo.StackTrace", EXCEPTION_MESSAGE];
const LONGEST_CUT: usize = 30_719;

/// Its id is always new, so that a queue's duplicate detection drops nothing.
pub fn encode(Outgoing { message, time_to_live, .. }: &Outgoing) -> Result<Bytes, Fault> {
    let ttl = time_to_live.map(|time| time.as_millis().try_into().unwrap_or(u32::MAX));
    let own = |name| message.headers.get(name).map(str::to_owned);
    let properties = Properties {
        message_id: Some(uuid::Uuid::new_v4().to_string().into()),
        correlation_id: own(name::CORRELATION_ID).map(Into::into),
        reply_to: own(name::REPLY_TO_ADDRESS),
        content_type: own(name::CONTENT_TYPE).filter(|text| text.is_ascii()).map(Into::into),
        ..Properties::default()
    };
    let headers = message.headers.iter().map(|(name, text)| {
        let text = if CUT.contains(&name) { &text[..text.floor_char_boundary(LONGEST_CUT)] } else { text };
        (name.to_owned(), text.into())
    });
    let write = || {
        let mut payload = serde_amqp::to_vec(&Header { durable: true, ttl, ..Header::default() })?;
        payload.extend(serde_amqp::to_vec(&properties)?);
        payload.extend(serde_amqp::to_vec(&ApplicationProperties(headers.collect()))?);
        payload.extend(serde_amqp::to_vec(&Data(message.body.to_vec().into()))?);
        Ok(payload.into())
    };
    write().map_err(|error: serde_amqp::Error| Fault::new(Reason::Unsendable, error))
}

#[cfg(test)]
mod tests {
    use super::{super::decode::decode, *};
    use crate::message::QueueMessage;

    #[test]
    fn a_stack_trace_is_cut_between_characters_and_the_id_is_new() {
        let headers = [(CUT[0], "é".repeat(20_000)), (name::CONTENT_TYPE, "tëxt".into())].into_iter().collect();
        let message = QueueMessage { native_id: "old".into(), headers, body: "{}".into() };
        let sent = decode(&encode(&Outgoing { destination: "a".into(), message, time_to_live: None }).unwrap()).message;
        assert_eq!(sent.headers.get(CUT[0]).unwrap().len(), 30_718);
        assert_eq!((sent.headers.get(name::CONTENT_TYPE), sent.native_id.len()), (Some("tëxt"), 36));
    }
}
