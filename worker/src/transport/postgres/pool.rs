//! Connections to PostgreSQL, and what their errors mean.

use std::{error::Error as _, time::Duration};

use secrecy::ExposeSecret;
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::Server;
use crate::{
    monitor::{Fault, Reason},
    net::{
        entra::{Credential, resource},
        tls::TlsFiles,
    },
    transport::tables::Idle,
};

const TIME_LIMIT: Duration = Duration::from_secs(20);

pub struct Pool {
    config: Config,
    tls: MakeRustlsConnect,
    /// Its token is the password.
    credential: Option<Credential>,
    pub idle: Idle<Connection>,
}

/// Dropping it closes the socket, which rolls back its transaction.
pub struct Connection {
    pub client: Client,
    _socket: AbortOnDropHandle<Result<(), Error>>,
}

impl Pool {
    pub fn new(server: &Server, files: &TlsFiles) -> anyhow::Result<Self> {
        let (config, files, verify) = server.secured(files);
        let credential = |identity| Credential::new(identity, resource::OPEN_SOURCE_DATABASES, "ConnectionString");
        let credential = server.identity.as_deref().map(credential).transpose()?;
        Ok(Self { config, tls: MakeRustlsConnect::new(files.client_config(verify)?), credential, idle: Idle::new() })
    }

    pub async fn get(&self) -> Result<Connection, Fault> {
        if let Some(connection) = std::iter::from_fn(|| self.idle.take()).find(|it| !it.client.is_closed()) {
            return Ok(connection);
        }
        let mut config = self.config.clone();
        if let Some(credential) = &self.credential {
            config.password(credential.token().await?.secret.expose_secret());
        }
        let (client, socket) = answer(config.connect(self.tls.clone())).await?;
        Ok(Connection { client, _socket: AbortOnDropHandle::new(tokio::spawn(socket)) })
    }
}

/// Waits for the server, but not for ever.
pub async fn answer<T>(request: impl Future<Output = Result<T, Error>>) -> Result<T, Fault> {
    let silent = |_| Fault::new(Reason::Timeout, format_args!("PostgreSQL did not answer within {TIME_LIMIT:?}"));
    tokio::time::timeout(TIME_LIMIT, request).await.map_err(silent)?.map_err(|error| fault(&error))
}

const RIGHTS: &str =
    "; the user needs SELECT, INSERT, UPDATE and DELETE on the queues, and to set up, CREATE on the schema";

/// The server's detail is left out, as it may quote a row.
pub fn fault(error: &Error) -> Fault {
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        return Fault::new(Reason::Unreachable, format_args!("cannot reach PostgreSQL: {error}{cause}"));
    };
    let (reason, advice) = match refusal.code().code() {
        "42P01" | "3F000" => (Reason::QueueNotFound, ""),
        "28000" | "28P01" | "3D000" => (Reason::AccessRefused, "; check ConnectionString"),
        "42501" => (Reason::AccessRefused, RIGHTS),
        code if code.starts_with("53") => (Reason::Overloaded, ""),
        code if code.starts_with("57P") => (Reason::Unreachable, ""),
        _ => (Reason::Error, ""),
    };
    Fault::new(reason, format_args!("PostgreSQL answered: {}{advice}", refusal.message()))
}
