//! The worker's settings, read once and checked before anything starts.

mod api;
mod environment;
mod import;
mod objects;
pub(crate) mod otlp;
mod parts;
mod storage;

use std::time::Duration;

use auditorium_contract::{
    backpressure::Thresholds,
    choice::{BodyStorageType, LogLevel},
    retention::Rule,
    setting::*,
    transport::TransportType,
    tuning::{self, Requested, RequestedBodyWriter, Tuning},
    value,
};

use self::environment::Result;
pub use self::environment::{Environment, SettingError};
use crate::{
    api::ApiSettings,
    bodies::BlobSettings,
    import::ImportSettings,
    memory::{Budget, SMALLEST_LIMIT, cgroup},
    message::record::Keeping,
    monitor::logging::LogFormat,
    net::tls::TlsFiles,
    objects::{ArchiveSettings, ContainerSettings},
    search::SearchSettings,
    store::DatabaseSettings,
    transport::TransportSettings,
};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);

/// ServiceControl's settings that mean nothing here.
const IGNORED: [&str; 19] = [
    "Authentication.ValidateIssuerSigningKey",
    "DatabaseMaintenancePort",
    "DbPath",
    "ExpirationProcessTimerInSeconds",
    "LoggingProviders",
    "LogPath",
    "MaintenanceMode",
    "MinimumStorageLeftRequiredForIngestion",
    "PersistenceType",
    "PrintMetrics",
    "RavenDB/ClientCertificateBase64",
    "RavenDB/ClientCertificatePassword",
    "RavenDB/ClientCertificatePath",
    "RavenDB/ConnectionString",
    "RavenDB/DatabaseName",
    "RavenDBLogLevel",
    "SeqAddress",
    "TimeToRestartAuditIngestionAfterFailure",
    "VirtualDirectory",
];

/// Every setting. It holds secrets, so it cannot be printed.
pub struct Settings {
    /// The instance's name.
    pub instance_name: String,
    /// What tells it from other instances.
    pub instance_id: String,
    /// The broker and its queues.
    pub queues: QueueSettings,
    /// The database.
    pub database: DatabaseSettings,
    /// The storage format, if the user chose one.
    pub storage_format: Option<i32>,
    /// The container or bucket of bodies, if a connection string is set.
    pub body_container: Option<ContainerSettings>,
    /// The same as the first release gave it, if it is in Blob storage.
    pub blobs: Option<BlobSettings>,
    /// When messages are sealed, and where they go then.
    pub archive: ArchiveSettings,
    /// How records are made findable.
    pub search: SearchSettings,
    /// Each new value asks for one rebuilding of the index.
    pub search_rebuild: Option<String>,
    /// What counts as pressure, unless backpressure is off.
    pub backpressure: Option<Thresholds>,
    /// What is kept of a message.
    pub keeping: Keeping,
    /// The retentions of some types and endpoints.
    pub retention_rules: Vec<Rule>,
    /// The most bytes that are stored.
    pub max_storage_size: Option<u64>,
    /// The percentage of the database's disk that should be free.
    pub least_free_disk: u32,
    /// Whether the API may erase messages, and apply the retention to them.
    pub allows_erasure: bool,
    /// How history is copied from another instance.
    pub import: ImportSettings,
    /// The sizes of the pipeline.
    pub tuning: Tuning,
    /// How much memory each part may hold.
    pub memory: Budget,
    /// The HTTP servers.
    pub api: ApiSettings,
    /// How much is logged.
    pub log_level: LogLevel,
    /// How it is logged, if the user chose.
    pub log_format: Option<LogFormat>,
    /// How long draining may take.
    pub shutdown_timeout: Duration,
    /// The settings that are set and mean nothing here.
    pub ignored: Vec<&'static str>,
}

/// The broker and its queues.
pub struct QueueSettings {
    /// The queueing system.
    pub transport_type: TransportType,
    /// How to reach it. A worker that does not ingest can do without.
    pub transport: Option<TransportSettings>,
    /// The files for TLS towards it.
    pub tls: TlsFiles,
    /// How long messages stay with a worker that has gone quiet.
    pub lease: Duration,
    /// The most messages a second that the instance's workers take together.
    pub max_rate: Option<u32>,
    /// The audit queue.
    pub audit: String,
    /// Whether this worker drains it.
    pub ingests: bool,
    /// The queue that messages are forwarded to.
    pub audit_log: String,
    /// Whether they are.
    pub forwards: bool,
    /// The address of the ServiceControl primary.
    pub primary: Option<String>,
}

impl Settings {
    /// Reads and checks every setting.
    pub fn read(environment: &Environment) -> Result<Self> {
        let instance_name = environment.text(INSTANCE_NAME).or_else(|| Some(environment.find("InternalQueueName")?.1));
        let instance_name = instance_name.unwrap_or("Particular.ServiceControl.Audit".into());
        let keeping = storage::keeping(environment)?;
        let memory = memory(environment)?;
        let search = storage::search(environment, &memory)?;
        let body_container = objects::bodies(environment, keeping.bodies)?;
        Ok(Self {
            instance_id: environment.text(INSTANCE_ID).unwrap_or_else(|| instance_name.clone()),
            instance_name,
            queues: queues(environment)?,
            database: storage::database(environment)?,
            storage_format: storage::format(environment)?,
            blobs: body_container.as_ref().and_then(BlobSettings::of),
            archive: objects::archive(environment, body_container.as_ref())?,
            body_container,
            search,
            search_rebuild: environment.text(SEARCH_REBUILD),
            memory,
            backpressure: storage::backpressure(environment)?,
            keeping,
            retention_rules: storage::retention_rules(environment)?,
            max_storage_size: storage::cap(environment, search.engine)?,
            least_free_disk: environment.count(DATA_SPACE_REMAINING_THRESHOLD, 0..=100)?.unwrap_or(20),
            allows_erasure: environment.flag(ALLOW_ERASURE, false)?,
            import: import::read(environment)?,
            tuning: tuning(environment, keeping.bodies)?,
            api: api::read(environment)?,
            log_level: environment.read(LOG_LEVEL, str::parse)?.unwrap_or(LogLevel::Information),
            log_format: environment.read(LOG_FORMAT, str::parse)?,
            shutdown_timeout: environment.duration(SHUTDOWN_TIMEOUT, Duration::ZERO..=HOUR)?.unwrap_or(5 * SECOND),
            ignored: IGNORED.into_iter().filter(|name| environment.find(name).is_some()).collect(),
        })
    }
}

fn required<T>(setting: Setting, read: impl FnOnce(Setting) -> Result<Option<T>>) -> Result<T> {
    read(setting)?.ok_or(SettingError::Missing(setting))
}

fn queues(environment: &Environment) -> Result<QueueSettings> {
    let transport_type = required(TRANSPORT_TYPE, |setting| environment.read(setting, str::parse))?;
    let ingest_by_default =
        environment.variable("SERVICECONTROL_INGESTAUDITMESSAGES").map(value::boolean) != Some(Ok(false));
    let parse = |text: &str| TransportSettings::parse(transport_type, text);
    let given = environment.secret(TRANSPORT_CONNECTION_STRING, parse)?;
    let ingests = environment.flag(INGEST_AUDIT_MESSAGES, ingest_by_default)?;
    let audit = environment.text(AUDIT_QUEUE).unwrap_or("audit".into());
    let forwards = environment.flag(FORWARD_AUDIT_MESSAGES, false)?;
    let elsewhere = |text: &str| match forwards && text == audit {
        true => Err("forwarding to the audit queue itself would never end; use another queue".into()),
        false => Ok(text.to_owned()),
    };
    let (queue, machine) = audit.split_at(audit.find('@').unwrap_or(audit.len()));
    Ok(QueueSettings {
        transport_type,
        transport: match ingests {
            // Some transports can do without a connection string.
            true => Some(required(TRANSPORT_CONNECTION_STRING, |_| Ok(given.or_else(|| parse("").ok())))?),
            false => given,
        },
        tls: TlsFiles {
            ca: environment.file(TRANSPORT_CA_FILE)?,
            certificate: environment.file(TRANSPORT_CLIENT_CERTIFICATE_FILE)?,
            key: environment.file(TRANSPORT_CLIENT_KEY_FILE)?,
        },
        lease: environment.duration(TRANSPORT_LEASE, LEASE_RANGE)?.unwrap_or(60 * SECOND),
        max_rate: environment.count(MAX_MESSAGES_PER_SECOND, 1..=u32::MAX)?,
        audit_log: environment.read(AUDIT_LOG_QUEUE, elsewhere)?.unwrap_or_else(|| format!("{queue}.log{machine}")),
        forwards,
        primary: environment.text(SERVICE_CONTROL_QUEUE),
        audit,
        ingests,
    })
}

fn memory(environment: &Environment) -> Result<Budget> {
    let bytes = |text: &str| value::size(text).map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    let limit = environment.read(MEMORY_LIMIT, |text| match bytes(text)? {
        limit if limit < SMALLEST_LIMIT => Err(value::InvalidValue(format!("use {}Mi or more", SMALLEST_LIMIT >> 20))),
        limit => Ok(limit),
    })?;
    Ok(Budget::new(limit.or_else(cgroup::limit), environment.read(SEARCH_CACHE_SIZE, bytes)?))
}

fn tuning(environment: &Environment, bodies: BodyStorageType) -> Result<Tuning> {
    let body_writer = RequestedBodyWriter {
        batch_size: environment.count(BODY_WRITER_BATCH_SIZE, 1..=u32::MAX)?,
        writers: environment.count(BODY_WRITER_PARALLEL_WRITERS, 1..=u32::MAX)?,
        batch_timeout: environment.duration(BODY_WRITER_BATCH_TIMEOUT, tuning::BODY_BATCH_TIMEOUT_RANGE)?,
    };
    Ok(tuning::tune(&Requested {
        target_rate: environment.count(TARGET_MESSAGE_INGESTION_RATE, 1..=u32::MAX)?,
        batch_size: environment.count(BATCH_SIZE, tuning::BATCH_SIZE_RANGE)?,
        writers: environment.count(MAX_PARALLEL_WRITERS, tuning::WRITERS_RANGE)?,
        batch_timeout: environment.duration(BATCH_TIMEOUT, tuning::BATCH_TIMEOUT_RANGE)?,
        concurrency: environment.count(MAXIMUM_CONCURRENCY_LEVEL, 1..=u32::MAX)?,
        body_writer: bodies.object_storage().map(|_| body_writer),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn read(more: &[(&str, &str)]) -> Result<Settings> {
        let least = [
            ("TRANSPORTTYPE", "RabbitMQ.QuorumConventionalRouting"),
            ("CONNECTIONSTRING", "host=mq"),
            ("DATABASE_CONNECTIONSTRING", "mongodb://db\n"),
        ];
        Settings::read(&least.iter().chain(more).copied().collect())
    }

    fn refusal(variable: &str, value: &str) -> String {
        read(&[(variable, value)]).err().unwrap().to_string()
    }

    #[test]
    fn a_bad_setting_is_refused_with_its_name_its_value_and_what_is_allowed() {
        assert_eq!(
            refusal("AuditIngestionBatchSize", "501"),
            "the setting AuditIngestionBatchSize (AuditIngestionBatchSize) cannot be \"501\": use a whole number from 1 to 500"
        );
        assert!(refusal("AUDITINGESTIONBATCHTIMEOUT", "100").ends_with("that is 100d; use a duration from 10ms to 5s"));
        assert!(refusal("CONNECTIONSTRING", "").contains("SERVICECONTROL_AUDIT_CONNECTIONSTRING"));
    }

    #[test]
    fn without_ingestion_the_broker_may_be_left_out_in_whole_or_in_part() {
        for transport_type in ["", "RabbitMQ.QuorumConventionalRouting"] {
            let given = [("DATABASE_CONNECTIONSTRING", "mongodb://db"), ("TRANSPORTTYPE", transport_type)];
            let queues = Settings::read(&Environment::from_iter(given).without_ingestion()).unwrap().queues;
            assert!(queues.transport.is_none() && !queues.ingests);
        }
    }

    #[test]
    fn a_bad_connection_string_is_not_shown() {
        assert!(!refusal("CONNECTIONSTRING", "password=secret").contains("secret"));
    }

    #[test]
    fn security_settings_that_contradict_each_other_are_refused() {
        assert!(refusal("AUTHENTICATION_ENABLED", "True").contains("Authentication.Authority is required"));
        assert!(refusal("AUTHENTICATION_ROLEBASEDAUTHORIZATIONENABLED", "true").contains("Authentication.Enabled"));
        assert!(refusal("HTTPS_ENABLED", "true").contains("Https.CertificatePath is required"));
        let plain = [("AUTHENTICATION_ENABLED", "true"), ("AUTHENTICATION_AUTHORITY", "http://id")];
        assert!(read(&plain).err().unwrap().to_string().contains("RequireHttpsMetadata"));
    }

    #[test]
    fn the_format_and_the_rebuilding_are_unset_unless_they_are_given() {
        let passed_on = |more| {
            let settings = read(more).unwrap();
            (settings.for_storage().format, settings.for_storage().rebuild.map(str::to_owned))
        };
        assert_eq!(passed_on(&[("SEARCH_REBUILD", " ")]), (None, None));
        let given = [("STORAGEFORMAT", "2\n"), ("SEARCH_REBUILD", " after the restore\n")];
        assert_eq!(passed_on(&given), (Some(2), Some("after the restore".into())));
        assert!(refusal("STORAGEFORMAT", "3").ends_with("use a whole number from 1 to 2"));
    }

    #[test]
    fn the_log_queue_follows_the_audit_queue() {
        assert_eq!(read(&[("SERVICEBUS_AUDITQUEUE", "audit@box")]).unwrap().queues.audit_log, "audit.log@box");
    }

    #[test]
    fn a_short_retention_needs_validation_off() {
        assert!(refusal("AUDITRETENTIONPERIOD", "5s").contains("from 1h to 3650d"));
        let settings = read(&[("AUDITRETENTIONPERIOD", "5s"), ("VALIDATECONFIG", "False")]).unwrap();
        assert_eq!(settings.keeping.retention, 5 * SECOND);
    }

    #[test]
    fn a_cap_is_refused_by_name_where_nothing_is_sealed() {
        assert_eq!(read(&[("MAXSTORAGESIZE", "2 GiB\n")]).unwrap().max_storage_size, Some(2 << 30));
        for (other, cause) in
            [(("SEARCHENGINE", "None"), "SearchEngine=None"), (("STORAGEFORMAT", "1"), "StorageFormat")]
        {
            assert!(read(&[("MAXSTORAGESIZE", "2Gi"), other]).err().unwrap().to_string().contains(cause));
        }
    }

    #[test]
    fn settings_of_the_reference_that_mean_nothing_here_are_named() {
        let settings = read(&[("RAVENDB_CONNECTIONSTRING", "http://raven"), ("SEQADDRESS", "http://seq")]).unwrap();
        assert_eq!(settings.ignored, ["RavenDB/ConnectionString", "SeqAddress"]);
    }
}
