//! Takes many rows in one transaction. They are deleted as they are read, and committing acknowledges them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::FutureExt;
use tokio::time::Instant;
use tokio_postgres::{Error, Row, types::Type};
use uuid::Uuid;

use super::{
    pool::{Connection, Pool, answer, fault},
    table::Table,
};
use crate::{
    monitor::{Fault, Reason},
    transport::{
        json_headers,
        polling::{Batch, Claim, Content, Fate, Reading, Shape, Source},
    },
};

const BYTES_AT_ONCE: usize = 4 << 20;
/// An open transaction keeps the whole database from being vacuumed, and a redelivery does no harm.
const LONGEST_TRANSACTION: Duration = Duration::from_mins(10);

#[derive(Clone)]
pub struct Queue {
    pub pool: Arc<Pool>,
    pub table: Table,
}

#[async_trait]
impl Source for Queue {
    /// Each claim is a connection, and those are few.
    fn shape(&self, window: usize) -> Shape {
        Shape { batch: window.div_ceil(4), requests: 2, claims: 6, longest_pause: Duration::from_secs(1) }
    }

    async fn take(&self, most: usize, lease: Duration) -> Result<Option<Batch>, Fault> {
        let connection = self.pool.get().await?;
        // The timeout frees the rows of a worker that has gone without closing its connection.
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {}",
            lease.as_millis()
        );
        answer(connection.client.batch_execute(&begin)).await?;
        let rows = answer(connection.client.query_typed(&self.table.take(most, BYTES_AT_ONCE), &[])).await?;
        let read = rows.into_iter().map(|row| read(&row)).collect::<Result<_, _>>();
        let (ids, contents): (Vec<_>, Vec<_>) = read.map_err(|error| fault(&error))?;
        let claim = Box::new(Transaction { queue: self.clone(), connection, ids, began: Instant::now() });
        match contents.is_empty() {
            true => claim.settle(&[]).await.map(|()| None),
            false => Ok(Some(Batch { claim, contents })),
        }
    }
}

fn read(row: &Row) -> Result<(Uuid, Reading), Error> {
    let (id, has_expired, headers): (Uuid, bool, &str) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
    let body = row.try_get::<_, Option<Vec<u8>>>(3)?.unwrap_or_default().into();
    let content =
        if has_expired { Content::Expired } else { json_headers::decode(id.to_string(), headers.as_bytes(), body) };
    Ok((id, std::future::ready(Ok(content)).boxed()))
}

struct Transaction {
    queue: Queue,
    connection: Connection,
    ids: Vec<Uuid>,
    began: Instant,
}

#[async_trait]
impl Claim for Transaction {
    async fn renew(&mut self, _: Duration) -> Result<(), Fault> {
        if self.began.elapsed() > LONGEST_TRANSACTION {
            let message = "messages were given back to PostgreSQL, as storing them took over ten minutes";
            return Err(Fault::new(Reason::Cancelled, message));
        }
        answer(self.connection.client.batch_execute("SELECT")).await
    }

    async fn settle(self: Box<Self>, fates: &[Fate]) -> Result<(), Fault> {
        let Self { queue, connection, ids, .. } = *self;
        let done: Vec<_> = ids.iter().zip(fates).filter(|(_, fate)| **fate == Fate::Done).map(|(id, _)| id).collect();
        if done.len() == ids.len() {
            answer(connection.client.batch_execute("COMMIT")).await?;
        } else {
            answer(connection.client.batch_execute("ROLLBACK")).await?;
            answer(connection.client.query_typed(&queue.table.delete(), &[(&done, Type::UUID_ARRAY)])).await?;
        }
        queue.pool.keep(connection);
        Ok(())
    }
}
