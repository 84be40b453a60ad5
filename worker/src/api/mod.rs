//! The HTTP API of a ServiceControl Audit instance.

mod answer;
mod call;
mod handlers;
mod limits;
pub mod openapi;
mod refusal;
mod routes;
pub mod security;

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use axum::{
    Extension, Router,
    extract::{Request, State},
    http::request::Parts,
    response::{IntoResponse, Response},
    routing::any,
};

use self::{
    call::Call,
    limits::Gate,
    refusal::Refusal,
    routes::{PathValues, Route},
    security::{Access, Authentication, Caller, Certificate, Guard, Origin, Web},
};
use crate::{monitor::Monitor, pipeline::Writer, settings::Settings};

/// The settings of the HTTP servers.
pub struct ApiSettings {
    /// The address to listen on, or `*`.
    pub hostname: String,
    /// The port of the API.
    pub port: u16,
    /// The port of the metrics and probes.
    pub metrics_port: u16,
    /// Shown at `/api`.
    pub name: String,
    /// Shown at `/api`.
    pub description: String,
    /// How long a query may take.
    pub query_timeout: Duration,
    /// How many run at once.
    pub concurrent_queries: usize,
    /// Which tokens are accepted, if one is needed.
    pub authentication: Option<Authentication>,
    /// Present if the API is served over TLS.
    pub certificate: Option<Certificate>,
    /// How browsers and proxies are dealt with.
    pub web: Web,
}

/// What the routes work with.
pub struct Api {
    /// The storage, and the way into it for failed imports. Empty until the database has been set up.
    pub writer: OnceLock<Writer>,
    settings: Arc<Settings>,
    guard: Option<Guard>,
    gate: Gate,
    /// Held while every failed import is being retried.
    retrying: Arc<tokio::sync::Mutex<()>>,
    monitor: Arc<Monitor>,
}

impl Api {
    /// An API that has no storage yet.
    pub fn new(settings: Arc<Settings>, monitor: Arc<Monitor>) -> anyhow::Result<Arc<Self>> {
        let guard = settings.api.authentication.as_ref().map(|it| Guard::new(it, monitor.clone())).transpose()?;
        let gate = Gate::new(settings.api.concurrent_queries);
        Ok(Arc::new(Self { writer: OnceLock::new(), settings, guard, gate, retrying: Arc::default(), monitor }))
    }

    /// Serves every path, as the API's paths ignore case and stray slashes, which axum's own routing does not.
    pub fn router(self: &Arc<Self>) -> Router {
        security::web::wrap(Router::new().fallback_service(any(serve).with_state(self.clone())), self.clone())
    }
}

async fn serve(State(api): State<Arc<Api>>, Extension(origin): Extension<Origin>, request: Request) -> Response {
    let began = Instant::now();
    let (request, _body) = request.into_parts();
    let (template, response) = match routes::find(&request.method, request.uri.path()) {
        Ok((route, values)) => (route.template, follow(&api, route, values, request, origin).await.into_response()),
        Err(refusal) => ("unknown", refusal.into_response()),
    };
    let durations = &api.monitor.metrics.http_request_duration;
    durations.with_label_values(&[template, response.status().as_str()]).observe(began.elapsed().as_secs_f64());
    response
}

async fn follow(
    api: &Arc<Api>,
    route: &Route,
    values: PathValues,
    request: Parts,
    origin: Origin,
) -> Result<Response, Refusal> {
    let caller = match api.guard.as_ref().filter(|_| route.access > Access::Anonymous) {
        Some(guard) => guard.admit(&request.headers, origin.client, route.template, route.access).await?,
        None => Caller::UNRESTRICTED,
    };
    let call = Call::new(api.clone(), request, values, origin, caller);
    let handling = (route.handler)(&call);
    let response = if route.is_query() { api.gate.pass(call.deadline, handling).await } else { handling.await };
    Ok(answer::finish(response.into_response(), &call.request.headers))
}
