//! A database that goes quiet, as the status shows it and as a real Prometheus does.

use anyhow::{Context, Result};
use auditorium_tests::{
    Message, Mongo, Publisher, Queue,
    cluster::{Namespace, servers},
    servers::Prometheus,
    until,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const RUNBOOK: &str = "https://docs.example.com/runbook";

#[tokio::test]
async fn a_stall_shows_in_the_status_and_every_query_finds_its_series() -> Result<()> {
    let (namespace, servers) = tokio::try_join!(namespace("monitored"), servers())?;
    let alerts = json!({"enabled": true, "runbookUrl": RUNBOOK});
    let values = json!({"podMonitor": {"enabled": true}, "alerts": alerts, "dashboard": {"enabled": true}});
    let chart = documents(&namespace.helm_with(&["template", "auditorium", "charts/auditorium"], &values).await?)?;
    let object = |kind: &str| chart.iter().find(|it| it["kind"] == kind).with_context(|| format!("no {kind}"));
    let prometheus = Prometheus::start(&configuration(&object("PodMonitor")?["spec"])?).await;

    let rules = &object("PrometheusRule")?["spec"]["groups"][0]["rules"];
    stall_and_recover(&namespace, &Mongo::start_on(&servers.mongo.ip).await, &prometheus, rules).await?;

    let (_, dashboard) = object("ConfigMap")?["data"].as_object().and_then(|it| it.iter().next()).context("no file")?;
    let dashboard: Value = serde_json::from_str(dashboard.as_str().context("no text")?)?;
    let queries: Vec<_> = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"])).collect();
    assert!(queries.len() > 20);
    assert_eq!(items(&dashboard["panels"]).find(|panel| !panel["description"].is_string()), None);
    for query in queries {
        let query = query["expr"].as_str().context("no query")?;
        let query = query.replace("$namespace", "monitored").replace("$instance", "audit");
        answers(&prometheus, &query.replace("$__rate_interval", "10s")).await;
    }
    answers(&prometheus, r#"auditorium_worker_info{namespace="monitored",audit_instance="audit"}"#).await;

    for rule in items(rules) {
        let query = rule["expr"].as_str().context("no query")?;
        let name = rule["alert"].as_str().context("no name")?;
        assert_eq!(rule["annotations"]["runbook_url"], format!("{RUNBOOK}#{}", name.to_lowercase()));
        assert!(read("docs/runbook.md")?.contains(&format!("\n### {name}\n")), "the runbook lacks {name}");
        prometheus.has_answered(query).await;
        let words = query.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
        for metric in words.filter(|word| word.starts_with("auditorium_")) {
            let labels =
                if metric.ends_with("leader") { "" } else { r#"{namespace="monitored",audit_instance="audit"}"# };
            answers(&prometheus, &format!("{metric}{labels}")).await;
        }
    }
    namespace.kubectl(&["delete", INSTANCE]).await.map(drop)
}

async fn stall_and_recover(namespace: &Namespace, mongo: &Mongo, prometheus: &Prometheus, rules: &Value) -> Result<()> {
    let servers = servers().await?;
    namespace.apply_secret("audit", servers, &mongo.url()).await?;
    let changes = json!({
        "transport": {"auditQueue": "monitored"},
        "database": {"writeTimeout": "5s"},
        "scaling": {"interval": "1s", "maxReplicas": 1},
    });
    namespace.apply(&instance(changes)).await?;
    namespace.wait(INSTANCE, "condition=Ready").await?;

    // The autoscaler is steady only after a whole window, in which an empty queue was not taken for a stall.
    namespace.wait_for(INSTANCE, ".status.scaling.reason", "Steady").await?;
    gives_reason(namespace, "Ingesting", "Storing").await?;
    let database = &namespace.get(INSTANCE).await?["status"]["database"];
    assert_eq!(database["product"], "MongoDBCommunity");
    assert!(database["version"].as_str().is_some_and(|version| version.starts_with(Mongo::VERSION)), "{database}");
    answers(prometheus, r#"auditorium_worker_info{namespace="monitored"}"#).await;

    let queue = Queue::attach(&servers.rabbit, "monitored").await;
    let mut publisher = Publisher::new(&queue);
    mongo.process().signal(Signal::STOP);
    publisher.publish(50).await;
    queue.publish([Message::good("unusable").without("ProcessingEndpoint")]).await;
    gives_reason(namespace, "Ingesting", "DatabaseTimeout").await?;
    assert_eq!(namespace.get(INSTANCE).await?["status"]["conditions"][0]["status"], "True");
    // The stall must last until Prometheus has seen it, or it may fall between two scrapes.
    is_provoked(prometheus, rules, "AuditIngestionStalled").await?;
    is_provoked(prometheus, rules, "AuditWorkerTrouble").await?;

    mongo.process().signal(Signal::CONT);
    gives_reason(namespace, "Ingesting", "Storing").await?;
    announces(namespace, "Storing").await;
    namespace.service("audit").await?.api.wait_for(publisher.published).await;
    is_provoked(prometheus, rules, "AuditFailedImports").await
}

/// Waits until an alert's condition has held in this test's namespace.
async fn is_provoked(prometheus: &Prometheus, rules: &Value, alert: &str) -> Result<()> {
    let query = items(rules).find(|rule| rule["alert"] == alert).and_then(|rule| rule["expr"].as_str());
    let query = query.with_context(|| format!("no alert {alert}"))?;
    answers(prometheus, &format!(r#"({query}) and on (namespace) up{{namespace="monitored"}}"#)).await;
    Ok(())
}

async fn answers(prometheus: &Prometheus, query: &str) {
    until(&format!("an answer to {query}"), async || prometheus.has_answered(query).await).await;
}

/// What the Prometheus Operator makes of a PodMonitor, but for the interval.
fn configuration(monitor: &Value) -> Result<Value> {
    let (selector, endpoint) = (&monitor["selector"]["matchExpressions"][0], &monitor["podMetricsEndpoints"][0]);
    let label = selector["key"].as_str().context("no label")?.replace(['.', '/'], "_");
    let names: Vec<_> = items(&selector["values"]).filter_map(Value::as_str).collect();
    let mut steps = vec![
        json!({"action": "keep", "source_labels": [format!("__meta_kubernetes_pod_label_{label}")], "regex": names.join("|")}),
        json!({"action": "keep", "source_labels": ["__meta_kubernetes_pod_container_port_name"], "regex": endpoint["port"]}),
        json!({"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"}),
        json!({"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"}),
    ];
    steps.extend(items(&endpoint["relabelings"]).map(
        |it| json!({"source_labels": it["sourceLabels"], "regex": it["regex"], "target_label": it["targetLabel"]}),
    ));
    let namespaces = json!({"names": ["auditorium", "monitored"]});
    Ok(json!({"scrape_configs": [{
        "job_name": "auditorium",
        "scrape_interval": "2s",
        "honor_labels": endpoint["honorLabels"],
        "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": std::env::var("KUBECONFIG")?, "namespaces": namespaces}],
        "relabel_configs": steps,
    }]}))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
