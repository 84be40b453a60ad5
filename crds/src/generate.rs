//! The files that are generated from the types.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{AuditInstance, AuditInstanceStatus, reference, values_schema};

const NOTICE: &str = "Generated from crds/src by `make generate`. Do not edit.";
const REFERENCE_PAGE: &str = "docs/resource.md";
/// The page above this line is written by hand.
const REFERENCE_MARKER: &str = "<!-- The rest of this page is generated from crds/src by `make generate`. -->";

/// Each generated file of this checkout, with what it should hold.
pub fn files() -> io::Result<Vec<(PathBuf, String)>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut definition = definition()?;
    let fields = reference::tables(&definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    let spec = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let values = |chart: &str, definitions| {
        let path = root.join(format!("charts/{chart}/values.schema.json"));
        values_schema::complete(&fs::read_to_string(&path)?, definitions).map(|schema| (path, schema))
    };
    let instance_values = values("audit-instance", values_schema::of_instance(spec))?;
    let operator_values = values("auditorium", values_schema::of_operator())?;
    let plain = yaml(&definition)?;

    // Deleting the CRD would delete every instance.
    definition["metadata"]["annotations"] =
        json!({"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Delete=false,Prune=false"});
    let kept = yaml(&definition)?;

    let page = fs::read_to_string(root.join(REFERENCE_PAGE))?;
    let (introduction, _) = page
        .split_once(REFERENCE_MARKER)
        .ok_or_else(|| io::Error::other(format!("{REFERENCE_PAGE} must have the line {REFERENCE_MARKER}")))?;

    Ok(vec![
        (root.join("crds/auditinstances.yaml"), format!("# {NOTICE}\n{plain}")),
        (
            root.join("charts/auditorium/templates/crd.yaml"),
            format!("{{{{- if .Values.crd.install }}}}\n# {NOTICE}\n{kept}{{{{- end }}}}\n"),
        ),
        (root.join(REFERENCE_PAGE), format!("{introduction}{REFERENCE_MARKER}\n{fields}")),
        instance_values,
        operator_values,
    ])
}

fn yaml(value: &Value) -> io::Result<String> {
    serde_yaml::to_string(value).map_err(io::Error::other)
}

fn definition() -> serde_json::Result<Value> {
    let mut definition = serde_json::to_value(AuditInstance::crd())?;
    // The API server drops an empty list, which a GitOps tool would then show as drift.
    if let Some(names) = definition["spec"]["names"].as_object_mut() {
        names.retain(|_, value| *value != json!([]));
    }
    let schema = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema["properties"]["status"]["default"] = serde_json::to_value(AuditInstanceStatus::default())?;
    schema["x-kubernetes-validations"] = json!([{
        "rule": "self.metadata.name.size() <= 63 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",
        "message": "the name is also the Service's, so it must start with a letter and have at most 63 lower-case \
                    letters, digits and dashes",
    }]);
    tidy(schema);
    Ok(definition)
}

/// Removes what is true of the Rust types but not of the resource.
fn tidy(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    // Without `nullable`, a key that is left empty counts as not set, and gets its default.
    schema.shift_remove("nullable");
    if schema.get("format") == Some(&json!("uint32")) {
        schema.insert("format".into(), json!("int64"));
        schema.insert("maximum".into(), json!(u32::MAX));
        // The field's own rule names its real minimum.
        schema.shift_remove("minimum");
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    if let Some(Value::Object(default)) = schema.get_mut("default") {
        default.retain(|_, value| !value.is_null());
    }
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(tidy),
            ("items" | "additionalProperties", inner) => tidy(inner),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generated_files_match_the_types() {
        for (path, expected) in files().unwrap() {
            let actual = fs::read_to_string(&path).unwrap_or_default();
            assert!(actual == expected, "{} is out of date: run `make generate`", path.display());
        }
    }

    #[test]
    fn only_the_transport_type_and_two_connection_strings_are_required() {
        let definition = definition().unwrap();
        let spec = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        assert_eq!(spec["required"], json!(["database", "transport"]));
        assert_eq!(spec["properties"]["transport"]["required"], json!(["type"]));
        assert_eq!(spec["properties"]["database"].get("required"), None);
        for part in ["transport", "database"] {
            let rule = &spec["properties"][part]["x-kubernetes-validations"][0]["rule"];
            assert_eq!(rule, "has(self.connectionString) != has(self.connectionStringSecretRef)");
        }
    }
}
