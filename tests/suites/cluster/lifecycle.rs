//! Real messages through real pods, from installing an instance to deleting it.

use anyhow::Result;
use auditorium_tests::{
    Message, Queue,
    cluster::{Namespace, TIMEOUT, servers},
    workload,
};
use mongodb::bson::{Document, doc};
use serde_json::{Value, json};

use crate::support::*;

/// How many messages each step publishes.
const STEP: usize = 300;

#[tokio::test]
async fn an_instance_is_installed_retuned_repaired_and_deleted_and_loses_no_message() -> Result<()> {
    let (namespace, servers) = tokio::try_join!(namespace("lifecycle"), servers())?;
    namespace.apply_connection_strings("audit", servers).await?;

    install_with_rate(&namespace, 2000).await?;
    assert_tuning(&namespace, [100, 2, 240]).await?;
    let (service, queue) = (namespace.service("audit").await?, Queue::attach(&servers.rabbit, "audit").await);
    let sent: Vec<Message> = workload(STEP, 1).collect();
    queue.publish(&sent).await;
    service.api.wait_for(STEP).await;
    let listed = service.api.all().await;
    let mut sent_ids: Vec<_> = sent.iter().map(|message| message.header("MessageId")).collect();
    let mut listed_ids = listed.ids();
    sent_ids.sort_unstable();
    listed_ids.sort_unstable();
    assert_eq!(listed_ids, sent_ids);
    assert_eq!(service.api.body(listed.row(sent[0].header("MessageId"))).await.as_ref(), Some(&sent[0].body));

    // The messages arrive while the pod is being replaced.
    let sent: Vec<Message> = workload(STEP, 2).collect();
    tokio::join!(install_with_rate(&namespace, 5000), queue.publish_at(STEP / 5, &sent)).0?;
    assert_tuning(&namespace, [200, 5, 525]).await?;
    service.api.wait_for(2 * STEP).await;

    namespace.kubectl(&["delete", DEPLOYMENT, "--cascade=foreground", TIMEOUT]).await?;
    queue.publish(workload(STEP, 3)).await;
    namespace.wait(DEPLOYMENT, "create").await?;
    namespace.wait(DEPLOYMENT, "condition=Available").await?;
    namespace.wait(INSTANCE, "condition=Ready").await?;
    service.answers().await;
    service.api.wait_for(3 * STEP).await;

    for reason in ["Created", "RollingOut", "RolledOut", "Updated"] {
        announces(&namespace, reason).await;
    }
    assert_operator_wrote_only_status(&namespace).await?;

    namespace.helm(&["uninstall", "audit", "--wait", TIMEOUT]).await?;
    for child in [DEPLOYMENT, SERVICE, BUDGET] {
        namespace.wait(child, "delete").await?;
    }
    namespace.kubectl(&["wait", "pods", "--all", "--for=delete", TIMEOUT]).await?;
    let stored = servers.mongo.client().await.database("lifecycle").collection::<Document>("messages");
    assert_eq!(stored.count_documents(doc! {}).await?, 3 * STEP as u64);
    assert_eq!(queue.ready().await, 0);
    Ok(())
}

#[tokio::test]
async fn an_applied_instance_starts_with_its_minimum_of_pods() -> Result<()> {
    let (namespace, servers) = tokio::try_join!(namespace("applied"), servers())?;
    let changes =
        json!({"instanceName": "Sales.Audit", "transport": {"auditQueue": "sales"}, "scaling": {"minReplicas": 2}});
    namespace.apply_connection_strings("audit", servers).await?;
    namespace.apply(&instance(changes)).await?;
    namespace.wait(INSTANCE, "condition=Ready").await?;
    let row = namespace.kubectl(&["get", INSTANCE, "--no-headers"]).await?;
    assert_eq!(row.split_whitespace().collect::<Vec<_>>()[..5], ["audit", "True", "2", "2", "RolledOut"]);

    Queue::attach(&servers.rabbit, "sales").await.publish(workload(STEP, 4)).await;
    namespace.service("audit").await?.api.wait_for(STEP).await;
    Ok(())
}

async fn install_with_rate(namespace: &Namespace, rate: u32) -> Result<()> {
    let rate = format!("--set=spec.targetMessageIngestionRate={rate}");
    namespace
        .helm(&["upgrade", "--install", "audit", "charts/audit-instance", &rate, "--wait", TIMEOUT])
        .await
        .map(drop)
}

/// Checks the status, and what the newest worker says that it runs with. It does not wait: Helm has.
async fn assert_tuning(namespace: &Namespace, [batch_size, writers, concurrency]: [u32; 3]) -> Result<()> {
    let status = &namespace.get(INSTANCE).await?["status"];
    assert_eq!(status["conditions"][0]["status"], "True", "{status}");
    let expected = json!({
        "batchSize": batch_size, "maxParallelWriters": writers,
        "batchTimeout": "100ms", "maximumConcurrencyLevel": concurrency,
    });
    assert_eq!(status["tuning"], expected);

    let newest =
        ["get", "pods", "--sort-by=.metadata.creationTimestamp", "--output=jsonpath={.items[-1].metadata.name}"];
    let log = namespace.kubectl(&["logs", &namespace.kubectl(&newest).await?]).await?;
    let events = log.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let logged: Vec<_> = events.iter().filter(|it| it["message"] == "tuning").map(|it| it["value"].clone()).collect();
    assert_eq!(logged, [batch_size.to_string(), writers.to_string(), "100ms".into(), concurrency.to_string()]);
    Ok(())
}
