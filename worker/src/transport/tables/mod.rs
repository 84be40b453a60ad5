//! What PostgreSQL and SQL Server share: each queue is a table, and a transaction holds the rows that a worker has.

mod idle;
mod receiver;
mod watch;

use std::time::Duration;

use async_trait::async_trait;
use uuid::Uuid;

pub use self::{idle::Idle, receiver::Queue, watch::Watch};
use super::polling::Content;
use crate::monitor::Fault;

/// One queue's table, in one product's SQL.
#[async_trait]
pub trait QueueTable: Send + Sync + 'static {
    /// Dropping it rolls back its transaction.
    type Connection: Send;

    /// The name of the column that numbers the rows.
    const NUMBER: &str;
    const MOST_ROWS: usize;
    /// After this long the rows are given back. An open transaction burdens the database, and a redelivery does no harm.
    const LONGEST_TRANSACTION: Duration;

    /// As messages name it.
    fn name(&self) -> String;

    /// A connection in a new transaction. If it can, the server ends that once the worker has been silent for `lease`.
    async fn begin(&self, lease: Duration) -> Result<Self::Connection, Fault>;

    /// Deletes and returns the first `most` rows that nobody else has, as far as they fit in `bytes`.
    async fn take(&self, connection: &mut Self::Connection, request: Request<'_>) -> Result<Taken, Fault>;

    /// Deletes these rows, unless somebody else has them.
    async fn delete(&self, connection: &mut Self::Connection, rows: &[Row]) -> Result<(), Fault>;

    /// Runs a statement that every product has, such as `COMMIT`.
    async fn execute(&self, connection: &mut Self::Connection, statement: &str) -> Result<(), Fault>;

    /// Takes back a connection that is in no transaction.
    fn keep(&self, connection: Self::Connection);
}

/// See [`QueueTable::take`].
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub most: usize,
    pub bytes: usize,
    /// The numbers of rows that are left where they are.
    pub passing_over: &'a [i64],
}

/// What is known of a row without its headers and body.
#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub id: Uuid,
    pub number: i64,
    pub size: usize,
    pub has_expired: bool,
}

/// What one attempt to take rows comes to.
pub enum Taken {
    /// None, if the queue is empty.
    Rows(Vec<(Row, Content)>),
    /// The first row does not fit, and is locked but not deleted. Its headers are here if they fit alone.
    TooLarge { row: Row, headers: Option<String>, body_size: u64 },
}

/// A connection's buffer grows to fit its largest row, and never shrinks. So a body above this size is not copied out
/// of the buffer, and the connection is not used again.
pub const LARGE_ROW: usize = 1 << 20;
