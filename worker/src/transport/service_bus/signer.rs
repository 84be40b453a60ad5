//! The tokens that Service Bus takes: signatures that we make, a ready one, or those of Microsoft Entra.

use std::time::Duration;

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;
use url::form_urlencoded::Serializer;

use super::namespace::SignIn;
use crate::{
    monitor::{Fault, Reason},
    net::entra::{Credential, Token, resource},
};

/// A signature ends by the broker's clock. It is made out for far longer than it is used, in case ours is behind.
const SIGNED_FOR: Duration = Duration::from_hours(1);
const USED_FOR: Duration = Duration::from_mins(20);

pub enum Signer {
    Key { name: String, key: SecretString },
    Signature(SecretString),
    Entra(Box<Credential>),
}

impl Signer {
    pub fn new(sign_in: SignIn) -> anyhow::Result<Self> {
        Ok(match sign_in {
            SignIn::Key { name, key } => Self::Key { name, key },
            SignIn::Signature(signature) => Self::Signature(signature),
            SignIn::Entra(identity) => {
                Self::Entra(Credential::new(&identity, resource::SERVICE_BUS, "ConnectionString")?.into())
            }
        })
    }

    pub async fn token(&self, audience: &str) -> Result<Token, Fault> {
        let signature = match self {
            Self::Entra(credential) => return credential.token().await,
            Self::Signature(signature) => signature.clone(),
            Self::Key { name, key } => {
                let expiry = jiff::Timestamp::now().as_second() + SIGNED_FOR.as_secs().cast_signed();
                sign(audience, name, key.expose_secret(), expiry)?.into()
            }
        };
        Ok(Token::new(signature, USED_FOR))
    }

    /// What AMQP calls its tokens, and what goes before one in an HTTP header.
    pub fn token_type(&self) -> (&'static str, &'static str) {
        if matches!(self, Self::Entra(_)) { ("jwt", "Bearer ") } else { ("servicebus.windows.net:sastoken", "") }
    }
}

/// The key looks like base64, but is used as the text that it is.
fn sign(audience: &str, name: &str, key: &str, expiry: i64) -> Result<String, Fault> {
    let encoded: String = url::form_urlencoded::byte_serialize(audience.as_bytes()).collect();
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).map_err(|error| Fault::new(Reason::Error, error))?;
    let signature = BASE64_STANDARD.encode(mac.chain_update(format!("{encoded}\n{expiry}")).finalize().into_bytes());
    let fields = [("sr", audience), ("sig", &signature), ("se", &expiry.to_string()), ("skn", name)];
    Ok(format!("SharedAccessSignature {}", Serializer::new(String::new()).extend_pairs(fields).finish()))
}
