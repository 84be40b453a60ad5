//! The `audit-operator` binary.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Context;
use audit_operator::{WorkerImage, controller};
use auditorium_contract::choice::LogLevel;
use axum::{Router, http::StatusCode, routing::get};
use clap::Parser;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::level_filters::LevelFilter;

/// Runs audit workers for each AuditInstance in the cluster.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    image: WorkerImage,

    /// The port of /healthz and /readyz.
    #[arg(long, default_value_t = 9090)]
    port: u16,

    /// The least severe events that are logged.
    #[arg(long, default_value_t = LogLevel::Information)]
    log_level: LogLevel,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let log = tracing_subscriber::fmt().json().flatten_event(true).with_current_span(false).with_span_list(false);
    log.with_max_level(level_filter(arguments.log_level)).init();
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    let client = kube::Client::try_default()
        .await
        .context("cannot find a cluster: run in a pod with a service account, or set KUBECONFIG")?;
    let listener = listen(arguments.port).await?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    let listed = Arc::new(AtomicBool::new(false));

    tracing::info!(version = env!("CARGO_PKG_VERSION"), worker_image = arguments.image.name, "starting");
    // Every write is complete in itself and the next start repeats what is missing, so there is nothing to drain.
    tokio::select! {
        () = controller::run(client, arguments.image, listed.clone()) => anyhow::bail!("the watches ended"),
        served = axum::serve(listener, probes(listed)) => served.context("cannot serve the probes")?,
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    tracing::info!("stopped");
    Ok(())
}

/// Listens on IPv6 and IPv4, or on IPv4 where the kernel has nothing else.
async fn listen(port: u16) -> anyhow::Result<TcpListener> {
    let addresses = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    TcpListener::bind::<&[SocketAddr]>(&addresses)
        .await
        .with_context(|| format!("cannot listen on port {port}: choose another with --port"))
}

fn probes(listed: Arc<AtomicBool>) -> Router {
    let ready = move || async move {
        if listed.load(Ordering::Relaxed) {
            (StatusCode::OK, "ok")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "AuditInstances have not been listed yet")
        }
    };
    Router::new().route("/healthz", get("ok")).route("/readyz", get(ready))
}

fn level_filter(level: LogLevel) -> LevelFilter {
    match level {
        // The operator has nothing finer to say, and a library's trace could show a Secret.
        LogLevel::Trace | LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Information => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Error | LogLevel::Critical => LevelFilter::ERROR,
        LogLevel::None => LevelFilter::OFF,
    }
}
