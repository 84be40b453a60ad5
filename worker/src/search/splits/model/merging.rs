//! How merging gets on beside indexing and sealing. A held lock stands in for a segment that is being made. No faults come.

use std::{sync::Arc, time::Duration};

use auditorium_split::{SplitMetadata, keys_with_expiry};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    World, copy_of,
    server::{Client, Server, State},
};
use crate::{
    message::{fields::Fields, ids::StorageKey, record::Record},
    search::{
        Engine,
        splits::{MemoryLimits, SplitEngine, background::SessionState, ledger::Manifest},
    },
    store::revisions::Revision,
};

fn calm_world(seals: bool) -> World {
    fastrand::seed(1);
    let first = State { manifest: Arc::new(Manifest { generation: 1, ..Manifest::default() }), ..State::default() };
    World::new(Server::new(first, Instant::now(), None, seals))
}

/// Runs a worker with `merge` bytes for merging until `work` is done, and returns the splits that there are then.
async fn splits_after(
    world: &World,
    merge: usize,
    work: impl AsyncFnOnce(&SplitEngine, &SessionState),
) -> Vec<SplitMetadata> {
    let (engine, stop) = (world.engine_with(MemoryLimits { builder: 3 << 20, merge }), CancellationToken::new());
    let working = async {
        work(&engine, &*engine.session_state(0).await).await;
        let splits = world.server.durable().manifest.splits.to_vec();
        stop.cancel();
        splits
    };
    tokio::select! {
        biased;
        () = world.server.run() => unreachable!(),
        (splits, ()) = async { tokio::join!(working, engine.clone().work(stop.clone())) } => splits,
    }
}

/// Writes a record a second, so that each has a split of its own, and waits for the last to be published.
async fn write(engine: &SplitEngine, count: usize) {
    for _ in 0..count {
        let record = Record { key: StorageKey(std::array::from_fn(|_| fastrand::u8(..))), ..copy_of(0) };
        engine.write(&[(&record, Fields::of(&record))]).await;
        sleep(Duration::from_secs(1)).await;
    }
    sleep(Duration::from_secs(10)).await;
}

/// The rows of each split, fewest first, once 250 records have been written while a segment is being made.
async fn rows_beside_sealing(seals: bool, merge: usize) -> Vec<usize> {
    let work = async |engine: &SplitEngine, state: &SessionState| {
        let _sealing = state.merge_memory.lock().await;
        write(engine, 250).await;
    };
    let mut rows: Vec<_> = splits_after(&calm_world(seals), merge, work).await.iter().map(|split| split.rows).collect();
    rows.sort_unstable();
    assert_eq!(rows.iter().sum::<usize>(), 250);
    rows
}

#[tokio::test(start_paused = true)]
async fn indexing_goes_on_while_a_large_merge_waits_for_memory() {
    let rows = rows_beside_sealing(false, 100_000).await;
    assert!(rows.len() < 100, "{rows:?}");
}

#[tokio::test(start_paused = true)]
async fn splits_that_wait_to_be_sealed_are_merged_only_beyond_the_next_200() {
    let rows = rows_beside_sealing(true, 40 << 20).await;
    assert!(rows.len() < 225 && rows[..200] == [1; 200], "{rows:?}");
}

#[tokio::test(start_paused = true)]
async fn a_merge_is_not_published_once_its_parts_wait_to_be_sealed() {
    let work = async |engine: &SplitEngine, state: &SessionState| {
        let _sealing = state.merge_memory.lock().await;
        write(engine, 3).await;
        let manifest = engine.ledger.manifest().await;
        engine.merge_splits(state, &manifest, manifest.splits.to_vec()).await;
    };
    let splits = splits_after(&calm_world(true), 40 << 20, work).await;
    assert_eq!(Vec::from_iter(splits.iter().map(|split| split.rows)), [1; 3]);
}

#[tokio::test(start_paused = true)]
async fn indexing_goes_on_while_the_splits_of_an_ended_session_are_merged() {
    // The first worker has no memory to merge in, and the second only enough for two or three parts.
    let world = calm_world(false);
    let left = splits_after(&world, 1, async |engine, _| write(engine, 600).await).await;
    let merge = 4 * left[0].term_bytes.max(left[0].bytes / 10);
    let splits = splits_after(&world, merge, async |engine, _| write(engine, 25).await).await;

    let unmerged = splits.iter().filter(|split| left.contains(split)).count();
    assert!((150..600).contains(&unmerged), "{unmerged} are left");
    assert_eq!(splits.iter().map(|split| split.rows).sum::<usize>(), 625);
}

#[tokio::test(start_paused = true)]
async fn during_an_erasure_the_splits_of_an_ended_session_are_merged_unless_they_have_its_rows() {
    let world = calm_world(true);
    let work = async |engine: &SplitEngine, state: &SessionState| {
        // It is never given back, so this session seals nothing as it ends.
        std::mem::forget(state.merge_memory.lock().await);
        write(engine, 300).await;
    };
    let left = splits_after(&world, 1, work).await;
    // The oldest 200 are left to sealing anyway.
    let (holder, engine) = (left.iter().max_by_key(|split| split.indexed_at).unwrap(), world.engine(0));
    let key = StorageKey(keys_with_expiry(holder, &engine.pages).unwrap()[0].0);
    let chosen = vec![(Fields::of(&world.server.durable().records[&key].0).processed_at.count(), key)];
    let announcing = async {
        let choose = move |state: &mut State| drop(Arc::make_mut(&mut state.chosen).insert(1, chosen.clone()));
        Client::new(world.server.clone()).write(choose).await;
        engine.begin_revision(&Revision { number: 1, ..Revision::default() }).await.unwrap();
    };
    tokio::select! { biased; () = world.server.run() => unreachable!(), () = announcing => {} }

    let work = async |engine: &SplitEngine, state: &SessionState| {
        let _sealing = state.merge_memory.lock().await;
        sleep(Duration::from_mins(2)).await;
        assert_eq!(engine.ledger.manifest().await.erasures().count(), 1);
    };
    let splits = splits_after(&world, 40 << 20, work).await;
    assert!(splits.len() < 225 && splits.contains(holder), "{} are left", splits.len());
    assert_eq!(splits.iter().map(|split| split.rows).sum::<usize>(), 300);
}
