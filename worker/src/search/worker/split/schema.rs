//! What a record becomes in a split.

use tantivy::{
    IndexSettings,
    schema::{Field, IndexRecordOption, NumericOptions, Schema, TextFieldIndexing, TextOptions},
    tokenizer::{Token, TokenStream, Tokenizer, TokenizerManager},
};

use super::columns::{Number, Text};
use crate::{
    message::{
        fields::{Fields, Status},
        ids::StorageKey,
        record::Record,
        time::Ticks,
    },
    search::{NO_TIME, name_hash, sortable, text, tokens::push_tokens},
};

/// Every token, with its position.
pub const WORDS: Field = Field::from_field_id(0);
/// The hashes of [`Tag`]s.
pub const TAGS: Field = Field::from_field_id(1);

/// What lists filter by.
#[derive(Debug, Clone, Copy)]
pub enum Tag<'a> {
    System,
    Receiver(&'a str),
    Sender(&'a str),
    Conversation(&'a str),
}

impl Tag<'_> {
    /// The kind is in the highest bits, which keeps the few endpoints together in the dictionary.
    pub fn hash(self) -> u64 {
        let (kind, name) = match self {
            Self::System => (0, ""),
            Self::Receiver(name) => (1, name),
            Self::Sender(name) => (2, name),
            Self::Conversation(name) => (3, name),
        };
        kind << 62 | name_hash(name).cast_unsigned() >> 2
    }
}

/// One record, ready to be added.
pub struct Row {
    pub key: StorageKey,
    pub is_system: bool,
    /// Each token and a space. A further space ends a value, so that no phrase spans two.
    pub words: String,
    pub tags: Vec<u64>,
    pub numbers: [i64; Number::OF_RECORDS.len()],
    pub texts: [String; Text::ALL.len()],
}

impl Row {
    pub fn of(record: &Record, fields: &Fields, with_body: bool) -> Self {
        let mut values = text::metadata(record, fields);
        values.extend(with_body.then(|| text::body(record)).flatten());
        let mut words = String::with_capacity(values.iter().map(|value| value.len() + 2).sum::<usize>() + 16);
        for value in values {
            push_tokens(&mut words, &value);
            words.push(' ');
        }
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
        Self {
            key: record.key,
            is_system: fields.is_system_message,
            words,
            tags: tags.into_iter().flatten().map(Tag::hash).collect(),
            numbers: Number::OF_RECORDS.map(number),
            texts: [sortable(fields.message_type.unwrap_or("")), sortable(&fields.message_id)],
        }
    }

    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.words.capacity() + self.texts.iter().map(String::len).sum::<usize>()
    }
}

pub fn schema() -> Schema {
    let mut schema = Schema::builder();
    let indexing = TextFieldIndexing::default()
        .set_tokenizer("spaces")
        .set_fieldnorms(false)
        .set_index_option(IndexRecordOption::WithFreqsAndPositions);
    schema.add_text_field("words", TextOptions::default().set_indexing_options(indexing));
    schema.add_u64_field("tags", NumericOptions::default().set_indexed());
    schema.build()
}

pub fn settings() -> IndexSettings {
    IndexSettings { docstore_compress_dedicated_thread: false, ..IndexSettings::default() }
}

pub fn tokenizers() -> TokenizerManager {
    let tokenizers = TokenizerManager::default();
    tokenizers.register("spaces", Spaces::default());
    tokenizers
}

/// Reads [`Row::words`]. The real tokenising is done beforehand, by the writers, which run in parallel.
#[derive(Clone, Default)]
struct Spaces(Token);

struct Stream<'a> {
    rest: &'a str,
    token: &'a mut Token,
}

impl Tokenizer for Spaces {
    type TokenStream<'a> = Stream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Stream<'a> {
        self.0.reset();
        Stream { rest: text, token: &mut self.0 }
    }
}

impl TokenStream for Stream<'_> {
    fn advance(&mut self) -> bool {
        while let Some(length) = self.rest.bytes().position(|byte| byte == b' ') {
            self.rest[..length].clone_into(&mut self.token.text);
            self.rest = &self.rest[length + 1..];
            self.token.position = self.token.position.wrapping_add(1);
            if length > 0 {
                return true;
            }
        }
        false
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}
