//! What the API server refuses, what the operator refuses, and what both accept.

use anyhow::Result;
use auditorium_tests::cluster::Namespace;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn mistakes_are_refused_on_apply_in_plain_words() -> Result<()> {
    let namespace = namespace("refusals").await?;
    let mut dotted = instance(json!({}));
    dotted["metadata"]["name"] = json!("sales.audit");
    let cases = [
        (json!({"targetMessageIngestionRate": 0}), "must be 1 or more"),
        (json!({"ingestion": {"batchSize": 501}}), "must be 1 to 500"),
        (json!({"ingestion": {"maxParallelWriters": 17}}), "must be 1 to 16"),
        (json!({"scaling": {"minReplicas": 9}}), "minReplicas must not be above maxReplicas"),
        (json!({"transport": {"type": "Kafka"}}), "must be one of RabbitMQ.QuorumConventionalRouting"),
        (
            json!({"transport": {"type": "AzureServiceBus.EndpointOriented"}}),
            "topology of Service Bus is not supported",
        ),
        (json!({"transport": {"connectionString": "bus.example"}}), "set either connectionStringSecretRef or"),
        (json!({"transport": {"connectionString": "Server=a; PWD = b"}}), "belong in a Secret"),
        (json!({"database": {"connectionString": "mongodb://ada:b@db"}}), "belong in a Secret"),
        (json!({"bodyStorage": {"blob": {"connectionString": "https://a/?sv=1&sig=b"}}}), "belong in a Secret"),
        (json!({"bodyStorage": {"blob": {}}}), "set either connectionStringSecretRef or"),
        (json!({"storageFormat": 3}), "must be 1 to 2"),
        (json!({"archive": {"after": "soon"}}), "must be a duration from 10s"),
        (json!({"archive": {"connectionString": "AccessKeyId=a;SecretAccessKey=b"}}), "belong in a Secret"),
        (
            json!({"archive": {"connectionString": "Region=a", "connectionStringSecretRef": {"name": "a", "key": "b"}}}),
            "not both",
        ),
        (json!({"identity": {"serviceAccountName": "Audit"}}), "must be the name of a ServiceAccount"),
        (json!({"transport": {"type": "msmq"}}), "MSMQ is not supported"),
        (json!({"transport": {"type": "IBMMQ"}}), "IBM MQ is not supported"),
        (json!({"transport": {"auditQueue": " "}}), "must not be empty"),
        (json!({"retention": "forever"}), "must be a duration from 1h to 3650d"),
        (json!({"bodyStorage": {"maxBodySize": -1}}), "must be a number of bytes above zero"),
        (json!({"database": {"connectionStringSecretRef": {"name": "My Secret"}}}), "must be the name of a Secret"),
    ];
    let cases = cases.map(|(changes, expected)| (instance(changes), expected));
    for (object, expected) in cases.into_iter().chain([(dotted, "the name is also the Service's")]) {
        let refusal = namespace.apply(&object).await.expect_err(expected).to_string();
        assert!(refusal.contains(expected), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn the_storage_format_can_be_raised_and_not_lowered() -> Result<()> {
    let namespace = namespace("format").await?;
    for format in [1, 2] {
        namespace.apply(&instance(json!({"storageFormat": format}))).await?;
    }
    let refusal = namespace.apply(&instance(json!({"storageFormat": 1}))).await.unwrap_err().to_string();
    assert!(refusal.contains("cannot be lowered"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn helm_refuses_a_misspelt_key_at_any_depth_and_takes_every_example() -> Result<()> {
    let namespace = Namespace::existing("default");
    for (chart, value, key) in [
        ("audit-instance", "spec.retension=7d", "retension"),
        ("audit-instance", "spec.api.tls.hsts.maxAge=1", "maxAge"),
        ("audit-instance", "spec.resources.limits.memroy=1Gi", "memroy"),
        ("audit-instance", "spec.podTemplate.spec.tolerations[0].efect=NoSchedule", "efect"),
        ("audit-instance", "networkPolicy.apiFrom[0].podSelector.matchLables.a=b", "matchLables"),
        ("auditorium", "resources.limit.cpu=1", "limit"),
        ("auditorium", "affinity.nodeAfinity.a=b", "nodeAfinity"),
    ] {
        let refusal = namespace.helm(&["template", &format!("charts/{chart}"), "--set", value]).await.expect_err(value);
        assert!(refusal.to_string().contains(&format!("'{key}' not allowed")), "{refusal}");
    }
    let overlay = namespace.kubectl(&["kustomize", "docs/examples/gitops/kustomize/production"]).await?;
    let mut examples = documents(&overlay)?;
    for path in ["tests/data/compatibility/manifests/production.yaml", "docs/examples/external-scaling.yaml"] {
        examples.extend(documents(&read(path)?)?);
    }
    examples.push(instance(json!({"retention": 30, "logLevel": null, "resources": {"limits": {"cpu": 0.5}}})));
    examples.retain(|object| object["kind"] == "AuditInstance");
    assert_eq!(examples.len(), 4);
    for example in examples {
        namespace.helm_with(&["template", "charts/audit-instance"], &json!({"spec": example["spec"]})).await?;
    }
    Ok(())
}

#[tokio::test]
async fn values_are_accepted_as_people_type_them_and_the_rest_is_defaulted() -> Result<()> {
    let namespace = namespace("spellings").await?;
    let created = namespace
        .apply(&instance(json!({
            "retention": 30,
            "logLevel": "WARN",
            "transport": {"type": "rabbitmq.directrouting"},
            "bodyStorage": {"maxBodySize": "1 MiB"},
            "ingestion": {"batchTimeout": "00:00:00.25"},
            "resources": {"limits": {"cpu": 0.05}},
        })))
        .await?;
    assert_eq!(created["status"], json!({"observedGeneration": -1}));
    assert_eq!(
        created["spec"]["scaling"],
        json!({"mode": "Auto", "minReplicas": 1, "maxReplicas": 8, "interval": "15s"})
    );
    assert_eq!(created["spec"]["transport"]["auditQueue"], "audit");

    reaches(&namespace, "Reconciling", "WaitingForSecret").await?;
    let container = &namespace.get(DEPLOYMENT).await?["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["resources"]["limits"], json!({"cpu": "50m", "memory": "256Mi"}));
    for (name, value) in [
        ("AUDITRETENTIONPERIOD", "30d"),
        ("LOGLEVEL", "Warning"),
        ("TRANSPORTTYPE", "RabbitMQ.ClassicDirectRouting"),
        ("MAXBODYSIZETOSTORE", "1048576"),
        ("AUDITINGESTIONBATCHTIMEOUT", "250ms"),
    ] {
        let expected = json!({"name": format!("SERVICECONTROL_AUDIT_{name}"), "value": value});
        assert!(container["env"].as_array().unwrap().contains(&expected), "{expected} is not in {}", container["env"]);
    }
    Ok(())
}

#[tokio::test]
async fn what_only_the_operator_can_check_stalls_until_it_is_corrected() -> Result<()> {
    let namespace = namespace("stalled").await?;
    for (changes, reason, expected) in [
        (json!({"retention": "4000d"}), "InvalidSpec", "spec.retention is \"4000d\": that is 4000d; use 1h to 3650d"),
        (json!({"resources": {"limits": {"cpu": true}}}), "InvalidSpec", "spec.resources.limits.cpu cannot be read"),
        (json!({"resources": {"limits": {"memory": "256m"}}}), "InvalidSpec", "m means thousandths of a byte"),
        (json!({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}), "ChildRejected", "cpu limit"),
    ] {
        namespace.apply(&instance(changes)).await?;
        let message = reaches(&namespace, "Stalled", reason).await?;
        assert!(message.contains(expected), "{message}");
        assert!(!exists(&namespace, DEPLOYMENT).await?);
    }
    announces(&namespace, "InvalidSpec").await;

    namespace.apply(&instance(json!({}))).await?;
    reaches(&namespace, "Reconciling", "WaitingForSecret").await?;
    Ok(())
}

#[tokio::test]
async fn the_namespaces_of_these_tests_refuse_a_pod_that_is_not_restricted() -> Result<()> {
    let namespace = namespace("security").await?;
    namespace.wait("serviceaccount/default", "create").await?;
    let refusal = namespace.kubectl(&["run", "plain", "--image=localhost/auditorium:dev"]).await.unwrap_err();
    assert!(refusal.to_string().contains("violates PodSecurity \"restricted"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn the_examples_and_the_plain_crd_are_valid() -> Result<()> {
    let namespace = namespace("examples").await?;
    for directory in ["--filename=docs/examples", "--filename=crds"] {
        namespace.kubectl(&["apply", "--server-side", "--dry-run=server", directory]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_manifests_and_values_of_earlier_releases_are_valid() -> Result<()> {
    const KEPT: &str = "tests/data/compatibility";
    let namespace = namespace("earlier").await?;
    namespace.kubectl(&["apply", "--server-side", "--dry-run=server", &format!("--filename={KEPT}/manifests")]).await?;
    for chart in ["auditorium", "audit-instance"] {
        let (path, values) = (format!("charts/{chart}"), format!("--values={KEPT}/{chart}.values.yaml"));
        namespace.check(&namespace.helm(&["template", "earlier", &path, &values]).await?).await?;
    }
    Ok(())
}
