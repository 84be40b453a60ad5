//! The worker pod. It passes the `restricted` Pod Security level.

use auditorium_contract::setting::{DEFAULT_METRICS_PORT, DEFAULT_PORT, INGEST_AUDIT_MESSAGES};
use k8s_openapi::{
    DeepMerge,
    api::apps::v1::Deployment,
    api::core::v1::{
        Capabilities, Container, ContainerPort, HTTPGetAction, Lifecycle, LifecycleHandler, LocalObjectReference,
        PodSecurityContext, PodSpec, PodTemplateSpec, Probe, ProjectedVolumeSource, SeccompProfile, SecurityContext,
        SleepAction, Volume, VolumeMount,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::api::ObjectMeta;

use super::Role;
use crate::{
    instance::Instance,
    names::CONTAINER_NAME,
    plan::{DRAIN_TIME, Plan, environment::FILES_DIRECTORY},
};

pub const API_PORT_NAME: &str = "api";
const METRICS_PORT_NAME: &str = "metrics";
const SECRETS_DIGEST: &str = "auditorium.dev/secrets-digest";
const FILES_VOLUME: &str = "secret-files";
/// A Service sends requests to a deleted pod for a moment longer, so the worker is told to stop only after this.
const PRE_STOP_SECONDS: i64 = 3;
/// Longer than the drain, so that a worker ends by itself and is never killed.
const GRACE_PERIOD_SECONDS: i64 = PRE_STOP_SECONDS + DRAIN_TIME.as_secs() as i64 + 7;

/// The image that workers run.
#[derive(Debug, Clone, clap::Args)]
pub struct WorkerImage {
    /// The image that workers run.
    #[arg(long = "worker-image", value_name = "IMAGE")]
    pub name: String,

    /// When nodes pull it.
    #[arg(long = "worker-image-pull-policy", default_value = "IfNotPresent")]
    #[arg(value_parser = ["Always", "IfNotPresent", "Never"])]
    pub pull_policy: String,

    /// A Secret to pull it with, in each instance's namespace. May be repeated.
    #[arg(long = "worker-image-pull-secret", value_name = "NAME")]
    pub pull_secrets: Vec<String>,
}

pub fn template(instance: &Instance, role: Role, plan: &Plan, image: &WorkerImage) -> PodTemplateSpec {
    let volume = non_empty(plan.environment.files.clone()).map(|files| Volume {
        name: FILES_VOLUME.into(),
        projected: Some(ProjectedVolumeSource { sources: Some(files), ..Default::default() }),
        ..Volume::default()
    });
    let pull_secrets = image.pull_secrets.iter().map(|name| LocalObjectReference { name: name.clone() });
    let spec = PodSpec {
        containers: vec![container(role, plan, image)],
        volumes: volume.map(|volume| vec![volume]),
        image_pull_secrets: non_empty(pull_secrets.collect()),
        service_account_name: plan.environment.service_account.clone(),
        automount_service_account_token: Some(false),
        // A Service called `servicecontrol-audit` would otherwise set SERVICECONTROL_AUDIT_PORT.
        enable_service_links: Some(false),
        termination_grace_period_seconds: Some(GRACE_PERIOD_SECONDS),
        // The user is the image's, so that a platform that assigns its own can do so.
        security_context: Some(PodSecurityContext {
            run_as_non_root: Some(true),
            seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
            ..PodSecurityContext::default()
        }),
        ..PodSpec::default()
    };
    let mut template = PodTemplateSpec { metadata: None, spec: Some(spec) };
    if let Some(overrides) = &plan.pod_template {
        apply_overrides(&mut template, overrides);
    }
    // Last, as the operator finds its pods by these.
    let annotations = plan.secrets_digest.clone().map(|digest| [(SECRETS_DIGEST.into(), digest)].into());
    template.metadata.merge_from(Some(ObjectMeta {
        labels: Some(super::labels(instance, role)),
        annotations,
        ..ObjectMeta::default()
    }));
    template
}

/// The digest of the Secrets that a Deployment's pods were started with.
pub fn secrets_digest(deployment: &Deployment) -> Option<String> {
    deployment.spec.as_ref()?.template.metadata.as_ref()?.annotations.as_ref()?.get(SECRETS_DIGEST).cloned()
}

fn apply_overrides(template: &mut PodTemplateSpec, overrides: &PodTemplateSpec) {
    let theirs = overrides.spec.iter().flat_map(|spec| &spec.containers).find(|it| it.name == CONTAINER_NAME);
    if let Some((ours, theirs)) = template.spec.as_mut().and_then(|spec| spec.containers.first_mut()).zip(theirs) {
        remove_conflicts(ours, theirs);
    }
    template.merge_from(overrides.clone());
}

/// Kubernetes refuses a variable with both a value and a reference, and a probe or hook with two actions.
fn remove_conflicts(ours: &mut Container, theirs: &Container) {
    let is_theirs = |name: &str| theirs.env.iter().flatten().any(|variable| variable.name == name);
    ours.env.iter_mut().for_each(|variables| variables.retain(|variable| !is_theirs(&variable.name)));
    if theirs.lifecycle.as_ref().is_some_and(|lifecycle| lifecycle.pre_stop.is_some()) {
        ours.lifecycle = None;
    }
    let probes =
        [(&mut ours.readiness_probe, &theirs.readiness_probe), (&mut ours.liveness_probe, &theirs.liveness_probe)];
    for (ours, theirs) in probes.into_iter().filter_map(|(ours, theirs)| ours.as_mut().zip(theirs.as_ref())) {
        if theirs.exec.is_some() || theirs.tcp_socket.is_some() || theirs.grpc.is_some() {
            ours.http_get = None;
        }
    }
}

fn container(role: Role, plan: &Plan, image: &WorkerImage) -> Container {
    let mount = VolumeMount {
        name: FILES_VOLUME.into(),
        mount_path: FILES_DIRECTORY.into(),
        read_only: Some(true),
        ..VolumeMount::default()
    };
    let mut environment = plan.environment.clone();
    environment.set(INGEST_AUDIT_MESSAGES, plan.ingests && role == Role::Ingest);
    let pre_stop = LifecycleHandler { sleep: Some(SleepAction { seconds: PRE_STOP_SECONDS }), ..Default::default() };
    Container {
        name: CONTAINER_NAME.into(),
        image: Some(plan.image.as_ref().unwrap_or(&image.name).clone()),
        image_pull_policy: Some(image.pull_policy.clone()),
        args: Some(plan.arguments.iter().map(ToString::to_string).collect()),
        env: Some(environment.variables),
        ports: Some(vec![port(API_PORT_NAME, DEFAULT_PORT), port(METRICS_PORT_NAME, DEFAULT_METRICS_PORT)]),
        resources: Some(plan.resources.clone()),
        volume_mounts: (!plan.environment.files.is_empty()).then(|| vec![mount]),
        readiness_probe: Some(probe("/readyz", 2)),
        liveness_probe: Some(probe("/healthz", 10)),
        lifecycle: Some(Lifecycle { pre_stop: Some(pre_stop), ..Lifecycle::default() }),
        // A refused setting then shows in `kubectl describe pod`.
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".into()]) }),
            ..SecurityContext::default()
        }),
        ..Container::default()
    }
}

fn port(name: &str, number: u16) -> ContainerPort {
    ContainerPort {
        name: Some(name.into()),
        container_port: number.into(),
        protocol: Some("TCP".into()),
        ..ContainerPort::default()
    }
}

/// Its limits are generous, because a pod at its CPU limit answers slowly and is still doing its work.
fn probe(path: &str, period_seconds: i32) -> Probe {
    let request = HTTPGetAction {
        path: Some(path.into()),
        port: IntOrString::String(METRICS_PORT_NAME.into()),
        ..HTTPGetAction::default()
    };
    Probe {
        http_get: Some(request),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(5),
        failure_threshold: Some(6),
        ..Probe::default()
    }
}

fn non_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}
