//! The bodies in Blob storage or S3 that a segment's sources had, and that it has not.
//!
//! They may be blanked only once the segment is published, and must be even if its worker dies then. So they are
//! listed in an object beside it, and blanked as it is settled.

use auditorium_split::SegmentMetadata;
use twox_hash::XxHash3_64;

use crate::{
    message::{blob::BlobRange, time::Ticks},
    monitor::{Fault, Reason, unless},
    search::splits::{SplitEngine, archive::unreadable},
};

/// The list is stored as if it were a segment with this name.
pub fn name(segment: &str) -> String {
    format!("{segment}-left")
}

pub fn object(segment: &str) -> String {
    format!("{}/0", name(segment))
}

/// The list, with its length and its checksum.
pub fn encode(bodies: Vec<BlobRange>) -> (Vec<u8>, [i64; 2]) {
    let list: Vec<_> = BlobRange::joined(bodies).into_iter().flat_map(BlobRange::to_bytes).collect();
    let check = [list.len() as i64, XxHash3_64::oneshot(&list).cast_signed()];
    (list, check)
}

impl SplitEngine {
    pub(super) async fn blank_left_bodies(&self, segment: &SegmentMetadata, check: [i64; 2]) -> Result<(), Fault> {
        let [length, checksum] = check.map(i64::cast_unsigned);
        let list = self.archive.read(&segment.place, object(&segment.name), 0..length).await.map_err(unreadable);
        // It is gone if another worker has done this. A wrong list would blank the bodies of other messages.
        if let Some(list) = unless(Reason::Damaged, list)?.filter(|list| XxHash3_64::oneshot(list) == checksum) {
            self.records.blank(list.chunks(BlobRange::LENGTH).filter_map(BlobRange::from_bytes).collect()).await?;
        }
        self.archive.release(&name(&segment.name), Ticks::now()).await;
        Ok(())
    }
}
