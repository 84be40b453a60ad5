//! PostgreSQL, with a table for each queue.
//!
//! No statement is prepared and nothing is set beyond a transaction, so a pooler may stand in between.

mod inspection;
mod pool;
mod rows;
mod server;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use tokio_postgres::{Client, types::Type};
use uuid::Uuid;

pub use self::server::Server;
use self::{
    inspection::inspect,
    pool::{Pool, answer, fault},
    rows::Rows,
    table::Table,
};
use super::{
    Context, Limits, Outgoing, Receiver, Transport, by_destination,
    json_headers::to_json,
    no_queue,
    tables::{Queue, Watch},
};
use crate::monitor::Fault;

/// A database of queues.
pub struct Postgres {
    pool: Arc<Pool>,
    schema: String,
    watch: Arc<Watch>,
    context: Context,
    limits: Limits,
}

impl Postgres {
    pub(super) fn new(server: &Server, context: Context, limits: Limits) -> anyhow::Result<Self> {
        let watch = Watch::new(context.monitor.clone());
        Ok(Self {
            pool: Pool::new(server, &context.tls)?.into(),
            schema: server.schema.clone(),
            watch,
            context,
            limits,
        })
    }

    /// A table of that name that is no queue does not count.
    async fn find(&self, client: &Client, address: &str) -> Result<Option<Table>, Fault> {
        let query = "SELECT FROM pg_attribute WHERE attrelid = to_regclass($1) \
                     AND attname IN ('id', 'expires', 'headers', 'body', 'seq') HAVING count(*) = 5";
        for table in Table::meanings(address, &self.schema)? {
            if answer(client.query_typed_opt(query, &[(&table.to_string(), Type::TEXT)])).await?.is_some() {
                return Ok(Some(table));
            }
        }
        Ok(None)
    }

    async fn with_table<T>(
        &self,
        address: &str,
        work: impl AsyncFnOnce(&Client, Table) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let connection = self.pool.get().await?;
        let table = self.find(&connection.client, address).await?.ok_or_else(|| no_queue("PostgreSQL", address))?;
        work(&connection.client, table).await.inspect(|_| self.pool.idle.keep(connection))
    }
}

#[async_trait]
impl Transport for Postgres {
    /// It looks first, because even `IF NOT EXISTS` needs the right to create.
    async fn create_queues(&self, queues: &[String]) -> Result<(), Fault> {
        let connection = self.pool.get().await?;
        for address in queues {
            if self.find(&connection.client, address).await?.is_none() {
                let create = Table::meanings(address, &self.schema)?.swap_remove(0).create();
                // Workers that create one table at once would clash in the catalogue.
                let alone = format!("SELECT pg_advisory_xact_lock(hashtext('auditorium')); {create}");
                answer(connection.client.batch_execute(&alone)).await?;
            }
        }
        self.pool.idle.keep(connection);
        Ok(())
    }

    async fn receive(&self, queue: &str, window: usize) -> Result<Box<dyn Receiver>, Fault> {
        let table = self.with_table(queue, async |_, table| Ok(table)).await?;
        let rows = Rows { pool: self.pool.clone(), table };
        Ok(self.context.poll(Queue::new(rows, self.watch.clone(), self.limits), window))
    }

    async fn send(&self, messages: &[Outgoing]) -> Result<(), Fault> {
        for (address, messages) in by_destination(messages) {
            let ids: Vec<_> = messages.iter().map(|_| Uuid::new_v4()).collect();
            let seconds: Vec<_> = messages.iter().map(|it| it.time_to_live.map(|time| time.as_secs_f64())).collect();
            let headers: Vec<_> = messages.iter().map(|it| to_json(&it.message.headers)).collect();
            let bodies: Vec<_> = messages.iter().map(|it| &it.message.body[..]).collect();
            let insert = async |client: &Client, table: Table| {
                let columns = [
                    (&ids as _, Type::UUID_ARRAY),
                    (&seconds as _, Type::FLOAT8_ARRAY),
                    (&headers as _, Type::TEXT_ARRAY),
                    (&bodies as _, Type::BYTEA_ARRAY),
                ];
                answer(client.query_typed(&table.insert(), &columns)).await
            };
            self.with_table(address, insert).await?;
        }
        Ok(())
    }

    /// It is asked regularly and by `--check`, so it also looks for what is wrong with the table.
    async fn backlog(&self, queue: &str) -> Result<u64, Fault> {
        let count = async |client: &Client, table: Table| {
            if let Err(fault) = inspect(client, &table, &self.watch).await {
                tracing::debug!("cannot inspect {table}: {fault}");
            }
            answer(client.query_typed_one(&table.length(), &[])).await
        };
        let length: i64 = self.with_table(queue, count).await?.try_get(0).map_err(|error| fault(&error))?;
        Ok(length.unsigned_abs())
    }
}
