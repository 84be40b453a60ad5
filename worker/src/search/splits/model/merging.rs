//! Merging while a segment is being made, which a held lock stands in for. No faults come.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    World, copy_of,
    server::{Server, State},
};
use crate::{
    message::fields::Fields,
    search::{
        Engine,
        splits::{MemoryLimits, ledger::Manifest},
    },
};

/// Publishes `count` splits of one record each, and returns the rows of each split that there is afterwards.
async fn splits_after(count: u8, seals: bool, merge: usize) -> Vec<usize> {
    fastrand::seed(1);
    let first = State { manifest: Arc::new(Manifest { generation: 1, ..Manifest::default() }), ..State::default() };
    let world = World::new(Server::new(first, Instant::now(), None, seals));
    let engine = world.engine_with(MemoryLimits { builder: 3 << 20, merge });
    let ingesting = async {
        let state = engine.session_state(0).await;
        let _sealing = state.merge_memory.lock().await;
        for record in (0..count).map(copy_of) {
            engine.write(&[(&record, Fields::of(&record))]).await;
            sleep(Duration::from_secs(1)).await;
        }
        sleep(Duration::from_secs(10)).await;
        world.server.durable().manifest.splits.iter().map(|split| split.rows).collect()
    };
    tokio::select! {
        biased;
        () = world.server.run() => unreachable!(),
        () = engine.clone().work(CancellationToken::new()) => unreachable!(),
        splits = ingesting => splits,
    }
}

#[tokio::test(start_paused = true)]
async fn indexing_goes_on_while_a_large_merge_waits_for_memory() {
    let splits = splits_after(250, false, 100_000).await;
    assert_eq!(splits.iter().sum::<usize>(), 250);
    assert!(splits.len() < 100, "{splits:?}");
}

#[tokio::test(start_paused = true)]
async fn splits_that_wait_to_be_sealed_are_merged_only_beyond_the_next_200() {
    let mut splits = splits_after(250, true, 40 << 20).await;
    splits.sort_unstable();
    assert_eq!(splits.iter().sum::<usize>(), 250);
    assert!(splits.len() < 225 && splits[..200] == [1; 200], "{splits:?}");
}
