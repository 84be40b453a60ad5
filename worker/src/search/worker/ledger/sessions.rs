//! The rules for the manifest. Each condition also stops a repeated or late attempt from taking effect again.

use std::collections::HashMap;

use mongodb::bson::{Bson, Document, doc, serialize_to_bson};
use serde::Serialize;

use super::{BatchId, Ledger, Manifest, Member, Session};
use crate::search::worker::split::Split;

/// A session is evicted when one observer has seen the same beat this often.
const QUIET_LOOKS: u32 = 6;

fn nonce() -> i64 {
    fastrand::i64(1..)
}

fn field(session: &str, name: &str) -> String {
    format!("sessions.{session}.{name}")
}

/// The fence.
fn may_write(session: &Session) -> Document {
    doc! {"generation": session.generation, field(&session.id, "evicted"): false}
}

fn bson(value: &impl Serialize) -> Bson {
    serialize_to_bson(value).unwrap_or_default()
}

/// `None` if another worker came between.
pub async fn join(ledger: &impl Ledger) -> Option<Session> {
    let Manifest { roster, generation, .. } = ledger.manifest().await;
    let (id, member) = (format!("{:016x}", nonce()), Member { generation, ..Member::default() });
    let update = doc! {"$set": {format!("sessions.{id}"): bson(&member), "roster": nonce()}};
    ledger.amend(doc! {"roster": roster}, update).await;
    ledger.manifest().await.sessions.contains_key(&id).then(|| Session { id: id.into(), generation })
}

/// Returns whether the session may still write.
pub async fn beat(ledger: &impl Ledger, session: &Session) -> bool {
    ledger.amend(may_write(session), doc! {"$set": {field(&session.id, "beat"): nonce()}}).await
}

/// Adds the session's split number `step`, which holds `batches`. Returns false if the session is over.
pub async fn publish(ledger: &impl Ledger, session: &Session, step: i64, split: &Split, batches: &[BatchId]) -> bool {
    let mut condition = may_write(session);
    condition.insert(field(&session.id, "step"), step);
    let update = doc! {"$set": {
        format!("splits.{}", split.id): bson(split),
        field(&session.id, "step"): step + 1,
        field(&session.id, "last_batches"): batches,
        "version": nonce(),
    }};
    let is_published = ledger.amend(condition, update).await
        || ledger.manifest().await.sessions.get(&*session.id).is_some_and(|member| member.step > step);
    if is_published {
        ledger.finish(batches, session.generation).await;
    }
    is_published
}

/// Puts `merged` in the place of `parts`, unless one of them has gone.
pub async fn replace(ledger: &impl Ledger, session: &Session, parts: &[Split], merged: &Split) {
    let mut condition = may_write(session);
    condition.extend(each_split(parts, doc! {"$exists": true}));
    let added = doc! {format!("splits.{}", merged.id): bson(merged), "version": nonce()};
    ledger.amend(condition, doc! {"$set": added, "$unset": each_split(parts, "")}).await;
}

/// Removes splits that are obsolete.
pub async fn remove(ledger: &impl Ledger, splits: &[Split]) {
    ledger.amend(doc! {}, doc! {"$set": {"version": nonce()}, "$unset": each_split(splits, "")}).await;
}

pub async fn mark_damaged(ledger: &impl Ledger, split: &str) {
    let update = doc! {"$set": {format!("splits.{split}.damaged"): true, "version": nonce()}};
    ledger.amend(doc! {format!("splits.{split}"): {"$exists": true}}, update).await;
}

fn each_split(splits: &[Split], value: impl Into<Bson>) -> Document {
    let value = value.into();
    splits.iter().map(|split| (format!("splits.{}", split.id), value.clone())).collect()
}

/// Ends a session, unless its beat is no longer `beat`.
pub async fn retire(ledger: &impl Ledger, session: &str, beat: Option<i64>) {
    let unchanged = doc! {field(session, "beat"): beat.map_or(doc! {"$exists": true}.into(), Bson::from)};
    ledger.amend(unchanged, doc! {"$set": {field(session, "evicted"): true}}).await;
    if let Some(member) = ledger.manifest().await.sessions.get(session).filter(|member| member.evicted) {
        ledger.finish(&member.last_batches, member.generation).await;
        ledger.amend(doc! {}, doc! {"$unset": {format!("sessions.{session}"): ""}}).await;
    }
}

/// Notices sessions that have gone quiet. It counts looks, not time, so neither clocks nor outages mislead it.
#[derive(Default)]
pub struct Lookout(HashMap<String, (i64, u32)>);

impl Lookout {
    pub async fn retire_the_quiet(&mut self, ledger: &impl Ledger, manifest: &Manifest) {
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

/// Starts a generation, which ends every session. `least` keeps generations apart even if a manifest was lost.
pub async fn begin_rebuild(ledger: &impl Ledger, least: i64) -> i64 {
    loop {
        let current = ledger.manifest().await.generation;
        let next = least.max(current + 1);
        if ledger.amend(doc! {"generation": current}, doc! {"$set": {"generation": next}}).await {
            return next;
        }
    }
}

/// Shows the staged splits instead of all earlier generations. Returns false if the session is over.
pub async fn complete_rebuild(ledger: &impl Ledger, session: &Session) -> bool {
    ledger.amend(may_write(session), doc! {"$set": {"floor": session.generation}, "$unset": {"lost_until": ""}}).await
}
