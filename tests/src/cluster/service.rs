//! Reaches pods from outside the cluster.

use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};

use super::command;
use crate::{Api, until};

/// Leads to whichever pods the Service selects, so it outlasts them, as a port forward would not.
pub struct ServiceProxy {
    /// The API behind the Service.
    pub api: Api,
    _kubectl: Child,
}

impl ServiceProxy {
    pub(super) async fn open(namespace: &str, name: &str) -> Result<Self> {
        let path = format!("/api/v1/namespaces/{namespace}/services/{name}:api/proxy");
        let arguments = ["proxy", "--address=127.0.0.1", "--port=0", &format!("--accept-paths=^{path}/")];
        let mut kubectl = command("kubectl", namespace, &arguments)?.stderr(Stdio::null()).spawn()?;
        let mut lines = BufReader::new(kubectl.stdout.as_mut().context("no standard output")?).lines();
        let line = lines.next_line().await?.context("kubectl proxy ended at once")?;
        let address =
            line.strip_prefix("Starting to serve on ").with_context(|| format!("kubectl proxy said: {line}"))?;

        let proxy = Self { api: Api::at(&format!("{address}{path}")), _kubectl: kubectl };
        proxy.answers().await;
        Ok(proxy)
    }

    /// Waits until a pod answers. A Service learns of a ready pod a moment after the operator does.
    pub async fn answers(&self) {
        until("the Service to answer", async || self.api.get("").await.status().is_success()).await;
    }
}
