//! `make bench`: real processes on this machine, each figure beside its baseline from the same run.

#![expect(clippy::unwrap_used, reason = "a broken benchmark should stop at once")]

mod archive_queries;
mod baseline;
mod cluster;
mod copies;
mod drain;
mod erasure;
mod growth;
mod index;
mod investigation;
mod memory;
mod paced;
mod persistence;
mod report;
mod screens;
mod sealing;
mod sizes;
mod stores;
mod timing;
mod transports;
mod variations;
mod write_path;

use std::path::PathBuf;

use anyhow::{Context, Result};
use auditorium_tests::process::{scratch, unless_interrupted};
use clap::{Parser, ValueEnum};
use tokio::sync::OnceCell;

use crate::stores::Stores;

/// Measures the worker. Nothing else should run meanwhile.
#[derive(Parser)]
struct Arguments {
    /// The parts to run; by default, all that need no cluster
    parts: Vec<Part>,
    /// The size of the smaller of the two stores of segments; the other is ten times as large. By default, making them
    /// takes 100 minutes
    #[arg(long, default_value_t = 2_000_000)]
    messages: usize,
    /// Keep those stores in this folder, and use the ones that it has. They expire after a week, and `erasure` can use
    /// them only once
    #[arg(long)]
    stores: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// From a full queue to stored records
    Store,
    /// Keeping up with an offered rate
    Paced,
    /// Keeping up with slow uploads
    Blob,
    /// The engine `Database`, with its text index
    TextIndex,
    /// `$facet` beside its fallback
    Facet,
    /// A database with too small a cache, with and without backpressure
    Backpressure,
    /// The requests of ServicePulse, idle and during ingestion
    Screens,
    /// From a full queue to searchable, with the engine `Worker`
    Index,
    /// The time from stored to searchable
    Freshness,
    /// Ingestion while the TTL index deletes as much
    Expiry,
    /// Ingestion and queries up to 2,000,000 messages
    Growth,
    /// Queries and memory as splits multiply
    Splits,
    /// The requests of ServicePulse over the two stores of segments
    Archive,
    /// The Search screen over both, and an export
    Investigation,
    /// Stores of billions, made from copies of segments
    Copies,
    /// Erasing 1,000 scattered messages of the large store, during ingestion
    Erasure,
    /// The cost of large messages
    Sizes,
    /// Peak memory under the worst queries, stalled readers and the worst bodies at once
    Memory,
    /// Each transport, beside a client that only drains its server
    Transports,
    /// Four pods against one; `make bench-cluster` runs it
    Pods,
    /// The operator with many instances; `make bench-cluster` runs it
    Operator,
}

#[tokio::main]
async fn main() -> Result<()> {
    unless_interrupted(bench(Arguments::parse())).await.context("interrupted")
}

async fn bench(Arguments { parts, messages, stores }: Arguments) {
    let (folder, opened) = (stores.unwrap_or_else(|| scratch("stores")), OnceCell::new());
    let stores = || opened.get_or_init(|| Stores::open(&folder, messages));
    let local = Part::value_variants().iter().copied().filter(|part| !matches!(part, Part::Pods | Part::Operator));
    for part in if parts.is_empty() { local.collect() } else { parts } {
        match part {
            Part::Store => write_path::store().await,
            Part::Paced => write_path::paced().await,
            Part::Screens => screens::screens().await,
            Part::Index => index::index().await,
            Part::Freshness => index::freshness().await,
            Part::Expiry => index::expiry().await,
            Part::Growth => growth::growth().await,
            Part::Splits => growth::splits().await,
            Part::Archive => archive_queries::archive(stores().await).await,
            Part::Investigation => investigation::investigation(stores().await).await,
            Part::Copies => copies::larger_stores(&stores().await.small).await,
            Part::Erasure => erasure::erasure(&stores().await.large.rig).await,
            Part::Sizes => sizes::sizes().await,
            Part::Memory => memory::memory().await,
            Part::Transports => transports::transports().await,
            Part::Blob => persistence::blob().await,
            Part::TextIndex => persistence::text_index().await,
            Part::Facet => persistence::facet().await,
            Part::Backpressure => persistence::backpressure().await,
            Part::Pods => cluster::pods().await.unwrap(),
            Part::Operator => cluster::operator().await.unwrap(),
        }
    }
}
