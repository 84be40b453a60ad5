//! Spaces deliveries out, so that the workers of an instance together stay below a rate.

use std::time::Duration;

use tokio::time::Instant;

/// Time that went unused can be made up for this long. Timers are too coarse to wait for each message.
const CATCH_UP: Duration = Duration::from_millis(100);

pub struct RateLimit {
    per_second: u32,
    next: Instant,
}

impl RateLimit {
    pub fn new(per_second: u32, now: Instant) -> Self {
        Self { per_second, next: now }
    }

    /// How long until the next delivery may be taken, if it must wait.
    pub fn pause(&self, now: Instant) -> Option<Duration> {
        (now < self.next).then(|| self.next - now)
    }

    /// Counts a delivery against this worker's equal share.
    pub fn count(&mut self, now: Instant, workers: usize) {
        let earliest = now.checked_sub(CATCH_UP).unwrap_or(now);
        self.next = self.next.max(earliest) + Duration::from_secs(workers as u64) / self.per_second;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_worker_gets_its_share_and_a_quiet_hour_allows_no_burst() {
        for (workers, expected) in [(1, 10_101), (4, 2526)] {
            let mut limit = RateLimit::new(1000, Instant::now());
            let began = Instant::now() + Duration::from_hours(1);
            let (mut now, mut taken) = (began, 0);
            while now <= began + Duration::from_secs(10) {
                limit.count(now, workers);
                taken += 1;
                now += limit.pause(now).unwrap_or_default();
            }
            assert_eq!(taken, expected);
        }
    }
}
