//! Where the next page starts. Clients hold it as text, so any worker can go on from it.

use base64::prelude::*;
use serde::{Deserialize, Serialize};

use crate::search::Position;

#[derive(Serialize, Deserialize)]
pub struct Cursor {
    /// The number of the sort, and whether it is ascending.
    pub order: (u8, bool),
    /// When the first page was asked for. If relative times moved on, later pages would miss messages.
    pub now: i64,
    /// The last match of the page before.
    pub after: Position,
}

impl Cursor {
    pub fn parse(text: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        postcard::take_from_bytes(&bytes).ok().filter(|(_, rest)| rest.is_empty()).map(|(cursor, _)| cursor)
    }

    pub fn to_text(&self) -> Option<String> {
        postcard::to_stdvec(self).ok().map(|bytes| BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }
}
