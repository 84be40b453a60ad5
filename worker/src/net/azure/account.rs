//! Azure Storage connection strings.

use std::sync::Arc;

use auditorium_contract::value::{self, InvalidValue, http_url};
use azure_storage::StorageCredentials;
use base64::prelude::*;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{Service, token::Tokens};
use crate::net::{
    entra::{self, Identity, resource},
    key_values::KeyValues,
};

/// The portal's connection strings name every service, and those of endpoints may name a table of subscriptions.
const KEYS: [&str; 16] = [
    "UseDevelopmentStorage",
    "DevelopmentStorageProxyUri",
    "DefaultEndpointsProtocol",
    "EndpointSuffix",
    "AccountName",
    "AccountKey",
    "SharedAccessSignature",
    "BlobEndpoint",
    "QueueEndpoint",
    "TableEndpoint",
    "FileEndpoint",
    "BlobSecondaryEndpoint",
    "QueueSecondaryEndpoint",
    "TableSecondaryEndpoint",
    "FileSecondaryEndpoint",
    "Subscriptions Table",
];

/// One service of a storage account, and how to sign in.
#[derive(Clone)]
pub struct Account {
    /// The service's URL.
    pub endpoint: Url,
    /// The container or queue that the URL named, as that of its own signature does.
    pub(crate) scope: Option<String>,
    pub(crate) ignored_keys: Vec<String>,
    credential: Credential,
}

#[derive(Clone)]
enum Credential {
    Key { account: String, key: SecretString },
    Signature(SecretString),
    Entra(Identity, Service),
    Emulator,
}

impl Account {
    /// Reads a connection string, or the URL of a service, container or queue. The error quotes none of it.
    pub fn parse(text: &str, service: Service) -> Result<Self, InvalidValue> {
        if let Ok(mut endpoint) = http_url(text) {
            let credential = match endpoint.query() {
                Some(signature) => Credential::Signature(signature.into()),
                None if endpoint.scheme() == "https" => Credential::Entra(Identity::default(), service),
                None => return Err("a URL needs its shared access signature, or https:// for Microsoft Entra".into()),
            };
            endpoint.set_query(None);
            return Ok(Self::new(endpoint, service, credential, Vec::new()));
        }
        let pairs = KeyValues::parse(text)?;
        let ignored_keys = pairs.unknown_keys(&[&KEYS[..], &Identity::KEYS].concat());
        if pairs.read("UseDevelopmentStorage", value::boolean)? == Some(true) {
            let mut endpoint = http_url(pairs.get("DevelopmentStorageProxyUri").unwrap_or("http://127.0.0.1"))?;
            endpoint.set_path("devstoreaccount1");
            let _ = endpoint.set_port(endpoint.port().or(Some(service.emulator_port)));
            return Ok(Self::new(endpoint, service, Credential::Emulator, ignored_keys));
        }
        let key = format!("{}Endpoint", service.word);
        let endpoint = match (pairs.read(&key, http_url)?, pairs.get("AccountName")) {
            (Some(endpoint), _) => endpoint,
            (None, Some(account)) => {
                let protocol = pairs.get("DefaultEndpointsProtocol").unwrap_or("https");
                let suffix = pairs.get("EndpointSuffix").unwrap_or("core.windows.net");
                http_url(&format!("{protocol}://{account}.{}.{suffix}", service.word))?
            }
            (None, None) => {
                return Err(InvalidValue(format!("it needs AccountName, {key} or UseDevelopmentStorage=true")));
            }
        };
        if let Some(identity) = Identity::read(&pairs)? {
            return match endpoint.scheme() {
                "https" => Ok(Self::new(endpoint, service, Credential::Entra(identity, service), ignored_keys)),
                _ => Err("its Authentication needs an https:// endpoint, or the token could be read on the way".into()),
            };
        }
        let credential = match (pairs.get("SharedAccessSignature"), pairs.get("AccountName"), pairs.get("AccountKey")) {
            (Some(signature), ..) => Credential::Signature(signature.trim_start_matches('?').into()),
            (None, Some(account), Some(key)) if BASE64_STANDARD.decode(key).is_ok() => {
                Credential::Key { account: account.into(), key: key.into() }
            }
            (None, Some(_), Some(_)) => return Err("its AccountKey is not base64; copy it again".into()),
            _ => return Err("it needs AccountName and AccountKey, or SharedAccessSignature, or Authentication".into()),
        };
        Ok(Self::new(endpoint, service, credential, ignored_keys))
    }

    fn new(mut endpoint: Url, service: Service, credential: Credential, ignored_keys: Vec<String>) -> Self {
        // Azure has the account in the host's name, and an emulator has it first in the path.
        let is_azure = endpoint
            .domain()
            .is_some_and(|host| host.split('.').skip(1).any(|it| it.eq_ignore_ascii_case(service.word)));
        let path: Vec<_> = endpoint.path().split('/').filter(|part| !part.is_empty()).map(str::to_owned).collect();
        let scope = path.split_last().filter(|(_, account)| account.len() == usize::from(!is_azure));
        scope.inspect(|(_, account)| endpoint.set_path(&account.concat()));
        Self { endpoint, scope: scope.map(|(name, _)| name.clone()), ignored_keys, credential }
    }

    /// The account's name, if that is needed to sign, and the means to.
    pub fn credentials(&self) -> anyhow::Result<(String, StorageCredentials)> {
        Ok(match &self.credential {
            Credential::Key { account, key } => {
                (account.clone(), StorageCredentials::access_key(account, key.expose_secret().to_owned()))
            }
            Credential::Signature(signature) => {
                let unreadable = |_| anyhow::anyhow!("the shared access signature cannot be read; copy it again");
                (String::new(), StorageCredentials::sas_token(signature.expose_secret()).map_err(unreadable)?)
            }
            Credential::Entra(identity, service) => {
                let tokens = Tokens(entra::Credential::new(identity, resource::STORAGE, service.setting)?);
                (String::new(), StorageCredentials::token_credential(Arc::new(tokens)))
            }
            Credential::Emulator => (azure_storage::EMULATOR_ACCOUNT.into(), StorageCredentials::emulator()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(text: &str) -> String {
        let Account { endpoint, credential, .. } = Account::parse(text, Service::BLOB).unwrap();
        match credential {
            Credential::Key { account, key } => format!("{endpoint} {account} {}", key.expose_secret()),
            Credential::Signature(signature) => format!("{endpoint} {}", signature.expose_secret()),
            Credential::Entra(identity, _) => format!("{endpoint} {:?} {:?}", identity.method, identity.client_id),
            Credential::Emulator => format!("{endpoint} emulator"),
        }
    }

    #[test]
    fn every_form_gives_its_endpoint_and_credential() {
        for (text, expected) in [
            ("accountname=a; AccountKey=a2V5cw==;\n", "https://a.blob.core.windows.net/ a a2V5cw=="),
            ("DefaultEndpointsProtocol=HTTP;AccountName=a;AccountKey=a2V5;EndpointSuffix=x", "http://a.blob.x/ a a2V5"),
            ("AccountName=a;AccountKey=a2V5;BlobEndpoint=http://box:1/a", "http://box:1/a a a2V5"),
            ("BlobEndpoint=https://box/;SharedAccessSignature=?sv=1&sig=x%3D", "https://box/ sv=1&sig=x%3D"),
            ("https://box/?sv=1&sig=x%3D", "https://box/ sv=1&sig=x%3D"),
            ("https://a.blob.core.windows.net", "https://a.blob.core.windows.net/ Default None"),
            (
                "AccountName=a;Authentication=Managed Identity;ClientId=c",
                "https://a.blob.core.windows.net/ Managed Some(\"c\")",
            ),
            ("UseDevelopmentStorage=True", "http://127.0.0.1:10000/devstoreaccount1 emulator"),
            (
                "UseDevelopmentStorage=true;DevelopmentStorageProxyUri=http://box:2",
                "http://box:2/devstoreaccount1 emulator",
            ),
        ] {
            assert_eq!(summary(text), expected);
        }
    }

    #[test]
    fn a_url_may_name_a_container_or_a_queue() {
        for (text, service, endpoint, scope) in [
            (
                "https://a.blob.core.windows.net/box?sr=c&sig=x",
                Service::BLOB,
                "https://a.blob.core.windows.net/",
                Some("box"),
            ),
            (
                "https://a.z1.queue.storage.azure.net/audit/?sig=x",
                Service::QUEUE,
                "https://a.z1.queue.storage.azure.net/",
                Some("audit"),
            ),
            (
                "BlobEndpoint=http://host:1/a/box;SharedAccessSignature=sig=x",
                Service::BLOB,
                "http://host:1/a",
                Some("box"),
            ),
            ("https://a.blob.core.windows.net/?sig=x", Service::BLOB, "https://a.blob.core.windows.net/", None),
            ("http://host:1/a/?sig=x", Service::BLOB, "http://host:1/a/", None),
        ] {
            let account = Account::parse(text, service).unwrap();
            assert_eq!((account.endpoint.as_str(), account.scope.as_deref()), (endpoint, scope));
        }
    }

    #[test]
    fn queues_have_an_endpoint_of_their_own() {
        for (text, expected) in [
            ("AccountName=a;AccountKey=a2V5;BlobEndpoint=http://box", "https://a.queue.core.windows.net/"),
            ("UseDevelopmentStorage=true;Subscriptions Table=x", "http://127.0.0.1:10001/devstoreaccount1"),
        ] {
            assert_eq!(Account::parse(text, Service::QUEUE).unwrap().endpoint.as_str(), expected);
        }
    }

    #[test]
    fn what_is_missing_is_named_without_the_key() {
        for (text, expected) in [
            ("AccountKey=secret", "needs AccountName"),
            ("BlobEndpoint=http://box;Authentication=Default", "https://"),
            ("AccountName=a;AccountKey=secret!", "not base64"),
            ("BlobEndpoint=secret;SharedAccessSignature=secret", "BlobEndpoint"),
        ] {
            let message = Account::parse(text, Service::BLOB).err().unwrap().0;
            assert!(message.contains(expected) && !message.contains("secret"), "{text}: {message}");
        }
    }
}
