//! `--check`: tries each server once, and says what it found.

use std::time::Duration;

use super::Worker;
use crate::{
    api::security::Guard,
    monitor::{Fault, Reason},
    store::Store,
};

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
struct Report {
    failures: usize,
}

impl Report {
    async fn add(&mut self, subject: &str, attempt: impl Future<Output = Result<String, Fault>>) {
        let silent = |_| {
            Fault::new(
                Reason::Timeout,
                format_args!("no answer within {PATIENCE:?}; check its address and any firewall"),
            )
        };
        match tokio::time::timeout(PATIENCE, attempt).await.map_err(silent).flatten() {
            Ok(finding) => println!("ok      {subject}: {finding}"),
            Err(fault) => {
                println!("FAILED  {subject}: {fault}");
                self.failures += 1;
            }
        }
    }
}

impl Worker {
    pub(super) async fn check(&self) -> anyhow::Result<()> {
        let (settings, mut report) = (&self.settings, Report::default());
        if !settings.ignored.is_empty() {
            println!("note    these settings do not apply and are ignored: {}", settings.ignored.join(", "));
        }
        if let Some(transport) = &self.transport {
            let queues = &settings.queues;
            let used = [
                ("audit queue", Some(&queues.audit)),
                ("audit log queue", queues.forwards.then_some(&queues.audit_log)),
                ("ServiceControl's queue", queues.primary.as_ref()),
            ];
            for (subject, queue) in used.into_iter().filter_map(|(subject, queue)| Some((subject, queue?))) {
                report
                    .add(subject, async { Ok(format!("{queue} holds {} messages", transport.backlog(queue).await?)) })
                    .await;
            }
        }
        report.add("database", self.check_database()).await;
        if let Some(blobs) = &self.blobs {
            report
                .add("blob store", async {
                    blobs.check().await.map(|()| "it can be written, listed and cleaned".into())
                })
                .await;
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

    async fn check_database(&self) -> Result<String, Fault> {
        let store = Store::connect(&self.settings.database, self.monitor.clone()).await?;
        let state = if store.check_format().await? { "set up" } else { "not set up yet" };
        store.probe().await?;
        let server = &store.server;
        Ok(format!(
            "{} {}, writable, {state}; capabilities: {}",
            server.product,
            server.version,
            server.capabilities.offered()
        ))
    }
}
