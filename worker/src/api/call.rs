//! One request, with its parameters read.

use std::sync::Arc;

use auditorium_contract::value;
use axum::{body::Body, http::request::Parts};
use bytes::Bytes;

use super::{
    Api,
    limits::{self, LARGEST_PAGE, Turn},
    refusal::Refusal,
    room::Room,
    routes::PathValues,
    security::{Admitted, Caller, Origin},
};
use crate::{
    pipeline::Writer,
    search::{Page, Query},
    storage::Storage,
    store::Deadline,
};

pub const DEFAULT_PAGE_SIZE: usize = 50;
/// Room for the longest query, with every character escaped.
const LARGEST_BODY: usize = 64 << 10;

/// The page that is asked for.
#[derive(Clone, Copy)]
pub struct Paging {
    /// From 1.
    pub page: usize,
    pub size: usize,
}

impl Paging {
    pub fn skip(self) -> usize {
        (self.page - 1).saturating_mul(self.size).min(i64::MAX as usize)
    }
}

pub struct Call {
    pub api: Arc<Api>,
    pub request: Parts,
    pub parameters: Vec<(String, String)>,
    pub origin: Origin,
    pub caller: Caller,
    /// Who the caller's token says that they are.
    pub subject: Option<String>,
    /// Empty, unless the route takes one.
    pub body: Bytes,
    pub deadline: Deadline,
    pub turn: Turn,
    pub room: Room,
    path_values: PathValues,
}

impl Call {
    pub fn new(api: Arc<Api>, request: Parts, path_values: PathValues, origin: Origin, caller: Caller) -> Self {
        let parameters =
            url::form_urlencoded::parse(request.uri.query().unwrap_or("").as_bytes()).into_owned().collect();
        let deadline = Deadline::after(api.settings.query_timeout);
        Self {
            api,
            request,
            parameters,
            origin,
            caller,
            subject: None,
            body: Bytes::new(),
            deadline,
            turn: Turn::default(),
            room: Room::default(),
            path_values,
        }
    }

    pub fn admit(&mut self, Admitted { caller, subject }: Admitted) {
        (self.caller, self.subject) = (caller, subject);
    }

    pub async fn read_body(&mut self, body: Body) -> Result<(), Refusal> {
        let too_large = |_| Refusal::PastLimit(format!("a request's body may have at most {} KiB", LARGEST_BODY >> 10));
        self.body =
            limits::until(self.deadline, async { axum::body::to_bytes(body, LARGEST_BODY).await.map_err(too_large) })
                .await?;
        Ok(())
    }

    /// The same request, with a new deadline, and with no turn and no room yet.
    pub fn again(&self) -> Self {
        Self::new(
            self.api.clone(),
            self.request.clone(),
            self.path_values.clone(),
            self.origin.clone(),
            self.caller.clone(),
        )
    }

    /// Makes sure of room for `bytes` of an answer that is `expected` to come to so many.
    pub fn cover(&self, bytes: usize, expected: usize) -> Result<(), Refusal> {
        self.room.cover(&self.api.pools, bytes, expected)
    }

    /// Asks the engine, once there is memory for it to work in.
    pub async fn find(&self, query: &Query) -> Result<Page, Refusal> {
        let engine = &self.storage()?.engine;
        let _working = self.reserve_for_search(query).await?;
        Ok(engine.find(query).await?)
    }

    pub fn storage(&self) -> Result<&Storage, Refusal> {
        Ok(&self.writer()?.storage)
    }

    pub fn writer(&self) -> Result<&Writer, Refusal> {
        self.api.writer.get().ok_or_else(|| Refusal::Unavailable("the database is not set up yet; see /readyz".into()))
    }

    pub fn path_value(&self, name: &str) -> Option<&str> {
        self.path_values.iter().find(|(placeholder, _)| *placeholder == name).map(|(_, value)| value.as_str())
    }

    /// A query parameter, unless it is absent or blank. Its name ignores case.
    pub fn text(&self, name: &str) -> Option<&str> {
        Some(self.untrimmed(name).trim()).filter(|value| !value.is_empty())
    }

    /// The same as it was sent, for a mistake's position to count in.
    pub fn untrimmed(&self, name: &str) -> &str {
        self.parameters.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }

    pub fn read<T>(&self, name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Refusal> {
        let refuse = || Refusal::BadRequest(format!("{name} must be {expected}"));
        self.text(name).map(|text| parse(text).ok_or_else(refuse)).transpose()
    }

    /// A number below 1 counts as absent.
    pub fn positive(&self, name: &str) -> Result<Option<usize>, Refusal> {
        let number = self.read(name, "a whole number", |text| text.parse::<i64>().ok())?;
        Ok(number.and_then(|number| usize::try_from(number).ok()).filter(|&number| number > 0))
    }

    pub fn page_size(&self, name: &str) -> Result<Option<usize>, Refusal> {
        self.at_most(name, LARGEST_PAGE)
    }

    pub fn at_most(&self, name: &str, most: usize) -> Result<Option<usize>, Refusal> {
        match self.positive(name)? {
            Some(number) if number > most => Err(Refusal::PastLimit(format!("{name} may be at most {most}"))),
            number => Ok(number),
        }
    }

    pub fn paging(&self) -> Result<Paging, Refusal> {
        Ok(Paging {
            page: self.positive("page")?.unwrap_or(1),
            size: self.page_size("per_page")?.unwrap_or(DEFAULT_PAGE_SIZE),
        })
    }

    pub fn flag(&self, name: &str) -> Result<bool, Refusal> {
        let parse = |text: &str| value::clean(text).to_lowercase().parse().ok();
        Ok(self.read(name, "true or false", parse)?.unwrap_or(false))
    }
}
