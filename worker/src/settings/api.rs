//! The settings of the HTTP API and its security.

use auditorium_contract::{
    choice::SearchSyntax,
    setting::*,
    value::{self, InvalidValue},
};

use super::{Environment, Result, SECOND, required};
use crate::api::{
    ApiSettings, PageSettings,
    security::{Authentication, Certificate, Proxies, RoleClaims, Web},
};

pub fn read(environment: &Environment) -> Result<ApiSettings> {
    Ok(ApiSettings {
        hostname: environment
            .text(HOSTNAME)
            .or_else(|| Some(environment.variable("HostName")?.into()))
            .unwrap_or("localhost".into()),
        port: environment.port(PORT)?.unwrap_or(DEFAULT_PORT),
        metrics_port: environment.port(METRICS_PORT)?.unwrap_or(DEFAULT_METRICS_PORT),
        name: environment.text(NAME).unwrap_or("ServiceControl.Audit".into()),
        description: environment
            .text(DESCRIPTION)
            .unwrap_or("The audit backend for the Particular Service Platform".into()),
        query_timeout: environment.duration(QUERY_TIMEOUT, QUERY_TIMEOUT_RANGE)?.unwrap_or(30 * SECOND),
        concurrent_queries: environment.count(MAX_CONCURRENT_QUERIES, CONCURRENT_QUERIES_RANGE)?.unwrap_or(8) as usize,
        authentication: authentication(environment)?,
        certificate: environment.flag(HTTPS_ENABLED, false)?.then(|| certificate(environment)).transpose()?,
        web: web(environment)?,
        syntax: environment.read(SEARCH_SYNTAX, str::parse)?.unwrap_or(SearchSyntax::Simple),
        page: environment.flag(UI_ENABLED, true)?.then(|| page(environment)).transpose()?,
        path_prefix: environment.read(PATH_PREFIX, value::path_prefix)?.unwrap_or_default(),
    })
}

fn page(environment: &Environment) -> Result<PageSettings> {
    let scopes = environment.read(UI_SCOPES, |text| value::list(text, |scope| Ok(scope.to_owned())))?;
    Ok(PageSettings {
        client_id: environment.text(UI_CLIENT_ID),
        scopes: scopes.map_or_else(|| "openid profile".into(), |scopes| scopes.join(" ")),
        trace_url: environment.read(UI_TRACE_URL, value::trace_url)?,
    })
}

fn authentication(environment: &Environment) -> Result<Option<Authentication>> {
    let is_enabled = environment.flag(AUTHENTICATION_ENABLED, false)?;
    let has_roles = environment.read(ROLES_ENABLED, |text| match value::boolean(text)? {
        true if !is_enabled => Err("roles come from a token, so it needs Authentication.Enabled=true".into()),
        has_roles => Ok(has_roles),
    })?;
    if !is_enabled {
        return Ok(None);
    }
    let needs_https = environment.flag(REQUIRE_HTTPS_METADATA, true)?;
    let authority = |text: &str| match value::http_url(text)? {
        url if needs_https && url.scheme() != "https" => {
            Err(InvalidValue::from("use https, or set Authentication.RequireHttpsMetadata=false"))
        }
        url => Ok(url),
    };
    let claim = |setting, default: &str| environment.text(setting).unwrap_or(default.into());
    Ok(Some(Authentication {
        authority: required(AUTHORITY, |setting| environment.read(setting, authority))?,
        audience: environment
            .flag(VALIDATE_AUDIENCE, true)?
            .then_some(required(AUDIENCE, |setting| Ok(environment.text(setting)))?),
        ca_file: environment.file(AUTHORITY_CA_FILE)?,
        needs_https,
        checks_issuer: environment.flag(VALIDATE_ISSUER, true)?,
        checks_lifetime: environment.flag(VALIDATE_LIFETIME, true)?,
        roles: has_roles.unwrap_or(false).then(|| RoleClaims {
            roles: claim(ROLES_CLAIM, "roles"),
            subject_id: claim(SUBJECT_ID_CLAIM, "sub"),
            subject_name: claim(SUBJECT_NAME_CLAIM, "preferred_username"),
        }),
    }))
}

fn certificate(environment: &Environment) -> Result<Certificate> {
    Ok(Certificate {
        path: required(HTTPS_CERTIFICATE_PATH, |setting| environment.file(setting))?,
        key_path: environment.file(HTTPS_KEY_PATH)?,
        password: environment.text(HTTPS_CERTIFICATE_PASSWORD).unwrap_or_default().into(),
    })
}

fn web(environment: &Environment) -> Result<Web> {
    let networks =
        |setting| environment.read(setting, |text| value::list(text, value::network)).map(Option::unwrap_or_default);
    let known = [networks(KNOWN_PROXIES)?, networks(KNOWN_NETWORKS)?].concat();
    let proxies = match (environment.flag(FORWARDED_HEADERS_ENABLED, true)?, environment.flag(TRUST_ALL_PROXIES, true)?)
    {
        (false, _) => Proxies::None,
        (true, true) if known.is_empty() => Proxies::All,
        (true, _) => Proxies::Known(known),
    };
    let origins = environment.read(ALLOWED_ORIGINS, |text| value::list(text, value::origin))?;
    let max_age = environment.count(HSTS_MAX_AGE, 0..=u32::MAX)?.unwrap_or(31_536_000);
    let subdomains = if environment.flag(HSTS_INCLUDE_SUBDOMAINS, false)? { "; includeSubDomains" } else { "" };
    let redirects = environment.flag(HTTPS_REDIRECT, false)?;
    Ok(Web {
        proxies,
        allowed_origins: origins.or((!environment.flag(ALLOW_ANY_ORIGIN, true)?).then(Vec::new)),
        hsts: environment.flag(HSTS_ENABLED, false)?.then(|| format!("max-age={max_age}{subdomains}")),
        redirect_port: environment.port(HTTPS_PORT)?.filter(|_| redirects),
    })
}
