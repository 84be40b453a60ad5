//! The settings of the database, the bodies and the search engine.

use std::{ops::RangeInclusive, time::Duration};

use auditorium_contract::{
    backpressure::Thresholds,
    choice::{BodyStorageType, Product, SearchEngine},
    retention::{Rule, read_rules},
    setting::*,
    value::{self, InvalidValue},
};

use super::{Environment, HOUR, Result, SECOND, required};
use crate::{memory::Budget, message::record::Keeping, search::SearchSettings, store::DatabaseSettings};

pub fn database(environment: &Environment) -> Result<DatabaseSettings> {
    let name = |text: &str| match text.len() < 64 && !text.contains(['/', '\\', '.', ' ', '"', '$']) {
        true => Ok(text.to_owned()),
        false => Err(InvalidValue::from("use up to 63 characters, and none of / \\ . \" $ or space")),
    };
    Ok(DatabaseSettings {
        url: required(DATABASE_CONNECTION_STRING, |setting| environment.secret(setting, DatabaseSettings::parse_url))?,
        name: environment.read(DATABASE_NAME, name)?,
        ca_file: environment.file(DATABASE_CA_FILE)?,
        product: environment.read(DATABASE_PRODUCT, str::parse)?.unwrap_or(Product::Auto),
        write_timeout: write_timeout(environment)?,
    })
}

/// ServiceControl allows 0, and takes it for the default.
pub fn write_timeout(environment: &Environment) -> Result<Duration> {
    Ok(SECOND * environment.count(WRITE_TIMEOUT, 0..=3600)?.filter(|&seconds| seconds > 0).unwrap_or(60))
}

fn retention_range(environment: &Environment) -> Result<RangeInclusive<Duration>> {
    Ok(if environment.flag(VALIDATE_CONFIG, true)? { RETENTION_RANGE } else { SECOND..=HOUR * 24 * 36_500 })
}

pub fn retention_rules(environment: &Environment) -> Result<Vec<Rule>> {
    let range = retention_range(environment)?;
    Ok(environment.read(RETENTION_RULES, |text| read_rules(text, &range))?.unwrap_or_default())
}

pub fn cap(environment: &Environment, engine: SearchEngine) -> Result<Option<u64>> {
    let least = if environment.flag(VALIDATE_CONFIG, true)? { LEAST_STORAGE_SIZE } else { 1 << 20 };
    let is_format_1 = format(environment)? == Some(1);
    environment.read(MAX_STORAGE_SIZE, |text| match value::storage_size(text, least)? {
        _ if engine != SearchEngine::Worker => {
            Err(InvalidValue(format!("a cap deletes segments, and SearchEngine={engine} makes none; use Worker")))
        }
        _ if is_format_1 => Err("a cap deletes segments, and format 1 has none; set StorageFormat to 2".into()),
        bytes => Ok(bytes),
    })
}

pub fn keeping(environment: &Environment) -> Result<Keeping> {
    let retention_range = retention_range(environment)?;
    let body_size = |text: &str| {
        let size = usize::try_from(value::size(text)?).ok().filter(|&size| size > 0);
        size.ok_or("use 1 byte or more".into())
    };
    Ok(Keeping {
        retention: environment.duration(AUDIT_RETENTION_PERIOD, retention_range)?.unwrap_or(HOUR * 24 * 7),
        bodies: environment.read(BODY_STORAGE_TYPE, str::parse)?.unwrap_or(BodyStorageType::Database),
        max_body_size: environment.read(MAX_BODY_SIZE_TO_STORE, body_size)?.unwrap_or(100 << 10),
    })
}

pub fn format(environment: &Environment) -> Result<Option<i32>> {
    Ok(environment.count(STORAGE_FORMAT, STORAGE_FORMAT_RANGE)?.map(u32::cast_signed))
}

pub fn search(environment: &Environment, memory: &Budget) -> Result<SearchSettings> {
    Ok(SearchSettings {
        engine: environment.read(SEARCH_ENGINE, str::parse)?.unwrap_or(SearchEngine::Worker),
        cache_size: memory.cache as u64,
        bodies: environment.flag(SEARCH_BODIES, true)?,
    })
}

pub fn backpressure(environment: &Environment) -> Result<Option<Thresholds>> {
    let thresholds = Thresholds {
        write_latency: environment.duration(BACKPRESSURE_WRITE_LATENCY, WRITE_LATENCY_RANGE)?.unwrap_or(3 * SECOND),
        dirty_cache: f64::from(environment.count(BACKPRESSURE_DIRTY_CACHE_PERCENT, 1..=100)?.unwrap_or(18)) / 100.0,
    };
    Ok(environment.flag(BACKPRESSURE_ENABLED, true)?.then_some(thresholds))
}
