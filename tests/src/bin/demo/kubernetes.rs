//! The demo on the cluster of `tests/scripts/with-cluster`.

use std::path::PathBuf;

use anyhow::Result;
use auditorium_tests::{
    Api, Queue,
    cluster::{Gauge, Namespace, OPERATOR, TIMEOUT, install_operator, servers},
};

use crate::{
    narration::{heading, is_watched, say, step},
    queries, scaling,
    traffic::{TRICKLE, Traffic},
};

const NAMESPACE: &str = "demo";
const INSTANCE: &str = "audit";
const SETTINGS: &str = "--set spec.targetMessageIngestionRate=2000,spec.scaling.interval=2s";
const TWO_PODS: &str = "--set spec.scaling.minReplicas=2";

pub async fn run(chart: Option<PathBuf>) -> Result<()> {
    let servers = step("Starting RabbitMQ and MongoDB, and installing the operator", async {
        say(&format!("$ helm install {OPERATOR} charts/auditorium --wait"));
        let (servers, operator) = tokio::try_join!(servers(), install_operator())?;
        show(operator, "get pods").await.map(|()| servers)
    })
    .await?;

    let namespace = Namespace::create(NAMESPACE).await?;
    namespace.apply_connection_strings(INSTANCE, servers).await?;
    step("Creating an AuditInstance, tuned for 2,000 messages a second", async {
        say("To keep the demo short, the operator looks at the pods every 2 s, and not every 15 s.");
        deploy(&namespace, "install", SETTINGS).await
    })
    .await?;

    let (service, queue) = (namespace.service(INSTANCE).await?, Queue::attach(&servers.rabbit, "audit").await);
    let mut traffic = Traffic::new(&queue, &service.api);
    traffic.incident().await;
    step("Publishing a shop's audit messages, at a gentle pace", traffic.flow()).await;
    heading("What the operator made, and what it sees");
    // The condition is unknown until the operator has first read the new pod's metrics.
    namespace.wait(&format!("auditinstance/{INSTANCE}"), "condition=Degraded=False").await?;
    show(&namespace, "get auditinstances,deployments,services,poddisruptionbudgets").await?;
    queries::show(&service.api).await?;

    step("Slowing the workers down, to show scaling; the pod is replaced while messages flow", async {
        say(scaling::WHY_SLOWED);
        let upgrade = deploy(&namespace, "upgrade --reuse-values", scaling::SETTINGS);
        traffic.publisher.during(TRICKLE, upgrade).await
    })
    .await?;

    let gauge = Gauge::new(&namespace, &queue, servers).await;
    let rows = scaling::run(&gauge, &mut traffic, servers).await?;
    if let Some(file) = chart {
        std::fs::write(file, crate::chart::draw(&rows))?;
    }
    heading("What the operator did");
    show(&namespace, &format!("events --for auditinstance/{INSTANCE}")).await?;
    service.answers().await;
    traffic.confirm().await;

    if is_watched() {
        // With a tenth of a core, queries are slow, and even the trickle makes the operator add pods.
        step("Giving the workers their CPU back", deploy(&namespace, "upgrade --reset-values", SETTINGS)).await?;
        service.answers().await;
        heading("Your turn, in another terminal");
        suggest(&service.api)?;
        traffic.trickle().await;
    }
    traffic.conclude();
    Ok(())
}

fn suggest(api: &Api) -> Result<()> {
    let entrance = std::env::var("AUDITORIUM_TEST_CLUSTER")?;
    say("Open a shell whose kubectl and helm use this cluster:");
    say(&format!("  {entrance} bash --norc"));
    say("Look at the instance and its log, then delete its pod and see it come back:");
    let pods = format!("pods -l app.kubernetes.io/instance={INSTANCE}");
    for arguments in
        [format!("describe auditinstance {INSTANCE}"), format!("logs deployment/{INSTANCE}"), format!("delete {pods}")]
    {
        say(&format!("  kubectl -n {NAMESPACE} {arguments}"));
    }
    say("Ask for two pods at least:");
    say(&format!(
        "  helm -n {NAMESPACE} upgrade {INSTANCE} charts/audit-instance --reuse-values --hide-notes {TWO_PODS}"
    ));
    queries::suggest(api);
    Ok(())
}

/// Installs or upgrades the instance's chart, and shows what the operator derived.
async fn deploy(namespace: &Namespace, verb: &str, settings: &str) -> Result<()> {
    let arguments = format!("{verb} {INSTANCE} charts/audit-instance --wait {settings}");
    say(&format!("$ helm {arguments}"));
    namespace.helm(&arguments.split(' ').chain([TIMEOUT]).collect::<Vec<_>>()).await?;
    let tuning = &namespace.get(&format!("auditinstance/{INSTANCE}")).await?["status"]["tuning"];
    say(&format!(
        "Ready, with batches of {}, {} written at a time, and up to {} messages in flight",
        tuning["batchSize"], tuning["maxParallelWriters"], tuning["maximumConcurrencyLevel"]
    ));
    Ok(())
}

async fn show(namespace: &Namespace, arguments: &str) -> Result<()> {
    say(&format!("$ kubectl {arguments}"));
    say(&namespace.kubectl(&arguments.split(' ').collect::<Vec<_>>()).await?);
    Ok(())
}
