//! The worker's settings, and the environment variables that carry them.

use std::{ops::RangeInclusive, time::Duration};

/// One worker setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Setting {
    /// The name as documented, such as `Database/ConnectionString`.
    pub name: &'static str,
    /// What applies when it is not set, in words.
    pub default: &'static str,
    /// What it does, for the settings reference.
    pub about: &'static str,
}

impl Setting {
    /// The variable that the operator sets. It wins over every other spelling.
    pub fn variable(&self) -> String {
        self.spellings().swap_remove(0)
    }

    /// Every variable that carries this setting; the first that exists wins.
    pub fn spellings(&self) -> Vec<String> {
        spellings(self.name)
    }
}

/// Every variable that carries the setting called `name`; the first that exists wins.
pub fn spellings(name: &str) -> Vec<String> {
    let bare = name.replace(['.', '/'], "_");
    if name.starts_with("ServiceBus/") {
        return vec![bare.to_uppercase(), bare];
    }
    let prefixed = format!("ServiceControl_Audit_{bare}");
    let mut spellings = vec![prefixed.to_uppercase(), prefixed, bare.to_uppercase(), bare];
    // Shells and platforms set these three for reasons of their own.
    spellings.retain(|variable| !["HOSTNAME", "PORT", "NAME"].contains(&variable.as_str()));
    spellings
}

macro_rules! settings {
    ($($(#[doc = $about:literal])+ $constant:ident = $name:literal, $default:literal;)+) => {
        $($(#[doc = $about])+
        pub const $constant: Setting = Setting { name: $name, default: $default, about: concat!($($about),+) };)+

        /// Every setting, in the order of the settings reference.
        pub const ALL: &[Setting] = &[$($constant),+];
    };
}

settings! {
    /// The queueing system that your endpoints use, such as `RabbitMQ.QuorumConventionalRouting`.
    TRANSPORT_TYPE = "TransportType", "required";
    /// How to reach the queueing system. [transports.md](transports.md) has the form for each.
    TRANSPORT_CONNECTION_STRING = "ConnectionString", "required, except for SQS and Learning";
    /// A PEM file of the certificate authorities to trust for the broker.
    TRANSPORT_CA_FILE = "Transport/CaFile", "the system's authorities";
    /// A PEM file with the certificate chain with which the worker identifies itself to the broker.
    TRANSPORT_CLIENT_CERTIFICATE_FILE = "Transport/ClientCertificateFile", "none";
    /// A PEM file with the private key of that client certificate.
    TRANSPORT_CLIENT_KEY_FILE = "Transport/ClientKeyFile", "the certificate's file";
    /// How long the messages of a dead or frozen worker wait before they are delivered again, from 3 seconds to 1 hour.
    /// It applies to PostgreSQL, SQS and Storage Queues.
    TRANSPORT_LEASE = "Transport/Lease", "1 minute";
    /// The most messages a second that all workers of the instance take together, so that a backlog cannot use up a
    /// broker that the endpoints need too. Give every worker the same value.
    MAX_MESSAGES_PER_SECOND = "Transport/MaxMessagesPerSecond", "no limit";
    /// The queue that endpoints send their audit messages to.
    AUDIT_QUEUE = "ServiceBus/AuditQueue", "`audit`";
    /// If `false`, the worker takes no messages from the queue, and only serves the API.
    INGEST_AUDIT_MESSAGES = "IngestAuditMessages", "`true`";
    /// The queue of the ServiceControl primary, your error instance. If it is set, ingesting workers tell the primary
    /// of new endpoints, and send it the custom checks, which are their health reports.
    SERVICE_CONTROL_QUEUE = "ServiceControlQueueAddress", "none";
    /// If `true`, a copy of each stored message is sent on to the audit log queue. Saga updates are not.
    FORWARD_AUDIT_MESSAGES = "ForwardAuditMessages", "`false`";
    /// The audit log queue, to which messages are forwarded.
    AUDIT_LOG_QUEUE = "ServiceBus/AuditLogQueue", "the audit queue + `.log`";

    /// The MongoDB URL.
    DATABASE_CONNECTION_STRING = "Database/ConnectionString", "required";
    /// The database to use. It overrides the one in the URL.
    DATABASE_NAME = "Database/Name", "the one in the URL, or `audit`";
    /// A PEM file of the certificate authorities to trust for the database. It overrides the URL's, and turns TLS on.
    DATABASE_CA_FILE = "Database/CaFile", "the public authorities";
    /// Which product the database is, if the worker detects it wrongly: `Auto`, `MongoDBCommunity`,
    /// `MongoDBEnterprise`, `Atlas`, `AzureDocumentDB`, `AmazonDocumentDB`, `AmazonDocumentDBElastic` or `Unknown`.
    DATABASE_PRODUCT = "Database/Product", "`Auto`";
    /// The seconds after which a write without an answer is given up and tried again, from 1 to 3600.
    WRITE_TIMEOUT = "BulkInsertCommitTimeoutInSeconds", "60";
    /// How long a message is kept after it was stored, from 1 hour to 10 years.
    AUDIT_RETENTION_PERIOD = "AuditRetentionPeriod", "7 days";
    /// [Other retentions](retention.md#rules) by type and endpoint, as JSON such as
    /// `[{"messageType": "Heartbeat", "retention": "1h"}]`.
    RETENTION_RULES = "RetentionRules", "none";
    /// [A cap](retention.md#a-cap-on-size) on the size of all that is stored, such as `500Gi`. It needs a unit, and must
    /// be `1Gi` or more.
    MAX_STORAGE_SIZE = "MaxStorageSize", "none";
    /// A custom check fails when less than this percentage of the database's disk is free.
    DATA_SPACE_REMAINING_THRESHOLD = "DataSpaceRemainingThreshold", "20";
    /// The size of the largest body that is kept. A message with a larger one is stored without its body.
    MAX_BODY_SIZE_TO_STORE = "MaxBodySizeToStore", "102400 bytes";
    /// The [storage format](storage.md), 1 or 2. Raising it converts what is stored, and cannot be undone.
    STORAGE_FORMAT = "StorageFormat", "the newest for a new database; an existing one keeps its own";

    /// How long after it was stored a message is sealed into a segment of the archive. It must be 10 s or more.
    ARCHIVE_AFTER = "Archive/After", "1 hour";
    /// Where new segments go: into the database (`Database`), Azure Blob Storage (`Blob`), or S3 (`S3`).
    ARCHIVE_TYPE = "Archive/Type", "`Database`";
    /// The connection string of the archive's Azure storage account, or [of S3](databases.md#bodies-in-s3). If you
    /// change the type, keep it set until the last segment there has expired.
    ARCHIVE_CONNECTION_STRING = "Archive/ConnectionString", "that of the bodies, if it is for the same type";
    /// The container or bucket for new segments. It is created if it is missing.
    ARCHIVE_CONTAINER_NAME = "Archive/ContainerName",
        "that of the bodies, if it is of the same type; otherwise `message-bodies`, but required for Amazon S3";

    /// Where bodies are kept: nowhere (`None`), in the database (`Database`), in Azure Blob Storage (`Blob`), or in S3
    /// (`S3`).
    BODY_STORAGE_TYPE = "Database/BodyStorageType", "`Database`";
    /// The connection string of the Azure storage account, or [of S3](databases.md#bodies-in-s3). If you move away from
    /// `Blob` or `S3`, keep it set until the last body there has expired.
    BLOB_CONNECTION_STRING = "Database/BlobConnectionString", "required for `Blob` and `S3`";
    /// The container or bucket for bodies. It is created if it is missing.
    BLOB_CONTAINER_NAME = "Database/BlobContainerName", "`message-bodies`, but required for Amazon S3";
    /// The most bodies that go into one blob.
    BODY_WRITER_BATCH_SIZE = "Database/BodyWriterBatchSize", "derived";
    /// The most uploads of blobs that are under way at once.
    BODY_WRITER_PARALLEL_WRITERS = "Database/BodyWriterParallelWriters", "derived";
    /// The longest that a body waits for others to fill its blob, from 1 ms to 1 minute.
    BODY_WRITER_BATCH_TIMEOUT = "Database/BodyWriterBatchTimeout", "500 ms";

    /// The [engine](search.md#engines) that answers lists and searches: `Worker`, `Database` or `None`.
    SEARCH_ENGINE = "SearchEngine", "`Worker`";
    /// The memory in which the `Worker` engine keeps recently read parts of the search index.
    SEARCH_CACHE_SIZE = "Search/CacheSize", "`48Mi` with a memory limit of `256Mi`, and more with a larger one";
    /// If `false`, the bodies of new messages are not indexed, so a search finds only their headers.
    SEARCH_BODIES = "EnableFullTextSearchOnBodies", "`true`";
    /// Any text, such as today's date. Each new value rebuilds the search index once.
    SEARCH_REBUILD = "Search/Rebuild", "none";
    /// With `Query`, ServicePulse's search box takes [the query language](query.md#in-servicepulse). With `Simple`, any
    /// one of the words must match, as in ServiceControl.
    SEARCH_SYNTAX = "Search/Syntax", "`Simple`";

    /// The address of another audit instance, whose history the workers [copy](import.md).
    IMPORT_URL = "Import/Url", "none";
    /// A file with the bearer token, or the whole `Authorization` header, for that instance. It is read again whenever
    /// the token is refused.
    IMPORT_AUTHORIZATION_FILE = "Import/AuthorizationFile", "none";
    /// A PEM file of the certificate authorities to trust for that instance.
    IMPORT_CA_FILE = "Import/CaFile", "the system's authorities";
    /// The most requests a second to that instance. Each body takes one.
    IMPORT_MAX_REQUESTS_PER_SECOND = "Import/MaxRequestsPerSecond", "200";
    /// Any text, such as today's date. Each new value runs the import again.
    IMPORT_REPEAT = "Import/Repeat", "none";

    /// If `false`, the worker does not [slow down](databases.md#backpressure) when the database is overloaded.
    BACKPRESSURE_ENABLED = "Backpressure/Enabled", "`true`";
    /// The worker slows down when writes take this long, from 10 ms to 10 minutes.
    BACKPRESSURE_WRITE_LATENCY = "Backpressure/WriteLatency", "3 s";
    /// The worker slows down when this percentage of MongoDB's cache holds changes that are not yet in the data files,
    /// from 1 to 100.
    BACKPRESSURE_DIRTY_CACHE_PERCENT = "Backpressure/DirtyCachePercent", "18";

    /// The messages a second for which the worker derives its batch size, writers and concurrency. It is not a limit.
    TARGET_MESSAGE_INGESTION_RATE = "TargetMessageIngestionRate", "none";
    /// The most messages that go into one write, from 1 to 500.
    BATCH_SIZE = "AuditIngestionBatchSize", "derived";
    /// The most writes that are under way at once, from 1 to 16.
    MAX_PARALLEL_WRITERS = "AuditIngestionMaxParallelWriters", "derived";
    /// The longest that a message waits for others to fill its batch, from 10 ms to 5 s.
    BATCH_TIMEOUT = "AuditIngestionBatchTimeout", "100 ms";
    /// The most messages that the worker has received and not yet acknowledged: the size of its window.
    MAXIMUM_CONCURRENCY_LEVEL = "MaximumConcurrencyLevel", "derived";
    /// The memory that the worker divides among its parts and stays under. It must be `96Mi` or more.
    MEMORY_LIMIT = "MemoryLimit", "the container's limit, or `256Mi`";

    /// The name under which the instance reports to ServiceControl. If it is not set, `InternalQueueName` is read
    /// instead.
    INSTANCE_NAME = "InstanceName", "`Particular.ServiceControl.Audit`";
    /// An id that tells this instance from others, so that workers notice two instances on one database. Give all its
    /// workers the same. The operator sets it to the `AuditInstance`'s namespace and name, such as `shop/audit`.
    INSTANCE_ID = "InstanceId", "the instance's name";
    /// The address to listen on. `*` means every interface.
    HOSTNAME = "Hostname", "`localhost`; `*` in the image";
    /// The port of the API, `/api`.
    PORT = "Port", "44444";
    /// The port of `/metrics`, `/healthz` and `/readyz`.
    METRICS_PORT = "MetricsPort", "9090";
    /// The name shown at `/api`.
    NAME = "Name", "`ServiceControl.Audit`";
    /// The description shown at `/api`.
    DESCRIPTION = "Description", "the same as ServiceControl's";
    /// How long a query may take, including its time in the database, from 100 ms to 1 hour.
    QUERY_TIMEOUT = "Api/QueryTimeout", "30 s";
    /// How many queries run at once, from 1 to 64. Sixteen times as many may wait for their turn.
    MAX_CONCURRENT_QUERIES = "Api/MaxConcurrentQueries", "8";
    /// A path such as `/audit`, under which the page and the API are served too. It is for a proxy that passes paths on
    /// as they are.
    PATH_PREFIX = "Api/PathPrefix", "none";
    /// If `true`, the API and the page may [erase messages](erasure.md), and apply the retention to what is stored.
    ALLOW_ERASURE = "Api/AllowErasure", "`false`";

    /// If `false`, [the page](page.md) is not served.
    UI_ENABLED = "Ui/Enabled", "`true`";
    /// The id of the OpenID Connect client with which the page [signs people in](page.md#signing-in).
    UI_CLIENT_ID = "Ui/ClientId", "none";
    /// The scopes that it asks for, separated by spaces.
    UI_SCOPES = "Ui/Scopes", "`openid profile`";
    /// The address of a trace in your tracing tool, with `{traceId}` for its id, such as
    /// `https://jaeger.example.com/trace/{traceId}`.
    UI_TRACE_URL = "Ui/TraceUrl", "none";

    /// If `true`, requests need an OpenID Connect bearer token, except on [a few routes](api.md#routes).
    AUTHENTICATION_ENABLED = "Authentication.Enabled", "`false`";
    /// The URL of the token issuer.
    AUTHORITY = "Authentication.Authority", "required with authentication";
    /// The audience that a token must name.
    AUDIENCE = "Authentication.Audience", "required with authentication";
    /// A PEM file of the certificate authorities to trust for the issuer.
    AUTHORITY_CA_FILE = "Authentication.CaFile", "the system's authorities";
    /// If `false`, a token may name any issuer in its claim `iss`.
    VALIDATE_ISSUER = "Authentication.ValidateIssuer", "`true`";
    /// If `false`, a token may name any audience in its claim `aud`.
    VALIDATE_AUDIENCE = "Authentication.ValidateAudience", "`true`";
    /// If `false`, expired tokens are accepted.
    VALIDATE_LIFETIME = "Authentication.ValidateLifetime", "`true`";
    /// If `false`, the issuer may use plain HTTP.
    REQUIRE_HTTPS_METADATA = "Authentication.RequireHttpsMetadata", "`true`";
    /// If `true`, reading needs the role `reader`, `writer` or `admin`, retrying or deleting failed imports needs one of
    /// the last two, and erasing needs `admin`.
    ROLES_ENABLED = "Authentication.RoleBasedAuthorizationEnabled", "`false`";
    /// The claim that holds the roles. For a nested claim, give its path, such as `realm_access.roles`.
    ROLES_CLAIM = "Authentication.RolesClaim", "`roles`";
    /// The claim that identifies the caller in the log.
    SUBJECT_ID_CLAIM = "Authentication.SubjectIdClaim", "`sub`";
    /// The claim that names the caller in the log.
    SUBJECT_NAME_CLAIM = "Authentication.SubjectNameClaim", "`preferred_username`";
    /// If `true`, the API is served over TLS.
    HTTPS_ENABLED = "Https.Enabled", "`false`";
    /// The file with the API's certificate chain. It is read as PKCS#12 if its name ends in `.pfx` or `.p12`, and
    /// otherwise as PEM.
    HTTPS_CERTIFICATE_PATH = "Https.CertificatePath", "required with HTTPS";
    /// The password of a PKCS#12 file.
    HTTPS_CERTIFICATE_PASSWORD = "Https.CertificatePassword", "none";
    /// A PEM file with the private key of the API's certificate.
    HTTPS_KEY_PATH = "Https.KeyPath", "the certificate's file";
    /// If `true`, a request that came by plain HTTP is redirected to HTTPS.
    HTTPS_REDIRECT = "Https.RedirectHttpToHttps", "`false`";
    /// The port that this redirect leads to. If it is not set, nothing is redirected.
    HTTPS_PORT = "Https.Port", "none";
    /// If `true`, answers over HTTPS have the header `Strict-Transport-Security`.
    HSTS_ENABLED = "Https.EnableHsts", "`false`";
    /// The `max-age` in that header: for how many seconds browsers remember it.
    HSTS_MAX_AGE = "Https.HstsMaxAgeSeconds", "31536000";
    /// If `true`, that header has `includeSubDomains`.
    HSTS_INCLUDE_SUBDOMAINS = "Https.HstsIncludeSubDomains", "`false`";
    /// If `false`, the headers `X-Forwarded-For`, `-Proto`, `-Host` and `-Prefix`, which proxies add, are ignored.
    FORWARDED_HEADERS_ENABLED = "ForwardedHeaders.Enabled", "`true`";
    /// If `false`, those headers are believed only from the known proxies and networks. If none is listed, they are
    /// believed only from loopback.
    TRUST_ALL_PROXIES = "ForwardedHeaders.TrustAllProxies", "`true`, unless proxies are listed";
    /// The addresses of the proxies to believe, separated by `,` or `;`.
    KNOWN_PROXIES = "ForwardedHeaders.KnownProxies", "none";
    /// The networks of the proxies to believe, such as `10.0.0.0/8`.
    KNOWN_NETWORKS = "ForwardedHeaders.KnownNetworks", "none";
    /// If `false`, only web pages from the allowed origins may call the API from a browser.
    ALLOW_ANY_ORIGIN = "Cors.AllowAnyOrigin", "`true`, unless origins are listed";
    /// The allowed origins, such as `https://pulse.example.com`, separated by `,` or `;`.
    ALLOWED_ORIGINS = "Cors.AllowedOrigins", "none";

    /// The least severe events that are logged: `Trace`, `Debug`, `Information`, `Warning`, `Error`, `Critical` or
    /// `None`.
    LOG_LEVEL = "LogLevel", "`Information`";
    /// The form of the log's lines: `Json` or `Text`.
    LOG_FORMAT = "LogFormat", "`Text` on a terminal, else `Json`";
    /// The URL of a collector to which metrics are [sent by OTLP](metrics.md#otlp). It wins over
    /// `OTEL_EXPORTER_OTLP_ENDPOINT`.
    OTLP_ENDPOINT_URL = "OtlpEndpointUrl", "none";
    /// How long the worker has, after SIGTERM, to store and acknowledge what it holds.
    SHUTDOWN_TIMEOUT = "ShutdownTimeout", "5 s";
    /// If `false`, retentions and `MaxStorageSize` may be outside their ranges, for example 5 seconds in a test.
    VALIDATE_CONFIG = "ValidateConfig", "`true`";
}

/// The default of [`PORT`].
pub const DEFAULT_PORT: u16 = 44444;
/// The default of [`METRICS_PORT`].
pub const DEFAULT_METRICS_PORT: u16 = 9090;
/// The range of [`AUDIT_RETENTION_PERIOD`].
pub const RETENTION_RANGE: RangeInclusive<Duration> = Duration::from_hours(1)..=Duration::from_hours(3650 * 24);
/// The least [`MAX_STORAGE_SIZE`].
pub const LEAST_STORAGE_SIZE: u64 = 1 << 30;

/// The range of [`STORAGE_FORMAT`].
pub const STORAGE_FORMAT_RANGE: RangeInclusive<u32> = 1..=2;
/// The range of [`ARCHIVE_AFTER`]. Its end only keeps sums of times from overflowing.
pub const ARCHIVE_AFTER_RANGE: RangeInclusive<Duration> = Duration::from_secs(10)..=Duration::from_hours(3650 * 24);
/// The range of [`TRANSPORT_LEASE`].
pub const LEASE_RANGE: RangeInclusive<Duration> = Duration::from_secs(3)..=Duration::from_hours(1);
/// The range of [`BACKPRESSURE_WRITE_LATENCY`].
pub const WRITE_LATENCY_RANGE: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_mins(10);
/// The range of [`QUERY_TIMEOUT`].
pub const QUERY_TIMEOUT_RANGE: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_hours(1);
/// The range of [`MAX_CONCURRENT_QUERIES`].
pub const CONCURRENT_QUERIES_RANGE: RangeInclusive<u32> = 1..=64;
/// The range of [`WRITE_TIMEOUT`].
pub const WRITE_TIMEOUT_RANGE: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(1);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_has_four_spellings_in_order() {
        let expected = [
            "SERVICECONTROL_AUDIT_DATABASE_NAME",
            "ServiceControl_Audit_Database_Name",
            "DATABASE_NAME",
            "Database_Name",
        ];
        assert_eq!(DATABASE_NAME.spellings(), expected);
    }

    #[test]
    fn service_bus_settings_have_only_their_own_prefix() {
        assert_eq!(AUDIT_QUEUE.spellings(), ["SERVICEBUS_AUDITQUEUE", "ServiceBus_AuditQueue"]);
    }

    #[test]
    fn variables_that_platforms_set_are_never_read() {
        for setting in [HOSTNAME, PORT, NAME] {
            assert!(!setting.spellings().contains(&setting.name.to_uppercase()));
        }
    }
}
