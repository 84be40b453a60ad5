//! The Ingress and the HTTPRoute that lead to an instance's Service.

use auditorium_contract::setting::DEFAULT_PORT;
use auditorium_crds::SecretRef;
use k8s_openapi::api::networking::v1::{
    HTTPIngressPath, HTTPIngressRuleValue, Ingress, IngressBackend, IngressRule, IngressServiceBackend, IngressSpec,
    IngressTLS, ServiceBackendPort,
};
use kube::{CustomResource, api::ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Role, pod::API_PORT_NAME};
use crate::{instance::Instance, plan::Exposure};

/// The operator only writes it and compares it, so it needs no types for its fields.
#[derive(CustomResource, Debug, Clone, Serialize, Deserialize)]
#[kube(group = "gateway.networking.k8s.io", version = "v1", kind = "HTTPRoute", root = "HttpRoute")]
#[kube(namespaced, schema = "disabled")]
#[serde(transparent)]
pub struct HttpRouteSpec(Value);

pub fn ingress(instance: &Instance, exposure: &Exposure) -> Option<Ingress> {
    let wanted = exposure.ingress.clone()?;
    let port = ServiceBackendPort { name: Some(API_PORT_NAME.into()), number: None };
    let path = HTTPIngressPath {
        path: Some(exposure.path.clone()),
        path_type: "Prefix".into(),
        backend: IngressBackend {
            service: Some(IngressServiceBackend { name: instance.name().into(), port: Some(port) }),
            resource: None,
        },
    };
    let tls = |secret: SecretRef| IngressTLS { hosts: Some(vec![wanted.host.clone()]), secret_name: Some(secret.name) };
    let spec = IngressSpec {
        ingress_class_name: wanted.class_name,
        tls: wanted.tls_secret_ref.map(|secret| vec![tls(secret)]),
        rules: Some(vec![IngressRule {
            host: Some(wanted.host.clone()),
            http: Some(HTTPIngressRuleValue { paths: vec![path] }),
        }]),
        default_backend: None,
    };
    let metadata = ObjectMeta { annotations: wanted.annotations, ..super::metadata(instance, Role::Ingest) };
    Some(Ingress { metadata, spec: Some(spec), status: None })
}

pub fn http_route(instance: &Instance, exposure: &Exposure) -> Option<HttpRoute> {
    let wanted = exposure.http_route.as_ref()?;
    let spec = json!({
        "parentRefs": [wanted.gateway_ref],
        "hostnames": wanted.host.as_slice(),
        "rules": [{
            "matches": [{"path": {"type": "PathPrefix", "value": exposure.path}}],
            "backendRefs": [{"name": instance.name(), "port": DEFAULT_PORT}],
        }],
    });
    Some(HttpRoute { metadata: super::metadata(instance, Role::Ingest), spec: HttpRouteSpec(spec) })
}
