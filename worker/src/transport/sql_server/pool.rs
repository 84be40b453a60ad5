//! Connections to SQL Server.

use std::{sync::Mutex, time::Duration};

use secrecy::ExposeSecret;
use tiberius::{AuthMethod, Client, Config, EncryptionLevel, Query, Row, SqlBrowser, error::Error};
use tokio::{
    net::TcpStream,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::{
    error::fault,
    server::{Address, Encrypt, Port, Server, SignIn},
};
use crate::{
    lock,
    monitor::{Fault, Reason},
    net::{
        entra::{Credential, resource},
        tls::{self, TlsFiles},
    },
    transport::tables::Idle,
};

/// `READPAST` needs this isolation level. In a deadlock, we give way to the endpoints. Any error ends the transaction.
const OPTIONS: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET DEADLOCK_PRIORITY LOW; SET XACT_ABORT ON";
/// What Azure SQL Database asks for when it is at a limit.
const BUSY_PAUSE: Duration = Duration::from_secs(10);

/// Dropping it closes the socket, which rolls back its transaction.
pub type Connection = Client<Compat<TcpStream>>;

pub struct Pool {
    pub server: Server,
    pub idle: Idle<Connection>,
    config: Config,
    credential: Option<Credential>,
    busy_until: Mutex<Option<Instant>>,
}

impl Pool {
    pub fn new(server: &Server, files: &TlsFiles) -> anyhow::Result<Self> {
        let mut config = Config::new();
        config.database(&server.database);
        config.application_name(&server.application);
        config.multi_subnet_failover(server.tries_all_at_once);
        config.packet_size(16 << 10);
        // A lone surrogate in one row's headers must not fail its whole batch for ever.
        config.lossy_utf16_decoding(true);
        config.handshake_timeout(None);
        config.command_timeout(None);
        secure(&mut config, server, files)?;
        let credential = match &server.sign_in {
            SignIn::Entra(identity) => Some(Credential::new(identity, resource::SQL_SERVER, "ConnectionString")?),
            SignIn::Login { user, password } => {
                config.authentication(AuthMethod::sql_server(user, password.expose_secret()));
                None
            }
        };
        Ok(Self { server: server.clone(), idle: Idle::new(), config, credential, busy_until: Mutex::default() })
    }

    pub async fn get(&self) -> Result<Connection, Fault> {
        let busy_until = *lock(&self.busy_until);
        if let Some(end) = busy_until {
            sleep_until(end).await;
        }
        if let Some(connection) = self.idle.take() {
            return Ok(connection);
        }
        let mut config = self.config.clone();
        if let Some(credential) = &self.credential {
            config.authentication(AuthMethod::aad_token(credential.token().await?.secret.expose_secret()));
        }
        let mut outcome = Err(Fault::new(Reason::Unreachable, "ConnectionString names no server"));
        for address in &self.server.addresses {
            outcome = self.answer(self.server.connect_timeout, Box::pin(connect(config.clone(), address))).await;
            if outcome.is_ok() {
                break;
            }
        }
        let mut connection = outcome?;
        self.execute(&mut connection, OPTIONS).await.map(|()| connection)
    }

    /// Runs statements that have no parameters. Only these can begin or end a transaction.
    pub async fn execute(&self, connection: &mut Connection, statements: &str) -> Result<(), Fault> {
        let request = async { connection.simple_query(statements).await?.into_results().await };
        self.answer(self.server.command_timeout, request).await.map(drop)
    }

    /// It reads the whole answer, as an error can follow the rows.
    pub async fn query(&self, connection: &mut Connection, query: Query<'_>) -> Result<Vec<Row>, Fault> {
        let request = async { query.query(connection).await?.into_results().await };
        Ok(self.answer(self.server.command_timeout, request).await?.into_iter().flatten().collect())
    }

    async fn answer<T>(&self, limit: Duration, request: impl Future<Output = Result<T, Error>>) -> Result<T, Fault> {
        let fault = match timeout(limit, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => {
                self.credential.as_ref().filter(|_| error.code() == Some(18456)).inspect(|it| it.forget());
                fault(&error)
            }
            Err(_) => Fault::new(Reason::Timeout, format_args!("SQL Server did not answer within {limit:?}")),
        };
        match fault.reason {
            Reason::Overloaded => *lock(&self.busy_until) = Some(Instant::now() + BUSY_PAUSE),
            // The others lead to the same server.
            Reason::Unreachable | Reason::Timeout | Reason::Failover | Reason::Protocol => self.idle.clear(),
            _ => {}
        }
        Err(fault)
    }
}

/// Whoever names an authority means TLS to be used and the server to be checked.
fn secure(config: &mut Config, server: &Server, files: &TlsFiles) -> anyhow::Result<()> {
    config.encryption(match server.encrypt {
        Encrypt::Strict => EncryptionLevel::Strict,
        Encrypt::Optional if files.ca.is_none() => EncryptionLevel::Off,
        _ => EncryptionLevel::Required,
    });
    match (&files.ca, server.encrypt) {
        (Some(path), _) => tls::certificates(path)?.iter().for_each(|it| config.trust_cert_ca_bundle(it.to_vec())),
        (None, Encrypt::Optional) => config.trust_cert(),
        (None, Encrypt::Mandatory) if server.trusts_certificate => config.trust_cert(),
        (None, _) => {}
    }
    server.name_in_certificate.iter().for_each(|name| config.hostname_in_certificate(name));
    anyhow::ensure!(
        files.certificate.is_none(),
        "SQL Server takes no client certificate; remove Transport/ClientCertificateFile, and sign in by ConnectionString"
    );
    Ok(())
}

/// A gateway, or an availability group's listener, may send the login on to another server.
async fn connect(config: Config, address: &Address) -> Result<Connection, Error> {
    match log_in(config.clone(), address).await {
        Err(Error::Routing { host, port }) => {
            let host = host.split('\\').next().unwrap_or_default().into();
            log_in(config, &Address { host, port: Port::Number(port) }).await
        }
        outcome => outcome,
    }
}

async fn log_in(mut config: Config, Address { host, port }: &Address) -> Result<Connection, Error> {
    let mut way = config.clone();
    way.host(if host.contains(':') { format!("[{host}]") } else { host.clone() });
    match port {
        Port::Number(port) => way.port(*port),
        Port::OfInstance(name) => way.instance_name(name),
    }
    let socket = TcpStream::connect_named(&way).await.map_err(|error| match (error, port) {
        (Error::Conversion(_), Port::OfInstance(name)) => std::io::Error::other(format!(
            "the SQL Server Browser on UDP port 1434 gave no port for {name}; write the server as HOST,PORT"
        ))
        .into(),
        (error, _) => error,
    })?;
    config.host(host);
    Client::connect(config, socket.compat_write()).await
}
