//! From an AMQP message to an NServiceBus message.

use base64::prelude::*;
use bytes::Bytes;
use serde_amqp::Value;
use uuid::Uuid;

use super::{
    amqp::value::{Encoded, Values, section},
    legacy,
};
use crate::message::{
    QueueMessage,
    headers::{Headers, name},
    time::{Ticks, TimeSpan},
};

pub(super) const ENCODING: &str = "NServiceBus.Transport.Encoding";
pub(super) const EXCEPTION_MESSAGE: &str = "NServiceBus.ExceptionInfo.Message";
/// Each field of the properties that overwrites a header, by its place.
const OVERWRITING: [(usize, &str); 3] =
    [(4, name::REPLY_TO_ADDRESS), (5, name::CORRELATION_ID), (6, name::CONTENT_TYPE)];
/// A larger body stays in the buffer that it came in.
const LARGE_BODY: usize = 64 << 10;

/// What a delivery holds.
#[derive(Debug)]
pub struct Decoded {
    /// The message, or all that could be saved of it.
    pub message: QueueMessage,
    /// Why it is no proper message, if it is not.
    pub undecodable: Option<String>,
    /// The size of the body that it had, before a large one was cut.
    pub(super) body_size: u64,
    /// Its place in its queue.
    pub(super) sequence: Option<i64>,
    /// In milliseconds since 1970.
    pub(super) locked_until: Option<i64>,
}

#[derive(Default)]
struct Sections<'a> {
    annotations: Option<Encoded<'a>>,
    properties: Vec<Encoded<'a>>,
    application_properties: Values<'a>,
    data: Vec<&'a [u8]>,
    other_body: Option<Encoded<'a>>,
    missing: usize,
    is_damaged: bool,
}

/// Reads the sections of a message. Whatever is wrong with it, no byte of its body is lost.
pub fn decode(payload: &Bytes) -> Decoded {
    let mut sections = Sections::of(payload);
    let mut headers = sections.headers();
    let is_legacy = headers.get(ENCODING) == Some("wcf/byte-array");
    let keep =
        |part: &[u8]| if part.len() > LARGE_BODY { payload.slice_ref(part) } else { Bytes::copy_from_slice(part) };
    let data = match sections.data[..] {
        [only] => keep(only),
        _ => sections.data.concat().into(),
    };
    let body_size = (data.len() + sections.missing) as u64;
    let (body, undecodable) = match sections.other_body {
        _ if sections.is_damaged || sections.missing > 0 => {
            (payload.clone(), Some("it is no valid AMQP message, so the body here is all of it"))
        }
        Some(other) => {
            let content = other.binary().or(other.text().map(str::as_bytes)).filter(|_| data.is_empty());
            (content.map_or(payload.clone(), keep), Some("its body is an AMQP value or sequence, and not data"))
        }
        None if is_legacy && !data.is_empty() => match legacy::unwrap(&data) {
            Some(body) => (body.into(), None),
            None => (data, Some("its body is not in .NET's binary XML, as NServiceBus.Transport.Encoding says")),
        },
        None => (data, None),
    };
    headers.remove(ENCODING);
    Decoded {
        message: QueueMessage { native_id: sections.native_id(&headers), headers, body },
        undecodable: undecodable.map(Into::into),
        body_size,
        sequence: sections.number("x-opt-sequence-number"),
        locked_until: sections.number("x-opt-locked-until"),
    }
}

impl<'a> Sections<'a> {
    fn of(payload: &'a [u8]) -> Self {
        let (mut found, mut values) = (Self::default(), Values(payload));
        for value in &mut values {
            found.missing = value.missing;
            match value.section() {
                Some(section::ANNOTATIONS) => found.annotations = Some(value),
                Some(section::PROPERTIES) => found.properties = value.items().take(8).collect(),
                Some(section::APPLICATION_PROPERTIES) => found.application_properties = value.items(),
                Some(section::DATA | section::VALUE) if value.is_null() => {}
                Some(section::DATA) if let Some(data) = value.binary() => found.add_data(data),
                Some(section::SEQUENCE | section::VALUE) => {
                    found.is_damaged |= found.other_body.replace(value).is_some()
                }
                Some(section::DATA) | None => found.is_damaged = true,
                Some(_) => {}
            }
        }
        found.is_damaged |= !values.0.is_empty();
        found
    }

    fn add_data(&mut self, data: &'a [u8]) {
        if !data.is_empty() {
            self.data.push(data);
        }
    }

    fn headers(&mut self) -> Headers {
        let (mut properties, mut pairs) = (self.application_properties.clone(), Vec::new());
        for (name, value) in properties.pairs() {
            self.is_damaged |= name.text().is_none() || value.missing > 0;
            pairs.push((as_text(name), as_text(value)));
        }
        self.is_damaged |= !properties.0.is_empty();
        let mut headers: Headers = pairs.into_iter().collect();
        for (place, header) in OVERWRITING {
            self.property(place).inspect(|text| headers.set(header, text));
        }
        if let Some(source) = self.annotation("x-opt-deadletter-source").and_then(|it| it.text()) {
            let own = |name| headers.get(name).map(str::to_owned);
            let failure = [
                (name::FAILED_QUEUE, Some(source.to_owned())),
                ("NServiceBus.ExceptionInfo.ExceptionType", own("DeadLetterReason")),
                (EXCEPTION_MESSAGE, own("DeadLetterErrorDescription")),
            ];
            for (header, text) in failure {
                text.filter(|_| !headers.contains(header)).inspect(|text| headers.set(header, text));
            }
        }
        headers
    }

    /// Unless it is blank.
    fn property(&self, place: usize) -> Option<String> {
        self.properties.get(place).map(|&value| as_text(value)).filter(|text| !text.trim().is_empty())
    }

    fn annotation(&self, key: &str) -> Option<Encoded<'a>> {
        self.annotations?.get(key)
    }

    fn number(&self, key: &str) -> Option<i64> {
        self.annotation(key)?.integer()?.try_into().ok()
    }

    /// The last resort is the same for every delivery of one message.
    fn native_id(&self, headers: &Headers) -> String {
        let header = || headers.get(name::MESSAGE_ID).filter(|id| !id.trim().is_empty()).map(Into::into);
        self.property(0).or_else(header).unwrap_or_else(|| {
            let [time, sequence] = ["x-opt-enqueued-time", "x-opt-sequence-number"].map(|key| self.number(key));
            let bytes = Uuid::from_u64_pair(time.unwrap_or(0).cast_unsigned(), sequence.unwrap_or(0).cast_unsigned());
            uuid::Builder::from_custom_bytes(bytes.into_bytes()).into_uuid().to_string()
        })
    }
}

/// As .NET would print it. What has no text of its own is kept as base64.
fn as_text(value: Encoded) -> String {
    if let Some(text) = value.text() {
        return text.into();
    }
    let number = value.integer();
    let ticks = number.and_then(|number| i64::try_from(number).ok());
    match (value.descriptor().and_then(|it| it.text()), ticks, value.scalar()) {
        (Some("com.microsoft:datetime-offset"), Some(ticks), _) => Ticks::new(ticks).to_wire(),
        (Some("com.microsoft:timespan"), Some(ticks), _) => TimeSpan(ticks).to_string(),
        (.., Some(Value::Null)) => String::new(),
        (.., Some(Value::Bool(is_true))) => if is_true { "True" } else { "False" }.into(),
        (.., Some(Value::Timestamp(time))) => Ticks::from_unix_millis(time.milliseconds()).to_wire(),
        (.., Some(Value::Uuid(id))) => Uuid::from_bytes(id.into_inner()).to_string(),
        (.., Some(Value::Float(number))) => number.to_string(),
        (.., Some(Value::Double(number))) => number.to_string(),
        (.., Some(Value::Char(letter))) => letter.into(),
        _ => number.map_or_else(|| BASE64_STANDARD.encode(value.binary().unwrap_or(value.raw)), |it| it.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use fe2o3_amqp::types::messaging::{AmqpValue, Data, MessageAnnotations, Properties};
    use serde_amqp::{described::Described, descriptor::Descriptor, primitives::Timestamp, to_vec};

    use super::{super::node::map, *};

    fn described(descriptor: Descriptor, value: Value) -> Value {
        Value::Described(Box::new(Described { descriptor, value }))
    }

    fn application<const N: usize>(entries: [(&str, Value); N]) -> Vec<u8> {
        to_vec(&described(Descriptor::Code(section::APPLICATION_PROPERTIES), map(entries))).unwrap()
    }

    fn data(bytes: &[u8]) -> Vec<u8> {
        to_vec(&Data(bytes.to_vec().into())).unwrap()
    }

    fn decoded(sections: &[Vec<u8>]) -> Decoded {
        decode(&sections.concat().into())
    }

    #[test]
    fn properties_of_any_type_become_text() {
        let dotnet =
            |name: &str, ticks| described(Descriptor::Name(format!("com.microsoft:{name}").into()), Value::Long(ticks));
        for (value, expected) in [
            (Value::Bool(true), "True"),
            (Value::Int(-7), "-7"),
            (Value::Ulong(u64::MAX), "18446744073709551615"),
            (Value::Double(1.5.into()), "1.5"),
            (Value::Uuid([1; 16].into()), "01010101-0101-0101-0101-010101010101"),
            (Value::Timestamp(Timestamp::from_milliseconds(1500)), "1970-01-01 00:00:01:500000 Z"),
            (dotnet("datetime-offset", 621_355_968_010_000_000), "1970-01-01 00:00:01:000000 Z"),
            (dotnet("timespan", 600_000_000), "00:01:00"),
            (Value::Binary(vec![1, 2, 3].into()), "AQID"),
            (Value::Null, ""),
        ] {
            let Decoded { message, undecodable, .. } = decoded(&[application([("a", value)])]);
            assert_eq!((message.headers.get("a"), undecodable), (Some(expected), None));
        }
    }

    #[test]
    fn native_properties_win_unless_blank_and_the_id_has_two_fallbacks() {
        let headers = application([(name::CORRELATION_ID, "old".into()), (name::REPLY_TO_ADDRESS, "old".into())]);
        let properties = Properties::builder().message_id(" ".to_owned()).correlation_id("new".to_owned()).reply_to("");
        let annotations = MessageAnnotations::builder()
            .insert("x-opt-enqueued-time", Timestamp::from_milliseconds(0x0102_0304_0506))
            .insert("x-opt-sequence-number", 7_i64)
            .insert("x-opt-deadletter-source", "sales");
        let (annotations, properties) = (to_vec(&annotations.build()).unwrap(), to_vec(&properties.build()).unwrap());
        let message = decoded(&[annotations, properties.clone(), headers, data(b"a"), data(b"b")]).message;
        let found =
            [name::CORRELATION_ID, name::REPLY_TO_ADDRESS, name::FAILED_QUEUE].map(|it| message.headers.get(it));
        assert_eq!(found, ["new", "old", "sales"].map(Some));
        assert_eq!((&*message.native_id, &*message.body), ("00000102-0304-8506-8000-000000000007", &b"ab"[..]));
        assert_eq!(decoded(&[properties, application([(name::MESSAGE_ID, "own".into())])]).message.native_id, "own");
    }

    #[test]
    fn a_legacy_body_is_unwrapped_or_kept() {
        let marked = || application([(ENCODING, "wcf/byte-array".into())]);
        let message = decoded(&[marked(), data(b"\x40\x01a\x9f\x02{}")]).message;
        assert_eq!((message.headers, &*message.body), (Headers::default(), &b"{}"[..]));
        let Decoded { message, undecodable, .. } = decoded(&[marked(), data(b"{}")]);
        assert!(undecodable.is_some() && message.body == "{}");
    }

    #[test]
    fn what_is_no_message_is_kept_whole_however_deep_it_nests() {
        let deep: Vec<u8> = (0..100_000_u32)
            .rev()
            .flat_map(|left| [[0xd0].as_slice(), &(left * 9 + 5).to_be_bytes(), &[0, 0, 0, 1]].concat())
            .collect();
        let deep = [&[0, 0x53, 0x77], &deep[..], &[0x40]].concat();
        for (rest, body) in
            [(to_vec(&AmqpValue("text")).unwrap(), Some("text")), (deep, None), (b"\x07junk".into(), None)]
        {
            let sections = [application([("a", "b".into())]), rest];
            let Decoded { message, undecodable, .. } = decoded(&sections);
            assert!(undecodable.is_some() && message.headers.get("a") == Some("b"));
            assert!(message.body == body.map_or(sections.concat(), Into::into));
        }
    }
}
