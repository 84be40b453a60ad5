//! Taking rows from a table in SQL Server. They are locked first, to learn their sizes, and then deleted by number.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use tiberius::{ColumnData, Query, error::Error};

use super::{
    error::fault,
    pool::{Connection, Pool},
    table::Table,
};
use crate::{
    monitor::{Fault, Reason},
    transport::{
        json_headers,
        polling::Content,
        tables::{QueueTable, Request, Row, Taken},
    },
};

/// It asks that the message be sent on to another queue, and is no part of the message.
const FORWARD_DESTINATION: &str = "NServiceBus.SqlServer.ForwardDestination";

pub struct Rows {
    pub pool: Arc<Pool>,
    pub table: Table,
}

#[async_trait]
impl QueueTable for Rows {
    type Connection = Connection;

    const NUMBER: &str = "RowVersion";
    /// A tenth of the locks at which the server would lock the whole table.
    const MOST_ROWS: usize = 500;
    /// Meanwhile the database's log cannot be truncated.
    const LONGEST_TRANSACTION: Duration = Duration::from_mins(2);

    fn name(&self) -> String {
        self.table.to_string()
    }

    async fn begin(&self, _: Duration) -> Result<Connection, Fault> {
        let mut connection = self.pool.get().await?;
        self.execute(&mut connection, "BEGIN TRANSACTION").await.map(|()| connection)
    }

    async fn take(&self, connection: &mut Connection, request: Request<'_>) -> Result<Taken, Fault> {
        let Request { most, bytes, passing_over } = request;
        let mut lock = Query::new(self.table.lock());
        lock.bind_iter([(most + passing_over.len()) as i64, i64::MIN]);
        let locked = self.pool.query(connection, lock).await?;
        let mut locked = locked.iter().map(read_lock).collect::<Result<Vec<_>, _>>().map_err(|error| fault(&error))?;
        locked.retain(|(row, _)| !passing_over.contains(&row.number));

        let mut total = 0;
        let fitting = locked.iter().take(most).map(|&(row, _)| row).take_while(|row| {
            total += row.size;
            total <= bytes
        });
        let fitting: Vec<_> = fitting.collect();
        match locked.first() {
            None => Ok(Taken::Rows(Vec::new())),
            Some(&(row, body_size)) if fitting.is_empty() => {
                let fit = row.size - body_size <= bytes;
                let headers = if fit { self.headers(connection, row).await? } else { None };
                Ok(Taken::TooLarge { row, headers, body_size: body_size as u64 })
            }
            Some(_) => self.remove(connection, &fitting).await.map(Taken::Rows),
        }
    }

    async fn delete(&self, connection: &mut Connection, rows: &[Row]) -> Result<(), Fault> {
        self.pool.query(connection, self.deletion(rows, false)).await.map(drop)
    }

    async fn execute(&self, connection: &mut Connection, statement: &str) -> Result<(), Fault> {
        self.pool.execute(connection, statement).await
    }

    fn keep(&self, connection: Connection) {
        self.pool.idle.keep(connection);
    }
}

impl Rows {
    /// The server keeps a plan for each text, so the numbers are repeated until their count is a power of two.
    fn deletion(&self, rows: &[Row], returns: bool) -> Query<'static> {
        let count = rows.len().next_power_of_two();
        let mut query = Query::new(self.table.delete(count, returns));
        query.bind_iter(rows.iter().cycle().take(count).map(|row| row.number));
        query
    }

    async fn headers(&self, connection: &mut Connection, row: Row) -> Result<Option<String>, Fault> {
        let mut query = Query::new(self.table.headers());
        query.bind(row.number);
        let found = self.pool.query(connection, query).await?;
        Ok(found.first().and_then(|row| row.try_get::<&str, _>(0).ok()?).map(Into::into))
    }

    /// Committing must never delete a row that was not delivered, so anything unexpected fails the transaction.
    async fn remove(&self, connection: &mut Connection, rows: &[Row]) -> Result<Vec<(Row, Content)>, Fault> {
        let by_number: BTreeMap<_, _> = rows.iter().map(|row| (row.number, *row)).collect();
        let deleted = self.pool.query(connection, self.deletion(rows, true)).await?;
        let taken: Option<Vec<_>> = deleted.into_iter().map(|cells| read(cells, &by_number)).collect();
        let unexpected =
            || Fault::new(Reason::QueueMismatch, format_args!("{} has other columns than a queue", self.table));
        let mut taken = taken.ok_or_else(unexpected)?;
        taken.sort_by_key(|(row, _)| row.number);
        Ok(taken)
    }
}

/// The row, and the size of its body.
fn read_lock(cells: &tiberius::Row) -> Result<(Row, usize), Error> {
    let size = |place: usize| cells.try_get::<i64, _>(place).map(|size| size.unwrap_or(0).unsigned_abs() as usize);
    let row = Row {
        number: cells.try_get(0)?.unwrap_or(0),
        id: cells.try_get(1)?.unwrap_or_default(),
        size: size(2)? + size(3)?,
        has_expired: cells.try_get::<i32, _>(4)? == Some(1),
    };
    Ok((row, size(3)?))
}

fn read(cells: tiberius::Row, by_number: &BTreeMap<i64, Row>) -> Option<(Row, Content)> {
    let cells: [_; 3] = cells.into_iter().collect::<Vec<_>>().try_into().ok()?;
    let [ColumnData::I64(Some(number)), ColumnData::String(headers), ColumnData::Binary(body)] = cells else {
        return None;
    };
    let row = *by_number.get(&number)?;
    if row.has_expired {
        return Some((row, Content::Expired));
    }
    let (headers, body) = (headers.unwrap_or_default(), body.unwrap_or_default().into_owned());
    let mut content = json_headers::decode(row.id.to_string(), headers.as_bytes(), body.into());
    if let Content::Message(message) = &mut content {
        message.headers.remove(FORWARD_DESTINATION);
    }
    Some((row, content))
}
