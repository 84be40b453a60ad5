//! Scaling and the operator, on the cluster of `tests/scripts/with-cluster`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use auditorium_tests::{
    Publisher, Queue,
    cluster::{Gauge, Namespace, TIMEOUT, install_operator, servers},
    until,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::report::{at_least, at_most, progress, table};

const MESSAGES_PER_POD: usize = 30_000;
const INSTANCES: usize = 100;
const RUNNING: usize = 20;
const QUIET_TIME: Duration = Duration::from_secs(90);
const CHANGES: usize = 10;

pub async fn pods() -> Result<()> {
    install_operator().await?;
    let (one, four) = (rate_of(1).await?, rate_of(4).await?);
    table("Pods limited to 100m of CPU", "Pods | Stored a second", [format!("1 | {one:.0}"), format!("4 | {four:.0}")]);
    at_least("four pods against one", four / one, 3.2);
    Ok(())
}

/// From when all are ready until nine tenths of a full queue are stored.
async fn rate_of(pods: usize) -> Result<f64> {
    let (name, count) = (format!("pods-{pods}"), pods * MESSAGES_PER_POD);
    let (namespace, servers) = tokio::try_join!(Namespace::create(&name), servers())?;
    progress(format!("publishing {count} messages"));
    let queue = Queue::declare_conventional(&servers.rabbit, &name).await;
    Publisher::new(&queue).publish(count).await;

    namespace.apply_connection_strings("audit", servers).await?;
    let mut instance = instance("audit", &name);
    instance["spec"]["scaling"] = json!({"minReplicas": pods, "maxReplicas": pods});
    instance["spec"]["resources"] = json!({"limits": {"cpu": "100m"}});
    instance["spec"]["targetMessageIngestionRate"] = json!(2000);
    namespace.apply(&instance).await?;
    namespace.wait("auditinstance/audit", "condition=Ready").await?;
    let gauge = Gauge::new(&namespace, &queue, servers).await;
    let (before, began) = (gauge.stored().await?, Instant::now());
    until("most to be stored", async || gauge.stored().await.unwrap() >= count as u64 * 9 / 10).await;
    let rate = (gauge.stored().await? - before) as f64 / began.elapsed().as_secs_f64();

    namespace.service("audit").await?.api.wait_for(count).await;
    namespace.kubectl(&["delete", "auditinstance/audit", "--cascade=foreground", TIMEOUT]).await?;
    Ok(rate)
}

pub async fn operator() -> Result<()> {
    let (operator, namespace, servers) = tokio::try_join!(install_operator(), Namespace::create("many"), servers())?;
    progress(format!("creating {INSTANCES} instances"));
    for number in 0..INSTANCES {
        let name = format!("audit-{number}");
        namespace.apply_secret(&name, servers, &format!("{}/{name}", servers.mongo.url())).await?;
        let mut instance = instance(&name, &name);
        instance["spec"]["suspend"] = json!(number >= RUNNING);
        instance["spec"]["resources"] = json!({"requests": {"cpu": "10m"}});
        namespace.apply(&instance).await?;
    }
    for number in 0..RUNNING {
        namespace.wait_for(&format!("auditinstance/audit-{number}"), ".status.scaling.reason", "Steady").await?;
    }

    progress("changing nothing");
    let leader = operator.leader().await?;
    let usage = async |name| value_of(&operator.metrics(&leader).await?, name);
    let (writes_before, cpu_before) = (writes(&namespace).await?, usage("process_cpu_seconds_total").await?);
    sleep(QUIET_TIME).await;
    let writes = writes(&namespace).await? - writes_before;
    let millicores = (usage("process_cpu_seconds_total").await? - cpu_before) * 1000.0 / QUIET_TIME.as_secs_f64();

    let mut seconds = Vec::new();
    for number in RUNNING..RUNNING + CHANGES {
        seconds.push(time_a_change(&namespace, &format!("audit-{number}")).await?.as_secs_f64());
    }
    let slowest = seconds.into_iter().fold(0.0, f64::max);
    let mib = usage("process_resident_memory_bytes").await? / f64::from(1 << 20);

    let title = format!("The operator with {INSTANCES} instances, {RUNNING} of them running");
    let row = format!("{mib:.1} | {millicores:.0} | {writes} | {slowest:.2}");
    table(&title, "Resident MiB | Idle millicores | Writes while idle | Slowest change, s", [row]);
    at_most("resident MiB", mib, 50.0);
    at_most("writes while nothing changes, the Lease aside", writes, 0.0);
    at_most("seconds to apply a change", slowest, 1.0);
    Ok(())
}

fn instance(name: &str, queue: &str) -> Value {
    let secret = |key| json!({"name": name, "key": key});
    let kind = "RabbitMQ.QuorumConventionalRouting";
    json!({"apiVersion": "auditorium.dev/v1alpha1", "kind": "AuditInstance", "metadata": {"name": name}, "spec": {
        "transport": {"type": kind, "auditQueue": queue, "connectionStringSecretRef": secret("transport")},
        "database": {"connectionStringSecretRef": secret("database")},
    }})
}

/// From starting `kubectl patch` until a watcher sees the changed Deployment.
async fn time_a_change(namespace: &Namespace, name: &str) -> Result<Duration> {
    let deployment = format!("deployment/{name}");
    let generation = namespace.get(&deployment).await?["metadata"]["generation"].as_u64().context("no generation")?;
    let watch = async {
        namespace.wait_for(&deployment, ".metadata.generation", generation + 1).await.map(|()| Instant::now())
    };
    let change = async {
        sleep(Duration::from_secs(1)).await;
        let began = Instant::now();
        namespace.patch(&format!("auditinstance/{name}"), &json!({"spec": {"retention": "9d"}})).await.map(|()| began)
    };
    let (seen, began) = tokio::try_join!(watch, change)?;
    Ok(seen - began)
}

/// The API server's count of writes, by anyone, to the kinds that the operator may write. Its Lease is not among them.
async fn writes(namespace: &Namespace) -> Result<f64> {
    let has = |line: &str, label, values: &[&str]| values.iter().any(|it| line.contains(&format!(",{label}=\"{it}\"")));
    let page = namespace.kubectl(&["get", "--raw=/metrics"]).await?;
    let series = page.lines().filter(|line| {
        line.starts_with("apiserver_request_total{")
            && has(line, "verb", &["APPLY", "PATCH", "POST", "PUT", "DELETE"])
            && has(line, "resource", &["auditinstances", "deployments", "services", "poddisruptionbudgets", "events"])
    });
    let total = series.map(|line| value_of(line, "")).sum::<Result<f64>>()?;
    anyhow::ensure!(total > 0.0, "the API server's metrics show no write at all");
    Ok(total)
}

fn value_of(page: &str, name: &str) -> Result<f64> {
    let line = page.lines().find(|line| line.starts_with(name)).and_then(|line| line.rsplit_once(' '));
    Ok(line.with_context(|| format!("no metric {name}"))?.1.parse()?)
}
