//! Takes a revision through the saga changes and the failed imports. They have no index, so each is read and judged as
//! if it were a message.

use std::ops::RangeInclusive;

use auditorium_contract::choice::BodyStorageType;
use serde_json::Value;

use super::Storage;
use crate::{
    message::{
        QueueMessage,
        failed_import::key_of_failure,
        fields::Fields,
        headers::name,
        ids::{StorageKey, parse_guid},
        record::{Keeping, Record},
        saga_update::key_of_change,
        time::Ticks,
    },
    monitor::{Fault, Reason},
    search::{
        labels::Label,
        language::{self, Expression, IdKind},
        retention::Application,
        unindexed::matches,
    },
    store::{revisions::Revision, sagas::StoredChange},
};

const WHOLE: Keeping =
    Keeping { retention: std::time::Duration::ZERO, bodies: BodyStorageType::Database, max_body_size: usize::MAX };

/// What an erasure matches.
struct Selection {
    expression: Expression,
    processed: RangeInclusive<Ticks>,
}

impl Selection {
    fn of(erasure: &Revision) -> Result<Self, Fault> {
        let damaged =
            || Fault::new(Reason::Damaged, format_args!("the query of erasure {} cannot be read", erasure.number));
        let expression = erasure.query.as_deref().and_then(|text| language::parse(text).ok()).ok_or_else(damaged)?;
        let (from, to) = (erasure.from.map_or(Ticks::default(), Ticks::new), erasure.to.map_or(Ticks::MAX, Ticks::new));
        Ok(Self { expression, processed: from..=to })
    }

    fn has(&self, record: &Record, can_answer: fn(&Expression) -> bool) -> bool {
        self.processed.contains(&Fields::of(record).processed_at)
            && matches(&self.expression, record, can_answer) == Some(true)
    }
}

/// The message that caused a change, as far as that tells of it, with the saga's state as its body.
fn as_record(change: &StoredChange) -> Record {
    let json: Value = serde_json::from_str(&change.json).unwrap_or_default();
    let (cause, saga) = (&json["initiating_message"], Value::from(format!("_:{}", change.saga_id)));
    let headers = [
        (name::MESSAGE_ID, &cause["message_id"]),
        (name::ENCLOSED_MESSAGE_TYPES, &cause["message_type"]),
        (name::ORIGINATING_ENDPOINT, &cause["originating_endpoint"]),
        (name::PROCESSING_ENDPOINT, &json["endpoint"]),
        (name::INVOKED_SAGAS, &saga),
    ];
    let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?))).collect();
    let body = json["state_after_change"].as_str().unwrap_or("").to_owned().into();
    let record = Record::new(QueueMessage { native_id: String::new(), headers, body }, &WHOLE, change.finished);
    Record { expires_at: change.expires_at, ..record }
}

fn is_known_of_a_change(clause: &Expression) -> bool {
    matches!(
        clause,
        Expression::Words(_)
            | Expression::Body(..)
            | Expression::Id(IdKind::Saga | IdKind::Message, _)
            | Expression::Name(Label::Type | Label::Endpoint | Label::Sender, _)
    )
}

impl Storage {
    /// Deals with the next few, and moves the revision's scan on.
    pub(super) async fn revise_unindexed(&self, revision: &mut Revision) -> Result<(), Fault> {
        if revision.scan.last_failed_import.is_some() {
            return self.erase_failed_imports(revision).await;
        }
        let changes = self.store.saga_changes_after(revision.scan.last_saga_change.as_ref()).await?;
        let deleted = match &revision.retention {
            Some(json) => self.apply_to(&changes, &Application::read(json, revision.accepted_at)?).await?,
            None => self.erase_changes(&changes, revision).await?,
        };
        revision.scan.saga_changes += deleted.cast_signed();
        match changes.last() {
            Some(last) => revision.scan.last_saga_change = Some(last.id.clone()),
            // Failed imports have no retention.
            None if revision.retention.is_some() => revision.scan.is_scanned = true,
            None => revision.scan.last_failed_import = Some(String::new()),
        }
        Ok(())
    }

    async fn apply_to(&self, changes: &[StoredChange], application: &Application) -> Result<u64, Fault> {
        let (mut due, mut changed) = (Vec::new(), Vec::new());
        for change in changes {
            match application.expiry_of(&as_record(change), Ticks::now()) {
                None => due.push(&change.id),
                Some(expiry) => changed.extend((expiry != change.expires_at).then_some((&change.id, expiry))),
            }
        }
        self.store.set_saga_expiries(changed).await;
        self.store.delete_saga_changes(due).await
    }

    async fn erase_changes(&self, changes: &[StoredChange], erasure: &Revision) -> Result<u64, Fault> {
        let selection = Selection::of(erasure)?;
        let chosen: Vec<_> = changes.iter().filter(|it| selection.has(&as_record(it), is_known_of_a_change)).collect();
        let keys: Vec<_> = chosen.iter().map(|it| key_of_change(it.saga_id, it.finished, &it.json)).collect();
        self.remember(&keys, erasure).await?;
        self.store.delete_saga_changes(chosen.iter().map(|change| &change.id).collect()).await
    }

    async fn erase_failed_imports(&self, erasure: &mut Revision) -> Result<(), Fault> {
        let (selection, after) = (Selection::of(erasure)?, erasure.scan.last_failed_import.as_deref().unwrap_or(""));
        let (ids, mut chosen) =
            (self.store.failed_import_ids(after, Ticks::new(erasure.accepted_at)).await?, Vec::new());
        for id in &ids {
            if let Some((summary, message)) = self.store.failed_import(id).await?
                && selection.has(&Record::new(message, &WHOLE, summary.failed_at), |_| true)
            {
                chosen.push(id.clone());
            }
        }
        self.remember(&Vec::from_iter(chosen.iter().filter_map(|id| parse_guid(id)).map(key_of_failure)), erasure)
            .await?;
        erasure.scan.failed_imports += self.store.delete_failed_imports(&chosen).await?.cast_signed();
        erasure.scan.is_scanned = ids.is_empty();
        erasure.scan.last_failed_import = Some(ids.last().cloned().unwrap_or_default());
        Ok(())
    }

    async fn remember(&self, keys: &[StorageKey], erasure: &Revision) -> Result<(), Fault> {
        let Some(latest) = keys.iter().map(|key| key.parts().0).max() else { return Ok(()) };
        self.store.prepare_to_erase(latest).await?;
        self.store.remember_erased(keys, Ticks::new(erasure.remembered_until)).await
    }
}
