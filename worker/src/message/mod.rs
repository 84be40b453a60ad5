//! What a queue message means. Everything here is pure.

pub mod blob;
pub mod failed_import;
pub mod fields;
pub mod headers;
pub mod ids;
pub mod record;
pub mod saga_headers;
pub mod time;

use bytes::Bytes;

use self::{
    failed_import::{FailedImport, Unusable},
    headers::Headers,
    record::{Keeping, Record},
    time::Ticks,
};

/// Leaves room in a 16 MiB document for the search text that headers add.
const LARGEST_HEADERS: usize = 4 << 20;

/// A message as a transport delivers it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct QueueMessage {
    /// The transport's own id, which need not be the `NServiceBus.MessageId` header.
    pub native_id: String,
    /// Every header, as text.
    pub headers: Headers,
    /// The body, untouched.
    pub body: Bytes,
}

impl QueueMessage {
    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        self.native_id.len() + self.headers.size() + self.body.len()
    }
}

/// What is stored for one delivery.
#[derive(Debug, Clone)]
pub enum Entry {
    /// An audit message.
    Record(Record),
    /// A message that cannot be used.
    Failed(FailedImport),
}

impl Entry {
    /// Decides what `message`, received at `now`, becomes.
    pub fn new(message: QueueMessage, keeping: &Keeping, now: Ticks) -> Self {
        let unusable = if ids::processing_endpoint(&message.headers).is_none() {
            Unusable::NoProcessingEndpoint
        } else if message.headers.size() > LARGEST_HEADERS {
            Unusable::Unstorable(format!("its headers exceed {} MiB", LARGEST_HEADERS >> 20))
        } else {
            return Self::Record(Record::new(message, keeping, now));
        };
        Self::Failed(FailedImport::new(message, unusable, now))
    }
}
