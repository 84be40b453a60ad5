//! Tests that install an operator of their own. They run one at a time, on a cluster without the shared one.

mod disruptions;
mod scaling;
mod upgrade;

use anyhow::Result;
use auditorium_tests::cluster::{Namespace, TIMEOUT};
use serde_json::json;

const OPERATORS: &str = "--selector=app.kubernetes.io/name=audit-operator";

/// Operators that have rights in this namespace only.
async fn install_in(namespace: &Namespace, replicas: u32) -> Result<()> {
    namespace.kubectl(&["apply", "--server-side", "--force-conflicts", "--filename=crds"]).await?;
    let values = json!({"namespaced": true, "replicas": replicas, "crd": {"install": false}});
    namespace.helm_with(&["install", "auditorium", "charts/auditorium", "--wait", TIMEOUT], &values).await.map(drop)
}
