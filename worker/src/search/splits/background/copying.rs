//! Reads the records that a new segment is made from, in the order of their keys and a few at a time.

use std::cmp::Reverse;

use auditorium_split::{Key, RecordScan, SplitMetadata, keys_with_expiry};
use futures::TryStreamExt;

use super::{
    policy::ExpiryGroup,
    segment_writer::{SegmentWriter, unwritable},
};
use crate::{
    message::{blob::BlobRange, ids::StorageKey, record::Record, time::Ticks},
    monitor::{Fault, Reason, unless},
    search::{
        retention::Application,
        splits::{
            SplitEngine,
            archive::{Listed, record, unreadable},
            ledger::journal,
            off_runtime,
        },
    },
};

const KEYS_AT_ONCE: usize = 1000;
const BYTES_AT_ONCE: usize = 1 << 20;

impl SplitEngine {
    pub(super) async fn copy_splits(
        &self,
        splits: &[SplitMetadata],
        writer: &mut SegmentWriter<'_>,
    ) -> Result<(), Fault> {
        let (splits, pages, now) = (splits.to_vec(), self.pages.clone(), Ticks::now().count());
        let read_keys = move || {
            let mut rows = Vec::with_capacity(splits.iter().map(|split| split.rows).sum());
            for split in &splits {
                rows.extend(keys_with_expiry(split, &pages)?.into_iter().filter(|(_, expiry)| *expiry > now));
            }
            rows.sort_unstable_by_key(|&(key, expiry)| (key, Reverse(expiry)));
            rows.dedup_by_key(|(key, _)| *key);
            auditorium_split::Result::Ok(rows)
        };
        let rows = off_runtime(read_keys).await.map_err(unwritable)?.map_err(unwritable)?;
        for group in self.sealing.groups(rows.iter().map(|(_, expiry)| *expiry).collect(), Ticks::new(now)) {
            writer.begin_group(&group).await?;
            let mut own = rows.iter().copied().filter(|(_, expiry)| group.expiries.contains(expiry)).peekable();
            while own.peek().is_some() {
                let rows = own.by_ref().take(KEYS_AT_ONCE).collect();
                self.copy_documents(rows, writer).await?;
            }
        }
        Ok(())
    }

    async fn copy_documents(&self, mut rows: Vec<(Key, i64)>, writer: &mut SegmentWriter<'_>) -> Result<(), Fault> {
        let mut keys: Vec<_> = rows.iter().map(|(key, _)| StorageKey(*key)).collect();
        // The erasure itself deletes their documents and their bodies.
        let erased = self.erasures.remembered_among(&keys).await;
        rows.retain(|(key, _)| !erased.contains(&StorageKey(*key)));
        keys.retain(|key| !erased.contains(key));
        // With another expiry, it is a copy that came after this one had expired, and is in another split.
        let is_indexed = |record: &Record| rows.binary_search(&(record.key.0, record.expires_at.count())).is_ok();
        let (mut portions, mut found) = (self.records.these(&keys), Vec::new());
        while found.len() < keys.len()
            && let Some(portion) = portions.try_next().await?
        {
            found.extend(portion.records.iter().map(|record| record.key));
            writer.add(portion.records.into_iter().filter(is_indexed).collect()).await?;
        }
        // A row without its record leaves the index, so no mere read may say that the record is gone.
        let missing: Vec<_> = keys.iter().copied().filter(|key| found.binary_search(key).is_err()).collect();
        if !journal::confirmed_owners(&*self.ledger, &missing).await.is_empty() {
            let mut again = self.records.these(&missing);
            while let Some(portion) = again.try_next().await? {
                if portion.records.iter().any(is_indexed) {
                    return Err(unwritable("the database has not shown all of its records"));
                }
            }
        }
        Ok(())
    }

    /// Leaves out the records that have expired or been erased. Returns how many were damaged.
    pub(super) async fn copy_segments(
        &self,
        segments: &[Listed],
        application: Option<&Application>,
        writer: &mut SegmentWriter<'_>,
    ) -> Result<usize, Fault> {
        let expired_by = Ticks::now().before(self.clock_allowance());
        let Some(application) = application else {
            let mut scan = MergedScan::new(segments).await?;
            while let Some(mut records) = self.next_unerased(&mut scan, writer).await? {
                records.retain(|record| record.expires_at > expired_by);
                self.copy_with_bodies(records, writer).await?;
            }
            return Ok(scan.lost());
        };
        // A first pass finds the groups, and each of those takes another.
        let stored_by = Ticks::new(segments.iter().map(|listed| listed.stored[1]).max().unwrap_or_default());
        let expiry_of = |record: &Record| application.expiry_of(record, stored_by).filter(|it| *it > expired_by);
        let (mut scan, mut expiries) = (MergedScan::new(segments).await?, Vec::new());
        while let Some(records) = self.next_unerased(&mut scan, writer).await? {
            for record in &records {
                match expiry_of(record) {
                    Some(expiry) => expiries.push(expiry.count()),
                    None => writer.left_bodies.extend(record.blob),
                }
            }
        }
        for group in self.sealing.groups(expiries, Ticks::now()) {
            if self.copy_group(segments, &group, &expiry_of, writer).await? != scan.lost() {
                return Err(unwritable("two readings of a segment differ"));
            }
        }
        Ok(scan.lost())
    }

    /// Returns how many records were damaged.
    async fn copy_group(
        &self,
        segments: &[Listed],
        group: &ExpiryGroup,
        expiry_of: &(impl Fn(&Record) -> Option<Ticks> + Sync),
        writer: &mut SegmentWriter<'_>,
    ) -> Result<usize, Fault> {
        writer.begin_group(group).await?;
        let mut scan = MergedScan::new(segments).await?;
        while let Some(records) = self.next_unerased(&mut scan, writer).await? {
            let revised = records.into_iter().filter_map(|it| Some(Record { expires_at: expiry_of(&it)?, ..it }));
            let mut own: Vec<_> =
                revised.filter(|record| group.expiries.contains(&record.expires_at.count())).collect();
            writer.left_bodies.extend(self.records.move_bodies(&mut own).await?);
            self.copy_with_bodies(own, writer).await?;
        }
        Ok(scan.lost())
    }

    async fn next_unerased(
        &self,
        scan: &mut MergedScan<'_>,
        writer: &mut SegmentWriter<'_>,
    ) -> Result<Option<Vec<Record>>, Fault> {
        let Some(mut records) = scan.next().await? else { return Ok(None) };
        let erased = self.erasures.remembered_among(&Vec::from_iter(records.iter().map(|record| record.key))).await;
        let gone = records.extract_if(.., |record| erased.contains(&record.key));
        writer.left_bodies.extend(gone.filter_map(|record| record.blob));
        Ok(Some(records))
    }

    /// Copies nothing, and only notes where the bodies are. Those of a damaged segment stay until they expire.
    pub(super) async fn leave_bodies(&self, segments: &[Listed], writer: &mut SegmentWriter<'_>) -> Result<(), Fault> {
        for listed in segments.iter().filter(|listed| listed.body_bytes > 0) {
            let Some(mut scan) = unless(Reason::Damaged, MergedScan::new(std::slice::from_ref(listed)).await)? else {
                continue;
            };
            while let Some(records) = unless(Reason::Damaged, scan.next().await)?.flatten() {
                writer.left_bodies.extend(BlobRange::joined(records.iter().filter_map(|it| it.blob).collect()));
            }
        }
        Ok(())
    }

    async fn copy_with_bodies(&self, mut records: Vec<Record>, writer: &mut SegmentWriter<'_>) -> Result<(), Fault> {
        self.records.fill_bodies(&mut records).await?;
        writer.add(records).await
    }
}

/// The records of some segments, each once.
struct MergedScan<'a> {
    scans: Vec<RecordScan<'a>>,
    last: Option<StorageKey>,
    undecodable: usize,
}

impl<'a> MergedScan<'a> {
    async fn new(segments: &'a [Listed]) -> Result<Self, Fault> {
        let mut scans = Vec::new();
        for listed in segments {
            scans.push(RecordScan::new(&listed.segment).await.map_err(unreadable)?);
        }
        Ok(Self { scans, last: None, undecodable: 0 })
    }

    /// The next few. `None` at the end.
    async fn next(&mut self) -> Result<Option<Vec<Record>>, Fault> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while bytes < BYTES_AT_ONCE
            && let Some(scan) = lowest(&mut self.scans).await?
        {
            match scan.take().await.map_err(unreadable)?.map(|sealed| (sealed.head.len(), record::decode(sealed))) {
                Some((head, Ok(record))) if self.last < Some(record.key) => {
                    bytes += head + record.body_size as usize;
                    self.last = Some(record.key);
                    records.push(record);
                }
                Some((_, Err(_))) => self.undecodable += 1,
                _ => {}
            }
        }
        Ok(Some(records).filter(|records| !records.is_empty()))
    }

    /// How many were damaged.
    fn lost(&self) -> usize {
        self.undecodable + self.scans.iter().map(|scan| scan.lost).sum::<usize>()
    }
}

/// The scan whose next key is the lowest, unless all have ended.
async fn lowest<'a, 'b>(scans: &'a mut [RecordScan<'b>]) -> Result<Option<&'a mut RecordScan<'b>>, Fault> {
    let mut lowest: Option<(Key, &mut RecordScan)> = None;
    for scan in scans {
        if let Some(key) = scan.next_key().await.map_err(unreadable)?
            && lowest.as_ref().is_none_or(|(lowest, _)| key < *lowest)
        {
            lowest = Some((key, scan));
        }
    }
    Ok(lowest.map(|(_, scan)| scan))
}
