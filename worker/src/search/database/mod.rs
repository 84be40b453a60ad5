//! The engine that lets MongoDB's own indexes answer. Without its text index, it is the engine `None`.

mod expression;
mod filter;
mod layout;
mod matches;
mod querying;
mod revising;

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
};

use async_trait::async_trait;
use auditorium_contract::choice::SearchEngine;
use futures::TryStreamExt;
use mongodb::{
    bson::{Document, RawBsonRef, RawDocumentBuf, doc, raw::cstr, rawdoc},
    options::Hint,
};

pub(super) use self::layout::BODY_TEXT;
use self::layout::*;
use super::{
    Aggregation, Counted, Engine, Page, Positions, Query, SearchSettings, Unanswerable, name_hash,
    rereading::{Progress, RecordSource},
    retention::Application,
    text,
};
use crate::{
    message::{fields::Fields, ids::StorageKey, record::Record, time::Ticks},
    monitor::{Component, Fault, Reason},
    store::{
        Deadline, Index, Outcome, Store,
        collection::MESSAGES,
        document::{self, binary, date, number},
        revisions::Revision,
        workers::RunningWorker,
    },
};

/// Keeps what queries need in each document, under `q`.
pub struct DatabaseEngine {
    store: Store,
    settings: SearchSettings,
    source: RecordSource,
}

/// Drops the indexes of this engine, which cost every write something even when another engine is in use. They stay
/// while a running worker, of this instance or another, needs them.
pub(super) async fn drop_indexes(store: &Store) -> Result<(), Fault> {
    let needs_them = |worker: &RunningWorker| worker.engine != SearchEngine::Worker.to_string();
    if let Some(RunningWorker { instance, engine, .. }) = store.running_workers(needs_them).await?.first() {
        tracing::warn!("the indexes of SearchEngine={engine} are kept, as a worker of {instance} uses them");
        return Ok(());
    }
    store.drop_indexes(MESSAGES, &[LIST_INDEX, ID_INDEX, TEXT_INDEX]).await
}

/// Creates what is missing of the engine's collections and indexes.
pub(crate) async fn set_up(store: &Store, engine: SearchEngine) -> Result<(), Fault> {
    store.ensure(MESSAGES, &[list_index(), id_index()]).await?;
    if let Ok(options) = text_index_options(store, engine) {
        store.ensure(MESSAGES, &[text_index(options)]).await?;
        store.ensure(BODY_TEXT, &[Index::expiry(), text_index(options)]).await?;
    }
    Ok(())
}

/// The engine whose records a worker writes when `engine` is asked for.
pub(crate) fn writes_as(store: &Store, engine: SearchEngine) -> SearchEngine {
    match engine {
        SearchEngine::Database if text_index_options(store, engine).is_err() => SearchEngine::None,
        other => other,
    }
}

/// The text index's options, or why there is none.
fn text_index_options(store: &Store, engine: SearchEngine) -> Result<&Document, &'static str> {
    match engine {
        SearchEngine::None => Err("SearchEngine is None"),
        _ => store.capabilities().text_index.as_ref().ok_or("this database has no text index"),
    }
}

impl DatabaseEngine {
    /// Creates what the engine needs in the database.
    pub async fn open(store: Store, source: RecordSource, settings: SearchSettings) -> Result<Self, Fault> {
        set_up(&store, settings.engine).await?;
        if let Err(reason) = text_index_options(&store, settings.engine)
            && settings.engine != SearchEngine::None
        {
            tracing::warn!("only ids can be searched: {reason}");
        }
        Ok(Self { store, settings, source })
    }

    fn text_index(&self) -> Result<&Document, &'static str> {
        text_index_options(&self.store, self.settings.engine)
    }

    fn hint(&self, index: Index) -> Hint {
        self.store.server.hint(&index)
    }

    /// Stores the words of Blob bodies. Returns the records whose words the database refuses, with the cause.
    async fn insert_words(&self, bodies: Vec<(StorageKey, RawDocumentBuf)>) -> Vec<(StorageKey, Outcome)> {
        let (keys, bodies): (Vec<_>, Vec<_>) = bodies.into_iter().unzip();
        let outcomes = keys.into_iter().zip(self.store.insert_all(BODY_TEXT, &bodies).await);
        outcomes.filter(|(_, outcome)| matches!(outcome, Outcome::Refused(_))).collect()
    }

    /// The same for records that were stored before, whose writer may have died before it came to the words. They are
    /// taken from what is stored, as a later copy may have another body.
    async fn insert_words_of_stored(&self, keys: &[StorageKey]) -> Result<Vec<(StorageKey, Outcome)>, Fault> {
        let mut refused = Vec::new();
        if keys.is_empty() || self.source.blobs.is_none() || !self.settings.bodies || self.text_index().is_err() {
            return Ok(refused);
        }
        let mut reader = self.source.these(keys);
        while let Some(portion) = reader.next().await? {
            let apart = |record: &Record| Some((record.key, self.encode(record, &Fields::of(record)).1?));
            refused.extend(self.insert_words(portion.records.iter().filter_map(apart).collect()).await);
        }
        Ok(refused)
    }

    /// A record's document, and its body's if that is searched apart.
    fn encode(&self, record: &Record, fields: &Fields) -> (RawDocumentBuf, Option<RawDocumentBuf>) {
        let encode = |words| document::encode(record, cstr!("q"), RawBsonRef::Document(&query_fields(fields, words)));
        if self.text_index().is_err() {
            return (encode(None), None);
        }
        let (mut words, mut body_words) = (String::new(), String::new());
        text::metadata(record, fields).iter().for_each(|value| push_words(&mut words, value));
        if let Some(body) = self.settings.bodies.then(|| text::body(record)).flatten() {
            push_words(if record.blob.is_some() { &mut body_words } else { &mut words }, &body);
        }
        let apart = (!body_words.is_empty()).then(|| {
            rawdoc! {"_id": binary(record.key.0), "x": date(record.expires_at), "q": query_fields(fields, Some(&body_words))}
        });
        (encode(Some(&words)), apart)
    }
}

#[async_trait]
impl Engine for DatabaseEngine {
    fn writes_as(&self) -> SearchEngine {
        self.text_index().map_or(SearchEngine::None, |_| SearchEngine::Database)
    }

    async fn write(&self, records: &[(&Record, Fields<'_>)]) -> Vec<Outcome> {
        let (documents, bodies): (Vec<_>, Vec<_>) =
            records.iter().map(|(record, fields)| self.encode(record, fields)).unzip();
        let mut outcomes = self.store.insert_all(MESSAGES, &documents).await;
        drop(documents);

        let (mut fresh, mut duplicates) = (Vec::new(), Vec::new());
        for (((record, _), body), outcome) in records.iter().zip(bodies).zip(&outcomes) {
            match outcome {
                Outcome::Inserted => fresh.extend(body.map(|body| (record.key, body))),
                Outcome::Duplicate => duplicates.push(record.key),
                Outcome::Refused(_) => {}
            }
        }
        let mut refused: HashMap<_, _> = self.insert_words(fresh).await.into_iter().collect();
        let monitor = &self.source.monitor;
        refused.extend(monitor.insist(Component::Database, || self.insert_words_of_stored(&duplicates)).await);
        // Such a message is listed, but its body cannot be found until its failed import has been retried.
        for ((record, _), outcome) in records.iter().zip(&mut outcomes) {
            if let Some(refusal) = refused.get(&record.key) {
                outcome.clone_from(refusal);
            }
        }
        outcomes
    }

    async fn find(&self, query: &Query) -> Result<Page, Unanswerable> {
        self.find_page(query).await
    }

    async fn positions(&self, query: &Query) -> Result<Positions, Unanswerable> {
        self.find_positions(query).await
    }

    async fn aggregate(&self, query: &Query, aggregation: &Aggregation) -> Result<Counted, Unanswerable> {
        self.count_by_period(query, aggregation).await
    }

    async fn daily_counts(
        &self,
        endpoint: &str,
        days: RangeInclusive<i64>,
        deadline: Deadline,
    ) -> Result<BTreeMap<i64, u64>, Unanswerable> {
        let received = Query { endpoint: Some(endpoint.into()), without_system_messages: true, ..Query::default() };
        let mut filter = filter::without_search(&received, Ticks::now());
        filter.insert(
            PROCESSED_AT,
            doc! {"$gte": days.start() * Ticks::PER_DAY, "$lt": (days.end() + 1) * Ticks::PER_DAY},
        );
        // DocumentDB's `$mod` rounds large integers. `$divide` does too, so it is given only the time since the first day.
        let since_first = doc! {"$subtract": [format!("${PROCESSED_AT}"), days.start() * Ticks::PER_DAY]};
        let day = doc! {"$floor": {"$divide": [since_first, Ticks::PER_DAY]}};
        let pipeline = [doc! {"$match": filter}, doc! {"$group": {"_id": day, "count": {"$sum": 1}}}];
        let messages = self.store.for_queries(MESSAGES);
        let groups = messages.aggregate(pipeline).hint(self.hint(list_index())).max_time(deadline.left()).await?;
        let count = |group: RawDocumentBuf| (days.start() + number(&group, "_id"), number(&group, "count") as u64);
        Ok(groups.with_type().map_ok(count).try_collect().await?)
    }

    async fn reindex(&self, progress: &Progress) -> Result<(), Fault> {
        let (store, mut reader) = (&self.source.store, self.source.all(progress));
        let (mut refused, mut last_cause) = (0, None);
        while let Some(portion) = reader.next().await? {
            let (mut updates, mut bodies) = (Vec::new(), Vec::new());
            for record in &portion.records {
                let (document, apart) = self.encode(record, &Fields::of(record));
                let mut which = rawdoc! {"_id": binary(record.key.0)};
                if self.text_index().is_err() {
                    // Words that are there already may be wanted again.
                    which.append(cstr!("q"), rawdoc! {"$exists": false});
                }
                updates.push(rawdoc! {"q": which, "u": {"$set": {"q": document.get_document("q")?.to_owned()}}});
                bodies.extend(apart);
            }
            let words = store.put_all(&[(BODY_TEXT, &bodies)]).await;
            for outcome in words.into_iter().chain(store.try_update_all(MESSAGES, &updates).await) {
                if let Outcome::Refused(cause) = outcome {
                    (refused, last_cause) = (refused + 1, Some(cause));
                }
            }
        }
        last_cause.map_or(Ok(()), |cause| {
            let message = format!("all but {refused} of the records are indexed; those were refused: {cause}");
            Err(Fault::new(Reason::Incomplete, message))
        })
    }

    async fn revise(&self, revision: &Revision) -> Result<bool, Fault> {
        match &revision.retention {
            Some(json) => self.apply(&Application::read(json, revision.accepted_at)?).await.map(|()| true),
            None => self.erase(revision).await,
        }
    }

    async fn only_sends(&self, endpoint: &str, deadline: Deadline) -> Result<bool, Unanswerable> {
        let messages = self.store.for_queries(MESSAGES);
        let any_with = async |field: &str| {
            let find = messages.find_one(doc! {field: name_hash(endpoint), "x": {"$gt": date(Ticks::now())}});
            let find = find.projection(doc! {"_id": 1}).hint(self.hint(list_index()));
            find.max_time(deadline.left()).await.map(|found| found.is_some())
        };
        Ok(!any_with(ENDPOINT).await? && any_with(SENDER).await?)
    }
}
