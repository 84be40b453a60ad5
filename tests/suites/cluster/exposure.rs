//! The Ingress and the HTTPRoute that the resource asks for.

use anyhow::Result;
use auditorium_tests::{
    cluster::{is_test_node, servers},
    until,
};
use serde_json::{Value, json};

use crate::support::*;

const INGRESS: &str = "ingress/audit";
const ROUTE: &str = "httproute/audit";

/// A stand-in for the Gateway API's own definition, which takes any spec.
fn route_definition() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": "httproutes.gateway.networking.k8s.io",
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
        },
        "spec": {
            "group": "gateway.networking.k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "HTTPRoute", "plural": "httproutes", "singular": "httproute"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

#[tokio::test]
async fn the_page_is_exposed_with_a_warning_and_no_longer_when_the_spec_says_so() -> Result<()> {
    let (namespace, servers) = tokio::try_join!(namespace("exposed"), servers())?;
    namespace.apply_connection_strings("audit", servers).await?;
    let spec = |owner: &str, route: Option<Value>| {
        let ingress = json!({"host": "https://Audit.Example.com/", "className": "edge", "tlsSecretRef": {"name": "tls"}, "annotations": {"owner": owner}});
        let mut api = json!({"pathPrefix": "audit/", "ingress": ingress});
        if let Some(route) = route {
            api["httpRoute"] = route;
        }
        instance(json!({"ingestion": {"enabled": false}, "scaling": {"interval": "2s"}, "api": api}))
    };
    namespace.apply(&spec("sales", None)).await?;
    namespace.wait(INSTANCE, "condition=Ready").await?;
    gives_reason(&namespace, "Degraded", "ExposureWithoutAuthentication").await?;
    announces(&namespace, "ExposureWithoutAuthentication").await;
    let path = json!({"path": "/audit", "pathType": "Prefix", "backend": {"service": {"name": "audit", "port": {"name": "api"}}}});
    let expected = json!({
        "ingressClassName": "edge",
        "rules": [{"host": "audit.example.com", "http": {"paths": [path]}}],
        "tls": [{"hosts": ["audit.example.com"], "secretName": "tls"}],
    });
    assert_eq!(namespace.get(INGRESS).await?["spec"], expected);
    let service = namespace.service("audit").await?;
    service.answers().await;
    let page = service.api.http.get(format!("{}audit", service.api.page())).send().await?.text().await?;
    // The API server's proxy puts its own path before the worker's. The test node's Services are reached without it.
    let proxy = if is_test_node() { "" } else { "/api/v1/namespaces/exposed/services/audit:api/proxy" };
    assert!(page.contains(&format!(r#"<base href="{proxy}/audit/">"#)), "{page}");

    // The cluster lacks the Gateway API at first, which holds up nothing else.
    let route = json!({"host": "audit.example.com", "gatewayRef": {"name": "main", "namespace": "edge"}});
    namespace.apply(&spec("billing", Some(route))).await?;
    announces(&namespace, "ExposureFailed").await;
    namespace.wait_for(INGRESS, ".metadata.annotations.owner", "billing").await?;
    namespace.apply(&route_definition()).await?;
    until("the route", async || exists(&namespace, ROUTE).await.unwrap_or(false)).await;
    let rule = json!({"matches": [{"path": {"type": "PathPrefix", "value": "/audit"}}], "backendRefs": [{"name": "audit", "port": 44444}]});
    let expected = json!({"parentRefs": [{"name": "main", "namespace": "edge"}], "hostnames": ["audit.example.com"], "rules": [rule]});
    assert_eq!(namespace.get(ROUTE).await?["spec"], expected);

    namespace.apply(&instance(json!({"ingestion": {"enabled": false}, "scaling": {"interval": "2s"}}))).await?;
    for child in [INGRESS, ROUTE] {
        namespace.wait(child, "delete").await?;
    }
    namespace.kubectl(&["delete", INSTANCE]).await.map(drop)
}
