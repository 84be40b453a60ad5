//! Erasures among the faults. The checker knows nothing of their messages, so it finds any that is left or comes back.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{AnyRig, Api, Message, until};

const MESSAGES: usize = 20;
/// Each erasure ends every session, and some faults wait for what only an older session does.
const PAUSE: Duration = Duration::from_secs(25);

/// Publishes a few messages, erases them and publishes them again, for as long as `goes_on` says. Returns how often.
pub async fn erase_again_and_again(rig: &AnyRig, api: &Api, goes_on: impl Fn() -> bool) -> usize {
    let post = async |body: Value| answer(api.http.post(format!("{}/erasures", api.url)).json(&body)).await;
    let get = async |path: &str| answer(api.http.get(format!("{}{path}", api.url))).await;
    let mut count = 0;
    while goes_on() {
        let (word, now) = (format!("doomed{count}x"), Timestamp::now());
        let messages: Vec<_> =
            Message::many(&word, MESSAGES).into_iter().map(|it| it.at(now).with_body(&*word)).collect();
        rig.publish(&messages).await;
        // The faults may keep the workers behind for long.
        while post(json!({"q": word})).await.is_none_or(|found| found["matched"] != MESSAGES) {
            sleep(Duration::from_secs(1)).await;
        }
        let search = format!("/messages/search/{word}");
        let finds = async |count| get(&search).await.is_some_and(|it| it.as_array().map(Vec::len) == Some(count));
        until("a search to find the messages to erase", async || finds(MESSAGES).await).await;
        // Every other one meets its messages in segments.
        sleep(PAUSE * (count % 2) as u32).await;
        until("the erasure to be accepted", async || {
            // A request may fail after the erasure was accepted.
            post(json!({"q": word, "reason": word, "expected": MESSAGES})).await.is_some()
                || get("/erasures?per_page=1").await.is_some_and(|newest| newest[0]["reason"] == word)
        })
        .await;
        until("the erased messages to leave a search", async || finds(0).await).await;
        count += 1;
        println!("             erasure {count} of {} is accepted", rig.queue);
        for _ in 0..5 {
            rig.publish(&messages).await;
            sleep(if goes_on() { PAUSE / 5 } else { Duration::ZERO }).await;
        }
    }
    count
}

/// The JSON, unless a fault made the request fail.
async fn answer(request: RequestBuilder) -> Option<Value> {
    request.send().await.ok()?.error_for_status().ok()?.json().await.ok()
}
