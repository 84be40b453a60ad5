//! What a round publishes. A message follows from its number, so the checker needs no copy of it.

use std::{ops::Range, time::Duration};

use jiff::Timestamp;
use serde_json::json;
use uuid::Uuid;

use crate::Message;

/// This many messages in a row share a conversation, a saga and two words, so that one request finds them all.
pub const GROUP_SIZE: u64 = 500;

/// What a message must end up as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A record.
    Audit,
    /// A change in its group's saga.
    SagaUpdate,
    /// A failed import.
    Unusable,
}

/// An endless series of messages.
#[derive(Debug, Clone, Copy)]
pub struct Traffic {
    seed: u64,
    began: Timestamp,
}

impl Traffic {
    /// The series of this seed, processed from now on.
    pub fn new(seed: u64) -> Self {
        Self { seed, began: Timestamp::now() }
    }

    /// What message `number` must end up as.
    pub fn kind(number: u64) -> Kind {
        match (number % 997, number % 101) {
            (7, _) => Kind::Unusable,
            (_, 3) => Kind::SagaUpdate,
            _ => Kind::Audit,
        }
    }

    /// Those of `numbers` that are of this kind.
    pub fn of_kind(kind: Kind, numbers: Range<u64>) -> impl Iterator<Item = u64> {
        numbers.filter(move |&number| Self::kind(number) == kind)
    }

    /// Its message id, or the state after a saga update.
    pub fn id(number: u64) -> String {
        format!("m-{number}")
    }

    /// The id of a group's conversation, and of its saga.
    pub fn conversation(self, group: u64) -> String {
        Uuid::from_u64_pair(self.seed, group + 1).to_string()
    }

    /// A word that is only in this group's headers.
    pub fn header_word(group: u64) -> String {
        format!("tenant{group}x")
    }

    /// A word that is only in this group's bodies.
    pub fn body_word(group: u64) -> String {
        format!("parcel{group}x")
    }

    /// Message `number`.
    pub fn message(self, number: u64) -> Message {
        let (id, group) = (Self::id(number), number / GROUP_SIZE);
        let (conversation, time) = (self.conversation(group), self.began + Duration::from_millis(number));
        if Self::kind(number) == Kind::SagaUpdate {
            let update =
                json!({"SagaId": conversation, "FinishTime": time.to_string(), "SagaState": id, "Initiator": {}});
            return Message { native_id: id, ..Message::saga_update(update) };
        }
        let mut random = fastrand::Rng::with_seed(self.seed ^ number);
        let notes: Vec<_> = (0..random.usize(1..60)).map(|_| format!("w{}", random.u16(..20_000))).collect();
        let time = time.strftime("%Y-%m-%d %H:%M:%S:%6f Z").to_string();
        let message = Message::good(&id)
            .with("ConversationId", &conversation)
            .with("ProcessingStarted", &time)
            .with("ProcessingEnded", &time)
            .with("Shop.Tenant", &Self::header_word(group))
            .with_body(json!({"Id": id, "Parcel": Self::body_word(group), "Notes": notes.join(" ")}).to_string());
        if Self::kind(number) == Kind::Unusable { message.without("ProcessingEndpoint") } else { message }
    }
}
