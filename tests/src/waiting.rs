//! Waiting for something to happen, and giving up.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

/// Long enough that only a hang, not a busy machine, fails a test.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);
/// Under [`noting_overdue`], a wait that has run out goes on until it has taken this many times as long.
const OVERTIME: u32 = 5;

tokio::task_local! {
    static OVERDUE: RefCell<Vec<String>>;
}

/// Runs `work`, and returns what it waited too long for. The caller must fail if there is any.
///
/// A soak that ended at its first slow wait would never learn whether its faults had lost a message.
pub async fn noting_overdue<T>(work: impl Future<Output = T>) -> (T, Vec<String>) {
    OVERDUE.scope(RefCell::default(), async { (work.await, OVERDUE.with(RefCell::take)) }).await
}

/// Polls until `check` gives a value.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let (began, mut limit) = (Instant::now(), PATIENCE);
    loop {
        if let Some(value) = check().await {
            return value;
        }
        if began.elapsed() >= limit {
            let goes_on = limit == PATIENCE && OVERDUE.try_with(|it| it.borrow_mut().push(what.into())).is_ok();
            assert!(goes_on, "gave up waiting for {what}");
            println!("             still waiting for {what}, so this run will fail");
            limit *= OVERTIME;
        }
        tokio::time::sleep((began.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(500))).await;
    }
}

/// Polls until `check` holds.
pub async fn until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    eventually(what, async || check().await.then_some(())).await;
}

/// Tries until it succeeds.
pub async fn insist<T, F: Future<Output = anyhow::Result<T>>>(attempt: impl Fn() -> F) -> T {
    let began = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => assert!(began.elapsed() < PATIENCE, "gave up trying: {error:#}"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
