//! Upgrading the operator's chart, and removing it.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use auditorium_tests::{
    Publisher, Queue,
    cluster::{Namespace, TIMEOUT, servers},
    process::{scratch, test_file},
};
use serde_json::json;

use crate::support::*;

const CRD: &str = "crd/auditinstances.auditorium.dev";

#[tokio::test]
async fn a_new_field_arrives_with_the_chart_and_removing_the_chart_removes_nothing_else() -> Result<()> {
    let (namespace, servers) = tokio::try_join!(Namespace::create("upgrade"), servers())?;
    namespace.kubectl(&["delete", CRD, "--ignore-not-found", TIMEOUT]).await?;
    namespace.helm(&["install", "auditorium", "charts/auditorium", "--wait", TIMEOUT]).await?;
    namespace.apply_connection_strings("audit", servers).await?;
    namespace.apply(&instance(json!({"transport": {"auditQueue": "upgrade"}}))).await?;
    namespace.wait(INSTANCE, "condition=Ready").await?;
    let (service, queue) = (namespace.service("audit").await?, Queue::attach(&servers.rabbit, "upgrade").await);
    let mut publisher = Publisher::new(&queue);
    publisher.publish(100).await;
    service.api.wait_for(publisher.published).await;
    let before = workers(&namespace).await?;

    let with_new_field = instance(json!({"transport": {"auditQueue": "upgrade"}, "future": "yes"}));
    namespace.apply(&with_new_field).await.expect_err("the field is unknown");
    namespace.helm(&["upgrade", "auditorium", &later_chart()?, "--wait", TIMEOUT]).await?;
    auditorium_tests::until("the field to be accepted", async || namespace.apply(&with_new_field).await.is_ok()).await;
    namespace.wait(INSTANCE, "condition=Ready").await?;

    namespace.helm(&["uninstall", "auditorium", "--wait", TIMEOUT]).await?;
    assert!(!exists(&namespace, "deployment/auditorium-operator").await?);
    assert_eq!(namespace.get(INSTANCE).await?["spec"]["future"], "yes");
    publisher.publish(100).await;
    service.api.wait_for(publisher.published).await;
    assert_eq!(workers(&namespace).await?, before);
    Ok(())
}

/// A copy of the chart, whose CRD also has `spec.future`.
fn later_chart() -> Result<String> {
    let chart = scratch("chart").join("auditorium");
    ensure!(Command::new("cp").arg("-r").arg(test_file("../charts/auditorium")).arg(&chart).status()?.success());
    let crd = read("charts/auditorium/templates/crd.yaml")?;
    let line = crd.lines().find(|line| line.trim() == "suspend:").context("no field to put it beside")?;
    let field = line.replace("suspend:", "future: {type: string}");
    std::fs::write(chart.join("templates/crd.yaml"), crd.replace(line, &format!("{field}\n{line}")))?;
    Ok(chart.display().to_string())
}
