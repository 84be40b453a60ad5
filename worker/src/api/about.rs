//! The routes that describe the instance.

use axum::{http::header, response::Response};
use serde_json::json;

use super::{answer, call::Call, refusal::Refusal};

pub async fn root(call: &Call) -> Result<Response, Refusal> {
    let host = call.request.headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost");
    let base = format!("http://{host}/api/");
    let paging = "{?page,per_page,direction,sort}";
    let settings = &call.api.settings.api;
    Ok(answer::json(&json!({
        "description": settings.description,
        "known_endpoints_url": "/endpoints/known",
        "endpoints_message_search_url": format!("{base}endpoints/{{name}}/messages/search/{{keyword}}/{paging}"),
        "endpoints_messages_url": format!("{base}endpoints/{{name}}/messages/{paging}"),
        "audit_count_url": format!("{base}endpoints/{{name}}/audit-count"),
        "configuration": format!("{base}configuration"),
        "message_search_url": format!("{base}messages/search/{{keyword}}/{paging}"),
        "name": settings.name,
    })))
}
