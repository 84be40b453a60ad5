//! Rollouts, evictions, scaling down and restarts of the operator, while messages flow.

use std::time::Duration;

use anyhow::Result;
use auditorium_tests::{
    Queue,
    cluster::{Namespace, servers},
    faults::{Checker, Kind, Modes, Traffic},
    process::scratch,
};
use serde_json::json;

use super::{OPERATORS, install_in};
use crate::support::*;

#[tokio::test]
async fn nothing_is_lost_doubled_or_changed() -> Result<()> {
    let (namespace, servers) = tokio::try_join!(Namespace::create("disruptions"), servers())?;
    install_in(&namespace, 1).await?;
    namespace.apply_connection_strings("audit", servers).await?;
    let spec = json!({"transport": {"auditQueue": "disruptions"}, "scaling": {"mode": "External"}, "replicas": 3});
    namespace.apply(&instance(spec)).await?;
    namespace.wait_for(INSTANCE, ".status.readyReplicas", 3).await?;

    let (queue, traffic) = (Queue::attach(&servers.rabbit, "disruptions").await, Traffic::new(1));
    let mut confirmed = 0;
    let round = async || {
        queue.publish((confirmed..confirmed + 10).map(|number| traffic.message(number))).await;
        confirmed += 10;
        tokio::time::sleep(Duration::from_millis(100)).await;
    };
    auditorium_tests::while_publishing(disrupt(&namespace), round).await?;

    let service = namespace.service("audit").await?;
    service.api.wait_for(Traffic::of_kind(Kind::Audit, 0..confirmed).count()).await;
    let modes = Modes { bodies: "Database", engine: "Worker" };
    assert_eq!(Checker { api: &service.api, traffic, modes }.check(confirmed).await, []);
    namespace.kubectl(&["delete", INSTANCE]).await?;
    namespace.helm(&["uninstall", "auditorium"]).await.map(drop)
}

async fn disrupt(namespace: &Namespace) -> Result<()> {
    let names = async || -> Result<Vec<String>> {
        Ok(workers(namespace).await?.iter().filter_map(|it| Some(it.split_once('/')?.0.to_owned())).collect())
    };
    let goes = async |pod: &str| namespace.wait(&format!("pod/{pod}"), "delete").await;

    let first = names().await?;
    let (path, eviction) =
        (format!("/api/v1/namespaces/disruptions/pods/{}/eviction", first[0]), scratch("eviction").join("json"));
    std::fs::write(
        &eviction,
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": first[0]}}).to_string(),
    )?;
    namespace.wait_for(BUDGET, ".status.disruptionsAllowed", 1).await?;
    namespace.kubectl(&["create", "--raw", &path, "--filename", &eviction.display().to_string()]).await?;
    namespace.kubectl(&["delete", "pod", &first[1], "--grace-period=0", "--force"]).await?;
    goes(&first[0]).await?;

    let before = names().await?;
    namespace.patch(INSTANCE, &json!({"spec": {"targetMessageIngestionRate": 3000}})).await?;
    namespace.wait_for(INSTANCE, ".status.observedGeneration", 2).await?;
    namespace.kubectl(&["delete", "pods", OPERATORS, "--grace-period=0", "--force"]).await?;
    for pod in before {
        goes(&pod).await?;
    }

    namespace.kubectl(&["scale", INSTANCE, "--replicas=1"]).await?;
    namespace.wait_for(INSTANCE, ".status.replicas", 1).await?;
    auditorium_tests::until("one pod to be left", async || names().await.is_ok_and(|it| it.len() == 1)).await;
    namespace.wait(INSTANCE, "condition=Ready").await
}
