//! Feeds libFuzzer's input to every parser of ours. `make fuzz` builds and runs it.

#![no_main]
#![expect(clippy::unwrap_used, reason = "a panic is how a finding is reported")]

use std::time::Duration;

use audit_worker::{
    azure::{Account, Service},
    message::{
        Entry, QueueMessage,
        blob::{BlobName, BlobRange},
        fields::Fields,
        ids::StorageKey,
        record::Keeping,
        time::Ticks,
    },
    search::{language, members::Document, terms::Search, text},
    store::{document, packing},
    transport::{
        TransportSettings, json_headers, polling::Content, rabbitmq::decode::decode, service_bus, sqs::envelope::Wire,
        storage_queues::wrapper,
    },
};
use auditorium_contract::{choice::BodyStorageType, transport::TRANSPORTS, value};
use base64::prelude::*;
use mongodb::bson::{RawBsonRef, raw::cstr};

const KEEPING: Keeping =
    Keeping { retention: Duration::from_hours(1), bodies: BodyStorageType::Database, max_body_size: 1 << 20 };

libfuzzer_sys::fuzz_target!(|input: &[u8]| match input {
    [b'm', rest @ ..] => message(written_out(rest)),
    [b'f', rest @ ..] => message(decode(rest, Default::default()).0),
    [b'a', rest @ ..] => message(service_bus::decode(&rest.to_vec().into()).message),
    [b'w', rest @ ..] => wire(&String::from_utf8_lossy(rest)),
    [b'b', rest @ ..] => stored(rest),
    [b's', rest @ ..] => setting(&String::from_utf8_lossy(rest)),
    [b'q', rest @ ..] => query(&String::from_utf8_lossy(rest)),
    _ => {}
});

/// Lines of `name=value`, an empty line, and the body.
fn written_out(input: &[u8]) -> QueueMessage {
    let (head, body) = input.split_at(input.windows(2).position(|pair| pair == b"\n\n").unwrap_or(input.len()));
    let head = String::from_utf8_lossy(head);
    let headers = head.lines().filter_map(|line| line.split_once('=')).collect();
    QueueMessage { native_id: "native".into(), headers, body: body.trim_ascii_start().to_vec().into() }
}

/// Whatever becomes a record comes back from its document unchanged.
fn message(message: QueueMessage) {
    match Entry::new(message, &KEEPING, Ticks::from_unix_millis(1_900_000_000_000)) {
        Entry::Audit(audit) => {
            let record = &audit.record;
            assert_eq!(&document::decode(&document::encode(record, cstr!("j"), RawBsonRef::Null)).unwrap(), record);
            assert_eq!(StorageKey::parse(&record.key.to_string()), Some(record.key));
            let fields = Fields::of(record);
            serde_json::to_string(&fields).unwrap();
            text::metadata(record, &fields).into_iter().chain(text::body(record)).for_each(|text| query(&text));
        }
        Entry::Saga(snapshot, _) => drop(serde_json::to_string(&snapshot.change).unwrap()),
        Entry::Failed(failure) => assert!(!failure.unusable.to_string().is_empty()),
    }
}

/// JSON as each of the transports that carry it would take it.
fn wire(text: &str) {
    let attributes = [("NServiceBus.AmazonSQS.Headers", text)].into_iter().collect();
    for wire in [Wire { text: text.into(), ..Wire::default() }, Wire { attributes, text: "x".into() }] {
        wire.open("native").into_iter().for_each(|opened| message(opened.message));
    }
    let wrapped = wrapper::decode(&wrapper::queue_name(text), &BASE64_STANDARD.encode(text));
    for content in [wrapped, json_headers::decode("native".into(), text.as_bytes(), Default::default())] {
        if let Content::Message(decoded) = content {
            message(decoded);
        }
    }
}

fn stored(bytes: &[u8]) {
    if let Some(headers) = packing::unpack(bytes) {
        assert_eq!(packing::unpack(&packing::pack(&headers)), Some(headers));
    }
    let _ = BlobRange::from_bytes(bytes).map(|range| range.name.to_string());
}

fn setting(text: &str) {
    let _ = (value::boolean(text), value::count(text), value::size(text), value::container_name(text));
    let _ = (value::list(text, value::origin), value::network(text), value::duration(text).map(value::show_duration));
    let _ = Account::parse(text, Service::BLOB);
    TRANSPORTS.iter().for_each(|&(_, transport)| drop(TransportSettings::parse(transport, text)));
}

fn query(text: &str) {
    for term in Search::parse(text).into_iter().flat_map(|search| search.terms) {
        term.phrases();
    }
    match language::parse(text) {
        Ok(expression) => drop(expression.clauses()),
        Err(mistake) => assert!((1..=text.chars().count() + 1).contains(&mistake.position)),
    }
    if !text.is_empty() {
        let named = language::Field::parse(&format!("body.{}", language::quoted(text, true)));
        assert_eq!(named, Some(language::Field::Body(vec![text.to_lowercase()])));
    }
    if let Some(document) = Document::read(text) {
        document.root.at(&["a".into(), "b".into()]).into_iter().for_each(|found| drop(found.values(document.is_xml)));
    }
    if let Some(time) = Ticks::parse(text) {
        assert!(Ticks::parse(&time.to_wire()).is_some());
    }
    let _ = (StorageKey::parse(text), BlobName::is_one(text));
}
