//! The fields of `spec.api` as settings.

use auditorium_contract::{
    setting::*,
    value::{InvalidValue, http_url, network, origin, path_prefix, trace_url},
};
use auditorium_crds::{Api, Authentication, Tls};

use super::{Environment, field::*};
use crate::{instance::InvalidSpec, trouble::Trouble};

pub fn erasure_warning(api: &Api) -> Option<Trouble> {
    let has_roles = api.authentication.as_ref().is_some_and(|it| it.role_based_authorization == Some(true));
    let message = "spec.api.allowErasure lets anyone who can use the API erase messages; \
                   set spec.api.authentication.roleBasedAuthorization to true, so that only the role admin can";
    (api.allow_erasure == Some(true) && !has_roles).then(|| Trouble::new("Erasure", "Unprotected", message))
}

pub fn set_api(env: &mut Environment, api: Api) -> Result<(), InvalidSpec> {
    env.set_optional(QUERY_TIMEOUT, read_duration("api.queryTimeout", api.query_timeout, QUERY_TIMEOUT_RANGE)?);
    env.set_optional(MAX_CONCURRENT_QUERIES, api.max_concurrent_queries);
    env.set_optional(ALLOW_ERASURE, api.allow_erasure);
    env.set_optional(UI_ENABLED, api.ui);
    env.set_optional(UI_TRACE_URL, read_optional("api.traceUrl", api.trace_url, trace_url)?);
    env.set_optional(
        PATH_PREFIX,
        read_optional("api.pathPrefix", api.path_prefix, path_prefix)?.filter(|it| !it.is_empty()),
    );
    if let Some(authentication) = api.authentication {
        set_authentication(env, authentication)?;
    }
    if let Some(tls) = api.tls {
        set_tls(env, tls);
    }
    // Or any site that somebody has open could use their browser to reach the instance.
    let is_exposed = api.ingress.is_some() || api.http_route.is_some();
    if let Some(origins) = api.cors.and_then(|cors| cors.allowed_origins).or(is_exposed.then(Vec::new)) {
        env.set(ALLOW_ANY_ORIGIN, false);
        env.set(ALLOWED_ORIGINS, read_list("api.cors.allowedOrigins", &origins, origin)?);
    }
    if let Some(forwarded) = api.forwarded_headers {
        env.set_optional(FORWARDED_HEADERS_ENABLED, forwarded.enabled);
        if let Some(proxies) = forwarded.known_proxies {
            env.set(TRUST_ALL_PROXIES, false);
            env.set(KNOWN_NETWORKS, read_list("api.forwardedHeaders.knownProxies", &proxies, network)?);
        }
    }
    Ok(())
}

fn set_authentication(env: &mut Environment, spec: Authentication) -> Result<(), InvalidSpec> {
    let authority = |text: &str| match http_url(text)? {
        url if url.scheme() == "https" || spec.require_https_metadata == Some(false) => Ok(url),
        _ => Err(InvalidValue::from("use https, or set requireHttpsMetadata to false")),
    };
    env.set(AUTHENTICATION_ENABLED, true);
    env.set(AUTHORITY, read("api.authentication.authority", &spec.authority, authority)?);
    env.set(AUDIENCE, spec.audience);
    env.set_optional(UI_CLIENT_ID, spec.client_id.as_deref().map(str::trim));
    env.set_optional(UI_SCOPES, spec.scopes.map(|scopes| scopes.join(" ")));
    env.set_file(AUTHORITY_CA_FILE, spec.ca_secret_ref);
    env.set_optional(ROLES_ENABLED, spec.role_based_authorization);
    env.set_optional(ROLES_CLAIM, spec.roles_claim);
    env.set_optional(SUBJECT_ID_CLAIM, spec.subject_id_claim);
    env.set_optional(SUBJECT_NAME_CLAIM, spec.subject_name_claim);
    env.set_optional(VALIDATE_ISSUER, spec.validate_issuer);
    env.set_optional(VALIDATE_AUDIENCE, spec.validate_audience);
    env.set_optional(VALIDATE_LIFETIME, spec.validate_lifetime);
    env.set_optional(REQUIRE_HTTPS_METADATA, spec.require_https_metadata);
    Ok(())
}

fn set_tls(env: &mut Environment, tls: Tls) {
    if let Some(secret) = tls.secret_ref {
        env.set(HTTPS_ENABLED, true);
        env.set_file(HTTPS_CERTIFICATE_PATH, Some(secret.key("tls.crt")));
        env.set_file(HTTPS_KEY_PATH, Some(secret.key("tls.key")));
    }
    if let Some(port) = tls.redirect_port {
        env.set(HTTPS_REDIRECT, true);
        env.set(HTTPS_PORT, port);
    }
    if let Some(hsts) = tls.hsts {
        env.set(HSTS_ENABLED, true);
        env.set_optional(HSTS_MAX_AGE, hsts.max_age_seconds);
        env.set_optional(HSTS_INCLUDE_SUBDOMAINS, hsts.include_sub_domains);
    }
}
