//! The worker's Prometheus metrics. Their names and meanings are in the contract.

use std::{collections::BTreeMap, time::Duration};

use auditorium_contract::metric::{self, Metric};
use prometheus::{
    Counter, CounterVec, Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge,
    IntGaugeVec, Opts, Registry, Result, TextEncoder, core::Collector, proto::MetricFamily,
};
use tokio::time::{Instant, timeout};

const SECONDS: &[f64] = &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

macro_rules! metrics {
    ($($field:ident: $kind:ty = $metric:ident,)+) => {
        /// A handle on each metric.
        #[derive(Debug)]
        pub struct Metrics {
            registry: Registry,
            $(#[doc = concat!("See [`metric::", stringify!($metric), "`].")] pub $field: $kind,)+
        }

        impl Metrics {
            pub(super) fn new() -> Result<Self> {
                let registry = Registry::new();
                #[cfg(target_os = "linux")]
                registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
                Ok(Self { $($field: register(&registry, metric::$metric)?,)+ registry })
            }
        }
    };
}

metrics! {
    messages_received: IntCounter = MESSAGES_RECEIVED,
    messages_stored: IntCounter = MESSAGES_STORED,
    duplicate_messages: IntCounter = DUPLICATE_MESSAGES,
    expired_messages: IntCounter = EXPIRED_MESSAGES,
    discarded_messages: IntCounterVec = DISCARDED_MESSAGES,
    failed_imports: IntCounterVec = FAILED_IMPORTS,
    unreadable_headers: IntCounterVec = UNREADABLE_HEADERS,
    messages_sent: IntCounterVec = MESSAGES_SENT,
    messages_unsent: IntCounterVec = MESSAGES_UNSENT,
    in_flight_messages: IntGauge = IN_FLIGHT_MESSAGES,
    in_flight_bytes: IntGauge = IN_FLIGHT_BYTES,
    window_full_seconds: Counter = WINDOW_FULL_SECONDS,
    queue_backlog: IntGaugeVec = QUEUE_BACKLOG,
    queue_dead_letters: IntGaugeVec = QUEUE_DEAD_LETTERS,
    cpu_seconds: Counter = CPU_SECONDS,
    cpu_limit: Gauge = CPU_LIMIT,
    cpu_throttled_seconds: Counter = CPU_THROTTLED_SECONDS,
    memory_budget: IntGaugeVec = MEMORY_BUDGET,
    memory_reserved: IntGaugeVec = MEMORY_RESERVED,
    batches: IntCounterVec = BATCHES,
    stage_busy_seconds: CounterVec = STAGE_BUSY_SECONDS,
    stage_blocked_seconds: CounterVec = STAGE_BLOCKED_SECONDS,
    stage_slots: IntGaugeVec = STAGE_SLOTS,
    unindexed_messages: IntGauge = UNINDEXED_MESSAGES,
    index_lag: Gauge = INDEX_LAG,
    messages_indexed: IntCounter = MESSAGES_INDEXED,
    batches_inherited: IntCounter = BATCHES_INHERITED,
    index_splits: IntGauge = INDEX_SPLITS,
    index_bytes: IntGauge = INDEX_BYTES,
    index_cache_bytes: IntGauge = INDEX_CACHE_BYTES,
    index_read_bytes: IntCounter = INDEX_READ_BYTES,
    messages_sealed: IntCounter = MESSAGES_SEALED,
    archive_lag: Gauge = ARCHIVE_LAG,
    archive_segments: IntGauge = ARCHIVE_SEGMENTS,
    archive_messages: IntGauge = ARCHIVE_MESSAGES,
    archive_bytes: IntGauge = ARCHIVE_BYTES,
    storage_bytes: IntGaugeVec = STORAGE_BYTES,
    storage_expected_bytes: IntGaugeVec = STORAGE_EXPECTED_BYTES,
    storage_cap_bytes: IntGaugeVec = STORAGE_CAP_BYTES,
    storage_capped: IntGauge = STORAGE_CAPPED,
    messages_evicted: IntCounter = MESSAGES_EVICTED,
    retention_outdated: IntGauge = RETENTION_OUTDATED,
    import_messages: IntGaugeVec = IMPORT_MESSAGES,
    import_remaining: IntGaugeVec = IMPORT_REMAINING,
    write_duration: Histogram = WRITE_DURATION,
    oldest_write_age: Gauge = OLDEST_WRITE_AGE,
    backpressure: IntGaugeVec = BACKPRESSURE,
    backpressure_seconds: CounterVec = BACKPRESSURE_SECONDS,
    allowed_writers: IntGauge = ALLOWED_WRITERS,
    database_cache: GaugeVec = DATABASE_CACHE,
    database_disk: IntGaugeVec = DATABASE_DISK,
    database_size: IntGaugeVec = DATABASE_SIZE,
    database_info: IntGaugeVec = DATABASE_INFO,
    database_capability: IntGaugeVec = DATABASE_CAPABILITY,
    worker_info: IntGaugeVec = WORKER_INFO,
    blob_request_duration: HistogramVec = BLOB_REQUEST_DURATION,
    searches: IntCounterVec = SEARCHES,
    retries: IntCounterVec = RETRIES,
    trouble: IntGaugeVec = TROUBLE,
    http_request_duration: HistogramVec = HTTP_REQUEST_DURATION,
}

impl Metrics {
    /// Everything, in Prometheus's text format.
    pub fn render(&self) -> Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }

    /// Everything, as it is now.
    pub(crate) fn gather(&self) -> Vec<MetricFamily> {
        self.registry.gather()
    }

    /// Does a piece of a stage's work, and counts its time.
    pub async fn busy<T>(&self, stage: &str, work: impl Future<Output = T>) -> T {
        timed(&self.stage_busy_seconds.with_label_values(&[stage]), work).await
    }

    /// Waits for a stage, and counts the time.
    pub async fn blocked<T>(&self, stage: &str, wait: impl Future<Output = T>) -> T {
        timed(&self.stage_blocked_seconds.with_label_values(&[stage]), wait).await
    }
}

/// The value of a gauge that has only one series, if it is set. Asking the gauge itself would create that.
pub(crate) fn reading(gauge: &IntGaugeVec) -> Option<i64> {
    Some(gauge.collect().first()?.get_metric().first()?.get_gauge().get_value() as i64)
}

/// The same for a gauge with one label: the series that are set, by their values of that.
pub(crate) fn readings(gauge: &IntGaugeVec) -> BTreeMap<String, i64> {
    let series = gauge.collect().into_iter().flat_map(|mut family| family.take_metric());
    series.filter_map(|it| Some((it.get_label().first()?.value().into(), it.get_gauge().get_value() as i64))).collect()
}

/// Counts as it goes, so that work which takes long shows before it has ended.
async fn timed<T>(seconds: &Counter, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        let began = Instant::now();
        let outcome = timeout(Duration::from_millis(500), &mut work).await;
        seconds.inc_by(began.elapsed().as_secs_f64());
        if let Ok(outcome) = outcome {
            return outcome;
        }
    }
}

fn register<K: Kind>(registry: &Registry, metric: Metric) -> Result<K> {
    let collector = K::create(Opts::new(metric.name, metric.help), metric.labels)?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}

trait Kind: Collector + Clone + 'static {
    fn create(opts: Opts, labels: &[&str]) -> Result<Self>;
}

macro_rules! kinds {
    ($($($kind:ty),+ => $create:expr;)+) => {
        $($(impl Kind for $kind {
            fn create(opts: Opts, labels: &[&str]) -> Result<Self> {
                let create: fn(Opts, &[&str]) -> Result<Self> = $create;
                create(opts, labels)
            }
        })+)+
    };
}

kinds! {
    Counter, Gauge, IntCounter, IntGauge => |opts, _| Self::with_opts(opts);
    CounterVec, GaugeVec, IntCounterVec, IntGaugeVec => Self::new;
    Histogram => |opts, _| Self::with_opts(HistogramOpts::from(opts).buckets(SECONDS.into()));
    HistogramVec => |opts, labels| Self::new(HistogramOpts::from(opts).buckets(SECONDS.into()), labels);
}
