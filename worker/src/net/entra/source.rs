//! Where an identity's tokens come from, given the variables that Azure's own libraries read.

use std::path::PathBuf;

use auditorium_contract::value::{InvalidValue, http_url};
use secrecy::SecretString;
use url::{Host, Url};

use super::{Identity, Method};

const AUTHORITY: &str = "https://login.microsoftonline.com";
/// The instance metadata service, which answers on every virtual machine in Azure.
const METADATA_SERVICE: &str = "http://169.254.169.254";

pub enum TokenSource {
    /// Microsoft Entra, which wants a proof.
    Entra { url: Url, client_id: String, proof: Proof },
    /// The machine that the worker runs on. The request has this header.
    Host { url: Url, header: (&'static str, SecretString) },
}

pub enum Proof {
    Secret(SecretString),
    /// A service account's token, which the kubelet keeps replacing.
    TokenFile(PathBuf),
}

impl TokenSource {
    pub fn choose(identity: &Identity, variable: impl Fn(&str) -> Option<String>) -> Result<Self, InvalidValue> {
        let client_id = identity.client_id.clone().or_else(|| variable("AZURE_CLIENT_ID"));
        let secret = identity.secret.clone().or_else(|| variable("AZURE_CLIENT_SECRET").map(Into::into));
        let secret = secret.map(Proof::Secret);
        let file = variable("AZURE_FEDERATED_TOKEN_FILE").map(|path| Proof::TokenFile(path.into()));
        let proof =
            match identity.method {
                Method::Default => secret.or(file),
                Method::ServicePrincipal => Some(secret.ok_or("a service principal needs its secret in ClientSecret")?),
                Method::Workload => Some(file.ok_or(
                    "workload identity needs AZURE_FEDERATED_TOKEN_FILE; in Kubernetes, set spec.identity.azure",
                )?),
                // On AKS, a managed identity is reached through the service account that is federated with it.
                Method::Managed => file,
            };
        let Some(proof) = proof else {
            if identity.method == Method::Default && variable("AZURE_CLIENT_CERTIFICATE_PATH").is_some() {
                return Err("AZURE_CLIENT_CERTIFICATE_PATH is not supported; use workload identity or a secret".into());
            }
            return Self::host(client_id, variable);
        };
        let tenant = identity.tenant_id.clone().or_else(|| variable("AZURE_TENANT_ID"));
        let tenant = tenant.ok_or("the tenant is not known; add TenantId to the string, or set AZURE_TENANT_ID")?;
        let client_id =
            client_id.ok_or("the identity is not known; add ClientId to the string, or set AZURE_CLIENT_ID")?;
        let mut url = authority(variable("AZURE_AUTHORITY_HOST").as_deref().unwrap_or(AUTHORITY))?;
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend([&tenant, "oauth2", "v2.0", "token"]);
        }
        Ok(Self::Entra { url, client_id, proof })
    }

    fn host(client_id: Option<String>, variable: impl Fn(&str) -> Option<String>) -> Result<Self, InvalidValue> {
        let (url, version, header) = match variable("IDENTITY_ENDPOINT").zip(variable("IDENTITY_HEADER")) {
            // App Service and Container Apps.
            Some((url, secret)) => (url, "2019-08-01", ("x-identity-header", secret.into())),
            None => {
                let host = variable("AZURE_POD_IDENTITY_AUTHORITY_HOST").unwrap_or(METADATA_SERVICE.into());
                let url = format!("{}/metadata/identity/oauth2/token", host.trim_end_matches('/'));
                (url, "2018-02-01", ("metadata", "true".into()))
            }
        };
        let mut url = http_url(&url).map_err(|_| "IDENTITY_ENDPOINT or AZURE_POD_IDENTITY_AUTHORITY_HOST is no URL")?;
        url.query_pairs_mut().append_pair("api-version", version).extend_pairs(client_id.map(|id| ("client_id", id)));
        Ok(Self::Host { url, header })
    }

    pub fn url(&self) -> &Url {
        let (Self::Entra { url, .. } | Self::Host { url, .. }) = self;
        url
    }
}

/// The proof is sent there, so it must not cross a network in plain text.
fn authority(text: &str) -> Result<Url, InvalidValue> {
    let url = http_url(&if text.contains("://") { text.into() } else { format!("https://{text}") }).ok();
    let is_safe = |url: &Url| url.scheme() == "https" || matches!(url.host(), Some(Host::Ipv4(ip)) if ip.is_loopback());
    url.filter(is_safe).ok_or("AZURE_AUTHORITY_HOST must be an https:// URL".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORKLOAD: &str = "AZURE_TENANT_ID=t AZURE_CLIENT_ID=c AZURE_FEDERATED_TOKEN_FILE=/token";

    fn choice(method: Method, variables: &str) -> String {
        let variable = |name: &str| {
            variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
        };
        match TokenSource::choose(&Identity { method, ..Identity::default() }, variable) {
            Ok(TokenSource::Entra { url, proof: Proof::Secret(_), .. }) => format!("secret to {url}"),
            Ok(TokenSource::Entra { url, .. }) => format!("file to {url}"),
            Ok(TokenSource::Host { url, header }) => format!("{} to {url}", header.0),
            Err(error) => error.0,
        }
    }

    #[test]
    fn the_environment_decides_as_for_azures_own_libraries() {
        let both = format!("{WORKLOAD} AZURE_CLIENT_SECRET=s AZURE_AUTHORITY_HOST=login.example");
        for (method, variables, expected) in [
            (Method::Default, WORKLOAD, "file to https://login.microsoftonline.com/t/oauth2/v2.0/token"),
            (Method::Default, &both, "secret to https://login.example/t/oauth2/v2.0/token"),
            (Method::Managed, &both, "file to https://login.example/t/"),
            (
                Method::Default,
                "AZURE_CLIENT_ID=c",
                "/metadata/identity/oauth2/token?api-version=2018-02-01&client_id=c",
            ),
            (Method::Managed, "IDENTITY_ENDPOINT=http://a/b IDENTITY_HEADER=h", "x-identity-header to http://a/b?api-"),
            (Method::Workload, "", "needs AZURE_FEDERATED_TOKEN_FILE"),
            (Method::ServicePrincipal, WORKLOAD, "needs its secret"),
            (Method::Default, "AZURE_CLIENT_SECRET=s", "AZURE_TENANT_ID"),
            (Method::Default, &format!("{WORKLOAD} AZURE_AUTHORITY_HOST=http://login.example"), "https://"),
        ] {
            let choice = choice(method, variables);
            assert!(choice.contains(expected), "{method:?} with {variables}: {choice}");
        }
    }
}
