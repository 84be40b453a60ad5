//! Signs people in by OpenID Connect's code flow with PKCE.
//!
//! The access token is kept in cookies that no script can read. So any worker can answer any request, and a download is a
//! plain link. Only the page's own routes take those cookies, and the API does not.

use axum::{
    http::{Method, header},
    response::{AppendHeaders, IntoResponse, Redirect},
};
use base64::prelude::*;
use cookie::{Cookie, SameSite, time::Duration};
use maud::html;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{address, layout, notice};
use crate::api::{
    call::Call,
    handlers::Answer,
    refusal::Refusal,
    routes::Route,
    security::{Access, Admitted, Guard, bearer_token},
};

/// A token with many roles or groups outgrows one cookie.
const TOKEN_COOKIES: [&str; 4] = ["auditorium_token", "auditorium_token_2", "auditorium_token_3", "auditorium_token_4"];
const COOKIE_BYTES: usize = 3800;
/// Its name ends with the flow's `state`, so that several tabs can sign in at once.
const FLOW_COOKIE: &str = "auditorium_sign_in_";
const FLOW_TIME: Duration = Duration::minutes(15);

/// A proxy that signs people in itself may send the token as the API takes it.
pub async fn admit(call: &Call, route: &Route) -> Result<Admitted, Refusal> {
    let Some(guard) = &call.api.guard else { return Ok(Admitted::ANYONE) };
    let token = bearer_token(&call.request.headers).map(str::to_owned).or_else(|| token(call));
    let token = token.ok_or_else(|| Refusal::Unauthorized("sign in to go on".into()))?;
    guard.admit_token(&token, call.origin.client, route.template, route.access).await
}

pub fn is_signed_in(call: &Call) -> bool {
    call.api.guard.is_some() && call.request.method == Method::GET && token(call).is_some()
}

/// Sends the browser to the issuer, to come back to the address that it has asked for.
pub async fn begin(call: &Call) -> Answer {
    let (guard, client_id) = client(call)?;
    let (state, verifier) = (random(), random() + &random());
    let mut target = guard.issuer.authorization_endpoint().await?;
    target.query_pairs_mut().extend_pairs([
        ("response_type", "code"),
        ("client_id", client_id),
        ("redirect_uri", &redirect_uri(call)),
        ("scope", call.api.settings.page.as_ref().map_or("", |page| &page.scopes)),
        ("state", &state),
        ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier))),
        ("code_challenge_method", "S256"),
    ]);
    // Some issuers give a JWT only if they are told whom it is for.
    let audience = call.api.settings.authentication.as_ref().and_then(|it| it.audience.as_deref());
    target.query_pairs_mut().extend_pairs(audience.map(|audience| ("audience", audience)));

    let wanted = call.request.uri.path_and_query().map_or("", |it| it.as_str().trim_start_matches('/'));
    let wanted = Some(BASE64_URL_SAFE_NO_PAD.encode(wanted)).filter(|wanted| wanted.len() < COOKIE_BYTES - 200);
    let flow = set(
        call,
        format!("{FLOW_COOKIE}{state}"),
        format!("{verifier}.{}", wanted.unwrap_or_default()),
        Some(FLOW_TIME),
    );
    Ok((AppendHeaders([flow]), Redirect::to(target.as_str())).into_response())
}

pub async fn finish(call: &Call) -> Answer {
    let (guard, client_id) = client(call)?;
    let name = format!("{FLOW_COOKIE}{}", call.text("state").unwrap_or(""));
    let unknown =
        "this sign-in was not begun in this browser, or took over 15 minutes; allow cookies, and sign in again";
    let flow = get(call, &name).ok_or_else(|| Refusal::Unauthorized(unknown.into()))?;
    let (verifier, wanted) = flow.split_once('.').unwrap_or_default();
    let refused = || {
        let cause = call.text("error_description").or(call.text("error")).unwrap_or("it gave no code");
        Refusal::Unauthorized(format!("the issuer has refused the sign-in: {cause:.500}"))
    };
    let form = [
        ("grant_type", "authorization_code"),
        ("client_id", client_id),
        ("redirect_uri", &redirect_uri(call)),
        ("code", call.text("code").ok_or_else(refused)?),
        ("code_verifier", verifier),
    ];
    let token = guard.issuer.redeem(&form).await?;
    // A token that is of no use would otherwise send the browser round and round.
    guard.admit_token(&token, call.origin.client, "/signed-in", Access::AnyToken).await.map_err(
        |refusal| match refusal {
            Refusal::Unauthorized(cause) => {
                Refusal::Unauthorized(format!("{cause}; check Ui/Scopes and Authentication.Audience"))
            }
            other => other,
        },
    )?;
    if token.len() > TOKEN_COOKIES.len() * COOKIE_BYTES {
        return Err(Refusal::Unauthorized(
            "the token is too large for cookies; have the issuer put fewer claims in it".into(),
        ));
    }
    let wanted = BASE64_URL_SAFE_NO_PAD.decode(wanted).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let wanted = wanted.filter(|it| it.bytes().all(|byte| byte.is_ascii_graphic()) && !it.starts_with(['/', '\\']));
    let mut cookies = keep(call, &token);
    cookies.push(set(call, name, String::new(), Some(Duration::ZERO)));
    Ok((AppendHeaders(cookies), Redirect::to(&(address::root(call) + &wanted.unwrap_or_default()))).into_response())
}

pub async fn sign_out(call: &Call) -> Answer {
    let advice =
        html! { "Your issuer may still know you, and then asks for no password. " a href="./" { "Sign in again" } };
    let content = html! { h1.hidden { "Signed out" } (notice::empty("You are signed out", advice)) };
    let screen = layout::screen(call, "Signed out", content);
    Ok((AppendHeaders(keep(call, "")), screen).into_response())
}

fn client(call: &Call) -> Result<(&Guard, &str), Refusal> {
    let client_id = call.api.settings.page.as_ref().and_then(|page| page.client_id.as_deref());
    let missing = "the page has no client to sign in with; register one with your issuer, and give its id in \
        spec.api.authentication.clientId or the setting Ui/ClientId";
    call.api.guard.as_ref().zip(client_id).ok_or_else(|| Refusal::Unauthorized(missing.into()))
}

fn redirect_uri(call: &Call) -> String {
    format!("{}/signed-in", call.origin.url())
}

fn random() -> String {
    Uuid::new_v4().simple().to_string()
}

fn token(call: &Call) -> Option<String> {
    Some(TOKEN_COOKIES.iter().map_while(|name| get(call, name)).collect::<String>()).filter(|token| !token.is_empty())
}

/// Sets as many cookies as the token needs, and removes the others.
fn keep(call: &Call, token: &str) -> Vec<(header::HeaderName, String)> {
    let mut pieces = token.as_bytes().chunks(COOKIE_BYTES).map(|piece| String::from_utf8_lossy(piece).into_owned());
    let cookie = |name: &&str| match pieces.next() {
        Some(piece) => set(call, (*name).into(), piece, None),
        None => set(call, (*name).into(), String::new(), Some(Duration::ZERO)),
    };
    TOKEN_COOKIES.iter().map(cookie).collect()
}

fn get(call: &Call, name: &str) -> Option<String> {
    let lines = call.request.headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    let found = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name);
    found.map(|cookie| cookie.value().to_owned())
}

/// `Lax`, as the way back from the issuer starts at another site. Without a lifetime, it ends with the browser.
fn set(call: &Call, name: String, value: String, lifetime: Option<Duration>) -> (header::HeaderName, String) {
    let path = Some(call.origin.prefix.as_str()).filter(|prefix| !prefix.is_empty()).unwrap_or("/");
    let mut cookie = Cookie::build((name, value)).path(path).http_only(true).same_site(SameSite::Lax).build();
    cookie.set_secure(call.origin.is_secure);
    cookie.set_max_age(lifetime);
    (header::SET_COOKIE, cookie.to_string())
}
