//! A record in a segment: a *head*, in postcard's format, and the body. `docs/storage.md` describes it.

use auditorium_split::SealedRecord;
use serde::{Deserialize, Serialize};

use crate::{
    message::{blob::BlobRange, ids::StorageKey, record::Record, time::Ticks},
    monitor::{Fault, Reason},
    store::packing,
};

#[derive(Serialize, Deserialize)]
struct Head<'a> {
    expires_at: i64,
    body_size: u64,
    native_id: Option<&'a str>,
    ingested_at: Option<i64>,
    blob: Option<&'a [u8]>,
}

/// The head, and the body unless that is kept elsewhere.
pub fn encode(record: &Record) -> postcard::Result<(Vec<u8>, &[u8])> {
    let blob = record.blob.map(BlobRange::to_bytes);
    let mut head = postcard::to_stdvec(&Head {
        expires_at: record.expires_at.unix_millis(),
        body_size: record.body_size,
        native_id: record.native_id.as_deref(),
        ingested_at: record.ingested_at.map(Ticks::count),
        blob: blob.as_deref(),
    })?;
    head.extend_from_slice(&packing::pack(&record.headers));
    Ok((head, record.body.as_deref().filter(|_| blob.is_none()).unwrap_or_default()))
}

pub fn decode(SealedRecord { key, head, body }: SealedRecord) -> Result<Record, Fault> {
    let key = StorageKey(key);
    let damaged = || Fault::new(Reason::Damaged, format_args!("the headers of {key} cannot be read"));
    let (head, headers) = postcard::take_from_bytes::<Head>(&head).map_err(|_| damaged())?;
    Ok(Record {
        key,
        headers: packing::unpack(headers).ok_or_else(damaged)?,
        native_id: head.native_id.map(str::to_owned),
        ingested_at: head.ingested_at.map(Ticks::new),
        expires_at: Ticks::from_unix_millis(head.expires_at),
        body_size: head.body_size,
        body: (!body.is_empty()).then(|| body.into()),
        blob: head.blob.and_then(BlobRange::from_bytes),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::{blob::BlobName, headers::name, record::tests::record};

    fn read_back(record: &Record) -> Record {
        let (head, body) = encode(record).unwrap();
        decode(SealedRecord { key: record.key.0, head, body: body.into() }).unwrap()
    }

    #[test]
    fn a_record_reads_back_whole() {
        let ended = (name::PROCESSING_ENDED, "2026-03-14 09:26:53:500000 Z");
        let bodiless = Record { body: None, ..record(&[(name::MESSAGE_ID, "m"), ended]) };
        for record in [record(&[("own", "é")]), bodiless] {
            assert_eq!(read_back(&record), record);
        }
    }

    #[test]
    fn a_body_that_is_kept_elsewhere_is_not_stored_again() {
        let blob = Some(BlobRange { name: BlobName::new(Ticks::now()), offset: 7, length: 2 });
        let record = Record { blob, ..record(&[]) };
        assert_eq!(read_back(&record), Record { body: None, ..record });
    }
}
