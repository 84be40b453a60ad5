//! What is stored, for `/api/storage` and the Status screen.

use std::{collections::BTreeMap, time::Duration};

use auditorium_contract::{retention::show_rules, value::show_duration};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{
    call::Call,
    handlers::erasures::State,
    querying::{self, histogram::outermost},
    refusal::Refusal,
};
use crate::{
    message::time::{Ticks, TimeSpan},
    monitor::{
        Fault,
        metrics::{reading, readings},
    },
    search::{Aggregation, Query, groups, labels::Label, language::Expression},
    store::collection::MESSAGES,
};

const MOST_TYPES: usize = 100;
/// A younger store is mostly the empty files of its collections.
const LEAST_AGE: Duration = Duration::from_mins(10);

/// What is stored.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Storage")]
pub struct Stored {
    /// The storage format.
    pub format: i32,
    pub messages: u64,
    /// How many of them are still documents.
    pub unsealed_messages: u64,
    /// When the oldest was processed.
    pub oldest: Option<Ticks>,
    /// The size of all places together.
    pub bytes: u64,
    /// The size of the `database`, and of the `archive` and the `bodies` outside it. One that is not known is left out.
    pub places: BTreeMap<String, u64>,
    /// What `bytes` will come to at the recent rate, if there is no cap. It is null until that can be told.
    pub expected_bytes: Option<u64>,
    /// The cap.
    pub max_bytes: Option<u64>,
    /// Whether the cap, and not the retention, decides what is kept.
    pub capped: bool,
    /// For how long a new message is kept, unless a rule matches it.
    pub retention: String,
    pub retention_rules: Value,
    /// Whether messages may be stored that were given another retention.
    pub retention_outdated: bool,
    /// The last time that a retention was applied.
    pub retention_applied: Option<Applied>,
    /// The types that take the most room, if the search engine knows.
    pub types: Vec<StoredType>,
    /// Why it does not.
    #[serde(skip)]
    pub without_types: Option<Refusal>,
}

/// An application of the retention.
#[derive(Serialize, JsonSchema)]
pub struct Applied {
    pub state: State,
    /// How many messages it deletes.
    pub matched: i64,
    pub by: String,
    pub accepted_at: Ticks,
}

/// The messages of one type.
#[derive(Serialize, JsonSchema)]
pub struct StoredType {
    #[serde(rename = "type")]
    pub name: String,
    pub messages: u64,
    /// Their headers and bodies, before compression.
    pub bytes: u64,
}

impl Stored {
    /// Also gives what its counts miss.
    pub async fn read(call: &Call) -> Result<(Self, Option<Fault>), Refusal> {
        let (storage, all) = (call.storage()?, querying::matching(call, Expression::All(Vec::new())));
        let (page, oldest, store) = (call.find(&all).await?, outermost(call, &all, true).await?, &storage.store);
        // Some servers do not tell.
        let _ = store.measure_size().await;
        let (metrics, retention) = (&call.api.monitor.metrics, &storage.retention);
        let places: BTreeMap<_, _> =
            readings(&metrics.storage_bytes).into_iter().map(|(place, bytes)| (place, bytes.unsigned_abs())).collect();
        let bytes = places.values().sum();
        let age = oldest.map(|oldest| (Ticks::now() - oldest).0).filter(|age| *age > TimeSpan::from(LEAST_AGE).0);
        let by_age =
            age.map(|age| (bytes as f64 * (TimeSpan::from(retention.usual).0 as f64 / age as f64).max(1.0)) as u64);
        let applied = store.last_application().await?.map(|it| Applied {
            state: State::of(&it),
            matched: it.matched,
            accepted_at: Ticks::new(it.accepted_at),
            by: it.by,
        });
        let (types, without_types) =
            types(call, &all).await.map_or_else(|refusal| (Vec::new(), Some(refusal)), |types| (types, None));
        let stored = Self {
            format: store.format(),
            messages: page.total,
            unsealed_messages: store.attempt(store.raw(MESSAGES).estimated_document_count()).await?.min(page.total),
            oldest,
            bytes,
            places,
            expected_bytes: reading(&metrics.storage_expected_bytes).map(i64::unsigned_abs).or(by_age),
            max_bytes: reading(&metrics.storage_cap_bytes).map(i64::unsigned_abs),
            capped: metrics.storage_capped.get() > 0,
            retention: show_duration(retention.usual),
            retention_rules: show_rules(&retention.rules),
            retention_outdated: storage.show_retention().await?,
            retention_applied: applied,
            types,
            without_types,
        };
        Ok((stored, querying::gap(call, page.gap)))
    }
}

async fn types(call: &Call, all: &Query) -> Result<Vec<StoredType>, Refusal> {
    let by_type = Aggregation { labels: vec![Label::Type], ..Aggregation::default() };
    let counts = groups::of(querying::count(call, all, &by_type, 1).await?.buckets.values(), Label::Type);
    let counts: BTreeMap<_, _> = counts.into_iter().map(|group| (group.value.to_lowercase(), group.count)).collect();
    let sizes = groups::largest_first(Label::Type, call.storage()?.engine.bytes_by_type(call.deadline).await?.iter());
    let with_count = |size: groups::Group| {
        Some(StoredType { messages: *counts.get(&size.value.to_lowercase())?, name: size.value, bytes: size.count })
    };
    Ok(sizes.into_iter().filter_map(with_count).take(MOST_TYPES).collect())
}
