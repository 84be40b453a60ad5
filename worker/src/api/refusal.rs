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
    search::Unanswerable,
};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    BadRequest(String),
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
    #[error("there is no such route; /api/openapi.json lists them")]
    NoSuchRoute,
    #[error("there is no such failed import")]
    NoSuchFailedImport,
    #[error("this route takes {0}")]
    WrongMethod(String),
    #[error("{0}")]
    Conflict(&'static str),
    #[error("too many queries are under way; try again in a moment")]
    Busy,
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

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        const CHALLENGE: (&str, &str) = ("www-authenticate", "Bearer");
        let (status, error, headers): (_, _, &[(&str, &str)]) = match &self {
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, "bad_request", &[]),
            Self::PastLimit(_) => (StatusCode::BAD_REQUEST, "past_limit", &[]),
            Self::UnsupportedSearch(_) => (StatusCode::BAD_REQUEST, "unsupported_search", &[]),
            Self::Unauthorized(_) => (StatusCode::UNAUTHORIZED, "unauthorized", &[CHALLENGE]),
            Self::TokenExpired => (StatusCode::UNAUTHORIZED, "unauthorized", &[CHALLENGE, ("x-token-expired", "true")]),
            Self::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden", &[]),
            Self::NoSuchRoute | Self::NoSuchFailedImport => (StatusCode::NOT_FOUND, "not_found", &[]),
            Self::WrongMethod(allowed) => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", &[("allow", allowed)]),
            Self::Conflict(_) => (StatusCode::CONFLICT, "conflict", &[]),
            Self::Busy => (StatusCode::TOO_MANY_REQUESTS, "busy", &[("retry-after", "1")]),
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable", &[]),
            Self::Timeout => (StatusCode::GATEWAY_TIMEOUT, "timeout", &[]),
        };
        (status, AppendHeaders(headers.iter().copied()), answer::json(&Problem { error, message: self.to_string() }))
            .into_response()
    }
}
