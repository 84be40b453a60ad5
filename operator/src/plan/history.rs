//! The fields that say which history is kept, and which is brought over, as settings.

use auditorium_contract::{
    choice::SearchEngine,
    retention::{read_rules, show_rules},
    setting::*,
    value::{InvalidValue, api_url, clean, storage_size},
};
use auditorium_crds::{AuditInstanceSpec, Import};

use super::{Environment, field::*};
use crate::instance::InvalidSpec;

pub fn set_history(env: &mut Environment, spec: &AuditInstanceSpec) -> Result<(), InvalidSpec> {
    let rules = serde_json::json!(spec.retention_rules.as_deref().unwrap_or_default()).to_string();
    let rules =
        read_rules(&rules, &RETENTION_RANGE).map_err(|cause| InvalidSpec(format!("spec.retentionRules: {cause}")))?;
    env.set_optional(RETENTION_RULES, (!rules.is_empty()).then(|| show_rules(&rules)));
    let cap = |text: &str| match (storage_size(text, LEAST_STORAGE_SIZE)?, spec.search.engine.parse()) {
        (_, Ok(engine @ (SearchEngine::Database | SearchEngine::None))) => {
            Err(InvalidValue(format!("a cap deletes segments, and the search engine {engine} makes none; use Worker")))
        }
        _ if spec.storage_format == Some(1) => Err("a cap deletes segments; set storageFormat to 2".into()),
        (bytes, _) => Ok(format!("{bytes}B")),
    };
    env.set_optional(MAX_STORAGE_SIZE, read_optional("maxStorageSize", spec.max_storage_size.as_ref(), cap)?);
    spec.import.clone().map_or(Ok(()), |import| set_import(env, import))
}

fn set_import(env: &mut Environment, import: Import) -> Result<(), InvalidSpec> {
    let repeat = repeat_of(&import);
    // Without its value, which may have a token in it.
    env.set(IMPORT_URL, api_url(&import.url).map_err(|cause| InvalidSpec(format!("spec.import.url: {cause}")))?);
    env.set_file(IMPORT_AUTHORIZATION_FILE, import.authorization_secret_ref);
    env.set_file(IMPORT_CA_FILE, import.ca_secret_ref);
    env.set_optional(IMPORT_MAX_REQUESTS_PER_SECOND, import.max_requests_per_second);
    env.set_optional(IMPORT_REPEAT, repeat);
    Ok(())
}

fn repeat_of(import: &Import) -> Option<String> {
    Some(clean(&import.repeat.as_ref()?.to_string()).to_owned()).filter(|text| !text.is_empty())
}

/// The id under which workers with this spec report their import.
pub fn import_id(spec: &AuditInstanceSpec) -> Option<u64> {
    let import = spec.import.as_ref()?;
    Some(auditorium_contract::import::id(&api_url(&import.url).ok()?, &repeat_of(import).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::fixtures::plan;

    #[test]
    fn spellings_of_rules_a_cap_and_an_address_give_one_environment() {
        let variables = |name, retention, cap, url| {
            let rules = json!([{"messageType": name, "retention": retention}]);
            plan(json!({"retentionRules": rules, "maxStorageSize": cap, "import": {"url": url}}))
                .unwrap()
                .environment
                .variables
        };
        let clean = variables("Paid", json!("1y"), "2Gi", "http://old:44444");
        assert_eq!(variables(" paid\n", json!(365), "2048 MiB", "http://old:44444/api/"), clean);
        let values: Vec<_> = clean.iter().filter_map(|variable| variable.value.as_deref()).collect();
        for value in [r#"[{"messageType":"paid","retention":"365d"}]"#, "2147483648B", "http://old:44444/api"] {
            assert!(values.contains(&value), "{value}");
        }
    }

    #[test]
    fn what_cannot_be_right_is_refused_by_its_field() {
        let hidden =
            json!([{"messageType": "Shop.*", "retention": "1h"}, {"messageType": "Shop.Paid", "retention": "7y"}]);
        for (changes, cause) in [
            (json!({"retentionRules": hidden}), "spec.retentionRules: rule 2 cannot be right: rule 1 matches all"),
            (json!({"maxStorageSize": 500}), "spec.maxStorageSize is \"500\": use a size with a unit"),
            (json!({"maxStorageSize": "5Gi", "search": {"engine": "none"}}), "the search engine None"),
            (json!({"maxStorageSize": "5Gi", "storageFormat": 1}), "set storageFormat to 2"),
            (json!({"import": {"url": "old:44444"}}), "spec.import.url: use a URL"),
        ] {
            let refusal = plan(changes).unwrap_err().0;
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
