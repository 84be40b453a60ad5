//! What happens around every route: forwarded headers, redirects, HSTS, CORS and compression.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::{ConnectInfo, Request, State},
    http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version, header},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Redirect, Response},
};
use tower_http::{
    CompressionLevel,
    compression::{CompressionLayer, Predicate, predicate::SizeAbove},
    cors::{AllowOrigin, CorsLayer},
};
use uuid::Uuid;

use super::{Origin, Proxies};
use crate::api::{Api, sending::MayCompress};

/// How browsers and proxies are dealt with.
#[derive(Clone)]
pub struct Web {
    /// Whose forwarded headers count.
    pub proxies: Proxies,
    /// The origins that may call from a browser; `None` is any.
    pub allowed_origins: Option<Vec<String>>,
    /// The value of `Strict-Transport-Security`.
    pub hsts: Option<String>,
    /// Where plain HTTP is redirected to.
    pub redirect_port: Option<u16>,
}

impl Web {
    /// Whether the page that made a request, if one did, may call the API.
    ///
    /// A browser sends a plain `POST` without asking first, so CORS alone would hide only its answer.
    pub(in crate::api) fn admits(&self, headers: &HeaderMap, origin: &Origin) -> bool {
        let is_listed =
            |listed: &Vec<String>| listed.iter().any(|it| headers.get(header::ORIGIN).is_some_and(|own| own == it));
        self.allowed_origins.as_ref().is_none_or(is_listed) || !origin.is_another_site(headers)
    }
}

/// Marks an answer of the page, which no other site may read, whatever it may do with the API.
#[derive(Clone, Copy)]
pub struct Private;

pub fn wrap(router: Router, api: Arc<Api>) -> Router {
    let compression = CompressionLayer::new()
        .quality(CompressionLevel::Fastest)
        .compress_when(SizeAbove::new(256).and(is_text).and(has_compressor));
    router.layer(compression).layer(cors(&api.settings.web)).layer(from_fn_with_state(api, outermost))
}

fn is_text(_: StatusCode, _: Version, headers: &HeaderMap, _: &Extensions) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("");
    ["json", "xml", "text/plain", "text/html", "text/css", "text/csv", "text/javascript"]
        .iter()
        .any(|text| content_type.contains(text))
}

fn has_compressor(_: StatusCode, _: Version, _: &HeaderMap, extensions: &Extensions) -> bool {
    extensions.get::<MayCompress>().is_some()
}

fn cors(web: &Web) -> CorsLayer {
    use Method as M;
    let listed = |origins: &Vec<String>| AllowOrigin::list(origins.iter().filter_map(|origin| origin.parse().ok()));
    CorsLayer::new()
        .allow_origin(web.allowed_origins.as_ref().map_or_else(AllowOrigin::any, listed))
        .allow_credentials(web.allowed_origins.is_some())
        .allow_methods([M::POST, M::GET, M::PUT, M::DELETE, M::OPTIONS, M::PATCH, M::HEAD])
        .allow_headers(
            ["origin", "x-requested-with", "content-type", "accept", "authorization"].map(HeaderName::from_static),
        )
        .expose_headers(
            [
                "etag",
                "last-modified",
                "link",
                "total-count",
                "x-particular-version",
                "request-id",
                "auditorium-error",
                "auditorium-error-message",
                "auditorium-ignored",
                "auditorium-incomplete",
            ]
            .map(HeaderName::from_static),
        )
}

/// `None` unless there is a prefix, and the path starts with all of it.
fn without_prefix(uri: &Uri, prefix: &str) -> Option<Uri> {
    let rest = uri.path_and_query()?.as_str().strip_prefix(prefix).filter(|_| !prefix.is_empty())?;
    let is_whole = rest.is_empty() || rest.starts_with(['/', '?']);
    format!("/{}", rest.trim_start_matches('/')).parse().ok().filter(|_| is_whole)
}

async fn outermost(
    State(api): State<Arc<Api>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let (web, serves_tls) = (&api.settings.web, api.settings.certificate.is_some());
    let mut origin = Origin::of(request.headers(), peer.ip(), serves_tls, &web.proxies);
    if let Some(uri) = without_prefix(request.uri(), &api.settings.path_prefix) {
        *request.uri_mut() = uri;
        origin.prefix.clone_from(&api.settings.path_prefix);
    }
    let (is_secure, is_preflight) = (origin.is_secure, request.method() == Method::OPTIONS);
    if is_secure {
        // The size of a compressed answer can give away its secrets, even when it is encrypted.
        request.headers_mut().remove(header::ACCEPT_ENCODING);
    }
    let mut response = match web.redirect_port.filter(|_| !is_secure) {
        Some(port) => {
            let port = if port == 443 { String::new() } else { format!(":{port}") };
            let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
            Redirect::temporary(&format!("https://{}{port}{}{path}", origin.authority.host(), origin.prefix))
                .into_response()
        }
        None => {
            request.extensions_mut().insert(origin);
            next.run(request).await
        }
    };
    if response.extensions().get::<Private>().is_some() {
        response.headers_mut().remove(header::ACCESS_CONTROL_ALLOW_ORIGIN);
    }
    if is_preflight && response.status() == StatusCode::OK {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    let added = [
        ("request-id", Some(Uuid::new_v4().to_string())),
        ("strict-transport-security", web.hsts.clone().filter(|_| is_secure)),
    ];
    let added = added
        .into_iter()
        .filter_map(|(name, value)| Some((HeaderName::from_static(name), HeaderValue::try_from(value?).ok()?)));
    response.headers_mut().extend(added);
    response
}
