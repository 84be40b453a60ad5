//! Rewrites a worker's message for someone who edits the spec, and has never seen the worker's settings.

use auditorium_contract::setting::*;

use super::{Plan, pod_template};

/// Each setting that the operator sets, with the field below `spec` that it comes from.
const FIELDS: &[(Setting, &str)] = &[
    (TRANSPORT_TYPE, "transport.type"),
    (TRANSPORT_CONNECTION_STRING, "transport.connectionStringSecretRef"),
    (TRANSPORT_CA_FILE, "transport.caSecretRef"),
    (TRANSPORT_CLIENT_CERTIFICATE_FILE, "transport.clientCertificateSecretRef"),
    (TRANSPORT_CLIENT_KEY_FILE, "transport.clientCertificateSecretRef"),
    (TRANSPORT_LEASE, "transport.lease"),
    (MAX_MESSAGES_PER_SECOND, "transport.maxMessagesPerSecond"),
    (AUDIT_QUEUE, "transport.auditQueue"),
    (SERVICE_CONTROL_QUEUE, "transport.serviceControlQueue"),
    (FORWARD_AUDIT_MESSAGES, "transport.forwardTo"),
    (AUDIT_LOG_QUEUE, "transport.forwardTo"),
    (DATABASE_CONNECTION_STRING, "database.connectionStringSecretRef"),
    (DATABASE_NAME, "database.name"),
    (DATABASE_CA_FILE, "database.caSecretRef"),
    (DATABASE_PRODUCT, "database.product"),
    (WRITE_TIMEOUT, "database.writeTimeout"),
    (AUDIT_RETENTION_PERIOD, "retention"),
    (RETENTION_RULES, "retentionRules"),
    (MAX_STORAGE_SIZE, "maxStorageSize"),
    (IMPORT_URL, "import.url"),
    (IMPORT_AUTHORIZATION_FILE, "import.authorizationSecretRef"),
    (IMPORT_CA_FILE, "import.caSecretRef"),
    (IMPORT_MAX_REQUESTS_PER_SECOND, "import.maxRequestsPerSecond"),
    (IMPORT_REPEAT, "import.repeat"),
    (ALLOW_ERASURE, "api.allowErasure"),
    (MAX_BODY_SIZE_TO_STORE, "bodyStorage.maxBodySize"),
    (STORAGE_FORMAT, "storageFormat"),
    (ARCHIVE_AFTER, "archive.after"),
    (ARCHIVE_TYPE, "archive.type"),
    (ARCHIVE_CONNECTION_STRING, "archive.connectionStringSecretRef"),
    (ARCHIVE_CONTAINER_NAME, "archive.containerName"),
    (BODY_STORAGE_TYPE, "bodyStorage.type"),
    (BLOB_CONNECTION_STRING, "bodyStorage.blob.connectionStringSecretRef"),
    (BLOB_CONTAINER_NAME, "bodyStorage.blob.containerName"),
    (BODY_WRITER_BATCH_SIZE, "bodyStorage.writer.batchSize"),
    (BODY_WRITER_PARALLEL_WRITERS, "bodyStorage.writer.parallelWriters"),
    (BODY_WRITER_BATCH_TIMEOUT, "bodyStorage.writer.batchTimeout"),
    (SEARCH_ENGINE, "search.engine"),
    (SEARCH_CACHE_SIZE, "search.cacheSize"),
    (SEARCH_BODIES, "search.bodies"),
    (SEARCH_REBUILD, "search.rebuild"),
    (SEARCH_SYNTAX, "search.syntax"),
    (BACKPRESSURE_ENABLED, "backpressure.enabled"),
    (BACKPRESSURE_WRITE_LATENCY, "backpressure.writeLatency"),
    (BACKPRESSURE_DIRTY_CACHE_PERCENT, "backpressure.dirtyCachePercent"),
    (TARGET_MESSAGE_INGESTION_RATE, "targetMessageIngestionRate"),
    (INGEST_AUDIT_MESSAGES, "ingestion.enabled"),
    (BATCH_SIZE, "ingestion.batchSize"),
    (MAX_PARALLEL_WRITERS, "ingestion.maxParallelWriters"),
    (BATCH_TIMEOUT, "ingestion.batchTimeout"),
    (MAXIMUM_CONCURRENCY_LEVEL, "ingestion.maximumConcurrencyLevel"),
    (INSTANCE_NAME, "instanceName"),
    (MEMORY_LIMIT, "resources.limits.memory"),
    (LOG_LEVEL, "logLevel"),
    (QUERY_TIMEOUT, "api.queryTimeout"),
    (MAX_CONCURRENT_QUERIES, "api.maxConcurrentQueries"),
    (PATH_PREFIX, "api.pathPrefix"),
    (UI_ENABLED, "api.ui"),
    (UI_TRACE_URL, "api.traceUrl"),
    (UI_CLIENT_ID, "api.authentication.clientId"),
    (UI_SCOPES, "api.authentication.scopes"),
    (AUTHENTICATION_ENABLED, "api.authentication"),
    (AUTHORITY, "api.authentication.authority"),
    (AUDIENCE, "api.authentication.audience"),
    (AUTHORITY_CA_FILE, "api.authentication.caSecretRef"),
    (VALIDATE_ISSUER, "api.authentication.validateIssuer"),
    (VALIDATE_AUDIENCE, "api.authentication.validateAudience"),
    (VALIDATE_LIFETIME, "api.authentication.validateLifetime"),
    (REQUIRE_HTTPS_METADATA, "api.authentication.requireHttpsMetadata"),
    (ROLES_ENABLED, "api.authentication.roleBasedAuthorization"),
    (ROLES_CLAIM, "api.authentication.rolesClaim"),
    (SUBJECT_ID_CLAIM, "api.authentication.subjectIdClaim"),
    (SUBJECT_NAME_CLAIM, "api.authentication.subjectNameClaim"),
    (HTTPS_ENABLED, "api.tls.secretRef"),
    (HTTPS_CERTIFICATE_PATH, "api.tls.secretRef"),
    (HTTPS_KEY_PATH, "api.tls.secretRef"),
    (HTTPS_REDIRECT, "api.tls.redirectPort"),
    (HTTPS_PORT, "api.tls.redirectPort"),
    (HSTS_ENABLED, "api.tls.hsts"),
    (HSTS_MAX_AGE, "api.tls.hsts.maxAgeSeconds"),
    (HSTS_INCLUDE_SUBDOMAINS, "api.tls.hsts.includeSubDomains"),
    (FORWARDED_HEADERS_ENABLED, "api.forwardedHeaders.enabled"),
    (TRUST_ALL_PROXIES, "api.forwardedHeaders.knownProxies"),
    (KNOWN_NETWORKS, "api.forwardedHeaders.knownProxies"),
    (ALLOW_ANY_ORIGIN, "api.cors.allowedOrigins"),
    (ALLOWED_ORIGINS, "api.cors.allowedOrigins"),
];

/// Advice for the command line, with the same for a cluster.
const PHRASES: [(&str, &str); 4] = [
    ("run the import again", "give spec.import.repeat a new value"),
    ("run with --setup", "set spec.transport.createQueues to true"),
    ("create it with --setup", "set spec.transport.createQueues to true"),
    ("run audit-worker --reindex", "give spec.search.rebuild a new value"),
];

impl Plan {
    /// `message` with each setting replaced by its field, and by its Secret if it has one.
    pub fn reword(&self, message: &str) -> String {
        let mut message = PHRASES.iter().fold(message.to_owned(), |text, (old, new)| text.replace(old, new));
        // A variable that `podTemplate` sets is what its author knows it by.
        let fields = FIELDS.iter().filter(|(setting, _)| !pod_template::sets(self.pod_template.as_ref(), *setting));
        for (setting, _) in fields.clone() {
            let (name, variable) = (setting.name, setting.variable());
            message = message.replace(&format!("the setting {name} ({variable})"), name);
        }
        let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || "/._".contains(letter);
        let reworded = message.split_inclusive(|letter| !is_in_name(letter)).map(|piece| {
            let word = piece.trim_end_matches(|letter: char| !letter.is_ascii_alphanumeric());
            let named = fields.clone().find(|(setting, _)| setting.name == word || setting.variable() == word);
            let Some((setting, field)) = named else { return piece.to_owned() };
            let secret = self.environment.sources.get(setting.name);
            let is_plain =
                secret.is_none() && self.environment.variables.iter().any(|it| it.name == setting.variable());
            let field = field.strip_suffix("SecretRef").filter(|_| is_plain).unwrap_or(field);
            let secret = secret.map(|it| format!(" (key \"{}\" of Secret \"{}\")", it.key, it.name));
            format!("spec.{field}{}{}", secret.unwrap_or_default(), &piece[word.len()..])
        });
        reworded.collect()
    }
}

#[cfg(test)]
mod tests {
    use auditorium_crds::AuditInstance;
    use kube::CustomResourceExt;
    use serde_json::json;

    use super::*;
    use crate::fixtures::plan;

    #[test]
    fn a_message_names_the_field_and_its_secret() {
        let plan = plan(json!({"database": {"caSecretRef": {"name": "ca"}}})).unwrap();
        for (said, expected) in [
            (
                "the setting ConnectionString (SERVICECONTROL_AUDIT_CONNECTIONSTRING) cannot be that",
                "spec.transport.connectionStringSecretRef (key \"transport\" of Secret \"audit\") cannot be that",
            ),
            (
                "check Database/ConnectionString.",
                "check spec.database.connectionStringSecretRef (key \"database\" of Secret \"audit\").",
            ),
            ("in Database/CaFile", "in spec.database.caSecretRef (key \"ca.crt\" of Secret \"ca\")"),
            ("set Database/BlobConnectionString until", "set spec.bodyStorage.blob.connectionStringSecretRef until"),
            ("stored with SearchEngine=Worker", "stored with spec.search.engine=Worker"),
            ("create it, or run with --setup", "create it, or set spec.transport.createQueues to true"),
            ("Name or Port of Malmö.ConnectionString, é", "Name or Port of Malmö.ConnectionString, é"),
        ] {
            assert_eq!(plan.reword(said), expected);
        }
    }

    #[test]
    fn a_variable_of_the_pod_template_keeps_its_name() {
        let worker = json!({"name": "worker", "env": [{"name": DATABASE_NAME.variable(), "value": "a"}]});
        let plan = plan(json!({"podTemplate": {"spec": {"containers": [worker]}}})).unwrap();
        assert_eq!(plan.reword("check Database/Name"), "check Database/Name");
    }

    #[test]
    fn every_field_exists_and_every_setting_that_comes_from_one_is_listed() {
        let definition = json!(AuditInstance::crd());
        let spec = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        for (_, field) in FIELDS {
            let found = field
                .split('.')
                .fold(spec, |it, name| it["properties"].get(name).unwrap_or(&it["additionalProperties"]));
            assert!(found.is_object(), "{field}");
        }
        let fixed = [HOSTNAME, SHUTDOWN_TIMEOUT, INSTANCE_ID];
        let unreachable = [
            PORT,
            METRICS_PORT,
            NAME,
            DESCRIPTION,
            LOG_FORMAT,
            OTLP_ENDPOINT_URL,
            VALIDATE_CONFIG,
            DATA_SPACE_REMAINING_THRESHOLD,
        ];
        let replaced = [KNOWN_PROXIES, HTTPS_CERTIFICATE_PASSWORD];
        let known = [&fixed[..], &unreachable, &replaced].concat();
        let is_listed = |setting: &&Setting| known.contains(setting) || FIELDS.iter().any(|(it, _)| it == *setting);
        assert_eq!(ALL.iter().find(|setting| !is_listed(setting)), None);
    }
}
