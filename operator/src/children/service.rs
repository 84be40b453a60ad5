//! The Service in front of the workers' HTTP API.

use auditorium_contract::setting::DEFAULT_PORT;
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{Service, ServicePort, ServiceSpec},
    },
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::{Role, pod::API_PORT_NAME};
use crate::{instance::Instance, plan::Plan};

/// API pods take the Service over only once one of them is ready, so that turning them on interrupts nothing.
fn serving_role(instance: &Instance, live: Option<&Service>, api_pods: Option<&Deployment>) -> Role {
    let Some(api_pods) = api_pods else { return Role::Ingest };
    let selector = live.and_then(|live| live.spec.as_ref()?.selector.as_ref());
    let have_it = selector == Some(&super::selector_labels(instance, Role::Api));
    let are_ready = api_pods.status.as_ref().and_then(|status| status.ready_replicas) > Some(0);
    if have_it || are_ready { Role::Api } else { Role::Ingest }
}

pub fn service(instance: &Instance, live: Option<&Service>, api_pods: Option<&Deployment>) -> Service {
    let serving_role = serving_role(instance, live, api_pods);
    let port = ServicePort {
        name: Some(API_PORT_NAME.into()),
        port: DEFAULT_PORT.into(),
        protocol: Some("TCP".into()),
        target_port: Some(IntOrString::String(API_PORT_NAME.into())),
        ..ServicePort::default()
    };
    let spec = ServiceSpec {
        selector: Some(super::selector_labels(instance, serving_role)),
        ports: Some(vec![port]),
        ..Default::default()
    };
    Service { metadata: super::metadata(instance, Role::Ingest), spec: Some(spec), status: None }
}

/// Tells an Ingress controller or a Gateway that the pods serve only HTTPS.
pub fn with_protocol(mut service: Service, plan: &Plan) -> Service {
    let is_exposed = plan.exposure.ingress.is_some() || plan.exposure.http_route.is_some();
    for port in service.spec.iter_mut().flat_map(|spec| spec.ports.iter_mut().flatten()) {
        port.app_protocol = (is_exposed && plan.serves_tls).then(|| "https".into());
    }
    service
}

pub fn api_url(instance: &Instance, plan: &Plan) -> String {
    let scheme = if plan.serves_tls { "https" } else { "http" };
    // The ServiceControl primary removes every `/api` from an address, also that of `//api-audit`. A user name, which
    // nothing checks, keeps the host away from the slashes.
    let user = if instance.name().starts_with("api") { "audit@" } else { "" };
    format!("{scheme}://{user}{}.{}.svc:{DEFAULT_PORT}/api", instance.name(), instance.namespace())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::DeploymentStatus;
    use serde_json::json;

    use super::*;
    use crate::fixtures;

    #[test]
    fn the_address_keeps_its_host_when_the_primary_removes_every_api_from_it() {
        let plan = fixtures::plan(json!({})).unwrap();
        for name in ["sales", "api", "api-audit", "apiary", "my-api"] {
            let mut instance = fixtures::instance(json!({}));
            instance.metadata.name = Some(name.into());
            let base: reqwest::Url = api_url(&instance, &plan).replace("/api", "").parse().unwrap();
            assert_eq!((base.host_str(), base.path()), (Some(&*format!("{name}.shop.svc")), "/"));
        }
        assert_eq!(api_url(&fixtures::instance(json!({})), &plan), "http://sales.shop.svc:44444/api");
    }

    #[test]
    fn the_port_says_https_only_for_pods_that_serve_it_and_are_exposed() {
        let (tls, ingress) = (json!({"secretRef": {"name": "tls"}}), json!({"host": "a.example.com"}));
        let protocols = [json!({"tls": tls}), json!({"ingress": ingress}), json!({"tls": tls, "ingress": ingress})].map(|api| {
            let plan = fixtures::plan(json!({"api": api})).unwrap();
            json!(with_protocol(service(&fixtures::instance(json!({})), None, None), &plan))["spec"]["ports"][0]["appProtocol"].take()
        });
        assert_eq!(protocols, [json!(null), json!(null), json!("https")]);
    }

    #[test]
    fn api_pods_get_the_service_once_one_is_ready_and_keep_it_while_they_are_wanted() {
        let instance = fixtures::instance(json!({}));
        let [starting, ready] = [None, Some(1)].map(|ready_replicas| Deployment {
            status: Some(DeploymentStatus { ready_replicas, ..Default::default() }),
            ..Default::default()
        });
        let [before, after] = [None, Some(&ready)].map(|api_pods| service(&instance, None, api_pods));
        assert_eq!(serving_role(&instance, Some(&before), Some(&starting)), Role::Ingest);
        assert_eq!(serving_role(&instance, Some(&before), Some(&ready)), Role::Api);
        assert_eq!(serving_role(&instance, Some(&after), Some(&starting)), Role::Api);
        assert_eq!(serving_role(&instance, Some(&after), None), Role::Ingest);
    }
}
