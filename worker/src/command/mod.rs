//! The command line, and what each command does.

mod check;
mod import;
mod reindex;
mod run;
mod serve;
mod set_up;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context as _, bail};
use auditorium_contract::{setting::DATABASE_CONNECTION_STRING, value};
use clap::{ArgAction, Parser};

use crate::{
    bodies::Blobs,
    monitor::{Monitor, logging},
    outbox::Outbox,
    pipeline::Writer,
    settings::{Environment, Settings},
    storage::Storage,
    store::DatabaseSettings,
    transport::{Context, Limits, Transport},
};

/// Drains an NServiceBus audit queue into MongoDB, and serves the API of a ServiceControl Audit instance.
#[derive(Debug, Parser)]
#[command(name = "audit-worker", version, disable_help_flag = true, after_help = SETTINGS_HELP)]
pub struct Arguments {
    /// Create the queues and the database's indexes, then exit
    #[arg(long, short)]
    setup: bool,
    /// Set up, then run
    #[arg(long)]
    setup_and_run: bool,
    /// When setting up, leave the queues alone
    #[arg(long)]
    skip_queue_creation: bool,
    /// Retry every failed import, then exit
    #[arg(long)]
    import_failed_audits: bool,
    /// Rebuild the search index from the stored messages, then exit; ingestion may go on meanwhile
    #[arg(long, conflicts_with_all = ["setup", "setup_and_run", "import_failed_audits", "check"])]
    reindex: bool,
    /// Try the broker, the database and any Blob storage or S3, and say what to fix
    #[arg(long, conflicts_with_all = ["setup", "setup_and_run", "import_failed_audits"])]
    check: bool,
    /// Copy the history of the audit instance at this address, then exit; a run that was stopped goes on
    #[arg(long, value_name = "URL", conflicts_with_all = OTHER_COMMANDS)]
    import_from: Option<String>,
    /// Read back an export in JSON Lines, then exit
    #[arg(long, value_name = "FILE", conflicts_with_all = OTHER_COMMANDS, conflicts_with = "import_from")]
    import_file: Option<PathBuf>,
    #[arg(long, short, alias = "maint", hide = true)]
    maintenance: bool,
    /// Print help
    #[arg(long, short, short_alias = '?', action = ArgAction::Help)]
    help: Option<bool>,
}

const OTHER_COMMANDS: [&str; 5] = ["setup", "setup_and_run", "import_failed_audits", "reindex", "check"];

const SETTINGS_HELP: &str = "\
Settings are environment variables; docs/settings.md lists them all. These three are required:
  TRANSPORTTYPE=RabbitMQ.QuorumConventionalRouting
  CONNECTIONSTRING=amqp://user:password@broker
  DATABASE_CONNECTIONSTRING=mongodb://user:password@database/audit";

/// What every command starts from.
struct Worker {
    settings: Arc<Settings>,
    monitor: Arc<Monitor>,
    /// A worker that does not ingest may have none.
    transport: Option<Arc<dyn Transport>>,
    outbox: Option<Arc<Outbox>>,
    blobs: Option<Arc<Blobs>>,
}

impl Worker {
    fn new(settings: Arc<Settings>) -> anyhow::Result<Self> {
        let (monitor, queues) = (Monitor::with_budget(settings.memory)?, &settings.queues);
        let context = Context { tls: queues.tls.clone(), lease: queues.lease, monitor: monitor.clone() };
        let limits = Limits::new(&monitor.budget, (!queues.forwards).then_some(settings.keeping));
        let transport = queues.transport.as_ref().map(|it| it.build_within(context, limits)).transpose()?;
        let outbox = transport
            .clone()
            .map(|transport| Outbox::with_settings(transport, settings.for_outbox(), monitor.clone()).into());
        let blobs =
            settings.body_container.as_ref().map(|it| Blobs::open(it, monitor.clone()).map(Arc::new)).transpose()?;
        Ok(Self { settings, monitor, transport, outbox, blobs })
    }

    fn writer(&self, storage: Storage) -> Writer {
        Writer { storage, outbox: self.outbox.clone(), monitor: self.monitor.clone() }
    }
}

/// One line for each kind of thing that is set and has no effect. Only names are shown.
fn what_is_ignored(settings: &Settings, environment: &Environment) -> Vec<String> {
    let url = environment.text(DATABASE_CONNECTION_STRING).unwrap_or_default();
    let lists = [
        ("settings", settings.ignored.join(", ")),
        ("options of Database/ConnectionString", DatabaseSettings::ignored_options(&url).join(", ")),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    lists.map(|(what, names)| format!("these {what} do not apply and are ignored: {names}")).collect()
}

/// Does what the arguments ask.
pub async fn execute(arguments: Arguments) -> anyhow::Result<()> {
    if arguments.maintenance && !arguments.setup && !arguments.setup_and_run {
        bail!("there is no maintenance mode, as the database is not embedded; use MongoDB's own tools");
    }
    let environment = match arguments.import_from.is_some() || arguments.import_file.is_some() {
        true => Environment::of_process().without_ingestion(),
        false => Environment::of_process(),
    };
    let settings = Arc::new(Settings::read(&environment)?);
    let notes = what_is_ignored(&settings, &environment);
    if arguments.check {
        return Worker::new(settings)?.check(&notes).await;
    }
    logging::start(settings.log_level, settings.log_format);
    for note in notes.into_iter().chain(settings.archive.warning()).chain(settings.erasure_warning()) {
        tracing::warn!("{note}");
    }
    let worker = Worker::new(settings)?;
    let create_queues = !arguments.skip_queue_creation;
    match arguments {
        Arguments { setup_and_run: true, .. } => worker.run(create_queues, &environment).await,
        Arguments { setup: true, .. } => worker.set_up(create_queues).await,
        Arguments { import_failed_audits: true, .. } => worker.import_failed_audits().await,
        Arguments { import_from: Some(url), .. } => {
            worker.import_from(value::api_url(&url).context("--import-from cannot be used")?).await
        }
        Arguments { import_file: Some(path), .. } => worker.import_file(&path).await,
        Arguments { reindex: true, .. } => worker.reindex().await,
        _ => worker.run(false, &environment).await,
    }
}
