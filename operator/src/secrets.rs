//! Finds out whether the Secrets that workers need are there, and have changed. Their values are neither kept nor shown.

use std::collections::BTreeSet;

use base64::prelude::*;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use sha2::{Digest, Sha256};

use crate::{
    apply::api_error,
    health::{Health, HealthReason},
    plan::{
        Plan,
        template_secrets::{TemplateSecret, template_secrets},
    },
    queues::QueueId,
};

/// What is kept of an instance's Secrets.
#[derive(Debug, Clone)]
pub struct Digests {
    /// A word that changes with any value that the pods are given.
    pub values: String,
    pub queue: Option<QueueId>,
}

/// Fails with everything that is missing.
pub async fn digest(client: &Client, namespace: &str, plan: &Plan) -> Result<Digests, Health> {
    let api: Api<Secret> = Api::namespaced(client.clone(), namespace);
    let (needed, from_template) = (&plan.environment.secret_keys, template_secrets(plan.pod_template.as_ref()));
    let names: BTreeSet<&str> =
        needed.iter().map(|it| &*it.name).chain(from_template.iter().map(|it| &*it.name)).collect();
    let (mut problems, mut digest) = (Vec::new(), Sha256::new());
    let mut queue = plan.queue.as_ref().and_then(|queue| queue.id(namespace, queue.plain_connection_string.as_ref()?));
    for name in names {
        let secret = api.get_opt(name).await.map_err(|error| api_error("read", "Secret", name, &error))?;
        let keys: Vec<_> = needed.iter().filter(|secret| secret.name == name).map(|secret| &*secret.key).collect();
        if !keys.is_empty() {
            problems.extend(problem(name, secret.as_ref(), keys.iter().copied()));
            secret.iter().for_each(|secret| hash_values(&mut digest, secret, keys.iter().copied()));
        }
        for used in from_template.iter().filter(|it| it.name == name) {
            problems.extend(hash_template_secret(&mut digest, used, secret.as_ref()).err());
        }
        if let Some(drained) = plan.queue.as_ref().filter(|queue| queue.connection_string.name == name) {
            let value = secret.as_ref().and_then(|secret| secret.data.as_ref()?.get(&drained.connection_string.key));
            queue = value.and_then(|value| drained.id(namespace, &String::from_utf8_lossy(&value.0)));
        }
    }
    problems.dedup();
    match problems.is_empty() {
        true => Ok(Digests { values: BASE64_URL_SAFE_NO_PAD.encode(digest.finalize()), queue }),
        false => Err(HealthReason::WaitingForSecret.because(problems.join(". "))),
    }
}

/// Fails where Kubernetes would not start the pod. Unlike a connection string, such a value may be empty.
fn hash_template_secret(digest: &mut Sha256, used: &TemplateSecret, secret: Option<&Secret>) -> Result<(), String> {
    let lack = |what: &str| match used.is_optional {
        true => Ok(()),
        false => Err(format!("Secret \"{}\", which spec.podTemplate names, {what}", used.name)),
    };
    let Some(secret) = secret else { return lack("does not exist: create it in this namespace") };
    let all: Vec<&String> = secret.data.iter().flat_map(|data| data.keys()).collect();
    let keys = all.iter().filter(|key| used.keys.as_ref().is_none_or(|keys| keys.contains(key)));
    // With every key in use, the keys' names are those of variables or files.
    keys.clone().for_each(|key| digest.update(key.as_bytes()));
    hash_values(digest, secret, keys.map(|key| key.as_str()));
    let missing = used.keys.iter().flatten().find(|key| !all.contains(key));
    missing.map_or(Ok(()), |key| lack(&format!("has no key \"{key}\": add it, or correct the reference")))
}

/// The Secret's uid is the salt: whoever may read only the Deployment cannot test guesses against the digest.
fn hash_values<'a>(digest: &mut Sha256, secret: &Secret, keys: impl Iterator<Item = &'a str>) {
    digest.update(secret.metadata.uid.as_deref().unwrap_or_default());
    keys.filter_map(|key| secret.data.as_ref()?.get(key)).for_each(|value| digest.update(Sha256::digest(&value.0)));
}

fn problem<'a>(name: &str, secret: Option<&Secret>, keys: impl Iterator<Item = &'a str>) -> Option<String> {
    let has_value = |key: &str| {
        secret.and_then(|secret| secret.data.as_ref()?.get(key)).is_some_and(|value| !value.0.trim_ascii().is_empty())
    };
    let missing = keys.filter(|key| !has_value(key)).map(|key| format!("\"{key}\"")).collect::<Vec<_>>().join(" and ");
    match secret {
        None => Some(format!("Secret \"{name}\" does not exist: create it in this namespace, with {missing}")),
        Some(_) if missing.is_empty() => None,
        Some(_) => Some(format!("Secret \"{name}\" has no value for {missing}: add it, or correct the reference")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_digest_follows_the_keys_in_use_and_differs_between_secrets() {
        let digest = |uid: &str, used: &str, other: &str| {
            let (secret, mut digest) =
                (json!({"metadata": {"uid": uid}, "data": {"used": used, "other": other}}), Sha256::new());
            hash_values(&mut digest, &serde_json::from_value(secret).unwrap(), ["used"].into_iter());
            digest.finalize()
        };
        assert_eq!(digest("1", "YQ==", "YQ=="), digest("1", "YQ==", "Yg=="));
        assert_ne!(digest("1", "YQ==", "YQ=="), digest("1", "Yg==", "YQ=="));
        assert_ne!(digest("1", "YQ==", "YQ=="), digest("2", "YQ==", "YQ=="));
    }

    #[test]
    fn a_secret_of_the_pod_template_counts_with_the_keys_that_reach_the_pod() {
        let digest = |key: Option<&str>, is_optional, data: Option<serde_json::Value>| {
            let used = TemplateSecret { name: "more".into(), keys: key.map(|key| vec![key.into()]), is_optional };
            let secret = data.map(|data| serde_json::from_value(json!({"data": data})).unwrap());
            let mut digest = Sha256::new();
            hash_template_secret(&mut digest, &used, secret.as_ref()).map(|()| digest.finalize())
        };
        let of = |key, data| digest(key, false, Some(data)).unwrap();
        assert_eq!(of(Some("a"), json!({"a": "", "b": "YQ=="})), of(Some("a"), json!({"a": "", "b": "Yg=="})));
        assert_ne!(of(Some("a"), json!({"a": "YQ=="})), of(Some("a"), json!({"a": "Yg=="})));
        assert_ne!(of(None, json!({"a": "", "b": "YQ=="})), of(None, json!({"a": "", "b": "Yg=="})));
        assert_ne!(of(None, json!({"a": "YQ=="})), of(None, json!({"b": "YQ=="})));
        assert_ne!(digest(None, true, None).unwrap(), of(None, json!({"a": ""})));
        assert!(digest(None, false, None).unwrap_err().contains("does not exist"));
        assert!(digest(Some("a"), false, Some(json!({}))).unwrap_err().contains("has no key \"a\""));
    }

    #[test]
    fn what_is_missing_or_empty_is_named() {
        let secret: Secret = serde_json::from_value(json!({"data": {"full": "c2VjcmV0", "blank": "Cg=="}})).unwrap();
        let problem = |secret, keys: &[&'static str]| problem("audit", secret, keys.iter().copied());
        assert_eq!(problem(Some(&secret), &["full"]), None);
        let lacking = problem(Some(&secret), &["full", "blank", "absent"]).unwrap();
        assert!(lacking.starts_with("Secret \"audit\" has no value for \"blank\" and \"absent\""), "{lacking}");
        assert!(problem(None, &["full"]).unwrap().starts_with("Secret \"audit\" does not exist"));
    }
}
