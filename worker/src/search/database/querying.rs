//! Answers queries from the documents.

use std::collections::{BTreeMap, HashMap};

use auditorium_split::Value;
use futures::TryStreamExt;
use mongodb::bson::{Bson, Document, RawDocumentBuf, doc};

use super::{
    DatabaseEngine,
    expression::{Translation, translate, unsupported},
    filter,
    layout::*,
    matches::{Matches, position},
};
use crate::{
    message::time::Ticks,
    search::{Aggregation, Bucket, Counted, Page, Position, Positions, Query, Unanswerable, terms::Search},
    store::{
        collection::MESSAGES,
        document::{binary, number},
    },
};

impl DatabaseEngine {
    pub(super) async fn find_page(&self, query: &Query) -> Result<Page, Unanswerable> {
        let (matches, search) = self.matches(query).await?;
        match (search, self.text_index()) {
            (None, _) => Ok(matches.page().await?),
            (Some(search), _) if search.terms.is_empty() => Ok(Page::default()),
            (Some(search), Ok(_)) => self.search_text(matches, &search).await,
            (Some(search), Err(why)) => self.search_ids(matches, &search, why).await,
        }
    }

    pub(super) async fn find_positions(&self, query: &Query) -> Result<Positions, Unanswerable> {
        let Page { keys, mut total, gap } = self.find_page(query).await?;
        if query.after.is_some() && !query.without_total {
            total = self.find_page(&Query { after: None, limit: 0, ..query.clone() }).await?.total;
        }
        let (messages, ids) = (self.store.for_queries(MESSAGES), Vec::from_iter(keys.iter().map(|key| binary(key.0))));
        let find = messages.find(doc! {"_id": {"$in": ids}}).projection(doc! {sort_field(query.sort): 1});
        let found: Vec<_> = find.max_time(query.deadline.left()).await?.try_collect().await?;
        let found = found.iter().map(|it| position(it).map(|position| (position.key, position)));
        let mut by_key = found.collect::<Result<HashMap<_, _>, _>>()?;
        Ok(Positions { page: keys.iter().filter_map(|key| by_key.remove(&key.0)).collect(), total, gap })
    }

    pub(super) async fn count_by_period(&self, query: &Query, wanted: &Aggregation) -> Result<Counted, Unanswerable> {
        let width = match wanted {
            Aggregation { duration: Some(_), .. } => return Err(unsupported("a percentile")),
            Aggregation { labels, .. } if !labels.is_empty() => return Err(unsupported("counting by a field")),
            Aggregation { width, .. } => width.unwrap_or(i64::MAX),
        };
        let (Matches { collection, mut filter, .. }, search) = self.matches(query).await?;
        if let Some(search) = search {
            self.check_words_are_together(query, "a histogram of a word").await?;
            filter.extend(filter::by_text(&search)?);
        }
        // `$divide` rounds large integers, so it is given only the time since the first bucket.
        let first = query.processed.as_ref().map_or(0, |range| range.start().count() / width);
        let since_first = doc! {"$subtract": [format!("${PROCESSED_AT}"), first * width]};
        let group = doc! {"_id": {"$floor": {"$divide": [since_first, width]}}, "count": {"$sum": 1}};
        let groups = collection.aggregate([doc! {"$match": filter}, doc! {"$group": group}]);
        let bucket = |group: RawDocumentBuf| {
            (first + number(&group, "_id"), Bucket { count: number(&group, "count") as u64, ..Bucket::default() })
        };
        let groups = groups.max_time(query.deadline.left()).await?.with_type().map_ok(bucket);
        Ok(Counted { buckets: groups.try_collect::<BTreeMap<_, _>>().await?, gap: None })
    }

    /// All but the words that the text index is to find.
    async fn matches<'a>(&self, query: &'a Query) -> Result<(Matches<'a>, Option<Search>), Unanswerable> {
        let Translation { search, filter: own, has_words, has_id } =
            query.expression.as_deref().map(translate).transpose()?.unwrap_or_default();
        if has_words {
            self.check_words_are_together(query, "a word that is combined by AND or NOT").await?;
        }
        let mut filter = filter::without_search(query, Ticks::now());
        filter.extend(own);
        filter.extend(query.after.as_ref().map(|after| following(query, after)).unwrap_or_default());
        let index = if query.conversation.is_some() || has_id { id_index() } else { list_index() };
        let matches =
            Matches { collection: self.store.for_queries(MESSAGES), filter, hint: Some(self.hint(index)), query };
        Ok((matches, search.or_else(|| query.search.clone())))
    }

    async fn check_words_are_together(&self, query: &Query, what: &str) -> Result<(), Unanswerable> {
        match self.text_index() {
            Err(why) => {
                Err(Unanswerable::Unsupported(format!("{why}, so {what} cannot be answered; use SearchEngine=Worker")))
            }
            Ok(_) if self.has_words_apart(query).await? => {
                Err(unsupported(&format!("with bodies in Blob storage or S3, {what}")))
            }
            Ok(_) => Ok(()),
        }
    }

    /// Not the present mode but what is stored decides, as the mode may have changed.
    async fn has_words_apart(&self, query: &Query) -> Result<bool, Unanswerable> {
        Ok(self.store.for_queries(BODY_TEXT).find_one(Document::new()).max_time(query.deadline.left()).await?.is_some())
    }

    async fn search_text(&self, mut messages: Matches<'_>, search: &Search) -> Result<Page, Unanswerable> {
        messages.filter.extend(filter::by_text(search)?);
        messages.hint = None;
        let bodies = Matches {
            collection: self.store.for_queries(BODY_TEXT),
            filter: messages.filter.clone(),
            hint: None,
            ..messages
        };
        Ok(if self.has_words_apart(messages.query).await? {
            self.count("two_phases");
            messages.page_with(&bodies).await?
        } else {
            self.count("one_phase");
            if self.store.server.pages_by_facet() { messages.page_by_facet().await? } else { messages.page().await? }
        })
    }

    async fn search_ids(&self, mut messages: Matches<'_>, search: &Search, why: &str) -> Result<Page, Unanswerable> {
        let (filter, are_ids) = filter::by_id(search);
        messages.hint = Some(self.hint(id_index()));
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

/// The documents that come after a position.
fn following(query: &Query, Position { value, key }: &Position) -> Document {
    let (field, beyond) = (sort_field(query.sort), if query.ascending { "$gt" } else { "$lt" });
    let value = match value {
        Value::Number(number) => Bson::from(number),
        Value::Text(text) => String::from_utf8_lossy(text).as_ref().into(),
    };
    doc! {"$or": [{field: {beyond: &value}}, {field: &value, "_id": {beyond: binary(*key)}}]}
}
