//! An update of the manifest in MongoDB's syntax.

use mongodb::bson::{Bson, Document, doc, serialize_to_bson};

use crate::search::splits::ledger::{Condition, Update};

pub fn filter(conditions: &[Condition]) -> Document {
    let exists = |exists: bool| Bson::from(doc! {"$exists": exists});
    let clause = |condition: &Condition| match condition {
        Condition::Generation(generation) => ("generation".into(), generation.into()),
        // Only the first rebuild writes it.
        Condition::Floor(0) => ("floor".into(), exists(false)),
        Condition::Floor(floor) => ("floor".into(), floor.into()),
        Condition::Roster(roster) => ("roster".into(), roster.into()),
        Condition::Evicted(session, evicted) => (format!("sessions.{session}.evicted"), evicted.into()),
        Condition::Beat(session, beat) => (format!("sessions.{session}.beat"), beat.into()),
        Condition::Step(session, step) => (format!("sessions.{session}.step"), step.into()),
        Condition::HasSession(session, has) => (format!("sessions.{session}"), exists(*has)),
        Condition::HasSplit(split, has) => (format!("splits.{split}"), exists(*has)),
        // Only the first segment writes it.
        Condition::SegmentsVersion(0) => ("segments_version".into(), exists(false)),
        Condition::SegmentsVersion(version) => ("segments_version".into(), version.into()),
        Condition::HasSegment(number, name) => (format!("segments.n{number}.name"), name.into()),
        Condition::Seen(session, number) => (format!("sessions.{session}.seen"), doc! {"$gte": number}.into()),
        // Only the first revision writes it.
        Condition::Revision(0) => ("revision".into(), exists(false)),
        Condition::Revision(number) => ("revision".into(), number.into()),
        Condition::Unready(number) => {
            let [entry, through] = ["", ".through"].map(|field| format!("revisions.n{number}{field}"));
            ("$and".into(), vec![doc! {entry: exists(true)}, doc! {through: exists(false)}].into())
        }
    };
    conditions.iter().map(clause).collect()
}

pub fn update(changes: &[Update]) -> Document {
    let (mut set, mut unset, mut raise) = (Document::new(), Document::new(), Document::new());
    for change in changes {
        match change {
            Update::Generation(generation) => set.insert("generation", generation),
            Update::Floor(floor) => {
                unset.insert("lost_until", "");
                set.insert("floor", floor)
            }
            Update::Roster(roster) => set.insert("roster", roster),
            Update::Version(version) => set.insert("version", version),
            Update::AddSession(session, member) => set.insert(format!("sessions.{session}"), bson(member)),
            Update::Beat(session, beat) => set.insert(format!("sessions.{session}.beat"), beat),
            Update::Step(session, step, batches) => {
                set.insert(format!("sessions.{session}.step"), step);
                set.insert(format!("sessions.{session}.last_batches"), batches)
            }
            Update::Rebuilds(session) => set.insert(format!("sessions.{session}.rebuilds"), true),
            Update::Evict(session) => set.insert(format!("sessions.{session}.evicted"), true),
            Update::RemoveSession(session) => unset.insert(format!("sessions.{session}"), ""),
            Update::AddSplit(split) => set.insert(format!("splits.{}", split.id), bson(split)),
            Update::MarkDamaged(split) => set.insert(format!("splits.{split}.damaged"), true),
            Update::RemoveSplit(split) => unset.insert(format!("splits.{split}"), ""),
            Update::Sealed(number, version) => {
                set.insert("sealed", number);
                set.insert("segments_version", version)
            }
            Update::AddSegment(entry) => set.insert(format!("segments.n{}", entry.number), bson(entry)),
            Update::RemoveSegment(number) => unset.insert(format!("segments.n{number}"), ""),
            Update::Seen(session, number) => set.insert(format!("sessions.{session}.seen"), number),
            Update::RebuildThrough(number) => raise.insert("rebuild_through", number),
            Update::AddRevision(entry) => {
                set.insert("revision", entry.number);
                set.insert(format!("revisions.n{}", entry.number), bson(entry))
            }
            Update::Ready(number, through) => set.insert(format!("revisions.n{number}.through"), through),
            Update::RemoveRevision(number) => unset.insert(format!("revisions.n{number}"), ""),
            Update::EvictedUntil(until) => raise.insert("evicted_until", until),
            Update::EvictedFor(cap) => set.insert("evicted_for", cap),
        };
    }
    if changes.is_empty() {
        // A primary that has been replaced, and does not know it yet, would confirm a write that changes nothing.
        set.insert("confirmed", fastrand::i64(..));
    }
    let operators =
        [("$set", set), ("$unset", unset), ("$max", raise)].into_iter().filter(|(_, fields)| !fields.is_empty());
    operators.map(|(operator, fields)| (operator.to_owned(), fields.into())).collect()
}

fn bson(value: &impl serde::Serialize) -> Bson {
    serialize_to_bson(value).unwrap_or_default()
}
