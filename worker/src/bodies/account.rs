//! Azure Storage connection strings.

use auditorium_contract::value::{self, InvalidValue, http_url};
use base64::prelude::*;
use secrecy::SecretString;
use url::Url;

use crate::transport::key_values::KeyValues;

/// A storage account's Blob service, and how to sign in.
#[derive(Clone)]
pub struct Account {
    pub(super) endpoint: Url,
    pub(super) credential: Credential,
}

#[derive(Clone)]
pub(super) enum Credential {
    Key { account: String, key: SecretString },
    Signature(SecretString),
    Emulator,
}

impl Account {
    /// Reads a connection string, or a service URL with its signature. The error quotes none of it.
    pub fn parse(text: &str) -> Result<Self, InvalidValue> {
        if let Ok(mut endpoint) = http_url(text) {
            let signature = endpoint.query().ok_or("a URL needs its shared access signature")?.into();
            endpoint.set_query(None);
            return Ok(Self { endpoint, credential: Credential::Signature(signature) });
        }
        let pairs = KeyValues::parse(text)?;
        if pairs.read("UseDevelopmentStorage", value::boolean)? == Some(true) {
            let mut endpoint = http_url(pairs.get("DevelopmentStorageProxyUri").unwrap_or("http://127.0.0.1"))?;
            endpoint.set_path("devstoreaccount1");
            let _ = endpoint.set_port(endpoint.port().or(Some(10000)));
            return Ok(Self { endpoint, credential: Credential::Emulator });
        }
        let endpoint = match (pairs.read("BlobEndpoint", http_url)?, pairs.get("AccountName")) {
            (Some(endpoint), _) => endpoint,
            (None, Some(account)) => {
                let protocol = pairs.get("DefaultEndpointsProtocol").unwrap_or("https");
                let suffix = pairs.get("EndpointSuffix").unwrap_or("core.windows.net");
                http_url(&format!("{protocol}://{account}.blob.{suffix}"))?
            }
            (None, None) => return Err("it needs AccountName, BlobEndpoint or UseDevelopmentStorage=true".into()),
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
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn summary(text: &str) -> String {
        let Account { endpoint, credential } = Account::parse(text).unwrap();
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
    fn what_is_missing_is_named_without_the_key() {
        for (text, expected) in [
            ("AccountKey=secret", "needs AccountName"),
            ("AccountName=a;AccountKey=secret!", "not base64"),
            ("BlobEndpoint=secret;SharedAccessSignature=secret", "BlobEndpoint"),
        ] {
            let message = Account::parse(text).err().unwrap().0;
            assert!(message.contains(expected) && !message.contains("secret"), "{text}: {message}");
        }
    }
}
