//! Every match of a query, as one stream.
//!
//! An export that is cut off cannot pass for a whole one. The answer then lacks its last chunk, which every HTTP client
//! reports. And as the end of each line is sent only with the start of the next, a saved file ends inside a line.

mod format;
mod reader;

use std::sync::Arc;

use auditorium_contract::choice::SearchEngine;
use axum::{Extension, body::Body, http::header, response::IntoResponse};
use futures::stream;

use self::{
    format::Format,
    reader::{Reader, STEP_BYTES},
};
use super::{
    Selection,
    columns::{self, Column},
};
use crate::{
    api::{
        call::Call,
        connections::{Connection, Handling},
        handlers::Answer,
        refusal::Refusal,
        sending::{Holds, PART},
    },
    message::{record::Record, time::Ticks},
    search::{Query, Sort},
};

const CSV_COLUMNS: &str = "processed_at,time_sent,message_type,message_id,conversation_id,sender,endpoint,host,intent,\
    status,critical_time,processing_time,delivery_time,body_size";
/// The `"` and the line break of CSV, or a little more than the `}` and the line break of JSON.
const LINE_END: usize = 3;

pub async fn export(call: &Call) -> Answer {
    let (query, format) = (Selection::of(call)?.query, format(call)?);
    // The other engines have an index only in the order of sending.
    let is_own = call.storage()?.engine.writes_as() == SearchEngine::Worker;
    let query = Query { sort: if is_own { Sort::ProcessedAt } else { Sort::TimeSent }, ..query };
    call.cover(STEP_BYTES, STEP_BYTES)?;
    // The first step comes before the answer starts, so that it can still be a refusal.
    let mut reader = Reader::new(call, query, format.needs_bodies());
    let records = reader.step().await?.unwrap_or_default().into_iter();

    let [content_type, extension] = format.names();
    let name = format!("attachment; filename=\"audit-{}.{extension}\"", Ticks::now().civil().strftime("%Y%m%d-%H%M%S"));
    let headers = [(header::CONTENT_TYPE, content_type.to_owned()), (header::CONTENT_DISPOSITION, name)];
    let connection = call.request.extensions.get().cloned();
    let export = Export { unsent: format.start()?, format, reader, records, connection };
    let parts = stream::try_unfold(Some(export), |export| async move {
        let Some(export) = export else { return Ok(None) };
        export.next_part().await.map(Some).inspect_err(|refusal| tracing::warn!("an export was cut off: {refusal}"))
    });
    Ok((headers, Extension(Holds(STEP_BYTES)), Body::from_stream(parts)).into_response())
}

fn format(call: &Call) -> Result<Format, Refusal> {
    let is_csv = call.read("format", "jsonl or csv", |text| match &*text.to_lowercase() {
        "csv" => Some(true),
        "jsonl" | "ndjson" => Some(false),
        _ => None,
    })?;
    let (with_bodies, body) = (call.flag("bodies")?, Column::parse("body")?);
    if is_csv != Some(true) {
        let asked = columns::requested(call, "")?;
        // As a column, it would be only the start, and only of a text.
        let with_bodies = with_bodies || asked.iter().any(|column| column.kind == body.kind);
        let columns =
            (!asked.is_empty()).then(|| asked.into_iter().filter(|column| column.kind != body.kind).collect());
        return Ok(Format::Jsonl { columns, with_bodies });
    }
    let mut columns = columns::requested(call, CSV_COLUMNS)?;
    if with_bodies && columns.iter().all(|column| column.kind != body.kind) {
        columns.push(body);
    }
    Ok(Format::Csv { columns })
}

struct Export {
    format: Format,
    reader: Reader,
    records: std::vec::IntoIter<Record>,
    unsent: Vec<u8>,
    connection: Option<Arc<Connection>>,
}

impl Export {
    /// Also gives itself back, unless that is the last part.
    async fn next_part(mut self) -> Result<(Vec<u8>, Option<Self>), Refusal> {
        while self.unsent.len() < PART {
            if let Some(record) = self.records.next() {
                self.format.write(&record, &mut self.unsent)?;
                continue;
            }
            if self.unsent.len() > LINE_END {
                break;
            }
            // However long the next match takes to find, it is not the client who is idle.
            let _handling = self.connection.clone().map(Handling::begin);
            self.records = Vec::new().into_iter();
            match self.reader.patient_step().await? {
                Some(records) => self.records = records.into_iter(),
                None => return Ok((self.unsent, None)),
            }
        }
        // A client that reads fast would otherwise keep the thread from ingestion.
        tokio::task::yield_now().await;
        let end = self.unsent.split_off(self.unsent.len() - LINE_END);
        Ok((std::mem::replace(&mut self.unsent, end), Some(self)))
    }
}
