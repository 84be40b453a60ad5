//! The demo without Kubernetes.

use std::path::{PathBuf, absolute};

use anyhow::Result;
use auditorium_tests::{Rig, browser};
use serde_json::json;

use crate::{
    narration::{heading, is_watched, step},
    queries,
    traffic::Traffic,
};

pub async fn run(screenshot: Option<PathBuf>) -> Result<()> {
    heading("The worker alone, without Kubernetes and the operator");

    let rig = step("Starting RabbitMQ and MongoDB", Rig::new()).await;
    let start = rig.worker(&[("TargetMessageIngestionRate", "2000")]);
    let worker = step("Starting audit-worker, tuned for 2,000 messages a second", start).await;

    let mut traffic = Traffic::new(&rig.queue, &worker.api);
    traffic.incident().await;
    if let Some(file) = screenshot {
        traffic.confirm().await;
        browser::run("screenshot.js", json!({"page": worker.api.page(), "file": absolute(file)?})).await;
        return Ok(());
    }
    step("Publishing a shop's audit messages, at a gentle pace", traffic.flow()).await;
    queries::show(&worker.api).await?;

    if is_watched() {
        heading("Your turn, in another terminal");
        queries::suggest(&worker.api);
        traffic.trickle().await;
    }
    traffic.conclude();
    Ok(())
}
