//! The token issuer's name, keys and endpoints, from its OpenID Connect discovery document.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use auditorium_contract::value;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, jwk::Jwk};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::Authentication;
use crate::{
    api::refusal::Refusal,
    lock,
    monitor::{Component, Fault, Monitor, Reason},
    net::tls::{TlsFiles, Verify},
};

/// A key that the issuer has withdrawn is trusted this long, or else until the issuer can be reached.
const LONGEST_TRUST: Duration = Duration::from_mins(15);
/// Tokens that name unknown keys cannot make this worker ask more often.
const SHORTEST_GAP: Duration = Duration::from_secs(2);

pub struct Issuer {
    http: reqwest::Client,
    discovery_url: String,
    known: Mutex<Option<Arc<Keys>>>,
    asked_at: tokio::sync::Mutex<Option<Instant>>,
    monitor: Arc<Monitor>,
}

pub struct Keys {
    pub issuer: String,
    endpoints: Endpoints,
    keys: Vec<(Option<String>, DecodingKey)>,
    fetched_at: Instant,
}

impl Keys {
    /// The keys that a token with this `kid` may be signed with.
    pub fn called(&self, id: Option<&str>) -> impl Iterator<Item = &DecodingKey> {
        self.keys.iter().filter(move |(own, _)| id.is_none() || own.as_deref() == id).map(|(_, key)| key)
    }
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
    #[serde(flatten)]
    endpoints: Endpoints,
}

/// Only the page's sign-in needs these.
#[derive(Deserialize)]
struct Endpoints {
    authorization_endpoint: Option<String>,
    token_endpoint: Option<String>,
}

/// The answer to a request for a token.
#[derive(Deserialize)]
struct Grant {
    access_token: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

pub fn unreachable() -> Refusal {
    Refusal::Unavailable("the token's issuer cannot be reached; the worker's log has the cause".into())
}

#[derive(Deserialize)]
struct KeySet {
    /// Each is read alone, so that a kind of key which is unknown here does not spoil the rest.
    keys: Vec<Value>,
}

impl Issuer {
    pub fn new(settings: &Authentication, monitor: Arc<Monitor>) -> anyhow::Result<Self> {
        let tls =
            TlsFiles { ca: settings.ca_file.clone(), ..TlsFiles::default() }.client_config(Verify::AuthorityAndName)?;
        let http = reqwest::Client::builder().tls_backend_preconfigured(tls).https_only(settings.needs_https);
        let discovery_url =
            format!("{}/.well-known/openid-configuration", settings.authority.as_str().trim_end_matches('/'));
        let http = http.timeout(Duration::from_secs(5)).build()?;
        Ok(Self { http, discovery_url, known: Mutex::default(), asked_at: Default::default(), monitor })
    }

    /// Fetched again if they are old or lack the key `id`. While the issuer is down, the last ones stand.
    pub async fn keys(&self, id: Option<&str>) -> Option<Arc<Keys>> {
        let known = lock(&self.known).clone().filter(|keys| keys.called(id).next().is_some());
        let mut asked_at = match known {
            Some(keys) if keys.fetched_at.elapsed() < LONGEST_TRUST => return Some(keys),
            Some(keys) => match self.asked_at.try_lock() {
                Ok(asked_at) => asked_at,
                Err(_) => return Some(keys),
            },
            None => self.asked_at.lock().await,
        };
        if asked_at.is_none_or(|asked_at| asked_at.elapsed() >= SHORTEST_GAP) {
            if let Some(keys) = self.monitor.note(Component::Authority, self.fetch().await) {
                *lock(&self.known) = Some(keys.into());
            }
            *asked_at = Some(Instant::now());
        }
        lock(&self.known).clone()
    }

    pub async fn fetch(&self) -> Result<Keys, Fault> {
        let Discovery { issuer, jwks_uri, endpoints } = self.get(&self.discovery_url).await?;
        let KeySet { keys } = self.get(&jwks_uri).await?;
        let read = |key| {
            let key = Jwk::deserialize(key).ok()?;
            // A published secret would let anybody sign.
            let public = DecodingKey::from_jwk(&key).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
            Some((key.common.key_id, public))
        };
        Ok(Keys { issuer, endpoints, keys: keys.iter().filter_map(read).collect(), fetched_at: Instant::now() })
    }

    /// Where a browser goes to sign in.
    pub async fn authorization_endpoint(&self) -> Result<Url, Refusal> {
        self.endpoint("authorization_endpoint", |it| &it.authorization_endpoint).await
    }

    /// Trades the code that a browser has brought back for an access token.
    pub async fn redeem(&self, form: &[(&str, &str)]) -> Result<String, Refusal> {
        let endpoint = self.endpoint("token_endpoint", |it| &it.token_endpoint).await?;
        let answer = async { self.http.post(endpoint).form(form).send().await?.json::<Grant>().await };
        let grant = answer.await.map_err(|error| {
            tracing::warn!("cannot get a token from the issuer: {:#}", anyhow::Error::from(error));
            unreachable()
        })?;
        let cause = grant.error_description.or(grant.error).unwrap_or_default();
        grant.access_token.ok_or_else(|| Refusal::Unauthorized(format!("the issuer gives no token: {cause:.500}")))
    }

    async fn endpoint(&self, name: &str, pick: fn(&Endpoints) -> &Option<String>) -> Result<Url, Refusal> {
        let keys = self.keys(None).await.ok_or_else(unreachable)?;
        let url = pick(&keys.endpoints).as_deref().and_then(|url| value::http_url(url).ok());
        url.ok_or_else(|| {
            Refusal::Unavailable(format!("the issuer's discovery document has no {name}, so nobody can sign in"))
        })
    }

    async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T, Fault> {
        let answer = async { self.http.get(url).send().await?.error_for_status()?.json().await };
        answer.await.map_err(|error| {
            let cause = anyhow::Error::from(error);
            Fault::new(
                Reason::Unreachable,
                format_args!("cannot get the issuer's keys: {cause:#}; check Authentication.Authority"),
            )
        })
    }
}
