//! Filters and aggregations over splits and segments of several stripes, against a plain scan of the same rows.

use std::{
    collections::BTreeMap,
    io,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use fastrand::Rng;

use super::{Aggregation, Bucket, Filter, Judge, Order, Pattern, Searcher, SearcherContext, SplitQuery};
use crate::{
    Builder, Column, Key, Label, Labels, Number, ObjectsInMemory, Pages, Row, Segment, Sketch, SplitMetadata, Tag,
    merge,
    segment::tests::seal,
    summary::{DURATIONS, STRIPE_ROWS},
    tests::{empty, key, pages},
};

const NOW: i64 = 10;
const LABELS: [Label; 5] = [Label::Type, Label::Endpoint, Label::Sender, Label::Host, Label::Intent];
const STRIPE: u32 = STRIPE_ROWS as u32;
/// Two splits that are merged, and a segment.
const LARGE: [Range<u32>; 3] = [0..STRIPE + 900, STRIPE + 900..2 * STRIPE + 50, 2 * STRIPE + 50..4 * STRIPE + 700];
/// Their senders are too many for a summary, and some of their rows have expired.
const ODD: Range<u32> = 4 * STRIPE + 700..4 * STRIPE + 1900;

fn row(number: u32) -> Row {
    let (mut random, is_system) = (Rng::with_seed(number.into()), number.is_multiple_of(13));
    let mut numbers = [(); Number::OF_RECORDS.len()].map(|()| random.i64(-5..5000));
    numbers[1] = i64::from(number) + random.i64(0..40);
    numbers[6] = if ODD.contains(&number) { random.i64(0..30) } else { NOW + 1 };
    let mut labels = [6, 3, 4, 300, 2, 5].map(|values| random.u16(..values).to_string());
    if ODD.contains(&number) {
        labels[Label::Sender as usize] = format!("{number:02000}");
    }
    let (words, tags) = (format!("w{} ", random.u8(..5)), Vec::from_iter(is_system.then(|| Tag::System.hash())));
    Row {
        key: key(number),
        is_system,
        words,
        tags,
        numbers,
        texts: Default::default(),
        labels,
        bytes: 3,
        stored: Default::default(),
    }
}

fn number_of(key: &Key) -> u32 {
    u32::from_be_bytes(*key.first_chunk().unwrap())
}

/// Test `n` is passed by a value that ends in `n` or a higher digit, and by a record whose number `n + 2` divides.
struct Plain {
    most_records: u64,
    read: AtomicU64,
}

impl Judge for Plain {
    fn accepts(&self, test: usize, value: &str) -> bool {
        value[value.len() - 1..].parse::<usize>().unwrap() >= test
    }

    fn passing(&self, test: usize, keys: &[Key]) -> io::Result<Vec<Key>> {
        self.read.fetch_add(keys.len() as u64, Relaxed);
        Ok(keys.iter().rev().copied().filter(|key| number_of(key).is_multiple_of(test as u32 + 2)).collect())
    }

    fn labels(&self, keys: &[Key]) -> io::Result<Vec<(Key, Labels)>> {
        assert!(keys.iter().all(|key| ODD.contains(&number_of(key))), "a summary has these");
        Ok(keys.iter().map(|key| (*key, row(number_of(key)).labels)).collect())
    }

    fn most_records(&self) -> u64 {
        self.most_records
    }
}

fn split(numbers: Range<u32>, pages: &Arc<Pages>) -> SplitMetadata {
    let mut builder = Builder::new(1 << 20).unwrap();
    numbers.for_each(|number| builder.add(row(number)).unwrap());
    builder.finish(empty(), pages.clone()).unwrap()
}

fn searcher(most_records: u64) -> (Searcher, Arc<Plain>) {
    let (pages, objects, [first, second, sealed]) = (pages().1, Arc::default(), LARGE);
    let middle = ODD.start + ODD.len() as u32 / 2;
    let merged = merge(&[split(first, &pages), split(second, &pages)], empty(), &pages).unwrap();
    let segments = [sealed, middle..ODD.end].map(|rows| seal(rows.map(|it| (row(it), Vec::new())), &objects, &pages));
    let judge = Arc::new(Plain { most_records, read: 0.into() });
    let searcher = Searcher {
        splits: vec![merged, split(ODD.start..middle, &pages)],
        segments: segments.map(Arc::new).into(),
        filters: Vec::new(),
        context: Arc::new(SearcherContext::new(pages, 64 << 20)),
        now: NOW,
        erased: Arc::default(),
        judge: Some(judge.clone()),
        is_cancelled: Box::new(|| false),
    };
    (searcher, judge)
}

fn word(number: u8) -> Filter {
    Filter::Phrases(vec![vec![Pattern { text: format!("w{number}"), open_start: false, open_end: false }]])
}

/// With `only`, that label alone decides it.
fn any_filter(random: &mut Rng, depth: u8, only: Option<Label>) -> Filter {
    let parts = |random: &mut Rng| Vec::from_iter((0..2).map(|_| any_filter(random, depth - 1, only)));
    match random.u8(if depth == 0 { 3 } else { 0 }..7) {
        0 => Filter::all(parts(random)),
        1 => Filter::any(parts(random)),
        2 => Filter::Not(any_filter(random, depth - 1, only).into()),
        3 if only.is_none() => word(random.u8(..6)),
        4 if only.is_none() => Filter::Within(Number::CriticalTime, random.i64(-9..3000)..=random.i64(2000..6000)),
        5 if only.is_none() => Filter::Check(random.usize(..3)),
        _ => Filter::Label(only.unwrap_or_else(|| random.choice(LABELS).unwrap()), random.usize(..4)),
    }
}

fn holds(filter: &Filter, row: &Row, judge: &Plain) -> bool {
    match filter {
        Filter::All(parts) => parts.iter().all(|part| holds(part, row, judge)),
        Filter::Any(parts) => parts.iter().any(|part| holds(part, row, judge)),
        Filter::Not(inner) => !holds(inner, row, judge),
        Filter::Phrases(phrases) => row.words.trim() == phrases[0][0].text,
        Filter::Tag(tag) => row.tags.contains(tag),
        Filter::Within(column, range) => range.contains(&row.numbers[Column::Number(*column).index()]),
        Filter::Label(label, test) => judge.accepts(*test, &row.labels[*label as usize]),
        Filter::Check(test) => number_of(&row.key).is_multiple_of(*test as u32 + 2),
    }
}

fn any_query(random: &mut Rng) -> SplitQuery {
    let only = random.choice(LABELS).filter(|_| random.bool());
    SplitQuery {
        filter: (random.u8(..4) > 0).then(|| any_filter(random, 2, only)),
        processed: (random.u8(..3) == 0).then(|| random.i64(-9000..40_000)..=random.i64(30_000..80_000)),
        without_system_messages: random.u8(..5) > 0,
        order: Order { column: Column::Number(Number::ProcessedAt), ascending: random.bool() },
        limit: 20,
        ..SplitQuery::default()
    }
}

fn scan<'a>(rows: &'a [Row], query: &SplitQuery, judge: &Plain) -> Vec<&'a Row> {
    let matches = |row: &&Row| {
        row.numbers[6] > NOW
            && !(query.without_system_messages && row.is_system)
            && query.processed.as_ref().is_none_or(|range| range.contains(&row.numbers[1]))
            && query.filter.as_ref().is_none_or(|filter| holds(filter, row, judge))
    };
    rows.iter().filter(matches).collect()
}

fn counted(rows: &[&Row], aggregation: &Aggregation) -> BTreeMap<i64, Bucket> {
    let mut buckets = BTreeMap::<_, Bucket>::new();
    for row in rows {
        let bucket = buckets.entry(row.numbers[1] / aggregation.width.unwrap_or(i64::MAX)).or_default();
        bucket.count += 1;
        for &label in &aggregation.labels {
            *bucket.groups.entry(label).or_default().entry(row.labels[label as usize].clone()).or_default() += 1;
        }
        let duration = aggregation.duration.map(|column| row.numbers[Column::Number(column).index()]);
        duration.inspect(|&duration| bucket.durations.add(Sketch::class_of(duration), 1));
    }
    buckets
}

#[test]
fn pages_and_counts_of_any_filter_are_those_of_a_scan() {
    let ((searcher, judge), mut random) = (searcher(u64::MAX), Rng::with_seed(3));
    let rows: Vec<_> = (0..ODD.end).map(row).collect();
    for _ in 0..90 {
        let query = any_query(&mut random);
        let mut expected = scan(&rows, &query, &judge);
        let aggregation = Aggregation {
            width: random.choice([None, None, Some(700), Some(25_000), Some(100_000)]).unwrap(),
            labels: LABELS.into_iter().filter(|_| random.u8(..3) == 0).collect(),
            duration: random.choice(DURATIONS).filter(|_| random.u8(..3) == 0),
        };
        let buckets = searcher.aggregate(&query, &aggregation).unwrap();
        assert!(buckets == counted(&expected, &aggregation), "{query:?} {aggregation:?}");

        expected.sort_by_key(|row| (row.numbers[1], row.key));
        if !query.order.ascending {
            expected.reverse();
        }
        let skip = random.usize(..=expected.len());
        let before = searcher.find_positions(&SplitQuery { skip: skip.saturating_sub(1), ..query.clone() }).unwrap().0;
        let (after, without_total) = (before.first().cloned().filter(|_| skip > 0), random.bool());
        let (page, total) = searcher.find_positions(&SplitQuery { after, without_total, ..query.clone() }).unwrap();
        assert!(page.iter().map(|it| it.key).eq(expected.iter().skip(skip).take(20).map(|row| row.key)), "{query:?}");
        assert!(without_total || total == expected.len() as u64, "{query:?}");

        if let Some(filter) = query.filter.as_ref().map(Filter::without_checks) {
            assert!(!filter.has_checks() && expected.iter().all(|row| holds(&filter, row, &judge)));
        }
    }
    // The records without a summary are left out.
    assert_eq!(searcher.bytes_by_type().unwrap().values().sum::<u64>(), 3 * u64::from(ODD.start));
}

#[test]
fn only_a_segment_that_lies_within_one_period_is_counted_without_a_read() {
    let (mut searcher, judge) = searcher(0);
    let lost = Segment::new(searcher.segments[0].metadata.clone(), Arc::new(ObjectsInMemory::default()), pages().1);
    (searcher.splits, searcher.segments) = (Vec::new(), vec![Arc::new(lost)]);
    let rows: Vec<_> = LARGE[2].clone().map(row).collect();
    let [long, short] = [100_000, 50_000].map(|width| Aggregation { width: Some(width), ..Aggregation::default() });
    for without_system_messages in [false, true] {
        let query = SplitQuery { without_system_messages, ..SplitQuery::default() };
        assert_eq!(searcher.aggregate(&query, &long).unwrap(), counted(&scan(&rows, &query, &judge), &long));
        assert_eq!(searcher.aggregate(&query, &short).unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}

#[test]
fn a_query_that_would_read_too_many_records_is_refused_before_it_reads_any() {
    let (searcher, judge) = searcher(20_000);
    let of = |filter| SplitQuery { filter: Some(filter), limit: 1, ..SplitQuery::default() };
    let refusal = searcher.find(&of(Filter::Check(0))).unwrap_err();
    assert_eq!((refusal.kind(), judge.read.load(Relaxed)), (io::ErrorKind::QuotaExceeded, 0));
    let not = |test| Filter::Not(Filter::Check(test).into());
    for twice in [Filter::all([not(0), not(1)]), Filter::any([Filter::Check(0), Filter::Check(1)])] {
        assert!(searcher.find(&of(Filter::all([word(1), twice]))).is_err() && judge.read.load(Relaxed) == 0);
    }
    // However it is written, the word narrows the records first.
    assert!(searcher.find(&of(Filter::all([Filter::Check(0), word(1)]))).unwrap().total > 5000);
    assert!(judge.read.load(Relaxed) < 20_000);
}
