//! Azure Storage connection strings.

use auditorium_contract::value::{self, InvalidValue, http_url};
use azure_storage::StorageCredentials;
use base64::prelude::*;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::Service;
use crate::key_values::KeyValues;

/// One service of a storage account, and how to sign in.
#[derive(Clone)]
pub struct Account {
    /// The service's URL.
    pub endpoint: Url,
    credential: Credential,
}

#[derive(Clone)]
enum Credential {
    Key { account: String, key: SecretString },
    Signature(SecretString),
    Emulator,
}

impl Account {
    /// Reads a connection string, or a service URL with its signature. The error quotes none of it.
    pub fn parse(text: &str, service: Service) -> Result<Self, InvalidValue> {
        if let Ok(mut endpoint) = http_url(text) {
            let signature = endpoint.query().ok_or("a URL needs its shared access signature")?.into();
            endpoint.set_query(None);
            return Ok(Self { endpoint, credential: Credential::Signature(signature) });
        }
        let pairs = KeyValues::parse(text)?;
        if pairs.read("UseDevelopmentStorage", value::boolean)? == Some(true) {
            let mut endpoint = http_url(pairs.get("DevelopmentStorageProxyUri").unwrap_or("http://127.0.0.1"))?;
            endpoint.set_path("devstoreaccount1");
            let _ = endpoint.set_port(endpoint.port().or(Some(service.emulator_port)));
            return Ok(Self { endpoint, credential: Credential::Emulator });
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
        let credential = match (pairs.get("SharedAccessSignature"), pairs.get("AccountName"), pairs.get("AccountKey")) {
            (Some(signature), ..) => Credential::Signature(signature.trim_start_matches('?').into()),
            (None, Some(account), Some(key)) if BASE64_STANDARD.decode(key).is_ok() => {
                Credential::Key { account: account.into(), key: key.into() }
            }
            (None, Some(_), Some(_)) => return Err("its AccountKey is not base64; copy it again".into()),
            _ => return Err("it needs AccountName and AccountKey, or SharedAccessSignature".into()),
        };
        Ok(Self { endpoint, credential })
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
            Credential::Emulator => (azure_storage::EMULATOR_ACCOUNT.into(), StorageCredentials::emulator()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(text: &str) -> String {
        let Account { endpoint, credential } = Account::parse(text, Service::BLOB).unwrap();
        match credential {
            Credential::Key { account, key } => format!("{endpoint} {account} {}", key.expose_secret()),
            Credential::Signature(signature) => format!("{endpoint} {}", signature.expose_secret()),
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
            ("AccountName=a;AccountKey=secret!", "not base64"),
            ("BlobEndpoint=secret;SharedAccessSignature=secret", "BlobEndpoint"),
        ] {
            let message = Account::parse(text, Service::BLOB).err().unwrap().0;
            assert!(message.contains(expected) && !message.contains("secret"), "{text}: {message}");
        }
    }
}
