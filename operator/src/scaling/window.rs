//! Turns the last few samples of each pod into the load on the whole instance.

use std::collections::{BTreeMap, VecDeque};

use auditorium_contract::backpressure::CPU_BOUND;
use jiff::Timestamp;

use super::{
    Policy,
    sample::{Counters, Sample},
};

/// The intervals over which the load is measured.
pub const TICKS: usize = 4;
/// Backpressure counts once it has held a pod back for this share of the time.
const BACKPRESSURE_SHARE: f64 = 0.05;

/// Rates are in messages a second.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    /// The pods that the figures come from.
    pub pods: i32,
    pub rate: f64,
    pub arrivals: f64,
    /// The messages that cannot be found yet, wherever they are.
    pub backlog: f64,
    /// How many pods' worth of work is being done.
    pub busy_pods: f64,
    /// Whether anything was stored in the last interval.
    pub is_storing: bool,
    /// Whether messages waited throughout and none was stored.
    pub is_stalled: bool,
    /// The mean write, as seen by pods that have CPU to spare.
    pub write: Option<MeanWrite>,
    /// The share of writes that timed out or were refused for overload.
    pub overloaded_share: f64,
    pub has_backpressure: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct MeanWrite {
    pub seconds: f64,
    pub batch_size: f64,
}

#[derive(Debug, Clone, Default)]
pub struct SampleWindow {
    pods: BTreeMap<String, VecDeque<(Timestamp, Counters)>>,
    backlogs: VecDeque<BacklogReading>,
}

#[derive(Debug, Clone, Copy)]
struct BacklogReading {
    at: Timestamp,
    queued: f64,
    total: f64,
}

/// What one pod did over the window.
struct PodActivity {
    seconds: f64,
    done: Counters,
    cpu_share: f64,
    is_storing: bool,
}

impl SampleWindow {
    /// Gives `None` until there are two readings to compare.
    pub fn add(&mut self, policy: &Policy, samples: &[Sample], now: Timestamp) -> Option<Load> {
        let interval = policy.interval.as_secs_f64();
        let is_recent = |at: Timestamp| now.duration_since(at).as_secs_f64().abs() <= interval * (2 * TICKS) as f64;
        self.backlogs.retain(|backlog| is_recent(backlog.at));
        self.pods.retain(|_, history| {
            history.retain(|(at, _)| is_recent(*at));
            !history.is_empty()
        });

        let samples: Vec<_> = samples.iter().filter(|sample| sample.is_valid()).collect();
        let activity: Vec<_> = samples.iter().filter_map(|sample| self.add_sample(sample)).collect();
        // Each pod reads the same queue, within the same second.
        let mut readings: Vec<_> = samples.iter().filter_map(|sample| sample.queued).collect();
        readings.sort_by(f64::total_cmp);
        let queued = *readings.get(readings.len() / 2)?;
        let total = queued + samples.iter().map(|sample| sample.held).sum::<f64>();
        push_bounded(&mut self.backlogs, BacklogReading { at: now, queued, total });

        let first = self.backlogs.front()?;
        let seconds =
            Some(now.duration_since(first.at).as_secs_f64()).filter(|&it| it > 0.0 && !activity.is_empty())?;
        let sum = |part: &dyn Fn(&PodActivity) -> f64| activity.iter().map(part).sum::<f64>();
        let rate = sum(&|pod| pod.done.stored / pod.seconds);
        // Pods that leave a long queue unread are full, even if for a reason that no metric shows.
        let are_full = self.backlogs.iter().all(|backlog| backlog.queued > rate * interval);
        let overloaded = sum(&|pod| pod.done.overloaded_writes);
        Some(Load {
            pods: activity.len() as i32,
            rate,
            arrivals: (rate + (total - first.total) / seconds).max(0.0),
            backlog: total,
            busy_pods: sum(&|pod| if are_full { 1.0 } else { pod.utilization(policy) }),
            is_storing: activity.iter().any(|pod| pod.is_storing),
            is_stalled: rate == 0.0 && self.is_full() && self.backlogs.iter().all(|it| it.total > 0.0),
            write: mean_write(policy, &activity),
            overloaded_share: overloaded / (overloaded + sum(&|pod| pod.done.writes)).max(1.0),
            has_backpressure: activity
                .iter()
                .any(|pod| pod.done.backpressure_seconds > BACKPRESSURE_SHARE * pod.seconds),
        })
    }

    pub fn is_full(&self) -> bool {
        self.backlogs.len() > TICKS
    }

    fn add_sample(&mut self, sample: &Sample) -> Option<PodActivity> {
        let history = self.pods.entry(sample.process.clone()).or_default();
        let latest = history.back().and_then(|(_, last)| sample.counters.since(last));
        // Counters that went back may come forward again, so they are no start to measure from.
        if latest.is_none() && !history.is_empty() {
            history.clear();
            return None;
        }
        push_bounded(history, (sample.at, sample.counters));
        let (then, first) = history.front()?;
        let seconds = Some(sample.at.duration_since(*then).as_secs_f64()).filter(|&seconds| seconds > 0.0)?;
        let done = sample.counters.since(first)?;
        let cpu_share = done.cpu_seconds / seconds / sample.cpu_limit;
        Some(PodActivity { seconds, done, cpu_share, is_storing: latest?.stored > 0.0 })
    }
}

impl PodActivity {
    /// The share of its tightest resource that the pod uses.
    fn utilization(&self, Policy { tuning, .. }: &Policy) -> f64 {
        let done = &self.done;
        // A writer that is busy with small batches has room for larger ones.
        let stage = |seconds: f64, batches: f64, size: u32, slots: u32| {
            seconds / f64::from(slots) * (done.stored / batches.max(1.0) / f64::from(size)).min(1.0)
        };
        let records = stage(done.record_seconds, done.record_batches, tuning.batch_size.value, tuning.writers.value);
        let bodies = tuning
            .body_writer
            .map_or(0.0, |it| stage(done.body_seconds, done.body_batches, it.batch_size.value, it.writers.value));
        let background = done.index_seconds.max(done.archive_seconds);
        let busiest = records.max(bodies).max(background).max(done.window_full_seconds) / self.seconds;
        busiest.max(self.cpu_share).min(1.0)
    }

    /// The time of its writes, less what they may have spent frozen at the pod's CPU limit.
    fn database_seconds(&self, policy: &Policy) -> f64 {
        (self.done.write_seconds - self.done.throttled_seconds * f64::from(policy.tuning.writers.value)).max(0.0)
    }
}

fn mean_write(policy: &Policy, activity: &[PodActivity]) -> Option<MeanWrite> {
    let sum = |part: &dyn Fn(&PodActivity) -> f64| {
        activity.iter().filter(|pod| pod.cpu_share < CPU_BOUND).map(part).sum::<f64>()
    };
    let writes = sum(&|pod| pod.done.writes);
    (writes > 0.0).then(|| MeanWrite {
        seconds: sum(&|pod| pod.database_seconds(policy)) / writes,
        batch_size: (sum(&|pod| pod.done.stored) / sum(&|pod| pod.done.record_batches).max(1.0)).max(1.0),
    })
}

fn push_bounded<T>(history: &mut VecDeque<T>, item: T) {
    history.push_back(item);
    if history.len() > TICKS + 1 {
        history.pop_front();
    }
}
