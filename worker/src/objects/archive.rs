//! Where sealed messages go, and the way to those that went elsewhere before.

use std::{sync::Arc, time::Duration};

use auditorium_contract::{
    choice::ArchiveType,
    setting::{ARCHIVE_CONNECTION_STRING, BLOB_CONNECTION_STRING},
};
use uuid::Uuid;

use super::{Account, Container, Objects};
use crate::monitor::{Fault, Monitor, Reason};

/// When messages are sealed into segments, and where those are kept.
#[derive(Clone)]
pub struct ArchiveSettings {
    /// The age since ingestion at which a message is sealed.
    pub after: Duration,
    /// Where new segments go.
    pub kind: ArchiveType,
    /// Their container or bucket, unless they go to the database.
    pub container: String,
    /// That of `Archive/ConnectionString`. It wins over the bodies' if both are of one kind.
    pub(crate) own_account: Option<Account>,
    pub(crate) bodies_account: Option<Account>,
    /// The deadline of each request.
    pub(crate) timeout: Duration,
}

impl ArchiveSettings {
    /// The container or bucket of this name. Nothing connects yet. Never called with `ArchiveType::Database`. If no
    /// connection string leads to `kind`, the fault says which setting to put back.
    pub fn open(&self, kind: ArchiveType, container: &str, monitor: &Arc<Monitor>) -> Result<Arc<dyn Objects>, Fault> {
        Ok(self.open_container(kind, container, monitor)?)
    }

    /// [`Container::check`] for the place of new segments, which is not the database.
    pub(crate) async fn check(&self, monitor: &Arc<Monitor>) -> Result<bool, Fault> {
        let name = format!("segments/check-{}", Uuid::new_v4().simple());
        self.open_container(self.kind, &self.container, monitor)?.check(&name).await
    }

    pub(crate) fn account(&self, kind: ArchiveType) -> Option<&Account> {
        self.own_account.iter().chain(&self.bodies_account).find(|account| account.kind() == kind)
    }

    /// Names the keys of its own connection string that have no effect, if there are any.
    pub(crate) fn warning(&self) -> Option<String> {
        self.own_account.as_ref()?.warning()
    }

    fn open_container(
        &self,
        kind: ArchiveType,
        name: &str,
        monitor: &Arc<Monitor>,
    ) -> Result<Arc<dyn Container>, Fault> {
        let account = self.account(kind).ok_or_else(|| self.no_way_to(kind, name))?;
        let unusable = |error| Fault::new(Reason::Error, format_args!("cannot open the archive {name}: {error:#}"));
        account.open(name, self.timeout, monitor.clone()).map_err(unusable)
    }

    fn no_way_to(&self, kind: ArchiveType, name: &str) -> Fault {
        let (reason, place) = match kind {
            ArchiveType::S3 => (Reason::NoBucket, "S3 bucket"),
            _ => (Reason::BlobConnectionStringMissing, "Blob container"),
        };
        // Either setting will do, so it names one that is free.
        let is_only_own_taken = self.own_account.is_some() && self.bodies_account.is_none();
        let setting = if is_only_own_taken { BLOB_CONNECTION_STRING } else { ARCHIVE_CONNECTION_STRING };
        let advice = format!("put its connection string back, in {}, until they have expired", setting.name);
        Fault::new(reason, format_args!("the messages in the {place} {name} cannot be read; {advice}"))
    }
}
