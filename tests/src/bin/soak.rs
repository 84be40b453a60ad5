//! `make soak`: many faults over many messages, with the time to recover and what a worker holds.

use anyhow::{Context, Result, ensure};
use auditorium_tests::{
    brokers::Transport,
    faults::{Episode, Load, Modes, Round, Topology, upgrade},
    process::{Holdings, unless_interrupted},
    waiting::noting_overdue,
};
use clap::Parser;

/// The checker reads each message three times as JSON, which is mostly allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LONGEST_RECOVERY: f64 = 30.0;
const WRITE_DEADLINE: f64 = 60.0;
/// Level means that the last quarter of the run holds at most this much of what the second did.
const LEVEL: f64 = 1.25;

/// Checks that no fault loses, doubles or changes a message.
#[derive(Parser)]
struct Arguments {
    /// Fixes the faults and the messages; by default, a new one
    #[arg(long)]
    seed: Option<u64>,
    /// What the database is
    #[arg(long, default_value = "replica-set")]
    topology: Topology,
    /// How often each of the 27 kinds of fault comes
    #[arg(long, default_value_t = 8)]
    decks: usize,
    /// The least number of messages, over which the faults are spread
    #[arg(long, default_value_t = 2_000_000)]
    messages: u64,
    /// Instead of the faults, upgrade from this `audit-worker` of the first release
    #[arg(long)]
    upgrade_from: Option<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    unless_interrupted(soak(Arguments::parse())).await.context("interrupted")?
}

async fn soak(Arguments { seed, topology, decks, messages, upgrade_from }: Arguments) -> Result<()> {
    if let Some(first_release) = upgrade_from {
        println!("\n{} messages: none lost, doubled or changed", upgrade(&first_release).await);
        return Ok(());
    }
    // Azurite is too slow to give back more than a few of the bodies.
    let load = |bodies, per_second, at_least| Load {
        transport: Transport::RabbitMq,
        modes: Modes { bodies, engine: "Worker" },
        per_second,
        at_least,
    };
    let loads = vec![load("Database", 2000, messages), load("Blob", 25, 0)];
    let round = Round { seed: seed.unwrap_or_else(|| fastrand::u32(..).into()), topology, decks, overlap: 5, loads };
    let ((episodes, messages), overdue) = noting_overdue(round.run()).await;

    let faults: usize = episodes.iter().map(|episode| episode.faults).sum();
    println!(
        "\n{faults} faults in {} episodes, over {messages} messages: none lost, doubled or changed",
        episodes.len()
    );
    let mut is_met = true;
    for (had_silence, most) in [(false, LONGEST_RECOVERY), (true, LONGEST_RECOVERY + WRITE_DEADLINE)] {
        let alike = episodes.iter().filter(|episode| episode.had_silence == had_silence);
        let longest = alike.map(|episode| episode.recovery.as_secs_f64()).fold(0.0, f64::max);
        println!(
            "Longest recovery, {} a silence: {longest:.1} s, of {most}",
            if had_silence { "after" } else { "without" }
        );
        is_met &= longest <= most;
    }
    let quarter = episodes.len() / 4;
    let (early, late) = (&episodes[quarter..2 * quarter], &episodes[episodes.len() - quarter..]);
    let measures: [(_, Measure); 3] =
        [("MiB", |it| it.resident_mib), ("Connections", |it| it.sockets), ("File descriptors", |it| it.descriptors)];
    for (name, measure) in measures {
        let (early, late) = (median(early, measure), median(late, measure));
        println!("{name} of one worker: {early} in the second quarter, {late} in the last");
        is_met &= late as f64 <= early as f64 * LEVEL;
    }
    ensure!(overdue.is_empty(), "it waited too long for {}", overdue.join(", "));
    ensure!(is_met, "a recovery took too long, or a worker holds more and more");
    Ok(())
}

type Measure = fn(&Holdings) -> u64;

fn median(episodes: &[Episode], measure: Measure) -> u64 {
    let mut values: Vec<_> = episodes.iter().map(|episode| measure(&episode.holdings)).collect();
    values.sort_unstable();
    values[values.len() / 2]
}
