//! From a connection string to a client.

use std::{path::PathBuf, sync::Arc, time::Duration};

use auditorium_contract::value::InvalidValue;
use mongodb::{
    Client,
    options::{Acknowledgment, ClientOptions, ConnectionString, ReadPreference, Tls, TlsOptions, WriteConcern},
};

use super::Store;
use crate::monitor::{Fault, Monitor};

/// How to reach the database.
#[derive(Clone)]
pub struct DatabaseSettings {
    /// The URL.
    pub url: ConnectionString,
    /// Overrides the URL's database.
    pub name: Option<String>,
    /// Overrides the URL's certificate authorities.
    pub ca_file: Option<PathBuf>,
    /// The deadline of each write.
    pub write_timeout: Duration,
}

impl DatabaseSettings {
    /// Reads a MongoDB URL. The error quotes nothing of the user name or password.
    pub fn parse_url(text: &str) -> Result<ConnectionString, InvalidValue> {
        let (scheme, rest) = text.split_once("://").ok_or("write it as mongodb://user:password@host/database")?;
        let parse = |rest: &str| ConnectionString::parse(format!("{}://{rest}", scheme.to_lowercase()));
        let mut options = rest.rsplit_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
        if let Some(option) = options
            .find(|option| !option.contains('@') && parse(&format!("host/?{option}")).is_err_and(is_unknown_option))
        {
            let name = option.split('=').next().unwrap_or(option);
            return Err(InvalidValue(format!("its option {name} is not known; remove or correct it")));
        }
        parse(rest).map_err(|error| {
            match rest.rsplit_once('@').map(|(_, after)| parse(&format!("user:password@{after}"))) {
                Some(Ok(_)) => "percent-encode each of : / ? # [ ] @ % in the user name and password".into(),
                Some(Err(public)) => InvalidValue(public.kind.to_string()),
                None => InvalidValue(error.kind.to_string()),
            }
        })
    }
}

fn is_unknown_option(error: mongodb::error::Error) -> bool {
    error.kind.to_string().contains("Unsupported option")
}

impl Store {
    /// Makes the client. A `mongodb+srv` URL is looked up here, so this can fail for a while.
    pub async fn connect(settings: &DatabaseSettings, monitor: Arc<Monitor>) -> Result<Self, Fault> {
        let mut options = ClientOptions::parse(settings.url.clone()).await?;
        options.app_name.get_or_insert_with(|| "audit-worker".into());
        options.server_selection_timeout.get_or_insert(Duration::from_secs(5));
        // What is acknowledged must survive a crash or a failover, whatever the URL asks for.
        options.write_concern = Some(WriteConcern::builder().w(Acknowledgment::Majority).journal(true).build());
        options.selection_criteria = Some(ReadPreference::Primary.into());
        if let Some(path) = &settings.ca_file {
            let mut tls = match options.tls.take() {
                Some(Tls::Enabled(tls)) => tls,
                _ => TlsOptions::default(),
            };
            tls.ca_file_path = Some(path.clone());
            options.tls = Some(tls.into());
        }
        let name = settings.name.clone().or(options.default_database.clone()).unwrap_or("audit".into());
        let database = Client::with_options(options)?.database(&name);
        Ok(Self { database, write_timeout: settings.write_timeout, monitor })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for (url, expected) in [
            ("mongodb://ada:se/cret@db", "percent-encode"),
            ("mongodb://ada:se@cret@db", "percent-encode"),
            ("mongodb://ada:secret@db/?colour=red", "colour"),
            ("ada:secret@db", "mongodb://"),
        ] {
            let message = DatabaseSettings::parse_url(url).unwrap_err().0;
            assert!(message.contains(expected) && !message.contains("cret"), "{url}: {message}");
        }
    }
}
