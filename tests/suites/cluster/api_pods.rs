//! Pods that only serve the API, and its security as the resource sets it.

use anyhow::Result;
use auditorium_tests::{Message, Queue, certificates, client_builder, cluster::servers, eventually, issuer::Issuer};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn api_pods_take_over_the_service_and_go_when_they_are_not_wanted() -> Result<()> {
    let (namespace, servers) = tokio::try_join!(namespace("api-pods"), servers())?;
    namespace.apply_connection_strings("audit", servers).await?;
    let transport = json!({"auditQueue": "served", "forwardTo": "served.copies"});
    namespace.apply(&instance(json!({"transport": transport, "api": {"replicas": 1}}))).await?;
    namespace.wait(INSTANCE, "condition=Ready").await?;
    let selected =
        async || anyhow::Ok(namespace.get(SERVICE).await?["spec"]["selector"]["app.kubernetes.io/component"].clone());
    assert_eq!(selected().await?, "api");

    Queue::attach(&servers.rabbit, "served").await.publish(Message::many("m", 20)).await;
    namespace.service("audit").await?.api.wait_for(20).await;
    assert!(!namespace.kubectl(&["logs", "deployment/audit-api"]).await?.contains("receiving"));
    assert_eq!(Queue::attach(&servers.rabbit, "served.copies").await.take(21).await.len(), 21);

    namespace.apply(&instance(json!({"transport": transport}))).await?;
    for child in ["deployment/audit-api", "poddisruptionbudget/audit-api"] {
        namespace.wait(child, "delete").await?;
    }
    assert_eq!(selected().await?, "ingest");
    namespace.kubectl(&["delete", INSTANCE]).await.map(drop)
}

#[tokio::test]
async fn tls_and_tokens_are_set_from_the_resource() -> Result<()> {
    let (namespace, servers) = tokio::try_join!(namespace("secured"), servers())?;
    let (issuer, pem) =
        (Issuer::start_on(&servers.mongo.ip).await, std::fs::read_to_string(&certificates::shared().server)?);
    namespace.apply_connection_strings("audit", servers).await?;
    let files = json!({"tls.crt": pem, "tls.key": pem});
    namespace
        .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}, "stringData": files}))
        .await?;
    let authentication = json!({"authority": issuer.url, "audience": "audit", "requireHttpsMetadata": false, "roleBasedAuthorization": true});
    let api = json!({"authentication": authentication, "tls": {"secretRef": {"name": "tls"}, "hsts": {}}});
    namespace.apply(&instance(json!({"ingestion": {"enabled": false}, "api": api}))).await?;
    namespace.wait(INSTANCE, "condition=Ready").await?;
    assert_eq!(namespace.get(INSTANCE).await?["status"]["apiUrl"], "https://audit.secured.svc:44444/api");

    // The certificate is for localhost.
    let pods = namespace.kubectl(&["get", "pods", "--output=jsonpath={.items[0].status.podIP}"]).await?;
    let client = client_builder().resolve("localhost", format!("{}:44444", pods.trim()).parse()?).build()?;
    let url = "https://localhost:44444/api/messages";
    for (roles, status) in [("nobody", 403), ("reader", 200)] {
        let get = async || client.get(url).bearer_auth(issuer.token(json!({"roles": roles}))).send().await.ok();
        let response = eventually("an answer", get).await;
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["strict-transport-security"], "max-age=31536000");
    }
    namespace.kubectl(&["delete", INSTANCE]).await.map(drop)
}
