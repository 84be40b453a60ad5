//! Stores listed rows, with the bodies that the other instance has for them.

use std::collections::HashSet;

use auditorium_contract::choice::BodyStorageType;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::StatusCode;

use super::{
    Import, Progress,
    client::Answer,
    row::{Row, sagas_of},
};
use crate::{
    message::{Entry, record::Record, time::Ticks},
    monitor::{Fault, Reason, unless},
    pipeline::BATCH_BYTES,
    search::retention::Start,
    store::Deadline,
};

const BODIES_AT_ONCE: usize = 4;
pub const TOO_SLOW: &str = "the other instance does not give it in time";

impl Import {
    /// Returns how many it has stored. It asks for no body of a message that is stored already, or is not to be.
    pub(super) async fn copy_rows(&self, rows: &[Row], progress: &mut Progress) -> Result<i64, Fault> {
        let (storage, now) = (&self.writer.storage, Ticks::now());
        let mut entries: Vec<_> = rows.iter().map(|row| (row, row.entry(&self.keeping, now))).collect();
        entries.iter_mut().for_each(|(_, entry)| self.writer.set_expiry(entry, Start::Processing, now));
        entries.retain_mut(|(_, entry)| entry.record_mut().is_none_or(|record| !record.is_discarded()));
        let records: Vec<&Record> =
            entries.iter_mut().filter_map(|(_, entry)| entry.record_mut().map(|it| &*it)).collect();
        self.note_sagas(records.iter().flat_map(|record| sagas_of(record)).collect()).await;

        let keys: Vec<_> = records.iter().map(|record| record.key).collect();
        let mut known: HashSet<_> = storage.store.erased_among(&keys).await?.into_iter().collect();
        let mut note = |record: Record| {
            known.insert(record.key);
            true
        };
        storage.fetcher(false, Deadline::default()).each(&keys, &mut note).await?;
        entries.retain_mut(|(_, entry)| entry.record_mut().is_none_or(|record| known.insert(record.key)));

        let (mut stored, mut entries) = (0, entries.into_iter().peekable());
        while entries.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some((row, mut entry)) = entries.next_if(|_| bytes < BATCH_BYTES) {
                bytes += entry.record_mut().map_or(0, |record| record.headers.size() + self.kept_size(record));
                batch.push((row, entry));
            }
            stored += self.copy_batch(batch, progress).await?;
        }
        progress.stored += stored;
        Ok(stored)
    }

    /// The size of its body, or 0 if that is not to be kept.
    fn kept_size(&self, record: &Record) -> usize {
        let is_kept =
            self.keeping.bodies != BodyStorageType::None && record.body_size <= self.keeping.max_body_size as u64;
        if is_kept { record.body_size as usize } else { 0 }
    }

    async fn copy_batch(&self, mut batch: Vec<(&Row, Entry)>, progress: &mut Progress) -> Result<i64, Fault> {
        let records = batch.iter_mut().filter_map(|(row, entry)| Some((*row, entry.record_mut()?)));
        let keeps_bodies = self.keeping.bodies != BodyStorageType::None;
        let wanted = records.filter(|(_, record)| keeps_bodies && record.body_size > 0);
        let fetches: Vec<_> = wanted.map(|(row, record)| self.fetch_body(row, record)).collect();
        let missing: Vec<_> = stream::iter(fetches).buffered(BODIES_AT_ONCE).try_collect().await?;
        if missing.iter().any(Option::is_some) {
            // What is stored without its body stays so, and a proxy may have said 404 for an instance that is down.
            self.total().await?;
        }
        let (count, entries) = (batch.len(), batch.into_iter().map(|(_, entry)| entry).collect());
        let failed = self.writer.write_with_bodies(entries, &self.keeping).await;
        let failures =
            failed.iter().map(|id| format!("a message that cannot be used, and is now the failed import {id}"));
        missing.into_iter().flatten().chain(failures).for_each(|what| progress.note_missing(1, what));
        Ok((count - failed.len()) as i64)
    }

    /// Gets a body or a saga, which is `None` if that takes too long. A failure is put down to it only if it comes
    /// again after the other instance has shown that it works.
    pub(super) async fn get_one(&self, path: &[&str]) -> Result<Option<Answer>, Fault> {
        let mut answer = None;
        for _ in 0..2 {
            answer = unless(Reason::Timeout, self.client.get(path, &[]).await)?;
            if answer.as_ref().is_some_and(|answer| !answer.status.is_server_error()) {
                break;
            }
            self.total().await?;
        }
        Ok(answer)
    }

    /// Returns what is wrong with the body, if anything is.
    async fn fetch_body(&self, row: &Row, record: &mut Record) -> Result<Option<String>, Fault> {
        let wrong =
            |cause: &str| Some(format!("the body of {:.200}: {cause}", row.message_id.as_deref().unwrap_or("")));
        let Some(id) = row.body_id() else { return Ok(wrong("its row has no address for it")) };
        if self.kept_size(record) == 0 {
            return Ok(wrong(&format!("it has {} bytes, which is more than MaxBodySizeToStore", record.body_size)));
        }
        let Some(answer) = self.get_one(&["messages", id, "body"]).await? else { return Ok(wrong(TOO_SLOW)) };
        let body = answer.content.filter(|body| (1..=self.keeping.max_body_size).contains(&body.len()));
        Ok(match (answer.status, body) {
            (StatusCode::OK, Some(body)) => {
                let (listed, size) = (record.body_size, body.len() as u64);
                (record.body, record.body_size) = (Some(body), size);
                wrong(&format!("it has {size} bytes, and was listed with {listed}; it is stored as it came"))
                    .filter(|_| size != listed)
            }
            (StatusCode::OK, None) => wrong("it is empty, or larger than it was listed"),
            (StatusCode::NO_CONTENT | StatusCode::NOT_FOUND, _) => wrong("the other instance has not kept it"),
            (status, _) => wrong(&format!("the other instance answered {status}")),
        })
    }
}
