//! The command line, and what each command does.

mod run;
mod set_up;

use std::sync::Arc;

use anyhow::bail;
use clap::{ArgAction, Parser};

use crate::{
    bodies::Blobs,
    monitor::{Monitor, logging},
    settings::{Environment, Settings},
    transport::Transport,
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
    #[arg(long, short, alias = "maint", hide = true)]
    maintenance: bool,
    /// Print help
    #[arg(long, short, short_alias = '?', action = ArgAction::Help)]
    help: Option<bool>,
}

const SETTINGS_HELP: &str = "\
Settings are environment variables; docs/settings.md lists them all. These three are required:
  TRANSPORTTYPE=RabbitMQ.QuorumConventionalRouting
  CONNECTIONSTRING=amqp://user:password@broker
  DATABASE_CONNECTIONSTRING=mongodb://user:password@database/audit";

/// What every command starts from.
struct Worker {
    settings: Arc<Settings>,
    monitor: Arc<Monitor>,
    /// Absent if the worker serves only the API.
    transport: Option<Arc<dyn Transport>>,
    blobs: Option<Arc<Blobs>>,
}

/// Does what the arguments ask.
pub async fn execute(arguments: Arguments) -> anyhow::Result<()> {
    if arguments.maintenance && !arguments.setup && !arguments.setup_and_run {
        bail!("there is no maintenance mode, as the database is not embedded; use MongoDB's own tools");
    }
    let settings = Arc::new(Settings::read(&Environment::of_process())?);
    logging::start(settings.log_level, settings.log_format);
    if !settings.ignored.is_empty() {
        tracing::warn!("these settings do not apply and are ignored: {}", settings.ignored.join(", "));
    }
    let monitor = Monitor::new()?;
    let transport = settings.queues.transport.as_ref().map(|transport| transport.build(&settings.queues.tls, &monitor));
    let blobs = settings.blobs.as_ref().map(|blobs| Blobs::new(blobs, monitor.clone()).map(Arc::new)).transpose()?;
    let worker = Worker { transport: transport.transpose()?, blobs, settings, monitor };

    let create_queues = (arguments.setup || arguments.setup_and_run) && !arguments.skip_queue_creation;
    if arguments.setup && !arguments.setup_and_run {
        return worker.set_up(create_queues).await;
    }
    worker.run(create_queues).await
}
