//! Spreads the large collections over the shards of a MongoDB cluster.

use mongodb::bson::doc;

use super::{Store, error::is_refusal};
use crate::monitor::{Fault, Reason};

/// Their ids rise with time or share a start, so only a hash of them spreads the writes.
const LARGE_COLLECTIONS: [&str; 3] = ["messages", "index_pages", "segment_pages"];

impl Store {
    /// Only while it is empty. One with documents would have to be indexed and moved, which its owner should time.
    pub(super) async fn shard(&self, collection: &str) -> Result<(), Fault> {
        if !self.has_segments() || !self.server.is_mongodb() || !LARGE_COLLECTIONS.contains(&collection) {
            return Ok(());
        }
        let admin = self.database.client().database("admin");
        let is_router =
            self.attempt(admin.run_command(doc! {"hello": 1})).await?.get_str("msg").ok() == Some("isdbgrid");
        if !is_router || self.attempt(self.raw(collection).find_one(doc! {})).await?.is_some() {
            return Ok(());
        }
        let name = format!("{}.{collection}", self.database.name());
        let sharding = async {
            if admin.run_command(doc! {"listShards": 1}).await?.get_array("shards").is_ok_and(|all| all.len() > 1) {
                admin.run_command(doc! {"shardCollection": &name, "key": {"_id": "hashed"}}).await?;
            }
            Ok(())
        };
        match self.within_deadline(sharding).await? {
            Err(error) if is_refusal(&error) || Fault::from(error.clone()).reason == Reason::AccessRefused => {
                let cause = Fault::from(error);
                tracing::warn!(
                    "{name} stays on one shard; shard it by a hashed _id, as docs/databases.md shows: {cause}"
                );
                Ok(())
            }
            outcome => Ok(outcome?),
        }
    }
}
