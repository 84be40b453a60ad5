//! Erasures among the faults. The checker knows nothing of their messages, so it finds any that is left or comes back.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{AnyRig, Api, Message, until};

const MESSAGES: usize = 20;
/// Each erasure ends every session, and some faults wait for what only an older session does.
const PAUSE: Duration = Duration::from_secs(25);

/// Publishes a few messages, erases them and publishes them again, for as long as `goes_on` says. Returns how often.
pub async fn erase_again_and_again(rig: &AnyRig, api: &Api, goes_on: impl Fn() -> bool) -> usize {
    let post = async |body: Value| -> Option<Value> {
        let response = api.http.post(format!("{}/erasures", api.url)).json(&body).send().await.ok()?;
        response.error_for_status().ok()?.json().await.ok()
    };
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
        // Every other one meets its messages in segments.
        sleep(PAUSE * (count % 2) as u32).await;
        // An answer may be lost after the erasure was accepted.
        until("the erasure to be accepted", async || {
            post(json!({"q": word, "reason": "a fault round", "expected": MESSAGES})).await;
            post(json!({"q": word})).await.is_some_and(|found| found["matched"] == 0)
        })
        .await;
        count += 1;
        for _ in 0..5 {
            rig.publish(&messages).await;
            sleep(if goes_on() { PAUSE / 5 } else { Duration::ZERO }).await;
        }
    }
    count
}
