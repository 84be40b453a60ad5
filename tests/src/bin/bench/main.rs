//! `make bench`: real processes on this machine, each figure beside its baseline from the same run.

#![expect(clippy::unwrap_used, reason = "a broken benchmark should stop at once")]

mod archive;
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
mod sizes;
mod timing;
mod transports;
mod variations;
mod write_path;

use clap::{Parser, ValueEnum};

/// Measures the worker. Nothing else should run meanwhile.
#[derive(Parser)]
struct Arguments {
    /// The parts to run; by default, all that need no cluster
    parts: Vec<Part>,
    /// How many messages the part `archive` stores at first; it goes on to ten times as many. The part `erasure` stores
    /// ten times as many too
    #[arg(long, default_value_t = 2_000_000)]
    messages: usize,
    /// End the part `archive` before it makes stores of billions from copies
    #[arg(long)]
    no_copies: bool,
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
    /// Sealing, queries and the page over segments, beside ClickHouse and up to 1.2 billion messages; over two hours
    Archive,
    /// Erasing 1,000 scattered messages of a large store, during ingestion; over three hours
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
async fn main() {
    let Arguments { parts, messages, no_copies } = Arguments::parse();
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
            Part::Archive => archive::archive(messages, !no_copies).await,
            Part::Erasure => archive::erasing(10 * messages).await,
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
