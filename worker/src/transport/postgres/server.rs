//! PostgreSQL connection strings: Npgsql's, which endpoints use, or a URL.

use std::{path::PathBuf, time::Duration};

use auditorium_contract::value::InvalidValue;
use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{SslMode, TargetSessionAttrs},
};
use url::Url;

use crate::net::{
    entra::Identity,
    key_values::KeyValues,
    tls::{TlsFiles, Verify},
};

const DEFAULT_PORT: u16 = 5432;
/// Endpoints need `Subscriptions Table`, and auditing does not.
const KEYS: [&str; 22] = [
    "Host",
    "Server",
    "Port",
    "Username",
    "User Id",
    "User",
    "UID",
    "Password",
    "PWD",
    "PSW",
    "Database",
    "DB",
    "Options",
    "Application Name",
    "SSL Mode",
    "Root Certificate",
    "sslrootcert",
    "SSL Certificate",
    "sslcert",
    "SSL Key",
    "Queue Schema",
    "Subscriptions Table",
];

/// A database, and how to sign in.
#[derive(Clone)]
pub struct Server {
    config: Config,
    verify: Verify,
    files: TlsFiles,
    /// If it signs in with Microsoft Entra.
    pub(super) identity: Option<Box<Identity>>,
    /// That of a queue whose address names none.
    pub(super) schema: String,
    pub(in crate::transport) ignored_keys: Vec<String>,
}

impl Server {
    /// Reads either form. The error quotes none of it.
    pub fn parse(text: &str) -> Result<Self, InvalidValue> {
        let is_url = text.get(..8).is_some_and(|start| start.eq_ignore_ascii_case("postgres")) && text.contains("://");
        let pairs = if is_url { pairs_of_url(text)? } else { KeyValues::parse(text)? };
        let any = |keys: &[&str]| keys.iter().find_map(|key| pairs.get(key));

        let mut config = Config::new();
        let usual_port = pairs.read("Port", port)?.unwrap_or(DEFAULT_PORT);
        for address in any(&["Host", "Server"]).ok_or("it needs a Host")?.split(',').map(str::trim) {
            let (host, own_port) = match address.rsplit_once(':') {
                Some((host, own_port)) if !host.contains(':') || host.ends_with(']') => (host, port(own_port)?),
                _ => (address, usual_port),
            };
            config.host(host.trim_matches(['[', ']'])).port(own_port);
        }
        if config.get_hosts().len() > 1 {
            // A silent host must leave time for the next.
            config.target_session_attrs(TargetSessionAttrs::ReadWrite).connect_timeout(Duration::from_secs(5));
        }
        config.user(any(&["Username", "User Id", "User", "UID"]).ok_or("it needs a Username")?);
        any(&["Password", "PWD", "PSW"]).map(|password| config.password(password));
        any(&["Database", "DB"]).map(|name| config.dbname(name));
        any(&["Options"]).map(|options| config.options(options));
        config.application_name(any(&["Application Name"]).unwrap_or("audit-worker"));

        // A token opens every database of its identity, so it is shown only to a server that has been checked.
        let identity = Identity::read(&pairs)?;
        let (mode, verify) = match (pairs.read("SSL Mode", ssl_mode)?, &identity) {
            (Some((SslMode::Disable, _)), Some(_)) => {
                return Err("its Authentication needs TLS; remove SSL Mode".into());
            }
            (None | Some((_, Verify::Nothing)), Some(_)) => (SslMode::Require, Verify::AuthorityAndName),
            (given, _) => given.unwrap_or((SslMode::Prefer, Verify::Nothing)),
        };
        config.ssl_mode(mode);
        let file = |keys| any(keys).map(PathBuf::from);
        let files = TlsFiles {
            ca: file(&["Root Certificate", "sslrootcert"]),
            certificate: file(&["SSL Certificate", "sslcert"]),
            key: file(&["SSL Key"]),
        };
        Ok(Self {
            config,
            verify,
            files,
            identity: identity.map(Box::new),
            schema: any(&["Queue Schema"]).unwrap_or("public").into(),
            ignored_keys: pairs.unknown_keys(&[&KEYS[..], &Identity::KEYS].concat()),
        })
    }

    /// The worker's own files win. Whoever names an authority means TLS to be used and the server to be checked.
    pub(super) fn secured(&self, own: &TlsFiles) -> (Config, TlsFiles, Verify) {
        let identity = if own.certificate.is_some() { own } else { &self.files };
        let files = TlsFiles { ca: own.ca.clone().or(self.files.ca.clone()), ..identity.clone() };
        let (mut config, mut verify) = (self.config.clone(), self.verify);
        if files.ca.is_some() && verify == Verify::Nothing && config.get_ssl_mode() != SslMode::Disable {
            config.ssl_mode(SslMode::Require);
            verify = Verify::Authority;
        }
        (config, files, verify)
    }
}

fn pairs_of_url(text: &str) -> Result<KeyValues, InvalidValue> {
    let url = Url::parse(text).ok().filter(|url| url.fragment().is_none() && !url.path().contains('@')).ok_or(
        "write it as postgresql://user:password@host/database, with each of : / ? # @ % in the password percent-encoded",
    )?;
    let port = url.port().unwrap_or(DEFAULT_PORT).to_string();
    let parts = [
        ("Host", url.host_str().unwrap_or("")),
        ("Port", &port),
        ("Username", url.username()),
        ("Password", url.password().unwrap_or("")),
        ("Database", url.path().trim_start_matches('/')),
    ];
    let parts = parts.into_iter().map(|(key, value)| (key.into(), percent_decode_str(value).decode_utf8_lossy()));
    Ok(parts.chain(url.query_pairs()).collect())
}

fn port(text: &str) -> Result<u16, InvalidValue> {
    text.trim().parse().map_err(|_| "use a port from 1 to 65535".into())
}

fn ssl_mode(text: &str) -> Result<(SslMode, Verify), InvalidValue> {
    match text.to_lowercase().replace(['-', '_', ' '], "").as_str() {
        "disable" => Ok((SslMode::Disable, Verify::Nothing)),
        "allow" | "prefer" => Ok((SslMode::Prefer, Verify::Nothing)),
        "require" => Ok((SslMode::Require, Verify::Nothing)),
        "verifyca" => Ok((SslMode::Require, Verify::Authority)),
        "verifyfull" => Ok((SslMode::Require, Verify::AuthorityAndName)),
        _ => Err("use Disable, Allow, Prefer, Require, VerifyCA or VerifyFull".into()),
    }
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::Host;

    use super::*;

    #[test]
    fn both_forms_give_the_same_server_however_they_are_typed() {
        let expected =
            Server::parse("Host=db;Port=6432;Database=bus;Username=ada;Password=p@ss;SSL Mode=VerifyFull").unwrap();
        assert_eq!(expected.config.get_password(), Some(&b"p@ss"[..]));
        for text in [
            "server = db:6432; user id=ada; pwd='p@ss'; db=bus; SslMode=verifyfull; Maximum Pool Size=5;",
            "POSTGRESQL://ada:p%40ss@db:6432/bus?sslmode=verify-full",
        ] {
            let server = Server::parse(text).unwrap();
            assert_eq!((&server.config, server.verify), (&expected.config, Verify::AuthorityAndName), "{text}");
        }
    }

    #[test]
    fn of_several_hosts_the_writable_one_is_used() {
        let config = Server::parse("Host=a, [::1]:2,::2;Port=1;Username=ada").unwrap().config;
        assert_eq!(config.get_hosts(), ["a", "::1", "::2"].map(|host| Host::Tcp(host.into())));
        assert_eq!(
            (config.get_ports(), config.get_target_session_attrs()),
            (&[1, 2, 1][..], TargetSessionAttrs::ReadWrite)
        );
    }

    #[test]
    fn what_is_wrong_is_named_without_the_password() {
        for (text, expected) in [
            ("Password=secret", "Host"),
            ("Host=db;Password=secret", "Username"),
            ("Host=db;Username=ada;SSL Mode=secret", "VerifyFull"),
            ("Host=db;Username=ada;Authentication=Default;SSL Mode=Disable", "needs TLS"),
            ("postgres://ada:1/secret@db", "percent-encoded"),
        ] {
            let message = Server::parse(text).err().unwrap().0;
            assert!(message.contains(expected) && !message.contains("secret"), "{text}: {message}");
        }
    }
}
