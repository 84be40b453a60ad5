//! An OpenID Connect issuer.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, routing::get};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use rcgen::KeyPair;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use crate::{process::free_port, unique};

/// Publishes one key, and signs tokens with it.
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
        let discovery = json!({"issuer": url, "jwks_uri": format!("{url}/keys")});
        let keys = async move || Json(json!({"keys": [{"kty": "unheard-of"}, published.lock().unwrap().public()]}));
        let router = Router::new()
            .route("/realm/.well-known/openid-configuration", get(Json(discovery)))
            .route("/realm/keys", get(keys));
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
        let expiry = jsonwebtoken::get_current_timestamp() + 3600;
        let mut claims =
            json!({"iss": self.url, "aud": "audit", "exp": expiry, "sub": "u-1", "preferred_username": "tester"});
        let members = claims.as_object_mut().unwrap();
        members.extend(changes.as_object().unwrap().clone());
        members.retain(|_, value| !value.is_null());
        let key = self.key.lock().unwrap();
        jsonwebtoken::encode(&key.header, &claims, &key.secret).unwrap()
    }
}
