//! Decides how many writes the database can take at once: fewer while it is under pressure, then none for a while.

use std::time::{Duration, Instant};

/// How long a change is given to show its effect.
const STEP: Duration = Duration::from_secs(1);
/// The pressure may not be ours, and only a write shows the latency, so no pause lasts longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Pressure has ended only below this share of its threshold.
const RELIEF: f64 = 0.7;
/// WiredTiger makes its clients' own threads evict from here on.
const FULL_CACHE: f64 = 0.95;

/// A worker is short of CPU once it uses this share of its limit.
pub const CPU_BOUND: f64 = 0.85;

/// What counts as pressure.
#[derive(Debug, Clone, Copy)]
pub struct Thresholds {
    /// A write that takes this long.
    pub write_latency: Duration,
    /// This share of the cache being dirty.
    pub dirty_cache: f64,
}

/// What was seen since the last decision.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    /// This worker's writes.
    pub writes: WriteTimes,
    /// The database's cache, where it can be read.
    pub cache: Option<Cache>,
    /// Whether this worker is short of CPU, which slows its writes whatever the database does.
    pub is_cpu_bound: bool,
}

/// The writes since the last reading.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct WriteTimes {
    /// The mean of those that succeeded.
    pub mean: Option<Duration>,
    /// The age of the oldest that is under way.
    pub oldest: Option<Duration>,
    /// How many are under way.
    pub under_way: usize,
}

/// WiredTiger's cache, in shares of its size.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cache {
    /// Changed and not yet written out.
    pub dirty: f64,
    /// In use at all.
    pub used: f64,
}

/// The kind of pressure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pressure {
    /// Writes are slow.
    WriteLatency,
    /// The cache fills faster than it is written out.
    Cache,
}

#[derive(Debug, PartialEq, Eq)]
enum Level {
    High(Pressure),
    /// Between the two thresholds, or not known: nothing changes.
    Middling,
    Low,
}

/// The state of one worker's backpressure.
#[derive(Debug, Clone, Copy)]
pub struct Backpressure {
    /// How many writes may be under way; 0 is a pause.
    pub allowed: usize,
    /// Why that is less than the most.
    pub cause: Option<Pressure>,
    most: usize,
    changed_at: Instant,
    pressed_at: Instant,
}

impl Backpressure {
    /// No pressure yet.
    pub fn new(most: usize, now: Instant) -> Self {
        Self { allowed: most, cause: None, most, changed_at: now, pressed_at: now }
    }

    /// `open`, `throttled` or `paused`.
    pub fn state(&self) -> &'static str {
        match self.allowed {
            0 => "paused",
            allowed if allowed < self.most => "throttled",
            _ => "open",
        }
    }

    /// The state after `reading`.
    pub fn next(mut self, thresholds: &Thresholds, reading: &Reading, now: Instant) -> Self {
        let level = level(thresholds, reading);
        let (unchanged_for, calm_for) = (now - self.changed_at, now - self.pressed_at);
        if level != Level::Low {
            self.pressed_at = now;
        }
        let (allowed, cause) = match level {
            _ if self.allowed == 0 && unchanged_for >= LONGEST_PAUSE => (1, self.cause),
            // A pause makes no writes, so their absence says nothing about latency.
            _ if self.allowed == 0 && self.cause == Some(Pressure::WriteLatency) => return self,
            Level::High(cause) if self.allowed > 0 && unchanged_for >= settling_time(thresholds, cause) => {
                // From the writers in use, or cutting idle ones would count as a step.
                let halved = self.allowed.min(reading.writes.under_way.max(2)) / 2;
                (halved, Some(cause))
            }
            Level::Low if self.cause.is_some() && unchanged_for >= STEP && calm_for >= STEP => {
                let raised = (self.allowed + self.allowed.div_ceil(2).max(1)).min(self.most);
                (raised, self.cause.filter(|_| raised < self.most))
            }
            _ => return self,
        };
        Self { allowed, cause, changed_at: now, ..self }
    }
}

/// Slow writes that began before a cut must end before it can be judged.
fn settling_time(thresholds: &Thresholds, cause: Pressure) -> Duration {
    match cause {
        Pressure::WriteLatency => thresholds.write_latency.max(STEP),
        Pressure::Cache => STEP,
    }
}

fn level(thresholds: &Thresholds, Reading { writes, cache, is_cpu_bound }: &Reading) -> Level {
    let latency = writes.mean.max(writes.oldest).unwrap_or_default().div_duration_f64(thresholds.write_latency);
    let latency = if *is_cpu_bound { 0.0 } else { latency };
    let dirt = cache.map_or(0.0, |cache| cache.dirty / thresholds.dirty_cache);
    if dirt >= 1.0 || cache.is_some_and(|cache| cache.used >= FULL_CACHE) {
        Level::High(Pressure::Cache)
    } else if latency >= 1.0 {
        Level::High(Pressure::WriteLatency)
    } else if dirt.max(latency) >= RELIEF || (writes.mean.is_none() && writes.under_way > 0) {
        Level::Middling
    } else {
        Level::Low
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THRESHOLDS: Thresholds = Thresholds { write_latency: Duration::from_secs(1), dirty_cache: 0.2 };

    /// The writes allowed after each second, given the latency in milliseconds and the dirty percentage.
    fn run(most: usize, seconds: &[(usize, u64, u8)]) -> Vec<usize> {
        let mut now = Instant::now();
        let mut state = Backpressure::new(most, now);
        let readings = seconds.iter().flat_map(|&(count, millis, dirty)| [(millis, dirty)].repeat(count));
        let step = |(millis, dirty): (u64, u8)| {
            now += STEP;
            let mean = (state.allowed > 0).then_some(Duration::from_millis(millis));
            let writes = WriteTimes { mean, oldest: None, under_way: state.allowed };
            let cache = Some(Cache { dirty: f64::from(dirty) / 100.0, used: 0.8 });
            state = state.next(&THRESHOLDS, &Reading { writes, cache, is_cpu_bound: false }, now);
            assert_eq!(state.cause.is_some(), state.allowed < most);
            state.allowed
        };
        readings.map(step).collect()
    }

    #[test]
    fn a_busy_but_healthy_database_is_left_alone() {
        assert_eq!(run(4, &[(3, 990, 19)]), [4, 4, 4]);
    }

    #[test]
    fn concurrency_is_cut_before_the_pause_and_comes_back_in_steps() {
        assert_eq!(run(8, &[(5, 10, 25), (6, 10, 5)]), [4, 2, 1, 0, 0, 1, 2, 3, 5, 8, 8]);
    }

    #[test]
    fn nothing_resumes_just_below_the_threshold() {
        assert_eq!(run(4, &[(1, 10, 20), (3, 10, 19), (2, 800, 5), (1, 10, 13)]), [2, 2, 2, 2, 2, 2, 3]);
    }

    #[test]
    fn a_database_that_stays_slow_still_gets_writes() {
        assert_eq!(run(2, &[(14, 3000, 0)]), [1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0]);
    }

    #[test]
    fn a_write_that_never_ends_counts_as_slow_unless_the_worker_is_short_of_cpu() {
        let writes = WriteTimes { mean: None, oldest: Some(Duration::from_secs(2)), under_way: 1 };
        let levels =
            [false, true].map(|is_cpu_bound| level(&THRESHOLDS, &Reading { writes, cache: None, is_cpu_bound }));
        assert_eq!(levels, [Level::High(Pressure::WriteLatency), Level::Middling]);
    }
}
