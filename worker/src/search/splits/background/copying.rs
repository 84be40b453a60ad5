//! Reads the records that a new segment is made from, in the order of their keys and a few at a time.

use std::cmp::Reverse;

use auditorium_split::{Key, RecordScan, SplitMetadata, keys_with_expiry};
use futures::TryStreamExt;

use super::segment_writer::{SegmentWriter, unwritable};
use crate::{
    message::{ids::StorageKey, record::Record, time::Ticks},
    monitor::Fault,
    search::splits::{
        SplitEngine,
        archive::{Listed, record, unreadable},
        ledger::journal,
        off_runtime,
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
        for rows in rows.chunks(KEYS_AT_ONCE) {
            self.copy_documents(rows, writer).await?;
        }
        Ok(())
    }

    async fn copy_documents(&self, rows: &[(Key, i64)], writer: &mut SegmentWriter<'_>) -> Result<(), Fault> {
        let keys: Vec<_> = rows.iter().map(|(key, _)| StorageKey(*key)).collect();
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

    /// Returns how many records were damaged.
    pub(super) async fn copy_segments(
        &self,
        segments: &[Listed],
        writer: &mut SegmentWriter<'_>,
    ) -> Result<usize, Fault> {
        let mut scans = Vec::new();
        for listed in segments {
            scans.push(RecordScan::new(&listed.segment).await.map_err(unreadable)?);
        }
        let (mut portion, mut bytes, mut undecodable, mut last) = (Vec::new(), 0, 0, None);
        let expired_by = Ticks::now().before(self.clock_allowance());
        while let Some(scan) = lowest(&mut scans).await? {
            match scan.take().await.map_err(unreadable)?.map(|sealed| (sealed.head.len(), record::decode(sealed))) {
                Some((head, Ok(record))) if record.expires_at > expired_by && last < Some(record.key) => {
                    bytes += head + record.body_size as usize;
                    last = Some(record.key);
                    portion.push(record);
                }
                Some((_, Err(_))) => undecodable += 1,
                _ => {}
            }
            if bytes >= BYTES_AT_ONCE {
                bytes = 0;
                self.copy_with_bodies(std::mem::take(&mut portion), writer).await?;
            }
        }
        self.copy_with_bodies(portion, writer).await?;
        Ok(undecodable + scans.iter().map(|scan| scan.lost).sum::<usize>())
    }

    async fn copy_with_bodies(&self, mut records: Vec<Record>, writer: &mut SegmentWriter<'_>) -> Result<(), Fault> {
        self.records.fill_bodies(&mut records).await?;
        writer.add(records).await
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
