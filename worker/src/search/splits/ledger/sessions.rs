//! The rules for the manifest. Each condition also stops a repeated or late attempt from taking effect again.

use std::collections::HashMap;

use auditorium_split::SplitMetadata;

use super::{BatchId, Condition, Ledger, Manifest, Session, SessionEntry, Update};
use crate::message::time::Ticks;

/// A session is evicted when one observer has seen the same beat this often.
const QUIET_LOOKS: u32 = 6;

pub(super) fn nonce() -> i64 {
    fastrand::i64(1..)
}

/// The fence.
pub(super) fn may_write(session: &Session) -> Vec<Condition> {
    vec![Condition::Generation(session.generation), Condition::Evicted(session.id.to_string(), false)]
}

/// `None` if another worker came between.
pub async fn join(ledger: &dyn Ledger) -> Option<Session> {
    let Manifest { roster, generation, revision, .. } = ledger.manifest().await;
    let (id, member) =
        (format!("{:016x}", nonce()), SessionEntry { generation, revision, seen: Some(0), ..SessionEntry::default() });
    let conditions = [Condition::Roster(roster), Condition::Generation(generation), Condition::Revision(revision)];
    let has_joined =
        ledger.amend(&conditions, &[Update::AddSession(id.clone(), member), Update::Roster(nonce())]).await
            || ledger.confirm(&[Condition::HasSession(id.clone(), true)]).await;
    has_joined.then(|| Session { id: id.into(), generation })
}

/// Returns whether the session may still write.
pub async fn beat(ledger: &dyn Ledger, session: &Session) -> bool {
    ledger.amend(&may_write(session), &[Update::Beat(session.id.to_string(), nonce())]).await
}

/// Adds the session's split number `step`, which holds `batches`. Returns false if the session is over.
pub async fn publish(
    ledger: &dyn Ledger,
    session: &Session,
    step: i64,
    split: &SplitMetadata,
    batches: &[BatchId],
) -> bool {
    let (id, mut conditions) = (session.id.to_string(), may_write(session));
    conditions.push(Condition::Step(id.clone(), step));
    let changes =
        [Update::AddSplit(split.clone()), Update::Step(id.clone(), step + 1, batches.into()), Update::Version(nonce())];
    let is_published =
        ledger.amend(&conditions, &changes).await || ledger.confirm(&[Condition::Step(id, step + 1)]).await;
    if is_published {
        ledger.finish(batches, session.generation).await;
    }
    is_published
}

/// Puts `merged` in the place of `parts`, unless one of them has gone. They were chosen from a manifest with `floor`.
pub async fn replace(
    ledger: &dyn Ledger,
    session: &Session,
    floor: i64,
    parts: &[SplitMetadata],
    merged: &SplitMetadata,
) {
    let mut conditions = may_write(session);
    conditions.push(Condition::Floor(floor));
    conditions.extend(parts.iter().map(|part| Condition::HasSplit(part.id.clone(), true)));
    let mut changes = vec![Update::AddSplit(merged.clone()), Update::Version(nonce())];
    changes.extend(parts.iter().map(|part| Update::RemoveSplit(part.id.clone())));
    // Once they have held, conditions that fail do so for good, so no late attempt adds a split that was given up.
    if ledger.confirm(&conditions).await {
        ledger.amend(&conditions, &changes).await;
    }
}

/// Removes the splits that will never be read again, unless `manifest` turns out not to stand.
pub async fn remove_obsolete(ledger: &dyn Ledger, manifest: &Manifest, now: Ticks) {
    let (mut conditions, mut changes) = (vec![Condition::Floor(manifest.floor)], Vec::new());
    for split in manifest.obsolete(now) {
        if manifest.is_staged(split) && !split.has_expired(now.count()) {
            conditions.push(Condition::HasSession(split.session().into(), false));
        }
        changes.push(Update::RemoveSplit(split.id.clone()));
    }
    if !changes.is_empty() {
        changes.push(Update::Version(nonce()));
        ledger.amend(&conditions, &changes).await;
    }
}

pub async fn mark_damaged(ledger: &dyn Ledger, split: &str) {
    let changes = [Update::MarkDamaged(split.into()), Update::Version(nonce())];
    ledger.amend(&[Condition::HasSplit(split.into(), true)], &changes).await;
}

/// Ends a session, unless its beat is no longer `beat`.
pub async fn retire(ledger: &dyn Ledger, session: &str, beat: Option<i64>) {
    let id = || session.to_owned();
    let unchanged = beat.map_or_else(|| Condition::HasSession(id(), true), |beat| Condition::Beat(id(), beat));
    ledger.amend(&[unchanged], &[Update::Evict(id())]).await;
    if let Some(member) = ledger.manifest().await.sessions.get(session).filter(|member| member.evicted)
        && ledger.confirm(&[Condition::Evicted(id(), true), Condition::Step(id(), member.step)]).await
    {
        ledger.finish(&member.last_batches, member.generation).await;
        ledger.amend(&[], &[Update::RemoveSession(id())]).await;
    }
}

/// Notices sessions that have gone quiet. It counts looks, not time, so neither clocks nor outages mislead it.
#[derive(Default)]
pub struct FailureDetector(HashMap<String, (i64, u32)>);

impl FailureDetector {
    pub async fn evict_the_quiet(&mut self, ledger: &dyn Ledger, manifest: &Manifest) {
        self.0.retain(|id, (beat, _)| manifest.sessions.get(id).is_some_and(|member| member.beat == *beat));
        for (id, member) in &manifest.sessions {
            let (_, looks) = self.0.entry(id.clone()).or_insert((member.beat, 0));
            *looks += 1;
            if *looks >= QUIET_LOOKS || member.evicted {
                tracing::info!(session = id, "taking over the indexing of a worker that has gone");
                retire(ledger, id, Some(member.beat)).await;
            }
        }
    }
}

/// Starts a generation that no other caller gets, which ends every session. `least` keeps generations apart even if
/// a manifest was lost.
pub async fn begin_rebuild(ledger: &dyn Ledger, least: i64) -> i64 {
    loop {
        let current = ledger.manifest().await.generation;
        let next = least.max(current + 1);
        if ledger.amend(&[Condition::Generation(current)], &[Update::Generation(next)]).await {
            return next;
        }
    }
}

/// Stops the splits of earlier generations from being sealed while `session` lasts. Returns false if it is over.
pub async fn announce_rebuild(ledger: &dyn Ledger, session: &Session) -> bool {
    loop {
        let mut conditions = may_write(session);
        if !ledger.confirm(&conditions).await {
            return false;
        }
        conditions.push(Condition::Roster(ledger.manifest().await.roster));
        if ledger.amend(&conditions, &[Update::Rebuilds(session.id.to_string()), Update::Roster(nonce())]).await {
            return true;
        }
    }
}

/// Shows the staged splits instead of all earlier generations. Returns false if the session is over.
pub async fn complete_rebuild(ledger: &dyn Ledger, session: &Session) -> bool {
    ledger.amend(&may_write(session), &[Update::Floor(session.generation)]).await
        || ledger.confirm(&[Condition::Floor(session.generation)]).await
}
