//! Queries over real splits and segments, against a plain filter and sort of the same rows.

use std::sync::Arc;

use super::{Aggregation, Order, Pattern, SearchResult, Searcher, SearcherContext, SplitQuery};
use crate::{
    ALIAS, Builder, Column, Damage, Erased, Number, ObjectsInMemory, Row, Tag, Text,
    columns::ZONE_ROWS,
    segment::tests::{filter_of, seal},
    tests::{empty, key, pages},
};

const NOW: i64 = 10;
/// One split has several zones, and the last has rows that have expired.
const ENDS: [u32; 4] = [0, 300, 2 * ZONE_ROWS as u32 + 500, 9000];

/// The values are few, so that many rows tie.
fn row(number: u32) -> Row {
    let mut random = fastrand::Rng::with_seed(number.into());
    let (is_system, endpoint) = (number.is_multiple_of(11), ["a", "b"][random.usize(..2)]);
    let mut numbers = [(); Number::OF_RECORDS.len()].map(|()| random.i64(0..50));
    numbers[0] += i64::from(number / 8);
    numbers[6] += if number < ENDS[2] { NOW + 1 } else { 0 };
    Row {
        key: key(number * 7919 % 9001),
        is_system,
        words: format!(
            "w{}  w{} w{} +w{} w1 rare{}  ",
            random.u8(..4),
            random.u8(..4),
            random.u8(..30),
            random.u8(..9),
            number / 3
        ),
        tags: [Tag::Receiver(endpoint)].into_iter().chain(is_system.then_some(Tag::System)).map(Tag::hash).collect(),
        numbers,
        texts: [format!("type{}", random.u8(..5)), format!("id{}", number / 2)],
        labels: Default::default(),
        bytes: 0,
        stored: Default::default(),
    }
}

/// Each of the three runs of rows is a segment if `is_sealed` says so, or else a split.
fn searcher_with(is_sealed: [bool; 3], objects: &Arc<ObjectsInMemory>) -> Searcher {
    let ((_, pages), mut splits, mut segments) = (pages(), Vec::new(), Vec::new());
    for (ends, is_sealed) in ENDS.windows(2).zip(is_sealed) {
        let mut rows: Vec<_> = (ends[0]..ends[1]).map(row).collect();
        if is_sealed {
            rows.sort_by_key(|row| row.key);
            segments.push(Arc::new(seal(rows.into_iter().map(|row| (row, Vec::new())), objects, &pages)));
        } else {
            let mut builder = Builder::new(1 << 20).unwrap();
            rows.into_iter().for_each(|row| builder.add(row).unwrap());
            splits.push(builder.finish(empty(), pages.clone()).unwrap());
        }
    }
    let context = Arc::new(SearcherContext::new(pages, 64 << 20));
    Searcher {
        splits,
        segments,
        filters: Vec::new(),
        context,
        now: NOW,
        erased: Arc::default(),
        judge: None,
        is_cancelled: Box::new(|| false),
    }
}

fn searcher(is_sealed: [bool; 3]) -> Searcher {
    searcher_with(is_sealed, &Arc::default())
}

const MIXES: [[bool; 3]; 3] = [[false; 3], [true, false, true], [true; 3]];

fn any_query(random: &mut fastrand::Rng) -> SplitQuery {
    let word = |random: &mut fastrand::Rng| match random.u8(..8) {
        0 => Pattern { text: format!("rare{}", random.u16(..3100)), open_start: false, open_end: random.bool() },
        1 => Pattern { text: random.u8(..30).to_string(), open_start: true, open_end: random.bool() },
        _ => Pattern { text: format!("w{}", random.u8(..4)), open_start: false, open_end: random.u8(..3) == 0 },
    };
    let phrase = |random: &mut fastrand::Rng| (0..random.u8(1..4)).map(|_| word(random)).collect();
    let numbers = [Number::TimeSent, Number::TimeSent, Number::Status].map(Column::Number);
    let columns = [&numbers[..], &Text::ALL.map(Column::Text)].concat();
    SplitQuery {
        phrases: random.bool().then(|| (0..random.u8(1..3)).map(|_| phrase(random)).collect()),
        tags: Vec::from_iter((random.u8(..3) == 0).then(|| Tag::Receiver("A").hash())),
        message_id: (random.u8(..8) == 0).then(|| (format!("id{}", random.u16(..4500)), random.bool())),
        sent: (random.u8(..3) == 0).then(|| random.i64(0..600)..=random.i64(400..1300)),
        without_system_messages: random.bool(),
        order: Order { column: random.choice(columns).unwrap(), ascending: random.bool() },
        skip: random.choice([0, 0, 70, 2600]).unwrap(),
        limit: random.choice([0, 1, 50, 50]).unwrap(),
        ..SplitQuery::default()
    }
}

fn matches(row: &Row, query: &SplitQuery) -> bool {
    // The tokens at each position. The gap between two values has only an empty one.
    let words: Vec<_> = row.words.split(' ').collect();
    let places: Vec<_> = words.chunk_by(|_, next| next.starts_with(ALIAS)).collect();
    let fits =
        |(pattern, place): (&Pattern, &&[&str])| place.iter().any(|it| pattern.fits(it.trim_start_matches(ALIAS)));
    let has = |phrase: &Vec<Pattern>| places.windows(phrase.len()).any(|run| phrase.iter().zip(run).all(fits));
    row.numbers[6] > NOW
        && query.phrases.as_ref().is_none_or(|phrases| phrases.iter().any(has))
        && query.tags.iter().all(|tag| row.tags.contains(tag))
        && query.message_id.as_ref().is_none_or(|(id, is_wanted)| (row.texts[1] == *id) == *is_wanted)
        && query.sent.as_ref().is_none_or(|sent| sent.contains(&row.numbers[0]))
        && !(query.without_system_messages && row.is_system)
}

fn expected(rows: &[Row], query: &SplitQuery) -> SearchResult {
    let mut found: Vec<_> = rows.iter().filter(|row| matches(row, query)).collect();
    found.sort_by_key(|&row| match query.order.column {
        Column::Number(column) => (row.numbers[column as usize - Number::TimeSent as usize], "", row.key),
        Column::Text(column) => (0, row.texts[usize::from(column == Text::MessageId)].as_str(), row.key),
    });
    if !query.order.ascending {
        found.reverse();
    }
    let keys = found.iter().skip(query.skip).take(query.limit).map(|row| row.key).collect();
    SearchResult { keys, total: found.len() as u64 }
}

#[test]
fn any_page_is_that_of_one_sort_whether_or_not_it_is_cached() {
    let (mut searcher, mut random) = (searcher([false; 3]), fastrand::Rng::with_seed(1));
    let (rows, splits): (Vec<_>, _) = ((0..ENDS[3]).map(row).collect(), searcher.splits.clone());
    for query in std::iter::repeat_with(|| any_query(&mut random)).take(150) {
        // Without the first split, the others face another threshold than when their results were cached.
        for first in [0, 0, 1] {
            searcher.splits = splits[first..].into();
            assert_eq!(searcher.find(&query).unwrap(), expected(&rows[ENDS[first] as usize..], &query), "{query:?}");
        }
    }
}

#[test]
fn an_erased_row_is_in_no_page_and_no_total_even_if_that_was_cached() {
    let (mut random, all) = (fastrand::Rng::with_seed(3), (0..ENDS[3]).map(row));
    // The second run of rows has none.
    let is_erased = |number: u32| number.is_multiple_of(7) && !(ENDS[1]..ENDS[2]).contains(&number);
    let (erased, kept): (Vec<_>, Vec<_>) = (0..).zip(all).partition(|(number, _)| is_erased(*number));
    let kept: Vec<_> = kept.into_iter().map(|(_, row)| row).collect();
    for mix in MIXES {
        let records = erased.iter().map(|(_, row)| (row.numbers[Column::Number(Number::ProcessedAt).index()], row.key));
        let (mut searcher, erased) = (searcher(mix), Arc::new(crate::Erased::new(records)));
        for query in std::iter::repeat_with(|| any_query(&mut random)).take(25).chain([SplitQuery::default()]) {
            searcher.erased = Arc::default();
            searcher.find(&query).unwrap();
            searcher.erased = erased.clone();
            assert_eq!(searcher.find(&query).unwrap(), expected(&kept, &query), "{query:?}");
        }
    }
}

#[test]
fn any_page_is_the_same_when_rows_are_sealed() {
    let (searchers, mut random) = ([MIXES[1], MIXES[2]].map(searcher), fastrand::Rng::with_seed(2));
    let rows: Vec<_> = (0..ENDS[3]).map(row).collect();
    for query in std::iter::repeat_with(|| any_query(&mut random)).take(250) {
        let expected = expected(&rows, &query);
        searchers.iter().for_each(|searcher| assert_eq!(searcher.find(&query).unwrap(), expected, "{query:?}"));
    }
}

#[test]
fn a_histogram_counts_each_match_once() {
    let of_one_endpoint = SplitQuery { tags: vec![Tag::Receiver("b").hash()], ..SplitQuery::default() };
    let without_system = |query: &SplitQuery| SplitQuery { without_system_messages: true, ..query.clone() };
    let queries = [without_system(&SplitQuery::default()), without_system(&of_one_endpoint), of_one_endpoint];
    for (searcher, query) in MIXES.map(searcher).iter().flat_map(|it| queries.iter().map(move |query| (it, query))) {
        // Segments have counted by the last of these already.
        for width in [7, 20] {
            let mut counts = std::collections::BTreeMap::new();
            for row in (0..ENDS[3]).map(row).filter(|row| matches(row, query)) {
                *counts.entry(row.numbers[1] / width).or_default() += 1;
            }
            let buckets = searcher.aggregate(query, &Aggregation { width: Some(width), ..Aggregation::default() });
            assert!(buckets.unwrap().into_iter().map(|(start, bucket)| (start, bucket.count)).eq(counts));
        }
    }
}

#[test]
fn a_tag_is_found_in_splits_and_in_segments() {
    for searcher in MIXES.map(searcher) {
        let tags = [Tag::Receiver("a"), Tag::System, Tag::Receiver("c"), Tag::Sender("a")];
        assert_eq!(tags.map(|tag| searcher.has_any(tag).unwrap()), [true, true, false, false]);
    }
}

#[test]
fn a_segment_whose_index_cannot_be_read_says_so() {
    let objects = Arc::default();
    let searcher = searcher_with([true; 3], &objects);
    objects.0.lock().unwrap().remove(&searcher.segments[1].metadata.object(0)).unwrap();
    let word = Pattern { text: "w1".into(), open_start: false, open_end: false };
    assert!(searcher.find(&SplitQuery { phrases: Some(vec![vec![word]]), ..SplitQuery::default() }).is_err());
    assert_eq!(Vec::from_iter(searcher.segments.iter().map(|it| it.damage())), [None, Some(Damage::Index), None]);
}

#[test]
fn a_wildcard_that_would_take_too_long_is_refused_unless_a_time_range_narrows_it() {
    let mut searcher = searcher([true; 3]);
    Arc::get_mut(&mut searcher.segments[0]).unwrap().metadata.terms = 1 << 30;
    let infix = Pattern { text: "are1".into(), open_start: true, open_end: true };
    let query = SplitQuery { phrases: Some(vec![vec![infix]]), ..SplitQuery::default() };
    assert_eq!(searcher.find(&query).unwrap_err().kind(), std::io::ErrorKind::QuotaExceeded);
    assert!(searcher.find(&SplitQuery { sent: Some(200..=900), ..query }).unwrap().total > 0);
}

#[test]
fn filters_spare_a_search_for_an_id_the_segments_that_lack_it() {
    let (objects, pages) = (Arc::<ObjectsInMemory>::default(), pages().1);
    // The shortest that filters have.
    let id = |number: u32| format!("so{number:05}");
    // Each id is in two neighbouring segments.
    let row = |number: u32| Row {
        words: format!("{}  a {} ", id(number), id(number + 3000)),
        tags: vec![Tag::Conversation(&id(number / 2)).hash()],
        key: key(number),
        ..row(0)
    };
    let sealed = |first: u32| Arc::new(seal((first..first + 3000).map(|it| (row(it), Vec::new())), &objects, &pages));
    let segments: Vec<_> = (0..5).map(|segment| sealed(segment * 3000)).collect();
    let halves = [&segments[..3], &segments[3..]].map(|half| filter_of(half, 0, &objects, &pages));
    let filter = filter_of(&halves, segments[4].id(), &objects, &pages);
    let mut searcher = Searcher { segments, filters: vec![filter], ..searcher([true; 3]) };

    let word = |text| Pattern { text, open_start: false, open_end: false };
    let any_of = |numbers: &[u32]| SplitQuery {
        phrases: Some(numbers.iter().map(|&number| vec![word(id(number))]).collect()),
        ..SplitQuery::default()
    };
    for number in (0..19_000).step_by(97) {
        let expected = u64::from(number < 15_000) + u64::from((3000..18_000).contains(&number));
        assert_eq!(searcher.find(&any_of(&[number])).unwrap().total, expected, "{number}");
    }

    // From here on, to look into the third segment is to fail.
    objects.0.lock().unwrap().retain(|name, _| !name.starts_with(&searcher.segments[2].metadata.name));
    let cold = crate::tests::pages().1;
    searcher.segments[2] = Arc::new(crate::Segment::new(searcher.segments[2].metadata.clone(), objects.clone(), cold));
    let conversation = SplitQuery { tags: vec![Tag::Conversation(&id(7)).hash()], ..SplitQuery::default() };
    let totals =
        [any_of(&[5, 14_000]), conversation, any_of(&[7000])].map(|query| Some(searcher.find(&query).ok()?.total));
    assert_eq!(totals, [Some(3), Some(2), None]);
    objects.0.lock().unwrap().retain(|name, _| !name.starts_with("filter"));
    assert!(searcher.find(&any_of(&[6])).is_err() && searcher.filters[0].damage().is_some());
}

#[test]
fn a_cancelled_query_fails() {
    for mix in MIXES {
        let searcher = Searcher { is_cancelled: Box::new(|| true), ..searcher(mix) };
        let error = searcher.find(&SplitQuery { limit: 1, ..SplitQuery::default() }).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
    }
}

#[test]
fn each_split_is_opened_once_to_find_the_erased_rows_even_if_a_search_for_them_fails() {
    let time_and_key = |row: Row| (row.numbers[1], row.key);
    let mut searcher = Searcher { erased: Erased::new([time_and_key(row(ENDS[0]))]).into(), ..searcher([false; 3]) };
    let ids: Vec<_> = searcher.splits.iter().map(|split| split.id.clone()).collect();
    let absent = |searcher: &Searcher| Vec::from_iter(ids.iter().map(|id| searcher.erased.is_absent_from(id)));
    assert_eq!(absent(&searcher), [false; 3]);

    let header_bytes = std::mem::replace(&mut searcher.splits[2].header_bytes, 1);
    assert!(searcher.holders_of_erased().is_err());
    assert_eq!(absent(&searcher), [false, true, false]);
    searcher.splits[2].header_bytes = header_bytes;
    assert_eq!(searcher.holders_of_erased().unwrap(), [ids[0].clone()].into());
    assert_eq!(absent(&searcher), [false, true, true]);

    // From here on, to open a split is to fail.
    searcher.is_cancelled = Box::new(|| true);
    assert_eq!(searcher.holders_of_erased().unwrap(), [ids[0].clone()].into());
}
