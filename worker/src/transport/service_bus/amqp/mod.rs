//! AMQP 1.0 connections, sessions and links, on the frames of `fe2o3-amqp`.
//!
//! That crate's own links will not do for a receiver. They hide the broker's answer to a settlement, drop the bytes of
//! a message that they cannot decode, and buffer any number of messages of any size.

mod connection;
mod handshake;
mod incoming;
mod session;
pub mod value;

use std::fmt::Display;

use fe2o3_amqp::types::definitions;

pub use self::{
    connection::Connection,
    handshake::Socket,
    incoming::Transferred,
    session::{Event, Session},
};

/// Whether a test tries the links on RabbitMQ, which takes no tokens and confirms no settlement.
pub fn is_another_broker() -> bool {
    crate::sabotage::is_on("another-broker")
}

/// Why a connection, a session or a link has ended, or a message was not taken.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// The peer gave this condition, such as `amqp:not-found`, and this description.
    Refused(String, String),
    /// The peer has stopped answering.
    Silent,
    Broken(String),
}

impl Error {
    fn broken(cause: impl Display) -> Self {
        Self::Broken(cause.to_string())
    }

    /// What a peer meant by the error field of a frame.
    pub fn of_peer(error: Option<definitions::Error>) -> Self {
        let Some(definitions::Error { condition, description, .. }) = error else {
            return Self::broken("the broker gave no reason");
        };
        let condition = serde_amqp::to_vec(&condition).unwrap_or_default();
        let name = value::Values(&condition).next().and_then(|it| it.text()).unwrap_or_default();
        Self::Refused(name.into(), description.unwrap_or_default())
    }

    pub fn is(&self, condition: &str) -> bool {
        matches!(self, Self::Refused(own, _) if own == condition)
    }
}
