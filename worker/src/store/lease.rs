//! Lets one worker at a time do a job. It saves work and noise; nothing's safety may rest on it.

use std::time::Duration;

use mongodb::bson::doc;
use uuid::Uuid;

use super::{
    Store,
    collection::META,
    document::date,
    error::{DUPLICATE_KEY, code_of},
};
use crate::{message::time::Ticks, monitor::Fault};

/// One worker's claim to a job.
pub struct Lease {
    store: Store,
    id: String,
    holder: String,
    term: Duration,
}

impl Lease {
    /// A claim that lapses `term` after it was last made. Instances that share a database each have their own.
    pub fn new(store: Store, job: &str, term: Duration) -> Self {
        let id = format!("lease/{job}/{}", store.instance);
        Self { store, id, holder: Uuid::new_v4().to_string(), term }
    }

    /// Takes or renews it. Returns false while another worker has it.
    pub async fn hold(&self) -> Result<bool, Fault> {
        let (meta, now) = (self.store.raw(META), Ticks::now());
        // A term that ends too far ahead was set by a clock that is wrong.
        let lapsed = [doc! {"until": {"$lt": date(now)}}, doc! {"until": {"$gt": date(now.after(self.term * 3))}}];
        let free = doc! {"_id": &self.id, "$or": [{"holder": &self.holder}, &lapsed[0], &lapsed[1]]};
        let claim = doc! {"$set": {"holder": &self.holder, "until": date(now.after(self.term))}};
        match self.store.within_deadline(meta.update_one(free, claim).upsert(true)).await? {
            Ok(_) => Ok(true),
            Err(error) if code_of(&error) == Some(DUPLICATE_KEY) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Lets another worker have it at once, if the database answers.
    pub(crate) async fn give_up(&self) {
        let _ =
            self.store.attempt(self.store.raw(META).delete_one(doc! {"_id": &self.id, "holder": &self.holder})).await;
    }

    /// Renews it while `work` runs. If another worker takes it, `work` is dropped.
    pub(crate) async fn during<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let holding = async {
            loop {
                tokio::time::sleep(self.term / 4).await;
                if self.hold().await == Ok(false) {
                    break;
                }
            }
        };
        tokio::select! { outcome = work => Some(outcome), () = holding => None }
    }
}
