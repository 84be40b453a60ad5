//! References to Secrets.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rules;

/// A Secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The name of a Secret in the instance's namespace.
    #[schemars(transform = rules::secret_name)]
    pub name: String,
}

/// One key of a Secret.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The name of a Secret in the instance's namespace.
    #[schemars(transform = rules::secret_name)]
    pub name: String,

    /// The key in that Secret.
    #[schemars(transform = rules::secret_key)]
    pub key: String,
}

/// The key of a Secret that holds certificate authorities.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CaSecretRef {
    /// The name of a Secret in the instance's namespace.
    #[schemars(transform = rules::secret_name)]
    pub name: String,

    /// The key in that Secret.
    #[serde(default = "default_ca_key")]
    #[schemars(transform = rules::secret_key)]
    pub key: String,
}

impl SecretRef {
    /// One of this Secret's keys.
    pub fn key(&self, key: &str) -> SecretKeyRef {
        SecretKeyRef { name: self.name.clone(), key: key.to_owned() }
    }
}

impl SecretKeyRef {
    /// Whether it stands for a reference that was left out.
    pub fn is_empty(&self) -> bool {
        self.name.is_empty()
    }
}

impl From<CaSecretRef> for SecretKeyRef {
    fn from(CaSecretRef { name, key }: CaSecretRef) -> Self {
        Self { name, key }
    }
}

fn default_ca_key() -> String {
    "ca.crt".into()
}
