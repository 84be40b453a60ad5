//! How much disk the database takes, where the server tells.

use mongodb::bson::{RawDocumentBuf, doc};

use super::{
    Store,
    document::number,
    error::{NAMESPACE_NOT_FOUND, code_of},
};
use crate::monitor::Fault;

impl Store {
    /// Sets the metrics. What the server leaves out, or gives as 0, has no series, so that it cannot pass for a reading.
    pub(crate) async fn measure_size(&self) -> Result<(), Fault> {
        let reply = self.attempt(self.database.run_command(doc! {"dbStats": 1})).await?;
        let (reply, metrics) = (RawDocumentBuf::try_from(reply)?, &self.monitor.metrics);
        if number(&reply, "fsTotalSize") > 0 {
            metrics.database_disk.with_label_values(&["used"]).set(number(&reply, "fsUsedSize"));
            metrics.database_disk.with_label_values(&["total"]).set(number(&reply, "fsTotalSize"));
        }
        let size = number(&reply, "storageSize") + number(&reply, "indexSize");
        if size > 0 {
            metrics.database_size.with_label_values::<&str>(&[]).set(size);
            metrics.storage_bytes.with_label_values(&["database"]).set(size);
        }
        Ok(())
    }

    /// What these collections and their indexes take of the database's files, without the room that is free in those.
    pub(crate) async fn size_of(&self, collections: &[&str]) -> Result<u64, Fault> {
        let mut sum = 0;
        for collection in collections {
            match self.within_deadline(self.database.run_command(doc! {"collStats": collection})).await? {
                Err(error) if code_of(&error) == Some(NAMESPACE_NOT_FOUND) => {}
                reply => {
                    let reply = RawDocumentBuf::try_from(reply?)?;
                    let [files, free, indexes] =
                        ["storageSize", "freeStorageSize", "totalIndexSize"].map(|field| number(&reply, field));
                    sum += (files - free + indexes).max(0).unsigned_abs();
                }
            }
        }
        Ok(sum)
    }
}
