//! Whether the work of a large message grows faster than its size.

use auditorium_tests::large::{SETTINGS, Shape};

use crate::{
    drain,
    report::{at_most, table},
};

const COPIES: usize = 20;

/// The worker's CPU for each message in ms, and its peak memory.
async fn cost(shape: Shape, shrink: usize) -> (f64, u64) {
    let rig = drain::rig(&SETTINGS).await;
    let worker = rig.worker(&[]).await;
    let before = worker.process().cpu();
    for copy in 0..COPIES {
        rig.queue.publish([shape.message(&copy.to_string(), shrink)]).await;
    }
    drain::until_stored(&worker, COPIES).await;
    ((worker.process().cpu() - before).as_secs_f64() * 1000.0 / COPIES as f64, worker.process().peak_memory_mib())
}

pub async fn sizes() {
    let mut runs = Vec::new();
    for shape in Shape::ALL {
        runs.push((shape, cost(shape, 4).await.0, cost(shape, 1).await));
    }
    let rows = runs.iter().map(|(shape, small, (large, peak))| format!("{shape:?} | {small:.1} | {large:.1} | {peak}"));
    table("Large messages", "Shape | Worker ms at a quarter of the size | At full size | Peak worker MiB", rows);
    // A square would give 16.
    at_most("Highest cost of four times the size", runs.iter().map(|run| run.2.0 / run.1).fold(0.0, f64::max), 6.0);
    at_most("Peak worker MiB", runs.iter().map(|run| run.2.1).max().unwrap() as f64, 256.0);
}
