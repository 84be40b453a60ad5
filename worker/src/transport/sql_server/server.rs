//! SQL Server connection strings, as SqlClient takes them.

use std::time::Duration;

use auditorium_contract::value::{self, InvalidValue};
use secrecy::SecretString;

use crate::net::{
    entra::{Identity, Method},
    key_values::KeyValues,
};

const SERVER: [&str; 5] = ["Data Source", "Server", "Address", "Addr", "Network Address"];
const DATABASE: [&str; 2] = ["Initial Catalog", "Database"];
const USER: [&str; 3] = ["User ID", "UID", "User"];
const PASSWORD: [&str; 2] = ["Password", "PWD"];
const WINDOWS: [&str; 2] = ["Integrated Security", "Trusted_Connection"];
const CONNECT_TIMEOUT: [&str; 3] = ["Connect Timeout", "Connection Timeout", "Timeout"];
const APPLICATION: [&str; 2] = ["Application Name", "App"];
const OTHERS: [&str; 10] = [
    "Encrypt",
    "TrustServerCertificate",
    "HostNameInCertificate",
    "ServerCertificate",
    "Command Timeout",
    "MultiSubnetFailover",
    "Failover Partner",
    "Column Encryption Setting",
    "ApplicationIntent",
    "Queue Schema",
];
/// They make no difference to auditing, so they get no warning either.
const HARMLESS: [&str; 15] = [
    "MultipleActiveResultSets",
    "Persist Security Info",
    "Pooling",
    "Min Pool Size",
    "Max Pool Size",
    "Connection Lifetime",
    "Load Balance Timeout",
    "ConnectRetryCount",
    "ConnectRetryInterval",
    "Enlist",
    "Packet Size",
    "Workstation ID",
    "Subscriptions Table",
    "QueueLengthQueryDelayInterval",
    "QueueLengthQueryMaxDelayInterval",
];

/// A database, and how to sign in.
#[derive(Clone)]
pub struct Server {
    /// The server, and then its mirror if it has one.
    pub(super) addresses: Vec<Address>,
    pub(super) tries_all_at_once: bool,
    pub(super) database: String,
    pub(super) sign_in: SignIn,
    pub(super) encrypt: Encrypt,
    pub(super) trusts_certificate: bool,
    pub(super) name_in_certificate: Option<String>,
    pub(super) application: String,
    pub(super) connect_timeout: Duration,
    pub(super) command_timeout: Duration,
    /// That of a queue whose address names none.
    pub(super) schema: String,
    pub(in crate::transport) ignored_keys: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Address {
    pub host: String,
    pub port: Port,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Port {
    Number(u16),
    /// The SQL Server Browser knows the number.
    OfInstance(String),
}

#[derive(Clone)]
pub(super) enum SignIn {
    Login { user: String, password: SecretString },
    Entra(Identity),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Encrypt {
    /// Only the login, unless the server demands more.
    Optional,
    Mandatory,
    /// From the first byte, as in TDS 8.
    Strict,
}

impl Server {
    /// The error quotes none of it.
    pub fn parse(text: &str) -> Result<Self, InvalidValue> {
        let pairs = KeyValues::parse(text)?;
        refuse_what_cannot_work(&pairs)?;
        let key = |keys: &[&'static str]| keys.iter().copied().find(|key| pairs.get(key).is_some()).unwrap_or(keys[0]);
        let flag = |key| pairs.read(key, value::boolean).map(|flag| flag == Some(true));
        // To SqlClient, 0 means no limit.
        let seconds = |key, usual: u32| {
            let given = pairs.read(key, value::count)?.filter(|&seconds| seconds > 0);
            Ok::<_, InvalidValue>(Duration::from_secs(given.unwrap_or(usual).into()))
        };
        let server = pairs.read(key(&SERVER), address)?.ok_or("it needs a Server")?;
        let known =
            [&SERVER[..], &DATABASE, &USER, &PASSWORD, &WINDOWS, &CONNECT_TIMEOUT, &APPLICATION, &OTHERS, &HARMLESS];
        let sign_in = sign_in(&pairs, pairs.get(key(&USER)), pairs.get(key(&PASSWORD)))?;
        // A token is good for every database of the identity, so it must not go to a server that nobody checked.
        let is_allowed = |encrypt: &Encrypt| *encrypt != Encrypt::Optional || matches!(sign_in, SignIn::Login { .. });
        let encrypt = pairs.read("Encrypt", encrypt)?.filter(is_allowed).unwrap_or(Encrypt::Mandatory);
        Ok(Self {
            addresses: [Some(server), pairs.read("Failover Partner", address)?].into_iter().flatten().collect(),
            tries_all_at_once: flag("MultiSubnetFailover")?,
            database: pairs.get(key(&DATABASE)).ok_or("it needs a Database, or an Initial Catalog")?.into(),
            sign_in,
            encrypt,
            trusts_certificate: flag("TrustServerCertificate")?,
            name_in_certificate: pairs.get("HostNameInCertificate").map(Into::into),
            application: pairs.get(key(&APPLICATION)).unwrap_or("audit-worker").into(),
            connect_timeout: seconds(key(&CONNECT_TIMEOUT), 15)?,
            command_timeout: seconds("Command Timeout", 30)?,
            schema: pairs.get("Queue Schema").unwrap_or("dbo").into(),
            ignored_keys: pairs.unknown_keys(&[&known.concat()[..], &Identity::KEYS].concat()),
        })
    }
}

fn refuse_what_cannot_work(pairs: &KeyValues) -> Result<(), InvalidValue> {
    let is = |key, word: &str| pairs.get(key).is_some_and(|value| value.eq_ignore_ascii_case(word));
    let is_windows = |key| is(key, "SSPI") || pairs.get(key).map(value::boolean) == Some(Ok(true));
    let refusal = if WINDOWS.into_iter().any(is_windows) {
        "Windows sign-in (Integrated Security) is not supported; use User ID and Password, or Authentication=Active \
         Directory Default"
    } else if is("Column Encryption Setting", "Enabled") {
        "Always Encrypted (Column Encryption Setting) is not supported; remove the key if the queues are not encrypted"
    } else if is("ApplicationIntent", "ReadOnly") {
        "ApplicationIntent=ReadOnly leads to a replica, from which no message can be deleted; remove it"
    } else if pairs.get("ServerCertificate").is_some() {
        "ServerCertificate is not supported; give the certificate or its authority in Transport/CaFile"
    } else {
        return Ok(());
    };
    Err(refusal.into())
}

fn address(text: &str) -> Result<Address, InvalidValue> {
    let lower = text.to_lowercase();
    if ["np:", "lpc:", "admin:", "(localdb)", r"\\"].iter().any(|start| lower.starts_with(start)) {
        return Err(
            "named pipes (np:), shared memory (lpc:), admin: and LocalDB are not supported; use tcp:HOST,PORT".into()
        );
    }
    let text = text.get(..4).filter(|start| start.eq_ignore_ascii_case("tcp:")).map_or(text, |_| &text[4..]);
    let (name, port) = text.split_once(',').map_or((text, None), |(name, port)| (name, Some(port.trim())));
    let (host, instance) = name.split_once('\\').map_or((name, None), |(host, instance)| (host, Some(instance)));
    let host = match host.trim().trim_matches(['[', ']']) {
        "" => return Err("name the host".into()),
        local if local == "." || local.eq_ignore_ascii_case("(local)") => "localhost",
        host if host.matches(':').count() == 1 => return Err("put a comma before the port, as in HOST,1433".into()),
        host => host,
    };
    // Strings that were copied from JSON or C# have the backslash twice.
    let instance = instance.map(|name| name.trim_start_matches('\\').trim());
    let port = match (port, instance.filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case("MSSQLSERVER"))) {
        (Some(port), _) => Port::Number(port.parse().map_err(|_| "use a port from 1 to 65535")?),
        (None, Some(instance)) => Port::OfInstance(instance.into()),
        (None, None) => Port::Number(1433),
    };
    Ok(Address { host: host.into(), port })
}

fn encrypt(text: &str) -> Result<Encrypt, InvalidValue> {
    match (text.to_lowercase().as_str(), value::boolean(text)) {
        ("strict", _) => Ok(Encrypt::Strict),
        ("mandatory", _) | (_, Ok(true)) => Ok(Encrypt::Mandatory),
        ("optional", _) | (_, Ok(false)) => Ok(Encrypt::Optional),
        _ => Err("use True, False or Strict".into()),
    }
}

/// With Microsoft Entra, the user is the client id, and a service principal's password is its secret.
fn sign_in(pairs: &KeyValues, user: Option<&str>, password: Option<&str>) -> Result<SignIn, InvalidValue> {
    let Some(mut identity) = Identity::read(pairs)? else {
        let user = user.ok_or("it needs a User ID and a Password, or Authentication=Active Directory Default")?;
        return Ok(SignIn::Login { user: user.into(), password: password.unwrap_or_default().into() });
    };
    identity.client_id = identity.client_id.or(user.map(Into::into));
    identity.secret =
        identity.secret.or(password.filter(|_| identity.method == Method::ServicePrincipal).map(Into::into));
    Ok(SignIn::Entra(identity))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOGIN: &str = "Database=bus;UID=ada;PWD=secret";

    #[test]
    fn every_way_to_name_a_server_gives_its_host_and_port() {
        for (text, host, port) in [
            ("db", "db", Port::Number(1433)),
            ("TCP:db.example , 14330", "db.example", Port::Number(14330)),
            (r".\SQLEXPRESS", "localhost", Port::OfInstance("SQLEXPRESS".into())),
            (r"db\\Sales", "db", Port::OfInstance("Sales".into())),
            (r"(Local)\Sales,1", "localhost", Port::Number(1)),
            (r"db\MSSQLSERVER", "db", Port::Number(1433)),
            ("[::1],2", "::1", Port::Number(2)),
        ] {
            assert_eq!(address(text), Ok(Address { host: host.into(), port }), "{text}");
        }
    }

    #[test]
    fn the_portals_string_is_taken_without_a_warning() {
        let server = Server::parse(
            "Server=tcp:shop.database.windows.net,1433;Initial Catalog=bus;Persist Security Info=False;User ID=c;\
             MultipleActiveResultSets=False;Encrypt=yes;Trust Server Certificate=No;Connection Timeout=7;\
             Authentication=\"Active Directory Managed Identity\";Integrated Security=false;Queue Schema=nsb;",
        )
        .unwrap();
        assert_eq!((server.encrypt, server.trusts_certificate), (Encrypt::Mandatory, false));
        assert_eq!((server.connect_timeout.as_secs(), &*server.schema, server.ignored_keys.len()), (7, "nsb", 0));
        assert!(matches!(server.sign_in, SignIn::Entra(Identity { client_id: Some(id), .. }) if id == "c"));
    }

    #[test]
    fn a_token_is_never_sent_without_encryption_and_a_check() {
        let encrypt = |more| Server::parse(&format!("Server=db;{LOGIN};Encrypt=False;{more}")).unwrap().encrypt;
        assert_eq!(
            ["", "Authentication=Active Directory Default"].map(encrypt),
            [Encrypt::Optional, Encrypt::Mandatory]
        );
    }

    #[test]
    fn what_cannot_work_is_refused_by_name_without_the_password() {
        for (more, expected) in [
            ("", "needs a Server"),
            ("Server=db:1433", "comma"),
            (r"Server=(localdb)\a", "LocalDB"),
            ("Server=np:db", "named pipes"),
            ("Server=db;Database=", "Initial Catalog"),
            ("Server=db;Trusted_Connection=Yes", "Windows sign-in"),
            ("Server=db;Integrated Security=sspi", "Windows sign-in"),
            ("Server=db;Column Encryption Setting=enabled", "Always Encrypted"),
            ("Server=db;Application Intent=ReadOnly", "replica"),
            ("Server=db;Server Certificate=a.cer", "Transport/CaFile"),
            ("Server=db;Encrypt=secret", "Strict"),
            ("Server=db;Authentication=Active Directory Password", "for people"),
        ] {
            let message = Server::parse(&format!("{LOGIN};{more}")).err().unwrap().0;
            assert!(message.contains(expected) && !message.contains("secret"), "{more}: {message}");
        }
    }
}
