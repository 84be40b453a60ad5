//! The engine that lets MongoDB's own indexes answer.

use async_trait::async_trait;
use futures::TryStreamExt;
use mongodb::bson::{RawBsonRef, RawDocumentBuf, doc, raw::cstr, rawdoc};

use super::{Engine, NO_TIME, Page, Query, Sort, sortable};
use crate::{
    message::{
        fields::{Fields, Status},
        record::Record,
        time::Ticks,
    },
    monitor::Fault,
    store::{
        Index, Outcome, Store,
        collection::MESSAGES,
        document::{self, EXPIRES_AT, date},
    },
};

/// Keeps what queries need in each document, under `q`.
pub struct DatabaseEngine(pub Store);

#[async_trait]
impl Engine for DatabaseEngine {
    async fn set_up(&self) -> Result<(), Fault> {
        self.0.ensure(MESSAGES, &[Index::new("time_sent", doc! {"q.s": 1, "_id": 1})]).await
    }

    async fn write(&self, records: &[(&Record, Fields<'_>)]) -> Vec<Outcome> {
        let encode = |(record, fields): &(&Record, Fields)| {
            document::encode(record, cstr!("q"), RawBsonRef::Document(&query_fields(fields)))
        };
        self.0.put_records(&records.iter().map(encode).collect::<Vec<_>>()).await
    }

    async fn find(&self, query: &Query) -> Result<Page, Fault> {
        let mut filter = doc! {EXPIRES_AT.as_str(): {"$gt": date(Ticks::now())}};
        if query.without_system_messages {
            filter.insert("q.y", false);
        }
        let messages = self.0.raw(MESSAGES);
        let direction = if query.ascending { 1 } else { -1 };
        let found = messages
            .find(filter.clone())
            .projection(doc! {"_id": 1})
            .sort(doc! {sort_field(query.sort): direction, "_id": direction})
            .skip(query.skip as u64)
            .limit(query.limit as i64)
            .max_time(query.time_limit);
        let documents: Vec<_> = found.await?.try_collect().await?;
        let keys = documents.iter().map(|found| document::key(found)).collect::<Result<_, _>>()?;
        Ok(Page { keys, total: messages.count_documents(filter).max_time(query.time_limit).await? })
    }
}

fn query_fields(fields: &Fields) -> RawDocumentBuf {
    rawdoc! {
        "s": fields.time_sent.map_or(NO_TIME, Ticks::count),
        "p": fields.processed_at.count(),
        "c": fields.critical_time.0,
        "w": fields.processing_time.0,
        "d": fields.delivery_time.0,
        "t": sortable(fields.message_type.unwrap_or("")),
        "m": sortable(&fields.message_id),
        "r": fields.status == Status::ResolvedSuccessfully,
        "y": fields.is_system_message,
    }
}

fn sort_field(sort: Sort) -> &'static str {
    match sort {
        Sort::TimeSent => "q.s",
        Sort::ProcessedAt => "q.p",
        Sort::CriticalTime => "q.c",
        Sort::ProcessingTime => "q.w",
        Sort::DeliveryTime => "q.d",
        Sort::MessageType => "q.t",
        Sort::MessageId => "q.m",
        Sort::Status => "q.r",
    }
}
