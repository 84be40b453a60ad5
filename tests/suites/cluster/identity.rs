//! The manifests of the walkthroughs for AKS and EKS, which sign in without a Secret.

use anyhow::Result;
use auditorium_tests::{
    Message, Queue,
    cluster::{Namespace, servers},
    stand_in::{Profile, StandIn},
    token_server::{TokenServer, valid_claims},
};
use serde_json::{Value, json};

use crate::support::*;

async fn apply(namespace: &Namespace, example: &str, change: impl FnOnce(&mut Value)) -> Result<()> {
    let mut objects = documents(&read(&format!("docs/examples/{example}.yaml"))?)?;
    change(&mut objects[1]["spec"]);
    for object in &objects {
        namespace.apply(object).await?;
    }
    Ok(())
}

/// It is suspended, as its pods would ask Microsoft for a token.
#[tokio::test]
async fn the_pods_for_aks_get_a_token_for_microsoft_entra_and_no_secret() -> Result<()> {
    let namespace = namespace("aks").await?;
    apply(&namespace, "aks", |spec| spec["suspend"] = true.into()).await?;
    gives_reason(&namespace, "Ready", "Suspended").await?;
    let pod = namespace.get(DEPLOYMENT).await?["spec"]["template"]["spec"].take();
    let (container, token) =
        (&pod["containers"][0], &pod["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]);
    let variable = |name: &str| container["env"].as_array()?.iter().find(|it| it["name"] == name)?["value"].as_str();
    let path = [&container["volumeMounts"][0]["mountPath"], &token["path"]].map(|it| it.as_str().unwrap_or_default());
    assert_eq!(
        ["AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"].map(variable),
        ["CLIENT_ID", "TENANT_ID", &path.join("/")].map(Some)
    );
    assert_eq!([&pod["serviceAccountName"], &token["audience"]], ["audit", "api://AzureADTokenExchange"]);
    let text = pod.to_string();
    let needs_a_secret =
        ["secretKeyRef", "secretRef", "secret"].iter().any(|key| text.contains(&format!("\"{key}\":")));
    assert!(text.contains("shop.servicebus.windows.net") && !needs_a_secret, "{text}");
    Ok(())
}

/// RabbitMQ takes the place of SQS, and the tests' stand-ins that of AWS.
#[tokio::test]
async fn the_pods_for_eks_trade_their_service_accounts_token_for_the_database() -> Result<()> {
    let (namespace, servers) = tokio::try_join!(namespace("eks"), servers())?;
    let (ip, queue) = (&servers.mongo.ip, Queue::declare(&servers.rabbit, "eks").await);
    let (tokens, database) =
        tokio::join!(TokenServer::start_on(ip), StandIn::start_on(ip, Profile::Amazon5, servers.mongo.port));
    database.demand_tokens();
    let (name, value) = tokens.iam_role()[0];
    apply(&namespace, "eks", |spec| {
        let broker = servers.rabbit.connection_string();
        spec["transport"] =
            json!({"type": "RabbitMQ.QuorumConventionalRouting", "connectionString": broker, "auditQueue": "eks"});
        let options =
            spec["database"]["connectionString"].as_str().and_then(|url| url.split_once("rs0")).map(|it| it.1);
        let url = format!("mongodb://{ip}:{}/eks?directConnection=true{}", database.port, options.unwrap_or_default());
        spec["database"] = json!({"connectionString": url});
        let variables = json!([{"name": name, "value": value}, {"name": "AWS_EC2_METADATA_DISABLED", "value": "true"}]);
        spec["podTemplate"] = json!({"spec": {"containers": [{"name": "worker", "env": variables}]}});
    })
    .await?;
    let subject =
        auditorium_tests::eventually("a role to be assumed", async || valid_claims(&tokens.issued("aws").pop()?)).await;
    assert_eq!(subject["sub"], "system:serviceaccount:eks:audit");
    namespace.wait(INSTANCE, "condition=Ready").await?;
    queue.publish([Message::good("m")]).await;
    namespace.service("audit").await?.api.wait_for(1).await;
    Ok(())
}
