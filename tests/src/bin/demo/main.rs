//! What `make demo` shows: audit messages on their way from RabbitMQ, through workers, into MongoDB and out of the API.

mod alone;
mod chart;
mod kubernetes;
mod narration;
mod queries;
mod scaling;
mod traffic;

use std::path::PathBuf;

use anyhow::Result;
use auditorium_tests::process::unless_interrupted;
use clap::Parser;

/// Shows Auditorium at work. On a terminal it goes on until Ctrl-C; elsewhere it ends by itself.
#[derive(Parser)]
struct Arguments {
    /// Run the worker as a plain process, with no Kubernetes and no operator.
    #[arg(long)]
    worker_alone: bool,

    /// Draw how the pods scaled, as an SVG file.
    #[arg(long, value_name = "FILE", conflicts_with = "worker_alone")]
    chart: Option<PathBuf>,

    /// Take a picture of the page, as a PNG file, and end.
    #[arg(long, value_name = "FILE", requires = "worker_alone")]
    screenshot: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { worker_alone, chart, screenshot } = Arguments::parse();
    let demo = async { if worker_alone { alone::run(screenshot).await } else { kubernetes::run(chart).await } };
    unless_interrupted(demo).await.unwrap_or(Ok(()))
}
