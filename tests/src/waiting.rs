//! Waiting for something to happen, and giving up.

use std::{cell::RefCell, time::Duration};

use tokio::time::{Instant, sleep};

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
        sleep((began.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(500))).await;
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
        sleep(Duration::from_millis(100)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn wait(what: &str, minutes: u64) {
        let due = Instant::now() + Duration::from_mins(minutes);
        until(what, async || Instant::now() >= due).await;
    }

    #[tokio::test(start_paused = true)]
    async fn a_soak_notes_a_slow_wait_once_and_goes_on() {
        let (_, overdue) = noting_overdue(async { tokio::join!(wait("the quick", 2), wait("the slow", 14)) }).await;
        assert_eq!(overdue, ["the slow"]);
    }

    #[tokio::test(start_paused = true)]
    #[should_panic(expected = "gave up waiting for a hang")]
    async fn a_soak_gives_up_in_the_end() {
        noting_overdue(wait("a hang", 16)).await;
    }

    #[tokio::test(start_paused = true)]
    #[should_panic(expected = "gave up waiting for the slow")]
    async fn a_test_gives_up_after_three_minutes() {
        wait("the slow", 4).await;
    }
}
