//! Where a body is in Blob storage.

use std::fmt;

use uuid::Uuid;

use super::time::Ticks;

const TIME_FORMAT: &str = "%Y-%m-%dT%H/%M%S-";

/// Names one batch's blob, such as `2031-04-09T08/1530-<32 hex digits>`. Names sort by expiry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlobName {
    expires_at: Ticks,
    id: Uuid,
}

impl BlobName {
    /// A new name for a blob that is needed until `expires_at`.
    pub fn new(expires_at: Ticks) -> Self {
        Self { expires_at, id: Uuid::new_v4() }
    }

    pub(crate) fn expires_at(self) -> Ticks {
        self.expires_at
    }

    /// What the names of blobs that expire in this second start with.
    pub fn prefix(expires_at: Ticks) -> String {
        expires_at.civil().strftime(TIME_FORMAT).to_string()
    }

    /// Whether `name` is one of these, and not some other blob's.
    pub fn is_one(name: &str) -> bool {
        let parts = name.len().checked_sub(32).and_then(|length| name.split_at_checked(length));
        parts.is_some_and(|(time, id)| {
            jiff::civil::DateTime::strptime(TIME_FORMAT, time).is_ok() && Uuid::try_parse(id).is_ok()
        })
    }
}

impl fmt::Display for BlobName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", Self::prefix(self.expires_at), self.id.simple())
    }
}

/// One body's part of a blob.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BlobRange {
    /// The blob.
    pub name: BlobName,
    /// Where the body starts.
    pub offset: u32,
    /// Its size.
    pub length: u32,
}

impl BlobRange {
    /// How many bytes the stored form has.
    pub(crate) const LENGTH: usize = 32;

    /// Where the body ends.
    pub(crate) fn end(self) -> u32 {
        self.offset.saturating_add(self.length)
    }

    /// The same bytes in as few ranges as can be, in order.
    pub(crate) fn joined(mut ranges: Vec<Self>) -> Vec<Self> {
        ranges.sort_unstable_by_key(|range| (range.name, range.offset));
        ranges.dedup_by(|next, last| {
            let touches = next.name == last.name && next.offset <= last.end();
            if touches {
                last.length = last.end().max(next.end()) - last.offset;
            }
            touches
        });
        ranges
    }

    /// The stored form: expiry ticks, id, offset and length, big-endian.
    pub fn to_bytes(self) -> Vec<u8> {
        let (ticks, id) = (self.name.expires_at.count().to_be_bytes(), self.name.id.as_bytes());
        [&ticks[..], id, &self.offset.to_be_bytes(), &self.length.to_be_bytes()].concat()
    }

    /// Reads the stored form.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&ticks, bytes) = bytes.split_first_chunk()?;
        let (&id, bytes) = bytes.split_first_chunk()?;
        let (&offset, length) = bytes.split_first_chunk()?;
        Some(Self {
            name: BlobName { expires_at: Ticks::new(i64::from_be_bytes(ticks)), id: Uuid::from_bytes(id) },
            offset: u32::from_be_bytes(offset),
            length: u32::from_be_bytes(length.try_into().ok()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_neighbours_in_one_blob_are_joined() {
        let [first, second] = [1, 2].map(|ticks| BlobName::new(Ticks::new(ticks)));
        let ranges = |parts: &[(BlobName, u32, u32)]| {
            Vec::from_iter(parts.iter().map(|&(name, offset, length)| BlobRange { name, offset, length }))
        };
        let apart = ranges(&[(second, 11, 1), (first, 4, 2), (first, 7, 4), (first, 0, 4), (first, 8, 1)]);
        assert_eq!(BlobRange::joined(apart), ranges(&[(first, 0, 6), (first, 7, 4), (second, 11, 1)]));
    }

    #[test]
    fn a_name_starts_with_its_expiry_and_is_told_from_other_names() {
        let name = BlobName::new(Ticks::parse("2031-04-09T08:15:30.9Z").unwrap());
        assert!(name.to_string().starts_with("2031-04-09T08/1530-") && BlobName::is_one(&name.to_string()));
        for other in ["", "2001-report.pdf", "2001-04-09T08/1530-notes", "0fefae9b-4397-9549-dc19-d47173ed721b"] {
            assert!(!BlobName::is_one(other), "{other}");
        }
        let range = BlobRange { name, offset: 7, length: 9 };
        assert_eq!(BlobRange::from_bytes(&range.to_bytes()), Some(range));
    }
}
