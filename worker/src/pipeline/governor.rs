//! Feeds the backpressure decision with readings, and hands its result to the writer pool.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use auditorium_contract::backpressure::{Backpressure, Cache, Reading, Thresholds};
use tokio::{sync::watch, time::sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{monitor::Monitor, store::Store};

const TICK: Duration = Duration::from_millis(250);
const CACHE_TICK: Duration = Duration::from_secs(1);

pub struct Governor {
    /// Without them it only measures.
    pub thresholds: Option<Thresholds>,
    pub allowed: watch::Sender<usize>,
    pub store: Store,
    pub monitor: Arc<Monitor>,
}

impl Governor {
    /// A stopping worker has little time and little left to write, so `stop` lifts any limit.
    pub async fn run(self, stop: CancellationToken) {
        let most = *self.allowed.borrow();
        stop.run_until_cancelled(self.govern(most)).await;
        self.allowed.send_replace(most);
    }

    async fn govern(&self, most: usize) {
        let (seen, cache) = watch::channel(None);
        let _watching = AbortOnDropHandle::new(tokio::spawn(watch_cache(self.store.clone(), seen)));
        let (metrics, mut state) = (&self.monitor.metrics, Backpressure::new(most, Instant::now()));
        self.show(&state, 1);
        loop {
            let began = Instant::now();
            sleep(TICK).await;
            let is_cpu_bound = self.monitor.is_cpu_bound.load(Ordering::Relaxed);
            let reading = Reading { writes: self.store.clock.read(), cache: *cache.borrow(), is_cpu_bound };
            metrics.oldest_write_age.set(reading.writes.oldest.unwrap_or_default().as_secs_f64());
            if let Some(Cache { dirty, used }) = reading.cache {
                metrics.database_cache.with_label_values(&["dirty"]).set(dirty);
                metrics.database_cache.with_label_values(&["used"]).set(used);
            }
            metrics.backpressure_seconds.with_label_values(&labels(&state)).inc_by(began.elapsed().as_secs_f64());

            let next = self.thresholds.map_or(state, |thresholds| state.next(&thresholds, &reading, Instant::now()));
            if next.allowed != state.allowed {
                if next.cause.is_some() != state.cause.is_some() {
                    let [state, reason] = labels(&next);
                    tracing::info!(state, reason, writers = next.allowed, "backpressure");
                }
                self.show(&state, 0);
                self.show(&next, 1);
                self.allowed.send_replace(next.allowed);
            }
            state = next;
        }
    }

    fn show(&self, state: &Backpressure, value: i64) {
        self.monitor.metrics.backpressure.with_label_values(&labels(state)).set(value);
        self.monitor.metrics.allowed_writers.set(state.allowed as i64);
    }
}

fn labels(state: &Backpressure) -> [String; 2] {
    [state.state().into(), state.cause.map_or("None".into(), |cause| format!("{cause:?}"))]
}

/// Apart from the decisions, which must go on while the database does not answer.
async fn watch_cache(store: Store, seen: watch::Sender<Option<Cache>>) {
    while store.capabilities().cache_statistics {
        seen.send_replace(tokio::time::timeout(2 * CACHE_TICK, store.cache()).await.ok().flatten());
        sleep(CACHE_TICK).await;
    }
}
