//! The settings of what may be kept in Blob storage or S3: the bodies, and the archive.

use auditorium_contract::{
    choice::{ArchiveType, BodyStorageType},
    setting::*,
    value::{self, InvalidValue},
};

use super::{Environment, HOUR, Result, SettingError, storage::write_timeout};
use crate::objects::{Account, ArchiveSettings, ContainerSettings};

const DEFAULT_CONTAINER: &str = "message-bodies";

pub fn bodies(environment: &Environment, bodies: BodyStorageType) -> Result<Option<ContainerSettings>> {
    let account = account(environment, BLOB_CONNECTION_STRING, bodies.object_storage())?;
    let name = container_name(environment, BLOB_CONTAINER_NAME, account.as_ref())?;
    let Some(account) = account else { return Ok(None) };
    let name = name.map_or_else(|| default_name(environment, BLOB_CONTAINER_NAME, Some(&account)), Ok)?;
    Ok(Some(ContainerSettings { account, name, timeout: write_timeout(environment)? }))
}

pub fn archive(environment: &Environment, bodies: Option<&ContainerSettings>) -> Result<ArchiveSettings> {
    let kind = environment.read(ARCHIVE_TYPE, str::parse)?.unwrap_or(ArchiveType::Database);
    let shared = bodies.filter(|bodies| bodies.account.kind() == kind);
    // Where the bodies' account will do, its own may be of the other kind, for the sake of older segments.
    let needed = Some(kind).filter(|&kind| kind != ArchiveType::Database && shared.is_none());
    let archive = ArchiveSettings {
        after: environment.duration(ARCHIVE_AFTER, ARCHIVE_AFTER_RANGE)?.unwrap_or(HOUR),
        kind,
        container: String::new(),
        own_account: account(environment, ARCHIVE_CONNECTION_STRING, needed)?,
        bodies_account: bodies.map(|bodies| bodies.account.clone()),
        timeout: write_timeout(environment)?,
    };
    let account = archive.account(kind);
    let name = container_name(environment, ARCHIVE_CONTAINER_NAME, account)?.or(shared.map(|it| it.name.clone()));
    let container = name.map_or_else(|| default_name(environment, ARCHIVE_CONTAINER_NAME, account), Ok)?;
    Ok(ArchiveSettings { container, ..archive })
}

/// If a kind is `needed`, the setting is required and must be of that kind.
fn account(environment: &Environment, setting: Setting, needed: Option<ArchiveType>) -> Result<Option<Account>> {
    let account = environment.secret(setting, |text| {
        let account = Account::parse(text, setting, needed)?;
        match needed.filter(|&needed| needed != account.kind()) {
            Some(needed) => Err(InvalidValue(format!(
                "it is for the type {}, and the type is {needed}; change one of the two",
                account.kind()
            ))),
            None => Ok(account),
        }
    })?;
    if account.is_none() && needed.is_some() { Err(SettingError::Missing(setting)) } else { Ok(account) }
}

/// Without an account, it takes a name that either kind allows.
fn container_name(environment: &Environment, setting: Setting, account: Option<&Account>) -> Result<Option<String>> {
    environment.read(setting, |text| account.map_or_else(|| value::bucket_name(text), |it| it.container_name(text)))
}

/// All of Amazon's customers share one set of bucket names, so there the default would be a stranger's bucket.
fn default_name(environment: &Environment, setting: Setting, account: Option<&Account>) -> Result<String> {
    let is_redirected = environment.variable("AWS_ENDPOINT_URL").is_some_and(|url| !url.is_empty());
    match account.is_some_and(Account::is_amazon) && !is_redirected {
        true => Err(SettingError::Missing(setting)),
        false => Ok(DEFAULT_CONTAINER.into()),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{monitor::Monitor, settings::tests::read};

    const AZURE: &str = "AccountName=a;AccountKey=a2V5";
    const MINIO: &str = "ServiceUrl=http://box:9000;AccessKeyId=a;SecretAccessKey=hunter2";
    const BODIES: &str = "Database_BlobConnectionString";
    const ARCHIVE: &str = "Archive_ConnectionString";

    #[test]
    fn the_archive_is_in_the_database_after_an_hour_unless_it_is_set() {
        let archive = read(&[(BODIES, AZURE)]).unwrap().archive;
        assert_eq!((archive.kind, archive.after), (ArchiveType::Database, HOUR));
        let archive = read(&[("Archive_Type", " s3\n"), ("Archive_After", "10 S"), (ARCHIVE, MINIO)]).unwrap().archive;
        assert_eq!((archive.kind, archive.after), (ArchiveType::S3, Duration::from_secs(10)));
    }

    #[test]
    fn the_archive_shares_the_container_of_bodies_of_its_kind() {
        for (kind, account) in [("Blob", AZURE), ("S3", MINIO), ("S3", "Region=eu-west-1")] {
            let shared = [("Archive_Type", kind), (BODIES, account), ("Database_BlobContainerName", "Ours")];
            assert_eq!(read(&shared).unwrap().archive.container, "ours");
            let apart = [&shared[..], &[("Archive_ContainerName", "Old\n")]].concat();
            assert_eq!(read(&apart).unwrap().archive.container, "old");
        }
    }

    #[test]
    fn either_connection_string_keeps_its_kind_readable() {
        let open = |settings: &[_], kind| {
            let archive = read(settings).unwrap().archive;
            archive.open(kind, "old", &Monitor::new().unwrap()).err().map(|fault| fault.message).unwrap_or_default()
        };
        for both in [[(BODIES, AZURE), (ARCHIVE, MINIO)], [(BODIES, MINIO), (ARCHIVE, AZURE)]] {
            let both = [&both[..], &[("Archive_Type", "S3")]].concat();
            assert_eq!([ArchiveType::Blob, ArchiveType::S3].map(|kind| open(&both, kind)), ["", ""]);
        }
        assert!(open(&[(BODIES, AZURE)], ArchiveType::S3).contains("in Archive/ConnectionString"));
        assert!(open(&[(ARCHIVE, MINIO)], ArchiveType::Blob).contains("in Database/BlobConnectionString"));
    }

    #[test]
    fn bodies_in_s3_are_batched_and_their_bucket_may_have_dots() {
        let name = ("Database_BlobContainerName", "audit.example");
        let settings = read(&[("Database_BodyStorageType", "s3"), (BODIES, MINIO), name]).unwrap();
        assert!(settings.tuning.body_writer.is_some());
        assert_eq!(settings.body_container.unwrap().name, "audit.example");
        assert!(read(&[(BODIES, AZURE), name]).is_err());
    }

    #[test]
    fn an_azure_string_with_a_key_of_s3_is_still_azure() {
        let settings = read(&[(BODIES, "AccountName=a;AccountKey=a2V5;Region=westeurope")]).unwrap();
        assert_eq!(settings.blobs.unwrap().account.endpoint.as_str(), "https://a.blob.core.windows.net/");
    }

    #[test]
    fn a_refusal_names_the_setting_and_no_secret() {
        let bodies_in = |kind| ("Database_BodyStorageType", kind);
        let cases: [(&[_], _); 9] = [
            (&[("Archive_After", "9s")], "that is 9s; use a duration from 10s"),
            (&[("Archive_Type", "Tape")], "use one of Database, Blob, S3"),
            (&[("Archive_Type", "S3"), (BODIES, AZURE)], "Archive/ConnectionString is required"),
            (&[("Archive_Type", "Blob"), (ARCHIVE, MINIO)], "it is for the type S3, and the type is Blob"),
            (&[("Archive_Type", "S3"), (ARCHIVE, "Region=eu-west-1")], "Archive/ContainerName is required"),
            (&[bodies_in("S3")], "Database/BlobConnectionString is required"),
            (&[bodies_in("S3"), (BODIES, AZURE)], "it is for the type Blob, and the type is S3"),
            (&[bodies_in("S3"), (BODIES, "hunter2")], "at least Region or ServiceUrl"),
            (&[bodies_in("S3"), (BODIES, "Region=eu-west-1")], "Database/BlobContainerName is required"),
        ];
        for (settings, expected) in cases {
            let message = read(settings).err().unwrap().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }
}
