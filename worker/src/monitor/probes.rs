//! `/metrics`, `/healthz` and `/readyz`, on a port of their own.

use std::sync::{Arc, atomic::Ordering};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};

use super::Monitor;

/// The three routes. Liveness depends on nothing outside the process.
pub fn router(monitor: Arc<Monitor>) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get("alive\n"))
        .route("/readyz", get(readiness))
        .with_state(monitor)
}

async fn metrics(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    match monitor.metrics.render() {
        Ok(text) => Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    }
}

async fn readiness(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    let (status, state) = match monitor.ready.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "ready"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready"),
    };
    let troubles = monitor.troubles().into_iter();
    let lines: String =
        troubles.map(|(component, fault)| format!("{component}: {}: {fault}\n", fault.reason)).collect();
    (status, format!("{state}\n{lines}"))
}
