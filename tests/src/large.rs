//! Messages that are hard to take because of their size.

use crate::Message;

/// Lets every one of them keep its body, where its record has room.
pub const SETTINGS: [(&str, &str); 1] = [("MaxBodySizeToStore", "32Mi")];

/// A way for a message to be large.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// A body of 16 MiB that does not compress.
    Noise,
    /// 10,000 headers, which nearly fill an AMQP frame.
    Headers,
    /// A body of 15 MiB that is one word.
    OneWord,
    /// A body of a million different words.
    DistinctWords,
    /// A body of a million nested arrays.
    DeepBody,
    /// A saga update that holds as many.
    DeepSagaUpdate,
}

impl Shape {
    /// Every shape.
    pub const ALL: [Self; 6] =
        [Self::Noise, Self::Headers, Self::OneWord, Self::DistinctWords, Self::DeepBody, Self::DeepSagaUpdate];

    /// A message of this shape, at the full size divided by `shrink`.
    pub fn message(self, id: &str, shrink: usize) -> Message {
        let (message, million) = (Message::good(id), 1_000_000 / shrink);
        let deep = || "[".repeat(million) + &"]".repeat(million);
        match self {
            Self::Noise => {
                let mut body = vec![0; (16 << 20) / shrink];
                fastrand::Rng::with_seed(1).fill(&mut body);
                message.with_body(body)
            }
            Self::Headers => (0..10_000 / shrink).fold(message, |it, number| it.with(&format!(".{number}"), "v")),
            Self::OneWord => message.with_body("x".repeat((15 << 20) / shrink)),
            Self::DistinctWords => message.with_body((0..million).map(|it| format!("w{it} ")).collect::<String>()),
            Self::DeepBody => message.with_body(deep()),
            Self::DeepSagaUpdate => {
                let known = r#""SagaId":"d01cdda1-d4e9-46ac-b253-e8ff1a105253","FinishTime":"2031-04-09T08:15:00Z""#;
                Message::saga_update(format!(r#"{{{known},"Initiator":{{}},"SagaState":"{id}","Other":{}}}"#, deep()))
            }
        }
    }
}
