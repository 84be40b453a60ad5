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
    monitor::{Component, Fault, probes},
    pipeline::Pipeline,
    storage::Storage,
};

impl Worker {
    pub(super) async fn run(&self, create_queues: bool) -> anyhow::Result<()> {
        let Self { settings, monitor, .. } = self;
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tracing::info!(version = crate::VERSION, instance = settings.instance_name, "starting");
        log_tuning(&settings.tuning);
        let modes = [crate::VERSION.into(), settings.keeping.bodies.to_string(), settings.search.engine.to_string()];
        monitor.metrics.worker_info.with_label_values(&modes).set(1);

        let stop = CancellationToken::new();
        let api = Arc::new(Api { settings: settings.clone(), storage: OnceLock::new(), monitor: monitor.clone() });
        let probes = self.listen(setting::METRICS_PORT, settings.api.metrics_port).await?;
        tokio::spawn(serve(probes, probes::router(monitor.clone()), CancellationToken::new()));
        let listener = self.listen(setting::PORT, settings.api.port).await?;
        let serving = tokio::spawn(serve(listener, api::router(api.clone()), stop.clone()));

        let working = async {
            self.work(&api, create_queues, &stop).await?;
            serving.await?.context("the API server failed")
        };
        let out_of_time = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            tracing::info!("stopping");
            monitor.ready.store(false, Ordering::Relaxed);
            stop.cancel();
            tokio::time::sleep(settings.shutdown_timeout).await;
        };
        tokio::select! {
            served = working => served?,
            () = out_of_time => tracing::warn!("ShutdownTimeout has passed; the broker will redeliver what is unacknowledged"),
        }
        Ok(())
    }

    async fn work(&self, api: &Api, create_queues: bool, stop: &CancellationToken) -> anyhow::Result<()> {
        let (settings, monitor) = (self.settings.clone(), self.monitor.clone());
        let Some(storage) = stop.run_until_cancelled(self.open_storage()).await.transpose()? else { return Ok(()) };
        api.storage.get_or_init(|| storage.clone());
        tokio::spawn(storage.clone().maintain(settings.clone(), monitor.clone()));
        if create_queues {
            stop.run_until_cancelled(monitor.insist(Component::Transport, || self.create_queues())).await;
        }
        match self.transport.clone() {
            Some(transport) => Pipeline { transport, storage, settings, monitor }.run(stop.clone()).await,
            None => monitor.ready.store(true, Ordering::Relaxed),
        }
        Ok(())
    }

    /// A database that is down at the start is an outage like any other.
    async fn open_storage(&self) -> Result<Storage, Fault> {
        let attempt = || async {
            match Storage::open(&self.settings, self.blobs.clone(), &self.monitor).await {
                Err(fault) if !fault.is_final() => Err(fault),
                settled => Ok(settled),
            }
        };
        self.monitor.insist(Component::Database, attempt).await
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
    if let Some(bodies) = tuning.body_writer {
        log(setting::BODY_WRITER_BATCH_SIZE, bodies.batch_size);
        log(setting::BODY_WRITER_PARALLEL_WRITERS, bodies.writers);
        log(setting::BODY_WRITER_BATCH_TIMEOUT, bodies.batch_timeout);
    }
}
