//! Everything that a record's headers imply. An unreadable header costs only the value derived from it.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::{
    headers::{HeaderReader, Headers, name, split_address, without_assembly},
    ids::{deterministic_guid, parse_guid},
    record::Record,
    saga_headers::{self, SagaReference},
    time::{Ticks, TimeSpan},
};

/// The derived part of the API's message object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Fields<'a> {
    /// The id that the sender gave the message.
    pub message_id: Cow<'a, str>,
    /// Its first .NET type, without the assembly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_type: Option<&'a str>,
    /// Who sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sending_endpoint: Option<Endpoint<'a>>,
    /// Who processed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receiving_endpoint: Option<Endpoint<'a>>,
    /// When it was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_sent: Option<Ticks>,
    /// When processing ended, or else when it was ingested.
    pub processed_at: Ticks,
    /// From when it was due to the end of processing.
    pub critical_time: TimeSpan,
    /// From the start of processing to its end.
    pub processing_time: TimeSpan,
    /// From when it was due to the start of processing.
    pub delivery_time: TimeSpan,
    /// Whether it is NServiceBus's own.
    pub is_system_message: bool,
    /// The conversation that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<&'a str>,
    /// Whether it succeeded at once or as a retry.
    pub status: Status,
    /// Why it was sent.
    pub message_intent: Intent,
    /// The sagas that handled it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub invoked_sagas: Vec<SagaReference<'a>>,
    /// The saga that sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub originates_from_saga: Option<SagaReference<'a>>,
    /// The headers that could not be read.
    #[serde(skip)]
    pub unreadable: Vec<&'static str>,
}

/// One running copy of an endpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Endpoint<'a> {
    /// The endpoint's name.
    pub name: &'a str,
    /// All zeros if unknown.
    #[schemars(with = "String", extend("format" = "uuid"))]
    pub host_id: Uuid,
    /// Null if unknown: the primary drops a page in which it is missing.
    pub host: Option<&'a str>,
}

/// How processing ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Status {
    /// At the first attempt.
    Successful,
    /// After ServiceControl retried it.
    ResolvedSuccessfully,
}

/// NServiceBus's `MessageIntent`; 0 if unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Intent(i32);

impl Intent {
    /// The names of the intents 1 to 5.
    pub const NAMES: [&str; 5] = ["send", "publish", "subscribe", "unsubscribe", "reply"];

    /// Its name or else its number, and nothing if it is unknown.
    pub(crate) fn name(self) -> String {
        let named = (1..).zip(Self::NAMES).find(|&(number, _)| number == self.0);
        named.map_or_else(|| if self.0 == 0 { String::new() } else { self.0.to_string() }, |(_, name)| name.into())
    }

    fn parse(text: &str) -> Self {
        let named = (1..).zip(Self::NAMES).find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        Self(named.map_or_else(|| text.trim().parse().unwrap_or(0), |(number, _)| number))
    }
}

impl Serialize for Intent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (1..).zip(Self::NAMES).find(|&(number, _)| number == self.0) {
            Some((_, name)) => serializer.serialize_str(name),
            None => serializer.serialize_i32(self.0),
        }
    }
}

impl<'a> Fields<'a> {
    /// Derives them.
    pub fn of(record: &'a Record) -> Self {
        let headers = &record.headers;
        let mut reader = HeaderReader { headers, unreadable: Vec::new() };
        let [time_sent, deliver_at, started, ended] =
            [name::TIME_SENT, name::DELIVER_AT, name::PROCESSING_STARTED, name::PROCESSING_ENDED]
                .map(|header| reader.read(header, Ticks::parse));
        let due = deliver_at.or(time_sent);
        let between = |from: Option<Ticks>, to: Option<Ticks>| to.zip(from).map(|(to, from)| to - from);
        let message_type = headers.get(name::ENCLOSED_MESSAGE_TYPES).map(without_assembly);
        let retried = headers.contains(name::RETRY_UNIQUE_MESSAGE_ID) || headers.contains(name::RETRY_ID);
        Self {
            message_id: headers.get(name::MESSAGE_ID).map_or_else(
                || deterministic_guid(&[record.native_id.as_deref().unwrap_or("")]).to_string().into(),
                Cow::Borrowed,
            ),
            message_type,
            sending_endpoint: sending_endpoint(&mut reader),
            receiving_endpoint: receiving_endpoint(&mut reader),
            time_sent,
            processed_at: ended.or(record.ingested_at).unwrap_or_default(),
            critical_time: between(due, ended).unwrap_or_default(),
            processing_time: between(started, ended).unwrap_or_default(),
            delivery_time: between(due, started).unwrap_or_default(),
            is_system_message: message_type.map_or_else(
                || headers.contains(name::CONTROL_MESSAGE),
                |name| name.contains("NServiceBus.Scheduling.Messages.ScheduledTask"),
            ),
            conversation_id: headers.get(name::CONVERSATION_ID),
            status: if retried { Status::ResolvedSuccessfully } else { Status::Successful },
            message_intent: headers.get(name::MESSAGE_INTENT).map(Intent::parse).unwrap_or_default(),
            invoked_sagas: saga_headers::invoked(&mut reader),
            originates_from_saga: saga_headers::single(
                &mut reader,
                name::ORIGINATING_SAGA_ID,
                name::ORIGINATING_SAGA_TYPE,
            ),
            unreadable: reader.unreadable,
        }
    }
}

/// The API's `id`: one message at one endpoint, however often it was processed there.
pub fn unique_message_id(headers: &Headers) -> Cow<'_, str> {
    let derived = || {
        let parts = [headers.get(name::MESSAGE_ID), super::ids::processing_endpoint(headers)];
        deterministic_guid(&parts.map(Option::unwrap_or_default)).to_string().into()
    };
    headers.get(name::RETRY_UNIQUE_MESSAGE_ID).map_or_else(derived, Cow::Borrowed)
}

fn filled(value: Option<&str>) -> Option<&str> {
    value.filter(|text| !text.is_empty())
}

fn sending_endpoint<'a>(reader: &mut HeaderReader<'a>) -> Option<Endpoint<'a>> {
    let headers = reader.headers;
    let host_id = reader.read(name::ORIGINATING_HOST_ID, parse_guid).unwrap_or_default();
    let named = filled(headers.get(name::ORIGINATING_ENDPOINT)).zip(filled(headers.get(name::ORIGINATING_MACHINE)));
    let (name, host) = match named {
        Some((name, host)) => (name, Some(host)),
        None => split_address(headers.get(name::ORIGINATING_ADDRESS)?),
    };
    Some(Endpoint { name, host_id, host })
}

fn receiving_endpoint<'a>(reader: &mut HeaderReader<'a>) -> Option<Endpoint<'a>> {
    let headers = reader.headers;
    let host_id = reader.read(name::HOST_ID, parse_guid).unwrap_or_default();
    let failed_queue = headers.get(name::FAILED_QUEUE).map(split_address);
    let name = filled(headers.get(name::PROCESSING_ENDPOINT)).or_else(|| filled(Some(failed_queue?.0)))?;
    let host = headers.get(name::HOST_DISPLAY_NAME).or_else(|| headers.get(name::PROCESSING_MACHINE));
    let host = filled(host).or_else(|| filled(failed_queue?.1))?;
    Some(Endpoint { name, host_id, host: Some(host) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::record::tests::record;

    #[test]
    fn an_unreadable_header_costs_only_its_own_value() {
        let saga = "d01cdda1-d4e9-46ac-b253-e8ff1a105253";
        let record = record(&[
            (name::TIME_SENT, "soon"),
            (name::PROCESSING_STARTED, "2031-04-09T08:00:00Z"),
            (name::PROCESSING_ENDED, "2031-04-09T08:00:02Z"),
            (name::PROCESSING_ENDPOINT, "Sales"),
            (name::PROCESSING_MACHINE, "box"),
            (name::HOST_ID, "box"),
            (name::INVOKED_SAGAS, &format!("Broken:1;Policy:{saga}")),
        ]);
        let fields = Fields::of(&record);
        assert_eq!(fields.unreadable, [name::TIME_SENT, name::HOST_ID, name::INVOKED_SAGAS]);
        assert_eq!((fields.time_sent, fields.critical_time), (None, TimeSpan(0)));
        assert_eq!(fields.processing_time.to_string(), "00:00:02");
        assert_eq!(
            fields.receiving_endpoint,
            Some(Endpoint { name: "Sales", host_id: Uuid::nil(), host: Some("box") })
        );
        assert_eq!(fields.invoked_sagas.iter().map(|saga| saga.saga_type).collect::<Vec<_>>(), ["Policy"]);
    }

    #[test]
    fn intents_are_names_where_known_and_numbers_otherwise() {
        let written = [" PUBLISH ", "5", "9", "shout"].map(|text| serde_json::to_string(&Intent::parse(text)).unwrap());
        assert_eq!(written, ["\"publish\"", "\"reply\"", "9", "0"]);
    }

    #[test]
    fn without_its_header_the_message_id_comes_from_the_native_id() {
        assert_eq!(Fields::of(&record(&[])).message_id, "98500190-d23c-b04f-d696-3f7d28e17f72");
    }
}
