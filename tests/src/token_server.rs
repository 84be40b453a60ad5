//! Stands in for Microsoft Entra, a machine's metadata service and AWS STS. Its tokens are short-lived, unsigned JWTs.

use std::{
    collections::HashMap,
    fs,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Form, Json, Router,
    extract::{Query, State},
    http::{HeaderMap, StatusCode},
    routing::{get, post},
};
use base64::prelude::*;
use jsonwebtoken::get_current_timestamp as now;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use crate::process::{free_port, scratch};

/// How long each token lasts, that of the service account too.
pub const LIFE: Duration = Duration::from_secs(12);
/// The one client that it knows. Its tenant is `shop`, and its secret `hunter2`.
pub const CLIENT: &str = "0b1c7d52-1f6e-4c0a-9a55-0d3b6f1e2a48";

type Fields = HashMap<String, String>;
type Answer = (StatusCode, Json<Value>);

/// One server.
pub struct TokenServer {
    url: String,
    /// It is replaced each second, as the kubelet does each hour.
    token_file: String,
    issued: Issued,
    _tasks: JoinSet<std::io::Result<()>>,
}

/// Each token, after its audience.
#[derive(Clone, Default)]
struct Issued(Arc<Mutex<Vec<(String, String)>>>);

impl TokenServer {
    /// Starts one on `ip`.
    pub async fn start_on(ip: &str) -> Self {
        let (port, issued, mut tasks) = (free_port(ip), Issued::default(), JoinSet::new());
        let router = Router::new()
            .route("/shop/oauth2/v2.0/token", post(entra))
            .route("/metadata/identity/oauth2/token", get(metadata))
            .route("/", post(sts));
        let listener = TcpListener::bind((ip, port)).await.unwrap();
        tasks.spawn(axum::serve(listener, router.with_state(issued.clone())).into_future());
        let file = scratch("service-account").join("token");
        replace(&file).unwrap();
        let token_file = file.display().to_string();
        tasks.spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                replace(&file)?;
            }
        });
        Self { url: format!("http://{ip}:{port}"), token_file, issued, _tasks: tasks }
    }

    /// The variables of a pod with a workload identity.
    pub fn workload_identity(&self) -> [(&str, &str); 4] {
        [
            ("AZURE_AUTHORITY_HOST", &self.url),
            ("AZURE_TENANT_ID", "shop"),
            ("AZURE_CLIENT_ID", CLIENT),
            ("AZURE_FEDERATED_TOKEN_FILE", &self.token_file),
        ]
    }

    /// What makes it the metadata service.
    pub fn managed_identity(&self) -> [(&str, &str); 1] {
        [("AZURE_POD_IDENTITY_AUTHORITY_HOST", &self.url)]
    }

    /// The variables of a pod with an IAM role.
    pub fn iam_role(&self) -> [(&str, &str); 4] {
        [
            ("AWS_ENDPOINT_URL_STS", &self.url),
            ("AWS_REGION", "eu-west-1"),
            ("AWS_ROLE_ARN", "arn:aws:iam::111122223333:role/audit"),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", &self.token_file),
        ]
    }

    /// The tokens that it has issued for an audience, the oldest first.
    pub fn issued(&self, audience: &str) -> Vec<String> {
        self.issued.0.lock().unwrap().iter().filter(|(own, _)| own == audience).map(|(_, it)| it.clone()).collect()
    }
}

/// The claims of a JWT, unless it has expired.
pub fn valid_claims(token: &str) -> Option<Value> {
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    (claims["exp"].as_u64()? > now()).then_some(claims)
}

fn jwt(audience: &str, subject: &Value) -> String {
    let (began, end) = (now() - 60, now() + LIFE.as_secs() + 1);
    let claims = json!({
        "iss": "https://sts.windows.net/shop/", "aud": audience, "sub": subject, "iat": began, "nbf": began, "exp": end,
    });
    let [header, claims] = [json!({"alg": "none"}), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    format!("{header}.{claims}.")
}

fn replace(file: &Path) -> std::io::Result<()> {
    fs::write(file.with_extension("new"), jwt("sts.amazonaws.com", &"pod".into()) + "\n")?;
    fs::rename(file.with_extension("new"), file)
}

impl Issued {
    fn issue(&self, audience: &str, subject: &Value) -> String {
        let token = jwt(audience, subject);
        self.0.lock().unwrap().push((audience.into(), token.clone()));
        token
    }
}

fn refusal(why: &str) -> Answer {
    (
        StatusCode::BAD_REQUEST,
        Json(json!({"error": "invalid_client", "error_description": format!("{why}\r\nTrace ID: 1")})),
    )
}

async fn entra(State(issued): State<Issued>, Form(fields): Form<Fields>) -> Answer {
    let field = |name| fields.get(name).map_or("", String::as_str);
    let is_proved = field("client_secret") == "hunter2"
        || field("client_assertion_type").ends_with(":jwt-bearer") && valid_claims(field("client_assertion")).is_some();
    match field("scope").strip_suffix("/.default") {
        _ if field("client_id") != CLIENT => refusal("AADSTS700016: The application was not found."),
        Some(audience) if is_proved && field("grant_type") == "client_credentials" => {
            let token = issued.issue(audience, &CLIENT.into());
            (StatusCode::OK, Json(json!({"access_token": token, "expires_in": LIFE.as_secs()})))
        }
        _ => refusal("AADSTS7000215: The proof is not valid."),
    }
}

async fn metadata(State(issued): State<Issued>, headers: HeaderMap, Query(fields): Query<Fields>) -> Answer {
    if !headers.contains_key("metadata") || fields.get("client_id").is_some_and(|id| id != CLIENT) {
        return refusal("Identity not found");
    }
    let token = issued.issue(&fields["resource"], &CLIENT.into());
    (StatusCode::OK, Json(json!({"access_token": token, "expires_in": LIFE.as_secs().to_string()})))
}

/// The session's token has the audience `aws`, and the subject of the service account's.
async fn sts(State(issued): State<Issued>, Form(fields): Form<Fields>) -> Result<String, StatusCode> {
    let claims = valid_claims(fields["WebIdentityToken"].trim());
    let claims = claims.filter(|claims| claims["aud"].to_string().contains("sts.amazonaws.com"));
    let token = issued.issue("aws", &claims.ok_or(StatusCode::FORBIDDEN)?["sub"]);
    Ok(format!(
        "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
         <AccessKeyId>ASIAROLE</AccessKeyId><SecretAccessKey>hunter2</SecretAccessKey>\
         <SessionToken>{token}</SessionToken><Expiration>{:.0}</Expiration>\
         </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>",
        jiff::Timestamp::now() + LIFE
    ))
}
