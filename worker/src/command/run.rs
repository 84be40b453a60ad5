//! Running: serve, ingest, and drain when told to stop.

use std::sync::{Arc, OnceLock, atomic::Ordering};

use anyhow::Context;
use auditorium_contract::{
    setting::{self, Setting},
    tuning::{Tuned, Tuning},
};
use axum::Router;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::{
    api::{self, Api},
    monitor::{Component, probes},
    pipeline::{Pipeline, Writer},
    storage::Storage,
};

impl Worker {
    pub(super) async fn run(&self, create_queues: bool) -> anyhow::Result<()> {
        let Self { settings, monitor, .. } = self;
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tracing::info!(version = crate::VERSION, instance = settings.instance_name, "starting");
        log_tuning(&settings.tuning);

        let stop = CancellationToken::new();
        let api = Arc::new(Api { settings: settings.clone(), storage: OnceLock::new(), monitor: monitor.clone() });
        let probes = self.listen(setting::METRICS_PORT, settings.api.metrics_port).await?;
        tokio::spawn(serve(probes, probes::router(monitor.clone()), CancellationToken::new()));
        let listener = self.listen(setting::PORT, settings.api.port).await?;
        let serving = tokio::spawn(serve(listener, api::router(api.clone()), stop.clone()));

        let working = async {
            self.work(&api, create_queues, &stop).await;
            serving.await
        };
        let out_of_time = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            tracing::info!("stopping");
            monitor.ready.store(false, Ordering::Relaxed);
            stop.cancel();
            tokio::time::sleep(settings.shutdown_timeout).await;
        };
        tokio::select! {
            served = working => served?.context("the API server failed")?,
            () = out_of_time => tracing::warn!("ShutdownTimeout has passed; the broker will redeliver what is unacknowledged"),
        }
        Ok(())
    }

    /// A server that is down at the start is an outage like any other.
    async fn work(&self, api: &Api, create_queues: bool, stop: &CancellationToken) {
        let Self { settings, monitor, .. } = self;
        let set_up = async {
            let storage = monitor.insist(Component::Database, || Storage::open(settings, monitor)).await;
            let storage = api.storage.get_or_init(|| storage);
            if create_queues {
                monitor.insist(Component::Transport, || self.create_queues()).await;
            }
            storage
        };
        let Some(Storage { store, engine }) = stop.run_until_cancelled(set_up).await else { return };
        let Some(transport) = self.transport.clone() else {
            return monitor.ready.store(true, Ordering::Relaxed);
        };
        let pipeline = Pipeline {
            transport,
            queue: settings.queues.audit.clone(),
            store: store.clone(),
            writer: Writer { store: store.clone(), engine: engine.clone(), monitor: monitor.clone() },
            tuning: settings.tuning,
            keeping: settings.keeping,
            monitor: monitor.clone(),
        };
        pipeline.run(stop.clone()).await;
    }

    async fn listen(&self, setting: Setting, port: u16) -> anyhow::Result<TcpListener> {
        let hosts = match self.settings.api.hostname.as_str() {
            // `::` takes both families, where the host has IPv6 at all.
            "*" | "+" => &["::", "0.0.0.0"][..],
            "localhost" => &["127.0.0.1"],
            host => &[host.trim_matches(['[', ']'])],
        };
        let mut addresses = Vec::new();
        for &host in hosts {
            addresses.extend(
                tokio::net::lookup_host((host, port)).await.with_context(|| format!("Hostname {host} is unknown"))?,
            );
        }
        let listener = TcpListener::bind(&addresses[..]).await;
        let listener =
            listener.with_context(|| format!("cannot listen on port {port}; change {} or Hostname", setting.name))?;
        tracing::info!(setting = setting.name, address = %listener.local_addr()?, "listening");
        Ok(listener)
    }
}

async fn serve(listener: TcpListener, router: Router, stop: CancellationToken) -> std::io::Result<()> {
    axum::serve(listener, router).with_graceful_shutdown(stop.cancelled_owned()).await
}

fn log_tuning(tuning: &Tuning) {
    fn log(setting: Setting, tuned: Tuned<impl std::fmt::Debug>) {
        tracing::info!(setting = setting.name, value = ?tuned.value, origin = %tuned.origin, "tuning");
    }
    log(setting::BATCH_SIZE, tuning.batch_size);
    log(setting::MAX_PARALLEL_WRITERS, tuning.writers);
    log(setting::BATCH_TIMEOUT, tuning.batch_timeout);
    log(setting::MAXIMUM_CONCURRENCY_LEVEL, tuning.concurrency);
}
