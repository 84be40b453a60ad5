//! Writes the schema as Markdown tables.

use serde_json::Value;

/// One table for `spec` and one for `status`.
pub fn tables(schema: &Value) -> String {
    let mut page = String::new();
    for section in ["spec", "status"] {
        page += &format!("\n## Fields of `{section}`\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n");
        add_rows(&mut page, "", &schema["properties"][section]);
    }
    page
}

fn add_rows(page: &mut String, prefix: &str, object: &Value) {
    for (name, field) in object["properties"].as_object().into_iter().flatten() {
        let required = object["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name));
        let default = match &field["default"] {
            _ if required => "required".to_owned(),
            Value::Null | Value::Object(_) => String::new(),
            Value::String(text) => format!("`{text}`"),
            other => format!("`{other}`"),
        };
        let kind = field["type"].as_str().unwrap_or("integer or string");
        let meaning = field["description"].as_str().unwrap_or_default().replace('|', "\\|");
        *page += &format!("| `{prefix}{name}` | {kind} | {default} | {meaning} |\n");
        add_rows(page, &format!("{prefix}{name}."), field);
    }
}
