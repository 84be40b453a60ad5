//! The health that Helm, Flux and Argo CD see, and the examples for them.

use std::process::Command;

use anyhow::{Context, Result};
use auditorium_tests::{
    Queue,
    cluster::{Namespace, TIMEOUT, servers},
    process::installed,
};
use serde_json::{Value, json};

use crate::support::*;

const EXAMPLES: &str = "docs/examples/gitops";

/// Helm 4 waits by kstatus, as Flux does.
#[tokio::test]
async fn a_misspelt_queue_is_not_healthy_until_it_is_corrected() -> Result<()> {
    let (namespace, servers) = tokio::try_join!(namespace("health"), servers())?;
    namespace.apply_connection_strings("audit", servers).await?;
    Queue::declare_conventional(&servers.rabbit, "audit-east").await;
    let install = async |queue: &str, timeout| {
        let spec = json!({"transport": {"auditQueue": queue, "createQueues": false}, "scaling": {"interval": "2s"}});
        let arguments = ["upgrade", "--install", "audit", "charts/audit-instance", "--wait", timeout];
        namespace.helm_with(&arguments, &json!({"spec": spec})).await
    };

    install("Audit-East", "--timeout=1s").await.expect_err("it is not ready");
    let message = reaches(&namespace, "Reconciling", "QueueNotFound").await?;
    assert!(message.contains("Audit-East"), "{message}");
    assert_eq!(argo_health(&namespace.get(INSTANCE).await?)?, format!("Progressing: {message}"));
    let refusal = install("Audit-East", "--timeout=5s").await.expect_err("it is still not ready").to_string();
    assert!(refusal.contains("InProgress"), "{refusal}");

    install("audit-east", TIMEOUT).await?;
    let mut ready = namespace.get(INSTANCE).await?;
    assert!(argo_health(&ready)?.starts_with("Healthy"));
    ready["status"]["conditions"]
        .as_array_mut()
        .context("no conditions")?
        .push(json!({"type": "Degraded", "status": "True", "message": "why"}));
    assert_eq!(argo_health(&ready)?, "Healthy: why");
    ready["metadata"]["generation"] = json!(99);
    assert!(argo_health(&ready)?.starts_with("Progressing"));

    namespace.patch(INSTANCE, &json!({"spec": {"suspend": true}})).await?;
    gives_reason(&namespace, "Ready", "Suspended").await?;
    assert!(argo_health(&namespace.get(INSTANCE).await?)?.starts_with("Suspended"));

    namespace.patch(INSTANCE, &json!({"spec": {"retention": "11y"}})).await?;
    let message = reaches(&namespace, "Stalled", "InvalidSpec").await?;
    assert_eq!(argo_health(&namespace.get(INSTANCE).await?)?, format!("Degraded: {message}"));
    Ok(())
}

#[tokio::test]
async fn what_the_examples_would_apply_is_valid() -> Result<()> {
    let namespace = namespace("gitops").await?;
    for application in documents(&read(&format!("{EXAMPLES}/argocd/applications.yaml"))?)? {
        let source = &application["spec"]["source"];
        check_chart(&namespace, &source["path"], &source["helm"]["valuesObject"]).await?;
    }
    let application = |status: Value| run_health("argoproj.io_Application", &json!({"status": status}));
    assert!(application(json!({}))?.starts_with("Progressing"));
    for (sync, expected) in [("OutOfSync", "Progressing"), ("Synced", "Healthy")] {
        assert!(application(json!({"sync": {"status": sync}, "health": {"status": "Healthy"}}))?.starts_with(expected));
    }
    let release = &documents(&read(&format!("{EXAMPLES}/flux/operator/release.yaml"))?)?[0]["spec"];
    check_chart(&namespace, &release["chart"]["spec"]["chart"], &release["values"]).await?;

    let syncs = documents(&read(&format!("{EXAMPLES}/flux/sync.yaml"))?)?;
    read(&format!("{}/release.yaml", text(&syncs[1]["spec"]["path"])?))?;
    namespace.check(&namespace.kubectl(&["kustomize", text(&syncs[2]["spec"]["path"])?]).await?).await
}

#[tokio::test]
async fn the_optional_objects_of_the_charts_are_valid() -> Result<()> {
    let namespace = namespace("options").await?;
    let peers = json!([{"namespaceSelector": {"matchLabels": {"team": "sales"}}}]);
    let policy = json!({"enabled": true, "metricsFrom": peers});
    let values = json!({"namespaced": true, "dashboard": {"enabled": true}, "networkPolicy": policy});
    check_chart(&namespace, &json!("charts/auditorium"), &values).await?;

    let digest = format!("sha256:{}", "0f".repeat(32));
    let values = json!({"image": {"repository": "example/auditorium", "digest": digest}});
    let pinned = namespace.helm_with(&["template", "example", "charts/auditorium"], &values).await?;
    let image = format!("example/auditorium@{digest}");
    assert!(pinned.contains(&format!("image: \"{image}\"\n")), "the operator's image is not pinned");
    assert!(pinned.contains(&format!("--worker-image={image}\n")), "the workers' image is not pinned");

    let policy = json!({"enabled": true, "apiFrom": peers, "metricsFrom": peers});
    check_chart(&namespace, &json!("charts/audit-instance"), &json!({"networkPolicy": policy})).await
}

async fn check_chart(namespace: &Namespace, chart: &Value, values: &Value) -> Result<()> {
    namespace.check(&namespace.helm_with(&["template", "example", text(chart)?], values).await?).await
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().context("the example lacks a path")
}

fn argo_health(instance: &Value) -> Result<String> {
    run_health("auditorium.dev_AuditInstance", instance)
}

/// Runs the health script for `kind` as Argo CD does: with the object in the global `obj`.
fn run_health(kind: &str, object: &Value) -> Result<String> {
    let patch = &documents(&read(&format!("{EXAMPLES}/argocd/health.yaml"))?)?[0];
    let script = patch["data"][format!("resource.customizations.health.{kind}")].as_str();
    let program = format!(
        "obj = {}\nlocal health = (function()\n{}\nend)()\nio.write(health.status, ': ', health.message)",
        lua(object),
        script.context("no script")?
    );
    let output = Command::new(installed("monitoring/bin/lua")).args(["-e", &program]).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Object(fields) => table(fields.iter().map(|(name, it)| format!("[{name:?}]={}", lua(it))).collect()),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Null => "nil".into(),
        other => other.to_string(),
    }
}
