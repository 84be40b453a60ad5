//! Bearer tokens, and what their roles allow.

use std::{net::IpAddr, path::PathBuf, sync::Arc};

use axum::http::{HeaderMap, header};
use jsonwebtoken::{Validation, errors::ErrorKind};
use serde_json::Value;
use url::Url;

use super::issuer::{self, Issuer};
use crate::{
    api::refusal::Refusal,
    monitor::{Fault, Monitor},
};

const CLOCK_SKEW_SECONDS: u64 = 300;

/// Which tokens are accepted.
#[derive(Clone)]
pub struct Authentication {
    /// The issuer's URL.
    pub authority: Url,
    /// The authorities to trust for it.
    pub ca_file: Option<PathBuf>,
    /// Whether its keys must come over HTTPS.
    pub needs_https: bool,
    /// What `aud` must be, if it is checked.
    pub audience: Option<String>,
    /// Whether `iss` is checked.
    pub checks_issuer: bool,
    /// Whether `exp` and `nbf` are.
    pub checks_lifetime: bool,
    /// Without them, any valid token may do everything.
    pub roles: Option<RoleClaims>,
}

/// The names of the claims that roles need.
#[derive(Clone)]
pub struct RoleClaims {
    /// The caller's roles.
    pub roles: String,
    /// Identifies the caller.
    pub subject_id: String,
    /// Names the caller.
    pub subject_name: String,
}

/// What a route needs. Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Nothing.
    Anonymous,
    /// A valid token.
    AnyToken,
    /// The role `reader`.
    Read,
    /// The role `writer` or `admin`.
    Write,
    /// The role `admin`.
    Admin,
}

/// Whoever made a request.
#[derive(Debug, Clone)]
pub struct Caller {
    /// The most that they may do.
    pub access: Access,
    /// Those of their roles that mean something here.
    pub roles: Vec<&'static str>,
}

impl Caller {
    /// Any caller, where there are no roles.
    pub const UNRESTRICTED: Self = Self { access: Access::Admin, roles: Vec::new() };

    fn with_roles(claim: Option<&Value>) -> Self {
        let claimed =
            claim.map_or(&[][..], |claim| claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice));
        let is_claimed =
            |role: &str| claimed.iter().filter_map(Value::as_str).any(|it| it.trim().eq_ignore_ascii_case(role));
        let known = [("reader", Access::Read), ("writer", Access::Write), ("admin", Access::Admin)];
        let (roles, rights): (Vec<_>, Vec<_>) = known.into_iter().filter(|(role, _)| is_claimed(role)).unzip();
        Self { access: rights.into_iter().max().unwrap_or(Access::AnyToken), roles }
    }
}

/// A caller who may use a route.
pub(in crate::api) struct Admitted {
    pub caller: Caller,
    /// Who their token says that they are.
    pub subject: Option<String>,
}

impl Admitted {
    /// Where no token is needed.
    pub const ANYONE: Self = Self { caller: Caller::UNRESTRICTED, subject: None };
}

/// Admits or refuses requests.
pub struct Guard {
    settings: Authentication,
    pub(in crate::api) issuer: Issuer,
}

impl Guard {
    /// Nothing connects yet.
    pub fn new(settings: &Authentication, monitor: Arc<Monitor>) -> anyhow::Result<Self> {
        Ok(Self { settings: settings.clone(), issuer: Issuer::new(settings, monitor)? })
    }

    /// Asks the issuer for its keys, and describes the answer.
    pub async fn check(&self) -> Result<String, Fault> {
        self.issuer.fetch().await.map(|keys| format!("{} has {} signing keys", keys.issuer, keys.called(None).count()))
    }

    pub(in crate::api) async fn admit(
        &self,
        headers: &HeaderMap,
        client: IpAddr,
        route: &str,
        needed: Access,
    ) -> Result<Admitted, Refusal> {
        let token = bearer_token(headers).ok_or(Refusal::Unauthorized("send a bearer token".into()))?;
        self.admit_token(token, client, route, needed).await
    }

    pub(in crate::api) async fn admit_token(
        &self,
        token: &str,
        client: IpAddr,
        route: &str,
        needed: Access,
    ) -> Result<Admitted, Refusal> {
        let claims = self.claims(token).await?;
        let Some(names) = &self.settings.roles else {
            let subject = ["preferred_username", "sub"].into_iter().find_map(|name| claims[name].as_str());
            return Ok(Admitted { caller: Caller::UNRESTRICTED, subject: subject.map(str::to_owned) });
        };
        let text = |name: &str| {
            let missing = || Refusal::Unauthorized(format!("the token lacks the claim {name}"));
            claim(&claims, name).and_then(Value::as_str).filter(|text| !text.is_empty()).ok_or_else(missing)
        };
        let (subject_id, subject_name) = (text(&names.subject_id)?, text(&names.subject_name)?);
        let caller = Caller::with_roles(claim(&claims, &names.roles));
        let allowed = caller.access >= needed;
        tracing::info!(subject_id, subject_name, %client, route, allowed, "authorization");
        let role = match needed {
            Access::Admin => "admin",
            Access::Write => "writer or admin",
            _ => "reader, writer or admin",
        };
        let subject = Some(format!("{subject_name} ({subject_id})"));
        if allowed { Ok(Admitted { caller, subject }) } else { Err(Refusal::Forbidden(role)) }
    }

    async fn claims(&self, token: &str) -> Result<Value, Refusal> {
        let invalid = |why: &str| Refusal::Unauthorized(why.into());
        let header = jsonwebtoken::decode_header(token.trim()).map_err(|_| invalid("the token is no JWT"))?;
        let keys = self.issuer.keys(header.kid.as_deref()).await.ok_or_else(issuer::unreachable)?;

        let mut rules = Validation::new(header.alg);
        let Authentication { audience, checks_issuer, checks_lifetime, .. } = &self.settings;
        (rules.leeway, rules.validate_exp, rules.validate_nbf) =
            (CLOCK_SKEW_SECONDS, *checks_lifetime, *checks_lifetime);
        rules.validate_aud = audience.is_some();
        rules.aud = audience.clone().map(|audience| [audience].into());
        rules.iss = checks_issuer.then(|| [keys.issuer.clone()].into());
        let checked = [("exp", *checks_lifetime), ("aud", audience.is_some()), ("iss", *checks_issuer)];
        rules.required_spec_claims =
            checked.iter().filter(|(_, is_checked)| *is_checked).map(|&(name, _)| name.into()).collect();

        for key in keys.called(header.kid.as_deref()) {
            match jsonwebtoken::decode(token.trim(), key, &rules).map_err(jsonwebtoken::errors::Error::into_kind) {
                Ok(token) => return Ok(token.claims),
                Err(ErrorKind::ExpiredSignature) => return Err(Refusal::TokenExpired),
                Err(ErrorKind::ImmatureSignature) => return Err(invalid("the token is not valid yet")),
                Err(ErrorKind::InvalidAudience) => return Err(invalid("the token is for another audience")),
                Err(ErrorKind::InvalidIssuer) => return Err(invalid("the token is from another issuer")),
                Err(ErrorKind::MissingRequiredClaim(name)) => {
                    return Err(invalid(&format!("the token lacks the claim {name}")));
                }
                Err(_) => {}
            }
        }
        Err(invalid("the token is not signed by the issuer"))
    }
}

pub(in crate::api) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

/// A claim's own name may hold dots, as a URL does.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, Value::get))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn roles_are_one_or_many_in_any_case_and_at_any_depth() {
        let claims =
            json!({"one": "READER", "a.b": ["guest", "Admin"], "realm": {"roles": ["reader", "writer"]}, "none": 7});
        let access =
            ["one", "a.b", "realm.roles", "none", "absent"].map(|name| Caller::with_roles(claim(&claims, name)).access);
        assert_eq!(access, [Access::Read, Access::Admin, Access::Write, Access::AnyToken, Access::AnyToken]);
    }
}
