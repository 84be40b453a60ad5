//! The Deployment of worker pods.

use k8s_openapi::{
    api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment},
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::{Role, WorkerImage, pod};
use crate::{instance::Instance, plan::Plan};

pub fn deployment(instance: &Instance, role: Role, plan: &Plan, image: &WorkerImage, replicas: i32) -> Deployment {
    // No working pod goes before its replacement is ready, so a bad change stops no ingestion.
    let rolling_update = RollingUpdateDeployment {
        max_unavailable: Some(IntOrString::Int(0)),
        max_surge: Some(IntOrString::String("25%".into())),
    };
    let spec = DeploymentSpec {
        replicas: Some(replicas),
        selector: super::selector(instance, role),
        template: pod::template(instance, role, plan, image),
        strategy: Some(DeploymentStrategy {
            type_: Some("RollingUpdate".into()),
            rolling_update: Some(rolling_update),
        }),
        revision_history_limit: Some(2),
        ..DeploymentSpec::default()
    };
    Deployment { metadata: super::metadata(instance, role), spec: Some(spec), status: None }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{image, instance};

    fn built(changes: Value, replicas: i32) -> Value {
        let instance = instance(changes);
        serde_json::to_value(deployment(&instance, Role::Ingest, &Plan::new(&instance).unwrap(), &image(), replicas))
            .unwrap()
    }

    #[test]
    fn scaling_leaves_the_pod_template_alone() {
        let (one, five) = (built(json!({}), 1), built(json!({"scaling": {"minReplicas": 5, "maxReplicas": 9}}), 5));
        assert_eq!(one["spec"]["template"], five["spec"]["template"]);
        assert_eq!(five["spec"]["replicas"], 5);
    }

    #[test]
    fn overrides_are_merged_field_by_field_and_cannot_change_the_selectors_labels() {
        let variable = json!({"name": "SERVICECONTROL_AUDIT_CONNECTIONSTRING", "value": "host=broker"});
        let worker = json!({"name": "worker", "env": [variable], "securityContext": {"runAsUser": 7}});
        let metadata = json!({"labels": {"team": "sales", "app.kubernetes.io/name": "mine"}});
        let overrides = json!({"metadata": metadata, "spec": {"serviceAccountName": "audit", "containers": [worker]}});
        let template = &built(json!({"podTemplate": overrides, "image": "pinned:1"}), 1)["spec"]["template"];
        let (labels, container) = (&template["metadata"]["labels"], &template["spec"]["containers"][0]);
        assert_eq!([&labels["team"], &labels["app.kubernetes.io/name"]], ["sales", "audit-worker"]);
        assert_eq!([&template["spec"]["serviceAccountName"], &container["image"]], ["audit", "pinned:1"]);
        assert_eq!(container["securityContext"]["runAsUser"], 7);
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        let variables = container["env"].as_array().unwrap();
        assert!(variables.len() > 10);
        assert_eq!(variables.iter().filter(|it| it["name"] == variable["name"]).collect::<Vec<_>>(), [&variable]);
    }

    #[test]
    fn an_action_of_another_kind_replaces_ours() {
        let (lifecycle, probe) =
            (json!({"preStop": {"exec": {"command": ["x"]}}}), json!({"tcpSocket": {"port": 9090}}));
        let worker = json!({"name": "worker", "lifecycle": lifecycle, "livenessProbe": probe, "readinessProbe": {"periodSeconds": 9}});
        let deployment = built(json!({"podTemplate": {"spec": {"containers": [worker]}}}), 1);
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["lifecycle"], lifecycle);
        assert_eq!(container["livenessProbe"].get("httpGet"), None);
        assert_eq!(container["readinessProbe"]["httpGet"]["path"], "/readyz");
    }

    #[test]
    fn the_selector_is_the_one_that_existing_deployments_have() {
        let expected = json!({"matchLabels": {
            "app.kubernetes.io/name": "audit-worker",
            "app.kubernetes.io/instance": "sales",
            "app.kubernetes.io/component": "ingest",
        }});
        assert_eq!(built(json!({}), 1)["spec"]["selector"], expected);
    }

    #[test]
    fn each_certificate_setting_names_a_file_that_is_mounted() {
        let transport = json!({"caSecretRef": {"name": "ca"}, "clientCertificateSecretRef": {"name": "client"}});
        let database = json!({"caSecretRef": {"name": "mongo", "key": "bundle.pem"}});
        let deployment = built(json!({"transport": transport, "database": database}), 1);
        let pod = &deployment["spec"]["template"]["spec"];
        let container = &pod["containers"][0];
        let directory = container["volumeMounts"][0]["mountPath"].as_str().unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();

        let mounted = pod["volumes"][0]["projected"]["sources"].as_array().unwrap().iter().map(|source| {
            let (secret, item) = (&source["secret"], &source["secret"]["items"][0]);
            let path = format!("{directory}/{}", text(&item["path"]));
            let variable = container["env"].as_array().unwrap().iter().find(|it| it["value"] == path).unwrap();
            format!("{}={}/{}", text(&variable["name"]), text(&secret["name"]), text(&item["key"]))
        });
        let expected = [
            "SERVICECONTROL_AUDIT_TRANSPORT_CAFILE=ca/ca.crt",
            "SERVICECONTROL_AUDIT_TRANSPORT_CLIENTCERTIFICATEFILE=client/tls.crt",
            "SERVICECONTROL_AUDIT_TRANSPORT_CLIENTKEYFILE=client/tls.key",
            "SERVICECONTROL_AUDIT_DATABASE_CAFILE=mongo/bundle.pem",
        ];
        assert_eq!(mounted.collect::<Vec<_>>(), expected);
    }
}
