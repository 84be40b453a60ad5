//! The rows of a split, and how tantivy indexes them.

use tantivy::{
    IndexSettings,
    schema::{Field, IndexRecordOption, NumericOptions, Schema, TextFieldIndexing, TextOptions},
    tokenizer::{Token, TokenStream, Tokenizer, TokenizerManager},
};
use twox_hash::XxHash3_64;

use crate::{
    columns::{Key, Number, Text},
    summary::Labels,
};

/// Every token, with its position.
pub const WORDS: Field = Field::from_field_id(0);
/// The hashes of [`Tag`]s.
pub const TAGS: Field = Field::from_field_id(1);

/// Starts a token that stands in the same place as the one before it, such as another spelling of it.
pub const ALIAS: char = '+';

/// What lists filter by. Names count in any case.
#[derive(Debug, Clone, Copy)]
pub enum Tag<'a> {
    /// One of NServiceBus's own messages.
    System,
    /// The endpoint that processed it.
    Receiver(&'a str),
    /// The endpoint that sent it.
    Sender(&'a str),
    /// Its conversation's id.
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
        kind << 62 | XxHash3_64::oneshot(name.to_lowercase().as_bytes()) >> 2
    }

    pub(crate) fn is_receiver(hash: u64) -> bool {
        hash >> 62 == 1
    }

    pub(crate) fn is_conversation(hash: u64) -> bool {
        hash >> 62 == 3
    }
}

/// One record, ready to be added.
pub struct Row {
    /// What a search returns for it.
    pub key: Key,
    /// Whether it has [`Tag::System`].
    pub is_system: bool,
    /// Each token and a space. A further space ends a value, so that no phrase spans two.
    pub words: String,
    /// The hashes of its [`Tag`]s.
    pub tags: Vec<u64>,
    /// Its value in each column of numbers.
    pub numbers: [i64; Number::OF_RECORDS.len()],
    /// Its value in each column of texts.
    pub texts: [String; Text::ALL.len()],
    /// Its value of each label.
    pub labels: Labels,
    /// The size of its record, as that arrived.
    pub bytes: u64,
    /// What that record takes where it is stored.
    pub stored: StoredSize,
}

/// What some records take, before compression.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct StoredSize {
    /// Their documents, with the bodies in them.
    pub documents: u64,
    /// The bodies that are kept elsewhere.
    pub bodies: u64,
}

impl std::ops::Add for StoredSize {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { documents: self.documents + other.documents, bodies: self.bodies + other.bodies }
    }
}

impl Row {
    /// The tokens of each value, with a space between two.
    pub(crate) fn values(&self) -> impl Iterator<Item = &str> {
        let (words, mut start) = (&self.words, 0);
        let ends = memchr::memmem::find_iter(words.as_bytes(), "  ").chain([words.len()]);
        ends.map(move |end| words[std::mem::replace(&mut start, end)..end].trim_matches(' '))
            .filter(|it| !it.is_empty())
    }

    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + self.words.capacity()
            + self.texts.iter().chain(&self.labels).map(String::len).sum::<usize>()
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

struct SpacesStream<'a> {
    rest: &'a str,
    token: &'a mut Token,
}

impl Tokenizer for Spaces {
    type TokenStream<'a> = SpacesStream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> SpacesStream<'a> {
        self.0.reset();
        SpacesStream { rest: text, token: &mut self.0 }
    }
}

impl TokenStream for SpacesStream<'_> {
    fn advance(&mut self) -> bool {
        while let Some(length) = self.rest.bytes().position(|byte| byte == b' ') {
            let alias = self.rest[..length].strip_prefix(ALIAS);
            alias.unwrap_or(&self.rest[..length]).clone_into(&mut self.token.text);
            self.rest = &self.rest[length + 1..];
            self.token.position = self.token.position.wrapping_add(alias.is_none().into());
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
