//! What the operator keeps of an instance between reconciles, and the choice of its number of workers from that.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use auditorium_contract::trouble::Component;
use auditorium_crds::{DatabaseStatus, ScalingStatus};
use jiff::Timestamp;
use k8s_openapi::{api::apps::v1::Deployment, apimachinery::pkg::apis::meta::v1::Time};

use crate::{
    conditions,
    ingestion::IngestionTracker,
    instance::Instance,
    observe::Observation,
    plan::Plan,
    scaling::{Decision, Evaluation, Recommendation, ScaleTarget, Scaler, ScalingReason, sample::History},
    trouble::{Trouble, TroubleList},
};

#[derive(Debug, Clone)]
pub struct InstanceState {
    pub uid: String,
    scaler: Scaler,
    /// `None` until the pods have been observed.
    pub evaluation: Option<Evaluation>,
    recommended: Option<Recommendation>,
    /// The likeliest cause, if nothing is stored.
    pub stall_cause: Option<Trouble>,
    pub troubles: TroubleList,
    /// Whether any pod answered in the last observation.
    pub has_answer: bool,
    pub ingestion: IngestionTracker,
    pub database: Option<DatabaseStatus>,
    /// `None` until a pod has said.
    pub history: Option<History>,
}

/// The count to apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReplicaChoice {
    pub decision: Decision,
    /// The count until now, if that was another.
    pub before: Option<i32>,
}

impl InstanceState {
    /// From the status. Saved state in a form that this release does not know only costs a trial.
    pub fn restore(instance: &Instance) -> Self {
        let status = instance.status();
        let troubles = TroubleList::restore(conditions::trouble_lines(&status));
        let has_answer = conditions::find(&status, conditions::DEGRADED).is_some_and(|it| it.status != "Unknown");
        let saved = status.scaling.and_then(|scaling| serde_json::from_str(&scaling.memory?).ok()).unwrap_or_default();
        let seed = BuildHasherDefault::<DefaultHasher>::new().hash_one(instance.uid());
        Self {
            uid: instance.uid().into(),
            scaler: Scaler::new(saved, seed),
            evaluation: None,
            recommended: None,
            stall_cause: None,
            troubles,
            has_answer,
            ingestion: IngestionTracker::restore(status.ingestion.unwrap_or_default()),
            database: status.database,
            history: None,
        }
    }

    pub fn choose_replicas(
        &mut self,
        plan: &Plan,
        live: Option<&Deployment>,
        observation: Option<Observation>,
        now: Timestamp,
    ) -> ReplicaChoice {
        let target = live.map(scale_target);
        let decided = target.zip(observation).map(|(target, observation)| self.tick(plan, target, observation, now));
        let current = target.map(|target| target.replicas);
        let decision = plan.fixed_count.or(decided).unwrap_or_else(|| {
            let replicas = plan.policy.clamp(current.unwrap_or_default());
            let reason = match self.evaluation.map(|evaluation| evaluation.decision.reason) {
                _ if current.is_some_and(|current| current != replicas) => ScalingReason::OutOfBounds,
                // One has turned ready since the last observation.
                Some(ScalingReason::NoWorkers) if target.is_some_and(|target| target.ready > 0) => {
                    ScalingReason::Settling
                }
                last => last.unwrap_or(ScalingReason::Settling),
            };
            Decision { replicas, reason }
        });
        ReplicaChoice { decision, before: current.filter(|&current| current != decision.replicas) }
    }

    /// What the autoscaler asks for, whether or not it sets the count.
    pub fn recommendation(&self) -> Option<Decision> {
        let decision = self.evaluation?.decision;
        Some(Decision { replicas: self.recommended.map_or(decision.replicas, |it| it.replicas), ..decision })
    }

    /// The status that records a change of count.
    pub fn status_after_change(
        &self,
        previous: Option<ScalingStatus>,
        reason: ScalingReason,
        now: Timestamp,
    ) -> ScalingStatus {
        let memory = serde_json::to_string(&self.scaler.saved_state()).ok();
        ScalingStatus { last_scale_time: Some(Time(now)), memory, ..with_reason(previous, reason) }
    }

    fn tick(&mut self, plan: &Plan, target: ScaleTarget, observation: Observation, now: Timestamp) -> Decision {
        let Observation { samples, mut ingest_troubles, mut troubles, received_counts, database, histories } =
            observation;
        for trouble in troubles.iter_mut().chain(&mut ingest_troubles) {
            trouble.message = plan.reword(&trouble.message);
        }
        let evaluation = self.scaler.tick(&plan.policy, target, &samples, now);
        let decision = self.evaluation.insert(evaluation).decision;
        self.recommended = Recommendation::next(self.recommended, decision, target.replicas);
        self.stall_cause = likeliest_cause(self.stall_cause.take(), ingest_troubles);
        self.troubles.update(troubles);
        self.has_answer = !received_counts.is_empty();
        self.ingestion.update(received_counts, evaluation.rate_and_backlog, now);
        self.database = database.or(self.database.take());
        self.history =
            histories.into_iter().map(|it| it.of_import(plan.import_id)).reduce(History::with).or(self.history);
        decision
    }
}

pub fn with_reason(previous: Option<ScalingStatus>, reason: ScalingReason) -> ScalingStatus {
    ScalingStatus { reason: reason.name().into(), message: reason.message().into(), ..previous.unwrap_or_default() }
}

fn scale_target(deployment: &Deployment) -> ScaleTarget {
    let status = deployment.status.clone().unwrap_or_default();
    let [pods, updated, ready] =
        [status.replicas, status.updated_replicas, status.ready_replicas].map(Option::unwrap_or_default);
    let replicas = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or_default();
    ScaleTarget { replicas, ready, is_rolling_out: updated < pods }
}

/// The likeliest cause. While it lasts it keeps its first wording, which may otherwise differ with each attempt.
fn likeliest_cause(known: Option<Trouble>, troubles: Vec<Trouble>) -> Option<Trouble> {
    let of = |component: &Component| troubles.iter().filter(|it| it.component == component.to_string()).min();
    let likeliest = Component::ESSENTIAL.iter().find_map(of)?;
    let lasts = |known: &Trouble| troubles.iter().any(|it| it.name() == known.name());
    known.filter(|known| known.component == likeliest.component && lasts(known)).or_else(|| Some(likeliest.clone()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{instance, plan};

    fn deployment(replicas: i32) -> Deployment {
        serde_json::from_value(json!({"spec": {"replicas": replicas}})).unwrap()
    }

    fn chosen(changes: Value, current: Option<i32>) -> (i32, ScalingReason, Option<i32>) {
        let (mut state, live) = (InstanceState::restore(&instance(json!({}))), current.map(deployment));
        let ReplicaChoice { decision, before } =
            state.choose_replicas(&plan(changes).unwrap(), live.as_ref(), None, Timestamp::UNIX_EPOCH);
        (decision.replicas, decision.reason, before)
    }

    #[test]
    fn the_count_starts_at_the_minimum_and_stays_within_the_bounds() {
        let spec = json!({"replicas": 7, "scaling": {"minReplicas": 2, "maxReplicas": 4}});
        let counts = [None, Some(0), Some(3), Some(9)].map(|current| chosen(spec.clone(), current).0);
        assert_eq!(counts, [2, 2, 3, 4]);
    }

    #[test]
    fn suspending_wins_over_an_external_count_which_knows_no_bounds() {
        let mut spec = json!({"replicas": 12, "scaling": {"mode": "external"}});
        assert_eq!(chosen(spec.clone(), Some(3)), (12, ScalingReason::External, Some(3)));
        spec["suspend"] = json!(true);
        assert_eq!(chosen(spec, Some(3)), (0, ScalingReason::Suspended, Some(3)));
    }

    #[test]
    fn no_workers_is_not_said_of_an_instance_that_has_one() {
        let (mut state, plan) = (InstanceState::restore(&instance(json!({}))), plan(json!({})).unwrap());
        let mut reason = |ready: i32, observation| {
            let live = json!({"spec": {"replicas": 1}, "status": {"readyReplicas": ready}});
            let live: Deployment = serde_json::from_value(live).unwrap();
            state.choose_replicas(&plan, Some(&live), observation, Timestamp::UNIX_EPOCH).decision.reason
        };
        assert_eq!([reason(0, Some(Observation::default())), reason(0, None)], [ScalingReason::NoWorkers; 2]);
        assert_eq!(reason(1, None), ScalingReason::Settling);
    }

    #[test]
    fn a_lasting_trouble_keeps_its_wording_and_the_database_comes_first() {
        let trouble = |component: &str, message: &str| Trouble::new(component, "Timeout", message);
        let seen = vec![trouble("Primary", "a"), trouble("Transport", "b"), trouble("Database", "c")];
        assert_eq!(likeliest_cause(None, seen.clone()).unwrap().message, "c");
        assert_eq!(likeliest_cause(Some(trouble("Transport", "first")), seen.clone()).unwrap().message, "c");
        assert_eq!(likeliest_cause(Some(trouble("Database", "first")), seen).unwrap().message, "first");
        assert_eq!(likeliest_cause(Some(trouble("Database", "first")), vec![trouble("Primary", "a")]), None);
    }
}
