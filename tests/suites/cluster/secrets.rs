//! Secrets that come late, and that change.

use anyhow::Result;
use auditorium_tests::{
    Pace, Publisher, Queue,
    cluster::{TIMEOUT, servers},
    until,
};
use mongodb::bson::doc;
use serde_json::json;

use crate::support::*;

const PASSWORDS: [&str; 2] = ["first-quince-71", "second-medlar-28"];

#[tokio::test]
async fn a_late_secret_and_a_changed_password_take_effect_and_are_never_shown() -> Result<()> {
    let (namespace, servers) = tokio::try_join!(namespace("secrets"), servers())?;
    namespace
        .apply(&instance(
            json!({"transport": {"auditQueue": "secrets"}, "scaling": {"interval": "2s", "maxReplicas": 1}}),
        ))
        .await?;
    let message = reaches(&namespace, "Reconciling", "WaitingForSecret").await?;
    assert!(message.starts_with("Secret \"audit\" does not exist"), "{message}");

    let database = servers.mongo.client().await.database("secrets");
    let url = |password| format!("mongodb://audit:{password}@{}/secrets", servers.mongo.address());
    database.run_command(doc! {"createUser": "audit", "pwd": PASSWORDS[0], "roles": ["readWrite"]}).await?;
    namespace.apply_secret("audit", servers, &url(PASSWORDS[0])).await?;
    namespace.wait(INSTANCE, "condition=Ready").await?;
    // `Ready` does not wait for the pod that lacked the Secret to go, and that pod has no log to read.
    until("one pod", async || workers(&namespace).await.is_ok_and(|pods| pods.len() == 1)).await;
    let first_pod = namespace.kubectl(&["get", "pods", WORKERS, "--output=name"]).await?;

    let queue = Queue::attach(&servers.rabbit, "secrets").await;
    let mut publisher = Publisher::new(&queue);
    let mut shown = String::new();
    let change = async {
        database.run_command(doc! {"updateUser": "audit", "pwd": PASSWORDS[1]}).await?;
        shown += &namespace.kubectl(&["logs", WORKERS, "--tail=-1"]).await?;
        namespace.apply_secret("audit", servers, &url(PASSWORDS[1])).await?;
        namespace.kubectl(&[&["wait", "--for=delete", TIMEOUT], &*first_pod.lines().collect::<Vec<_>>()].concat()).await
    };
    publisher.during(Pace::PerSecond(20), change).await?;
    let service = namespace.service("audit").await?;
    service.api.wait_for(publisher.published).await;
    assert_eq!(namespace.get(INSTANCE).await?["metadata"]["generation"], 1);

    shown += &namespace.kubectl(&["logs", WORKERS, "--tail=-1"]).await?;
    shown += &namespace.get("auditinstances,deployments,pods,events").await?.to_string();
    shown += &auditorium_tests::cluster::install_operator()
        .await?
        .kubectl(&["logs", "deployment/auditorium-operator"])
        .await?;
    for path in ["", "/configuration", "/connection"] {
        shown += &service.api.json(path).await.to_string();
    }
    assert!(PASSWORDS.iter().all(|password| !shown.contains(password)));
    Ok(())
}
