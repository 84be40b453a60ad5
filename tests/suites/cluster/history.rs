//! Rules, the cap and an import come from the resource, and show in its status.

use anyhow::Result;
use auditorium_tests::{
    Publisher, Queue,
    cluster::{Namespace, servers},
};
use serde_json::json;

use crate::support::*;

/// Returns the message of the condition `Imported`, once that is true of the present spec.
async fn imported(namespace: &Namespace) -> Result<String> {
    namespace.wait(INSTANCE, "condition=Imported").await?;
    message_of(namespace, "Imported").await
}

#[tokio::test]
async fn an_instance_imports_another_and_reports_its_cap_and_a_changed_retention() -> Result<()> {
    let (old, new, servers) = tokio::try_join!(namespace("exporting"), namespace("importing"), servers())?;
    for namespace in [&old, &new] {
        namespace.apply_connection_strings("audit", servers).await?;
    }
    let spec = |queue| json!({"transport": {"auditQueue": queue}, "scaling": {"interval": "1s", "maxReplicas": 1}});
    old.apply(&instance(spec("exporting"))).await?;
    old.wait(INSTANCE, "condition=Ready").await?;
    let (queue, source) = (Queue::attach(&servers.rabbit, "exporting").await, old.service("audit").await?);
    let mut publisher = Publisher::new(&queue);
    publisher.publish(20).await;
    source.api.wait_for(20).await;

    let pods = old.get("pods").await?;
    let url = format!("http://{}:44444", pods["items"][0]["status"]["podIP"].as_str().unwrap());
    let mut importing = spec("importing");
    (importing["import"], importing["maxStorageSize"]) = (json!({"url": url}), json!("2Gi"));
    new.apply(&instance(importing)).await?;
    assert!(imported(&new).await?.starts_with("20 of 20 "));
    gives_reason(&new, "Capped", "BelowCap").await?;

    publisher.publish(5).await;
    source.api.wait_for(25).await;
    let rules = json!([{"messageType": "Payments.*", "retention": "7y"}]);
    new.patch(INSTANCE, &json!({"spec": {"import": {"repeat": 2}, "retentionRules": rules}})).await?;
    assert!(imported(&new).await?.starts_with("25 of 25 "));
    gives_reason(&new, "RetentionOutdated", "OnlyNewMessages").await?;
    tokio::try_join!(old.kubectl(&["delete", INSTANCE]), new.kubectl(&["delete", INSTANCE])).map(drop)
}
