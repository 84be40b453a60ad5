//! Every way in which a request can fail, and its HTTP form.

use axum::{
    http::StatusCode,
    response::{AppendHeaders, IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::answer;
use crate::{
    monitor::{Fault, Reason},
    search::{Unanswerable, language::Mistake},
};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    BadRequest(String),
    #[error(transparent)]
    BadQuery(#[from] Mistake),
    #[error("{0}")]
    PastLimit(String),
    #[error("{0}")]
    UnsupportedSearch(String),
    #[error("{0}")]
    Unauthorized(String),
    #[error("the token has expired")]
    TokenExpired,
    #[error("this needs the role {0}")]
    Forbidden(&'static str),
    #[error("a page of another site may not change anything here; list its origin in Cors.AllowedOrigins")]
    OtherSite,
    #[error("{0}")]
    NotAllowed(&'static str),
    #[error("there is no such route; /api/openapi.json lists them")]
    NoSuchRoute,
    #[error("there is no such {0}")]
    NoSuch(&'static str),
    #[error("this route takes {0}")]
    WrongMethod(String),
    #[error("{0}")]
    Conflict(String),
    #[error("too many queries are under way; try again in a moment")]
    Busy,
    /// The request is made again when there is.
    #[error("there is no room for the answer; try again in a moment")]
    NeedsRoom { bytes: usize },
    #[error("other queries and unread answers hold the memory that this needs; try again, or ask for less")]
    NoRoom,
    #[error("{0}")]
    Unavailable(String),
    #[error("the query took too long; narrow it with a time range, an endpoint or more exact terms")]
    Timeout,
}

/// Why a request was refused.
#[derive(Serialize, JsonSchema)]
pub struct Problem {
    /// A stable word.
    error: &'static str,
    /// What failed, and what to do.
    message: String,
    /// Where a query has its mistake: the character, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<usize>,
}

impl From<Fault> for Refusal {
    /// A fault of storage names hosts, so only the log gets it.
    fn from(fault: Fault) -> Self {
        tracing::warn!(reason = %fault.reason, "a request failed: {fault}");
        match fault.reason {
            Reason::Timeout => Self::Timeout,
            Reason::TooLarge => Self::PastLimit(fault.message),
            reason => Self::Unavailable(format!("storage failed ({reason}); the worker's log has the cause")),
        }
    }
}

impl From<Unanswerable> for Refusal {
    fn from(unanswerable: Unanswerable) -> Self {
        match unanswerable {
            Unanswerable::Unsupported(reason) => Self::UnsupportedSearch(reason),
            Unanswerable::Failed(fault) => fault.into(),
        }
    }
}

impl Refusal {
    /// For ServicePulse, which would show an error's JSON as a message's body, or as a saga without changes.
    pub fn without_body(self) -> Response {
        let (status, error, headers) = self.parts();
        let message = self.to_string().replace(|letter: char| !letter.is_ascii_graphic(), " ");
        let said =
            [("content-type", "application/json"), ("auditorium-error", error), ("auditorium-error-message", &message)];
        (status, AppendHeaders(headers), said, ()).into_response()
    }

    /// As trouble of the worker's. It has nothing of the request but its route.
    pub fn as_fault(&self, route: &str) -> Fault {
        let reason = match self {
            Self::Busy | Self::NeedsRoom { .. } | Self::NoRoom => Reason::Overloaded,
            Self::Timeout => Reason::Timeout,
            Self::PastLimit(_) => Reason::TooLarge,
            Self::UnsupportedSearch(_) => Reason::Unsupported,
            _ => Reason::Error,
        };
        let cause = if let Self::BadQuery(_) = self { "the query has a mistake".into() } else { self.to_string() };
        Fault::new(reason, format_args!("{route} answered {}: {cause}", self.status().as_u16()))
    }

    pub fn status(&self) -> StatusCode {
        self.parts().0
    }

    fn parts(&self) -> (StatusCode, &'static str, Vec<(&'static str, &str)>) {
        const CHALLENGE: (&str, &str) = ("www-authenticate", "Bearer");
        let (status, error, headers): (_, _, &[(&str, &str)]) = match self {
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, "bad_request", &[]),
            Self::PastLimit(_) | Self::BadQuery(Mistake { is_past_limit: true, .. }) => {
                (StatusCode::BAD_REQUEST, "past_limit", &[])
            }
            Self::BadQuery(_) => (StatusCode::BAD_REQUEST, "bad_query", &[]),
            Self::UnsupportedSearch(_) => (StatusCode::BAD_REQUEST, "unsupported_search", &[]),
            Self::Unauthorized(_) => (StatusCode::UNAUTHORIZED, "unauthorized", &[CHALLENGE]),
            Self::TokenExpired => (StatusCode::UNAUTHORIZED, "unauthorized", &[CHALLENGE, ("x-token-expired", "true")]),
            Self::Forbidden(_) | Self::OtherSite | Self::NotAllowed(_) => (StatusCode::FORBIDDEN, "forbidden", &[]),
            Self::NoSuchRoute | Self::NoSuch(_) => (StatusCode::NOT_FOUND, "not_found", &[]),
            Self::WrongMethod(allowed) => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", &[("allow", allowed)]),
            Self::Conflict(_) => (StatusCode::CONFLICT, "conflict", &[]),
            Self::Busy | Self::NeedsRoom { .. } | Self::NoRoom => {
                (StatusCode::TOO_MANY_REQUESTS, "busy", &[("retry-after", "1")])
            }
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable", &[]),
            Self::Timeout => (StatusCode::GATEWAY_TIMEOUT, "timeout", &[]),
        };
        (status, error, headers.to_vec())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, error, headers) = self.parts();
        let position = if let Self::BadQuery(mistake) = &self { Some(mistake.position) } else { None };
        let problem = Problem { error, message: self.to_string(), position };
        (status, AppendHeaders(headers), answer::json(&problem)).into_response()
    }
}
