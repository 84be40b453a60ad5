//! Carries settings into a worker's container: as values, as references to Secrets, or as files from Secrets.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use auditorium_contract::setting::Setting;
use auditorium_crds::SecretKeyRef;
use k8s_openapi::api::core::v1::{
    EnvVar, EnvVarSource, KeyToPath, SecretKeySelector, SecretProjection, ServiceAccountTokenProjection,
    VolumeProjection,
};

/// Where [`Environment::files`] are mounted.
pub const FILES_DIRECTORY: &str = "/etc/auditorium";

#[derive(Debug, Clone, Default)]
pub struct Environment {
    pub variables: Vec<EnvVar>,
    pub files: Vec<VolumeProjection>,
    pub service_account: Option<String>,
    /// Every Secret key without which the container cannot start.
    pub secret_keys: BTreeSet<SecretKeyRef>,
    /// The same, by the name of the setting that each is for.
    pub sources: BTreeMap<&'static str, SecretKeyRef>,
}

impl Environment {
    pub fn set(&mut self, setting: Setting, value: impl Display) {
        self.set_variable(&setting.variable(), value);
    }

    pub fn set_variable(&mut self, name: &str, value: impl Display) {
        // Kubernetes would replace `$(NAME)` by another variable, such as a connection string.
        let value = value.to_string().replace('$', "$$");
        self.variables.push(EnvVar { name: name.into(), value: Some(value), value_from: None });
    }

    /// Leaves the worker's own default in force if there is no value.
    pub fn set_optional(&mut self, setting: Setting, value: Option<impl Display>) {
        if let Some(value) = value {
            self.set(setting, value);
        }
    }

    /// The API server has seen to it that only one of the two is given.
    pub fn set_connection_string(&mut self, setting: Setting, plain: Option<String>, secret: SecretKeyRef) {
        match plain {
            Some(text) => self.set(setting, text.trim()),
            None => self.set_secret(setting, secret),
        }
    }

    fn set_secret(&mut self, setting: Setting, secret: SecretKeyRef) {
        let selector = SecretKeySelector { name: secret.name.clone(), key: secret.key.clone(), optional: None };
        let source = EnvVarSource { secret_key_ref: Some(selector), ..EnvVarSource::default() };
        self.variables.push(EnvVar { name: setting.variable(), value: None, value_from: Some(source) });
        self.need(setting, secret);
    }

    /// Mounts the Secret's key, if there is one, and sets `setting` to its path.
    pub fn set_file(&mut self, setting: Setting, secret: Option<impl Into<SecretKeyRef>>) {
        let Some(secret) = secret.map(Into::into) else { return };
        let path = setting.name.replace(['/', '.'], "-").to_lowercase();
        self.set(setting, format!("{FILES_DIRECTORY}/{path}"));
        let item = KeyToPath { key: secret.key.clone(), path, ..KeyToPath::default() };
        let source = SecretProjection { name: secret.name.clone(), items: Some(vec![item]), ..Default::default() };
        self.files.push(VolumeProjection { secret: Some(source), ..VolumeProjection::default() });
        self.need(setting, secret);
    }

    /// Mounts a token of the pod's service account that is good only for `audience`, and sets `variable` to its path.
    pub fn set_token_file(&mut self, variable: &str, audience: &str) {
        let path = variable.replace('_', "-").to_lowercase();
        self.set_variable(variable, format!("{FILES_DIRECTORY}/{path}"));
        let token =
            ServiceAccountTokenProjection { audience: Some(audience.into()), expiration_seconds: Some(3600), path };
        self.files.push(VolumeProjection { service_account_token: Some(token), ..VolumeProjection::default() });
    }

    fn need(&mut self, setting: Setting, secret: SecretKeyRef) {
        self.sources.insert(setting.name, secret.clone());
        self.secret_keys.insert(secret);
    }
}
