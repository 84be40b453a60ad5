//! Takes many rows in one transaction. They are deleted as they are read, and committing acknowledges them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use tokio::time::Instant;

use super::{LARGE_ROW, QueueTable, Request, Row, Taken, Watch};
use crate::{
    monitor::{Fault, Reason},
    timing::longest_transaction,
    transport::{
        Limits, json_headers,
        polling::{Batch, Claim, Content, Fate, Room, Shape, Source},
    },
};

const REQUESTS: usize = 2;

pub struct Queue<T> {
    table: Arc<T>,
    watch: Arc<Watch>,
    limits: Limits,
    room: Room,
}

/// What follows from one attempt to take rows.
enum Next {
    /// None, if the queue is empty.
    Deliver(Vec<(Row, Content)>),
    /// Another attempt, with room for this many bytes.
    Retry(usize),
}

impl<T: QueueTable> Queue<T> {
    pub fn new(table: T, watch: Arc<Watch>, limits: Limits) -> Self {
        Self { table: table.into(), watch, limits, room: Room::new(limits.read_ahead) }
    }

    async fn attempt(&self, connection: &mut T::Connection, most: usize, bytes: usize) -> Result<Next, Fault> {
        let Self { table, watch, limits, .. } = self;
        let passing_over = &watch.left(&table.name());
        let (row, headers, body_size) = match table.take(connection, Request { most, bytes, passing_over }).await? {
            Taken::Rows(rows) => return Ok(Next::Deliver(rows)),
            Taken::TooLarge { row, .. } if row.size <= limits.largest_message => return Ok(Next::Retry(row.size)),
            Taken::TooLarge { row, headers, body_size } => (row, headers, body_size),
        };
        let headers = match row.has_expired {
            true => Some(Content::Expired),
            false => headers.map(|json| json_headers::decode(row.id.to_string(), json.as_bytes(), Bytes::new())),
        };
        let Some(content) = headers.and_then(|headers| limits.without_body(headers, body_size)) else {
            let what = format!("the row of {} with {} {}", table.name(), T::NUMBER, row.number);
            watch.leave(&table.name(), row.number, Limits::too_large(&what, row.size as u64));
            return Ok(Next::Retry(bytes));
        };
        table.delete(connection, &[row]).await?;
        Ok(Next::Deliver(vec![(row, content)]))
    }
}

#[async_trait]
impl<T: QueueTable> Source for Queue<T> {
    /// Each claim is a connection, and those are few.
    fn shape(&self, window: usize) -> Shape {
        let batch = window.div_ceil(4).min(T::MOST_ROWS);
        Shape { batch, requests: REQUESTS, claims: 6, longest_pause: Duration::from_secs(1) }
    }

    async fn take(&self, most: usize, lease: Duration) -> Result<Option<Batch>, Fault> {
        let mut bytes = self.room.bytes() / REQUESTS;
        loop {
            let reserved = self.room.reserve(bytes).await;
            let mut connection = self.table.begin(lease).await?;
            let next = self.attempt(&mut connection, most, bytes).await?;
            let mut claim = Box::new(Transaction {
                table: self.table.clone(),
                connection,
                rows: Vec::new(),
                began: Instant::now(),
            });
            match next {
                Next::Retry(more) => bytes = bytes.max(more),
                Next::Deliver(rows) if rows.is_empty() => return claim.settle(&[]).await.map(|()| None),
                Next::Deliver(rows) => {
                    let ready = |(row, content)| (row, std::future::ready(Ok(content)).boxed());
                    let (rows, contents): (Vec<Row>, _) = rows.into_iter().map(ready).unzip();
                    rows.last().inspect(|row| self.watch.took(&self.table.name(), row.number));
                    let contents = reserved.keep_for(rows.iter().map(|row| row.size).sum(), contents);
                    claim.rows = rows;
                    return Ok(Some(Batch { claim, contents }));
                }
            }
            claim.settle(&[]).await?;
        }
    }
}

struct Transaction<T: QueueTable> {
    table: Arc<T>,
    connection: T::Connection,
    rows: Vec<Row>,
    began: Instant,
}

#[async_trait]
impl<T: QueueTable> Claim for Transaction<T> {
    async fn renew(&mut self, _: Duration) -> Result<(), Fault> {
        let longest = longest_transaction(T::LONGEST_TRANSACTION);
        if self.began.elapsed() > longest {
            let message =
                format_args!("messages were given back to their queue, as storing them took over {longest:?}");
            return Err(Fault::new(Reason::Cancelled, message));
        }
        self.table.execute(&mut self.connection, "SELECT 1").await
    }

    fn renewal_interval(&self, lease: Duration) -> Duration {
        (lease / 3).min(longest_transaction(T::LONGEST_TRANSACTION) / 10)
    }

    async fn settle(self: Box<Self>, fates: &[Fate]) -> Result<(), Fault> {
        let Self { table, mut connection, rows, .. } = *self;
        let done: Vec<_> =
            rows.iter().zip(fates).filter(|(_, fate)| **fate == Fate::Done).map(|(row, _)| *row).collect();
        if done.len() == rows.len() {
            table.execute(&mut connection, "COMMIT").await?;
        } else {
            table.execute(&mut connection, "ROLLBACK").await?;
            if !done.is_empty() {
                table.delete(&mut connection, &done).await?;
            }
        }
        if rows.iter().all(|row| row.size <= LARGE_ROW) {
            table.keep(connection);
        }
        Ok(())
    }
}
