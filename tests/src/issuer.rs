//! An OpenID Connect issuer.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Form, Json, Router,
    extract::{Query, State},
    http::StatusCode,
    response::{Html, Redirect},
    routing::{get, post},
};
use base64::prelude::*;
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use rcgen::KeyPair;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::{net::TcpListener, task::JoinSet};

use crate::{process::free_port, unique};

/// The one client that it knows.
pub const CLIENT: &str = "audit-page";

/// Publishes one key, and signs tokens with it. A browser can sign in at it, by the code flow with PKCE.
pub struct Issuer {
    /// Its URL.
    pub url: String,
    key: Arc<Mutex<Key>>,
    _serving: JoinSet<std::io::Result<()>>,
}

struct Key {
    header: Header,
    secret: EncodingKey,
}

impl Key {
    fn new(algorithm: Algorithm) -> Self {
        let is_rsa = algorithm == Algorithm::RS256;
        let pair = KeyPair::generate_for(if is_rsa { &rcgen::PKCS_RSA_SHA256 } else { &rcgen::PKCS_ECDSA_P256_SHA256 });
        let read = if is_rsa { EncodingKey::from_rsa_pem } else { EncodingKey::from_ec_pem };
        let mut header = Header::new(algorithm);
        header.kid = Some(unique("key"));
        Self { header, secret: read(pair.unwrap().serialize_pem().as_bytes()).unwrap() }
    }

    fn public(&self) -> Jwk {
        let mut key = Jwk::from_encoding_key(&self.secret, self.header.alg).unwrap();
        key.common.key_id.clone_from(&self.header.kid);
        key
    }
}

impl Issuer {
    /// Starts one on `ip`, with an RSA key.
    pub async fn start_on(ip: &str) -> Self {
        let (port, key) = (free_port(ip), Arc::new(Mutex::new(Key::new(Algorithm::RS256))));
        let (url, published) = (format!("http://{ip}:{port}/realm"), key.clone());
        let discovery = json!({"issuer": url, "jwks_uri": format!("{url}/keys"),
            "authorization_endpoint": format!("{url}/authorize"), "token_endpoint": format!("{url}/token")});
        let keys = async move || Json(json!({"keys": [{"kty": "unheard-of"}, published.lock().unwrap().public()]}));
        let router = Router::new()
            .route("/realm/.well-known/openid-configuration", get(Json(discovery)))
            .route("/realm/keys", get(keys))
            .route("/realm/authorize", get(Html(SIGN_IN_FORM)).post(authorize))
            .route("/realm/token", post(redeem))
            .with_state(Arc::new(Flows { url: url.clone(), key: key.clone(), by_code: Mutex::default() }));
        let mut serving = JoinSet::new();
        serving.spawn(axum::serve(TcpListener::bind((ip, port)).await.unwrap(), router).into_future());
        Self { url, key, _serving: serving }
    }

    /// Withdraws its key for a new one, on a curve.
    pub fn rotate(&self) {
        *self.key.lock().unwrap() = Key::new(Algorithm::ES256);
    }

    /// A valid token for the audience `audit`, with `changes` to its claims. A null removes one.
    pub fn token(&self, changes: Value) -> String {
        token(&self.url, &self.key, changes)
    }
}

fn token(issuer: &str, key: &Mutex<Key>, changes: Value) -> String {
    let expiry = jsonwebtoken::get_current_timestamp() + 3600;
    let mut claims =
        json!({"iss": issuer, "aud": "audit", "exp": expiry, "sub": "u-1", "preferred_username": "tester"});
    let members = claims.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    let key = key.lock().unwrap();
    jsonwebtoken::encode(&key.header, &claims, &key.secret).unwrap()
}

/// Whoever signs in says what their token is to claim, as JSON. With nothing there, they are refused.
const SIGN_IN_FORM: &str = r#"<form method="post"><input name="claims"><button>Sign in</button></form>"#;

type Parameters = HashMap<String, String>;

struct Flows {
    url: String,
    key: Arc<Mutex<Key>>,
    /// What was asked for, and the claims.
    by_code: Mutex<HashMap<String, (Parameters, Value)>>,
}

async fn authorize(
    State(flows): State<Arc<Flows>>,
    Query(asked): Query<Parameters>,
    Form(form): Form<Parameters>,
) -> Redirect {
    let flow = ["client_id", "response_type", "code_challenge_method"].map(|name| asked[name].as_str());
    assert_eq!((flow, asked["scope"].split(' ').next()), ([CLIENT, "code", "S256"], Some("openid")));
    let (mut back, code) = (url::Url::parse(&asked["redirect_uri"]).unwrap(), unique("code"));
    back.query_pairs_mut().append_pair("state", &asked["state"]);
    match serde_json::from_str(&form["claims"]) {
        Ok(claims) => {
            back.query_pairs_mut().append_pair("code", &code);
            flows.by_code.lock().unwrap().insert(code, (asked, claims));
        }
        Err(_) => _ = back.query_pairs_mut().append_pair("error", "access_denied"),
    }
    Redirect::to(back.as_str())
}

/// A code works once, and only with the verifier of its challenge.
async fn redeem(State(flows): State<Arc<Flows>>, Form(form): Form<Parameters>) -> (StatusCode, Json<Value>) {
    let is_same = |(asked, _): &(Parameters, Value)| {
        BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"])) == asked["code_challenge"]
            && (43..=128).contains(&form["code_verifier"].len())
            && form["grant_type"] == "authorization_code"
            && ["client_id", "redirect_uri"].iter().all(|name| form[*name] == asked[*name])
    };
    match flows.by_code.lock().unwrap().remove(&form["code"]).filter(is_same) {
        Some((_, claims)) => (
            StatusCode::OK,
            Json(json!({"access_token": token(&flows.url, &flows.key, claims), "token_type": "Bearer"})),
        ),
        None => (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))),
    }
}
