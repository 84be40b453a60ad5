//! Whom a connection string wants to sign in as. Every service takes the same keys.

use auditorium_contract::value::InvalidValue;
use secrecy::SecretString;

use crate::net::key_values::KeyValues;

/// An identity in Microsoft Entra. What it leaves out comes from the `AZURE_` variables.
#[derive(Clone, Default)]
pub struct Identity {
    pub method: Method,
    pub client_id: Option<String>,
    pub tenant_id: Option<String>,
    pub secret: Option<SecretString>,
}

/// How the identity is proved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Method {
    /// The first of the others that the environment offers.
    #[default]
    Default,
    ServicePrincipal,
    Workload,
    Managed,
}

impl Identity {
    /// The keys that [`Self::read`] takes.
    pub const KEYS: [&str; 4] = ["Authentication", "ClientId", "TenantId", "ClientSecret"];

    /// `None` if the string signs in some other way.
    pub fn read(pairs: &KeyValues) -> Result<Option<Self>, InvalidValue> {
        let text = |key| pairs.get(key).map(str::to_owned);
        match pairs.read("Authentication", method)?.flatten() {
            Some(method) => Ok(Some(Self {
                method,
                client_id: text("ClientId"),
                tenant_id: text("TenantId"),
                secret: text("ClientSecret").map(Into::into),
            })),
            None if pairs.get("ClientId").is_some() => {
                Err("its ClientId needs Authentication=Managed Identity; add that, or remove ClientId".into())
            }
            None => Ok(None),
        }
    }
}

fn method(text: &str) -> Result<Option<Method>, InvalidValue> {
    const ALLOWED: &str = "use Default, Workload Identity, Managed Identity or Service Principal";
    let word = text.to_lowercase().replace([' ', '-', '_'], "");
    match word.trim_start_matches("activedirectory") {
        "default" => Ok(Some(Method::Default)),
        "serviceprincipal" => Ok(Some(Method::ServicePrincipal)),
        "workloadidentity" => Ok(Some(Method::Workload)),
        "managedidentity" | "msi" => Ok(Some(Method::Managed)),
        "sqlpassword" => Ok(None),
        "password" | "integrated" | "interactive" | "devicecodeflow" => Err(InvalidValue(format!(
            "Active Directory Password, Integrated, Interactive and Device Code Flow are for people; {ALLOWED}"
        ))),
        _ => Err(ALLOWED.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Option<Method>, String> {
        Identity::read(&KeyValues::parse(text).unwrap()).map(|it| it.map(|it| it.method)).map_err(|error| error.0)
    }

    #[test]
    fn each_services_spelling_is_taken_and_sign_in_for_people_is_refused() {
        for text in ["Authentication=Managed Identity", "authentication = ActiveDirectoryMSI; clientid=a"] {
            assert_eq!(read(text), Ok(Some(Method::Managed)));
        }
        assert_eq!(read("Authentication=\"Active Directory Default\""), Ok(Some(Method::Default)));
        assert_eq!(read("Authentication=Sql Password"), Ok(None));
        assert!(read("Authentication=Active Directory Interactive").unwrap_err().contains("for people"));
        assert!(read("ClientId=a").unwrap_err().contains("needs Authentication"));
    }
}
