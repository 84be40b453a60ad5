//! The fields of `spec.api` that open an instance to the outside.

use auditorium_contract::value::{InvalidValue, clean, http_url, path_prefix};
use auditorium_crds::{Api, HttpRoute, Ingress};

use super::field::{read, read_optional};
use crate::{instance::InvalidSpec, trouble::Trouble};

/// With each host and the path in their one spelling.
#[derive(Debug)]
pub struct Exposure {
    pub ingress: Option<Ingress>,
    pub http_route: Option<HttpRoute>,
    /// It starts with a slash.
    pub path: String,
    has_authentication: bool,
}

impl Exposure {
    pub fn new(api: &Api) -> Result<Self, InvalidSpec> {
        let ingress = |it: Ingress| Ok(Ingress { host: read("api.ingress.host", &it.host, host)?, ..it });
        let http_route =
            |it: HttpRoute| Ok(HttpRoute { host: read_optional("api.httpRoute.host", it.host.as_ref(), host)?, ..it });
        let prefix = read_optional("api.pathPrefix", api.path_prefix.as_ref(), path_prefix)?;
        Ok(Self {
            ingress: api.ingress.clone().map(ingress).transpose()?,
            http_route: api.http_route.clone().map(http_route).transpose()?,
            path: prefix.filter(|prefix| !prefix.is_empty()).unwrap_or("/".into()),
            has_authentication: api.authentication.is_some(),
        })
    }

    pub fn warning(&self) -> Option<Trouble> {
        let field = self.ingress.as_ref().map(|_| "ingress").or(self.http_route.as_ref().map(|_| "httpRoute"))?;
        let message = format!(
            "spec.api.{field} exposes the instance without authentication, so whoever reaches it can read every \
             message and delete failed imports. Set spec.api.authentication"
        );
        (!self.has_authentication).then(|| Trouble::new("Exposure", "WithoutAuthentication", &message))
    }
}

/// As it is copied from a browser too, with a scheme and a slash.
fn host(text: &str) -> Result<String, InvalidValue> {
    let text = clean(text);
    let url = http_url(&if text.contains("://") { text.into() } else { format!("http://{text}") }).ok();
    let domain = url.as_ref().filter(|url| url.path() == "/" && url.port().is_none()).and_then(|url| url.domain());
    let advice = "use a host name alone, such as audit.example.com; a path belongs in spec.api.pathPrefix";
    domain.map(|domain| domain.trim_end_matches('.').into()).ok_or_else(|| advice.into())
}

#[cfg(test)]
mod tests {
    use auditorium_contract::setting::ALLOW_ANY_ORIGIN;
    use serde_json::json;

    use super::*;
    use crate::fixtures::plan;

    #[test]
    fn a_host_is_read_in_any_spelling_but_without_a_path_or_a_port() {
        for text in ["audit.example.com", " Audit.Example.com.\n", "https://audit.example.com/"] {
            assert_eq!(host(text).unwrap(), "audit.example.com");
        }
        assert!(["example.com/audit", "example.com:8443", "10.0.0.1", "a b"].iter().all(|text| host(text).is_err()));
    }

    #[test]
    fn exposure_shuts_other_sites_out_and_warns_unless_there_is_authentication() {
        let authentication = json!({"authority": "https://login.example.com", "audience": "audit"});
        let outcomes = [
            json!({"ui": true}),
            json!({"ingress": {"host": "a.example.com"}}),
            json!({"httpRoute": {"gatewayRef": {"name": "main"}}}),
            json!({"ingress": {"host": "a.example.com"}, "authentication": authentication}),
        ]
        .map(|api| {
            let plan = plan(json!({"api": api})).unwrap();
            let is_shut = plan.environment.variables.iter().any(|it| it.name == ALLOW_ANY_ORIGIN.variable());
            (is_shut, plan.exposure.warning().is_some())
        });
        assert_eq!(outcomes, [(false, false), (true, true), (true, true), (true, false)]);
    }
}
