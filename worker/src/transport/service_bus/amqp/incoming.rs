//! The receiving end of a link: its credit, and the joining of frames into messages.

use bytes::{Bytes, BytesMut};
use fe2o3_amqp::types::performatives::Transfer;

/// What is kept of a message that is too large. Service Bus allows 64 KB of headers, and they come first.
const START: usize = 128 << 10;

/// A message as it came.
#[derive(Debug, Default)]
pub struct Transferred {
    /// What settles it.
    pub id: u32,
    pub tag: Vec<u8>,
    /// Only its start, if it is too large.
    pub payload: Bytes,
    pub size: usize,
}

#[derive(Default)]
pub struct Incoming {
    /// The size of the largest message that is kept whole.
    largest: usize,
    /// The link's delivery count.
    pub count: u32,
    pub credit: u32,
    unfinished: Option<(Transferred, BytesMut)>,
}

impl Incoming {
    pub fn new(largest: usize) -> Self {
        Self { largest, ..Self::default() }
    }

    /// Gives the message that this frame completes.
    pub fn add(&mut self, transfer: Transfer, frame: &[u8]) -> Option<Transferred> {
        let (mut message, mut payload) = self.unfinished.take().unwrap_or_else(|| {
            // Messages that were on their way when the credit was lowered may exceed it.
            (self.count, self.credit) = (self.count.wrapping_add(1), self.credit.saturating_sub(1));
            let tag = transfer.delivery_tag.map(|tag| tag.into_vec()).unwrap_or_default();
            (Transferred { id: transfer.delivery_id.unwrap_or(0), tag, ..Transferred::default() }, BytesMut::new())
        });
        message.size += frame.len();
        if message.size <= self.largest.max(START) || payload.len() < START {
            payload.extend_from_slice(frame);
        } else if payload.len() > START {
            payload = payload[..START].into();
        }
        if transfer.aborted {
            None
        } else if transfer.more {
            self.unfinished = Some((message, payload));
            None
        } else {
            Some(Transferred { payload: payload.freeze(), ..message })
        }
    }
}
