//! A SQL Server, and NServiceBus's tables in it.

use std::sync::Mutex;

use anyhow::Result;
use async_trait::async_trait;
use tiberius::{Client, Config, Row, SqlBrowser, ToSql, error::Error};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::{Broker, Raw, headers_json, row_id};
use crate::{Message, insist, servers::SqlServerStandIn};

type Connection = Client<Compat<TcpStream>>;

const BATCH: usize = 500;

/// The stand-in, or any server with a login that may create tables.
pub struct SqlServer {
    text: String,
    idle: Mutex<Vec<Connection>>,
    stand_in: Option<SqlServerStandIn>,
}

impl SqlServer {
    /// Starts a stand-in.
    pub async fn start() -> Self {
        let stand_in = SqlServerStandIn::start().await;
        let client = Self::at(&SqlServerStandIn::connection_string(stand_in.port));
        Self { stand_in: Some(stand_in), ..client }
    }

    /// The database of a connection string.
    pub fn at(text: &str) -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        Self { text: text.into(), idle: Mutex::default(), stand_in: None }
    }

    /// Its stand-in.
    pub fn stand_in(&self) -> &SqlServerStandIn {
        self.stand_in.as_ref().unwrap()
    }

    async fn connection(&self) -> Result<Connection> {
        if let Some(idle) = self.idle.lock().unwrap().pop() {
            return Ok(idle);
        }
        let connect = async |config: Config| {
            let socket = TcpStream::connect_named(&config).await?;
            Client::connect(config, socket.compat_write()).await
        };
        let mut config = Config::from_ado_string(&self.text)?;
        match connect(config.clone()).await {
            Err(Error::Routing { host, port }) => {
                config.host(host);
                config.port(port);
                Ok(connect(config).await?)
            }
            outcome => Ok(outcome?),
        }
    }

    /// Runs a statement, as soon as the server is there.
    pub async fn query(&self, statement: &str, values: &[&dyn ToSql]) -> Vec<Row> {
        insist(|| async {
            let mut connection = self.connection().await?;
            let rows = connection.query(statement, values).await?.into_first_result().await?;
            self.idle.lock().unwrap().push(connection);
            Ok(rows)
        })
        .await
    }

    async fn try_to_take(&self, queue: &str) -> Result<Vec<Raw>> {
        let mut connection = self.connection().await?;
        connection.simple_query("BEGIN TRANSACTION").await?.into_results().await?;
        let first = format!(
            "SELECT TOP ({BATCH}) RowVersion, Headers, Body FROM [{queue}] WITH (UPDLOCK, READPAST, ROWLOCK) \
             ORDER BY RowVersion"
        );
        let rows = connection.query(first, &[]).await?.into_first_result().await?;
        let numbers: Vec<i64> = rows.iter().map(|row| row.get(0).unwrap()).cycle().take(BATCH).collect();
        if !numbers.is_empty() {
            let places = (1..=BATCH).map(|place| format!("@P{place}")).collect::<Vec<_>>().join(", ");
            let numbers: Vec<_> = numbers.iter().map(|number| number as &dyn ToSql).collect();
            connection.execute(format!("DELETE FROM [{queue}] WHERE RowVersion IN ({places})"), &numbers).await?;
        }
        connection.simple_query("COMMIT").await?.into_results().await?;
        self.idle.lock().unwrap().push(connection);
        let raw = |row: &Row| Raw {
            text: row.get::<&str, _>(1).unwrap().into(),
            body: row.get::<&[u8], _>(2).unwrap_or_default().into(),
        };
        Ok(rows.iter().map(raw).collect())
    }
}

#[async_trait]
impl Broker for SqlServer {
    fn port(&self) -> Option<u16> {
        self.stand_in.as_ref().map(|stand_in| stand_in.port)
    }

    fn settings(&self, port: Option<u16>) -> Vec<(&'static str, String)> {
        let text = port.map_or(self.text.clone(), SqlServerStandIn::connection_string);
        vec![("TransportType", "SQLServer".into()), ("ConnectionString", text)]
    }

    fn keeps_ids(&self) -> bool {
        true
    }

    async fn declare(&self, queue: &str) {
        let columns = "Id uniqueidentifier NOT NULL, CorrelationId varchar(255), ReplyToAddress varchar(255), \
                       Recoverable bit NOT NULL, Expires datetime, Headers nvarchar(max) NOT NULL, \
                       Body varbinary(max), RowVersion bigint IDENTITY(1, 1) NOT NULL";
        self.query(&format!("CREATE TABLE [{queue}] ({columns})"), &[]).await;
        self.query(&format!("CREATE NONCLUSTERED INDEX Index_RowVersion ON [{queue}] (RowVersion)"), &[]).await;
    }

    async fn remove(&self, queue: &str) -> bool {
        self.query(&format!("DROP TABLE IF EXISTS [{queue}]"), &[]).await;
        true
    }

    async fn publish(&self, queue: &str, messages: &[Message]) {
        for messages in messages.chunks(100) {
            let rows: Vec<_> = messages.iter().map(|it| (row_id(it), headers_json(it), &it.body[..])).collect();
            let values: Vec<_> =
                rows.iter().flat_map(|(id, headers, body)| [id as &dyn ToSql, headers, body]).collect();
            let row = |row| format!("(1, @P{}, @P{}, @P{})", 3 * row + 1, 3 * row + 2, 3 * row + 3);
            let places = (0..rows.len()).map(row).collect::<Vec<_>>().join(", ");
            self.query(&format!("INSERT INTO [{queue}] (Recoverable, Id, Headers, Body) VALUES {places}"), &values)
                .await;
        }
    }

    async fn publish_undecodable(&self, queue: &str, text: &str) {
        let insert = format!("INSERT INTO [{queue}] (Recoverable, Id, Headers, Body) VALUES (1, NEWID(), '<a/>', @P1)");
        self.query(&insert, &[&text.as_bytes()]).await;
    }

    async fn take(&self, queue: &str) -> Vec<Raw> {
        insist(|| self.try_to_take(queue)).await
    }

    async fn length(&self, queue: &str) -> usize {
        let count = format!("SELECT CAST(COUNT(*) AS bigint) FROM [{queue}] WITH (NOLOCK)");
        self.query(&count, &[]).await[0].get::<i64, _>(0).unwrap() as usize
    }

    async fn restart(&self) {
        self.stand_in().engine.restart().await;
    }
}
