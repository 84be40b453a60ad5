//! The Service in front of the workers' HTTP API.

use auditorium_contract::setting::DEFAULT_PORT;
use k8s_openapi::{
    api::core::v1::{Service, ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::{Role, pod::API_PORT_NAME};
use crate::{instance::Instance, plan::Plan};

pub fn service(instance: &Instance, plan: &Plan) -> Service {
    let serving = if plan.api_replicas > 0 { Role::Api } else { Role::Ingest };
    let port = ServicePort {
        name: Some(API_PORT_NAME.into()),
        port: DEFAULT_PORT.into(),
        protocol: Some("TCP".into()),
        target_port: Some(IntOrString::String(API_PORT_NAME.into())),
        ..ServicePort::default()
    };
    let spec = ServiceSpec {
        selector: Some(super::selector_labels(instance, serving)),
        ports: Some(vec![port]),
        ..Default::default()
    };
    Service { metadata: super::metadata(instance, Role::Ingest), spec: Some(spec), status: None }
}

pub fn api_url(instance: &Instance, plan: &Plan) -> String {
    let scheme = if plan.serves_tls { "https" } else { "http" };
    format!("{scheme}://{}.{}.svc:{DEFAULT_PORT}/api", instance.name(), instance.namespace())
}
