//! Pages and counts the documents that match a filter.

use std::cmp::Ordering;

use auditorium_split::Value;
use futures::TryStreamExt;
use mongodb::{
    Collection, Cursor,
    bson::{Document, RawBsonRef, RawDocument, RawDocumentBuf, doc},
    options::{CountOptions, FindOptions, Hint},
};

use super::layout::sort_field;
use crate::{
    message::ids::StorageKey,
    monitor::Fault,
    search::{Page, Position, Query, Sort},
    store::document,
};

/// The matches of a query in one collection.
pub struct Matches<'a> {
    pub collection: Collection<RawDocumentBuf>,
    pub filter: Document,
    /// The index that serves the filter. A text search takes no hint.
    pub hint: Option<Hint>,
    pub query: &'a Query,
}

impl Matches<'_> {
    /// In two commands, as every product can.
    pub async fn page(&self) -> Result<Page, Fault> {
        let (keys, total) = tokio::try_join!(self.keys(), self.count())?;
        Ok(Page { keys, total, gap: None })
    }

    /// In one command, so that a text search runs once.
    pub async fn page_by_facet(&self) -> Result<Page, Fault> {
        let Query { skip, limit, deadline, .. } = *self.query;
        let pipeline = [
            doc! {"$match": &self.filter},
            doc! {"$project": {sort_field(self.query.sort): 1}},
            doc! {"$facet": {
                "page": [{"$sort": self.order()}, {"$skip": skip as i64}, {"$limit": limit.max(1) as i64}],
                "total": [{"$count": "count"}],
            }},
        ];
        let answers = self.collection.aggregate(pipeline).max_time(deadline.left()).await?;
        let answer = answers.with_type::<RawDocumentBuf>().try_next().await?.unwrap_or_default();
        let documents =
            |name| Ok::<_, Fault>(answer.get_array(name)?.into_iter().flatten().filter_map(RawBsonRef::as_document));
        let total = documents("total")?.next().map_or(0, |total| document::number(total, "count")) as u64;
        Ok(Page {
            keys: documents("page")?.take(limit).map(document::key).collect::<Result<_, _>>()?,
            total,
            gap: None,
        })
    }

    /// The union with the matches in another collection: both are read in order and merged, holding only the page.
    pub async fn page_with(&self, other: &Self) -> Result<Page, Fault> {
        let (mut ours, mut theirs) = tokio::try_join!(self.sorted(0, None), other.sorted(0, None))?;
        let (mut our_next, mut their_next) =
            (self.next_position(&mut ours).await?, self.next_position(&mut theirs).await?);
        let mut page = Page::default();
        loop {
            let (order, key) = match (&our_next, &their_next) {
                (None, None) => return Ok(page),
                (Some(only), None) => (Ordering::Less, only.key),
                (None, Some(only)) => (Ordering::Greater, only.key),
                (Some(our), Some(their)) => {
                    let order = if self.query.ascending { our.cmp(their) } else { their.cmp(our) };
                    (order, if order.is_le() { our.key } else { their.key })
                }
            };
            if page.total >= self.query.skip as u64 && page.keys.len() < self.query.limit {
                page.keys.push(StorageKey(key));
            }
            page.total += 1;
            if order.is_le() {
                our_next = self.next_position(&mut ours).await?;
            }
            if order.is_ge() {
                their_next = self.next_position(&mut theirs).await?;
            }
        }
    }

    async fn keys(&self) -> Result<Vec<StorageKey>, Fault> {
        if self.query.limit == 0 {
            return Ok(Vec::new());
        }
        let found: Vec<_> = self.sorted(self.query.skip, Some(self.query.limit)).await?.try_collect().await?;
        found.iter().map(|found| document::key(found)).collect()
    }

    async fn count(&self) -> Result<u64, Fault> {
        if self.query.without_total {
            return Ok(0);
        }
        let options = CountOptions::builder().hint(self.hint.clone()).max_time(self.query.deadline.left()).build();
        Ok(self.collection.count_documents(self.filter.clone()).with_options(options).await?)
    }

    async fn sorted(&self, skip: usize, limit: Option<usize>) -> Result<Cursor<RawDocumentBuf>, Fault> {
        // Another order needs the documents, which a scan reads sooner than an index that passes most of them.
        let is_narrow = self.filter.keys().any(|field| !["x", super::layout::IS_SYSTEM].contains(&field.as_str()));
        let options = FindOptions::builder()
            .projection(doc! {sort_field(self.query.sort): 1})
            .sort(self.order())
            .skip(skip as u64)
            .limit(limit.map(|limit| limit as i64))
            .batch_size(10_000)
            .hint(self.hint.clone().filter(|_| is_narrow || self.query.sort == Sort::TimeSent))
            .max_time(self.query.deadline.left());
        Ok(self.collection.find(self.filter.clone()).with_options(options.build()).await?)
    }

    async fn next_position(&self, cursor: &mut Cursor<RawDocumentBuf>) -> Result<Option<Position>, Fault> {
        cursor.advance().await?.then(|| position(cursor.current())).transpose()
    }

    fn order(&self) -> Document {
        let direction = if self.query.ascending { 1 } else { -1 };
        doc! {sort_field(self.query.sort): direction, "_id": direction}
    }
}

/// The projection has left only the sort's field in `q`.
pub fn position(found: &RawDocument) -> Result<Position, Fault> {
    let value = match found.get_document("q")?.iter().flatten().next() {
        Some((_, RawBsonRef::String(text))) => Value::Text(text.as_bytes().into()),
        other => Value::Number(other.and_then(|(_, value)| value.as_i64()).unwrap_or(i64::MIN)),
    };
    Ok(Position { value, key: document::key(found)?.0 })
}
