//! What `make dist` writes, used as by someone who has nothing else. Its image is the only one in this cluster.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use auditorium_tests::{
    Publisher, Queue,
    cluster::{Namespace, OPERATOR, TIMEOUT, servers},
    process::scratch,
};
use serde_json::json;

use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[tokio::test]
async fn install_yaml_and_the_packaged_charts_each_lead_to_stored_messages() -> Result<()> {
    let (built, download) = (std::env::var("AUDITORIUM_DIST").context("use make test-cluster")?, scratch("download"));
    ensure!(Command::new("cp").arg("-r").arg(format!("{built}/.")).arg(&download).status()?.success());
    let checked = Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(&download).output()?;
    assert_eq!(String::from_utf8(checked.stdout)?.matches(": OK").count(), 4);
    let file = |name: &str| download.join(name).display().to_string();
    let instance_chart = file(&format!("audit-instance-{VERSION}.tgz"));

    let operators = Namespace::existing(OPERATOR);
    operators.kubectl(&["apply", "--server-side", "--filename", &file("install.yaml")]).await?;
    operators.wait("crd/auditinstances.auditorium.dev", "condition=Established").await?;
    stores_messages("plain", &instance_chart).await?;
    operators.kubectl(&["delete", "--filename", &file("install.yaml"), TIMEOUT]).await?;

    let chart = file(&format!("auditorium-{VERSION}.tgz"));
    operators.helm(&["install", OPERATOR, &chart, "--create-namespace", "--wait", TIMEOUT]).await?;
    stores_messages("packaged", &instance_chart).await
}

async fn stores_messages(name: &str, chart: &str) -> Result<()> {
    let (namespace, servers) = tokio::try_join!(Namespace::create(name), servers())?;
    namespace.apply_connection_strings("audit", servers).await?;
    let values = json!({"spec": {"transport": {"auditQueue": name}}});
    namespace.helm_with(&["install", "audit", chart, "--wait", TIMEOUT], &values).await?;
    let image = &namespace.get(DEPLOYMENT).await?["spec"]["template"]["spec"]["containers"][0]["image"];
    assert_eq!(*image, format!("localhost/released:{VERSION}"));

    Publisher::new(&Queue::attach(&servers.rabbit, name).await).publish(100).await;
    namespace.service("audit").await?.api.wait_for(100).await;
    namespace.helm(&["uninstall", "audit", "--wait", TIMEOUT]).await.map(drop)
}
