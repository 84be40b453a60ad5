//! The demo on the cluster of `tests/scripts/with-cluster`.

use std::path::PathBuf;

use anyhow::Result;
use auditorium_tests::{
    Pace, Queue,
    cluster::{Gauge, Namespace, OPERATOR, TIMEOUT, install_operator, servers},
};

use crate::{
    narration::{heading, is_watched, say, step},
    scaling,
    traffic::Traffic,
};

const NAMESPACE: &str = "demo";
const INSTANCE: &str = "audit";

pub async fn run(chart: Option<PathBuf>) -> Result<()> {
    let servers = step("Starting RabbitMQ and MongoDB", servers()).await?;
    step("Installing the operator", async {
        say(&format!("$ helm install {OPERATOR} charts/auditorium --wait"));
        show(install_operator().await?, "get pods").await
    })
    .await?;

    let namespace = Namespace::create(NAMESPACE).await?;
    namespace.apply_connection_strings(INSTANCE, servers).await?;
    step("Creating an AuditInstance, tuned for 2,000 messages a second", async {
        deploy(&namespace, "install", "--set spec.targetMessageIngestionRate=2000").await?;
        show(&namespace, "get auditinstances,deployments,services,poddisruptionbudgets").await
    })
    .await?;

    let (service, queue) = (namespace.service(INSTANCE).await?, Queue::attach(&servers.rabbit, "audit").await);
    let mut traffic = Traffic::new(&queue, &service.api);
    step("Publishing a shop's audit messages", traffic.flow()).await;
    traffic.show_newest().await?;

    step("Giving each pod a fifth of a core: the pod is replaced while messages flow", async {
        let upgrade = deploy(&namespace, "upgrade --reuse-values", scaling::SETTINGS);
        traffic.publisher.during(Pace::PerSecond(10), upgrade).await
    })
    .await?;

    let gauge = Gauge::new(&namespace, &queue, servers).await;
    let rows = scaling::run(&gauge, &mut traffic.publisher, servers).await?;
    if let Some(file) = chart {
        std::fs::write(file, crate::chart::draw(&rows))?;
    }
    heading("What the operator did");
    show(&namespace, &format!("events --for auditinstance/{INSTANCE}")).await?;
    service.answers().await;
    traffic.confirm().await;

    if is_watched() {
        let entrance = std::env::var("AUDITORIUM_TEST_CLUSTER")?;
        heading("Your turn, in another terminal");
        say(&format!("{entrance} kubectl -n {NAMESPACE} describe auditinstance {INSTANCE}"));
        say(&format!("{entrance} curl '{}/messages?per_page=1'", service.api.url));
        traffic.trickle().await;
    }
    traffic.conclude();
    Ok(())
}

/// Installs or upgrades the instance's chart, and shows what the operator derived.
async fn deploy(namespace: &Namespace, verb: &str, settings: &str) -> Result<()> {
    let arguments = format!("{verb} {INSTANCE} charts/audit-instance --wait {settings}");
    say(&format!("$ helm {arguments}"));
    namespace.helm(&arguments.split(' ').chain([TIMEOUT]).collect::<Vec<_>>()).await?;
    let tuning = &namespace.get(&format!("auditinstance/{INSTANCE}")).await?["status"]["tuning"];
    say(&format!(
        "Ready, with batches of {}, {} writers and up to {} messages in flight",
        tuning["batchSize"], tuning["maxParallelWriters"], tuning["maximumConcurrencyLevel"]
    ));
    Ok(())
}

async fn show(namespace: &Namespace, arguments: &str) -> Result<()> {
    say(&format!("$ kubectl {arguments}"));
    say(&namespace.kubectl(&arguments.split(' ').collect::<Vec<_>>()).await?);
    Ok(())
}
