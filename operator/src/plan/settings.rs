//! This is where a field of the spec becomes a setting of the worker.

use std::str::FromStr;

use auditorium_contract::{
    choice::{LogLevel, Product, SearchEngine, SearchSyntax},
    setting::*,
    transport::TransportType,
    tuning::{BATCH_TIMEOUT_RANGE, BODY_BATCH_TIMEOUT_RANGE, Requested, RequestedBodyWriter, Tuning, tune},
    value::{clean, show_duration},
};
use auditorium_crds::{AuditInstanceSpec, Backpressure, Database, Search, Transport};
use k8s_openapi::api::core::v1::PodTemplateSpec;

use super::{
    DRAIN_TIME, Environment,
    api::set_api,
    field::*,
    history::set_history,
    identity::set_identity,
    objects::{body_storage_type, set_archive, set_bodies},
    pod_template,
};
use crate::{
    instance::{Instance, InvalidSpec},
    queues::Queue,
};

type Result<T = ()> = std::result::Result<T, InvalidSpec>;

pub fn tuning(spec: &AuditInstanceSpec) -> Result<Tuning> {
    let (ingestion, writer) = (&spec.ingestion, spec.body_storage.writer.clone().unwrap_or_default());
    let body_writer = RequestedBodyWriter {
        batch_size: writer.batch_size,
        writers: writer.parallel_writers,
        batch_timeout: read_optional(
            "bodyStorage.writer.batchTimeout",
            writer.batch_timeout,
            duration(BODY_BATCH_TIMEOUT_RANGE),
        )?,
    };
    Ok(tune(&Requested {
        target_rate: spec.target_message_ingestion_rate,
        batch_size: ingestion.batch_size,
        writers: ingestion.max_parallel_writers,
        batch_timeout: read_optional(
            "ingestion.batchTimeout",
            ingestion.batch_timeout.as_ref(),
            duration(BATCH_TIMEOUT_RANGE),
        )?,
        concurrency: ingestion.maximum_concurrency_level,
        body_writer: body_storage_type(&spec.body_storage)?.object_storage().map(|_| body_writer),
    }))
}

pub fn environment(instance: &Instance, spec: AuditInstanceSpec, tuning: &Tuning) -> Result<Environment> {
    let mut env = Environment::default();
    set_history(&mut env, &spec)?;
    env.set(INSTANCE_NAME, spec.instance_name.as_deref().unwrap_or(instance.name()));
    env.set(INSTANCE_ID, format!("{}/{}", instance.namespace(), instance.name()));
    env.set_optional(LOG_LEVEL, read_optional("logLevel", spec.log_level, LogLevel::from_str)?);
    env.set(HOSTNAME, "*");
    env.set(SHUTDOWN_TIMEOUT, show_duration(DRAIN_TIME));
    env.set_optional(AUDIT_RETENTION_PERIOD, read_duration("retention", Some(spec.retention), RETENTION_RANGE)?);
    env.set_optional(TARGET_MESSAGE_INGESTION_RATE, spec.target_message_ingestion_rate);
    set_tuning(&mut env, tuning);
    spec.identity.into_iter().for_each(|identity| set_identity(&mut env, identity));
    set_transport(&mut env, spec.transport)?;
    set_database(&mut env, spec.database)?;
    env.set_optional(STORAGE_FORMAT, spec.storage_format);
    if let Some(archive) = spec.archive {
        set_archive(&mut env, archive, &spec.body_storage)?;
    }
    set_bodies(&mut env, spec.body_storage)?;
    set_search(&mut env, spec.search)?;
    set_backpressure(&mut env, spec.backpressure)?;
    set_api(&mut env, spec.api)?;
    Ok(env)
}

/// `None` if `template` leads the workers elsewhere.
pub fn queue(spec: &AuditInstanceSpec, template: Option<&PodTemplateSpec>) -> Option<Queue> {
    let (transport, account) = (&spec.transport, spec.identity.as_ref().map(|it| it.service_account_name.clone()));
    let settings = [TRANSPORT_TYPE, TRANSPORT_CONNECTION_STRING, AUDIT_QUEUE];
    if settings.into_iter().any(|setting| pod_template::sets(template, setting)) {
        return None;
    }
    Some(Queue {
        transport: transport.transport_type.parse().ok()?,
        connection_string: transport.connection_string_secret_ref.clone(),
        plain_connection_string: transport.connection_string.clone(),
        name: transport.audit_queue.clone(),
        service_account: template.and_then(|template| template.spec.as_ref()?.service_account_name.clone()).or(account),
    })
}

fn set_tuning(env: &mut Environment, tuning: &Tuning) {
    env.set(BATCH_SIZE, tuning.batch_size.value);
    env.set(MAX_PARALLEL_WRITERS, tuning.writers.value);
    env.set(BATCH_TIMEOUT, show_duration(tuning.batch_timeout.value));
    env.set(MAXIMUM_CONCURRENCY_LEVEL, tuning.concurrency.value);
    if let Some(bodies) = tuning.body_writer {
        env.set(BODY_WRITER_BATCH_SIZE, bodies.batch_size.value);
        env.set(BODY_WRITER_PARALLEL_WRITERS, bodies.writers.value);
        env.set(BODY_WRITER_BATCH_TIMEOUT, show_duration(bodies.batch_timeout.value));
    }
}

fn set_transport(env: &mut Environment, transport: Transport) -> Result {
    let certificate = transport.client_certificate_secret_ref.as_ref();
    env.set(TRANSPORT_TYPE, read("transport.type", transport.transport_type, TransportType::from_str)?);
    env.set_connection_string(
        TRANSPORT_CONNECTION_STRING,
        transport.connection_string,
        transport.connection_string_secret_ref,
    );
    env.set(AUDIT_QUEUE, &transport.audit_queue);
    env.set_optional(SERVICE_CONTROL_QUEUE, transport.service_control_queue);
    if let Some(queue) = transport.forward_to {
        let is_loop = queue.trim() == transport.audit_queue.trim();
        let elsewhere =
            |text: &str| if is_loop { Err("use another queue than auditQueue".into()) } else { Ok(text.to_owned()) };
        env.set(FORWARD_AUDIT_MESSAGES, true);
        env.set(AUDIT_LOG_QUEUE, read("transport.forwardTo", &queue, elsewhere)?);
    }
    env.set_optional(TRANSPORT_LEASE, read_duration("transport.lease", transport.lease, LEASE_RANGE)?);
    env.set_optional(MAX_MESSAGES_PER_SECOND, transport.max_messages_per_second);
    env.set_file(TRANSPORT_CA_FILE, transport.ca_secret_ref);
    env.set_file(TRANSPORT_CLIENT_CERTIFICATE_FILE, certificate.map(|secret| secret.key("tls.crt")));
    env.set_file(TRANSPORT_CLIENT_KEY_FILE, certificate.map(|secret| secret.key("tls.key")));
    Ok(())
}

fn set_database(env: &mut Environment, database: Database) -> Result {
    let timeout = read_optional("database.writeTimeout", database.write_timeout, duration(WRITE_TIMEOUT_RANGE))?;
    env.set_connection_string(
        DATABASE_CONNECTION_STRING,
        database.connection_string,
        database.connection_string_secret_ref,
    );
    env.set_optional(DATABASE_NAME, database.name);
    env.set_file(DATABASE_CA_FILE, database.ca_secret_ref);
    env.set(DATABASE_PRODUCT, read("database.product", database.product, Product::from_str)?);
    env.set_optional(WRITE_TIMEOUT, timeout.map(|timeout| timeout.as_secs_f64().ceil()));
    Ok(())
}

fn set_search(env: &mut Environment, search: Search) -> Result {
    env.set(SEARCH_ENGINE, read("search.engine", search.engine, SearchEngine::from_str)?);
    env.set_optional(SEARCH_CACHE_SIZE, read_optional("search.cacheSize", search.cache_size, size)?);
    env.set_optional(SEARCH_SYNTAX, read_optional("search.syntax", search.syntax, SearchSyntax::from_str)?);
    env.set(SEARCH_BODIES, search.bodies);
    let rebuild = search.rebuild.map(|value| value.to_string());
    env.set_optional(SEARCH_REBUILD, rebuild.as_deref().map(clean).filter(|text| !text.is_empty()));
    Ok(())
}

fn set_backpressure(env: &mut Environment, backpressure: Backpressure) -> Result {
    let latency = read_duration("backpressure.writeLatency", backpressure.write_latency, WRITE_LATENCY_RANGE)?;
    env.set_optional(BACKPRESSURE_ENABLED, backpressure.enabled);
    env.set_optional(BACKPRESSURE_WRITE_LATENCY, latency);
    env.set_optional(BACKPRESSURE_DIRTY_CACHE_PERCENT, backpressure.dirty_cache_percent);
    Ok(())
}
