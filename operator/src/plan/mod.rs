//! Checks a spec and turns it into what the workers need.

mod api;
pub mod environment;
mod exposure;
mod field;
mod history;
mod identity;
mod objects;
mod pod_template;
mod resources;
mod scaling;
mod settings;
pub mod template_secrets;
mod wording;

use std::time::Duration;

use auditorium_contract::tuning::Tuning;
use k8s_openapi::api::core::v1::{PodTemplateSpec, ResourceRequirements};

use self::environment::Environment;
pub use self::exposure::Exposure;
use crate::{
    instance::{Instance, InvalidSpec},
    queues::Queue,
    scaling::{Decision, Policy},
    trouble::Trouble,
};

/// How long a worker may drain after SIGTERM.
pub const DRAIN_TIME: Duration = Duration::from_secs(20);

/// A spec that has passed every check.
#[derive(Debug)]
pub struct Plan {
    pub arguments: Vec<&'static str>,
    pub environment: Environment,
    pub tuning: Tuning,
    pub resources: ResourceRequirements,
    pub image: Option<String>,
    pub pod_template: Option<PodTemplateSpec>,
    /// Pods are replaced when it changes. It is not part of the spec, so the caller fills it in.
    pub secrets_digest: Option<String>,
    pub policy: Policy,
    /// The count of workers, unless the autoscaler chooses it.
    pub fixed_count: Option<Decision>,
    pub spec_replicas: i32,
    pub is_external: bool,
    pub is_suspended: bool,
    pub ingests: bool,
    /// `None` if there are no API pods.
    pub api_replicas: Option<i32>,
    pub serves_tls: bool,
    pub exposure: Exposure,
    pub audit_queue: String,
    /// `None` if no queue is drained, or the spec does not tell which.
    pub queue: Option<Queue>,
    /// What is allowed, and unwise.
    pub warning: Option<Trouble>,
    pub erasure_warning: Option<Trouble>,
    pub import_id: Option<u64>,
}

impl Plan {
    pub fn new(instance: &Instance) -> Result<Self, InvalidSpec> {
        let spec = instance.spec()?;
        let tuning = settings::tuning(&spec)?;
        let mut arguments = vec!["--setup-and-run"];
        if !spec.transport.create_queues {
            arguments.push("--skip-queue-creation");
        }
        let is_external = scaling::is_external(&spec.scaling)?;
        let api_replicas = spec.api.replicas.filter(|&count| count > 0);
        let resources = resources::requirements(&spec.resources)?;
        let pod_template = spec.pod_template.as_ref().map(pod_template::read).transpose()?;
        let fixed_count = scaling::fixed_count(&spec, is_external);
        let ingests = spec.ingestion.enabled.unwrap_or(true);
        let cache = field::read_optional("search.cacheSize", spec.search.cache_size.as_ref(), field::size)?;
        let drains = ingests && fixed_count.is_none_or(|count| count.replicas > 0);
        Ok(Self {
            audit_queue: spec.transport.audit_queue.clone(),
            queue: settings::queue(&spec, pod_template.as_ref()).filter(|_| drains),
            warning: resources::warning(&resources, cache),
            erasure_warning: api::erasure_warning(&spec.api),
            import_id: history::import_id(&spec),
            arguments,
            tuning,
            resources,
            image: spec.image.as_ref().map(|image| image.trim().into()),
            pod_template,
            secrets_digest: None,
            policy: scaling::policy(&spec.scaling, tuning)?,
            fixed_count,
            spec_replicas: spec.replicas,
            is_external,
            is_suspended: spec.suspend,
            ingests,
            api_replicas: api_replicas.map(|count| if spec.suspend { 0 } else { count.cast_signed() }),
            serves_tls: spec.api.tls.as_ref().is_some_and(|tls| tls.secret_ref.is_some()),
            exposure: Exposure::new(&spec.api)?,
            environment: settings::environment(instance, spec, &tuning)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use auditorium_contract::setting::*;
    use serde_json::{Value, json};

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
            (json!({"retention": "4000d"}), "spec.retention is \"4000d\": that is 4000d; use 1h to 3650d"),
            (
                json!({"ingestion": {"batchTimeout": 100}}),
                "spec.ingestion.batchTimeout is \"100\": that is 100d; use 10ms",
            ),
            (json!({"bodyStorage": {"maxBodySize": "0Ki"}}), "spec.bodyStorage.maxBodySize is \"0Ki\": use 1 byte"),
            (json!({"transport": {"forwardTo": "audit"}}), "spec.transport.forwardTo is \"audit\": use another"),
            (json!({"api": {"cors": {"allowedOrigins": ["*"]}}}), "spec.api.cors.allowedOrigins is \"*\": use a URL"),
            (
                json!({"api": {"authentication": {"authority": "http://id", "audience": "a"}}}),
                "spec.api.authentication.authority is",
            ),
            (json!({"scaling": {"mode": "HPA"}}), "spec.scaling.mode is \"HPA\": use one of Auto, External"),
            (json!({"scaling": {"interval": 15}}), "spec.scaling.interval is \"15\": that is 15d; use 1s to 5m"),
            (json!({"logLevel": "loud"}), "spec.logLevel is \"loud\": use one of Trace"),
            (json!({"transport": {"type": "A.B, C"}}), "spec.transport.type is \"A.B, C\": use one of RabbitMQ."),
        ] {
            let message = plan(changes).unwrap_err().0;
            assert!(message.starts_with(expected), "{message}");
        }
    }

    #[test]
    fn blob_bodies_need_a_container_and_widen_the_window() {
        let message = plan(json!({"bodyStorage": {"type": "blob"}})).unwrap_err().0;
        assert!(message.contains("spec.bodyStorage.blob.connectionStringSecretRef"), "{message}");

        let blob = json!({"connectionStringSecretRef": {"name": "audit", "key": "blob"}, "containerName": "Bodies"});
        let spec = json!({"targetMessageIngestionRate": 2000, "bodyStorage": {"type": "blob", "blob": blob}});
        let names = [BODY_STORAGE_TYPE, BLOB_CONTAINER_NAME, BODY_WRITER_BATCH_SIZE, MAXIMUM_CONCURRENCY_LEVEL];
        assert_eq!(names.map(|name| value(spec.clone(), name).unwrap()), ["Blob", "bodies", "200", "2490"]);
    }

    #[test]
    fn the_format_and_the_rebuilding_are_passed_on() {
        assert_eq!(value(json!({"storageFormat": 2}), STORAGE_FORMAT).unwrap(), "2");
        let rebuild = |given| value(json!({"search": {"rebuild": given}}), SEARCH_REBUILD);
        assert_eq!([json!(7), json!(" 7\n"), json!(" ")].map(rebuild), [Some("7".into()), Some("7".into()), None]);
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
    fn with_an_identity_and_plain_strings_no_secret_is_needed() {
        let plain = |text| json!({"connectionString": text, "connectionStringSecretRef": {"name": "", "key": ""}});
        let identity = json!({"serviceAccountName": "audit", "azure": {"clientId": " c ", "tenantId": "t"}});
        let spec =
            json!({"transport": plain("bus.example\n"), "database": plain("mongodb://db"), "identity": identity});
        assert_eq!(value(spec.clone(), TRANSPORT_CONNECTION_STRING).unwrap(), "bus.example");
        let plan = plan(spec).unwrap();
        assert!(plan.environment.secret_keys.is_empty());
        assert_eq!(json!(plan.environment.files)[0]["serviceAccountToken"]["audience"], "api://AzureADTokenExchange");
        assert_eq!(plan.reword("check ConnectionString"), "check spec.transport.connectionString");
    }

    #[test]
    fn the_identity_tells_namesakes_in_two_namespaces_apart() {
        assert_eq!(value(json!({"instanceName": "Other"}), INSTANCE_ID).unwrap(), "shop/sales");
    }

    #[test]
    fn kubernetes_does_not_expand_a_value() {
        assert_eq!(value(json!({"instanceName": "$(OTHER)"}), INSTANCE_NAME).unwrap(), "$$(OTHER)");
    }

    #[test]
    fn a_transport_is_passed_on_by_its_own_name_with_its_lease() {
        let changes = json!({"transport": {"type": "sqs", "lease": "00:00:30"}});
        let passed = [TRANSPORT_TYPE, TRANSPORT_LEASE].map(|setting| value(changes.clone(), setting).unwrap());
        assert_eq!(passed, ["AmazonSQS", "30s"]);
    }

    #[test]
    fn queue_creation_can_be_switched_off() {
        assert_eq!(plan(json!({})).unwrap().arguments, ["--setup-and-run"]);
        let arguments = plan(json!({"transport": {"createQueues": false}})).unwrap().arguments;
        assert_eq!(arguments, ["--setup-and-run", "--skip-queue-creation"]);
    }
}
