//! Reads ranges of the objects that are in MongoDB.
//!
//! A query makes many small reads side by side. With a `find` for each, a new worker would first open dozens of
//! connections, and the database would spend more on the commands than on their pages. So only a few run at once, and
//! the reads that wait meanwhile share the next.

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{TryStreamExt, future::join_all};
use mongodb::bson::doc;
use tokio::sync::{
    Semaphore,
    mpsc::{self, UnboundedReceiver, UnboundedSender},
    oneshot,
};

use super::database::{PAGE, PAGES, PAGES_AT_ONCE, page_id};
use crate::{
    monitor::{Fault, Reason},
    store::{Store, timed_out},
};

const FINDS_AT_ONCE: usize = 8;
const READ_TIME: Duration = Duration::from_secs(20);

/// Its task ends when it is dropped.
pub struct PageReader {
    sender: UnboundedSender<(Read, Answer)>,
    /// For each read, the wait for its turn included.
    timeout: Duration,
}

type Answer = oneshot::Sender<Result<Bytes, Fault>>;

struct Read {
    object: String,
    range: Range<usize>,
}

impl Read {
    fn pages(&self) -> Range<usize> {
        self.range.start / PAGE..self.range.end.div_ceil(PAGE)
    }

    /// Copies what it wants of one of its pages to its place in `bytes`.
    fn copy(&self, page: usize, content: &[u8], bytes: &mut [u8]) {
        let start = self.range.start.max(page * PAGE);
        let wanted = content.get(start - page * PAGE..content.len().min(self.range.end - page * PAGE));
        if let Some(wanted) = wanted.filter(|_| content.len() <= PAGE) {
            bytes[start - self.range.start..][..wanted.len()].copy_from_slice(wanted);
        }
    }
}

impl PageReader {
    pub fn start(store: Store) -> Self {
        let (sender, mut waiting) = mpsc::unbounded_channel();
        let (turns, timeout) = (Arc::new(Semaphore::new(FINDS_AT_ONCE)), store.write_timeout());
        tokio::spawn(async move {
            while let Ok(turn) = turns.clone().acquire_owned().await
                && let Some(batch) = next_batch(&mut waiting).await
            {
                let store = store.clone();
                tokio::spawn(async move {
                    serve(&store, batch).await;
                    drop(turn);
                });
            }
        });
        Self { sender, timeout }
    }

    /// A page that is missing reads as zeros, so that the checksums tell just which chunks are damaged.
    pub async fn get(&self, object: &str, range: Range<u64>) -> Result<Bytes, Fault> {
        let (answer, answered) = oneshot::channel();
        let read = Read { object: object.into(), range: range.start as usize..range.end as usize };
        // If this fails, the answer is dropped too.
        let _ = self.sender.send((read, answer));
        let answered = tokio::time::timeout(self.timeout, answered).await.map_err(|_| timed_out(self.timeout))?;
        answered.map_err(|_| Fault::new(Reason::Error, "cannot read a segment, as the worker is stopping"))?
    }
}

/// The next read that is still wanted, and those behind it, until they have enough pages for one `find`.
async fn next_batch(waiting: &mut UnboundedReceiver<(Read, Answer)>) -> Option<Vec<(Read, Answer)>> {
    let (mut batch, mut pages) = (Vec::new(), 0);
    while batch.is_empty() || (pages < PAGES_AT_ONCE && !waiting.is_empty()) {
        let (read, answer) = waiting.recv().await?;
        if !answer.is_closed() {
            pages += read.pages().len();
            batch.push((read, answer));
        }
    }
    Some(batch)
}

/// It ends early once nobody waits for it, so that a silent connection does not keep its turn.
async fn serve(store: &Store, batch: Vec<(Read, Answer)>) {
    let (reads, mut answers): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
    let outcome = tokio::select! {
        outcome = find(store, &reads) => outcome.map_err(Fault::from),
        _ = join_all(answers.iter_mut().map(Answer::closed)) => return,
    };
    for (place, answer) in answers.into_iter().enumerate() {
        let _ = answer.send(outcome.as_ref().map(|all| all[place].clone()).map_err(Fault::clone));
    }
}

async fn find(store: &Store, reads: &[Read]) -> mongodb::error::Result<Vec<Bytes>> {
    let (mut wanted_by, mut all) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for (place, read) in reads.iter().enumerate() {
        read.pages().for_each(|page| wanted_by.entry(page_id(&read.object, page)).or_default().push((place, page)));
        all.push(vec![0; read.range.len()]);
    }
    let (pages, filter) = (store.for_queries(PAGES), doc! {"_id": {"$in": Vec::from_iter(wanted_by.keys())}});
    let mut cursor = pages.find(filter).batch_size(2 * PAGES_AT_ONCE as u32).max_time(READ_TIME).await?;
    while let Some(found) = cursor.try_next().await? {
        let (Ok(id), Ok(content)) = (found.get_str("_id"), found.get_binary("d")) else { continue };
        for &(place, page) in wanted_by.get(id).into_iter().flatten() {
            reads[place].copy(page, content.bytes, &mut all[place]);
        }
    }
    Ok(all.into_iter().map(Bytes::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_gets_its_range_of_the_pages_and_zeros_past_the_end() {
        let object: Vec<_> = (0..2 * PAGE + 100).map(|place| (place % 251) as u8 + 1).collect();
        let edges = [0, 1, PAGE - 1, PAGE, PAGE + 1, 2 * PAGE, object.len(), object.len() + 5, 3 * PAGE + 1];
        for range in edges.into_iter().flat_map(|start| edges.map(|end| start..end)).filter(|it| !it.is_empty()) {
            let (read, mut bytes) = (Read { object: String::new(), range: range.clone() }, vec![0; range.len()]);
            let found = object.chunks(PAGE).enumerate().filter(|(page, _)| read.pages().contains(page));
            found.for_each(|(page, content)| read.copy(page, content, &mut bytes));
            assert!(bytes.into_iter().eq(range.clone().map(|at| object.get(at).copied().unwrap_or(0))), "{range:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_that_gets_no_turn_times_out_and_is_given_up() {
        let ((sender, mut waiting), timeout) = (mpsc::unbounded_channel(), Duration::from_secs(60));
        let reader = PageReader { sender, timeout };
        let outcome = tokio::time::timeout(timeout + Duration::from_secs(1), reader.get("a", 0..1)).await;
        assert_eq!(outcome.unwrap().unwrap_err().reason, Reason::Timeout);
        drop(reader);
        assert!(next_batch(&mut waiting).await.is_none());
    }

    #[tokio::test]
    async fn reads_that_wait_share_a_find_unless_they_are_given_up() {
        let ((sender, mut waiting), mut wanted) = (mpsc::unbounded_channel(), Vec::new());
        for object in ["given up", "a", "given up", "b", "c", "given up"] {
            let (answer, answered) = oneshot::channel();
            wanted.extend((object != "given up").then_some(answered));
            sender.send((Read { object: object.into(), range: 0..PAGES_AT_ONCE / 2 * PAGE }, answer)).unwrap();
        }
        drop(sender);
        let mut batches = Vec::new();
        while let Some(batch) = next_batch(&mut waiting).await {
            batches.push(String::from_iter(batch.into_iter().map(|(read, _)| read.object)));
        }
        assert_eq!(batches, ["ab", "c"]);
    }
}
