//! Latencies.

use std::time::{Duration, Instant};

use auditorium_tests::{Api, Worker};

#[derive(Default)]
pub struct Timings(Vec<Duration>);

impl Timings {
    /// Gets each of `paths` in turn.
    pub async fn of(api: &Api, paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut timings = Self::default();
        for path in paths {
            timings.get(api, path.as_ref()).await;
        }
        timings
    }

    pub async fn get(&mut self, api: &Api, path: &str) {
        let began = Instant::now();
        api.get(path).await.error_for_status().unwrap().bytes().await.unwrap();
        self.add(began.elapsed());
    }

    pub fn add(&mut self, timing: Duration) {
        self.0.insert(self.0.partition_point(|&other| other < timing), timing);
    }

    pub fn millis(&self, percentile: usize) -> f64 {
        self.0[(self.0.len() * percentile).div_ceil(100) - 1].as_secs_f64() * 1000.0
    }

    /// Two cells of a table: p50 and p99.
    pub fn cells(&self) -> String {
        format!("{:.1} | {:.1}", self.millis(50), self.millis(99))
    }
}

/// The 99th percentile of a worker's write latency in milliseconds, interpolated as Prometheus does.
pub async fn write_p99(worker: &Worker) -> f64 {
    let metrics = worker.probe("/metrics").await.unwrap().1;
    let buckets =
        metrics.lines().filter_map(|line| line.strip_prefix("auditorium_write_duration_seconds_bucket{le=\""));
    let buckets = buckets.map(|line| line.split_once("\"} ").unwrap());
    let buckets: Vec<(f64, f64)> =
        buckets.map(|(bound, count)| (bound.parse().unwrap(), count.parse().unwrap())).collect();
    let rank = buckets.last().unwrap().1 * 0.99;
    let index = buckets.partition_point(|&(_, count)| count < rank);
    let ((low, below), (high, within)) =
        (index.checked_sub(1).map_or((0.0, 0.0), |index| buckets[index]), buckets[index]);
    (low + (high - low) * (rank - below) / (within - below)) * 1000.0
}
