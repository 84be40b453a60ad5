//! What this engine adds to a record's document, under `q`, and the indexes over it.

use std::fmt::Write;

use mongodb::bson::{Document, RawArrayBuf, RawDocumentBuf, doc, raw::cstr, rawdoc};
use twox_hash::XxHash3_64;

use crate::{
    message::{
        fields::{Fields, Status},
        ids::parse_guid,
        time::Ticks,
    },
    search::{NO_TIME, Sort, name_hash, sortable, tokens::push_tokens},
    store::Index,
};

/// The bodies' words, where the bodies are not in the database.
pub const BODY_TEXT: &str = "body_text";

pub const LIST_INDEX: &str = "lists";
pub const ID_INDEX: &str = "ids";
pub const TEXT_INDEX: &str = "words";

pub const TIME_SENT: &str = "q.s";
pub const IS_SYSTEM: &str = "q.y";
pub const ENDPOINT: &str = "q.e";
pub const SENDER: &str = "q.o";
pub const PROCESSED_AT: &str = "q.p";
pub const CONVERSATION: &str = "q.v";
pub const IDS: &str = "q.i";
pub const WORDS: &str = "q.x";

/// One message can name any number of sagas, and each id costs an index key.
const MOST_IDS: usize = 100;

/// It holds every field that lists and counts filter by, so that counting reads no document.
pub fn list_index() -> Index {
    Index::new(LIST_INDEX, doc! {TIME_SENT: 1, "_id": 1, IS_SYSTEM: 1, ENDPOINT: 1, SENDER: 1, PROCESSED_AT: 1, "x": 1})
}

pub fn id_index() -> Index {
    Index::new(ID_INDEX, doc! {IDS: 1})
}

pub fn text_index(options: &Document) -> Index {
    Index::new(TEXT_INDEX, doc! {WORDS: "text"}).with(options.clone())
}

pub fn sort_field(sort: Sort) -> &'static str {
    match sort {
        Sort::TimeSent => TIME_SENT,
        Sort::ProcessedAt => PROCESSED_AT,
        Sort::CriticalTime => "q.c",
        Sort::ProcessingTime => "q.w",
        Sort::DeliveryTime => "q.d",
        Sort::MessageType => "q.t",
        Sort::MessageId => "q.m",
        Sort::Status => "q.r",
    }
}

pub fn query_fields(fields: &Fields, words: Option<&str>) -> RawDocumentBuf {
    let sagas = fields.invoked_sagas.iter().chain(&fields.originates_from_saga);
    let ids = [id_hash(&fields.message_id)].into_iter().chain(fields.conversation_id.map(id_hash));
    let ids = ids.chain(sagas.map(|saga| hash(saga.saga_id.as_bytes()))).take(MOST_IDS);
    let mut document = rawdoc! {
        "s": fields.time_sent.map_or(NO_TIME, Ticks::count),
        "p": fields.processed_at.count(),
        "c": fields.critical_time.0,
        "w": fields.processing_time.0,
        "d": fields.delivery_time.0,
        "t": sortable(fields.message_type.unwrap_or("")),
        "m": sortable(&fields.message_id),
        "r": i64::from(fields.status == Status::ResolvedSuccessfully),
        "y": fields.is_system_message,
        "e": fields.receiving_endpoint.map_or(0, |endpoint| name_hash(endpoint.name)),
        "o": fields.sending_endpoint.map_or(0, |endpoint| name_hash(endpoint.name)),
        "v": fields.conversation_id.map_or(0, name_hash),
        "i": ids.collect::<RawArrayBuf>(),
    };
    if let Some(words) = words {
        document.append(cstr!("x"), words);
    }
    document
}

/// Equal for every spelling of a GUID.
pub fn id_hash(id: &str) -> i64 {
    parse_guid(id).map_or_else(|| name_hash(id.trim()), |guid| hash(guid.as_bytes()))
}

fn hash(bytes: &[u8]) -> i64 {
    XxHash3_64::oneshot(bytes).cast_signed()
}

/// Appends the words of one value, and a mark that no phrase crosses.
pub fn push_words(words: &mut String, value: &str) {
    let mut tokens = String::with_capacity(value.len() + 1);
    push_tokens(&mut tokens, value);
    for token in tokens.split_terminator(' ') {
        push_word(words, token);
        words.push(' ');
    }
    words.push_str(". ");
}

/// A token as a word that no product splits, stems, folds or drops: a letter, ASCII letters and digits, a digit.
pub fn push_word(words: &mut String, token: &str) {
    if token.len() <= 14 && token.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        words.extend(["w", token, "0"]);
    } else {
        let _ = write!(words, "h{:x}0", XxHash3_64::oneshot(token.as_bytes()) >> 8);
    }
}
