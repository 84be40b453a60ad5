//! How much CPU the process uses, beside what its container allows.

use std::{
    collections::VecDeque,
    fs,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use auditorium_contract::backpressure::CPU_BOUND;
use rustix::time::{ClockId, clock_gettime};

use super::Monitor;

const TICK: Duration = Duration::from_millis(250);
/// The readings over which the process is judged to be short of CPU.
const REMEMBERED: usize = 8;

/// A container's limit.
#[derive(Debug, PartialEq)]
struct Quota {
    cores: f64,
    /// The length of all periods in which it ran out. The kernel's own figure adds up the waits of every core.
    throttled_seconds: f64,
}

impl Quota {
    /// From cgroup v2, or else v1.
    fn read() -> Option<Self> {
        let file = |name: &str| fs::read_to_string(format!("/sys/fs/cgroup/{name}")).ok();
        match file("cpu.max") {
            Some(limit) => Self::parse(&limit, &file("cpu.stat")?),
            None => {
                Self::parse(&(file("cpu/cpu.cfs_quota_us")? + &file("cpu/cpu.cfs_period_us")?), &file("cpu/cpu.stat")?)
            }
        }
    }

    fn parse(limit: &str, statistics: &str) -> Option<Self> {
        let mut micros = limit.split_whitespace().map(|number| number.parse::<u64>().ok().map(|number| number as f64));
        let (quota, period) = (micros.next()??, micros.next()??);
        let periods: f64 = statistics.lines().find_map(|line| line.strip_prefix("nr_throttled ")?.parse().ok())?;
        Some(Self { cores: quota / period, throttled_seconds: periods * period / 1e6 })
    }
}

impl Monitor {
    /// Keeps the CPU metrics and [`Self::is_cpu_bound`] current.
    pub async fn watch_cpu(self: Arc<Self>) {
        let machine = std::thread::available_parallelism().map_or(1.0, |cores| cores.get() as f64);
        let (metrics, mut readings) = (&self.metrics, VecDeque::new());
        loop {
            let used = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default().as_secs_f64();
            let quota = Quota::read().unwrap_or(Quota { cores: machine, throttled_seconds: 0.0 });
            metrics.cpu_limit.set(quota.cores);
            for (counter, total) in
                [(&metrics.cpu_seconds, used), (&metrics.cpu_throttled_seconds, quota.throttled_seconds)]
            {
                counter.inc_by((total - counter.get()).max(0.0));
            }
            readings.push_back((Instant::now(), used));
            if readings.len() > REMEMBERED
                && let Some((then, used_then)) = readings.pop_front()
            {
                let share = (used - used_then) / then.elapsed().as_secs_f64() / quota.cores;
                self.is_cpu_bound.store(share >= CPU_BOUND, Ordering::Relaxed);
            }
            tokio::time::sleep(TICK).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_read_from_either_version_of_cgroups() {
        let statistics = "nr_periods 90\nnr_throttled 40\nthrottled_usec 7000000\n";
        for limit in ["25000 100000\n", "25000\n100000\n"] {
            assert_eq!(Quota::parse(limit, statistics), Some(Quota { cores: 0.25, throttled_seconds: 4.0 }));
        }
        for none in ["max 100000\n", "-1\n100000\n"] {
            assert_eq!(Quota::parse(none, statistics), None);
        }
    }
}
