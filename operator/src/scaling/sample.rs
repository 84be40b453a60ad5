//! What one scrape of one worker says.

use auditorium_contract::{
    metric::{self, Metric},
    trouble::Reason,
};
use auditorium_crds::DatabaseStatus;
use jiff::Timestamp;

#[derive(Debug, Clone, Default)]
pub struct Sample {
    /// Changes with the pod, and when its container restarts.
    pub process: String,
    pub started: Timestamp,
    pub at: Timestamp,
    /// The deliveries that it has taken from the queue.
    pub received: f64,
    pub counters: Counters,
    /// The messages in the queue, which all pods share.
    pub queued: Option<f64>,
    /// The messages that this pod has taken and not yet made searchable.
    pub held: f64,
    pub cpu_limit: f64,
    pub database: Option<DatabaseStatus>,
    pub history: History,
    pub is_troubled: bool,
}

/// What a worker says of the stored messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct History {
    /// `None` without a cap.
    pub is_capped: Option<bool>,
    pub import: Option<ImportProgress>,
    pub has_outdated_retention: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImportProgress {
    pub id: u64,
    pub has_ended: bool,
    pub read: u64,
    pub total: u64,
    pub missing: u64,
    pub seconds_left: Option<u64>,
}

impl History {
    /// Without any other import than this one. Pods with an earlier spec tell of theirs.
    pub fn of_import(self, id: Option<u64>) -> Self {
        Self { import: self.import.filter(|import| Some(import.id) == id), ..self }
    }

    /// All that either says.
    pub fn with(self, other: Self) -> Self {
        Self {
            is_capped: self.is_capped.max(other.is_capped),
            import: self.import.max(other.import),
            has_outdated_retention: self.has_outdated_retention || other.has_outdated_retention,
        }
    }
}

/// How many deliveries one process has taken since it started.
#[derive(Debug)]
pub struct ReceivedCount {
    pub process: String,
    pub started: Timestamp,
    pub count: f64,
}

macro_rules! counters {
    ($($name:ident),+) => {
        /// Totals since the process started, or their growth between two samples.
        #[derive(Debug, Clone, Copy, Default)]
        pub struct Counters { $(pub $name: f64,)+ }

        impl Counters {
            /// `None` if one of them has been reset, or is no number.
            pub fn since(&self, earlier: &Self) -> Option<Self> {
                let growth = |growth: f64| (growth.is_finite() && growth >= 0.0).then_some(growth);
                Some(Self { $($name: growth(self.$name - earlier.$name)?,)+ })
            }
        }
    };
}

counters! {
    stored, writes, write_seconds, overloaded_writes, record_batches, record_seconds, body_batches, body_seconds,
    index_seconds, archive_seconds, window_full_seconds, backpressure_seconds, cpu_seconds, throttled_seconds
}

impl Sample {
    /// Reads Prometheus text. `None` if it is not a worker's.
    pub fn parse(pod: &str, text: &str, at: Timestamp) -> Option<Self> {
        let page = MetricsPage::new(text);
        let sum = |metric: Metric, labels: &[&str]| page.values(metric.name, labels).sum::<f64>();
        let only = |name: &str| page.values(name, &[]).next();
        let [records, bodies, index] = [r#"stage="records""#, r#"stage="bodies""#, r#"stage="index""#];
        let retried = |reason| sum(metric::RETRIES, &[r#"component="Database""#, &format!("reason=\"{reason}\"")]);
        let counters = Counters {
            // What a rule discards is work too.
            stored: only(metric::MESSAGES_STORED.name)? + sum(metric::DISCARDED_MESSAGES, &[]),
            writes: only(&format!("{}_count", metric::WRITE_DURATION.name))?,
            write_seconds: only(&format!("{}_sum", metric::WRITE_DURATION.name))?,
            overloaded_writes: retried(Reason::Timeout) + retried(Reason::Overloaded),
            record_batches: sum(metric::BATCHES, &[records]),
            record_seconds: sum(metric::STAGE_BUSY_SECONDS, &[records]),
            body_batches: sum(metric::BATCHES, &[bodies]),
            body_seconds: sum(metric::STAGE_BUSY_SECONDS, &[bodies]),
            index_seconds: sum(metric::STAGE_BUSY_SECONDS, &[index]),
            archive_seconds: sum(metric::STAGE_BUSY_SECONDS, &[r#"stage="archive""#]),
            window_full_seconds: sum(metric::WINDOW_FULL_SECONDS, &[]),
            backpressure_seconds: sum(metric::BACKPRESSURE_SECONDS, &[r#"state="throttled""#])
                + sum(metric::BACKPRESSURE_SECONDS, &[r#"state="paused""#]),
            cpu_seconds: only(metric::CPU_SECONDS.name)?,
            throttled_seconds: sum(metric::CPU_THROTTLED_SECONDS, &[]),
        };
        let label = |name| page.label(metric::DATABASE_INFO.name, name).map(|text| format!("{text:.64}"));
        let imported = |part| sum(metric::IMPORT_MESSAGES, &[&format!("part=\"{part}\"")]) as u64;
        let import_id = || {
            let (_, labels, _) = page.0.iter().find(|it| it.0 == metric::IMPORT_REMAINING.name)?;
            labels.split('"').nth(1)?.parse().ok()
        };
        let history = History {
            is_capped: only(metric::STORAGE_CAP_BYTES.name).map(|_| sum(metric::STORAGE_CAPPED, &[]) > 0.0),
            import: only(metric::IMPORT_REMAINING.name).map(|left| ImportProgress {
                id: import_id().unwrap_or_default(),
                has_ended: left == 0.0,
                read: imported("read"),
                total: imported("total"),
                missing: imported("missing"),
                seconds_left: (left > 0.0).then_some(left as u64),
            }),
            has_outdated_retention: sum(metric::RETENTION_OUTDATED, &[]) > 0.0,
        };
        let started = only("process_start_time_seconds");
        Some(Self {
            process: format!("{pod}/{}", started.unwrap_or_default()),
            started: started.and_then(|second| Timestamp::from_second(second as i64).ok()).unwrap_or(at),
            received: sum(metric::MESSAGES_RECEIVED, &[]),
            at,
            counters,
            queued: only(metric::QUEUE_BACKLOG.name),
            held: sum(metric::IN_FLIGHT_MESSAGES, &[]) + sum(metric::UNINDEXED_MESSAGES, &[]),
            cpu_limit: only(metric::CPU_LIMIT.name)?,
            database: label("product")
                .zip(label("version"))
                .map(|(product, version)| DatabaseStatus { product, version }),
            history,
            is_troubled: sum(metric::TROUBLE, &[]) > 0.0,
        })
    }

    pub fn received_count(&self) -> ReceivedCount {
        ReceivedCount { process: self.process.clone(), started: self.started, count: self.received }
    }

    /// Whether its gauges are numbers that can be true.
    pub fn is_valid(&self) -> bool {
        let gauges = [self.held, self.queued.unwrap_or_default(), self.cpu_limit];
        gauges.iter().all(|value| value.is_finite() && *value >= 0.0) && self.cpu_limit > 0.0
    }
}

/// Each series as its name, its labels and its value.
struct MetricsPage<'a>(Vec<(&'a str, &'a str, f64)>);

impl<'a> MetricsPage<'a> {
    fn new(text: &'a str) -> Self {
        let series = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
            let (series, value) = line.rsplit_once(' ')?;
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            Some((name, labels, value.parse().ok()?))
        });
        Self(series.collect())
    }

    fn values(&self, name: &str, wanted: &[&str]) -> impl Iterator<Item = f64> {
        let matching = self.0.iter().filter(move |it| it.0 == name && wanted.iter().all(|label| it.1.contains(label)));
        matching.map(|it| it.2)
    }

    fn label(&self, name: &str, label: &str) -> Option<&'a str> {
        let (_, labels, _) = self.0.iter().find(|it| it.0 == name && it.2 > 0.0)?;
        labels.split_once(&format!("{label}=\""))?.1.split('"').next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = r#"# HELP auditorium_messages_stored_total Messages made durable: 7
auditorium_messages_stored_total 500
auditorium_write_duration_seconds_count 10
auditorium_write_duration_seconds_sum 0.25
auditorium_cpu_seconds_total 1.5
auditorium_cpu_limit_cores 0.5
auditorium_batches_total{stage="records",trigger="age"} 3
auditorium_batches_total{stage="records",trigger="size"} 7
auditorium_batches_total{stage="bodies",trigger="size"} 2
auditorium_retries_total{component="Database",reason="Timeout"} 4
auditorium_retries_total{component="Bodies",reason="Timeout"} 9
auditorium_database_info{product="Atlas",version="8.0.4"} 1
"#;

    #[test]
    fn series_are_summed_by_label_and_a_missing_backlog_is_not_zero() {
        let read = |text: &str| Sample::parse("pod", text, Timestamp::UNIX_EPOCH);
        let Sample { counters, queued, database, .. } = read(PAGE).unwrap();
        assert_eq!([counters.stored, counters.record_batches, counters.overloaded_writes], [500.0, 10.0, 4.0]);
        assert_eq!((queued, database.unwrap().version.as_str()), (None, "8.0.4"));
        let with_backlog = format!("{PAGE}auditorium_queue_backlog_messages{{queue=\"a b\"}} 12\n");
        assert_eq!(read(&with_backlog).unwrap().queued, Some(12.0));
        assert!(read("<html>Not found</html>").is_none());
    }
}
