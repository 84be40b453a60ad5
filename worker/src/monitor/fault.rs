//! A failure of a server, as every part of the worker passes it on.

use std::fmt;

use super::Reason;

/// A failure that is no fault of any message. It holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// Its kind.
    pub reason: Reason,
    /// What failed and what to do.
    pub message: String,
}

impl Fault {
    /// A fault with that reason and message.
    pub fn new(reason: Reason, message: impl fmt::Display) -> Self {
        Self { reason, message: message.to_string() }
    }

    /// Whether no amount of waiting can help.
    pub fn is_final(&self) -> bool {
        matches!(self.reason, Reason::UnusableProduct | Reason::NewerFormat)
    }
}

/// Takes the fault with that reason for an answer.
pub fn unless<T>(reason: Reason, outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    outcome.map(Some).or_else(|fault| if fault.reason == reason { Ok(None) } else { Err(fault) })
}
