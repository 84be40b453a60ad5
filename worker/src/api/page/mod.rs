//! The page at `/`. Its *screens* are HTML that is rendered here, and a few scripts add what needs one.
//!
//! What takes time is a *part* of its screen, which a script loads. Every address is one level below the root, so links
//! are relative and work under any path prefix. The templates escape every text, and no script or style is inline.

mod address;
mod assets;
mod conversation;
mod differences;
mod erasures;
mod failed_imports;
mod layout;
mod message;
mod notice;
mod saga;
mod search;
mod show;
mod sign_in;
mod status;
mod stored;
mod tree;

use std::sync::Arc;

use axum::{
    body::Body,
    http::{HeaderValue, Method, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};

use super::{
    Api, answer, attempt,
    call::Call,
    handlers::Answer,
    openapi::Shape,
    querying::export,
    refusal::Refusal,
    routes::{PathValues, Route, routes},
    security::{Access, Caller, Origin, web::Private},
};

const POLICY: HeaderValue = HeaderValue::from_static(
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; \
     base-uri 'self'; frame-ancestors 'none'",
);

/// The settings of the page.
#[derive(Clone)]
pub struct PageSettings {
    /// The OpenID Connect client that signs people in.
    pub client_id: Option<String>,
    /// What it asks for, with spaces between.
    pub scopes: String,
    /// The address of a trace, with a placeholder for its id.
    pub trace_url: Option<String>,
}

routes! {
    /// Search
    GET "/", Read, Facts => search::screen;
    /// Its table
    GET "/rows", Read, Part => search::rows::part;
    /// Its chart
    GET "/chart", Read, Part => search::chart::part;
    /// Its facets
    GET "/facets", Read, Part => search::facets::part;
    /// The values that complete a field
    GET "/values", Read, Part => search::facets::values;
    /// Its matches as a file
    GET "/export", Read, Export => export::export;
    /// One message
    GET "/message", Read, Screen => message::screen;
    /// The other processings of its id
    GET "/processings", Read, Part => message::processings;
    /// Its body as a file
    GET "/body", Read, Screen => message::download;
    /// Two messages
    GET "/compare", Read, Screen => message::compare::screen;
    /// A conversation
    GET "/conversation", Read, Screen => conversation::screen;
    /// A saga
    GET "/saga", Read, Screen => saga::screen;
    /// Failed imports
    GET "/failed-imports", Read, Screen => failed_imports::list;
    /// One of them
    GET "/failed-import", Read, Screen => failed_imports::details;
    /// Its body as a file
    GET "/failed-import-body", Read, Screen => failed_imports::download;
    /// Retries one, or all
    POST "/retry", Write, Retry => failed_imports::retry;
    /// Deletes one
    POST "/delete", Write, Screen => failed_imports::delete;
    /// What a search would erase, and the form that does it
    GET "/erase", Admin, Screen => erasures::confirmation;
    /// Erases it
    POST "/erase", Admin, Screen => erasures::erase;
    /// The record of erasures
    GET "/erasures", Read, Screen => erasures::list;
    /// Status
    GET "/status", Read, Facts => status::screen;
    /// Its workers and their troubles
    GET "/ingestion", Read, Part => status::ingestion;
    /// What is stored
    GET "/stored", Read, Part => stored::part;
    /// Where the issuer sends a browser back to
    GET "/signed-in", Anonymous, Facts => sign_in::finish;
    /// Forgets the token
    POST "/sign-out", Anonymous, Facts => sign_in::sign_out;
    /// A script, the style sheet or the icon
    GET "/assets/{name}", Anonymous, Facts => assets::file;
}

pub async fn serve(
    api: &Arc<Api>,
    route: &Route,
    mut values: PathValues,
    request: Parts,
    body: Body,
    origin: Origin,
) -> Response {
    // The API has in its paths what the page has in a parameter.
    let parameters = url::form_urlencoded::parse(request.uri.query().unwrap_or("").as_bytes());
    values.extend(parameters.filter(|(name, _)| name == "id").map(|(_, id)| ("id", id.trim().to_owned())));
    let nobody = Caller { access: Access::Anonymous, roles: Vec::new() };
    let mut call = Call::new(api.clone(), request, values, origin, nobody);
    let mut response = match admit_and_answer(&mut call, route, body).await {
        Ok(response) => response,
        Err(refusal) => answer::finish(refused(&call, route, refusal).await, &call.request.headers),
    };
    response.extensions_mut().insert(Private);
    let headers = response.headers_mut();
    headers.entry(header::CONTENT_SECURITY_POLICY).or_insert(POLICY);
    // An address holds a query, which a tracing tool has no business knowing.
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}

async fn admit_and_answer(call: &mut Call, route: &Route, body: Body) -> Answer {
    if route.method != Method::GET && call.origin.is_another_site(&call.request.headers) {
        return Err(Refusal::OtherSite);
    }
    // Relative links would lead one level too deep from there.
    if route.template != "/" && call.request.uri.path().ends_with('/') {
        let query = call.request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        return Ok(Redirect::temporary(&format!("..{}{query}", route.template)).into_response());
    }
    if route.access > Access::Anonymous {
        let admitted = sign_in::admit(call, route).await?;
        call.admit(admitted);
    }
    if route.takes_body() {
        call.read_body(body).await?;
        call.parameters = url::form_urlencoded::parse(&call.body).into_owned().collect();
    }
    attempt(call, route).await
}

async fn refused(call: &Call, route: &Route, mut refusal: Refusal) -> Response {
    let is_part = matches!(route.shape, Shape::Part);
    let needs_sign_in = matches!(refusal, Refusal::Unauthorized(_) | Refusal::TokenExpired);
    if needs_sign_in && route.method == Method::GET && route.access > Access::Anonymous && !is_part {
        match sign_in::begin(call).await {
            Ok(redirect) => return redirect,
            Err(cause) => refusal = cause,
        }
    }
    let notice = notice::refusal(&refusal);
    (refusal.status(), if is_part { layout::part(notice) } else { layout::screen(call, "Problem", notice) })
        .into_response()
}
