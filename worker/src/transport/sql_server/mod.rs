//! SQL Server and Azure SQL, with a table for each queue.

mod error;
mod pool;
mod rows;
mod server;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use tiberius::Query;

pub use self::server::Server;
use self::{
    pool::{Connection, Pool},
    rows::Rows,
    table::Table,
};
use super::{
    Context, Limits, Outgoing, Receiver, Transport, by_destination,
    json_headers::to_json,
    no_queue,
    tables::{Queue, Watch},
};
use crate::monitor::{Fault, Reason, unless};

/// A request takes 2,100 parameters.
const ROWS_IN_AN_INSERT: usize = 100;
const MOST_TO_LOOK_FOR: usize = 1000;

/// A database of queues.
pub(super) struct SqlServer {
    pool: Arc<Pool>,
    watch: Arc<Watch>,
    context: Context,
    limits: Limits,
}

/// A queue's table that exists, and a connection to use it on.
struct Found {
    table: Table,
    /// Newer endpoints make tables without this column.
    has_recoverable: bool,
    connection: Connection,
}

impl SqlServer {
    pub fn new(server: &Server, context: Context, limits: Limits) -> anyhow::Result<Self> {
        let (pool, watch) = (Pool::new(server, &context.tls)?.into(), Watch::new(context.monitor.clone()));
        Ok(Self { pool, watch, context, limits })
    }

    fn table(&self, address: &str) -> Result<Table, Fault> {
        Table::parse(address, &self.pool.server.schema, &self.pool.server.database)
    }

    /// Whether it has the column `Recoverable`, if it exists. A table of that name that is no queue does not count.
    async fn layout(&self, connection: &mut Connection, table: &Table) -> Result<Option<bool>, Fault> {
        let mut query = Query::new(table.columns());
        query.bind(table.to_string());
        let rows = self.pool.query(connection, query).await?;
        let columns: Vec<&str> = rows.iter().filter_map(|row| row.try_get(0).ok()?).collect();
        let has = |name: &str| columns.iter().any(|column| column.eq_ignore_ascii_case(name));
        Ok(["Id", "Expires", "Headers", "Body", "RowVersion"].into_iter().all(has).then(|| has("Recoverable")))
    }

    async fn find(&self, address: &str) -> Result<Found, Fault> {
        let (table, mut connection) = (self.table(address)?, self.pool.get().await?);
        match self.layout(&mut connection, &table).await? {
            Some(has_recoverable) => Ok(Found { table, has_recoverable, connection }),
            None => {
                self.pool.idle.keep(connection);
                Err(no_queue("SQL Server", &format!("{table} that this user has a right on")))
            }
        }
    }

    async fn create(&self, table: &Table) -> Result<(), Fault> {
        let (pool, mut connection) = (&self.pool, self.pool.get().await?);
        pool.execute(&mut connection, "BEGIN TRANSACTION").await?;
        let mut alone = Query::new("EXEC sp_getapplock @Resource = @P1, @LockMode = 'Exclusive'");
        alone.bind(table.creation_lock(&pool.server.database));
        pool.query(&mut connection, alone).await?;
        if self.layout(&mut connection, table).await?.is_none() {
            for statement in table.create() {
                pool.execute(&mut connection, &statement).await?;
            }
        }
        pool.execute(&mut connection, "COMMIT").await.map(|()| pool.idle.keep(connection))
    }

    /// Forgets the rows that were too large, once somebody has deleted them.
    async fn inspect(&self, connection: &mut Connection, table: &Table) -> Result<(), Fault> {
        let mut gone = self.watch.left(&table.to_string());
        gone.truncate(MOST_TO_LOOK_FOR);
        if !gone.is_empty() {
            let mut query = Query::new(table.existing(gone.len()));
            query.bind_iter(gone.clone());
            let existing = self.pool.query(connection, query).await?;
            gone.retain(|&number| existing.iter().all(|row| row.try_get(0) != Ok(Some(number))));
            self.watch.update(&table.to_string(), &gone, None);
        }
        Ok(())
    }
}

#[async_trait]
impl Transport for SqlServer {
    /// It looks first, so that it needs no right where there is nothing to do.
    async fn create_queues(&self, queues: &[String]) -> Result<(), Fault> {
        for address in queues {
            match unless(Reason::QueueNotFound, self.find(address).await)? {
                Some(found) => self.pool.idle.keep(found.connection),
                // With a conflict, somebody else has been faster.
                None => drop(unless(Reason::Conflict, self.create(&self.table(address)?).await)?),
            }
        }
        Ok(())
    }

    async fn receive(&self, queue: &str, window: usize) -> Result<Box<dyn Receiver>, Fault> {
        let Found { table, connection, .. } = self.find(queue).await?;
        self.pool.idle.keep(connection);
        let rows = Rows { pool: self.pool.clone(), table };
        Ok(self.context.poll(Queue::new(rows, self.watch.clone(), self.limits), window))
    }

    async fn send(&self, messages: &[Outgoing]) -> Result<(), Fault> {
        for (address, messages) in by_destination(messages) {
            let Found { table, has_recoverable, mut connection } = self.find(address).await?;
            for messages in messages.chunks(ROWS_IN_AN_INSERT) {
                let mut insert = Query::new(table.insert(messages.len(), has_recoverable));
                for Outgoing { message, time_to_live, .. } in messages {
                    insert.bind(time_to_live.map(|time| time.as_millis().try_into().unwrap_or(i32::MAX)));
                    insert.bind(to_json(&message.headers));
                    insert.bind(&message.body[..]);
                }
                self.pool.query(&mut connection, insert).await?;
            }
            self.pool.idle.keep(connection);
        }
        Ok(())
    }

    /// What follows an `@` is the schema.
    fn queue_of<'a>(&self, address: &'a str) -> &'a str {
        address
    }

    async fn backlog(&self, queue: &str) -> Result<u64, Fault> {
        let Found { table, mut connection, .. } = self.find(queue).await?;
        self.inspect(&mut connection, &table).await?;
        let mut query = Query::new(table.length());
        query.bind(table.to_string());
        let rows = self.pool.query(&mut connection, query).await?;
        self.pool.idle.keep(connection);
        let length = rows.first().and_then(|row| row.try_get::<i64, _>(0).ok()?);
        length.map(|length| length.max(0).unsigned_abs()).ok_or_else(|| no_queue("SQL Server", &table.to_string()))
    }
}
