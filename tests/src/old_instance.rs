//! A stand-in for the API of a ServiceControl Audit instance, with the traps of its versions 4 to 6.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::{
    Json, Router,
    extract::{Path, Query, Request, State},
    http::{HeaderMap, StatusCode},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::{Message, servers::LOOPBACK};

/// What it has, and how it behaves.
#[derive(Default)]
pub struct Contents {
    /// Such as `4.33.5`. Before 6.6 there are no time ranges, and before 5 a body's address has the message id.
    pub version: &'static str,
    /// The oldest first.
    pub messages: Vec<Message>,
    /// The answer of `/sagas/{id}`, by id.
    pub sagas: HashMap<String, Value>,
    /// It cuts longer pages short, without a sign.
    pub largest_page: Option<usize>,
    /// How many of the oldest messages expire with each page that it lists.
    pub expiring: usize,
    /// It counts this message, and leaves it out of every page.
    pub unlisted: Option<String>,
    /// It answers so many requests for bodies with the status 500, before it recovers.
    pub failing_bodies: usize,
    /// A file to which it writes a new token after so many requests, and from then on takes only that.
    pub token: Option<(PathBuf, usize)>,
    /// When each request came, with its path.
    pub requests: Vec<(Instant, String)>,
}

type Shared = Arc<Mutex<Contents>>;
type Parameters = Query<HashMap<String, String>>;

/// It serves on loopback until it is dropped.
pub struct OldInstance {
    /// Without `/api`.
    pub url: String,
    /// A test may change them at any time.
    pub contents: Shared,
    _serving: AbortOnDropHandle<()>,
}

impl OldInstance {
    /// Starts one.
    pub async fn start(contents: Contents) -> Self {
        contents.token.iter().for_each(|(file, _)| std::fs::write(file, "token-0\n").unwrap());
        let (listener, contents) = (TcpListener::bind((LOOPBACK, 0)).await.unwrap(), Arc::new(Mutex::new(contents)));
        let router = Router::new()
            .route("/api", get(async || Json(json!({}))))
            .route("/api/messages", get(messages))
            .route("/api/messages2", get(messages2))
            .route("/api/messages/{id}/body", get(body))
            .route("/api/sagas/{id}", get(saga))
            .layer(middleware::from_fn_with_state(contents.clone(), admit))
            .with_state(contents.clone());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let serving = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, contents, _serving: AbortOnDropHandle::new(serving) }
    }
}

async fn admit(State(shared): State<Shared>, headers: HeaderMap, request: Request, next: Next) -> Response {
    let (version, is_admitted) = {
        let mut contents = shared.lock().unwrap();
        contents.requests.push((Instant::now(), request.uri().path().into()));
        let is_valid = |(file, life): &(PathBuf, usize)| {
            let token = format!("token-{}", contents.requests.len() / life);
            std::fs::write(file.with_extension("new"), &token).unwrap();
            std::fs::rename(file.with_extension("new"), file).unwrap();
            headers.get("authorization").is_some_and(|given| *given == format!("Bearer {token}"))
        };
        (contents.version, request.uri().path() == "/api" || contents.token.as_ref().is_none_or(is_valid))
    };
    let response = if is_admitted { next.run(request).await } else { StatusCode::UNAUTHORIZED.into_response() };
    ([("x-particular-version", version)], response).into_response()
}

fn time(message: &Message, header: &str) -> Option<Timestamp> {
    let text = message.headers.get(&format!("NServiceBus.{header}"))?;
    Some(format!("{}T{}.{}Z", &text[..10], &text[11..19], &text[20..26]).parse().unwrap())
}

impl Contents {
    fn body_id(&self, message: &Message) -> String {
        let id = message.header("MessageId");
        if self.version < "5" {
            id.into()
        } else {
            format!("ProcessedMessages-{}", crate::api::encode(id).replace('%', "_"))
        }
    }

    fn row(&self, message: &Message) -> Value {
        json!({
            "id": "not unique",
            "message_id": message.header("MessageId"),
            "time_sent": time(message, "TimeSent"),
            "processed_at": time(message, "ProcessingEnded"),
            "message_intent": 1,
            "headers": Vec::from_iter(message.headers.iter().map(|(key, value)| json!({"key": key, "value": value}))),
            "body_url": format!("/messages/{}/body", self.body_id(message)),
            "body_size": message.body.len(),
        })
    }

    /// Rows that tie come in another order for each page.
    fn list(
        &mut self,
        given: &HashMap<String, String>,
        wanted: impl Fn(&Message) -> bool,
        page: usize,
        size: usize,
    ) -> Response {
        let mut matches: Vec<_> = self.messages.iter().filter(|message| wanted(message)).collect();
        fastrand::Rng::with_seed((page * size) as u64).shuffle(&mut matches);
        let by =
            if given.get("sort").is_some_and(|sort| sort == "processed_at") { "ProcessingEnded" } else { "TimeSent" };
        matches.sort_by_cached_key(|message| time(message, by));
        if given.get("direction").is_none_or(|direction| direction != "asc") {
            matches.reverse();
        }
        let total = matches.len().to_string();
        matches.retain(|message| Some(message.header("MessageId")) != self.unlisted.as_deref());
        let on_page = matches.into_iter().skip(page * size).take(size.min(self.largest_page.unwrap_or(usize::MAX)));
        let rows: Vec<_> = on_page.map(|message| self.row(message)).collect();
        self.messages.drain(..self.expiring.min(self.messages.len()) * usize::from(size > 1));
        ([("total-count", total)], Json(rows)).into_response()
    }
}

fn is_system(message: &Message) -> bool {
    message.headers.contains_key("NServiceBus.ControlMessage")
}

async fn messages(State(shared): State<Shared>, Query(given): Parameters) -> Response {
    let number = |name: &str, usual| given.get(name).map_or(usual, |text| text.parse().unwrap());
    let has_system = given.get("include_system_messages").is_some_and(|flag| flag == "true");
    shared.lock().unwrap().list(
        &given,
        |it| has_system || !is_system(it),
        number("page", 1) - 1,
        number("per_page", 50),
    )
}

/// That `*` matches all is not promised, so here it matches nothing.
async fn messages2(State(shared): State<Shared>, Query(given): Parameters) -> Response {
    let mut contents = shared.lock().unwrap();
    if !contents.version.starts_with("6.1") {
        return StatusCode::NOT_FOUND.into_response();
    }
    let [from, to] = ["from", "to"].map(|name| given.get(name).map(|text| text.parse::<Timestamp>().unwrap()));
    let is_inside = |sent| from.is_none_or(|from| sent >= from) && to.is_none_or(|to| sent <= to);
    let wanted = |it: &Message| {
        !given.contains_key("q") && !is_system(it) && time(it, "TimeSent").map_or(from.or(to).is_none(), is_inside)
    };
    contents.list(&given, wanted, 0, given["page_size"].parse().unwrap())
}

/// It has not kept a body that says so.
async fn body(State(shared): State<Shared>, Path(id): Path<String>) -> Response {
    let mut contents = shared.lock().unwrap();
    if let Some(left) = contents.failing_bodies.checked_sub(1) {
        contents.failing_bodies = left;
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    match contents.messages.iter().find(|message| contents.body_id(message) == id) {
        Some(message) if message.body != b"too large" => message.body.clone().into_response(),
        Some(_) => StatusCode::NO_CONTENT.into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn saga(State(shared): State<Shared>, Path(id): Path<String>) -> Response {
    let contents = shared.lock().unwrap();
    match contents.sagas.get(&id) {
        Some(history) if history == "too slow" => StatusCode::GATEWAY_TIMEOUT.into_response(),
        None if contents.version >= "5.2" => StatusCode::NO_CONTENT.into_response(),
        history => Json(history.cloned()).into_response(),
    }
}
