//! Hands Microsoft Entra's tokens to the SDK.

use std::{fmt, time::SystemTime};

use async_trait::async_trait;
use azure_core::{
    auth::{AccessToken, TokenCredential},
    error::{ErrorKind, ResultExt},
};
use secrecy::ExposeSecret;

use crate::net::entra::Credential;

pub struct Tokens(pub Credential);

impl fmt::Debug for Tokens {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Tokens")
    }
}

#[async_trait]
impl TokenCredential for Tokens {
    /// The SDK asks before every request, and never reads the expiry.
    async fn get_token(&self, _: &[&str]) -> azure_core::Result<AccessToken> {
        let token = self.0.token().await.map_kind(ErrorKind::Credential)?;
        Ok(AccessToken::new(token.secret.expose_secret().to_owned(), SystemTime::now().into()))
    }

    async fn clear_cache(&self) -> azure_core::Result<()> {
        self.0.forget();
        Ok(())
    }
}
