//! The HTTP API of a ServiceControl Audit instance.

mod about;
mod answer;
mod body;
mod call;
mod lists;
mod refusal;
mod routes;

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use axum::{
    Router,
    extract::{Request, State},
    http::HeaderValue,
    response::{IntoResponse, Response},
};
use uuid::Uuid;

use self::{call::Call, refusal::Refusal};
use crate::{monitor::Monitor, settings::Settings, storage::Storage};

/// What the routes work with.
pub struct Api {
    /// The worker's settings.
    pub settings: Arc<Settings>,
    /// Empty until the database has been set up.
    pub storage: OnceLock<Storage>,
    /// Where to report.
    pub monitor: Arc<Monitor>,
}

/// Serves every path, as the API's paths ignore case and stray slashes, which axum's own routing does not.
pub fn router(api: Arc<Api>) -> Router {
    Router::new().fallback(serve).with_state(api)
}

async fn serve(State(api): State<Arc<Api>>, request: Request) -> Response {
    let began = Instant::now();
    let (request, _body) = request.into_parts();
    let (template, mut response) = match routes::find(&request.method, request.uri.path()) {
        Ok((route, path_values)) => {
            let call = Call::new(api.clone(), request, path_values);
            let response = (route.handler)(&call).await.into_response();
            (route.template, answer::finish(response, &call.request.headers))
        }
        Err(refusal) => ("unknown", Refusal::into_response(refusal)),
    };
    if let Ok(id) = HeaderValue::try_from(Uuid::new_v4().to_string()) {
        response.headers_mut().insert("request-id", id);
    }
    let durations = &api.monitor.metrics.http_request_duration;
    durations.with_label_values(&[template, response.status().as_str()]).observe(began.elapsed().as_secs_f64());
    response
}
