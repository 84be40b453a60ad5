//! Finds out whether the Secrets that workers need are there, and have changed. Their values are neither kept nor shown.

use std::collections::BTreeSet;

use auditorium_crds::SecretKeyRef;
use base64::prelude::*;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use sha2::{Digest, Sha256};

use crate::{
    apply::api_error,
    health::{Health, Reason},
};

/// A word that changes with any of the `needed` values. Fails with everything that is missing.
pub async fn digest(client: &Client, namespace: &str, needed: &BTreeSet<SecretKeyRef>) -> Result<String, Health> {
    let api: Api<Secret> = Api::namespaced(client.clone(), namespace);
    let names: BTreeSet<&str> = needed.iter().map(|secret| secret.name.as_str()).collect();
    let (mut problems, mut digest) = (Vec::new(), Sha256::new());
    for name in names {
        let secret = api.get_opt(name).await.map_err(|error| api_error("read", "Secret", name, &error))?;
        let keys = needed.iter().filter(|secret| secret.name == name).map(|secret| secret.key.as_str());
        problems.extend(problem(name, secret.as_ref(), keys.clone()));
        secret.inspect(|secret| absorb(&mut digest, secret, keys));
    }
    match problems.is_empty() {
        true => Ok(BASE64_URL_SAFE_NO_PAD.encode(digest.finalize())),
        false => Err(Reason::WaitingForSecret.because(problems.join(". "))),
    }
}

/// The Secret's uid is the salt: whoever may read only the Deployment cannot test guesses against the digest.
fn absorb<'a>(digest: &mut Sha256, secret: &Secret, keys: impl Iterator<Item = &'a str>) {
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
            absorb(&mut digest, &serde_json::from_value(secret).unwrap(), ["used"].into_iter());
            digest.finalize()
        };
        assert_eq!(digest("1", "YQ==", "YQ=="), digest("1", "YQ==", "Yg=="));
        assert_ne!(digest("1", "YQ==", "YQ=="), digest("1", "Yg==", "YQ=="));
        assert_ne!(digest("1", "YQ==", "YQ=="), digest("2", "YQ==", "YQ=="));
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
