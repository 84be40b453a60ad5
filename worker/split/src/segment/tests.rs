//! The format of segments, from records to objects and back.

use std::sync::Arc;

use bytes::Bytes;
use futures::{TryStreamExt, executor::block_on};

use super::{
    Damage, FilterBuilder, ObjectsInMemory, Part, RecordScan, SealedRecord, Segment, SegmentBuilder, SegmentMetadata,
    chunk::{self, Chunk, Extent},
    zones::{ZONE_ROWS, number_sections, values_in},
};
use crate::{
    Column, Key, Number, Pages, Row,
    columns::Value,
    tests::{key, pages},
};

/// Its table of terms is so small that it packs many runs.
pub fn seal(rows: impl Iterator<Item = (Row, Vec<u8>)>, objects: &Arc<ObjectsInMemory>, pages: &Arc<Pages>) -> Segment {
    let name = format!("segment{}", objects.0.lock().unwrap().len());
    let mut builder = SegmentBuilder::new(name, "here".into(), 20, 30_000).unwrap();
    for (row, body) in rows {
        let head = format!("head of {:?}", &row.key[..4]);
        builder.add(row, head.as_bytes(), &body).unwrap();
    }
    store(builder.take_parts(), builder.finish().unwrap(), objects, pages)
}

/// Covers segments, or those of filters but the one with the id `left_out`.
pub fn filter_of(
    inputs: &[Arc<Segment>],
    left_out: u64,
    objects: &Arc<ObjectsInMemory>,
    pages: &Arc<Pages>,
) -> Arc<Segment> {
    let (name, mut parts) = (format!("filter{}", objects.0.lock().unwrap().len()), Vec::new());
    let mut builder = FilterBuilder::new(name, "here".into()).unwrap();
    for input in inputs {
        match input.metadata.covers.is_empty() {
            true => block_on(builder.add_segment(input)).unwrap(),
            false => block_on(builder.add_filter(input, |id| id != left_out)).unwrap(),
        }
    }
    while let Some(ready) = block_on(builder.write_block()).unwrap() {
        parts.extend(ready);
    }
    store(parts, builder.finish().unwrap(), objects, pages).into()
}

fn store(
    early: Vec<Part>,
    (metadata, late): (SegmentMetadata, Vec<Part>),
    objects: &Arc<ObjectsInMemory>,
    pages: &Arc<Pages>,
) -> Segment {
    let parts = early.into_iter().chain(late).map(|part| (metadata.object(part.number), Bytes::from(part.bytes)));
    objects.0.lock().unwrap().extend(parts);
    Segment::new(SegmentMetadata::from_bytes(&metadata.to_bytes().unwrap()).unwrap(), objects.clone(), pages.clone())
}

const ROWS: u32 = 2 * ZONE_ROWS as u32 + 1;

/// Most are small and some are empty. A few are larger than a block, and together than a part.
fn body(number: u32) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(number.into());
    let length = if number % 500 == 7 { 2_200_000 } else { number as usize % 5 };
    std::iter::repeat_with(|| random.u8(..)).take(length).collect()
}

/// Only even keys are used.
fn row(number: u32) -> Row {
    let (words, tags, numbers, texts) = Default::default();
    Row {
        key: key(2 * number),
        is_system: false,
        words,
        tags,
        numbers,
        texts,
        labels: Default::default(),
        bytes: 0,
        stored: Default::default(),
    }
}

fn record(number: u32) -> SealedRecord {
    let key = key(2 * number);
    SealedRecord { key, head: format!("head of {:?}", &key[..4]).into(), body: body(number) }
}

fn sealed() -> (Arc<ObjectsInMemory>, Segment) {
    let objects = Arc::default();
    let segment = seal((0..ROWS).map(|number| (row(number), body(number))), &objects, &pages().1);
    (objects, segment)
}

fn scan(segment: &Segment) -> std::io::Result<(Vec<SealedRecord>, usize)> {
    block_on(async {
        let (mut scan, mut records) = (RecordScan::new(segment).await?, Vec::new());
        while scan.next_key().await?.is_some() {
            records.extend(scan.take().await?);
        }
        Ok((records, scan.lost))
    })
}

fn alter(objects: &ObjectsInMemory, segment: &Segment, extent: Extent) {
    let mut objects = objects.0.lock().unwrap();
    let object = objects.get_mut(&segment.metadata.object(extent.part)).unwrap();
    let mut bytes = object.to_vec();
    bytes[(extent.offset + extent.length / 2) as usize] ^= 1;
    *object = bytes.into();
}

#[test]
fn records_read_back_in_order_and_by_key() {
    let (_, segment) = sealed();
    assert!(segment.metadata.parts > 1);
    assert!(scan(&segment).unwrap() == ((0..ROWS).map(record).collect(), 0));
    for number in [0, 6, 7, 8, 1023, 1024, ROWS - 1] {
        assert!(block_on(segment.record(key(2 * number))).unwrap() == Some(record(number)), "{number}");
    }
    let asked: Vec<Key> = (0..2 * ROWS + 9).step_by(3).map(key).collect();
    let expected: Vec<_> = (0..ROWS).step_by(3).map(|it| SealedRecord { body: Vec::new(), ..record(it) }).collect();
    assert_eq!(block_on(segment.held(&asked)).unwrap(), Vec::from_iter(expected.iter().map(|record| record.key)));
    assert_eq!(block_on(segment.heads(asked).try_concat()).unwrap(), expected);
    assert_eq!(segment.damage(), None);
}

#[test]
fn an_altered_chunk_hides_only_its_own_records() {
    let (objects, intact) = sealed();
    let directory = block_on(intact.directory()).unwrap();
    let large_body = directory.bodies.iter().find(|block| block.first == 7).unwrap().extent;
    for extent in [large_body, directory.zones[2].keys, intact.metadata.directory[0]] {
        alter(&objects, &intact, extent);
    }
    let segment = Segment::new(intact.metadata, objects, pages().1);
    let others = (0..ROWS - 1).filter(|&number| number != 7).map(record).collect();
    assert!(scan(&segment).unwrap() == (others, 2));
    let found = [7, 8].map(|number| block_on(segment.record(key(2 * number))).unwrap());
    assert_eq!((found, segment.damage()), ([None, Some(record(8))], Some(Damage::Records)));
}

#[test]
fn a_missing_part_fails_a_scan_and_counts_as_no_loss() {
    let (objects, segment) = sealed();
    objects.0.lock().unwrap().remove(&segment.metadata.object(0)).unwrap();
    assert_eq!(scan(&segment).unwrap_err().kind(), std::io::ErrorKind::NotFound);
}

#[test]
fn keys_out_of_order_are_refused() {
    let mut builder = SegmentBuilder::new(String::new(), String::new(), 1, 0).unwrap();
    assert_eq!([2, 2, 1, 3].map(|number| builder.add(row(number), &[], &[]).is_ok()), [true, false, false, true]);
}

#[test]
fn a_few_odd_keys_do_not_widen_a_segments_range() {
    let numbers = [0].into_iter().chain(1_000_000..1_001_000).chain([u32::MAX / 4]);
    let segment = seal(numbers.map(|number| (row(number), Vec::new())), &Arc::default(), &pages().1);
    let asked = [0, 1_000_000, 2_000_500, 3_000_000].map(key);
    assert_eq!(segment.metadata.candidates(&asked), [asked[0], asked[2]]);
}

#[test]
fn altered_metadata_is_refused() {
    let mut bytes = SegmentMetadata { rows: 2, ..SegmentMetadata::default() }.to_bytes().unwrap();
    let rows = bytes.iter().position(|&byte| byte == 2).unwrap();
    bytes[rows] = 3;
    assert!(SegmentMetadata::from_bytes(&bytes).is_err());
}

#[test]
fn any_numbers_read_back() {
    let cases: [&[i64]; 5] =
        [&[7], &[i64::MAX, i64::MIN, -1], &[30_003, 3, 10_003], &[-1, 638_000_000_000_000_009], &[5; 9]];
    for numbers in cases {
        let sections = number_sections(numbers);
        let packed = chunk::pack(&mut Default::default(), &Vec::from_iter(sections.iter().map(Vec::as_slice))).unwrap();
        let read = values_in(&Chunk::unpack(&packed).unwrap(), Column::Number(Number::Status), numbers.len()).unwrap();
        assert_eq!(read, Vec::from_iter(numbers.iter().copied().map(Value::Number)));
    }
}

#[test]
fn metadata_that_ends_before_its_last_field_lacks_only_that() {
    let metadata = SegmentMetadata { rows: 2, ..SegmentMetadata::default() };
    let mut bytes = postcard::to_stdvec(&metadata).unwrap();
    bytes.pop();
    bytes.extend(Extent::default().checksum(&bytes));
    assert_eq!(SegmentMetadata::from_bytes(&bytes).unwrap(), metadata);
}
