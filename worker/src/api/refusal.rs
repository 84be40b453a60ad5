//! Every way in which a request can fail, and its HTTP form.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

use super::answer;
use crate::{monitor::Fault, search::Unanswerable};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    UnsupportedSearch(String),
    #[error("there is no such route; /api links to the main ones")]
    NoSuchRoute,
    #[error("this route takes {0}")]
    WrongMethod(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("the query took too long; narrow it with a time range, an endpoint or more exact terms")]
    Timeout,
}

impl From<Fault> for Refusal {
    /// The fault itself names hosts, so only the log gets it.
    fn from(fault: Fault) -> Self {
        tracing::warn!(reason = fault.reason, "a request failed: {fault}");
        match fault.reason {
            "Timeout" => Self::Timeout,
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
        let (status, error) = match self {
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, "bad_request"),
            Self::UnsupportedSearch(_) => (StatusCode::BAD_REQUEST, "unsupported_search"),
            Self::NoSuchRoute => (StatusCode::NOT_FOUND, "not_found"),
            Self::WrongMethod(_) => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            Self::Timeout => (StatusCode::GATEWAY_TIMEOUT, "timeout"),
        };
        let mut response =
            (status, answer::json(&json!({"error": error, "message": self.to_string()}))).into_response();
        if let Self::WrongMethod(allowed) = self
            && let Ok(allowed) = HeaderValue::try_from(allowed)
        {
            response.headers_mut().insert(header::ALLOW, allowed);
        }
        response
    }
}
