//! A worker's CPU and memory: the user's, with defaults for what they left out.

use std::collections::BTreeMap;

use auditorium_contract::value::InvalidValue;
use auditorium_crds::Resources;
use k8s_openapi::{api::core::v1::ResourceRequirements, apimachinery::pkg::api::resource::Quantity};

use super::{InvalidSpec, field::read};

/// Each resource with its request and limit. A CPU limit would only throttle.
const DEFAULTS: [(&str, &str, Option<&str>); 2] = [("cpu", "100m", None), ("memory", "128Mi", Some("256Mi"))];
const UNITS: [&str; 15] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "n", "u", "m", "k", "M", "G", "T", "P", "E"];

pub fn requirements(resources: &Resources) -> Result<ResourceRequirements, InvalidSpec> {
    let mut requests = quantities("requests", &resources.requests)?;
    let mut limits = quantities("limits", &resources.limits)?;
    for (name, request, limit) in DEFAULTS {
        // Half a default could put the request above the limit.
        if !requests.contains_key(name) && !limits.contains_key(name) {
            requests.insert(name.into(), Quantity(request.into()));
            limits.extend(limit.map(|limit| (name.into(), Quantity(limit.into()))));
        }
    }
    Ok(ResourceRequirements { requests: Some(requests), limits: Some(limits), claims: None })
}

fn quantities(
    field: &str,
    amounts: &BTreeMap<String, auditorium_crds::Quantity>,
) -> Result<BTreeMap<String, Quantity>, InvalidSpec> {
    amounts
        .iter()
        .map(|(name, amount)| Ok((name.clone(), read(&format!("resources.{field}.{name}"), &amount.0, quantity)?)))
        .collect()
}

fn quantity(text: &str) -> Result<Quantity, InvalidValue> {
    let text = text.trim();
    let is_plain = |number: &str| number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let number = UNITS.iter().find_map(|unit| text.strip_suffix(unit)).filter(|number| is_plain(number));
    match number.unwrap_or(text).parse::<f64>() {
        Ok(number) if number.is_finite() && number >= 0.0 => Ok(Quantity(text.into())),
        _ => Err("use a Kubernetes quantity, such as 500m, 2 or 256Mi".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::fixtures::plan;

    fn resources(given: Value) -> Value {
        serde_json::to_value(plan(json!({"resources": given})).unwrap().resources).unwrap()
    }

    #[test]
    fn a_resource_that_the_user_names_gets_no_defaults() {
        assert_eq!(
            resources(json!({"limits": {"cpu": 0.05}})),
            json!({"requests": {"memory": "128Mi"}, "limits": {"cpu": "0.05", "memory": "256Mi"}})
        );
        assert_eq!(
            resources(json!({"requests": {"memory": "1Gi"}})),
            json!({"requests": {"cpu": "100m", "memory": "1Gi"}, "limits": {}})
        );
    }

    #[test]
    fn what_is_no_quantity_is_refused() {
        for text in ["1GB", "lots", "-1", "Mi", "inf", "1e3Mi", ""] {
            let message = plan(json!({"resources": {"limits": {"memory": text}}})).unwrap_err().0;
            assert!(message.starts_with(&format!("spec.resources.limits.memory is \"{text}\"")), "{message}");
        }
    }
}
