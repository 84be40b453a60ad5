//! The engine that lets MongoDB's own indexes answer. Without its text index, it is the engine `None`.

mod filter;
mod layout;
mod matches;

use std::{collections::BTreeMap, ops::RangeInclusive};

use async_trait::async_trait;
use auditorium_contract::choice::SearchEngine;
use futures::TryStreamExt;
use mongodb::{
    bson::{Document, RawBsonRef, RawDocumentBuf, doc, raw::cstr, rawdoc},
    options::Hint,
};

use self::{layout::*, matches::Matches};
use super::{
    Engine, Page, Query, SearchSettings, Unanswerable, name_hash,
    rereading::{Progress, Source},
    terms::Search,
    text,
};
use crate::{
    message::{fields::Fields, record::Record, time::Ticks},
    monitor::Fault,
    store::{
        Deadline, Index, Outcome, Store,
        collection::MESSAGES,
        document::{self, binary, date, number},
    },
};

/// Keeps what queries need in each document, under `q`.
pub struct DatabaseEngine {
    store: Store,
    settings: SearchSettings,
    source: Source,
}

/// Drops the indexes of this engine, which cost every write something even when another engine is in use.
pub(super) async fn drop_indexes(store: &Store) -> Result<(), Fault> {
    store.drop_indexes(MESSAGES, &[LIST_INDEX, ID_INDEX, TEXT_INDEX]).await
}

impl DatabaseEngine {
    /// Creates what the engine needs in the database.
    pub async fn open(store: Store, source: Source, settings: SearchSettings) -> Result<Self, Fault> {
        let engine = Self { store, settings, source };
        engine.store.ensure(MESSAGES, &[list_index(), id_index()]).await?;
        match engine.text_index() {
            Ok(options) => {
                engine.store.ensure(MESSAGES, &[text_index(options)]).await?;
                engine.store.ensure(BODY_TEXT, &[Index::expiry(), text_index(options)]).await?;
            }
            Err(reason) if settings.engine != SearchEngine::None => {
                tracing::warn!("only ids can be searched: {reason}")
            }
            Err(_) => {}
        }
        Ok(engine)
    }

    /// The text index's options, or why there is none.
    fn text_index(&self) -> Result<&Document, &'static str> {
        match self.settings.engine {
            SearchEngine::None => Err("SearchEngine is None"),
            _ => self.store.capabilities().text_index.as_ref().ok_or("this database has no text index"),
        }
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

    async fn search_text(&self, mut messages: Matches<'_>, search: &Search) -> Result<Page, Unanswerable> {
        messages.filter.extend(filter::by_text(search)?);
        messages.index = None;
        let bodies =
            Matches { collection: self.store.for_queries(BODY_TEXT), filter: messages.filter.clone(), ..messages };
        // Not the present mode but what is stored decides, as the mode may have changed.
        let any_apart = bodies.collection.find_one(Document::new()).max_time(messages.query.deadline.left()).await;
        Ok(if any_apart?.is_some() {
            self.count("two_phases");
            messages.page_with(&bodies).await?
        } else {
            self.count("one_phase");
            if self.store.capabilities().facet { messages.page_by_facet().await? } else { messages.page().await? }
        })
    }

    async fn search_ids(&self, mut messages: Matches<'_>, search: &Search, why: &str) -> Result<Page, Unanswerable> {
        let (filter, are_ids) = filter::by_id(search);
        messages.index = Some(ID_INDEX);
        let known = messages.collection.find_one(filter.clone()).max_time(messages.query.deadline.left());
        if !are_ids && known.await?.is_none() {
            let refusal =
                format!("{why}, so only message, conversation and saga ids are found, and no message has this id");
            return Err(Unanswerable::Unsupported(refusal));
        }
        self.count("ids");
        messages.filter.extend(filter);
        Ok(messages.page().await?)
    }

    fn count(&self, method: &str) {
        self.source.monitor.metrics.searches.with_label_values(&[method]).inc();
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
        let bodies: Vec<_> = bodies.into_iter().flatten().collect();
        let mut outcomes = self.store.put_all(&[(MESSAGES, &documents), (BODY_TEXT, &bodies)]).await;
        outcomes.truncate(records.len());
        outcomes
    }

    async fn find(&self, query: &Query) -> Result<Page, Unanswerable> {
        let matches = Matches {
            collection: self.store.for_queries(MESSAGES),
            filter: filter::without_search(query, Ticks::now()),
            index: Some(if query.conversation.is_some() { ID_INDEX } else { LIST_INDEX }),
            query,
        };
        match (&query.search, self.text_index()) {
            (None, _) => Ok(matches.page().await?),
            (Some(search), _) if search.terms.is_empty() => Ok(Page::default()),
            (Some(search), Ok(_)) => self.search_text(matches, search).await,
            (Some(search), Err(why)) => self.search_ids(matches, search, why).await,
        }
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
        let time = format!("${PROCESSED_AT}");
        let midnight = doc! {"$subtract": [&time, {"$mod": [&time, Ticks::PER_DAY]}]};
        let pipeline = [doc! {"$match": filter}, doc! {"$group": {"_id": midnight, "count": {"$sum": 1}}}];
        let messages = self.store.for_queries(MESSAGES);
        let groups = messages.aggregate(pipeline).hint(Hint::Name(LIST_INDEX.into())).max_time(deadline.left()).await?;
        let count = |group: RawDocumentBuf| (Ticks::new(number(&group, "_id")).day(), number(&group, "count") as u64);
        Ok(groups.with_type().map_ok(count).try_collect().await?)
    }

    async fn reindex(&self, progress: &Progress) -> Result<(), Fault> {
        let (store, mut reader) = (&self.source.store, self.source.all(progress));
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
            store.put_all(&[(BODY_TEXT, &bodies)]).await;
            store.update_all(MESSAGES, &updates).await;
        }
        Ok(())
    }

    async fn only_sends(&self, endpoint: &str, deadline: Deadline) -> Result<bool, Unanswerable> {
        let messages = self.store.for_queries(MESSAGES);
        let any_with = async |field: &str| {
            let find = messages.find_one(doc! {field: name_hash(endpoint), "x": {"$gt": date(Ticks::now())}});
            let find = find.projection(doc! {"_id": 1}).hint(Hint::Name(LIST_INDEX.into()));
            find.max_time(deadline.left()).await.map(|found| found.is_some())
        };
        Ok(!any_with(ENDPOINT).await? && any_with(SENDER).await?)
    }
}
