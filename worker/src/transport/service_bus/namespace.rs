//! Service Bus connection strings, and the names of queues.

use auditorium_contract::value::{self, InvalidValue};
use secrecy::SecretString;
use url::Url;

use crate::{
    monitor::{Fault, Reason},
    net::{entra::Identity, key_values::KeyValues},
};

const LONGEST_NAME: usize = 260;
pub const DEAD_LETTERS: &str = "/$deadletterqueue";
/// Auditing has no use for the last two.
const KEYS: [&str; 12] = [
    "Endpoint",
    "SharedAccessKeyName",
    "SharedAccessKey",
    "SharedAccessSignature",
    "EntityPath",
    "TransportType",
    "EnablePartitioning",
    "HierarchyNamespace",
    "UseDevelopmentEmulator",
    "ManagementPort",
    "TopicName",
    "QueueLengthQueryDelayInterval",
];

/// A namespace, and how to sign in.
#[derive(Clone)]
pub struct Namespace {
    pub(super) host: String,
    /// That of AMQP, or of the WebSocket that carries it.
    pub(super) port: u16,
    pub(super) management_port: u16,
    pub(super) uses_tls: bool,
    pub(super) uses_websockets: bool,
    pub(super) partitions: bool,
    /// What goes before every queue's name.
    prefix: String,
    pub(super) sign_in: SignIn,
    pub(in crate::transport) ignored_keys: Vec<String>,
}

#[derive(Clone)]
pub(super) enum SignIn {
    Key { name: String, key: SecretString },
    Signature(SecretString),
    Entra(Identity),
}

impl Namespace {
    /// Reads a connection string, or a namespace's host name alone. The error quotes none of it.
    pub fn parse(text: &str) -> Result<Self, InvalidValue> {
        let pairs = match text.contains('=') {
            true => KeyValues::parse(text)?,
            false => [("Endpoint", text.trim()), ("Authentication", "Default")].into_iter().collect(),
        };
        let endpoint =
            pairs.read("Endpoint", endpoint)?.ok_or("it needs Endpoint=sb://NAME.servicebus.windows.net/")?;
        let flag = |key| pairs.read(key, value::boolean).map(|flag| flag == Some(true));
        let (uses_tls, partitions) = (!flag("UseDevelopmentEmulator")?, flag("EnablePartitioning")?);
        let uses_websockets = pairs.get("TransportType").is_some_and(|it| it.eq_ignore_ascii_case("AmqpWebSockets"));
        pairs.read("QueueLengthQueryDelayInterval", value::count)?;
        let usual_port = match (uses_websockets, uses_tls) {
            (true, true) => 443,
            (true, false) => 80,
            (false, true) => 5671,
            (false, false) => 5672,
        };
        let port = |text: &str| text.parse().map_err(|_| "use a port from 1 to 65535".into());
        let prefix = pairs.get("HierarchyNamespace").map(|prefix| format!("{}/", prefix.trim_end_matches('/')));
        Ok(Self {
            host: endpoint.host_str().unwrap_or_default().to_lowercase(),
            port: endpoint.port().unwrap_or(usual_port),
            management_port: pairs.read("ManagementPort", port)?.unwrap_or(if uses_tls { 443 } else { 5300 }),
            uses_tls,
            uses_websockets,
            partitions,
            prefix: prefix.unwrap_or_default(),
            sign_in: sign_in(&pairs)?,
            ignored_keys: pairs.unknown_keys(&[&KEYS[..], &Identity::KEYS].concat()),
        })
    }

    /// The name that the broker knows the queue by.
    pub(super) fn queue(&self, address: &str) -> Result<String, Fault> {
        let name = address.split('@').next().unwrap_or_default();
        let name = if name.starts_with(&self.prefix) { name.into() } else { format!("{}{name}", self.prefix) };
        let lower = name.to_ascii_lowercase();
        let own = lower.strip_suffix(DEAD_LETTERS).unwrap_or(&lower);
        // A part of only dots would lead a management request to another path.
        let is_part = |part: &str| part.bytes().any(|it| it != b'.');
        if own.len() > LONGEST_NAME {
            Err(Fault::new(Reason::NameTooLong, format_args!("a queue's name can have {LONGEST_NAME} characters")))
        } else if own.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-/".contains(&it))
            && own.split('/').all(is_part)
        {
            Ok(name)
        } else {
            let rule = "its name must consist of letters, digits, and . - _ /";
            Err(Fault::new(Reason::QueueNotFound, format_args!("there can be no queue {name:?}: {rule}")))
        }
    }

    /// What a token for this queue is made out to.
    pub(super) fn audience(&self, queue: &str) -> String {
        format!("sb://{}/{queue}", self.host)
    }
}

/// The portal also shows it as `https://NAME.servicebus.windows.net:443/`, where the port is not that of AMQP.
fn endpoint(text: &str) -> Result<Url, InvalidValue> {
    let url = Url::parse(&if text.contains("://") { text.into() } else { format!("sb://{text}") }).ok();
    let is_usable = |url: &Url| {
        ["sb", "amqps", "https"].contains(&url.scheme())
            && url.host_str().is_some_and(|host| url::Host::parse(host).is_ok())
            && url.username().is_empty()
    };
    url.filter(is_usable).ok_or("use an address such as sb://NAME.servicebus.windows.net/".into())
}

fn sign_in(pairs: &KeyValues) -> Result<SignIn, InvalidValue> {
    let key = pairs.get("SharedAccessKeyName").zip(pairs.get("SharedAccessKey"));
    match (Identity::read(pairs)?, key, pairs.get("SharedAccessSignature")) {
        (Some(identity), ..) => Ok(SignIn::Entra(identity)),
        (None, Some(_), Some(_)) => Err("it has both SharedAccessKey and SharedAccessSignature; keep one".into()),
        (None, Some((name, key)), None) => Ok(SignIn::Key { name: name.into(), key: key.into() }),
        (None, None, Some(signature)) if signature.starts_with("SharedAccessSignature ") => {
            Ok(SignIn::Signature(signature.into()))
        }
        (None, None, Some(fields)) => Ok(SignIn::Signature(format!("SharedAccessSignature {fields}").into())),
        (None, None, None) if pairs.get("SharedSecretValue").is_some() => {
            Err("its SharedSecretValue is of a retired service; use SharedAccessKeyName and SharedAccessKey".into())
        }
        (None, None, None) => Err("it needs SharedAccessKeyName and SharedAccessKey, or SharedAccessSignature, or \
                                   Authentication=Managed Identity"
            .into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "SharedAccessKeyName=n;SharedAccessKey=secret=";

    #[test]
    fn every_form_gives_its_ports_and_sign_in() {
        for (text, expected) in [
            ("Shop.servicebus.windows.net\n".to_owned(), "shop.servicebus.windows.net 5671 443 Default"),
            ("https://a.example:443/".to_owned(), "a.example 5671 443 Default"),
            (format!("endpoint = sb://a.example/ ;{KEY};EntityPath=audit;TopicName=t"), "a.example 5671 443 key"),
            (format!("Endpoint=sb://a.example/;{KEY};TransportType=amqpwebsockets"), "a.example 443 443 key"),
            (format!("Endpoint=sb://box;{KEY};UseDevelopmentEmulator=True;"), "box 5672 5300 key"),
            (format!("Endpoint=sb://box:1;{KEY};UseDevelopmentEmulator=true;ManagementPort=2"), "box 1 2 key"),
            ("Endpoint=sb://a/;Authentication=Managed Identity;ClientId=c".to_owned(), "a 5671 443 Managed"),
            (
                "Endpoint=sb://a/;SharedAccessSignature=SharedAccessSignature sr=a&sig=b".to_owned(),
                "a 5671 443 signature",
            ),
        ] {
            let Namespace { host, port, management_port, sign_in, ignored_keys, .. } = Namespace::parse(&text).unwrap();
            let sign_in = match sign_in {
                SignIn::Key { .. } => "key".into(),
                SignIn::Signature(_) => "signature".into(),
                SignIn::Entra(identity) => format!("{:?}", identity.method),
            };
            assert_eq!(
                (format!("{host} {port} {management_port} {sign_in}"), ignored_keys.len()),
                (expected.into(), 0)
            );
        }
    }

    #[test]
    fn what_is_wrong_is_named_without_the_key() {
        for (text, expected) in [
            (String::new(), "Endpoint="),
            (KEY.to_owned(), "Endpoint="),
            (format!("Endpoint=amqp://a;{KEY}"), "sb://"),
            ("Endpoint=sb://a/;SharedAccessKey=secret".to_owned(), "SharedAccessKeyName"),
            ("Endpoint=sb://a/;SharedSecretIssuer=a;SharedSecretValue=secret".to_owned(), "retired"),
            (format!("Endpoint=sb://a/;{KEY};ClientId=c"), "needs Authentication"),
            (format!("Endpoint=sb://a/;{KEY};EnablePartitioning=secret"), "EnablePartitioning"),
            (format!("Endpoint=sb://a/;{KEY};QueueLengthQueryDelayInterval=secret"), "QueueLengthQueryDelayInterval"),
        ] {
            let message = Namespace::parse(&text).err().unwrap().0;
            assert!(message.contains(expected) && !message.contains("secret"), "{text}: {message}");
        }
    }

    #[test]
    fn a_name_gets_its_prefix_once_and_cannot_leave_its_path() {
        let namespace = Namespace::parse(&format!("Endpoint=sb://a/;{KEY};HierarchyNamespace=shop")).unwrap();
        for (address, expected) in [
            ("audit@box", Ok("shop/audit")),
            ("shop/audit", Ok("shop/audit")),
            ("Shop/audit/$DeadLetterQueue", Ok("shop/Shop/audit/$DeadLetterQueue")),
            ("../other", Err(Reason::QueueNotFound)),
            ("a?b", Err(Reason::QueueNotFound)),
            ("", Err(Reason::QueueNotFound)),
            (&"a".repeat(256), Err(Reason::NameTooLong)),
        ] {
            assert_eq!(namespace.queue(address).as_deref().map_err(|fault| fault.reason), expected, "{address}");
        }
    }
}
