//! `--check`: tries each server once, and says what it found. It creates nothing, and changes nothing that is stored.

use std::time::Duration;

use auditorium_contract::choice::ArchiveType;

use super::Worker;
use crate::{
    api::security::Guard,
    monitor::{Component, Fault, Reason},
    storage::Inspection,
    store::Store,
    transport::TransportSettings,
};

const TIME_LIMIT: Duration = Duration::from_secs(15);

#[derive(Default)]
struct Report {
    failures: usize,
}

impl Report {
    async fn add(&mut self, subject: &str, attempt: impl Future<Output = Result<String, Fault>>) {
        let silent = |_| {
            Fault::new(
                Reason::Timeout,
                format_args!("no answer within {TIME_LIMIT:?}; check its address and any firewall"),
            )
        };
        match tokio::time::timeout(TIME_LIMIT, attempt).await.map_err(silent).flatten() {
            Ok(finding) => println!("ok      {subject}: {finding}"),
            Err(fault) => {
                println!("FAILED  {subject}: {fault}");
                self.failures += 1;
            }
        }
    }
}

fn container_finding(exists: bool) -> String {
    if exists { "it can be written, listed and cleaned" } else { "the container is not created yet" }.into()
}

impl Worker {
    pub(super) async fn check(&self, notes: &[String]) -> anyhow::Result<()> {
        let (settings, mut report) = (&self.settings, Report::default());
        let unknown_keys = [
            settings.queues.transport.as_ref().and_then(TransportSettings::warning),
            settings.body_container.as_ref().and_then(|container| container.account.warning()),
            settings.archive.warning(),
        ];
        for note in notes.iter().chain(unknown_keys.iter().flatten()) {
            println!("note    {note}");
        }
        if let Some(transport) = &self.transport {
            let queues = &settings.queues;
            let backlog = async {
                match transport.backlog(&queues.audit).await {
                    Err(fault) if fault.reason == Reason::Unsupported => Ok(format!("it exists, but {fault}")),
                    count => Ok(format!("{} holds {} messages", queues.audit, count?)),
                }
            };
            report.add("audit queue", backlog).await;
            let destinations = [
                ("audit log queue", queues.forwards.then_some(&*queues.audit_log)),
                ("ServiceControl's queue", queues.primary.as_deref().map(|address| transport.queue_of(address))),
            ];
            for (subject, queue) in destinations.into_iter().filter_map(|(subject, queue)| Some((subject, queue?))) {
                report.add(subject, transport.check_destination(queue)).await;
            }
            // A transport notes this while it counts a queue.
            if let Some(fault) = self.monitor.trouble(Component::Queue) {
                report.add("audit queue", async { Err(fault) }).await;
            }
        }
        self.check_storage(&mut report).await;
        if let Some(blobs) = &self.blobs {
            report.add("blob store", async { blobs.check_rights().await.map(container_finding) }).await;
        }
        if settings.archive.kind != ArchiveType::Database {
            report.add("archive", async { settings.archive.check(&self.monitor).await.map(container_finding) }).await;
        }
        if let Some(certificate) = &settings.api.certificate {
            let read =
                certificate.server_config().map_err(|error| Fault::new(Reason::Error, format_args!("{error:#}")));
            report.add("certificate", async { read.map(|_| "it has its key".into()) }).await;
        }
        if let Some(authentication) = &settings.api.authentication {
            report.add("token issuer", Guard::new(authentication, self.monitor.clone())?.check()).await;
        }
        anyhow::ensure!(report.failures == 0, "{} of the checks failed", report.failures);
        Ok(())
    }

    async fn check_storage(&self, report: &mut Report) {
        let mut set_up = None;
        let database = async {
            let store = Store::connect(&self.settings.database, self.monitor.clone()).await?;
            let store = store.wanting_format(self.settings.storage_format);
            let is_set_up = store.check_format().await?;
            // What is stored can be inspected even if nothing can be written.
            set_up = is_set_up.then(|| store.clone());
            store.probe_without_change().await?;
            let (server, state) = (&store.server, if is_set_up { "set up" } else { "not set up yet" });
            let capabilities = server.capabilities.offered();
            Ok(format!("{} {}, writable, {state}; capabilities: {capabilities}", server.product, server.version))
        };
        report.add("database", database).await;
        let Some(store) = &set_up else { return };
        let inspection = Inspection { store, settings: self.settings.for_storage() };
        report.add("expiry", inspection.expiry()).await;
        report.add("search", inspection.search()).await;
        report.add("ownership", inspection.ownership()).await;
        if self.blobs.is_none() {
            report.add("bodies", inspection.bodies()).await;
        }
        report.add("running workers", inspection.running_workers()).await;
    }
}
