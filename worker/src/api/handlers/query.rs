//! The routes under `/api/query`.

use auditorium_contract::value::show_duration;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Answer, Call, Refusal, answer, lists::Message};
use crate::{
    api::{
        array::{Array, unwritable},
        call::DEFAULT_PAGE_SIZE,
        querying::{self, Selection, histogram::Histogram, paging},
        records,
    },
    message::time::{Ticks, TimeSpan},
    search::{
        Aggregation, Bucket,
        groups::{self, Group},
    },
};

pub const USUAL_VALUES: usize = 10;
pub const MOST_VALUES: usize = 1000;
const AFTER_MESSAGES: &str = "]}";

/// One page of matches.
#[derive(Serialize, JsonSchema)]
pub struct QueryPage {
    /// How many messages match, on all pages together.
    total: u64,
    /// The `after` of the next page, or null on the last.
    next: Option<String>,
    #[schemars(with = "Vec<Message>")]
    messages: [(); 0],
}

/// Matches over time.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Histogram")]
pub struct HistogramAnswer {
    /// The length of each bucket, such as `5m`.
    interval: String,
    buckets: Vec<HistogramBucket>,
}

/// The matches that were processed in one interval.
#[derive(Serialize, JsonSchema)]
struct HistogramBucket {
    start: Ticks,
    count: u64,
    /// With `by`, its ten largest groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<Group>>,
    /// With `by`, how many are in none of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    others: Option<u64>,
    /// With `duration`, its median, if there is a match.
    #[serde(skip_serializing_if = "Option::is_none")]
    p50: Option<TimeSpan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    p95: Option<TimeSpan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    p99: Option<TimeSpan>,
}

/// The most frequent values of a field.
#[derive(Serialize, JsonSchema)]
pub struct Facets {
    values: Vec<Group>,
    /// How many matches have another value, or none.
    others: u64,
}

impl Facets {
    fn of(mut values: Vec<Group>, limit: usize, total: u64) -> Self {
        values.truncate(limit);
        Self { others: total.saturating_sub(values.iter().map(|group| group.count).sum()), values }
    }
}

pub async fn page(call: &Call) -> Answer {
    let paging::Found { keys, total, next, gap } =
        paging::page(call, call.page_size("page_size")?.unwrap_or(DEFAULT_PAGE_SIZE)).await?;
    let empty = serde_json::to_string(&QueryPage { total, next, messages: [] }).map_err(unwritable)?;
    let (before, elements) = (empty.trim_end_matches(AFTER_MESSAGES).into(), records::read(call, &keys).await?);
    Ok((answer::incomplete(gap), Array { before, elements, after: AFTER_MESSAGES }.answer(total).await?)
        .into_response())
}

pub async fn histogram(call: &Call) -> Answer {
    let Histogram { interval, buckets, by, gap, .. } = querying::histogram::histogram(call).await?;
    let bucket = |(start, bucket): (Ticks, Bucket)| {
        let facets = by.map(|label| Facets::of(groups::of([&bucket], label), USUAL_VALUES, bucket.count));
        let (groups, others) = facets.map(|it| (it.values, it.others)).unzip();
        let [p50, p95, p99] = [50, 95, 99].map(|percent| bucket.durations.percentile(percent).map(TimeSpan));
        HistogramBucket { start, count: bucket.count, groups, others, p50, p95, p99 }
    };
    let histogram =
        HistogramAnswer { interval: show_duration(interval), buckets: buckets.into_iter().map(bucket).collect() };
    Ok((answer::incomplete(gap), answer::json(&histogram)).into_response())
}

pub async fn facets(call: &Call) -> Answer {
    let missing = || Refusal::BadRequest("say which field with field=type, endpoint, sender, host or intent".into());
    let (query, label) = (Selection::of(call)?.query, querying::facet(call, "field")?.ok_or_else(missing)?);
    let limit = call.at_most("limit", MOST_VALUES)?.unwrap_or(USUAL_VALUES);
    let counted =
        querying::count(call, &query, &Aggregation { labels: vec![label], ..Aggregation::default() }, 1).await?;
    let total = counted.buckets.values().map(|bucket| bucket.count).sum();
    let facets = Facets::of(groups::of(counted.buckets.values(), label), limit, total);
    Ok((answer::incomplete(counted.gap), answer::json(&facets)).into_response())
}
