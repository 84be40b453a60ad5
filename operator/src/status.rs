//! Builds the status, in the conventions that Flux, Helm and `kubectl wait` read.

use auditorium_contract::{tuning::Tuning, value::show_duration};
use auditorium_crds::{AuditInstanceStatus, BodyWriterStatus, TuningStatus};
use jiff::Timestamp;
use k8s_openapi::{
    api::apps::v1::Deployment,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};

use crate::health::{Health, State};

const READY: &str = "Ready";

/// What was applied. Without it, the status keeps what it last said about the workers.
pub struct Applied {
    pub deployment: Deployment,
    pub tuning: Tuning,
    pub api_url: String,
}

pub fn ready_condition(status: &AuditInstanceStatus) -> Option<&Condition> {
    status.conditions.iter().find(|condition| condition.type_ == READY)
}

pub fn is_ready_at(status: &AuditInstanceStatus, generation: i64) -> bool {
    status.observed_generation == generation && ready_condition(status).is_some_and(|ready| ready.status == "True")
}

/// The status that follows `previous`. It equals `previous` if nothing but the time has changed.
pub fn next(
    previous: &AuditInstanceStatus,
    generation: i64,
    health: &Health,
    applied: Option<&Applied>,
    now: Timestamp,
) -> AuditInstanceStatus {
    let values: &[(&str, &str)] = match health.reason.state() {
        State::Ready => &[(READY, "True")],
        State::Reconciling => &[(READY, "False"), ("Reconciling", "True")],
        State::Stalled => &[(READY, "False"), ("Stalled", "True")],
    };
    let conditions = values.iter().map(|&(kind, value)| {
        let unchanged = previous.conditions.iter().find(|old| old.type_ == kind && old.status == value);
        Condition {
            type_: kind.into(),
            status: value.into(),
            reason: health.reason.name(),
            message: health.message.clone(),
            observed_generation: Some(generation),
            last_transition_time: unchanged.map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    });
    let mut status =
        AuditInstanceStatus { observed_generation: generation, conditions: conditions.collect(), ..previous.clone() };

    if let Some(Applied { deployment, tuning, api_url }) = applied {
        let pods = deployment.status.as_ref();
        status.replicas = Some(pods.and_then(|pods| pods.replicas).unwrap_or_default());
        status.ready_replicas = Some(pods.and_then(|pods| pods.ready_replicas).unwrap_or_default());
        status.desired_replicas = deployment.spec.as_ref().and_then(|spec| spec.replicas);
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
    use crate::health::Reason::{self, *};

    fn after(previous: &AuditInstanceStatus, generation: i64, reason: Reason, second: i64) -> AuditInstanceStatus {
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
