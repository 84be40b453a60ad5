//! What each route does.

pub mod about;
pub mod body;
pub mod endpoints;
pub mod erasures;
pub mod failed_imports;
pub mod lists;
pub mod query;
pub mod retention;
pub mod sagas;

use axum::response::Response;

use super::{answer, call::Call, refusal::Refusal};

pub type Answer = Result<Response, Refusal>;
