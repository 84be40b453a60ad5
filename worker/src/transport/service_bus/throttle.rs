//! Leaves the namespace alone for a while once it throttles, as the endpoints draw on the same allowance.

use std::{sync::Mutex, time::Duration};

use tokio::time::{Instant, sleep_until};

use crate::{
    lock,
    monitor::{Fault, Reason},
};

/// What Service Bus asks for.
const SHORTEST: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(32);

/// Shared by all that one worker does on a namespace.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Pause>>);

struct Pause {
    length: Duration,
    end: Instant,
    cause: Fault,
}

impl Throttle {
    /// Begins a pause if `fault` calls for one. It is twice as long as the last, if that did not help.
    pub fn note(&self, fault: &Fault) {
        let (mut pause, now) = (lock(&self.0), Instant::now());
        let length = match &*pause {
            _ if fault.reason != Reason::Overloaded => return,
            Some(last) if now < last.end => return,
            Some(last) if now < last.end + LONGEST / 2 => LONGEST.min(2 * last.length),
            _ => SHORTEST,
        };
        // Workers that were throttled together should not come back together.
        let end = now + length.mul_f32(1.0 + fastrand::f32() / 4.0);
        *pause = Some(Pause { length, end, cause: fault.clone() });
    }

    /// Why there is a pause, if there is one.
    pub fn cause(&self) -> Option<Fault> {
        lock(&self.0).as_ref().filter(|pause| Instant::now() < pause.end).map(|pause| pause.cause.clone())
    }

    /// Does `work` once any pause is over.
    pub async fn after<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let end = lock(&self.0).as_ref().map(|pause| pause.end);
        if let Some(end) = end {
            sleep_until(end).await;
        }
        work.await.inspect_err(|fault| self.note(fault))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_pause_doubles_while_throttling_goes_on_and_starts_afresh_after_a_calm() {
        let throttle = Throttle::default();
        let wait_before = async |reason| {
            let began = Instant::now();
            let _ = throttle.after(async { Err::<(), _>(Fault::new(reason, "")) }).await;
            began.elapsed().as_secs_f32()
        };
        for least in [0.0, 2.0, 4.0, 8.0, 16.0, 32.0, 32.0] {
            let waited = wait_before(Reason::Overloaded).await;
            assert!((least..=least * 1.26).contains(&waited), "{waited} for {least}");
        }
        tokio::time::sleep(Duration::from_mins(1)).await;
        wait_before(Reason::Overloaded).await;
        assert!((2.0..2.6).contains(&wait_before(Reason::Timeout).await));
        assert_eq!(throttle.cause(), None);
    }
}
