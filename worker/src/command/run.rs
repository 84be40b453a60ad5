//! Running: serve, ingest, and drain when told to stop.

use std::sync::atomic::Ordering;

use anyhow::Context;
use auditorium_contract::{
    setting::{self, Setting},
    tuning::{Tuned, Tuning},
};
use futures::future::OptionFuture;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::{
    api::Api,
    import::Import,
    memory::{Budget, allocator},
    message::failed_import::Unusable,
    monitor::{Component, Fault},
    otlp,
    pipeline::{self, Writer},
    settings::{self, Environment},
    storage::Storage,
};

impl Worker {
    pub(super) async fn run(&self, create_queues: bool, environment: &Environment) -> anyhow::Result<()> {
        let Self { settings, monitor, .. } = self;
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tracing::info!(version = crate::VERSION, instance = settings.instance_name, "starting");
        log_tuning(&settings.tuning);
        log_memory(&settings.memory);
        let watched = monitor.clone();
        allocator::watch(settings.memory.limit, move |held| watched.memory_held.store(held, Ordering::Relaxed))
            .context("cannot start a thread; raise the limit on processes")?;
        let modes = [crate::VERSION.into(), settings.keeping.bodies.to_string(), settings.search.engine.to_string()];
        monitor.metrics.worker_info.with_label_values(&modes).set(1);
        // Prometheus sees no increase in a series that begins at 1.
        for kind in Unusable::KINDS {
            monitor.metrics.failed_imports.with_label_values(&[kind.reason()]);
        }

        tokio::spawn(monitor.clone().watch_cpu());

        let stop = CancellationToken::new();
        let api = Api::with_settings(settings.api.clone(), settings.for_api(), monitor.clone())?;
        self.serve_probes().await?;
        let serving = self.serve_api(&api, stop.clone()).await?;
        tokio::spawn({
            let api = api.clone();
            async move { api.refusals.keep_up(|| api.writer.get().map(|writer| writer.storage.store.clone())).await }
        });
        if let Some(outbox) = self.outbox.clone().filter(|_| settings.queues.ingests) {
            let api = api.clone();
            tokio::spawn(outbox.report_checks(move || api.writer.get().map(|writer| writer.storage.clone())));
        }

        let has_drained = CancellationToken::new();
        let otlp = monitor.note(Component::Telemetry, settings::otlp::read(environment, &settings.instance_name));
        let exporting = otlp.flatten().map(|it| tokio::spawn(otlp::export(it, monitor.clone(), has_drained.clone())));

        let working = async {
            self.work(&api, create_queues, &stop).await?;
            has_drained.cancel();
            OptionFuture::from(exporting).await;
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
        let Some(storage) = stop.run_until_cancelled(self.open_storage()).await.transpose()? else { return Ok(()) };
        let writer = api.writer.get_or_init(|| self.writer(storage.clone())).clone();
        tokio::spawn(storage.clone().run_housekeeping(self.settings.keeping.retention, self.monitor.clone()));
        let (settings, url) = (&self.settings, self.settings.import.url.clone());
        let import = url.map(|url| Import::new(url, &settings.import, writer.clone(), settings.keeping)).transpose()?;
        let importing = import.map(|import| tokio::spawn(stop.clone().run_until_cancelled_owned(import.run_once())));
        let working = async {
            self.ingest(writer, create_queues, stop).await;
            OptionFuture::from(importing).await.into_iter().for_each(|ended| crate::propagate_panic(ended.map(drop)));
        };
        tokio::select! {
            () = storage.while_running(working) => Ok(()),
            fault = storage.until_unusable() => Err(fault.into()),
        }
    }

    /// Returns after `stop`.
    async fn ingest(&self, writer: Writer, create_queues: bool, stop: &CancellationToken) {
        let (settings, monitor) = (&self.settings, &self.monitor);
        let Some((transport, outbox)) =
            self.transport.clone().zip(self.outbox.as_ref()).filter(|_| settings.queues.ingests)
        else {
            monitor.ready.store(true, Ordering::Relaxed);
            return stop.cancelled().await;
        };
        if create_queues {
            stop.run_until_cancelled(monitor.insist(Component::Transport, || self.create_queues())).await;
        }
        stop.run_until_cancelled(monitor.insist(Component::Sending, || outbox.probe())).await;
        pipeline::run(transport, writer, settings.for_pipeline(), stop.clone()).await;
    }

    /// A database that is down at the start is an outage like any other.
    async fn open_storage(&self) -> Result<Storage, Fault> {
        let attempt = || async {
            match Storage::connect(self.settings.for_storage(), self.blobs.clone(), &self.monitor).await {
                Err(fault) if !fault.is_final() => Err(fault),
                settled => Ok(settled),
            }
        };
        self.monitor.insist(Component::Database, attempt).await
    }
}

fn log_memory(budget: &Budget) {
    let (limit_mib, needed_mib) = (budget.limit >> 20, budget.total().div_ceil(1 << 20));
    tracing::info!(limit_mib, cache_mib = budget.cache >> 20, "memory");
    if budget.total() > budget.limit {
        let advice = "raise the limit, or lower Search/CacheSize";
        tracing::warn!(limit_mib, needed_mib, "under load, the worker may need more memory than its limit; {advice}");
    }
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
