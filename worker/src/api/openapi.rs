//! The API's description, made from the table of routes and the types that they answer with.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::{Value, json};

use super::{
    answer::API_VERSION,
    call::DEFAULT_PAGE_SIZE,
    handlers::{
        endpoints::AuditCount,
        erasures::{Erasure, ErasureAnswer, ErasureRequest},
        failed_imports::{Deleted, FailedImportDetails},
        lists::Message,
        query::{Facets, HistogramAnswer, MOST_VALUES, QueryPage, USUAL_VALUES},
        retention::{ApplicationAnswer, ApplicationRequest},
        sagas::SagaHistory,
    },
    limits::{LARGEST_PAGE, LONGEST_SEARCH},
    querying::FACETS,
    refusal::Problem,
    routes::{ROUTES, Route},
    security::Access,
    stored::Stored,
};
use crate::{
    message::{
        fields::Intent,
        time::{Ticks, TimeSpan},
    },
    pipeline::reimport::Tally,
    search::language::{Field, LONGEST_QUERY},
    store::failed_imports::Summary,
};

/// What a route takes and gives.
#[derive(Debug, Clone, Copy)]
pub(super) enum Shape {
    Facts,
    Nothing,
    Page,
    List,
    Search,
    Filtered,
    Body,
    Saga,
    Counts,
    FailedImports,
    FailedImport,
    Retry,
    Deletion,
    DeletionByAge,
    Query,
    Histogram,
    Facets,
    Export,
    Storage,
    Application,
    Erasures,
    NewErasure,
    Erasure,
    /// A whole screen of the page. Neither this nor the next is in the API.
    Screen,
    /// What a script puts into a screen.
    Part,
}

/// The OpenAPI 3.1 document.
pub fn document() -> Value {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.definitions_path = "/components/schemas".into();
    let (mut types, mut paths) = (settings.into_generator(), json!({}));
    for route in ROUTES {
        paths[route.template][route.method.as_str().to_lowercase()] = operation(route, &mut types);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Auditorium", "version": API_VERSION},
        "paths": paths,
        "components": {
            "schemas": types.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}},
        },
    })
}

fn operation(route: &Route, types: &mut SchemaGenerator) -> Value {
    let placeholders = route.template.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path =
        placeholders.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    let describe = if route.template.starts_with("/api/query") { query_parameter } else { parameter };
    let parameters: Vec<_> = in_path.chain(parameter_names(route.shape).split_whitespace().map(describe)).collect();
    let mut operation =
        json!({"summary": route.summary, "parameters": parameters, "responses": responses(route.shape, types)});
    if route.is_asked_by_the_primary() && matches!(route.shape, Shape::Body | Shape::Saga) {
        let (responses, text) = (&mut operation["responses"], json!({"schema": {"type": "string"}}));
        let headers = json!({"Auditorium-Error": text, "Auditorium-Error-Message": text});
        for status in ["401", "403"] {
            responses[status] = responses["4XX"].clone();
        }
        for status in ["4XX", "5XX"] {
            responses[status] = json!({"description": "A refusal, with an empty body", "headers": headers});
        }
    }
    if route.takes_body() {
        let mut read = SchemaSettings::draft2020_12().for_deserialize().into_generator();
        let is_erasure = matches!(route.shape, Shape::NewErasure);
        let schema = if is_erasure {
            ErasureRequest::json_schema(&mut read)
        } else {
            ApplicationRequest::json_schema(&mut read)
        };
        operation["requestBody"] = json!({"content": {"application/json": {"schema": schema}}});
    }
    if route.access > Access::Anonymous {
        // The empty alternative, because authentication may be off.
        operation["security"] = json!([{"token": []}, {}]);
    }
    operation
}

pub(super) fn parameter_names(shape: Shape) -> &'static str {
    match shape {
        Shape::Page => "page per_page sort direction",
        Shape::List => "page per_page sort direction include_system_messages",
        Shape::Search => "q page per_page sort direction",
        Shape::Filtered => "q page_size endpoint_name from to sort direction",
        Shape::FailedImports | Shape::Erasures => "page per_page",
        Shape::DeletionByAge => "older_than",
        Shape::Query => "q from to sort direction page_size after",
        Shape::Histogram => "q from to interval by duration",
        Shape::Facets => "q from to field limit",
        Shape::Export => "q from to format columns bodies",
        _ => "",
    }
}

fn parameter(name: &str) -> Value {
    let text = json!({"type": "string"});
    let (schema, description) = match name {
        "page" => (json!({"type": "integer", "default": 1}), "The page, from 1"),
        "per_page" => (json!({"type": "integer", "default": 50, "maximum": LARGEST_PAGE}), "Rows on a page"),
        "page_size" => (json!({"type": "integer", "default": 0, "maximum": LARGEST_PAGE}), "Rows from the top"),
        "sort" => (
            text,
            "time_sent (the default), processed_at, critical_time, processing_time, delivery_time, message_type, status, message_id or id",
        ),
        "direction" => (text, "asc; anything else is desc"),
        "include_system_messages" => {
            (json!({"type": "boolean", "default": false}), "Whether NServiceBus's own are listed")
        }
        "q" => (json!({"type": "string", "maxLength": LONGEST_SEARCH}), "Terms, of which one must match"),
        "endpoint_name" => (text, "The endpoint that processed the messages"),
        "from" | "to" => (json!({"type": "string", "format": "date-time"}), "An inclusive bound on time_sent"),
        _ => (json!({"type": "string", "examples": ["7d"]}), "A duration"),
    };
    json!({"name": name, "in": "query", "required": name == "older_than", "schema": schema, "description": description})
}

fn query_parameter(name: &str) -> Value {
    let (text, one_of) =
        (|example| json!({"type": "string", "examples": [example]}), |names: &[&str]| json!({"enum": names}));
    let (schema, description) = match name {
        "q" => (json!({"type": "string", "maxLength": LONGEST_QUERY}), "A query; an empty one matches everything"),
        "from" | "to" => (text("-15m"), "An inclusive bound on processed_at: ISO 8601, a time before now, or now"),
        "sort" => (text("processed_at"), "As for /api/messages, but the default is processed_at"),
        "direction" => (one_of(&["desc", "asc"]), "The default is desc"),
        "page_size" => {
            (json!({"type": "integer", "default": DEFAULT_PAGE_SIZE, "maximum": LARGEST_PAGE}), "Rows on a page")
        }
        "after" => (json!({"type": "string"}), "The next of the page before"),
        "interval" => (text("5m"), "The length of a bucket; it is chosen if absent"),
        "by" | "field" => {
            (one_of(&FACETS.map(|label| Field::Name(label).name())), "The field whose values are counted")
        }
        "duration" => {
            (one_of(&["processing_time", "critical_time", "delivery_time"]), "The duration whose percentiles are given")
        }
        "limit" => (json!({"type": "integer", "default": USUAL_VALUES, "maximum": MOST_VALUES}), "The most values"),
        "format" => (one_of(&["jsonl", "csv"]), "The default is jsonl"),
        "columns" => (text("processed_at,type,body.Total"), "What is written of each message, with commas between"),
        _ => (json!({"type": "boolean", "default": false}), "Whether bodies are written too"),
    };
    json!({"name": name, "in": "query", "required": name == "field", "schema": schema, "description": description})
}

fn responses(shape: Shape, types: &mut SchemaGenerator) -> Value {
    let described = |description: &str, schema: &Schema| json!({"description": description, "content": {"application/json": {"schema": schema}}});
    let schema = match shape {
        Shape::Query => types.subschema_for::<QueryPage>(),
        Shape::Histogram => types.subschema_for::<HistogramAnswer>(),
        Shape::Facets => types.subschema_for::<Facets>(),
        Shape::Facts | Shape::Body | Shape::Export | Shape::Screen | Shape::Part => json_schema!({"type": "object"}),
        Shape::Nothing => json_schema!({"type": "array", "maxItems": 0}),
        Shape::Page | Shape::List | Shape::Search | Shape::Filtered => types.subschema_for::<Vec<Message>>(),
        Shape::Saga => types.subschema_for::<SagaHistory>(),
        Shape::Counts => types.subschema_for::<Vec<AuditCount>>(),
        Shape::FailedImports => types.subschema_for::<Vec<Summary>>(),
        Shape::FailedImport => types.subschema_for::<FailedImportDetails>(),
        Shape::Storage => types.subschema_for::<Stored>(),
        Shape::Application => types.subschema_for::<ApplicationAnswer>(),
        Shape::Erasures => types.subschema_for::<Vec<Erasure>>(),
        Shape::NewErasure => types.subschema_for::<ErasureAnswer>(),
        Shape::Erasure => types.subschema_for::<Erasure>(),
        Shape::Retry => types.subschema_for::<Tally>(),
        Shape::Deletion | Shape::DeletionByAge => types.subschema_for::<Deleted>(),
    };
    let refusal = described("A refusal", &types.subschema_for::<Problem>());
    let mut responses = json!({"200": described("The answer", &schema), "4XX": refusal, "5XX": refusal});
    match shape {
        Shape::Body | Shape::Saga => responses["204"] = json!({"description": "There is none"}),
        Shape::Export => responses["200"]["content"] = json!({"application/x-ndjson": {}, "text/csv": {}}),
        Shape::Retry => responses["202"] = described("The retry goes on; this is its progress", &schema),
        Shape::Page
        | Shape::List
        | Shape::Search
        | Shape::Filtered
        | Shape::FailedImports
        | Shape::Erasures
        | Shape::Query => {
            responses["200"]["headers"] = json!({"Total-Count": {"required": true, "schema": {"type": "integer"}}});
            responses["304"] = json!({"description": "If-None-Match has the ETag"});
        }
        _ => {}
    }
    if let Shape::Body = shape {
        responses["200"]["content"] = json!({"*/*": {}});
    }
    responses
}

macro_rules! schemas {
    ($($kind:ty, $name:literal: $schema:tt;)+) => {
        $(impl JsonSchema for $kind {
            fn schema_name() -> Cow<'static, str> {
                $name.into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        })+
    };
}

schemas! {
    Ticks, "Instant": {"type": "string", "format": "date-time"};
    TimeSpan, "Duration": {"type": "string", "pattern": r"^-?(\d+\.)?\d\d:\d\d:\d\d(\.\d{7})?$"};
    Intent, "Intent": {"anyOf": [{"enum": Intent::NAMES}, {"type": "integer"}]};
}
