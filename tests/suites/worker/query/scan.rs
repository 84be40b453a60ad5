//! Seeded random queries, facets, histograms and exports, against a plain scan of the same messages.

use std::collections::BTreeMap;

use auditorium_contract::value::{duration, time_span};
use auditorium_tests::{Api, Rig, api::encode, process::test_file, worker::SEAL_SOON};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    ids,
    samples::{self, START, Sample, time},
};

const COUNT: usize = 900;
const FIELDS: [&str; 5] = ["type", "endpoint", "sender", "host", "intent"];

#[tokio::test]
async fn young_and_sealed_messages_agree_with_a_scan() {
    let (rig, mut random) = (Rig::new().await, Rng::with_seed(1));
    let samples: Vec<_> = (0..COUNT).map(|number| Sample::new(number, &mut random)).collect();
    let (earlier, later): (Vec<_>, Vec<_>) = samples.iter().map(Sample::message).partition(|_| random.bool());
    let mut sealer = rig.worker(&[SEAL_SOON]).await;
    rig.queue.publish(&earlier).await;
    sealer.api.wait_for(earlier.len()).await;
    rig.sealed().await;
    sealer.stop().await;
    let mut worker = rig.worker(&[]).await;
    rig.queue.publish(&later).await;
    worker.api.wait_for(COUNT).await;
    assert!(ask(60, &worker.api, &samples, &mut random).await > 40);

    // The young ones are sealed under the queries that read their records.
    worker.stop().await;
    let sealer = rig.worker(&[SEAL_SOON]).await;
    let asking = async {
        loop {
            ask(1, &sealer.api, &samples, &mut random).await;
        }
    };
    tokio::select! { () = rig.sealed() => {}, () = asking => {} }
}

#[tokio::test]
async fn a_store_of_format_1_agrees_with_a_scan() {
    let (rig, mut random) = (Rig::new().await, Rng::with_seed(2));
    let samples: Vec<_> = (0..COUNT).map(|number| Sample::new(number, &mut random)).collect();
    let worker = rig.worker(&[("StorageFormat", "1")]).await;
    rig.queue.publish(samples.iter().map(Sample::message)).await;
    worker.api.wait_for(COUNT).await;
    assert!(ask(40, &worker.api, &samples, &mut random).await > 25);
}

/// These splits and segments have no summaries, so types and hosts have to be read from the records.
#[tokio::test]
async fn an_index_without_summaries_agrees_with_its_own_list() {
    for format in [1, 2] {
        let rig = Rig::new().await.with_blobs().await;
        rig.restore(&test_file(&format!("data/compatibility/format-{format}/worker.archive"))).await;
        let worker = rig.worker(&[]).await;
        let rows = worker.api.all().await.rows;
        for (field, pointer) in [("type", "/message_type"), ("host", "/receiving_endpoint/host")] {
            let values = groups(rows.iter().filter_map(|row| row.pointer(pointer)?.as_str()), 100);
            let facets = worker.api.json(&format!("/query/facets?q=system:*&limit=100&field={field}")).await;
            assert!(facets["values"] == values && values[1].is_object(), "{facets}");
            for group in values.as_array().unwrap() {
                let query = encode(&format!("system:* {field}:{}", group["value"]));
                assert_eq!(worker.api.json(&format!("/query?q={query}")).await["total"], group["count"], "{query}");
            }
        }
    }
}

fn value<'a>(sample: &'a Sample, field: &str) -> Option<&'a str> {
    match field {
        "type" => sample.types.first().copied(),
        "endpoint" => Some(sample.endpoint),
        "sender" => Some(sample.sender),
        "host" => Some(&sample.host),
        _ => Some(sample.intent),
    }
}

/// The largest groups, each under the first of its spellings.
fn groups<'a>(values: impl Iterator<Item = &'a str>, limit: usize) -> Value {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    values.for_each(|value| by_name.entry(value.to_lowercase()).or_default().push(value));
    let mut groups = Vec::from_iter(by_name.values().map(|all| (-(all.len() as i64), *all.iter().min().unwrap())));
    groups.sort_unstable();
    groups.iter().take(limit).map(|(count, value)| json!({"value": value, "count": -count})).collect()
}

fn facets(samples: &[&Sample], field: &str, limit: usize) -> (Value, u64) {
    let groups = groups(samples.iter().filter_map(|sample| value(sample, field)), limit);
    let listed: u64 = groups.as_array().unwrap().iter().map(|group| group["count"].as_u64().unwrap()).sum();
    (groups, samples.len() as u64 - listed)
}

/// Returns how many of the queries had a match.
async fn ask(queries: usize, api: &Api, samples: &[Sample], random: &mut Rng) -> usize {
    let mut answered = 0;
    for _ in 0..queries {
        let (text, meaning) = if random.u8(..10) == 0 {
            (String::new(), Box::new(|_: &Sample| true) as _)
        } else {
            samples::query(random, 0, 2)
        };
        let from = random.bool().then(|| START + random.i64(-9000..500_000));
        let to = (random.u8(..3) == 0).then(|| from.unwrap_or(START) + random.i64(0..700_000));
        let is_wanted = |it: &&Sample| {
            meaning(it)
                && (!it.is_system || text.contains("system:"))
                && (from.unwrap_or(0)..=to.unwrap_or(i64::MAX)).contains(&it.processed)
        };
        let expected: Vec<_> = samples.iter().rev().filter(is_wanted).collect();
        let [from, to] = [from, to].map(|millis| millis.map(time).unwrap_or_default());
        let selection = format!("q={}&from={from}&to={to}", encode(&text));
        check_pages(api, &selection, &expected, random).await;
        check_histogram(api, &selection, &expected, random).await;

        let (field, limit) = (random.choice(FIELDS).unwrap(), random.usize(1..8));
        let (values, others) = facets(&expected, field, limit);
        let found = api.json(&format!("/query/facets?{selection}&field={field}&limit={limit}")).await;
        assert_eq!(found, json!({"values": values, "others": others}), "{text} by {field}");

        let exported = api.get(&format!("/query/export?{selection}&columns=id")).await.text().await.unwrap();
        assert!(
            exported.lines().eq(expected.iter().map(|it| json!({"id": it.id}).to_string())),
            "the export of {text}"
        );
        answered += usize::from(!expected.is_empty());
    }
    answered
}

async fn check_pages(api: &Api, selection: &str, expected: &[&Sample], random: &mut Rng) {
    let (size, is_ascending, mut after) = (random.usize(1..30), random.bool(), String::new());
    let mut wanted = Vec::from_iter(expected.iter().map(|sample| sample.id.as_str()));
    if is_ascending {
        wanted.reverse();
    }
    for start in [0, size] {
        let direction = if is_ascending { "asc" } else { "desc" };
        let page = api.json(&format!("/query?{selection}&page_size={size}&direction={direction}&after={after}")).await;
        let on_page = wanted[start..wanted.len().min(start + size)].to_vec();
        assert_eq!((&page["total"], ids(&page)), (&json!(wanted.len()), on_page), "{selection}");
        assert_eq!(page["next"].is_null(), wanted.len() <= start + size, "{selection}");
        let Some(next) = page["next"].as_str() else { return };
        after = next.into();
    }
}

async fn check_histogram(api: &Api, selection: &str, expected: &[&Sample], random: &mut Rng) {
    let (field, interval) = (random.choice(FIELDS).unwrap(), random.choice(["", "1m", "7m"]).unwrap());
    let path = format!("/query/histogram?{selection}&by={field}&duration=processing_time&interval={interval}");
    let histogram = api.json(&path).await;
    let width = duration(histogram["interval"].as_str().unwrap()).unwrap().as_millis() as i64;
    let mut counted = 0;
    for bucket in histogram["buckets"].as_array().unwrap() {
        let start = bucket["start"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let mut inside =
            Vec::from_iter(expected.iter().copied().filter(|it| (start..start + width).contains(&it.processed)));
        let (groups, others) = facets(&inside, field, 10);
        assert_eq!(
            [&bucket["count"], &bucket["groups"], &bucket["others"]],
            [&json!(inside.len()), &groups, &json!(others)],
            "{path}"
        );
        inside.sort_by_key(|sample| sample.handling);
        for percent in [50, 95, 99] {
            let exact = inside.get((inside.len() * percent).div_ceil(100).wrapping_sub(1)).map(|it| it.handling as f64);
            let near =
                bucket[format!("p{percent}")].as_str().map(|text| time_span(text).unwrap().as_secs_f64() * 1000.0);
            let is_near = exact.zip(near).map_or(exact == near, |(exact, near)| (near - exact).abs() <= exact * 0.02);
            assert!(is_near, "{path}: p{percent} is {near:?}, and not {exact:?}");
        }
        counted += inside.len();
    }
    assert_eq!(counted, expected.len(), "{path}");
}
