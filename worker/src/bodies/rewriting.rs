//! Takes bodies out of their blobs before those expire, and leaves their neighbours where they are.

use futures::{StreamExt, TryStreamExt, stream};

use super::{Blobs, latest_blob_for};
use crate::{
    message::{blob::BlobRange, limits::SOURCE_BYTES, record::Record, time::Ticks},
    monitor::{Fault, Reason, unless},
};

/// Each is in memory whole.
const BLOBS_AT_ONCE: usize = 2;

impl Blobs {
    /// Overwrites these bodies with zeros. A blob that has no others is deleted.
    pub(crate) async fn blank(&self, ranges: Vec<BlobRange>) -> Result<(), Fault> {
        let ranges = BlobRange::joined(ranges);
        let each: Vec<_> = ranges.chunk_by(|one, next| one.name == next.name).map(|it| self.blank_in(it)).collect();
        stream::iter(each).buffer_unordered(BLOBS_AT_ONCE).try_collect().await
    }

    async fn blank_in(&self, ranges: &[BlobRange]) -> Result<(), Fault> {
        let name = ranges[0].name.to_string();
        if let [BlobRange { offset: 0, length: length @ 1.., .. }] = *ranges {
            let across_end = self.container.get(&name, u64::from(length) - 1..u64::from(length) + 1).await?;
            if across_end.is_none_or(|bytes| bytes.len() == 1) {
                return self.container.delete(&name).await;
            }
        }
        // By version, or a slow worker would put back what another has blanked meanwhile.
        while let Some((content, version)) = self.container.get_whole(&name).await? {
            let Some(content) = without(content, ranges) else { return self.container.delete(&name).await };
            let replaced = unless(Reason::NotFound, self.container.replace(&name, &version, content.into()).await);
            if unless(Reason::Conflict, replaced)?.is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Copies the bodies whose blobs expire too early or much too late for their records. Returns where they were.
    pub(crate) async fn follow_expiry(&self, records: &mut [Record]) -> Result<Vec<BlobRange>, Fault> {
        let now = Ticks::now();
        let is_misplaced = |record: &Record| {
            let suitable = record.expires_at..=latest_blob_for(record.expires_at, now);
            record.blob.is_some_and(|range| !suitable.contains(&range.name.expires_at()))
        };
        let places: Vec<_> = (0..records.len()).filter(|&place| is_misplaced(&records[place])).collect();
        let mut moving: Vec<_> = places.iter().map(|&place| Record { body: None, ..records[place].clone() }).collect();
        self.fill(&mut moving).await?;
        for record in &mut moving {
            if let Some(range) = record.blob.filter(|range| range.length as usize > SOURCE_BYTES) {
                record.body = self.get(range).await?;
            }
        }
        self.put(moving.iter_mut().collect()).await;
        let moved = places.into_iter().zip(moving).filter(|(_, moved)| moved.body.is_some());
        Ok(moved.filter_map(|(place, moved)| std::mem::replace(&mut records[place].blob, moved.blob)).collect())
    }
}

/// A blob with zeros in these ranges of it, or `None` if no body is left. It ends with the ranges that are blank, since
/// a body may itself be all zeros. No body can pass for such a range, which has the blob's random name in it.
fn without(mut content: Vec<u8>, ranges: &[BlobRange]) -> Option<Vec<u8>> {
    let read = |bytes| BlobRange::from_bytes(bytes).filter(|range| range.name == ranges[0].name);
    let earlier: Vec<_> = content.rchunks_exact(BlobRange::LENGTH).map_while(read).collect();
    content.truncate(content.len() - earlier.len() * BlobRange::LENGTH);
    for range in ranges {
        content.get_mut(range.offset as usize..range.end() as usize).unwrap_or_default().fill(0);
    }
    let blank = BlobRange::joined([ranges, &earlier].concat());
    let has_body = blank[0].offset > 0 || (blank[0].end() as usize) < content.len();
    content.extend(blank.into_iter().flat_map(BlobRange::to_bytes));
    has_body.then_some(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_goes_with_its_last_body_and_not_before_even_if_that_is_all_zeros() {
        let name = BlobRange::from_bytes(&[1; BlobRange::LENGTH]).unwrap().name;
        let body = |number: u32| [BlobRange { name, offset: 2 * number, length: 2 }];
        let once = without(b"aa\0\0cc".to_vec(), &body(2)).unwrap();
        let twice = without(once.clone(), &body(0)).unwrap();
        assert_eq!((&once[..6], &twice[..6]), (&b"aa\0\0\0\0"[..], &[0; 6][..]));
        assert_eq!(without(twice.clone(), &body(0)).as_ref(), Some(&twice));
        assert_eq!(without(twice, &body(1)), None);
    }
}
