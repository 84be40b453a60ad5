//! The operator keeps what it owns as it should be, and leaves the rest alone.

use anyhow::Result;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn drift_is_repaired_and_other_peoples_fields_are_kept() -> Result<()> {
    let namespace = namespace("drift").await?;
    namespace.apply(&instance(json!({"scaling": {"maxReplicas": 2}}))).await?;
    reaches(&namespace, "Reconciling", "WaitingForSecret").await?;

    namespace.kubectl(&["annotate", DEPLOYMENT, "team=sales"]).await?;
    namespace.kubectl(&["set", "image", DEPLOYMENT, "worker=localhost/other:1"]).await?;
    namespace.wait(DEPLOYMENT, "jsonpath={.spec.template.spec.containers[0].image}=localhost/auditorium:dev").await?;
    announces(&namespace, "DriftRepaired").await;
    assert_eq!(namespace.get(DEPLOYMENT).await?["metadata"]["annotations"]["team"], "sales");

    for (asked, kept) in [(3, 2), (0, 1)] {
        namespace.kubectl(&["scale", DEPLOYMENT, &format!("--replicas={asked}")]).await?;
        namespace.wait(DEPLOYMENT, &format!("jsonpath={{.spec.replicas}}={kept}")).await?;
    }

    // Without this label, the Service also drops out of the operator's watch.
    namespace.kubectl(&["label", SERVICE, "app.kubernetes.io/managed-by-"]).await?;
    namespace.wait(SERVICE, r"jsonpath={.metadata.labels.app\.kubernetes\.io/managed-by}=auditorium").await?;
    namespace.patch(BUDGET, &json!({"spec": {"maxUnavailable": 0}})).await?;
    namespace.wait(BUDGET, "jsonpath={.spec.maxUnavailable}=1").await?;

    // Ports are merged by number, so applying the right one beside this one would give two of one name.
    namespace.patch(SERVICE, &json!({"spec": {"ports": [{"name": "api", "port": 80}]}})).await?;
    namespace.wait(SERVICE, "jsonpath={.spec.ports[0].port}=44444").await?;

    for child in [SERVICE, BUDGET] {
        namespace.kubectl(&["delete", child, "--wait=false"]).await?;
        namespace.wait(child, "create").await?;
    }
    assert_operator_wrote_only_status(&namespace).await
}

#[tokio::test]
async fn a_field_that_is_removed_from_the_spec_leaves_the_pods() -> Result<()> {
    let namespace = namespace("removal").await?;
    for (changes, is_mounted) in [(json!({"database": {"caSecretRef": {"name": "ca"}}}), true), (json!({}), false)] {
        namespace.apply(&instance(changes)).await?;
        reaches(&namespace, "Reconciling", "WaitingForSecret").await?;
        let pod = &namespace.get(DEPLOYMENT).await?["spec"]["template"]["spec"];
        assert_eq!(pod["volumes"].is_array(), is_mounted);
        assert_eq!(pod["containers"][0]["env"].to_string().contains("DATABASE_CAFILE"), is_mounted);
    }
    Ok(())
}

#[tokio::test]
async fn an_object_of_the_same_name_is_never_taken_over() -> Result<()> {
    let namespace = namespace("conflict").await?;
    namespace.kubectl(&["create", "service", "clusterip", "audit", "--tcp=80"]).await?;
    let theirs = namespace.get(SERVICE).await?;

    namespace.apply(&instance(json!({}))).await?;
    let message = reaches(&namespace, "Stalled", "NameConflict").await?;
    assert!(message.starts_with("Service \"audit\" exists and does not belong to this instance"), "{message}");
    assert_eq!(namespace.get(SERVICE).await?, theirs);
    assert!(!exists(&namespace, DEPLOYMENT).await?);

    namespace.kubectl(&["delete", SERVICE]).await?;
    reaches(&namespace, "Reconciling", "WaitingForSecret").await?;
    assert_eq!(namespace.get(SERVICE).await?["metadata"]["ownerReferences"][0]["kind"], "AuditInstance");
    Ok(())
}
