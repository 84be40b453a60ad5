//! The requests to the other instance: paced, signed in, and tried a few times.

use std::{error::Error, path::PathBuf, sync::Mutex, time::Duration};

use auditorium_contract::value::clean;
use bytes::Bytes;
use reqwest::{
    StatusCode,
    header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue},
    redirect::Policy,
};
use tokio::time::{Instant, sleep, sleep_until};
use url::Url;

use super::ImportSettings;
use crate::{
    lock,
    monitor::{Fault, Reason, backoff},
    net::tls::{TlsFiles, Verify},
};

/// A deep page can take the other instance minutes.
const TIME_LIMIT: Duration = Duration::from_mins(5);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const ATTEMPTS: usize = 5;
const LARGEST_ANSWER: usize = 20 << 20;

/// The first two numbers of a release.
pub type Version = (u32, u32);

pub struct Client {
    http: reqwest::Client,
    url: Url,
    authorization_file: Option<PathBuf>,
    authorization: Mutex<Option<HeaderValue>>,
    pause: Duration,
    next_turn: Mutex<Instant>,
}

pub struct Answer {
    pub status: StatusCode,
    headers: HeaderMap,
    /// `None` if it is too large.
    pub content: Option<Bytes>,
}

impl Answer {
    pub fn total_count(&self) -> Option<i64> {
        self.headers.get("total-count")?.to_str().ok()?.trim().parse().ok()
    }

    /// As a fault, for when its status was not expected.
    pub fn unexpected(&self, path: &str) -> Fault {
        let advice = "check Import/Url, which must lead to the audit instance itself, usually on port 44444";
        let (reason, advice) = match self.status.is_server_error() {
            true => (Reason::Error, "look at its log"),
            false => (Reason::Protocol, advice),
        };
        Fault::new(reason, format_args!("the other instance answered /api/{path} with {}; {advice}", self.status))
    }
}

impl Client {
    pub fn new(url: Url, settings: &ImportSettings) -> anyhow::Result<Self> {
        let tls =
            TlsFiles { ca: settings.ca_file.clone(), ..TlsFiles::default() }.client_config(Verify::AuthorityAndName)?;
        let http = reqwest::Client::builder().tls_backend_preconfigured(tls).redirect(Policy::none());
        Ok(Self {
            http: http.timeout(TIME_LIMIT).connect_timeout(CONNECT_LIMIT).build()?,
            url,
            authorization_file: settings.authorization_file.clone(),
            authorization: Mutex::default(),
            pause: Duration::from_secs(1) / settings.max_rate,
            next_turn: Mutex::new(Instant::now()),
        })
    }

    pub async fn version(&self) -> Result<Version, Fault> {
        self.read_authorization().await?;
        let answer = self.get(&[], &[]).await?;
        let read = || {
            let mut numbers = answer.headers.get("x-particular-version")?.to_str().ok()?.split('.');
            Some((numbers.next()?.trim().parse().ok()?, numbers.next()?.parse().ok()?))
        };
        read().ok_or_else(|| answer.unexpected(""))
    }

    /// Gets the path with these parts, under `/api`. An answer may still be a refusal or an error of the server.
    pub async fn get(&self, path: &[&str], parameters: &[(&str, String)]) -> Result<Answer, Fault> {
        let mut url = self.url.clone();
        url.path_segments_mut().iter_mut().for_each(|segments| _ = segments.extend(path));
        let mut waits = backoff().take(ATTEMPTS - 1);
        loop {
            let outcome = self.send(url.clone(), parameters).await;
            let status = outcome.as_ref().map_or(StatusCode::SERVICE_UNAVAILABLE, |answer| answer.status);
            let is_refused = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
            let may_pass = is_refused || status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
            match waits.next().filter(|_| may_pass) {
                Some(wait) => sleep(wait).await,
                None if is_refused => {
                    let advice = "put a valid token with the role reader into Import/AuthorizationFile";
                    let message = format_args!("the other instance answered {status}; {advice}");
                    return Err(Fault::new(Reason::AccessRefused, message));
                }
                None if matches!(status.as_u16(), 429 | 502 | 503) && outcome.is_ok() => {
                    let advice = "if that lasts, lower Import/MaxRequestsPerSecond";
                    return Err(Fault::new(
                        Reason::Overloaded,
                        format_args!("the other instance answered {status}; {advice}"),
                    ));
                }
                None => return outcome,
            }
            if is_refused {
                self.read_authorization().await?;
            }
        }
    }

    async fn send(&self, url: Url, parameters: &[(&str, String)]) -> Result<Answer, Fault> {
        let turn = {
            let mut next_turn = lock(&self.next_turn);
            let turn = Instant::now().max(*next_turn);
            *next_turn = turn + self.pause;
            turn
        };
        sleep_until(turn).await;
        let authorization = HeaderMap::from_iter(lock(&self.authorization).clone().map(|value| (AUTHORIZATION, value)));
        let request = self.http.get(url).query(parameters).header(ACCEPT, "application/json").headers(authorization);
        let (mut response, mut content) = (request.send().await.map_err(unreachable)?, Vec::new());
        while content.len() <= LARGEST_ANSWER
            && let Some(part) = response.chunk().await.map_err(unreachable)?
        {
            content.extend_from_slice(&part);
        }
        let content = Some(Bytes::from(content)).filter(|content| content.len() <= LARGEST_ANSWER);
        Ok(Answer { status: response.status(), headers: response.headers().clone(), content })
    }

    async fn read_authorization(&self) -> Result<(), Fault> {
        let Some(path) = &self.authorization_file else { return Ok(()) };
        let unusable = |cause: &dyn Error| {
            Fault::new(Reason::AccessRefused, format_args!("cannot use Import/AuthorizationFile: {cause}"))
        };
        let text = tokio::fs::read_to_string(path).await.map_err(|error| unusable(&error))?;
        let named = clean(&text).split_once(':').filter(|(name, _)| name.eq_ignore_ascii_case(AUTHORIZATION.as_str()));
        let text = clean(named.map_or(&text, |(_, value)| value));
        let has_scheme = text.contains(' ');
        let header = HeaderValue::try_from(if has_scheme { text.to_owned() } else { format!("Bearer {text}") });
        let mut header = header.map_err(|error| unusable(&error))?;
        header.set_sensitive(true);
        *lock(&self.authorization) = Some(header);
        Ok(())
    }
}

fn unreachable(error: reqwest::Error) -> Fault {
    let reason = if error.is_timeout() { Reason::Timeout } else { Reason::Unreachable };
    let error = anyhow::Error::from(error.without_url());
    Fault::new(reason, format_args!("cannot reach the other instance: {}; check Import/Url", error.root_cause()))
}
