//! PostgreSQL, and NServiceBus's tables in it.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
    sync::Mutex,
};

use anyhow::Result;
use async_trait::async_trait;
use tokio_postgres::{Client, NoTls, Row, types::ToSql};

use super::{Broker, Raw, headers_json, row_id};
use crate::{
    Message, certificates, insist,
    process::{Daemon, free_port, installed, scratch},
    servers::LOOPBACK,
};

/// A server that offers TLS. Its users are `bus`, with a password, and `guest`, with a certificate.
pub struct Postgres {
    /// Its port.
    pub port: u16,
    folder: PathBuf,
    server: Mutex<Option<Daemon>>,
    idle: Mutex<Vec<Client>>,
}

/// PostgreSQL refuses to run as root, so root runs it under another id in a user namespace.
fn program(name: &str) -> Command {
    let program = installed("postgresql/bin").join(name);
    if !rustix::process::geteuid().is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("unshare");
    command.args(["--map-user=65534", "--map-group=65534"]).arg(program);
    command
}

impl Postgres {
    /// Starts one.
    pub async fn start() -> Self {
        let (port, folder) = (free_port(LOOPBACK), scratch("postgresql"));
        fs::write(folder.join("password"), "hunter2").unwrap();
        let options =
            ["--pgdata=data", "--username=bus", "--pwfile=password", "--encoding=UTF8", "--no-locale", "--no-sync"];
        let made = program("initdb").args(options).current_dir(&folder).output().unwrap();
        assert!(made.status.success(), "initdb failed: {}", String::from_utf8_lossy(&made.stderr));

        let (data, certificates::Certificates { ca, server, .. }) = (folder.join("data"), certificates::shared());
        fs::copy(server, data.join("server.pem")).unwrap();
        fs::set_permissions(data.join("server.pem"), Permissions::from_mode(0o600)).unwrap();
        let settings = format!(
            "listen_addresses = '{LOOPBACK},127.0.0.2'\nport = {port}\nunix_socket_directories = ''\n\
             dynamic_shared_memory_type = mmap\nssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.pem'\n\
             ssl_ca_file = '{ca}'\n"
        );
        fs::write(data.join("postgresql.conf"), settings).unwrap();
        fs::write(data.join("pg_hba.conf"), "hostssl all guest all cert\nhost all all all scram-sha-256\n").unwrap();
        let postgres = Self { port, folder, server: None.into(), idle: Mutex::default() };
        postgres.restart().await;
        postgres
    }

    /// Its URL, for `bus`.
    pub fn url(&self) -> String {
        format!("postgres://bus:hunter2@{LOOPBACK}:{}/postgres?sslmode=disable", self.port)
    }

    /// Runs a statement, as soon as the server is there.
    pub async fn query(&self, statement: &str, values: &[&(dyn ToSql + Sync)]) -> Vec<Row> {
        insist(|| self.attempt(statement, values)).await
    }

    async fn attempt(&self, statement: &str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        let idle = self.idle.lock().unwrap().pop();
        let client = match idle {
            Some(client) => client,
            None => {
                let (client, connection) = tokio_postgres::connect(&self.url(), NoTls).await?;
                tokio::spawn(connection);
                client
            }
        };
        let rows = client.query(statement, values).await?;
        self.idle.lock().unwrap().push(client);
        Ok(rows)
    }
}

#[async_trait]
impl Broker for Postgres {
    fn port(&self) -> Option<u16> {
        Some(self.port)
    }

    fn settings(&self, port: Option<u16>) -> Vec<(&'static str, String)> {
        let port = port.unwrap_or(self.port);
        let text =
            format!("Server={LOOPBACK};Port={port};Database=postgres;User Id=bus;Password=hunter2;SSL Mode=Disable");
        vec![("TransportType", "PostgreSQL".into()), ("ConnectionString", text)]
    }

    fn keeps_ids(&self) -> bool {
        true
    }

    /// With a further column, as some endpoints have.
    async fn declare(&self, queue: &str) {
        let columns = "id uuid NOT NULL PRIMARY KEY, expires timestamp NULL, headers text NOT NULL, \
                       bodystring text, body bytea NULL, seq serial NOT NULL UNIQUE";
        self.query(&format!("CREATE TABLE \"{queue}\" ({columns})"), &[]).await;
    }

    async fn publish(&self, queue: &str, messages: &[Message]) {
        let (ids, headers): (Vec<_>, Vec<_>) = messages.iter().map(|it| (row_id(it), headers_json(it))).unzip();
        let bodies: Vec<_> = messages.iter().map(|it| Some(&it.body).filter(|body| !body.is_empty())).collect();
        let insert = format!(
            "INSERT INTO \"{queue}\" (id, headers, body) SELECT * FROM unnest($1::uuid[], $2::text[], $3::bytea[]) \
             ON CONFLICT DO NOTHING"
        );
        self.query(&insert, &[&ids, &headers, &bodies]).await;
    }

    async fn publish_undecodable(&self, queue: &str, text: &str) {
        let insert =
            format!("INSERT INTO \"{queue}\" (id, headers, body) VALUES (gen_random_uuid(), '<headers/>', $1)");
        self.query(&insert, &[&text.as_bytes()]).await;
    }

    async fn take(&self, queue: &str) -> Vec<Raw> {
        let first = format!("SELECT seq FROM \"{queue}\" ORDER BY seq LIMIT 500 FOR UPDATE SKIP LOCKED");
        let delete =
            format!("DELETE FROM \"{queue}\" WHERE seq = ANY (ARRAY ({first})) RETURNING headers, coalesce(body, '')");
        self.query(&delete, &[]).await.iter().map(|row| Raw { text: row.get(0), body: row.get(1) }).collect()
    }

    async fn length(&self, queue: &str) -> usize {
        self.query(&format!("SELECT count(*) FROM \"{queue}\""), &[]).await[0].get::<_, i64>(0) as usize
    }

    /// The server refuses to start while a process of the last one is left, so the shell tries again.
    async fn restart(&self) {
        self.server.lock().unwrap().take();
        let (server, mut command) = (program("postgres"), Command::new("sh"));
        command
            .args(["-c", "until \"$0\" \"$@\"; do sleep 0.2; done"])
            .arg(server.get_program())
            .args(server.get_args());
        command.arg("-D").arg(self.folder.join("data"));
        *self.server.lock().unwrap() = Some(Daemon::start(&command, &self.folder.join("postgresql.log")));
        self.query("SELECT", &[]).await;
    }
}
