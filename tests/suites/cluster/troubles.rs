//! What is wrong reaches the condition `Degraded` and a Warning, whoever has noticed it.

use anyhow::Result;
use auditorium_tests::{
    Publisher, Queue,
    cluster::{Namespace, servers},
    eventually,
};
use serde_json::{Value, json};

use crate::support::*;

/// One pod, which the operator looks at every second.
fn watched(mut changes: Value) -> Value {
    changes["scaling"] = json!({"interval": "1s", "maxReplicas": 1});
    instance(changes)
}

/// Waits until the condition lists the trouble `name` and a Warning has said the same, and returns that.
async fn reports(namespace: &Namespace, name: &str) -> String {
    let selector = format!("--field-selector=involvedObject.kind=AuditInstance,type=Warning,reason={name}");
    eventually(&format!("the trouble {name}"), async || {
        let listed = message_of(namespace, "Degraded").await.ok()?;
        let message = listed.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))?;
        let notes = namespace.kubectl(&["get", "events", &selector, "--output=jsonpath={..message}"]).await.ok()?;
        notes.contains(message).then(|| message.to_owned())
    })
    .await
}

async fn ends(namespace: &Namespace, name: &str) {
    let has_ended = async || message_of(namespace, "Degraded").await.is_ok_and(|listed| !listed.contains(name));
    auditorium_tests::until(&format!("the end of {name}"), has_ended).await;
}

#[tokio::test]
async fn silence_a_changed_engine_and_a_second_instance_are_reported() -> Result<()> {
    let (first, second, servers) = tokio::try_join!(namespace("first"), namespace("second"), servers())?;
    let database = format!("{}/first", servers.mongo.url());
    for namespace in [&first, &second] {
        namespace.apply_secret("audit", servers, &database).await?;
    }
    let transport = json!({"auditQueue": "first"});
    first.apply(&watched(json!({"transport": transport}))).await?;
    gives_reason(&first, "Ingesting", "Storing").await?;
    let silence = message_of(&first, "Ingesting").await?;
    assert!(silence.contains("\"first\", and no message has come yet"), "{silence}");

    Publisher::new(&Queue::attach(&servers.rabbit, "first").await).publish(20).await;
    first.service("audit").await?.api.wait_for(20).await;
    first.wait(INSTANCE, "jsonpath={.status.ingestion.lastMessageTime}").await?;

    // The new pod has received nothing.
    let spec = json!({"transport": transport, "search": {"engine": "Database"}});
    first.apply(&watched(spec.clone())).await?;
    let gap = reports(&first, "SearchIncomplete").await;
    assert!(gap.contains("spec.search.engine") && gap.contains("spec.search.rebuild"), "{gap}");
    first.wait(INSTANCE, "condition=Ready").await?;
    assert!(message_of(&first, "Ingesting").await?.contains("The last message came at 2"));

    second.apply(&watched(spec)).await?;
    for (namespace, other) in [(&first, "second/audit"), (&second, "first/audit")] {
        for trouble in ["QueueShared", "OwnershipSharedDatabase"] {
            let message = reports(namespace, trouble).await;
            assert!(message.contains(other), "{message}");
        }
    }
    second.kubectl(&["delete", INSTANCE]).await?;
    ends(&first, "QueueShared").await;

    first.wait_for(INSTANCE, ".status.ingestion.rate", 0).await?;
    let table = first.kubectl(&["get", INSTANCE]).await?;
    let [head, row] = [0, 1].map(|line| table.lines().nth(line).unwrap().split_whitespace().collect::<Vec<_>>());
    assert_eq!((&head[6..10], row[7]), (&["TROUBLE", "RATE", "BACKLOG", "LAST-MESSAGE"][..], "0"), "{table}");
    assert_eq!(row.len(), head.len(), "{table}");
    first.kubectl(&["delete", INSTANCE]).await.map(drop)
}

#[tokio::test]
async fn a_pod_that_does_not_run_gives_its_real_reason() -> Result<()> {
    let memory = json!({"memory": "4Mi"});
    let starved = json!({"name": "worker", "resources": {"requests": memory, "limits": memory}});
    let swapped = json!({
        "transport": {"connectionStringSecretRef": {"key": "database"}},
        "database": {"connectionStringSecretRef": {"key": "transport"}},
    });
    let cases = [
        ("swapped", swapped, "PodCrashed", "of Secret \"audit\") cannot be"),
        // The field itself would refuse this limit.
        ("starved", json!({"podTemplate": {"spec": {"containers": [starved]}}}), "PodOOMKilled", "limits.memory"),
        ("unpulled", json!({"image": "localhost/Not An Image"}), "PodImageUnavailable", "spec.image"),
        ("unplaced", json!({"resources": {"requests": {"cpu": 9999}}}), "PodUnschedulable", "Insufficient cpu"),
    ];
    let checks = cases.map(async |(name, changes, trouble, expected)| {
        let namespace = namespace(name).await?;
        namespace.apply_connection_strings("audit", servers().await?).await?;
        namespace.apply(&watched(changes)).await?;
        let message = reports(&namespace, trouble).await;
        assert!(message.contains(expected) && !message.contains("SERVICECONTROL"), "{message}");
        let ready = message_of(&namespace, "Ready").await?;
        assert!(ready.starts_with("Workers cannot start: pod audit-"), "{ready}");
        namespace.kubectl(&["delete", INSTANCE]).await
    });
    futures::future::try_join_all(checks).await.map(drop)
}
