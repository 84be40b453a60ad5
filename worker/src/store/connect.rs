//! From a connection string to a client.

use std::{path::PathBuf, sync::Arc, time::Duration};

use auditorium_contract::{choice::Product, value::InvalidValue};
use mongodb::{
    Client,
    bson::{Document, doc},
    options::{Acknowledgment, ClientOptions, ConnectionString, ReadPreference, Tls, TlsOptions, WriteConcern},
};

use super::{
    Server, Store,
    durability::Durability,
    entra,
    error::{is_refusal, timed_out},
    load,
    product::Replies,
    url,
};
use crate::monitor::{Component, Fault, Monitor};

/// Room for every writer with two commands, and for housekeeping. Connections are made only as they are needed.
const POOL_SIZE: u32 = 40;

/// How to reach the database.
#[derive(Clone)]
pub struct DatabaseSettings {
    /// The URL.
    pub url: ConnectionString,
    /// Overrides the URL's database.
    pub name: Option<String>,
    /// Overrides the URL's certificate authorities.
    pub ca_file: Option<PathBuf>,
    /// Overrides detection.
    pub product: Product,
    /// The deadline of each write.
    pub write_timeout: Duration,
}

impl DatabaseSettings {
    /// Reads a MongoDB URL. The error quotes nothing of the user name or password.
    pub fn parse_url(text: &str) -> Result<ConnectionString, InvalidValue> {
        url::parse(text).map(|url| url.connection_string)
    }

    /// The names of the URL's options that mean nothing here.
    pub(crate) fn ignored_options(text: &str) -> Vec<String> {
        url::parse(text).map(|url| url.ignored).unwrap_or_default()
    }
}

impl Store {
    /// Connects, and finds out what the database can do.
    pub async fn connect(settings: &DatabaseSettings, monitor: Arc<Monitor>) -> Result<Self, Fault> {
        let mut options = client_options(settings).await?;
        let name = settings.name.clone().or(options.default_database.clone()).unwrap_or("audit".into());
        let durability = Durability::default();
        options.sdam_event_handler = Some(durability.observer());
        // Off until the product is known, as some refuse every write that asks for it.
        let retry_writes = options.retry_writes.replace(false);
        let mut client = Client::with_options(options.clone())?;
        let asking = tokio::time::timeout(settings.write_timeout, ask(&client, &name, &options));
        let replies = asking.await.map_err(|_| timed_out(settings.write_timeout))??;
        let server = replies.interpret(settings.product)?;
        if server.capabilities.retryable_writes && retry_writes != Some(false) {
            options.retry_writes = Some(true);
            client = Client::with_options(options.clone())?;
        }
        show(&server, &monitor);
        let (database, write_timeout) = (client.database(&name), settings.write_timeout);
        let for_queries = Client::with_options(options)?.database(&name);
        Ok(Self {
            server: server.into(),
            clock: Arc::default(),
            database,
            for_queries,
            durability,
            examples: Arc::default(),
            wanted: Arc::default(),
            format: Arc::default(),
            wanted_format: None,
            erased_through: Arc::new((-1).into()),
            instance: "".into(),
            write_timeout,
            component: Component::Database,
            monitor,
        })
    }
}

/// A `mongodb+srv` URL is looked up here, so this can fail for a while.
async fn client_options(settings: &DatabaseSettings) -> Result<ClientOptions, Fault> {
    let mut options = ClientOptions::parse(settings.url.clone()).await?;
    options.app_name.get_or_insert_with(|| "audit-worker".into());
    options.server_selection_timeout.get_or_insert(Duration::from_secs(5));
    options.max_pool_size.get_or_insert(POOL_SIZE.max(options.min_pool_size.unwrap_or(0)));
    // Or the connections of every burst would stay open for good, also to members that are no longer the primary.
    options.max_idle_time.get_or_insert(Duration::from_mins(1));
    // The driver learns only at a heartbeat that a server is usable again.
    options.heartbeat_freq.get_or_insert(Duration::from_secs(2));
    // For set-up's commands, whatever the URL asks for. Documents are written as `Durability` says.
    options.write_concern = Some(WriteConcern::builder().w(Acknowledgment::Majority).journal(true).build());
    options.read_concern = None;
    options.selection_criteria = Some(ReadPreference::Primary.into());
    if let Some(path) = &settings.ca_file {
        let mut tls = match options.tls.take() {
            Some(Tls::Enabled(tls)) => tls,
            _ => TlsOptions::default(),
        };
        tls.ca_file_path = Some(path.clone());
        options.tls = Some(tls.into());
    }
    entra::sign_in(&mut options).await?;
    Ok(options)
}

async fn ask(client: &Client, name: &str, options: &ClientOptions) -> Result<Replies, Fault> {
    let admin = client.database("admin");
    // A refusal is an answer. An outage is not, or it would pass for a weak product.
    let optional = async |command| match admin.run_command(command).await {
        Err(error) if is_refusal(&error) => Ok(Document::new()),
        reply => reply,
    };
    Ok(Replies {
        hosts: options.hosts.iter().map(|host| host.to_string().split(':').take(1).collect()).collect(),
        hello: admin.run_command(doc! {"isMaster": 1}).await?,
        build_info: optional(doc! {"buildInfo": 1}).await?,
        engine_version: optional(doc! {"getEngineVersion": 1}).await?,
        has_cache_statistics: load::cache(&client.database(name)).await.is_some(),
    })
}

fn show(Server { product, version, capabilities }: &Server, monitor: &Monitor) {
    monitor.metrics.database_info.with_label_values(&[&product.to_string(), version]).set(1);
    for (name, is_on) in capabilities.switches() {
        monitor.metrics.database_capability.with_label_values(&[name]).set(is_on.into());
    }
    let (capabilities, batch_limit) = (capabilities.offered(), capabilities.batch_limit);
    tracing::info!(%product, version, capabilities, batch_limit, "connected to the database");
}
