//! What a record becomes in a split or a segment.

use auditorium_split::{Number, Row, StoredSize, Tag};

use crate::{
    message::{
        fields::{Fields, Status},
        record::Record,
        time::Ticks,
    },
    search::{
        NO_TIME, labels, sortable, text,
        tokens::{push_tokens, push_tokens_with_variants},
    },
};

/// What is indexed beside the words of the headers.
#[derive(Clone, Copy)]
pub struct Indexed {
    pub bodies: bool,
    /// Parts of words, and spellings without accents.
    pub variants: bool,
}

pub fn row_of(record: &Record, fields: &Fields, indexed: Indexed) -> Row {
    let mut values = text::metadata(record, fields);
    values.extend(indexed.bodies.then(|| text::body(record)).flatten());
    let mut words = String::with_capacity(values.iter().map(|value| value.len() + 2).sum::<usize>() + 16);
    let mut parts = String::new();
    for value in values {
        match indexed.variants {
            true => push_tokens_with_variants(&mut words, &mut parts, &value),
            false => push_tokens(&mut words, &value),
        }
        words.push(' ');
    }
    words.push_str(&parts);
    let tags = [
        fields.is_system_message.then_some(Tag::System),
        fields.receiving_endpoint.map(|endpoint| Tag::Receiver(endpoint.name)),
        fields.sending_endpoint.map(|endpoint| Tag::Sender(endpoint.name)),
        fields.conversation_id.map(Tag::Conversation),
    ];
    let number = |column| match column {
        Number::TimeSent => fields.time_sent.map_or(NO_TIME, Ticks::count),
        Number::ProcessedAt => fields.processed_at.count(),
        Number::CriticalTime => fields.critical_time.0,
        Number::ProcessingTime => fields.processing_time.0,
        Number::DeliveryTime => fields.delivery_time.0,
        Number::Status => (fields.status == Status::ResolvedSuccessfully).into(),
        Number::Expiry => record.expires_at.count(),
    };
    let headers = record.headers.iter().map(|(name, value)| (name.len() + value.len()) as u64).sum::<u64>();
    let inline = record.body.as_ref().filter(|_| record.blob.is_none()).map_or(0, |body| body.len() as u64);
    Row {
        key: record.key.0,
        is_system: fields.is_system_message,
        words,
        tags: tags.into_iter().flatten().map(Tag::hash).collect(),
        numbers: Number::OF_RECORDS.map(number),
        texts: [sortable(fields.message_type.unwrap_or("")), sortable(&fields.message_id)],
        labels: labels::of(record, fields),
        bytes: record.body_size + headers,
        stored: StoredSize { documents: headers + inline, bodies: record.blob.map_or(0, |range| range.length.into()) },
    }
}
