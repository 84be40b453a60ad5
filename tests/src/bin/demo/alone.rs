//! The demo where no cluster can run.

use anyhow::Result;
use auditorium_tests::Rig;

use crate::{
    narration::{heading, is_watched, say, step},
    traffic::Traffic,
};

pub async fn run() -> Result<()> {
    heading("No Kubernetes here, so this is the worker alone, without the operator");
    say("The full demo needs root on Debian with cgroup v1, or kind with Docker.");

    let rig = step("Starting RabbitMQ and MongoDB", Rig::new()).await;
    let start = rig.worker(&[("TargetMessageIngestionRate", "2000")]);
    let worker = step("Starting audit-worker, tuned for 2,000 messages a second", start).await;

    let mut traffic = Traffic::new(&rig.queue, &worker.api);
    step("Publishing a shop's audit messages", traffic.flow()).await;
    traffic.show_newest().await?;

    if is_watched() {
        heading("Your turn, in another terminal");
        say(&format!("curl '{}/messages?per_page=1'", worker.api.url));
        traffic.trickle().await;
    }
    traffic.conclude();
    Ok(())
}
