//! Access tokens from Microsoft Entra, for every service that takes them.
//!
//! `azure_identity` 0.21 reads a service account's token only once, so it stops working when that expires.

mod identity;
mod source;

use std::{sync::Mutex, time::Duration};

use anyhow::anyhow;
use auditorium_contract::value::clean;
use reqwest::{RequestBuilder, redirect::Policy};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::time::Instant;

pub use self::identity::{Identity, Method};
use self::source::{Proof, TokenSource};
use super::{
    root_cause,
    tls::{TlsFiles, Verify},
};
use crate::{
    lock,
    monitor::{Fault, Reason},
};

/// What a token is for.
pub mod resource {
    pub const SERVICE_BUS: &str = "https://servicebus.azure.net";
    pub const SQL_SERVER: &str = "https://database.windows.net";
    pub const STORAGE: &str = "https://storage.azure.com";
    /// PostgreSQL and Azure DocumentDB.
    pub const OPEN_SOURCE_DATABASES: &str = "https://ossrdbms-aad.database.windows.net";
}

const TIME_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_LIFE: Duration = Duration::from_hours(24);

/// A token, and how long it is good for. Its times are on the monotonic clock, so a wrong date does no harm.
#[derive(Clone)]
pub struct Token {
    pub secret: SecretString,
    /// When to ask for the next.
    pub renew_at: Instant,
    expires_at: Instant,
}

impl Token {
    /// One that is renewed when half of its life is over.
    pub fn new(secret: SecretString, life: Duration) -> Self {
        let (now, life) = (Instant::now(), life.min(LONGEST_LIFE));
        // Nothing is begun with a token that could expire on the way.
        Self { secret, renew_at: now + life / 2, expires_at: now + life.mul_f32(0.9) }
    }
}

/// The tokens of one identity for one resource.
pub struct Credential {
    source: TokenSource,
    resource: String,
    http: reqwest::Client,
    token: Mutex<Option<Token>>,
    /// Those who have no token wait for one request.
    fetching: tokio::sync::Mutex<()>,
}

impl Credential {
    /// Nothing connects yet. `setting` is the connection string that asks for it.
    pub fn new(identity: &Identity, resource: &str, setting: &str) -> anyhow::Result<Self> {
        let variable =
            |name: &str| std::env::var(name).ok().map(|it| clean(&it).to_owned()).filter(|it| !it.is_empty());
        let source = TokenSource::choose(identity, variable);
        let source = source.map_err(|why| anyhow!("{setting} signs in with Microsoft Entra, but {why}"))?;
        let tls = TlsFiles::default().client_config(Verify::AuthorityAndName)?;
        let http = reqwest::Client::builder().tls_backend_preconfigured(tls).redirect(Policy::none());
        let http = if matches!(source, TokenSource::Host { .. }) { http.no_proxy() } else { http };
        let http = http.pool_max_idle_per_host(0).build()?;
        Ok(Self { source, resource: resource.into(), http, token: Mutex::default(), fetching: Default::default() })
    }

    /// A valid token. While Entra is down, that is the old one for as long as it lasts.
    pub async fn token(&self) -> Result<Token, Fault> {
        match self.cached() {
            Some((token, None)) => Ok(token),
            Some((old, Some(time_limit))) => self.fetch(time_limit).await.or_else(|fault| {
                tracing::warn!("the present token stays in use: {fault}");
                Ok(old)
            }),
            None => {
                let _turn = self.fetching.lock().await;
                match self.cached() {
                    Some((token, _)) => Ok(token),
                    None => self.fetch(TIME_LIMIT).await,
                }
            }
        }
    }

    /// For when a server has refused the token.
    pub fn forget(&self) {
        lock(&self.token).take();
    }

    /// The valid token. If its renewal is due, one caller also gets the time that this may take.
    fn cached(&self) -> Option<(Token, Option<Duration>)> {
        let (mut cached, now) = (lock(&self.token), Instant::now());
        let token = cached.as_mut().filter(|token| now < token.expires_at)?;
        let time_limit = (token.renew_at <= now).then(|| TIME_LIMIT.min((token.expires_at - now) / 2));
        time_limit.inspect(|&limit| token.renew_at = now + limit);
        Some((token.clone(), time_limit))
    }

    async fn fetch(&self, time_limit: Duration) -> Result<Token, Fault> {
        let server = self.source.url().origin().ascii_serialization();
        let advice = match self.source {
            TokenSource::Entra { .. } => "check the identity's client id, tenant and federated credential or secret",
            TokenSource::Host { .. } => {
                "give the machine a managed identity, or in Kubernetes, set spec.identity.azure"
            }
        };
        let failed =
            |why: &str| Fault::new(Reason::NoToken, format_args!("{server} gave no token: {why:.400}; {advice}"));
        let answer = self.request().await?.timeout(time_limit).send().await;
        let answer = answer.map_err(|error| failed(&root_cause(&error)))?;
        let (status, body) = (answer.status(), answer.json::<Value>().await.unwrap_or_default());
        let Some((secret, life)) = body["access_token"].as_str().zip(life(&body)) else {
            let description = body["error_description"].as_str().and_then(|text| text.lines().next());
            return Err(failed(description.unwrap_or(&status.to_string())));
        };
        Ok(lock(&self.token).insert(Token::new(secret.into(), life)).clone())
    }

    async fn request(&self) -> Result<RequestBuilder, Fault> {
        let (url, client_id, proof) = match &self.source {
            TokenSource::Entra { url, client_id, proof } => (url, client_id, proof),
            TokenSource::Host { url, header: (name, value) } => {
                let request = self.http.get(url.clone()).query(&[("resource", &self.resource)]);
                return Ok(request.header(*name, value.expose_secret()));
            }
        };
        let scope = format!("{}/.default", self.resource.trim_end_matches('/'));
        let mut form = vec![("grant_type", "client_credentials"), ("client_id", client_id), ("scope", &scope)];
        let assertion;
        match proof {
            Proof::Secret(secret) => form.push(("client_secret", secret.expose_secret())),
            Proof::TokenFile(path) => {
                assertion = tokio::fs::read_to_string(path).await.map_err(|error| {
                    Fault::new(Reason::NoToken, format_args!("cannot read AZURE_FEDERATED_TOKEN_FILE: {error}"))
                })?;
                form.push(("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"));
                form.push(("client_assertion", clean(&assertion)));
            }
        }
        Ok(self.http.post(url.clone()).form(&form))
    }
}

/// Entra gives a number, the metadata service a text, and App Service only the time of the end.
fn life(answer: &Value) -> Option<Duration> {
    let number = |name: &str| answer[name].as_i64().or_else(|| answer[name].as_str()?.parse().ok());
    let until_end = || Some(number("expires_on")?.saturating_sub(jiff::Timestamp::now().as_second()));
    number("expires_in").or_else(until_end).map(|seconds| Duration::from_secs(seconds.max(1).unsigned_abs()))
}
