//! Lets one operator of several work, by holding a Lease.

use std::time::Duration;

use anyhow::Context;
use kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::{sync::watch, task::JoinHandle};

/// How long the others wait for a leader that has died.
const LEASE_SECONDS: u64 = 15;
/// The Lease is renewed this long before it would end.
const GRACE_SECONDS: u64 = 5;
const RESIGNING_TIME: Duration = Duration::from_secs(3);

/// A standing bid for the Lease.
pub struct Candidacy {
    leads: watch::Receiver<bool>,
    campaign: JoinHandle<kube_lease_manager::Result<LeaseManager>>,
}

impl Candidacy {
    /// The Lease is in the client's own namespace.
    pub async fn declare(client: Client, lease: &str, identity: &str) -> anyhow::Result<Self> {
        let namespace = client.default_namespace().to_owned();
        let manager = LeaseManagerBuilder::new(client, lease).with_namespace(&namespace).with_identity(identity);
        let manager = manager.with_duration(LEASE_SECONDS).with_grace(GRACE_SECONDS).build().await;
        let manager =
            manager.with_context(|| format!("cannot use the Lease {namespace}/{lease}: check the operator's RBAC"))?;
        let (leads, campaign) = manager.watch().await;
        Ok(Self { leads, campaign })
    }

    /// Starts `work` once this operator leads. Fails when it no longer does.
    pub async fn lead<T>(&mut self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        self.leads.wait_for(|&leads| leads).await.context("the election has ended")?;
        tracing::info!("leading");
        tokio::select! {
            biased;
            _ = self.leads.wait_for(|&leads| !leads) => anyhow::bail!("another operator has taken the Lease"),
            outcome = work => outcome,
        }
    }

    /// Spares the others the wait for the Lease to end.
    pub async fn resign(self) {
        drop(self.leads);
        let _ = tokio::time::timeout(RESIGNING_TIME, self.campaign).await;
    }
}
