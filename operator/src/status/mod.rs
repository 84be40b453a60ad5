//! Builds the status, in the conventions that Flux, Helm and `kubectl wait` read.

mod changes;
mod history;
mod informational;

use auditorium_contract::{tuning::Tuning, value::show_duration};
use auditorium_crds::{
    AuditInstanceStatus, BodyWriterStatus, DatabaseStatus, IngestionStatus, ScalingStatus, TuningStatus,
};
use jiff::Timestamp;
use k8s_openapi::{
    api::apps::v1::Deployment,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};

pub use self::changes::{scaling_event, status_events};
use self::informational::ConditionDraft;
use crate::{
    children::{self, Role},
    conditions::{READY, RECONCILING, STALLED},
    health::{Health, Phase},
    instance::Instance,
    plan::Plan,
    scaling::Decision,
    state::{InstanceState, ReplicaChoice, with_reason},
};

/// What was applied. Without it, the status keeps what it last said about the workers.
pub struct Applied {
    deployment: Deployment,
    tuning: Tuning,
    api_url: String,
    selector: String,
    scaling: ScalingStatus,
    database: Option<DatabaseStatus>,
    ingestion: IngestionStatus,
    /// `None` until the pods have been observed.
    informational: Option<Vec<ConditionDraft>>,
    pub recommendation: Option<Decision>,
    pub ignores_replicas: bool,
}

impl Applied {
    pub fn new(
        instance: &Instance,
        plan: &Plan,
        deployment: Deployment,
        state: &InstanceState,
        choice: ReplicaChoice,
    ) -> Self {
        let labels = children::selector_labels(instance, Role::Ingest);
        let scaling = with_reason(instance.status().scaling, choice.decision.reason);
        Self {
            deployment,
            tuning: plan.tuning,
            api_url: children::api_url(instance, plan),
            selector: labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(","),
            scaling: ScalingStatus { observed_replicas: Some(plan.spec_replicas), ..scaling },
            database: state.database.clone(),
            ingestion: match state.ingestion.shown.clone() {
                shown if plan.is_suspended => unmeasured(shown),
                shown => shown,
            },
            informational: informational::conditions(choice.decision.reason, plan, state).map(|mut all| {
                all.extend(history::conditions(state.history, plan.import_id, &instance.status()));
                all
            }),
            recommendation: state.recommendation().filter(|_| plan.ingests),
            ignores_replicas: !plan.is_external,
        }
    }
}

/// What stays true while the pods are not watched.
fn unmeasured(ingestion: IngestionStatus) -> IngestionStatus {
    IngestionStatus { rate: None, backlog: None, ..ingestion }
}

/// The status that follows `previous`. It equals `previous` if nothing but the time has changed.
pub fn next(
    previous: &AuditInstanceStatus,
    generation: i64,
    health: &Health,
    applied: Option<&Applied>,
    now: Timestamp,
) -> AuditInstanceStatus {
    let kinds: &[(&str, bool)] = match health.reason.phase() {
        Phase::Ready => &[(READY, true)],
        Phase::Reconciling => &[(READY, false), (RECONCILING, true)],
        Phase::Stalled => &[(READY, false), (STALLED, true)],
    };
    let readiness = kinds
        .iter()
        .map(|&(kind, holds)| ConditionDraft::new(kind, Some(holds), &health.reason.name(), &health.message));
    let is_unobserved = applied.is_none() && health.reason.phase() == Phase::Stalled;
    let informational = applied.and_then(|applied| applied.informational.clone()).unwrap_or_else(|| {
        let kept = previous.conditions.iter().filter(|old| ![READY, RECONCILING, STALLED].contains(&&*old.type_));
        kept.map(ConditionDraft::from)
            .map(|it| if is_unobserved { it.unobserved(&health.reason.name()) } else { it })
            .collect()
    });
    let conditions = readiness.chain(informational).map(|ConditionDraft { kind, status, reason, message }| {
        let unchanged = previous.conditions.iter().find(|old| old.type_ == kind && old.status == status);
        let last_transition_time = unchanged.map_or(Time(now), |old| old.last_transition_time.clone());
        Condition { type_: kind, status, reason, message, observed_generation: Some(generation), last_transition_time }
    });
    let mut status =
        AuditInstanceStatus { observed_generation: generation, conditions: conditions.collect(), ..previous.clone() };

    if is_unobserved {
        status.ingestion = status.ingestion.map(unmeasured).filter(|it| *it != IngestionStatus::default());
    }
    if let Some(Applied { deployment, tuning, api_url, selector, scaling, database, ingestion, .. }) = applied {
        let pods = deployment.status.as_ref();
        status.replicas = Some(pods.and_then(|pods| pods.replicas).unwrap_or_default());
        status.ready_replicas = Some(pods.and_then(|pods| pods.ready_replicas).unwrap_or_default());
        status.desired_replicas = deployment.spec.as_ref().and_then(|spec| spec.replicas);
        status.selector = Some(selector.clone());
        status.scaling = Some(scaling.clone());
        status.database = database.clone();
        status.ingestion = Some(ingestion.clone()).filter(|it| *it != IngestionStatus::default());
        status.api_url = Some(api_url.clone());
        status.tuning = Some(TuningStatus {
            batch_size: tuning.batch_size.value,
            max_parallel_writers: tuning.writers.value,
            batch_timeout: show_duration(tuning.batch_timeout.value),
            maximum_concurrency_level: tuning.concurrency.value,
            body_writer: tuning.body_writer.map(|bodies| BodyWriterStatus {
                batch_size: bodies.batch_size.value,
                parallel_writers: bodies.writers.value,
                batch_timeout: show_duration(bodies.batch_timeout.value),
            }),
        });
    }
    status
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        conditions::is_ready_at,
        health::HealthReason::{self, *},
    };

    fn after(
        previous: &AuditInstanceStatus,
        generation: i64,
        reason: HealthReason,
        second: i64,
    ) -> AuditInstanceStatus {
        next(previous, generation, &reason.because("why"), None, Timestamp::from_second(second).unwrap())
    }

    fn summary(status: &AuditInstanceStatus) -> Vec<String> {
        let show =
            |it: &Condition| format!("{}={} since {}", it.type_, it.status, it.last_transition_time.0.as_second());
        status.conditions.iter().map(show).collect()
    }

    #[test]
    fn reconciling_and_stalled_exclude_each_other_and_times_move_only_with_the_value() {
        let waiting = after(&AuditInstanceStatus::default(), 1, WaitingForSecret, 10);
        assert_eq!(summary(&waiting), ["Ready=False since 10", "Reconciling=True since 10"]);
        let stalled = after(&waiting, 2, InvalidSpec, 20);
        assert_eq!(summary(&stalled), ["Ready=False since 10", "Stalled=True since 20"]);
        assert_eq!(summary(&after(&stalled, 3, RolledOut, 30)), ["Ready=True since 30"]);
    }

    #[test]
    fn what_is_no_longer_watched_is_not_claimed() {
        let mut ready = after(&AuditInstanceStatus::default(), 1, RolledOut, 10);
        let kept =
            ["Ingesting", "ScalingActive"].map(|it| Condition { type_: it.into(), ..ready.conditions[0].clone() });
        ready.conditions.extend(kept);
        assert_eq!(summary(&after(&ready, 1, ApiError, 20))[2..], summary(&ready)[1..]);
        let expected = ["Ingesting=Unknown since 20", "ScalingActive=False since 20"];
        assert_eq!(summary(&after(&ready, 2, InvalidSpec, 20))[2..], expected);
    }

    #[test]
    fn time_alone_changes_nothing() {
        let first = after(&AuditInstanceStatus::default(), 1, RolledOut, 10);
        assert_eq!(after(&first, 1, RolledOut, 99), first);
    }

    #[test]
    fn every_condition_names_its_generation() {
        let status = after(&after(&AuditInstanceStatus::default(), 1, RolledOut, 10), 2, RollingOut, 20);
        assert_eq!(status.observed_generation, 2);
        assert!(status.conditions.iter().all(|condition| condition.observed_generation == Some(2)));
    }

    #[test]
    fn readiness_does_not_carry_over_to_a_new_spec() {
        let status = after(&AuditInstanceStatus::default(), 1, RolledOut, 10);
        assert!(is_ready_at(&status, 1) && !is_ready_at(&status, 2));
    }
}
