//! S3 connection strings, and the client that one leads to.

use auditorium_contract::value::{InvalidValue, http_url};
use aws_config::{
    Region, environment::EnvironmentVariableRegionProvider, meta::region::RegionProviderChain, retry::RetryConfig,
};
use aws_sdk_s3::{
    Client,
    config::{Builder, RequestChecksumCalculation, ResponseChecksumValidation, StalledStreamProtectionConfig},
};
use url::Url;

use super::{FIRST_REGION, SignIn};
use crate::{
    monitor::{Fault, Reason},
    net::key_values::KeyValues,
};

const SERVICE_URL: &str = "ServiceUrl";

/// Amazon S3, or another server that speaks its protocol.
#[derive(Clone)]
pub struct S3Account {
    sign_in: SignIn,
    /// The address of that other server.
    pub service_url: Option<Url>,
    pub ignored_keys: Vec<String>,
}

impl S3Account {
    /// Whether `text` has any of the keys of such a string.
    pub fn is_meant_by(text: &str) -> bool {
        KeyValues::parse(text).is_ok_and(|pairs| keys().iter().any(|key| pairs.get(key).is_some()))
    }

    /// Reads a connection string. The error quotes none of it.
    pub fn parse(text: &str) -> Result<Self, InvalidValue> {
        if !Self::is_meant_by(text) {
            return Err("for S3, write key=value pairs split by ';', with at least Region or ServiceUrl".into());
        }
        let pairs = KeyValues::parse(text)?;
        Ok(Self {
            sign_in: SignIn::read(&pairs)?,
            service_url: pairs.read(SERVICE_URL, service_url)?,
            ignored_keys: pairs.unknown_keys(&keys()),
        })
    }

    /// A client that tries nothing again and has no deadline, as its callers see to both. Errors name `setting`.
    pub async fn client(&self, setting: &str) -> Result<Client, Fault> {
        let named = self.sign_in.region.clone();
        let regions = RegionProviderChain::first_try(named).or_else(EnvironmentVariableRegionProvider::new());
        let regions = match &self.service_url {
            // A signature needs a region, even for a server that has none.
            Some(_) => regions.or_else(Region::from_static(FIRST_REGION)),
            None if self.sign_in.has_key() => regions,
            None => regions.or_default_provider(),
        };
        let shared = self.sign_in.loader().region(regions).load().await;
        if shared.region().is_none() {
            return Err(Fault::new(Reason::Error, format_args!("no AWS region is known; add Region to {setting}")));
        }
        let mut config = Builder::from(&shared)
            .retry_config(RetryConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            // A checksum is of the whole object, and reads are of a range.
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        // Only here, so that the SDK still asks Amazon for the pod's credentials.
        if let Some(url) = &self.service_url {
            config = config.endpoint_url(url.as_str().trim_end_matches('/'));
        }
        if self.service_url.is_some() || shared.endpoint_url().is_some() {
            // Not every server knows Amazon's checksums. The signature covers the content anyway.
            config =
                config.force_path_style(true).request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
        }
        Ok(Client::from_conf(config.build()))
    }
}

fn keys() -> Vec<&'static str> {
    [&SignIn::KEYS[..], &[SERVICE_URL]].concat()
}

/// The SDK's errors may quote the URL, so it must hold no secret.
fn service_url(text: &str) -> Result<Url, InvalidValue> {
    let url = http_url(text)?;
    let is_plain = url.username().is_empty() && url.password().is_none() && url.query().or(url.fragment()).is_none();
    is_plain.then_some(url).ok_or_else(|| "use the server's address alone, such as https://minio.example:9000".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_the_region_are_read_as_people_type_them() {
        let account = S3Account::parse(" region = EU-West-1; Service URL=HTTP://Box:9000/ ;Colour=red\n").unwrap();
        assert_eq!(account.sign_in.region.unwrap().as_ref(), "eu-west-1");
        assert_eq!(account.service_url.unwrap().as_str(), "http://box:9000/");
        assert_eq!(account.ignored_keys, ["Colour"]);
    }

    #[test]
    fn what_is_wrong_is_named_without_the_secret() {
        for (text, expected) in [
            ("SecretAccessKey=hunter2", "both AccessKeyId and SecretAccessKey"),
            ("ServiceUrl=box:9000", "ServiceUrl, use a URL"),
            ("ServiceUrl=http://ada:hunter2@box", "address alone"),
            ("s3://hunter2", "at least Region or ServiceUrl"),
        ] {
            let message = S3Account::parse(text).err().unwrap().0;
            assert!(message.contains(expected) && !message.contains("hunter2"), "{text}: {message}");
        }
    }
}
