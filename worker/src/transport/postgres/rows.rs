//! Taking rows from a table in PostgreSQL.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use tokio_postgres::{Error, types::Type};

use super::{
    pool::{Connection, Pool, answer, fault},
    table::Table,
};
use crate::{
    monitor::Fault,
    transport::{
        json_headers,
        polling::Content,
        tables::{LARGE_ROW, QueueTable, Request, Row, Taken},
    },
};

pub struct Rows {
    pub pool: Arc<Pool>,
    pub table: Table,
}

#[async_trait]
impl QueueTable for Rows {
    type Connection = Connection;

    const NUMBER: &str = "seq";
    const MOST_ROWS: usize = usize::MAX;
    /// Meanwhile the whole database cannot be vacuumed.
    const LONGEST_TRANSACTION: Duration = Duration::from_mins(10);

    fn name(&self) -> String {
        self.table.to_string()
    }

    async fn begin(&self, lease: Duration) -> Result<Connection, Fault> {
        let (mut connection, millis) = (self.pool.get().await?, lease.as_millis());
        let begin =
            format!("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {millis}");
        self.execute(&mut connection, &begin).await.map(|()| connection)
    }

    async fn take(&self, Connection { client, .. }: &mut Connection, request: Request<'_>) -> Result<Taken, Fault> {
        let Request { most, bytes, passing_over } = request;
        let passing_over = [(&passing_over as _, Type::INT8_ARRAY)];
        let rows = answer(client.query_typed(&self.table.take(most, bytes), &passing_over)).await?;
        // The queue is empty, or its first row does not fit.
        if rows.is_empty()
            && let Some(first) = answer(client.query_typed_opt(&self.table.first(bytes), &passing_over)).await?
        {
            return read_without_body(&first).map_err(|error| fault(&error));
        }
        rows.into_iter().map(read).collect::<Result<_, _>>().map(Taken::Rows).map_err(|error| fault(&error))
    }

    async fn delete(&self, connection: &mut Connection, rows: &[Row]) -> Result<(), Fault> {
        let ids: Vec<_> = rows.iter().map(|row| row.id).collect();
        answer(connection.client.query_typed(&self.table.delete(), &[(&ids, Type::UUID_ARRAY)])).await.map(drop)
    }

    async fn execute(&self, connection: &mut Connection, statement: &str) -> Result<(), Fault> {
        answer(connection.client.batch_execute(statement)).await
    }

    fn keep(&self, connection: Connection) {
        self.pool.idle.keep(connection);
    }
}

fn read_start(row: &tokio_postgres::Row) -> Result<Row, Error> {
    let size = row.try_get::<_, i64>(2)?.unsigned_abs() as usize;
    Ok(Row { id: row.try_get(0)?, number: row.try_get(1)?, size, has_expired: row.try_get(3)? })
}

/// A whole row, which passes for its body.
struct Body(Arc<tokio_postgres::Row>);

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        self.0.try_get(5).unwrap_or_default()
    }
}

fn read(row: tokio_postgres::Row) -> Result<(Row, Content), Error> {
    let (start, row) = (read_start(&row)?, Arc::new(row));
    if start.has_expired {
        return Ok((start, Content::Expired));
    }
    let body = match row.try_get::<_, Option<&[u8]>>(5)?.unwrap_or_default() {
        large if large.len() > LARGE_ROW => Bytes::from_owner(Body(row.clone())),
        small => Bytes::copy_from_slice(small),
    };
    let content = json_headers::decode(start.id.to_string(), row.try_get::<_, &str>(4)?.as_bytes(), body);
    Ok((start, content))
}

fn read_without_body(row: &tokio_postgres::Row) -> Result<Taken, Error> {
    let body_size = row.try_get::<_, i32>(5)?.unsigned_abs().into();
    Ok(Taken::TooLarge { row: read_start(row)?, headers: row.try_get(4)?, body_size })
}
