//! The routes that describe the instance.

use axum::{http::header, response::Response};
use serde_json::json;

use super::{answer, call::Call, refusal::Refusal};
use crate::{message::time::TimeSpan, monitor::Component};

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

/// The primary polls this, so it answers whatever the state of the database. The misspelling is the reference's.
pub async fn configuration(call: &Call) -> Result<Response, Refusal> {
    let (settings, storage) = (&call.api.settings, call.api.storage.get());
    let logging = json!({"log_path": "stdout", "logging_level": settings.log_level.to_string().to_lowercase()});
    Ok(answer::json(&json!({
        "host": {"instance_name": settings.instance_name, "logging": logging},
        "data_retention": {"audit_retention_period": TimeSpan::from(settings.keeping.retention)},
        "performance_tunning": {"max_body_size_to_store": settings.keeping.max_body_size.min(i32::MAX as usize)},
        "transport": {
            "transport_type": settings.queues.transport_type.to_string(),
            "audit_log_queue": format!("{}.log", settings.queues.audit),
            "audit_queue": settings.queues.audit,
            "forward_audit_messages": false,
        },
        "persistence": {"persistence_type": "MongoDB"},
        "plugins": {},
        "auditorium": {
            "version": crate::VERSION,
            "database_product": storage.map_or("NotConnected".into(), |it| it.store.server.product.to_string()),
            "body_storage": settings.keeping.bodies.to_string(),
            "search_engine": storage.map_or(settings.search.engine, |it| it.engine.writes_as()).to_string(),
            "search_is_complete": call.api.monitor.trouble(Component::Search).is_none(),
        },
    })))
}
