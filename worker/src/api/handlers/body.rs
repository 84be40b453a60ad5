//! A message's body, byte for byte.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::IntoResponse,
};

use bytes::Bytes;

use super::{Answer, Call, Refusal, answer};
use crate::{
    api::records::{self, StoredRecord},
    message::{ids::StorageKey, record::Record},
    store::document,
};

/// Anyone who can send a message chooses the bytes and their type, so a browser must not run them as our page.
const INERT: HeaderValue = HeaderValue::from_static("sandbox; default-src 'none'; frame-ancestors 'none'");

pub async fn body(call: &Call) -> Answer {
    let Some(key) = call.path_value("id").and_then(StorageKey::parse) else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    match &whole_record(call, key).await? {
        Some(record @ Record { body: Some(body), .. }) => inert(body.clone(), record.content_type()),
        _ => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// A record with its body, wherever that is kept. The request has room for the body afterwards.
pub async fn whole_record(call: &Call, key: StorageKey) -> Result<Option<Record>, Refusal> {
    let storage = call.storage()?;
    if storage.is_erased(key, call.deadline).await? {
        return Ok(None);
    }
    let Some(StoredRecord(stored)) = records::read(call, &[key]).await?.pop() else { return Ok(None) };
    let (size, headers) = (document::decode(&stored)?.body_size as usize, stored.as_bytes().len());
    drop(stored);
    call.cover(size, size)?;
    let _reading = call.reserve_for_reading(2 * (size + headers)).await?;
    let Some(record) = records::with_body(call, key).await? else { return Ok(None) };
    Ok(Some(Record { body: storage.body(&record).await?, ..record }))
}

/// Answers with bytes and a content type that came in a message.
pub fn inert(body: Bytes, stored_type: &str) -> Answer {
    let headers = [(header::CONTENT_TYPE, content_type(stored_type)), (header::CONTENT_SECURITY_POLICY, INERT)];
    Ok((headers, answer::etag(&[&body]), body).into_response())
}

/// The stored type, unless it cannot be a header that every client takes.
fn content_type(stored: &str) -> HeaderValue {
    let is_plain = (1..=256).contains(&stored.trim().len()) && stored.is_ascii();
    let value = HeaderValue::from_str(stored.trim()).ok().filter(|_| is_plain);
    value.unwrap_or(HeaderValue::from_static("application/octet-stream"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_content_type_cannot_add_a_header() {
        assert_eq!(content_type("text/xml; charset=utf-16"), "text/xml; charset=utf-16");
        for hostile in ["text/plain\r\nSet-Cookie: a=b", "", "tëxt/plain"] {
            assert_eq!(content_type(hostile), "application/octet-stream");
        }
    }
}
