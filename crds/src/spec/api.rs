//! The HTTP API and its security.

use auditorium_contract::setting::{CONCURRENT_QUERIES_RANGE, QUERY_TIMEOUT_RANGE};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CaSecretRef, HttpRoute, Ingress, Scalar, SecretRef, rules};

/// The HTTP API.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Api {
    /// How many pods serve only the API, in a Deployment called NAME-api. If there are any, the Service leads only to
    /// them, so that queries do not slow the pods that ingest. The default is 0.
    #[schemars(transform = rules::within(0..=100))]
    pub replicas: Option<u32>,

    /// How long a query may take before it is stopped, both in the worker and in the database. The default is 30s.
    #[schemars(transform = rules::duration(QUERY_TIMEOUT_RANGE, "30s"))]
    pub query_timeout: Option<Scalar>,

    /// How many queries one pod runs at once. The default is 8.
    #[schemars(transform = rules::within(CONCURRENT_QUERIES_RANGE))]
    pub max_concurrent_queries: Option<u32>,

    /// If false, the pods do not serve the page at `/`, on which people search and read messages. The default is true.
    pub ui: Option<bool>,

    /// The address of a trace in your tracing tool, such as `https://jaeger.example.com/trace/{traceId}`. The page links
    /// each message's trace to it.
    pub trace_url: Option<String>,

    /// If present, an Ingress leads to the page and the API. Set `authentication` too.
    pub ingress: Option<Ingress>,

    /// If present, an HTTPRoute of the Gateway API leads to the page and the API. Set `authentication` too.
    pub http_route: Option<HttpRoute>,

    /// A path such as /audit, under which the Ingress or the HTTPRoute has the page and the API. The pods answer both
    /// with it and without it.
    pub path_prefix: Option<String>,

    /// If true, the API and the page may erase messages, and apply the retention to what is stored. Set
    /// `authentication.roleBasedAuthorization` too, so that only the role admin can. The default is false.
    pub allow_erasure: Option<bool>,

    /// If present, requests need an OpenID Connect bearer token.
    pub authentication: Option<Authentication>,

    /// HTTPS, served by the pods or by a proxy in front of them.
    pub tls: Option<Tls>,

    /// Which sites may call the API from a browser. The default is any, or none if there is an `ingress` or an
    /// `httpRoute`.
    pub cors: Option<Cors>,

    /// Which callers may use X-Forwarded headers to give a request's original address, host and scheme, as a proxy
    /// does. By default, every caller may.
    pub forwarded_headers: Option<ForwardedHeaders>,
}

/// Which tokens are accepted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authentication {
    /// The URL of the token issuer, the same as the ServiceControl primary's.
    pub authority: String,

    /// The audience that a token must name, the same as the primary's.
    #[schemars(transform = rules::not_blank)]
    pub audience: String,

    /// The id of a public client at the issuer, with which the page signs people in. Its redirect URI is the page's
    /// address, followed by `signed-in`.
    #[schemars(transform = rules::not_blank)]
    pub client_id: Option<String>,

    /// The scopes that the page asks for, so that its token names the audience. The default is openid and profile.
    pub scopes: Option<Vec<String>>,

    /// The Secret key that holds the certificate authorities to trust for the issuer, as PEM.
    pub ca_secret_ref: Option<CaSecretRef>,

    /// If true, reading needs the role reader, retrying or deleting failed imports needs writer or admin, and erasing
    /// needs admin. By default any valid token may do everything.
    pub role_based_authorization: Option<bool>,

    /// The token's claim that holds the roles, or a dotted path to it, such as `realm_access.roles`. The default is
    /// roles.
    pub roles_claim: Option<String>,

    /// The claim that identifies the caller in the log. The default is sub.
    pub subject_id_claim: Option<String>,

    /// The claim that names the caller in the log. The default is preferred_username.
    pub subject_name_claim: Option<String>,

    /// If false, a token may name any issuer.
    pub validate_issuer: Option<bool>,

    /// If false, a token may name any audience.
    pub validate_audience: Option<bool>,

    /// If false, a token may have expired.
    pub validate_lifetime: Option<bool>,

    /// If false, the issuer may use plain HTTP.
    pub require_https_metadata: Option<bool>,
}

/// HTTPS.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// A Secret with the keys `tls.crt` and `tls.key`. If present, the API's port serves HTTPS.
    pub secret_ref: Option<SecretRef>,

    /// If present, a request that reached a proxy by plain HTTP is redirected to HTTPS on this port.
    #[schemars(transform = rules::within(1..=65535))]
    pub redirect_port: Option<u32>,

    /// If present, answers over HTTPS have a Strict-Transport-Security header.
    pub hsts: Option<Hsts>,
}

/// The Strict-Transport-Security header.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hsts {
    /// For how many seconds browsers remember to use only HTTPS. The default is a year.
    #[schemars(transform = rules::within(0..=u32::MAX))]
    pub max_age_seconds: Option<u32>,

    /// Whether browsers must use HTTPS for subdomains too.
    pub include_sub_domains: Option<bool>,
}

/// Calls from browsers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cors {
    /// The origins that may call, such as https://pulse.example.com. An empty list allows none.
    pub allowed_origins: Option<Vec<String>>,
}

/// The X-Forwarded headers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForwardedHeaders {
    /// If false, X-Forwarded headers are ignored.
    pub enabled: Option<bool>,

    /// The addresses and networks of your proxies, such as 10.0.0.0/8. If present, X-Forwarded headers from anywhere
    /// else are ignored.
    pub known_proxies: Option<Vec<String>>,
}
