//! Checks a spec and turns it into what the workers need. This is where a field becomes a setting.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr, time::Duration};

use auditorium_contract::{
    choice::LogLevel,
    setting::*,
    transport::TransportType,
    tuning::{BATCH_TIMEOUT_RANGE, Requested, Tuning, tune},
    value::{self, InvalidValue, show_duration},
};
use auditorium_crds::{AuditInstanceSpec, Scaling};
use k8s_openapi::api::core::v1::ResourceRequirements;

use crate::{environment::Environment, instance::Instance, resources};

/// How long a worker may drain after SIGTERM.
pub const DRAIN_TIME: Duration = Duration::from_secs(20);

/// What is wrong with a spec, and what would be right.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSpec(pub String);

/// A spec that has passed every check.
#[derive(Debug)]
pub struct Plan {
    pub arguments: Vec<&'static str>,
    pub environment: Environment,
    pub tuning: Tuning,
    pub resources: ResourceRequirements,
    pub scaling: Scaling,
}

impl Plan {
    pub fn new(instance: &Instance) -> Result<Self, InvalidSpec> {
        let spec = instance.spec()?;
        let tuning = tuning(&spec)?;
        let mut arguments = vec!["--setup-and-run"];
        if !spec.transport.create_queues {
            arguments.push("--skip-queue-creation");
        }
        Ok(Self {
            arguments,
            tuning,
            resources: resources::requirements(&spec.resources)?,
            scaling: spec.scaling.clone(),
            environment: environment(instance.name(), spec, &tuning)?,
        })
    }

    /// How many pods to run, when the Deployment now asks for `current`.
    pub fn replicas(&self, current: Option<i32>) -> i32 {
        current.unwrap_or_default().min(self.scaling.max_replicas).max(self.scaling.min_replicas)
    }
}

fn environment(name: &str, spec: AuditInstanceSpec, tuning: &Tuning) -> Result<Environment, InvalidSpec> {
    let AuditInstanceSpec { transport, database, body_storage, ingestion, .. } = spec;
    let certificate = transport.client_certificate_secret_ref.as_ref();
    let mut env = Environment::default();

    env.set(INSTANCE_NAME, spec.instance_name.as_deref().unwrap_or(name));
    env.set_optional(LOG_LEVEL, read_optional("logLevel", spec.log_level, LogLevel::from_str)?);
    env.set(HOSTNAME, "*");
    env.set(SHUTDOWN_TIMEOUT, show_duration(DRAIN_TIME));

    env.set(TRANSPORT_TYPE, read("transport.type", transport.transport_type, TransportType::from_str)?);
    env.set_secret(TRANSPORT_CONNECTION_STRING, transport.connection_string_secret_ref);
    env.set(AUDIT_QUEUE, transport.audit_queue);
    env.set_file(TRANSPORT_CA_FILE, transport.ca_secret_ref);
    env.set_file(TRANSPORT_CLIENT_CERTIFICATE_FILE, certificate.map(|secret| secret.key("tls.crt")));
    env.set_file(TRANSPORT_CLIENT_KEY_FILE, certificate.map(|secret| secret.key("tls.key")));

    env.set_secret(DATABASE_CONNECTION_STRING, database.connection_string_secret_ref);
    env.set_optional(DATABASE_NAME, database.name);
    env.set_file(DATABASE_CA_FILE, database.ca_secret_ref);
    env.set(AUDIT_RETENTION_PERIOD, show_duration(read("retention", spec.retention, duration(RETENTION_RANGE))?));
    env.set(MAX_BODY_SIZE_TO_STORE, read("bodyStorage.maxBodySize", body_storage.max_body_size, size)?);

    env.set_optional(INGEST_AUDIT_MESSAGES, ingestion.enabled);
    env.set_optional(TARGET_MESSAGE_INGESTION_RATE, spec.target_message_ingestion_rate);
    env.set(BATCH_SIZE, tuning.batch_size.value);
    env.set(MAX_PARALLEL_WRITERS, tuning.writers.value);
    env.set(BATCH_TIMEOUT, show_duration(tuning.batch_timeout.value));
    env.set(MAXIMUM_CONCURRENCY_LEVEL, tuning.concurrency.value);
    Ok(env)
}

fn tuning(spec: &AuditInstanceSpec) -> Result<Tuning, InvalidSpec> {
    let batch_timeout = spec.ingestion.batch_timeout.as_ref();
    Ok(tune(&Requested {
        target_rate: spec.target_message_ingestion_rate,
        batch_size: spec.ingestion.batch_size,
        writers: spec.ingestion.max_parallel_writers,
        batch_timeout: read_optional("ingestion.batchTimeout", batch_timeout, duration(BATCH_TIMEOUT_RANGE))?,
        concurrency: spec.ingestion.maximum_concurrency_level,
    }))
}

/// Reads the field at `path` below `spec`. A refusal names the field, its value and what is allowed.
pub fn read<T>(
    path: &str,
    value: impl Display,
    parse: impl FnOnce(&str) -> Result<T, InvalidValue>,
) -> Result<T, InvalidSpec> {
    let text = value.to_string();
    parse(&text).map_err(|reason| InvalidSpec(format!("spec.{path} is \"{text:.100}\": {reason}")))
}

fn read_optional<T>(
    path: &str,
    value: Option<impl Display>,
    parse: impl FnOnce(&str) -> Result<T, InvalidValue>,
) -> Result<Option<T>, InvalidSpec> {
    value.map(|value| read(path, value, parse)).transpose()
}

fn duration(range: RangeInclusive<Duration>) -> impl FnOnce(&str) -> Result<Duration, InvalidValue> {
    move |text| match value::duration(text)? {
        duration if range.contains(&duration) => Ok(duration),
        duration => {
            let [read, low, high] = [duration, *range.start(), *range.end()].map(show_duration);
            Err(InvalidValue(format!("that is {read}; use {low} to {high}")))
        }
    }
}

fn size(text: &str) -> Result<u64, InvalidValue> {
    Some(value::size(text)?).filter(|&bytes| bytes > 0).ok_or_else(|| "use 1 byte or more".into())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::plan;

    fn value(changes: Value, setting: Setting) -> Option<String> {
        let variables = plan(changes).unwrap().environment.variables;
        variables.into_iter().find(|variable| variable.name == setting.variable())?.value
    }

    #[test]
    fn the_rate_gives_the_sizes_and_a_set_size_wins() {
        let spec = json!({"targetMessageIngestionRate": 5000, "ingestion": {"maxParallelWriters": 3}});
        let sizes = [BATCH_SIZE, MAX_PARALLEL_WRITERS, MAXIMUM_CONCURRENCY_LEVEL].map(|name| value(spec.clone(), name));
        assert_eq!(sizes.map(Option::unwrap), ["200", "3", "525"]);
    }

    #[test]
    fn spellings_of_one_value_give_one_environment_so_that_no_pod_restarts() {
        let variables = |changes| plan(changes).unwrap().environment.variables;
        for changes in [
            json!({"retention": 7}),
            json!({"retention": "7.00:00:00"}),
            json!({"bodyStorage": {"maxBodySize": 102_400}}),
            json!({"ingestion": {"batchTimeout": "00:00:00.1"}}),
            json!({"transport": {"type": "rabbitmq.quorumconventionalrouting"}}),
        ] {
            assert_eq!(variables(changes.clone()), variables(json!({})), "{changes}");
        }
    }

    #[test]
    fn a_refusal_names_the_field_the_value_and_what_is_allowed() {
        for (changes, expected) in [
            (json!({"retention": "400d"}), "spec.retention is \"400d\": that is 400d; use 1h to 365d"),
            (
                json!({"ingestion": {"batchTimeout": 100}}),
                "spec.ingestion.batchTimeout is \"100\": that is 100d; use 10ms",
            ),
            (json!({"bodyStorage": {"maxBodySize": "0Ki"}}), "spec.bodyStorage.maxBodySize is \"0Ki\": use 1 byte"),
            (json!({"logLevel": "loud"}), "spec.logLevel is \"loud\": use one of Trace"),
            (json!({"transport": {"type": "A.B, C"}}), "spec.transport.type is \"A.B, C\": use one of RabbitMQ."),
        ] {
            let message = plan(changes).unwrap_err().0;
            assert!(message.starts_with(expected), "{message}");
        }
    }

    #[test]
    fn connection_strings_are_passed_by_reference() {
        let environment = plan(json!({})).unwrap().environment;
        let variable = environment.variables.iter().find(|it| it.name == DATABASE_CONNECTION_STRING.variable());
        let variable = serde_json::to_value(variable).unwrap();
        assert_eq!(variable["valueFrom"], json!({"secretKeyRef": {"name": "audit", "key": "database"}}));
        assert_eq!(environment.secret_keys.len(), 2);
    }

    #[test]
    fn a_value_cannot_name_another_variable() {
        assert_eq!(value(json!({"instanceName": "$(OTHER)"}), INSTANCE_NAME).unwrap(), "$$(OTHER)");
    }

    #[test]
    fn queue_creation_can_be_switched_off() {
        assert_eq!(plan(json!({})).unwrap().arguments, ["--setup-and-run"]);
        let arguments = plan(json!({"transport": {"createQueues": false}})).unwrap().arguments;
        assert_eq!(arguments, ["--setup-and-run", "--skip-queue-creation"]);
    }

    #[test]
    fn the_count_starts_at_the_minimum_and_stays_within_the_bounds() {
        let plan = plan(json!({"scaling": {"minReplicas": 2, "maxReplicas": 4}})).unwrap();
        assert_eq!([None, Some(0), Some(3), Some(9)].map(|current| plan.replicas(current)), [2, 2, 3, 4]);
    }
}
