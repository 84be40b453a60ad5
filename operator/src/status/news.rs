//! Which changes deserve an Event.

use auditorium_crds::AuditInstanceStatus;

use super::{READY, condition, facts::INGESTING};
use crate::{
    events::News,
    health::{Health, Reason, State},
    steering::Choice,
};

pub fn news(
    previous: &AuditInstanceStatus,
    next: &AuditInstanceStatus,
    health: &Health,
    ignores_replicas: bool,
) -> Vec<News> {
    let mut news = Vec::new();
    let reason = health.reason.name();
    let needs_attention = health.reason.state() == State::Stalled
        || matches!(health.reason, Reason::WaitingForSecret | Reason::QueueNotFound | Reason::ApiError);
    // Progress within one reason is no news, but a different fault is.
    let is_known = condition(previous, READY)
        .is_some_and(|ready| ready.reason == reason && (!needs_attention || ready.message == health.message));
    if !is_known {
        news.push(News { needs_attention, reason, note: health.message.clone() });
    }

    let [was_stalled, is_stalled] =
        [previous, next].map(|status| condition(status, INGESTING).is_some_and(|it| it.status == "False"));
    if let Some(ingesting) = condition(next, INGESTING).filter(|it| was_stalled != is_stalled && it.status != "Unknown")
    {
        news.push(News {
            needs_attention: is_stalled,
            reason: ingesting.reason.clone(),
            note: ingesting.message.clone(),
        });
    }

    let [asked_before, asked] = [previous, next].map(|status| status.scaling.as_ref()?.observed_replicas);
    if ignores_replicas && asked_before.is_some() && asked != asked_before {
        let note = "spec.replicas has changed, and is ignored: set scaling.mode to External, or change \
                    scaling.minReplicas and scaling.maxReplicas";
        news.push(News { needs_attention: true, reason: "ReplicasIgnored".into(), note: note.into() });
    }
    news
}

pub fn news_of(Choice { decision, before }: Choice) -> Option<News> {
    let note = format!("Scaled from {} to {}. {}", before?, decision.replicas, decision.reason.message());
    Some(News { needs_attention: false, reason: decision.reason.name().into(), note })
}
