//! The format, from rows to pages and back.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use tantivy::{DocSet, TERMINATED, Term, schema::IndexRecordOption};

use crate::{
    build::Builder,
    columns::{self, KEYS_FILE, Key, Number, Text, ZONE_ROWS},
    file::{Cursor, File},
    merge::merge,
    metadata::SplitMetadata,
    open::OpenSplit,
    page_store::{PageStore, PagesInMemory, StoredPage},
    pages::{PAGE, Pages},
    schema::{Row, WORDS},
    upload::Upload,
};

pub fn pages() -> (Arc<PagesInMemory>, Arc<Pages>) {
    let store = Arc::new(PagesInMemory::default());
    (store.clone(), Arc::new(Pages::new(store, 1 << 20, drop)))
}

pub fn empty() -> SplitMetadata {
    SplitMetadata::empty("s", 1)
}

pub fn key(number: u32) -> Key {
    let mut key = Key::default();
    key[..4].copy_from_slice(&number.to_be_bytes());
    key
}

/// Column `c` holds `10 × number + c`. Every thousandth row has the word `round`, and is a system message.
fn build(numbers: std::ops::Range<u32>, pages: &Arc<Pages>) -> SplitMetadata {
    let mut builder = Builder::new(1 << 20).unwrap();
    for number in numbers {
        let is_round = number % 1000 == 0;
        let row = Row {
            key: key(number),
            is_system: is_round,
            words: if is_round { "round " } else { "odd " }.into(),
            tags: Vec::new(),
            numbers: std::array::from_fn(|column| i64::from(number) * 10 + column as i64),
            texts: ["é".repeat(number as usize % 3), format!("id-{number}")],
            labels: Default::default(),
            bytes: 0,
            stored: Default::default(),
        };
        builder.add(row).unwrap();
    }
    builder.finish(empty(), pages.clone()).unwrap()
}

/// The split holds what `build` makes of the numbers from 0 to `rows`.
fn assert_holds(split: &SplitMetadata, rows: u32, pages: &Arc<Pages>) {
    let (open, last) = (OpenSplit::open(split, pages).unwrap(), i64::from(rows - 1) * 10);
    assert_eq!((split.rows, split.sent, split.expiry), (rows as usize, [0, last], [6, last + 6]));
    let all: Vec<_> = (0..rows).collect();
    assert_eq!(columns::keys(open.files.file(KEYS_FILE).unwrap(), &all).unwrap(), Vec::from_iter((0..rows).map(key)));
    for (index, column) in (0..).zip(Number::OF_RECORDS) {
        let mut cursor = open.files.cursor(column as u8).unwrap();
        let value = |row: &u32| i64::from(*row) * 10 + index;
        assert!(all.iter().all(|row| columns::number(&mut cursor, *row).unwrap() == value(row)));
        let zones = all.chunks(ZONE_ROWS).map(|zone| [value(&zone[0]), value(&zone[zone.len() - 1])]);
        assert_eq!(open.files.zones.of(column), zones.collect::<Vec<_>>());
    }
    for (index, column) in Text::ALL.into_iter().enumerate() {
        let [mut texts, mut ends] = [0, 1].map(|file| open.files.cursor(column as u8 + file).unwrap());
        for row in (0..rows).rev() {
            let expected = &["é".repeat(row as usize % 3), format!("id-{row}")][index];
            assert_eq!(columns::text(&mut texts, &mut ends, row).unwrap(), expected.as_bytes());
        }
    }
    let round = Term::from_field_text(WORDS, "round");
    let mut postings = open.words.read_postings(&round, IndexRecordOption::Basic).unwrap().unwrap();
    let first = Some(postings.doc());
    let found =
        Vec::from_iter(std::iter::successors(first, |_| Some(postings.advance()).filter(|&it| it != TERMINATED)));
    assert_eq!((split.system_rows, found), (rows.div_ceil(1000) as usize, (0..rows).step_by(1000).collect()));
}

#[test]
fn rows_read_back_on_either_side_of_a_page_boundary() {
    let (_, pages) = pages();
    for rows in [1, ZONE_ROWS as u32, ZONE_ROWS as u32 + 1] {
        assert_holds(&build(0..rows, &pages), rows, &pages);
    }
}

#[test]
fn a_merge_holds_the_rows_of_its_parts_in_order() {
    let (_, pages) = pages();
    let parts = [0..1, 1..3000, 3000..5001].map(|numbers| build(numbers, &pages));
    assert_holds(&merge(&parts, empty(), &pages).unwrap(), 5001, &pages);
}

/// Counts the requests that read.
#[derive(Default)]
struct CountingStore(PagesInMemory, AtomicUsize);

impl PageStore for CountingStore {
    fn begin(&self, split: &str, last_expiry: i64) -> io::Result<()> {
        self.0.begin(split, last_expiry)
    }

    fn insert(&self, pages: Vec<StoredPage>, last_expiry: i64) -> io::Result<()> {
        self.0.insert(pages, last_expiry)
    }

    fn fetch(&self, ids: Vec<String>) -> io::Result<Vec<StoredPage>> {
        self.1.fetch_add(1, Relaxed);
        self.0.fetch(ids)
    }
}

#[test]
fn a_merge_reads_a_small_part_in_few_requests() {
    let store = Arc::new(CountingStore::default());
    let pages = Arc::new(Pages::new(store.clone(), 1 << 20, drop));
    let parts = [0..500, 500..1000].map(|numbers| build(numbers, &pages));
    let merged = merge(&parts, empty(), &pages).unwrap();
    // The header, the columns, and each of tantivy's four files.
    assert!(store.1.load(Relaxed) <= parts.len() * 6, "{:?}", store.1);
    assert_holds(&merged, 1000, &pages);
}

#[test]
fn any_part_of_a_file_reads_back_however_it_was_written() {
    let ((_, pages), mut random) = (pages(), fastrand::Rng::with_seed(1));
    let bytes: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(35 * PAGE + 7).collect();
    let upload = Upload::begin(pages.clone(), "s", 0).unwrap();
    bytes.chunks(PAGE + 1000).for_each(|part| upload.append(2, part).unwrap());
    upload.finish().unwrap();
    assert_eq!(upload.lengths(), [0, 0, bytes.len()]);

    let file = File { pages, split: "s".into(), number: 2, length: bytes.len(), keeps: true, content: None };
    let mut cursor = Cursor::new(file.clone());
    let edges = [0, 1, PAGE - 1, PAGE, PAGE + 1, 3 * PAGE, 33 * PAGE + 1, bytes.len()];
    for range in edges.iter().flat_map(|&start| edges.map(|end| start..end)).filter(|range| !range.is_empty()) {
        assert!(*file.read(range.clone()).unwrap() == bytes[range.clone()], "{range:?}");
        assert!(*cursor.get(range.clone()).unwrap() == bytes[range.clone()], "{range:?}");
    }
    let parts = [3..9, PAGE - 2..PAGE + 2, 34 * PAGE..bytes.len()];
    assert!(file.gather(&parts).unwrap() == parts.map(|part| &bytes[part]).concat());
    assert!(file.read(bytes.len() - 1..bytes.len() + 1).is_err());
}

#[test]
fn a_page_that_is_missing_or_altered_is_an_error_and_marks_its_split() {
    let (store, pages) = pages();
    let [intact, missing, altered] = [(); 3].map(|()| build(0..5, &pages));
    {
        let (mut splits, keys_page) = (store.0.lock().unwrap(), |split: &SplitMetadata| format!("{}/5/0", split.id));
        splits.get_mut(&missing.id).unwrap().remove(&keys_page(&missing)).unwrap();
        // It still unpacks, so only the checksum tells.
        splits.get_mut(&altered.id).unwrap().get_mut(&keys_page(&altered)).unwrap().compressed =
            zstd::bulk::compress(&[7; 5 * size_of::<Key>()], 1).unwrap();
    }
    let outcomes = [intact, missing, altered].map(|split| {
        let keys = columns::keys(OpenSplit::open(&split, &pages).unwrap().files.file(KEYS_FILE).unwrap(), &[0]);
        (keys.is_err(), pages.is_broken(&split.id))
    });
    assert_eq!(outcomes, [(false, false), (true, true), (true, true)]);
}
