//! The routes about endpoints.

use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Answer, Call, answer};
use crate::message::time::Ticks;

const DAYS: i64 = 30;

/// The messages that an endpoint processed on one day.
#[derive(Serialize, JsonSchema)]
pub struct AuditCount {
    utc_date: Ticks,
    count: u64,
}

pub async fn audit_count(call: &Call) -> Answer {
    let (engine, endpoint, today) =
        (&call.storage()?.engine, call.path_value("endpoint").unwrap_or(""), Ticks::now().day());
    let mut counts = engine.daily_counts(endpoint, today + 1 - DAYS..=today, call.deadline).await?;
    if counts.is_empty() && engine.only_sends(endpoint, call.deadline).await? {
        counts.insert(today, 0);
    }
    let counts: Vec<_> = counts
        .into_iter()
        .map(|(day, count)| AuditCount { utc_date: Ticks::new(day * Ticks::PER_DAY), count })
        .collect();
    Ok((answer::total_count(0), answer::json(&counts)).into_response())
}

/// Older primaries ask; endpoints reach them by message.
pub async fn known(_: &Call) -> Answer {
    Ok((answer::total_count(0), answer::json(&[(); 0])).into_response())
}
