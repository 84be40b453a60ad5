//! The ways to the page and the API from outside the cluster.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{SecretRef, rules};

/// An Ingress.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ingress {
    /// The host name that people open, such as audit.example.com.
    #[schemars(transform = rules::not_blank)]
    pub host: String,

    /// One of the classes that `kubectl get ingressclasses` lists. The default is the cluster's default class.
    #[schemars(transform = rules::object_name("class"))]
    pub class_name: Option<String>,

    /// A kubernetes.io/tls Secret with a certificate for the host. If present, the Ingress serves HTTPS.
    pub tls_secret_ref: Option<SecretRef>,

    /// Annotations for the Ingress, such as cert-manager.io/cluster-issuer.
    pub annotations: Option<BTreeMap<String, String>>,
}

/// An HTTPRoute of the Gateway API.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpRoute {
    /// The host name that people open, such as audit.example.com. The default is every name that the Gateway listens on.
    #[schemars(transform = rules::not_blank)]
    pub host: Option<String>,

    /// The Gateway that the route attaches to.
    pub gateway_ref: GatewayRef,
}

/// A Gateway.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GatewayRef {
    /// Its name.
    #[schemars(transform = rules::object_name("Gateway"))]
    pub name: String,

    /// Its namespace. The default is the instance's.
    #[schemars(transform = rules::object_name("namespace"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,

    /// The name of one of its listeners. The default is all of them.
    #[schemars(transform = rules::object_name("listener"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<String>,
}
