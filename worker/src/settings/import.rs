//! The settings of an import from another instance.

use auditorium_contract::{setting::*, value};

use super::{Environment, Result};
use crate::import::ImportSettings;

pub fn read(environment: &Environment) -> Result<ImportSettings> {
    Ok(ImportSettings {
        url: environment.secret(IMPORT_URL, value::api_url)?,
        authorization_file: environment.file(IMPORT_AUTHORIZATION_FILE)?,
        ca_file: environment.file(IMPORT_CA_FILE)?,
        max_rate: environment.count(IMPORT_MAX_REQUESTS_PER_SECOND, 1..=u32::MAX)?.unwrap_or(200),
        repeat: environment.text(IMPORT_REPEAT).unwrap_or_default(),
    })
}
