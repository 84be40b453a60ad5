//! The custom checks that ServicePulse shows.
//!
//! The pod that holds a lease in the database speaks for all. One that cannot reach the database says so once and then
//! keeps quiet: the primary remembers the last report, and a pod that is cut off alone must not contradict the rest.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use super::{Outbox, compose::Check, refusals, space};
use crate::{
    message::time::Ticks,
    monitor::{Component, Fault},
    storage::Storage,
    store::Lease,
};

const ROUND: Duration = Duration::from_secs(5);
/// Trouble counts once this many rounds in a row have seen it, so that a retried write does not show.
const LASTING: u32 = 2;

/// What a pod sees in one round.
enum Observation {
    CutOff,
    AnotherSpeaks,
    Speaking { has_failed_imports: bool, refusal: Option<String>, troubles: Vec<(Component, Fault)>, space: Vec<Check> },
}

/// Decides what to report.
#[derive(Default)]
struct Reporter {
    rounds_cut_off: u32,
    rounds_in_trouble: u32,
    sent: HashMap<&'static str, (Check, Instant)>,
}

impl Reporter {
    fn due(&mut self, observation: Observation, now: Instant) -> Vec<Check> {
        self.rounds_cut_off = if matches!(observation, Observation::CutOff) { self.rounds_cut_off + 1 } else { 0 };
        let checks = match observation {
            Observation::Speaking { has_failed_imports, refusal, troubles, space } => {
                [self.checks(has_failed_imports, refusal, &troubles), space].concat()
            }
            Observation::CutOff if self.rounds_cut_off >= LASTING => {
                vec![Check { interval: Duration::MAX, ..process(Some("The database cannot be written to".into())) }]
            }
            Observation::CutOff => Vec::new(),
            Observation::AnotherSpeaks => {
                self.sent.clear();
                Vec::new()
            }
        };
        // A little early, as rounds are not exactly one interval apart.
        let is_known = |check: &Check| {
            self.sent.get(check.id).is_some_and(|(sent, at)| sent == check && now + ROUND / 2 - *at < check.interval)
        };
        checks.into_iter().filter(|check| !is_known(check)).collect()
    }

    fn checks(
        &mut self,
        has_failed_imports: bool,
        refusal: Option<String>,
        troubles: &[(Component, Fault)],
    ) -> Vec<Check> {
        let of = |components: &[Component]| troubles.iter().find(|(component, _)| components.contains(component));
        let stopped = of(&Component::ESSENTIAL);
        self.rounds_in_trouble = stopped.map_or(0, |_| self.rounds_in_trouble + 1);
        let stopped = stopped.filter(|_| self.rounds_in_trouble >= LASTING);
        let failed_imports =
            "Some audit messages could not be imported; /api/failed-imports lists, retries and deletes them";
        let health = |id, interval, failure| Check { id, category: "ServiceControl.Audit Health", interval, failure };
        vec![
            process(stopped.map(|(_, fault)| format!("Ingestion has stopped: {fault}"))),
            health(
                "Audit Message Ingestion",
                Duration::from_hours(1),
                has_failed_imports.then(|| failed_imports.into()),
            ),
            health(
                "Audit Search Index",
                Duration::from_mins(5),
                of(&[Component::Search]).map(|(_, fault)| fault.to_string()),
            ),
            health(
                "Audit Queries",
                Duration::from_mins(5),
                refusal
                    .map(|why| format!("Searches or lists were recently refused, and so may have looked empty: {why}")),
            ),
        ]
    }

    fn note_sent(&mut self, checks: Vec<Check>, now: Instant) {
        self.sent.extend(checks.into_iter().map(|check| (check.id, (check, now))));
    }
}

fn process(failure: Option<String>) -> Check {
    Check { id: "Audit Message Ingestion Process", category: "ServiceControl Health", interval: ROUND, failure }
}

impl Outbox {
    /// Reports for as long as the worker runs. `storage` gives nothing until the database has been set up.
    pub async fn report_checks(self: Arc<Self>, storage: impl Fn() -> Option<Storage>) {
        let Some(primary) = &self.primary else { return };
        let (mut reporter, mut lease, mut rounds) = (Reporter::default(), None, interval(ROUND));
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            rounds.tick().await;
            let look = async {
                let store = loop {
                    match storage() {
                        Some(storage) => break storage.store,
                        None => tokio::time::sleep(ROUND / 50).await,
                    }
                };
                if !lease.get_or_insert_with(|| Lease::new(store.clone(), "checks", 3 * ROUND)).hold().await? {
                    return Ok(Observation::AnotherSpeaks);
                }
                let has_failed_imports = !store.failed_import_ids("", Ticks::MAX).await?.is_empty();
                let refusal = refusals::recent(&store).await?;
                let (troubles, space) =
                    (self.monitor.troubles(), space::checks(&self.monitor.metrics, self.least_free_disk));
                Ok::<_, Fault>(Observation::Speaking { has_failed_imports, refusal, troubles, space })
            };
            let observation = timeout(ROUND, look).await.ok().and_then(Result::ok).unwrap_or(Observation::CutOff);
            let due = reporter.due(observation, Instant::now());
            let reports: Vec<_> = due.iter().map(|check| primary.check_result(check, Ticks::now())).collect();
            if !due.is_empty() && self.tell_primary("custom_check", &reports).await {
                reporter.note_sent(due, Instant::now());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::monitor::Reason;

    /// Each letter is a round: well, in trouble, with failed imports, with a refusal, cut off, or another pod speaks.
    fn reports(rounds: &str) -> Vec<String> {
        let (mut reporter, mut now) = (Reporter::default(), Instant::now());
        let round = |letter| {
            now += ROUND;
            let troubles =
                (letter == 't').then(|| (Component::Bodies, Fault::new(Reason::Timeout, "why"))).into_iter().collect();
            let observation = match letter {
                'c' => Observation::CutOff,
                'a' => Observation::AnotherSpeaks,
                _ => Observation::Speaking {
                    has_failed_imports: letter == 'f',
                    refusal: (letter == 'r').then(|| "why".into()),
                    troubles,
                    space: Vec::new(),
                },
            };
            let due = reporter.due(observation, now);
            let signs = due.iter().map(|check| if check.failure.is_some() { '-' } else { '+' }).collect();
            reporter.note_sent(due, now);
            signs
        };
        rounds.chars().map(round).collect()
    }

    #[test]
    fn a_slow_check_is_sent_at_first_and_when_it_changes() {
        assert_eq!(reports("wwffwaw"), ["++++", "+", "+-", "+", "++", "", "++++"]);
        assert_eq!(reports("wrrw"), ["++++", "+-", "+", "++"]);
    }

    #[test]
    fn only_lasting_trouble_fails() {
        assert_eq!(reports("wtwtttw"), ["++++", "+", "+", "+", "-", "-", "+"]);
    }

    #[test]
    fn a_pod_that_is_cut_off_says_so_once() {
        assert_eq!(reports("wcwccccw"), ["++++", "", "+", "", "-", "", "", "+"]);
    }
}
