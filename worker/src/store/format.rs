//! The version of the stored format. It is kept in `meta`, and only ever rises.

use std::sync::atomic::Ordering;

use mongodb::bson::doc;

use super::{Store, collection::META};
use crate::monitor::{Fault, Reason};

/// The newest format that this release reads and writes. It is the first with segments.
const NEWEST: i32 = 2;

impl Store {
    /// The same database, for a worker with this `StorageFormat`.
    pub(crate) fn wanting_format(self, wanted_format: Option<i32>) -> Self {
        Self { wanted_format, ..self }
    }

    /// The format that the database had at the last look; 0 before it is set up.
    pub(crate) fn format(&self) -> i32 {
        self.format.load(Ordering::Relaxed)
    }

    pub(crate) fn has_segments(&self) -> bool {
        self.format() >= 2
    }

    /// Whether `StorageFormat` asks for a newer format than the database has.
    pub(crate) fn is_to_be_raised(&self) -> bool {
        self.wanted_format > Some(self.format())
    }

    /// Fails on a format that this worker must not use. Returns whether the database has been set up before.
    pub async fn check_format(&self) -> Result<bool, Fault> {
        let Some(found) = self.attempt(self.raw(META).find_one(doc! {"_id": "format"})).await? else {
            return Ok(false);
        };
        let version = found.get_i32("version")?;
        let problem = match self.wanted_format {
            _ if !(1..=NEWEST).contains(&version) => {
                format!("this release knows only the formats up to {NEWEST}; run a newer one")
            }
            // A pod that runs already is about to be replaced by one that has raised it.
            Some(wanted) if wanted < version && self.format() == 0 => {
                format!("a format cannot be lowered; set StorageFormat to {version}, or leave it out")
            }
            _ => {
                self.format.fetch_max(version, Ordering::Relaxed);
                return Ok(true);
            }
        };
        Err(Fault::new(Reason::NewerFormat, format_args!("the database is in format {version}, and {problem}")))
    }

    /// Gives a new database its format. One whose `meta` has been dropped gets the one that it had.
    pub(super) async fn set_up_format(&self) -> Result<(), Fault> {
        if !self.check_format().await? {
            let version = Some(self.format()).filter(|&known| known > 0).or(self.wanted_format).unwrap_or(NEWEST);
            let (meta, update) = (self.raw(META), doc! {"$setOnInsert": {"version": version}});
            self.attempt(meta.update_one(doc! {"_id": "format"}, update).upsert(true)).await?;
            self.check_format().await?;
        }
        Ok(())
    }

    /// Raises the format to the one that is wanted. There is no way back.
    pub(crate) async fn raise_format(&self) -> Result<(), Fault> {
        let update = doc! {"$max": {"version": self.wanted_format.unwrap_or(1)}};
        self.attempt(self.raw(META).update_one(doc! {"_id": "format"}, update)).await?;
        self.check_format().await.map(drop)
    }
}
