//! Writes records, which come in the order of their keys, as one segment or as several.

use std::io;

use auditorium_split::{Part, SegmentBuilder, SegmentMetadata};

use super::{left_bodies, policy::ExpiryGroup};
use crate::{
    message::{blob::BlobRange, fields::Fields, record::Record, time::Ticks},
    monitor::{Fault, Reason},
    search::splits::{
        SplitEngine,
        archive::{self, record},
        off_runtime,
        row::row_of,
    },
};

/// A segment that is stored whole.
pub struct Written {
    pub metadata: SegmentMetadata,
    /// None of its records expires later.
    pub until: Ticks,
    /// The size of its bodies that are kept elsewhere.
    pub body_bytes: u64,
}

pub struct SegmentWriter<'a> {
    engine: &'a SplitEngine,
    session: &'a str,
    place: String,
    until: Ticks,
    rows_in_each: usize,
    /// Of every segment that has been begun.
    names: Vec<String>,
    builder: Option<SegmentBuilder>,
    body_bytes: u64,
    finished: Vec<Written>,
    /// The bodies that the sources point to, and the new segments do not.
    pub left_bodies: Vec<BlobRange>,
}

impl<'a> SegmentWriter<'a> {
    /// Unless a group says otherwise, its segments are needed until `until`.
    pub fn new(engine: &'a SplitEngine, session: &'a str, until: Ticks) -> Self {
        Self {
            engine,
            session,
            place: engine.archive.place(),
            until,
            rows_in_each: usize::MAX,
            names: Vec::new(),
            builder: None,
            body_bytes: 0,
            finished: Vec::new(),
            left_bodies: Vec::new(),
        }
    }

    /// The records that follow are of this group, and begin again with the lowest key.
    pub async fn begin_group(&mut self, group: &ExpiryGroup) -> Result<(), Fault> {
        if self.builder.is_some() {
            self.end_segment().await?;
        }
        (self.until, self.rows_in_each) = (Ticks::new(*group.expiries.end()), self.engine.sealing.rows_in_each(group));
        Ok(())
    }

    pub async fn add(&mut self, records: Vec<Record>) -> Result<(), Fault> {
        let (indexed, policy, rows) = (self.engine.indexed(), &self.engine.sealing, self.rows_in_each);
        let (largest, most_bytes) = (policy.largest(), policy.most_bytes());
        let is_full = move |builder: &SegmentBuilder, body_bytes: u64| {
            let metadata = builder.metadata();
            builder.weight() >= largest || metadata.rows >= rows || metadata.record_bytes + body_bytes >= most_bytes
        };
        let mut records = records.into_iter();
        while !records.as_slice().is_empty() {
            let (mut builder, mut body_bytes) = (self.take_builder()?, self.body_bytes);
            let add = move || {
                for record in records.by_ref() {
                    let (head, body) = record::encode(&record).map_err(io::Error::other)?;
                    let row = row_of(&record, &Fields::of(&record), indexed);
                    body_bytes += row.stored.bodies;
                    builder.add(row, &head, body)?;
                    if is_full(&builder, body_bytes) {
                        break;
                    }
                }
                Ok((builder, body_bytes, records))
            };
            (builder, self.body_bytes, records) = compute(add).await?;
            let (parts, metadata) = (builder.take_parts(), builder.metadata().clone());
            self.store(&metadata, parts).await?;
            if is_full(self.builder.insert(builder), self.body_bytes) {
                self.end_segment().await?;
            }
        }
        Ok(())
    }

    /// There is at least one, as something has to take the place of the sources even if no record is left of them.
    /// Also gives the length and the checksum of the list of left bodies, which is stored beside the first.
    pub async fn finish(&mut self, has_lost_rows: bool) -> Result<(Vec<Written>, Option<[i64; 2]>), Fault> {
        if self.builder.is_none() && self.finished.is_empty() {
            // It stays only to report a loss.
            self.until = if has_lost_rows { self.until } else { Ticks::now() };
            self.builder = Some(self.take_builder()?);
        }
        if self.builder.is_some() {
            self.end_segment().await?;
        }
        let (finished, bodies) = (std::mem::take(&mut self.finished), std::mem::take(&mut self.left_bodies));
        let Some(first) = finished.first().filter(|_| !bodies.is_empty()) else { return Ok((finished, None)) };
        self.engine.records.check_way_to_bodies()?;
        let until = bodies.iter().map(|body| body.name.expires_at()).fold(Ticks::now(), Ticks::max);
        let ((list, check), object) = (left_bodies::encode(bodies), left_bodies::object(&first.metadata.name));
        self.names.push(left_bodies::name(&first.metadata.name));
        self.engine.archive.put(self.session, &self.place, &object, list.into(), until).await?;
        Ok((finished, Some(check)))
    }

    /// Lets all that it has stored be deleted.
    pub async fn discard(self) {
        for name in &self.names {
            self.engine.archive.release(name, Ticks::now()).await;
        }
    }

    fn take_builder(&mut self) -> Result<SegmentBuilder, Fault> {
        if let Some(builder) = self.builder.take() {
            return Ok(builder);
        }
        let (name, place) = self.begin();
        SegmentBuilder::new(name, place, Ticks::PER_DAY, self.engine.sealing.memory / 6).map_err(unwritable)
    }

    /// The name and the place of a further segment.
    pub fn begin(&mut self) -> (String, String) {
        let name = format!("segments/{}-{:032x}", self.until.civil().strftime("%Y-%m-%dT%H"), fastrand::u128(..));
        self.names.push(name.clone());
        (name, self.place.clone())
    }

    async fn end_segment(&mut self) -> Result<(), Fault> {
        let builder = self.take_builder()?;
        self.complete(compute(move || builder.finish()).await?).await
    }

    /// Stores a segment's last parts.
    pub async fn complete(&mut self, (metadata, parts): (SegmentMetadata, Vec<Part>)) -> Result<(), Fault> {
        self.store(&metadata, parts).await?;
        // A key that may write and not read must not get the documents deleted.
        self.engine.catalogue.open(metadata.clone()).probe().await.map_err(archive::unreadable)?;
        self.finished.push(Written { metadata, until: self.until, body_bytes: std::mem::take(&mut self.body_bytes) });
        Ok(())
    }

    pub async fn store(&mut self, segment: &SegmentMetadata, parts: Vec<Part>) -> Result<(), Fault> {
        for Part { number, bytes } in parts {
            self.engine
                .archive
                .put(self.session, &self.place, &segment.object(number), bytes.into(), self.until)
                .await?;
        }
        Ok(())
    }
}

async fn compute<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T, Fault> {
    off_runtime(work).await.map_err(unwritable)?.map_err(unwritable)
}

pub fn unwritable(cause: impl std::fmt::Display) -> Fault {
    Fault::new(Reason::Error, format_args!("cannot write a segment: {cause}"))
}
