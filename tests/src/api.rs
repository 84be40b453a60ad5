//! A client of the worker's API.

use std::{collections::BTreeMap, time::Duration};

use mongodb::Database;
use reqwest::{Method, Response, StatusCode};
use serde_json::{Value, json};

use crate::{eventually, faults::indexed, strict, until};

/// Longer than a worker fills a split, so that a second copy which is on its way shows.
const STEADY: Duration = Duration::from_millis(600);

/// The API at one address.
#[derive(Clone)]
pub struct Api {
    /// The URL of `/api`.
    pub url: String,
    /// The HTTP client.
    pub http: reqwest::Client,
    /// The database behind it, if the test can reach that.
    pub database: Option<Database>,
}

/// One page of a list.
#[derive(Debug, PartialEq)]
pub struct List {
    /// The message objects.
    pub rows: Vec<Value>,
    /// `Total-Count`.
    pub total: usize,
}

impl List {
    /// Reads it as the primary does.
    pub async fn read(response: Response) -> Self {
        let response = succeeded(response).await;
        let total: i32 = response.headers()["total-count"].to_str().unwrap().parse().unwrap();
        let rows = std::mem::take(read(response, strict::MESSAGES).await.as_array_mut().unwrap());
        Self { rows, total: total as usize }
    }

    /// The rows' message ids, in order.
    pub fn ids(&self) -> Vec<&str> {
        self.rows.iter().map(|row| row["message_id"].as_str().unwrap()).collect()
    }

    /// The first row with that message id.
    pub fn row(&self, message_id: &str) -> &Value {
        let found = self.rows.iter().find(|row| row["message_id"] == message_id);
        found.unwrap_or_else(|| panic!("{message_id} is not among {:?}", self.ids()))
    }
}

impl Api {
    /// The API at `host:port`.
    pub fn at(address: &str) -> Self {
        Self { url: format!("http://{address}/api"), http: crate::http(), database: None }
    }

    /// The address of the page.
    pub fn page(&self) -> &str {
        self.url.trim_end_matches("api")
    }

    /// Gets a path under `/api`.
    pub async fn get(&self, path: &str) -> Response {
        self.http.get(format!("{}{path}", self.url)).send().await.unwrap()
    }

    /// Gets a path that must answer 200 with JSON.
    pub async fn json(&self, path: &str) -> Value {
        succeeded(self.get(path).await).await.json().await.unwrap()
    }

    /// Gets a list of messages.
    pub async fn list(&self, path: &str) -> List {
        List::read(self.get(path).await).await
    }

    /// Gets a path whose answer the primary must be able to read as `kind`.
    pub async fn strictly(&self, path: &str, kind: strict::Kind) -> Value {
        read(self.get(path).await, kind).await
    }

    /// Makes a request without a body, and returns the status and the JSON.
    pub async fn call(&self, method: Method, path: &str) -> (u16, Value) {
        let response = self.http.request(method, format!("{}{path}", self.url)).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    /// Posts JSON, and returns the status and the JSON.
    pub async fn post(&self, path: &str, body: Value) -> (u16, Value) {
        let response = self.http.post(format!("{}{path}", self.url)).json(&body).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    /// Begins to erase the `expected` messages that match, and returns the erasure's path.
    pub async fn erase(&self, query: &str, expected: usize) -> String {
        let (status, erasure) =
            self.post("/erasures", json!({"q": query, "reason": "a test", "expected": expected})).await;
        assert_eq!(status, 200, "{erasure}");
        format!("/erasures/{}", erasure["id"])
    }

    /// Waits until that erasure is done.
    pub async fn erased(&self, path: &str) -> Value {
        eventually("the erasure to be done", async || Some(self.json(path).await).filter(|it| it["state"] == "done"))
            .await
    }

    /// Waits until every erasure is done, for as long as one after another is.
    pub async fn all_erased(&self) {
        let mut running = usize::MAX;
        while running > 0 {
            let fewer = async || {
                let erasures = self.json("/erasures?per_page=2000").await;
                let count = erasures.as_array().unwrap().iter().filter(|it| it["state"] != "done").count();
                (count < running).then_some(count)
            };
            running = eventually("an erasure to be done", fewer).await;
        }
    }

    /// Waits until the retention has been applied to what is stored.
    pub async fn retention_applied(&self) {
        until("it to be applied", async || self.json("/storage").await["retention_applied"]["state"] == "done").await;
    }

    /// The first page of a search.
    pub async fn search(&self, text: &str) -> List {
        self.list(&format!("/messages/search?q={}", encode(text))).await
    }

    /// How many messages are listed.
    pub async fn total(&self) -> usize {
        self.list("/messages?include_system_messages=true&per_page=1").await.total
    }

    /// Waits until exactly `count` messages are listed, and checks that it stays so once all is indexed.
    pub async fn wait_for(&self, count: usize) {
        until(&format!("{count} messages to be listed"), async || {
            let total = self.total().await;
            assert!(total <= count, "{total} messages are listed, of {count}");
            total == count
        })
        .await;
        tokio::time::sleep(STEADY).await;
        if let Some(database) = &self.database {
            indexed(database).await;
        }
        assert_eq!(self.total().await, count, "the count did not stay");
    }

    /// Every message.
    pub async fn all(&self) -> List {
        let mut all = List { rows: Vec::new(), total: 0 };
        for page in 1.. {
            let list = self.list(&format!("/messages?include_system_messages=true&per_page=1000&page={page}")).await;
            all.total = list.total;
            all.rows.extend(list.rows);
            if page * 1000 >= all.total {
                break;
            }
        }
        all
    }

    /// The body of a row; `None` for 204.
    pub async fn body(&self, row: &Value) -> Option<Vec<u8>> {
        let response = self.get(row["body_url"].as_str().unwrap()).await;
        if response.status() == StatusCode::NO_CONTENT {
            return None;
        }
        Some(succeeded(response).await.bytes().await.unwrap().into())
    }
}

/// The headers of a message or of a failed import.
pub fn headers(object: &Value) -> BTreeMap<&str, &str> {
    let pairs = object["headers"].as_array().unwrap().iter();
    pairs.map(|pair| (pair["key"].as_str().unwrap(), pair["value"].as_str().unwrap())).collect()
}

/// Text as part of a path or a query.
pub fn encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

async fn read(response: Response, kind: strict::Kind) -> Value {
    let response = succeeded(response).await;
    assert_eq!(response.headers()["content-type"], "application/json; charset=utf-8");
    assert_eq!(response.headers()["x-particular-version"], "6.19.0");
    let value = response.json().await.unwrap();
    kind.check(&value).unwrap();
    value
}

async fn succeeded(response: Response) -> Response {
    let (status, url) = (response.status(), response.url().clone());
    if status != StatusCode::OK {
        panic!("{url} answered {status}: {}", response.text().await.unwrap());
    }
    response
}
