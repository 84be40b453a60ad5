//! The fields of what may be kept in Blob storage or S3: the bodies, and the archive.

use auditorium_contract::{
    choice::{ArchiveType, BodyStorageType},
    setting::*,
    value::{bucket_name, container_name},
};
use auditorium_crds::{Archive, BodyStorage};

use super::{Environment, field::*};
use crate::instance::InvalidSpec;

type Result<T = ()> = std::result::Result<T, InvalidSpec>;

pub fn body_storage_type(bodies: &BodyStorage) -> Result<BodyStorageType> {
    read("bodyStorage.type", &bodies.storage_type, |text| match text.parse()? {
        BodyStorageType::Blob | BodyStorageType::S3 if bodies.blob.is_none() => {
            Err("it needs spec.bodyStorage.blob.connectionStringSecretRef".into())
        }
        usable => Ok(usable),
    })
}

pub fn set_bodies(env: &mut Environment, bodies: BodyStorage) -> Result {
    let kind = body_storage_type(&bodies)?;
    env.set(BODY_STORAGE_TYPE, kind);
    env.set(MAX_BODY_SIZE_TO_STORE, read("bodyStorage.maxBodySize", bodies.max_body_size, size)?);
    if let Some(blob) = bodies.blob {
        let name = read_name("bodyStorage.blob.containerName", blob.container_name, kind.object_storage())?;
        env.set_connection_string(BLOB_CONNECTION_STRING, blob.connection_string, blob.connection_string_secret_ref);
        env.set_optional(BLOB_CONTAINER_NAME, name);
    }
    Ok(())
}

pub fn set_archive(env: &mut Environment, archive: Archive, bodies: &BodyStorage) -> Result {
    let Archive { after, archive_type, connection_string_secret_ref, connection_string, container_name } = archive;
    let has_own = connection_string.is_some() || !connection_string_secret_ref.is_empty();
    // Unless the type of the bodies tells, only the worker sees which kind their connection string is for.
    let of_bodies = body_storage_type(bodies)?.object_storage();
    let may_share = |kind| bodies.blob.is_some() && of_bodies.is_none_or(|theirs| theirs == kind);
    let kind = read("archive.type", archive_type, |text| match text.parse()? {
        kind if kind == ArchiveType::Database || has_own || may_share(kind) => Ok(kind),
        _ => Err("it needs spec.archive.connectionStringSecretRef, or bodies in a place of the same type".into()),
    })?;
    env.set_optional(ARCHIVE_AFTER, read_duration("archive.after", after, ARCHIVE_AFTER_RANGE)?);
    env.set(ARCHIVE_TYPE, kind);
    if has_own {
        env.set_connection_string(ARCHIVE_CONNECTION_STRING, connection_string, connection_string_secret_ref);
    }
    env.set_optional(ARCHIVE_CONTAINER_NAME, read_name("archive.containerName", container_name, Some(kind))?);
    Ok(())
}

/// Azure allows fewer names than S3.
fn read_name(path: &str, name: Option<String>, kind: Option<ArchiveType>) -> Result<Option<String>> {
    read_optional(path, name, if kind == Some(ArchiveType::Blob) { container_name } else { bucket_name })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::fixtures::plan;

    /// The variables that `changes` add or alter, without their prefix.
    fn added(changes: Value) -> Vec<String> {
        let [before, after] = [json!({}), changes].map(|changes| plan(changes).unwrap().environment.variables);
        let new = after.into_iter().filter(|it| !before.contains(it));
        new.map(|it| format!("{}={}", it.name.replace("SERVICECONTROL_AUDIT_", ""), it.value.unwrap_or_default()))
            .collect()
    }

    #[test]
    fn without_the_fields_of_format_2_no_variable_is_added_so_that_no_pod_restarts() {
        let names: Vec<_> = plan(json!({})).unwrap().environment.variables.into_iter().map(|it| it.name).collect();
        let is_new = |name: &&String| ["ARCHIVE", "STORAGEFORMAT", "REBUILD"].iter().any(|word| name.contains(word));
        assert_eq!(names.iter().find(is_new), None);
    }

    #[test]
    fn the_archive_is_passed_on_and_its_secret_is_watched() {
        let secret = json!({"name": "cold", "key": "s3"});
        let archive =
            json!({"after": "00:10:00", "type": "s3", "connectionStringSecretRef": secret, "containerName": "A.b"});
        let expected =
            ["ARCHIVE_AFTER=10m", "ARCHIVE_TYPE=S3", "ARCHIVE_CONNECTIONSTRING=", "ARCHIVE_CONTAINERNAME=a.b"];
        assert_eq!(added(json!({"archive": archive})), expected);
        let plan = plan(json!({"archive": archive})).unwrap();
        assert!(plan.environment.secret_keys.iter().any(|it| it.name == "cold"));
        assert_eq!(
            plan.reword("check Archive/ConnectionString"),
            "check spec.archive.connectionStringSecretRef (key \"s3\" of Secret \"cold\")"
        );
    }

    #[test]
    fn bodies_in_s3_are_batched_and_share_their_bucket_with_the_archive() {
        let bodies = json!({"type": "s3", "blob": {"connectionString": "Region=eu-west-1", "containerName": "a.b"}});
        let added = added(json!({"bodyStorage": bodies, "archive": {"type": "S3"}}));
        for expected in ["BODYSTORAGETYPE=S3", "BLOBCONTAINERNAME=a.b", "BODYWRITERBATCHSIZE=500"] {
            assert!(added.contains(&format!("DATABASE_{expected}")), "{added:?}");
        }
        assert_eq!(Vec::from_iter(added.iter().filter(|it| it.starts_with("ARCHIVE"))), ["ARCHIVE_TYPE=S3"]);
    }

    #[test]
    fn a_place_that_cannot_work_is_refused() {
        let in_azure = json!({"type": "Blob", "blob": {"connectionString": "https://a.blob.core.windows.net"}});
        for (changes, expected) in [
            (json!({"bodyStorage": {"type": "S3"}}), "spec.bodyStorage.type is \"S3\": it needs spec.bodyStorage.blob"),
            (json!({"archive": {"type": "Blob"}}), "spec.archive.type is \"Blob\": it needs spec.archive.connection"),
            (json!({"archive": {"type": "S3"}, "bodyStorage": in_azure}), "spec.archive.type is \"S3\": it needs"),
            (json!({"archive": {"type": "Tape"}}), "spec.archive.type is \"Tape\": use one of Database, Blob, S3"),
            (json!({"archive": {"after": "9s"}}), "spec.archive.after is \"9s\": that is 9s; use 10s to"),
            (
                json!({"archive": {"type": "Blob", "containerName": "a.b"}, "bodyStorage": in_azure}),
                "spec.archive.containerName is \"a.b\": use 3 to 63",
            ),
        ] {
            let message = plan(changes).unwrap_err().0;
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
