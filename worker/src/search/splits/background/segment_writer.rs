//! Writes records, which come in the order of their keys, as one segment or as several.

use std::io;

use auditorium_split::{Part, SegmentBuilder, SegmentMetadata};

use super::planning::Sources;
use crate::{
    message::{fields::Fields, record::Record, time::Ticks},
    monitor::{Fault, Reason},
    search::splits::{
        SplitEngine,
        archive::{self, record},
        off_runtime,
        row::row_of,
    },
};

pub struct SegmentWriter<'a> {
    engine: &'a SplitEngine,
    place: String,
    until: Ticks,
    rows_in_each: usize,
    /// Of every segment that has been begun.
    names: Vec<String>,
    builder: Option<SegmentBuilder>,
    finished: Vec<SegmentMetadata>,
}

impl<'a> SegmentWriter<'a> {
    pub fn new(engine: &'a SplitEngine, sources: &Sources) -> Self {
        Self {
            engine,
            place: engine.archive.place(),
            until: sources.until(),
            rows_in_each: engine.sealing.rows_in_each(sources),
            names: Vec::new(),
            builder: None,
            finished: Vec::new(),
        }
    }

    pub async fn add(&mut self, records: Vec<Record>) -> Result<(), Fault> {
        let (indexed, largest, rows) = (self.engine.indexed(), self.engine.sealing.largest(), self.rows_in_each);
        let is_full = move |builder: &SegmentBuilder| builder.weight() >= largest || builder.metadata().rows >= rows;
        let mut records = records.into_iter();
        while !records.as_slice().is_empty() {
            let mut builder = self.take_builder()?;
            let add = move || {
                for record in records.by_ref() {
                    let (head, body) = record::encode(&record).map_err(io::Error::other)?;
                    builder.add(row_of(&record, &Fields::of(&record), indexed), &head, body)?;
                    if is_full(&builder) {
                        break;
                    }
                }
                Ok((builder, records))
            };
            (builder, records) = compute(add).await?;
            let (parts, metadata) = (builder.take_parts(), builder.metadata().clone());
            self.store(&metadata, parts).await?;
            if is_full(self.builder.insert(builder)) {
                self.end_segment().await?;
            }
        }
        Ok(())
    }

    /// There is at least one, as something has to take the place of the sources even if no record is left of them.
    pub async fn finish(&mut self) -> Result<Vec<SegmentMetadata>, Fault> {
        if self.builder.is_some() || self.finished.is_empty() {
            self.end_segment().await?;
        }
        Ok(std::mem::take(&mut self.finished))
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
        self.finished.push(metadata);
        Ok(())
    }

    pub async fn store(&mut self, segment: &SegmentMetadata, parts: Vec<Part>) -> Result<(), Fault> {
        for Part { number, bytes } in parts {
            self.engine.archive.put(&self.place, &segment.object(number), bytes.into(), self.until).await?;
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
