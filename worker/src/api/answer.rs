//! What all answers have in common.

use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{AppendHeaders, IntoResponse, Response},
};
use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::Serialize;
use uuid::Uuid;

use super::call::{Call, Paging};
use crate::monitor::Fault;

/// The level of ServiceControl's API that is spoken here.
pub const API_VERSION: &str = "6.19.0";
/// The primary reads each remote's count as a 32-bit number.
const LARGEST_TOTAL: u64 = 1_000_000_000;
/// Names the query parameters that had no effect.
pub const IGNORED: header::HeaderName = header::HeaderName::from_static("auditorium-ignored");
pub const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json; charset=utf-8")];

pub fn json(value: &impl Serialize) -> Response {
    with_json(value, |bytes| (JSON, bytes).into_response())
}

/// JSON with `Total-Count` and an `ETag` that changes whenever either does.
pub fn tagged_json(value: &impl Serialize, total: u64) -> Response {
    with_json(value, |json| (JSON, total_count(total), etag(&[&json, &total.to_le_bytes()]), json).into_response())
}

/// The `Link` headers of a paged list.
pub fn links(
    call: &Call,
    Paging { page, size }: Paging,
    total: u64,
) -> AppendHeaders<Vec<(header::HeaderName, String)>> {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'*');
    let segments = call.request.uri.path().split('/').filter(|segment| !segment.is_empty()).skip(1);
    let path: Vec<_> =
        segments.map(|it| percent_encode(&percent_decode_str(it).collect::<Vec<_>>(), ENCODED).to_string()).collect();
    let link = |(relation, page): (&str, usize)| {
        let others = call.parameters.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("page"));
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(others)
            .append_pair("page", &page.to_string())
            .finish();
        (header::LINK, format!("<{}?{query}>; rel=\"{relation}\"", path.join("/")))
    };
    let last = (total as usize).div_ceil(size);
    let before = (page > 1).then(|| [("first", 1), ("prev", page - 1)]);
    let after = (page < last).then(|| [("last", last), ("next", page + 1)]);
    AppendHeaders(before.into_iter().chain(after).flatten().filter(|_| total > 50 && page <= last).map(link).collect())
}

fn with_json(value: &impl Serialize, respond: impl FnOnce(Vec<u8>) -> Response) -> Response {
    serde_json::to_vec(value)
        .map_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(), respond)
}

/// The header that says what an answer misses, if it misses anything.
pub fn incomplete(gap: Option<Fault>) -> Option<[(&'static str, String); 1]> {
    gap.map(|gap| [("auditorium-incomplete", gap.message)])
}

pub fn total_count(total: u64) -> [(&'static str, u64); 1] {
    [("total-count", total.min(LARGEST_TOTAL))]
}

pub fn etag(parts: &[&[u8]]) -> [(header::HeaderName, String); 1] {
    etag_of(parts.iter().fold(Md5::new(), Md5::chain_update))
}

pub fn etag_of(hash: Md5) -> [(header::HeaderName, String); 1] {
    [(header::ETAG, format!("\"{}\"", Uuid::from_bytes(hash.finalize().into())))]
}

/// Adds the headers of every answer from a route, and turns what the client already has into a 304.
pub fn finish(mut response: Response, request: &HeaderMap) -> Response {
    let headers = response.headers_mut();
    headers.insert("x-particular-version", HeaderValue::from_static(API_VERSION));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("private, max-age=0"));
    headers.insert(header::VARY, HeaderValue::from_static("Accept"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));

    let known = request.get_all(header::IF_NONE_MATCH).iter().filter_map(|tags| tags.to_str().ok());
    let mut known = known.flat_map(|tags| tags.split(',')).map(|tag| tag.trim().trim_start_matches("W/"));
    if headers.get(header::ETAG).is_some_and(|etag| known.any(|tag| etag == tag)) {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        response.headers_mut().remove(header::CONTENT_LENGTH);
        *response.body_mut() = Body::empty();
    }
    response
}
