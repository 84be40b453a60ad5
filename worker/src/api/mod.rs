//! The HTTP API of a ServiceControl Audit instance, our own routes beside it, and the page.

mod answer;
mod array;
mod call;
pub(crate) mod connections;
mod handlers;
mod ignored;
mod limits;
pub mod openapi;
mod opened;
mod page;
mod querying;
mod records;
mod refusal;
mod revising;
mod room;
mod routes;
pub mod security;
mod sending;
mod stored;

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use auditorium_contract::{
    choice::{LogLevel, SearchEngine, SearchSyntax},
    transport::TransportType,
};
use axum::{
    Extension, Router,
    body::Body,
    extract::{Request, State},
    http::{Method, request::Parts},
    response::{IntoResponse, Response},
    routing::any,
};

pub use self::page::PageSettings;
use self::{
    call::Call,
    limits::Gate,
    openapi::Shape,
    refusal::Refusal,
    room::Pools,
    routes::{PathValues, Route},
    security::{Access, Admitted, Authentication, Caller, Certificate, Guard, Origin, Web},
};
use crate::{
    message::record::Keeping, monitor::Monitor, outbox::refusals::Refusals, pipeline::Writer, store::Deadline,
};

/// The settings of the HTTP servers.
#[derive(Clone)]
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
    /// How the routes of ServiceControl read a search.
    pub syntax: SearchSyntax,
    /// Present if the page is served.
    pub page: Option<PageSettings>,
    /// What a path may start with before `/api` or a screen: nothing, or a `/` and more.
    pub path_prefix: String,
}

/// The instance's settings, as far as the routes show or use them.
pub(crate) struct InstanceSettings {
    pub name: String,
    pub log_level: LogLevel,
    pub keeping: Keeping,
    pub search_engine: SearchEngine,
    pub transport_type: TransportType,
    pub audit_queue: String,
    pub audit_log_queue: String,
    pub forwards: bool,
    pub allows_erasure: bool,
    pub searches_bodies: bool,
}

/// What the routes work with.
pub struct Api {
    /// The storage, and the way into it for failed imports. Empty until the database has been set up.
    pub writer: OnceLock<Writer>,
    settings: ApiSettings,
    instance: InstanceSettings,
    guard: Option<Guard>,
    gate: Gate,
    pools: Pools,
    pub(crate) refusals: Refusals,
    /// Held while every failed import is being retried.
    retrying: Arc<tokio::sync::Mutex<()>>,
    /// Held while a single one is, as each is in memory whole.
    retrying_one: Arc<tokio::sync::Mutex<()>>,
    monitor: Arc<Monitor>,
}

impl Api {
    /// An API that has no storage yet.
    pub(crate) fn with_settings(
        settings: ApiSettings,
        instance: InstanceSettings,
        monitor: Arc<Monitor>,
    ) -> anyhow::Result<Arc<Self>> {
        let guard = settings.authentication.as_ref().map(|it| Guard::new(it, monitor.clone())).transpose()?;
        let gate = Gate::new(settings.concurrent_queries);
        Ok(Arc::new(Self {
            writer: OnceLock::new(),
            settings,
            instance,
            guard,
            gate,
            pools: Pools::new(&monitor),
            refusals: Refusals::new(monitor.clone()),
            retrying: Arc::default(),
            retrying_one: Arc::default(),
            monitor,
        }))
    }

    /// Serves every path, as the API's paths ignore case and stray slashes, which axum's own routing does not.
    pub fn router(self: &Arc<Self>) -> Router {
        security::web::wrap(Router::new().fallback_service(any(serve).with_state(self.clone())), self.clone())
    }
}

async fn serve(State(api): State<Arc<Api>>, Extension(origin): Extension<Origin>, request: Request) -> Response {
    let began = Instant::now();
    let (request, body) = request.into_parts();
    let path = request.uri.path();
    let (template, response) = match routes::find(routes::ROUTES, &request.method, path) {
        Ok((route, values)) => {
            (route.template, follow(&api, route, values, request, body, origin).await.into_response())
        }
        Err(Refusal::NoSuchRoute) if api.settings.page.is_some() => {
            match routes::find(page::ROUTES, &request.method, path) {
                Ok((route, values)) => (route.template, page::serve(&api, route, values, request, body, origin).await),
                Err(refusal) => ("unknown", refusal.into_response()),
            }
        }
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
    body: Body,
    origin: Origin,
) -> Result<Response, Refusal> {
    if route.method != Method::GET && !api.settings.web.admits(&request.headers, &origin) {
        return Err(Refusal::OtherSite);
    }
    if route.access == Access::Admin && origin.is_another_site(&request.headers) {
        return Err(Refusal::NotAllowed("a page of another site may never erase anything here"));
    }
    let admitted = match api.guard.as_ref().filter(|_| route.access > Access::Anonymous) {
        Some(guard) => guard.admit(&request.headers, origin.client, route.template, route.access).await?,
        None => Admitted::ANYONE,
    };
    let mut call = Call::new(api.clone(), request, values, origin, Caller::UNRESTRICTED);
    call.admit(admitted);
    if route.takes_body() {
        call.read_body(body).await?;
    }
    let mut response = match attempt(&mut call, route).await {
        Ok(response) => response,
        Err(refusal) => {
            if route.is_asked_by_the_primary() {
                api.refusals.note(refusal.as_fault(route.template));
            }
            let may_pass_for_content =
                route.is_asked_by_the_primary() && matches!(route.shape, Shape::Body | Shape::Saga);
            let response = if may_pass_for_content { refusal.without_body() } else { refusal.into_response() };
            answer::finish(response, &call.request.headers)
        }
    };
    let ignored = ignored::header(route, &call.parameters).and_then(|names| names.try_into().ok());
    response.headers_mut().extend(ignored.map(|names| (answer::IGNORED, names)));
    Ok(response)
}

/// Runs the route's handler when it has a turn, and again if it had to wait for room for its answer.
async fn attempt(call: &mut Call, route: &Route) -> Result<Response, Refusal> {
    let api = call.api.clone();
    if let Shape::Counts = route.shape {
        let _turn = api.gate.turn_for_counts().await;
        call.deadline = Deadline::after(api.settings.query_timeout);
        return limits::until(call.deadline, handle(call, route)).await;
    }
    loop {
        let handling = handle(call, route);
        let outcome =
            if route.is_query() { api.gate.pass(&call.turn, call.deadline, handling).await } else { handling.await };
        match outcome {
            Err(Refusal::NeedsRoom { bytes }) if route.method == Method::GET => {
                call.room.wait_for(&api.pools, bytes, call.deadline).await?;
            }
            outcome => return outcome,
        }
    }
}

async fn handle(call: &Call, route: &Route) -> Result<Response, Refusal> {
    sending::send(call, answer::finish((route.handler)(call).await?, &call.request.headers))
}
